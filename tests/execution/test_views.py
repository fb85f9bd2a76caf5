"""Models that are views, and models in schemas of their own."""

import pytest
from branches import env, ran, rows

from support import actions, states

STAGED = """
    model stg { materialized: view schema: "staging" %s sql { select %s from base } }
    model base { sql { select ds, %s from s } }
    model daily { partition_by [ds] sql { select ds, sum(v) as v from staging.stg group by ds } }
"""


def staged(view="ds, a as v", base="a", clauses=""):
    return STAGED % (clauses, view, base)


@pytest.fixture
def built(place):
    place.sql(f"create table s as {rows(0, 299)}")
    place.write(staged())
    assert set(ran(place.project).values()) == {"built"}
    return place


def test_a_change_passes_through_a_view(built):
    assert set(ran(built.project).values()) == {"skipped"}
    built.sql("update s set a = -1 where a = 0")
    assert set(states(built.project.status()).values()) == {"stale"}
    report = built.project.run()
    assert (report["stg"].action, report["stg"].rows, report["daily"].partitions) == (
        "verified",
        None,
        [["2025-01-01"]],
    )
    built.assert_equals("daily", "select ds, sum(a) from s group by ds")
    assert [each.result for each in built.project.verify().models] == ["equal"] * 3
    assert built.command("query", "select min(v) as v from stg", "--json").json["rows"] == [[-1]]
    assert "a view" in built.command("explain", "stg").out
    assert built.project.explain("stg").to_json()["merge_strategy"] == "replace"
    assert built.project.compile()["stg"].sql.startswith("CREATE VIEW")
    assert "base.a" in built.command("lineage", "daily", "--column", "v").out


def test_an_edit_of_a_view_reaches_its_readers(built):
    for view, value in (("ds, a + 1 as v", "a + 1"), ("cast(a as bigint) * 2 as v, ds", "a * 2")):
        built.write(staged(view))
        assert ran(built.project, "daily") == {"daily": "skipped"}
        assert ran(built.project)["stg"] == "built"
        built.assert_equals("daily", f"select ds, sum({value}) from s group by ds")


def test_a_view_does_not_hold_up_new_columns_under_it(built):
    for view, base in (("*", "a as v"), ("*", "cast(a as bigint) as v, 1 as more"), ("ds, b as v", "a as b")):
        built.write(staged(view, base))
        assert ran(built.project)["stg"] == "built"
        built.assert_equals("staging.stg", f"select {view} from (select ds, {base} from s) q")
        assert set(states(built.project.status()).values()) == {"fresh"}


def test_a_model_turns_from_a_view_to_a_table_and_back(built):
    for text in (staged().replace("materialized: view", ""), staged()):
        built.write(text)
        assert ran(built.project)["stg"] == "built"
        assert set(ran(built.project).values()) == {"skipped"}
    built.sql("drop view staging.stg")
    assert ran(built.project)["stg"] == "built"


def test_its_checks_run_whenever_its_rows_may_have_changed(built):
    built.write(staged(clauses='primary_key [v] check "v >= 0"'))
    assert ran(built.project)["stg"] == "built"
    assert set(ran(built.project).values()) == {"skipped"}
    built.sql(f"insert into s {rows(0, 0)}")
    report = built.project.run()
    assert ("check primary_key found 1 bad row" in report["stg"].error, report["daily"].action) == (True, "blocked")


def test_views_in_an_environment(built):
    assert set(ran(env(built)).values()) == {"reused"}
    built.write(staged("ds, a + 0 as v"))
    assert ran(env(built)) == {"base": "reused", "stg": "built", "daily": "reused"}
    built.write(staged(base="case when a = 0 then 7 else a end as a"))
    assert ran(env(built)) == {"base": "built", "stg": "built", "daily": "refreshed"}
    assert built.select("select min(v) from staging__pr.stg") == [(1,)]
    assert set(states(env(built).status()).values()) == {"fresh"}
    assert [each.name for each in env(built).diff().models] == ["base", "stg", "daily"]

    built.write(staged("ds, b as v", "a + 1 as b"))
    ran(env(built))
    assert set(actions(env(built).promote()).values()) == {"promoted"}
    assert set(ran(env(built)).values()) == {"reused"}
    env(built).drop_environment()
    assert set(ran(built.project).values()) == {"skipped"}
    built.assert_equals("staging.stg", "select ds, a + 1 from s")


def test_a_reader_of_a_view_goes_by_key_unless_a_source_under_it_forbids_a_mirror(duck):
    duck.sql(f"create table s as {rows(0, 299)}")
    models = "model stg { materialized: view from src } model m { sql { select ds, max(a) as a from stg group by ds } }"
    for clause, is_by_key in (("", True), ("mirror: false", False)):
        duck.write(f'source src {{ table: "s" {clause} }} {models}')
        ran(duck.project, partial="always")
        duck.sql("update s set a = a + 1000 where a = (select min(a) from s)")
        assert bool(duck.run(partial="always")["m"].keys) is is_by_key
        duck.assert_equals("m", "select ds, max(a) from s group by ds")


def test_a_view_keeps_the_warehouses_clock(duck):
    duck.write("model v { materialized: view sql { select current_date as d } } model m { from v }")
    ran(duck.project, now="2001-01-01T00:00:00Z")
    assert ran(duck.project) == {"v": "skipped", "m": "skipped"}
    assert duck.sql("select d = current_date from v") == [(True,)]


def test_a_view_of_files_is_kept_as_a_table(duck):
    duck.parquet("in.parquet", "select 1 as a")
    duck.write('source f { path: "in.parquet" } model v { materialized: view from f }')
    result = duck.run()["v"]
    assert (result.rows, "kept as a table" in result.notes[0]) == (1, True)


def test_a_view_never_replaces_history_or_shows_a_secret(duck, monkeypatch):
    duck.sql(f"create table s as {rows(0, 9)}")
    for clauses, refusal in (
        ("partition_by [ds] frozen_after 1d", "frozen"),
        ("merge_strategy: append unique_key [a]", "merging"),
    ):
        duck.write(f"model m {{ from s {clauses} }}")
        ran(duck.project, full_refresh=True, allow_removal=True)
        duck.write("model m { from s materialized: view }")
        assert refusal in duck.run(keep_history=True)["m"].error
    monkeypatch.setenv("API_TOKEN", "hunter2hunter2")
    duck.write("model v { materialized: view sql { select md5('{{ env_var('API_TOKEN') }}') as h } }")
    assert "holds a secret" in duck.run()["v"].error


@pytest.mark.slow
@pytest.mark.xdist_group("places on postgres")
class TestOnPostgres:
    def test_grants_and_other_peoples_views_outlast_a_replacement(self, postgres):
        postgres.sql(f"create table s as {rows(0, 9)}")
        postgres.write(staged())
        ran(postgres.project)
        postgres.sql("grant select on staging.stg to pg_monitor", "create view theirs as select ds from staging.stg")
        postgres.write(staged("a as v, ds", "cast(a as bigint) as a"))
        assert ran(postgres.project, "base") == {"base": "built"}
        with pytest.raises(Exception, match="waits_for_the_next_run"):
            postgres.sql("select * from theirs")
        ran(postgres.project)
        assert postgres.sql(
            "select has_table_privilege('pg_monitor', 'staging.stg', 'select'), count(*) from theirs"
        ) == [(True, 10)]
        postgres.write(
            staged("a as v, ds as day")
            .replace("select ds, sum", "select day as ds, sum")
            .replace("by ds }", "by day }")
        )
        assert "does not fit the new view" in postgres.run()["stg"].error

    def test_two_targets_do_not_meet_in_a_named_schema(self, postgres):
        postgres.write('model m { schema: "marts" sql { select 1 as a } } model n { from m }')
        postgres.write(f'name = "shop"\n{postgres.settings}', "strata.toml")
        ran(postgres.project)
        elsewhere = ["--warehouse", f"{postgres.url}?schema=dev"]
        assert "the target whose schema is public built it" in postgres.command("run", *elsewhere).out
        postgres.write("model other { sql { select 1 as a } }")
        assert postgres.command("prune", "--json", *elsewhere).json["models"] == []
