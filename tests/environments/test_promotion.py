"""Promotion publishes what an environment built, and nothing that would lose production's history."""

import pytest
from branches import BASE, DAILY, EDIT, chain, env, in_production, ran, rows

from strata_adapters import StrataError, connect, load_project
from strata_adapters.errors import ConnectionFailed
from support import actions, states


def edited(place, value=EDIT, **clauses):
    in_production(place, chain(**clauses))
    place.write(chain(value, **clauses))
    ran(env(place))


def watched(place, hear):
    """The environment, on a connection that tells of each statement."""

    def connecting(settings):
        warehouse = connect(place.url)
        engine = warehouse.lake.store.engine if place.kind == "lake" else warehouse
        execute = engine.execute
        engine.execute = lambda sql: hear(sql) or execute(sql)
        return warehouse

    return load_project(place.folder, warehouse=connecting, env="pr")


def test_it_evaluates_no_sql_and_leaves_nothing_to_build(place):
    edited(place, "case when a < 3 then -12345 else a end", daily="partition_by [ds]")
    place.sql("create view theirs as select sum(v) as v from daily")
    sent = []
    assert actions(watched(place, sent.append).promote()) == {
        "base": "promoted",
        "daily": "promoted",
        "other": "skipped",
    }
    assert any("__pr" in sql for sql in sent) and not any("-12345" in sql or "sum(v)" in sql.lower() for sql in sent)
    assert set(actions(env(place).promote()).values()) == {"skipped"}
    env(place).drop_environment()
    assert place.select("select * from theirs") == [(sum(range(3, 300)) - 3 * 12345,)]
    assert set(ran(place.project).values()) == {"skipped"}
    assert place.project.verify().ok


def test_the_next_run_catches_up_with_the_sources(place):
    edited(place, daily="partition_by [ds]")
    place.sql(f"insert into s {rows(300, 301)}")
    place.write(chain(daily="partition_by [ds]"))
    ran(place.project)
    place.write(chain(EDIT, daily="partition_by [ds]"))
    assert env(place).promote().ok
    assert states(place.project.status()) == {"base": "stale", "daily": "stale", "other": "fresh"}
    assert ran(place.project)["daily"] == "refreshed"
    place.assert_equals("daily", DAILY.format(EDIT))


def test_equal_rows_keep_productions_table(duck):
    edited(duck, "a + 0")
    sent = []
    assert actions(watched(duck, sent.append).promote())["base"] == "promoted"
    assert not any(sql.startswith(("CREATE TABLE", "DROP", "ALTER")) for sql in sent)
    assert set(ran(duck.project).values()) == {"skipped"}


def test_older_rows_of_a_model_that_was_not_edited_stay_behind(duck):
    in_production(duck)
    duck.sql(f"insert into s {rows(300, 300)}")
    ran(env(duck))
    duck.sql(f"insert into s {rows(301, 301)}")
    ran(duck.project)
    assert set(actions(env(duck).promote()).values()) == {"skipped"}
    assert duck.select("select * from other") == [(302,)]


def test_promoting_again_does_not_undo_a_later_run(duck):
    mixed = "model mixed { sql { select (select sum(v) from base) as v, count(*) as n from t } }"
    duck.sql("create table t as select 1 as a")
    edited(duck, more=mixed)
    env(duck).promote()
    duck.sql("insert into t values (2)")
    ran(duck.project)
    assert set(actions(env(duck).promote()).values()) == {"skipped"}
    assert duck.select("select n from mixed") == [(2,)]


@pytest.mark.parametrize(
    ("later", "cause"),
    [
        (lambda place: place.write(chain("a + 5")), "base has been edited"),
        (lambda place: place.write(chain()), "base has been edited"),
        (lambda place: place.write(chain(EDIT).replace("count(*)", "max(a)")), "other differs from production's"),
        (lambda place: place.write(chain(EDIT, more="model new { sql { select 1 a } }")), "new differs"),
        (lambda place: place.sql("update main__pr.base set v = 0"), "is not as Strata left it"),
        (lambda place: (place.write(chain("-a")), ran(env(place), "base")), "daily has not been refreshed"),
        (lambda place: (place.write(chain("'x'")), env(place).run()), "daily has not been refreshed"),
    ],
)
def test_it_refuses_what_the_environment_was_not_built_from(duck, later, cause):
    edited(duck)
    later(duck)
    done = duck.command("promote", "pr")
    assert (done.code, cause in done.err, "Nothing was promoted" in done.err) == (1, True, True), done.err
    duck.assert_equals("base", BASE.format("a"))


def test_it_refuses_an_edit_that_broke_a_model_below(duck):
    in_production(duck)
    ran(env(duck))
    duck.write(chain().replace("a as v", "a as w"))
    assert actions(env(duck).run())["daily"] == "failed"
    with pytest.raises(StrataError, match="daily reads base, and has not been built"):
        env(duck).promote()


def test_it_never_replaces_a_strangers_table(duck):
    in_production(duck)
    duck.write(chain(EDIT, more="model new { sql { select 1 as a } }"))
    ran(env(duck))
    duck.sql("create table new as select 'mine' as b")
    with pytest.raises(StrataError, match="Strata did not build it"):
        env(duck).promote()
    duck.assert_equals("base", BASE.format("a"))


def test_it_stops_before_mass_removal(duck):
    in_production(duck, chain(base="partition_by [ds]"))
    duck.write(chain(base="partition_by [ds]").replace("as v from s", "as v from s where a < 2"))
    ran(env(duck))
    done = duck.command("promote", "pr")
    assert (done.code, "remove 28 of the table's 30 partitions" in done.err) == (1, True)
    assert duck.command("promote", "pr", "--allow-removal").code == 0
    assert duck.select("select count(*) from base") == [(2,)]


def test_merged_history_stays(place):
    merging = "merge_strategy: upsert unique_key [a]"
    in_production(place, chain(base=merging))
    place.sql("delete from s", f"insert into s {rows(300, 300)}")
    ran(env(place))
    place.sql("delete from s", f"insert into s {rows(301, 301)}")
    ran(place.project)
    assert "never replaces" in env(place).promote()["base"].notes[0]
    assert place.select("select count(*), max(a) from base") == [(301, 301)]

    place.write(chain("-a", base=merging))
    ran(env(place))
    with pytest.raises(StrataError, match="built by merging"):
        env(place).promote()


def test_a_new_merging_model_brings_its_deleted_keys(place):
    place.sql("create table log as select * from (values (1, 5, true), (2, 1, false)) t(id, seen, gone)")
    place.write('model m { from log merge_strategy: upsert unique_key [id] cdc_column: seen cdc_delete: "gone" }')
    ran(env(place))
    env(place).promote()
    env(place).drop_environment()
    place.sql("delete from log", "insert into log values (1, 4, false), (3, 1, false)")
    ran(place.project)
    assert place.select("select id from m") == [(2,), (3,)]


def test_frozen_history_stays(place):
    frozen, now = "partition_by [ds] frozen_after 10d", "2025-01-31T00:00:00Z"
    in_production(place, chain(base=frozen), now=now)
    place.write(chain("-a", base=frozen))
    ran(env(place), now=now, full_refresh=True, allow_removal=True)
    assert "frozen partitions" in env(place).promote()["base"].notes[0]
    ran(place.project, now=now)
    place.assert_equals("daily", DAILY.format("case when ds < date '2025-01-21' then a else -a end"))


def test_it_carries_on_after_a_lost_connection(place):
    edited(place)

    def lose(sql):
        if sql.startswith("CREATE") and "__pr" in sql and '"daily"' in sql:
            raise ConnectionFailed("lost")

    with pytest.raises(ConnectionFailed):
        watched(place, lose).promote()
    assert states(place.project.status()) == {"base": "fresh", "daily": "stale", "other": "fresh"}
    assert actions(env(place).promote()) == {"base": "skipped", "daily": "promoted", "other": "skipped"}
    place.assert_equals("daily", DAILY.format(EDIT))


@pytest.mark.slow
@pytest.mark.xdist_group("places on postgres")
def test_grants_stay_when_the_columns_change(postgres):
    edited(postgres, "cast(a as bigint) * 2")
    postgres.sql("grant select on base to pg_monitor")
    assert env(postgres).promote().ok
    assert postgres.sql("select has_table_privilege('pg_monitor', 'base', 'select')") == [(True,)]
