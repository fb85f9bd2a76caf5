"""A name means one table however it is spelt, and a receipt speaks only for the table that it was written for."""

import pytest
from places import Place

from support import actions, codes

RAW = "create table raw as select 1 as k, 1 as v union all select 2, 2"
UP = "model up { from raw partition_by [k] }\n"


@pytest.mark.parametrize(
    "spelling", ["{catalog}.{schema}.up", '"{catalog}"."{schema}".UP', "once", "{catalog}.{schema}.twice", "declared"]
)
def test_a_model_is_waited_for_under_any_spelling(place, spelling):
    place.sql(RAW)
    place.write(UP)
    place.run()
    place.sql("create view once as select * from up", "create view twice as select * from once")
    read = spelling.format(catalog=place.catalog, schema=place.schema)
    place.write(f'source declared {{ table: "twice" }} model down {{ sql {{ select * from {read} }} }}\n{UP}')
    place.run()
    place.sql("insert into raw values (3, 3)")
    assert codes(place.project.status("down")["down"]) == ["upstream_stale"]
    assert list(actions(place.run("up+", threads=1)).items()) == [("up", "refreshed"), ("down", "built")]
    place.assert_equals("down", "select * from raw")


def test_duckdb_finds_a_model_under_its_database_and_under_a_view_that_was_broken(duck):
    duck.sql(RAW, "create table up as from raw", "create schema s", "create view s.v as from up", "drop table up")
    duck.write("model a { from s.v } model b { from warehouse.up }\n" + UP)
    assert list(actions(duck.run(threads=1))) == ["up", "a", "b"]
    duck.write("model a { from s.v } model b { from warehouse.up } model up { sql { select *, 0 as new from raw } }")
    assert duck.run().ok
    assert duck.rows("a") == duck.rows("b") == duck.rows("up")


def test_a_view_over_a_table_of_the_same_name_in_its_own_schema_is_no_cycle(duck):
    duck.sql("create schema s", "create table s.up as select 1 as v", "create view s.v as from up")
    duck.write("model up { from s.v }")
    assert [duck.run()["up"].action for _ in range(2)] == ["built", "skipped"]


def test_a_model_that_reads_itself_through_a_view_is_refused(place):
    place.sql(RAW)
    place.write(UP)
    place.run()
    place.sql("create view mirror as select * from up")
    place.write("model up { from mirror }")
    assert "up reads up through a view" in place.strata("run").err


def test_a_source_cannot_name_a_models_table_in_full(place):
    place.write(f'source s {{ table: "{place.catalog}.{place.schema}.up" }} {UP}')
    assert "names the table that model 'up' writes" in place.strata("run").err


@pytest.mark.slow
def test_postgres_tells_a_quoted_name_from_the_models(postgres):
    postgres.sql(RAW, 'create table "Up" as select 9 as v')
    postgres.write(UP + 'model down { sql { select v from public."Up" } }')
    postgres.run()
    assert postgres.select("select * from down") == [(9,)]


@pytest.mark.parametrize("read", ["up", "{catalog}.{schema}.up", "once"])
def test_the_table_of_a_model_that_is_gone_is_no_source_until_it_is_declared(place, read):
    place.sql(RAW)
    place.write(UP)
    place.run()
    place.sql("create view once as select * from up")
    reader = f"model down {{ from {read.format(catalog=place.catalog, schema=place.schema)} }}"
    place.write(UP + reader)
    assert place.run().ok
    place.write(UP.replace("up", "renamed") + reader)
    assert "no longer declares" in place.run()["down"].error
    assert place.project.status()["down"].state == "stale"
    place.write(f'source old {{ table: "up" }} {reader}')
    assert place.run().ok


def test_a_run_that_remembers_the_warehouse_also_sees_a_table_left_behind(duck):
    duck.sql(RAW)
    for models, fails in ((UP + "model down { from up }", False), ("model down { from up }", True)):
        duck.write(models)
        with duck.start("run") as process:
            assert ("no longer declares" in "".join(process.communicate())) == fails


def test_a_project_may_read_anothers_model_but_not_replace_it(place, tmp_path):
    place.sql(RAW)
    place.write(UP)
    place.run()
    other = Place("duckdb", tmp_path)
    other.write(place.settings, "strata.toml")
    other.write("model reader { from up }")
    assert other.run().ok
    other.write("model up { sql { select 0 as k } }")
    assert f'the project "{place.folder.name}" built it' in other.run()["up"].error
    place.assert_equals("up", "select * from raw")
    other.write(f'name = "{place.folder.name}"\n{place.settings}', "strata.toml")
    assert other.run().ok


@pytest.mark.parametrize(
    "theirs",
    ["table up as select 'mine' as note", "table up as select k, v + 1 as v from raw", "view up as select * from raw"],
)
def test_a_receipt_does_not_claim_a_strangers_table(place, theirs):
    place.sql(RAW)
    place.write(UP)
    place.run()
    place.sql("drop table up", f"create {theirs}", "insert into raw values (3, 3)")
    before, source = place.select("select * from up"), place.select("select * from raw")
    assert "--full-refresh" in place.run()["up"].error
    assert place.select("select * from up") == before
    assert place.run(full_refresh=True).ok
    assert place.select("select * from up") == place.select("select * from raw") == source


@pytest.mark.slow
def test_a_merged_table_that_was_restored_from_a_dump_keeps_its_history(postgres):
    postgres.sql(RAW)
    postgres.write("model m { from raw merge_strategy: upsert unique_key [k] }")
    postgres.run()
    postgres.sql("create table copy as table m", "drop table m", "alter table copy rename to m", "delete from raw")
    assert postgres.run()["m"].rows == 2
