"""An environment builds only what differs from production."""

import pytest
from branches import BASE, DAILY, EDIT, chain, env, in_production, ran, rows, table

from strata_adapters import connect, load_project
from support import actions, codes, states


def test_an_edit_builds_what_it_reaches_and_leaves_production_alone(place):
    in_production(place)
    place.write(chain(EDIT))
    assert actions(env(place).plan()) == {"base": "built", "daily": "pending", "other": "reused"}
    report = env(place).run()
    assert actions(report) == {"base": "built", "daily": "built", "other": "reused"}
    assert (codes(report["base"]), codes(report["daily"])[-1]) == (["definition_changed"], "input_changed")
    assert set(states(report).values()) == set(states(env(place).status()).values()) == {"fresh"}
    place.assert_equals(table(place, "daily"), DAILY.format(EDIT))
    place.assert_equals(table(place, "other"), "select count(*) from s")
    place.assert_equals("daily", DAILY.format("a"))
    assert ran(env(place)) == actions(env(place).plan()) == {"base": "skipped", "daily": "skipped", "other": "reused"}
    assert [each.result for each in env(place).verify().models] == ["equal"] * 3
    assert env(place).explain("daily").grain == ("ds",)

    place.write(chain())
    assert set(ran(place.project).values()) == {"skipped"}
    assert set(ran(env(place)).values()) == {"reused"}
    assert [(each.name, each.tables, each.views) for each in place.project.environments()] == [("pr", 0, 3)]
    place.assert_equals(table(place, "daily"), DAILY.format("a"))


def test_an_edit_that_changes_no_row_that_is_read_stops_there(place):
    in_production(place)
    for value in ("a + 0", "a + 1 as w, a"):
        place.write(chain(value))
        assert ran(env(place)) == {"base": "built", "daily": "reused", "other": "reused"}


def test_a_few_changed_rows_refresh_a_few_keys_in_copies(place):
    monthly = "model top { primary_key [ds] sql { select ds, v * 2 as twice from daily } }"
    in_production(place, chain(daily="partition_by [ds]" * (place.kind == "lake"), more=monthly))
    place.write(chain(EDIT, daily="partition_by [ds]" * (place.kind == "lake"), more=monthly))
    report = env(place).run(partial="always")
    if place.kind == "lake":
        assert len(report["daily"].partitions) == 3
    else:
        assert [report[name].keys.count for name in ("daily", "top")] == [3, 3], report
    place.assert_equals(table(place, "top"), f"select ds, v * 2 from ({DAILY.format(EDIT)}) q")
    if place.kind == "postgres":
        assert not place.sql("select 1 from pg_indexes where schemaname = 'public'")


def test_a_stale_production_is_not_reused(place):
    in_production(place, chain(daily="partition_by [ds]"))
    assert set(ran(env(place)).values()) == {"reused"}
    place.sql(f"insert into s {rows(300, 300)}")
    assert set(states(env(place).status()).values()) == {"stale"}
    assert ran(env(place)) == {"base": "built", "daily": "refreshed", "other": "built"}
    place.assert_equals(table(place, "daily"), DAILY.format("a"))
    ran(place.project)
    assert set(ran(env(place)).values()) == {"reused"}


def test_a_model_that_is_not_selected_is_read_from_production(place):
    in_production(place)
    place.write(chain(more="model extra { sql { select max(v) as v from daily } }"))
    assert ran(env(place), "extra") == {"extra": "built"}
    assert states(env(place).status())["other"] == "missing"
    found = place.command("query", "select v, n from extra, other", "--env", "pr", "--json")
    assert found.json["rows"] == [[1640, 300]]
    assert [read["kind"] for read in found.json["reads"]] == ["model", "model"]
    assert not place.has("extra")


def test_an_environment_needs_no_production(place):
    place.sql(f"create table s as {rows(0, 9)}")
    place.write(chain())
    assert set(ran(env(place)).values()) == {"built"}
    assert set(actions(env(place).promote()).values()) == {"promoted"}
    assert set(ran(place.project).values()) == {"skipped"}


def test_age_and_volatility_do_not_make_a_model_differ(duck):
    models = "model noisy { sql { select random() as r } } model old { freshness 1h sql { select count(*) n from s } }"
    in_production(duck, models, now="2025-01-01T00:00:00Z")
    assert set(ran(env(duck)).values()) == {"reused"}
    assert set(states(env(duck).status()).values()) == {"fresh"}
    assert set(ran(env(duck), full_refresh=True).values()) == {"built"}


def test_nothing_is_held_back(duck):
    in_production(duck, chain(daily="partition_by [ds] at_most_every 1d"))
    duck.write(chain(EDIT, daily="partition_by [ds] at_most_every 1d"))
    assert ran(env(duck))["daily"] == "refreshed"


def test_a_new_check_runs_on_a_copy_and_is_promoted_without_the_rows(place):
    in_production(place)
    place.write(chain(daily='check "v < 0"'))
    assert "bad rows" in env(place).run()["daily"].error
    assert place.command("promote", "pr").code == 1
    place.write(chain(daily='check "v > 0"'))
    assert ran(env(place))["daily"] == "verified"
    assert "only its receipt" in env(place).promote()["daily"].notes[0]
    assert set(ran(place.project).values()) == {"skipped"}


CHANGES = """model latest { merge_strategy: upsert unique_key [id] cdc_column: seen cdc_delete: "op = 'D'"
    sql { select id, seen, op, %s as v from log } }"""


def offer(place, *values):
    place.sql(
        "drop table if exists log", f"create table log as select * from (values {', '.join(values)}) t(id, seen, op, v)"
    )


def test_a_merging_model_starts_from_productions_rows_and_deleted_keys(place):
    offer(place, "(1, 1, 'U', 10)", "(2, 5, 'D', 0)")
    place.write(CHANGES % "v")
    ran(place.project)
    offer(place, "(2, 4, 'U', 20)", "(3, 1, 'U', 30)")
    for value, merged in (("v", 30), ("v + 1", 31), ("v + 2", 32)):
        place.write(CHANGES % value)
        assert actions(env(place).plan()) == ran(env(place)) == {"latest": "refreshed"}
        assert place.select(f"select id, v from {table(place, 'latest')}") == [(1, 10), (3, merged)]
    assert place.select("select id, v from latest") == [(1, 10)]

    place.write(CHANGES % "1 as more, v")
    assert ran(env(place)) == {"latest": "refreshed"}
    assert place.select(f"select id, more, v from {table(place, 'latest')}") == [(1, None, 10), (3, 1, 30)]
    assert len(place.select("select * from latest")[0]) == 4


def test_frozen_partitions_come_from_production(place):
    frozen = "partition_by [ds] frozen_after 10d"
    in_production(place, chain(base=frozen), now="2025-01-31T00:00:00Z")
    place.write(chain("-a", base=frozen))
    ran(env(place), now="2025-01-31T00:00:00Z")
    place.assert_equals(table(place, "base"), BASE.format("case when ds < date '2025-01-21' then a else -a end"))


def test_production_changes_its_columns_under_an_environments_views(place):
    in_production(place)
    ran(env(place))
    for other in ("cast(count(*) as decimal(9, 2)) / 7 as n", "'x' as m"):
        place.write(chain().replace("count(*) as n", other))
        assert ran(place.project)["other"] == "built"
        if place.kind == "postgres":
            assert states(env(place).status())["other"] == "stale"
        assert ran(env(place))["other"] == "reused"
        place.assert_equals(table(place, "other"), "select * from other")
    place.write(chain())
    assert states(env(place).status())["other"] == "stale"


def test_files_are_compared_by_their_versions(place):
    place.parquet("in/1.parquet", "select 1 as a")
    text = """source f { path: "in/*.parquet" } model m { sql { select a from f } }
    model n { sql { select %s as b from m } }"""
    place.write(text % "a")
    ran(place.project)
    place.write(text % "a + 1")
    assert ran(env(place)) == {"m": "reused", "n": "built"}
    place.parquet("in/2.parquet", "select 2 as a")
    assert ran(env(place)) == {"m": "built", "n": "built"}
    env(place).promote()
    assert set(ran(place.project).values()) <= {"skipped", "verified"}
    assert place.select("select b from n") == [(2,), (3,)]


def test_a_view_over_an_edited_model_is_said_to_show_production(place):
    in_production(place)
    place.sql("create view seen as select * from base")
    place.write(chain(EDIT, more="model below { sql { select sum(v) as v from seen } }"))
    assert "it reads base through a view" in env(place).run()["below"].notes[0]


def test_an_environment_sends_no_alert_and_leaves_no_history(duck):
    in_production(duck)
    duck.write(duck.settings + '[[alerts]]\ncommand = ["touch", "alerted"]\n', "strata.toml")
    duck.write(chain("nothing"))
    before = duck.project.history().to_json()["models"]
    assert not env(duck).run().ok
    env(duck).status()
    assert not (duck.folder / "alerted").exists()
    assert [each["runs"] for each in duck.project.history().to_json()["models"]] == [each["runs"] for each in before]
    duck.project.run()
    assert (duck.folder / "alerted").exists()


def test_a_table_that_production_refreshes_during_the_copy_is_not_trusted(duck):
    offer(duck, "(1, 1, 'U', 10)")
    duck.write(CHANGES % "v")
    ran(duck.project)
    offer(duck, "(2, 1, 'U', 20)")

    def racing(settings):
        warehouse = connect(duck.url)
        describe, due = warehouse.describe, [True]

        def described(select):
            if select == 'SELECT * FROM "main"."latest"' and due and due.pop():
                ran(duck.project)
            return describe(select)

        warehouse.describe = described
        return warehouse

    report = load_project(duck.folder, warehouse=racing, env="pr").run()
    assert "was refreshed while it was being copied" in report["latest"].error
    assert ran(env(duck)) == {"latest": "reused"}


@pytest.mark.slow
@pytest.mark.xdist_group("places on postgres")
class TestOnPostgres:
    def as_developer(self, place, *grants):
        role, database = f"dev_{place.catalog}", place.catalog
        place.sql(f"create role {role} login password 'x'", f"grant create on database {database} to {role}")
        place.sql(*(f"grant {grant} to {role}" for grant in ("select on all tables in schema public", *grants)))
        return load_project(place.folder, warehouse=f"postgresql://{role}:x@{place.url.rpartition('@')[2]}", env="pr")

    def test_reading_production_and_making_schemas_is_enough(self, postgres):
        in_production(postgres, chain(daily="partition_by [ds]"))
        postgres.write(chain(EDIT, daily="partition_by [ds]"))
        project = self.as_developer(postgres, "usage on schema _strata", "select on _strata.receipts")
        assert ran(project) == {"base": "built", "daily": "refreshed", "other": "reused"}
        assert project.diff()["base"].changed == 3
        project.drop_environment()
        assert project.environments() == []

    def test_without_productions_receipts_all_is_built(self, postgres):
        in_production(postgres)
        project = self.as_developer(postgres)
        report = project.run()
        assert set(actions(report).values()) == {"built"}
        assert "permission denied" in report["other"].notes[0]
        assert project.diff().models == ()

    def test_a_view_is_planned_as_its_table_and_holds_nothing(self, postgres):
        in_production(postgres)
        ran(env(postgres))
        plan = postgres.sql("explain select v from public__pr.base where a = 1")
        assert "on base" in plan[0][0]
        postgres.sql("drop table base")

    def test_no_statement_writes_to_production(self, postgres):
        in_production(postgres, chain(daily="partition_by [ds]"), partial="always")
        postgres.write(chain(EDIT, daily="partition_by [ds]"))
        count = "select string_agg(concat(oid, xmin), ' ' order by oid) from pg_class where relnamespace in "
        count += "('public'::regnamespace, '_strata'::regnamespace)"
        before = postgres.sql(count), postgres.select("select * from _strata.receipts")
        ran(env(postgres), partial="always")
        assert (postgres.sql(count), postgres.select("select * from _strata.receipts")) == before
