"""Past a limit, a ledger names no partitions. The limit is lowered here, but for one test."""

import pytest

from strata_adapters import connect, load_project, receipts
from strata_adapters.changes import coarsening, detection
from strata_adapters.execution import partition_records
from strata_adapters.orchestration.sensing import Condition
from support import Sandbox, actions

FILES = 'source e { path: "*.parquet" }\nmodel m { from e partition_by [k] }\n'
DAYS = "select date '2025-01-01' + cast(i as int) as d, 1 as v from generate_series(0, {}) t(i)"


@pytest.fixture
def _few(monkeypatch):
    for module in (receipts, coarsening, detection, partition_records):
        monkeypatch.setattr(module, "MOST_LISTED", 20)


few = pytest.mark.usefixtures("_few")


def test_neither_state_nor_statements_grow_with_the_partitions(tmp_path_factory):
    def sizes(count):
        box, statements = Sandbox(tmp_path_factory.mktemp("box")), []

        def recorded(_):
            warehouse = connect(box.database)
            execute = warehouse.execute
            warehouse.execute = lambda sql: statements.append((sql, len(rows := execute(sql)))) or rows
            return warehouse

        box.write(FILES + "model below { from m partition_by [k] }")
        box.parquet("a.parquet", f"select range as k, 1 as v from range({count})")
        assert box.run().ok
        box.parquet("b.parquet", "select 7::bigint as k, 2 as v")
        report = load_project(box.folder, warehouse=recorded).run()
        assert (report["m"].partitions, report["below"].rows) == ([[7]], count + 1)
        [(stored,)] = box.sql("select sum(length(body)) from _strata.receipts")
        assert max(rows for _, rows in statements) < 1000
        return stored, len(statements), sum(len(sql) for sql, _ in statements)

    assert sizes(40_000) == pytest.approx(sizes(11_000), rel=0.02)


@few
def test_partitions_that_come_and_go_are_counted(box):
    box.write(FILES)
    box.parquet("a.parquet", "select range as k, 1 as v from range(30)")
    assert box.run()["m"].partitions_rebuilt == 30
    added = box.parquet("b.parquet", "select range as k, 2 as v from range(29, 32)")
    assert (box.run()["m"].partitions, box.project.verify().ok) == ([[29], [30], [31]], True)
    added.unlink()
    assert (box.run()["m"].partitions, box.project.verify().ok) == ([[29], [30], [31]], True)
    assert actions(box.run()) == {"m": "skipped"}
    box.parquet("a.parquet", "select range + 100 as k, 1 as v from range(40)")
    assert "would remove 30 of the table's 30 partitions" in box.run()["m"].error
    box.parquet("a.parquet", "select range as k, 1 as v from range(18)")
    result = box.run()["m"]
    assert (result.partitions_rebuilt, result.rows) == (30, 18)
    assert "too many to list" in result.notes[0]
    box.parquet("a.parquet", "select range as k, (range = 3)::int + 1 as v from range(18)")
    assert box.run()["m"].partitions == [[3]]


@few
def test_a_table_and_its_reader_go_by_key(place):
    place.sql("create table e as select i as k, 1 as v from generate_series(1, 40) t(i)")
    place.write("model m { from e partition_by [k] } model below { from m partition_by [k] }")
    assert place.run(partial="always").ok
    for change, key in (("update e set v = 2 where k = 7", 7), ("delete from e where k = 9", 9)):
        place.sql(change)
        assert [(m.partitions, bool(m.keys)) for m in place.run(partial="always").models] == [([[key]], True)] * 2
        place.assert_equals("below", "select * from e")
    assert set(actions(place.run(partial="always")).values()) == {"skipped"}
    place.sql("delete from e where k > 15")
    assert "would remove 25 of the table's 39 partitions" in place.run(partial="always")["m"].error
    assert "would remove 25 of the table's 39 partitions" in place.run(partial="never")["m"].error


@few
def test_the_date_is_the_key_that_is_kept(place):
    place.sql(f"create table e as select * from ({DAYS.format(9)}) q, generate_series(1, 3) t(store)")
    place.write("model m { from e partition_by [store, d] }")
    assert place.run().ok
    place.sql("update e set v = 2 where store = 2 and d = date '2025-01-04'")
    assert place.run()["m"].partitions == [[store, "2025-01-04"] for store in (1, 2, 3)]
    assert actions(place.run()) == {"m": "skipped"}
    place.assert_equals("m", "select * from e")


@few
@pytest.mark.parametrize("partial", ["auto", "always"])
@pytest.mark.parametrize("clause", ["", "batch_size 25"])
def test_frozen_partitions_stay_and_a_backfill_takes_only_its_own(duck, partial, clause):
    def run(**options):
        return duck.run(now="2025-02-10", partial=partial, **options)["m"]

    duck.sql(f"create table e as {DAYS.format(39)}")
    duck.write(f"model m {{ from e partition_by [d] frozen_after 5d {clause} }}")
    assert run().rows == 40
    duck.sql("update e set v = 2", "delete from e where d < '2025-01-30'")
    assert run().rows == 40
    assert duck.select("select v, count(*) from m group by v") == [(1, 35), (2, 5)]
    duck.sql("update e set v = 3")
    assert run(partitions="d=2025-02-08").partitions == [["2025-02-08"]]
    assert duck.select("select count(*) from m where v = 3") == [(1,)]
    assert run().ok
    assert duck.select("select v, count(*) from m group by v") == [(1, 35), (3, 5)]
    assert run().action == "skipped"


@few
def test_an_edit_of_the_table_is_undone(duck):
    duck.sql(f"create table e as {DAYS.format(39)}")
    duck.write("model m { from e partition_by [d] }")
    duck.run()
    duck.sql("update m set d = d + 100 where d = '2025-01-02'")
    assert duck.run().ok
    duck.assert_equals("m", "select * from e")
    assert actions(duck.run()) == {"m": "skipped"}


@few
def test_a_sensor_finds_its_partition(duck):
    duck.sql(f"create table e as {DAYS.format(39)}")
    duck.write("model m { from e partition_by [d] }")
    duck.run()
    found, missing = (
        Condition(str(duck.folder), "m", [f"d={day}"], None).look()[0] for day in ("2025-01-02", "2026-01-02")
    )
    assert (found["rows"], missing) == (1, None)
