"""Commits, rollback and vacuum, on each kind of catalog."""

import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest
import requests
from lakes import LONG_AGO, SOON

from strata_adapters.errors import Conflict, ConnectionFailed, WarehouseError
from strata_adapters.store import Change, Place, Vacuumed

DAYS = "SELECT i, TIMESTAMP '2024-01-01' + to_hours(i * 12) AS ts FROM range(6) t(i) UNION ALL SELECT 9, NULL"


def test_days_are_replaced_and_emptied_in_one_snapshot(lake):
    first = lake.make(DAYS, "to_date(ts)")
    assert (first.layout, len(first.files()), first.count()) == ("day(ts)", 4, 7)
    old = first.files_holding(lake.keys(DAYS, "to_date(ts)"), [("2024-01-02",), ("2024-01-03",), (None,)])
    new = "SELECT 20 AS i, TIMESTAMP '2024-01-02 05:00:00' AS ts UNION ALL SELECT 21, NULL"
    second = lake.store.commit(first, Change(new, old, notes={"strata.operation": "é 'x'"}))

    assert [row[0] for row in lake.rows(second)] == [0, 1, 20, 21]
    assert lake.plain_rows(second) == lake.rows(second) == lake.rows(lake.another().load(second.place))
    assert [row[0] for row in lake.plain_rows(second, "ts >= '2024-01-02T00:00:00'")] == [20]
    assert len(lake.plain_table(second).snapshots()) == 2
    assert len(second.files().items() & first.files().items()) == 1
    now = second.current
    assert (now.parent, now.operation, now.notes) == (first.current.id, "overwrite", {"strata.operation": "é 'x'"})
    assert (now.rows, now.files, now.added_rows, now.removed_rows, now.removed_files) == (4, 3, 2, 5, 3)
    assert len(lake.rows(first)) == 7


def test_a_snapshot_may_carry_only_notes_and_an_attachment(lake):
    empty = lake.store.create(Place(lake.namespace, "t"), lake.store.engine.describe("SELECT 1 AS i"), [], {"a": "b"})
    assert (empty.current, empty.count(), lake.rows(empty), empty.properties["a"]) == (None, 0, [], "b")
    table = lake.store.commit(empty, Change(attachment=b"\0receipt"))
    table = lake.store.commit(table, Change("SELECT 1 AS i"))
    table = lake.store.commit(table, Change("SELECT 1 AS i WHERE false", keeps_attachment=True))
    assert [table.attachment(each) for each in table.snapshots] == [b"\0receipt", None, b"\0receipt"]
    assert (lake.plain_rows(table), len(table.files())) == ([(1,)], 1)


def test_a_lost_race_changes_nothing_and_leaves_no_file(lake):
    base = lake.make("SELECT 1 AS i", "i")
    winner = lake.store.commit(base, Change("SELECT 2 AS i"))
    before = lake.stored(winner)
    for change in [Change("SELECT 3 AS i", attachment=b"x"), Change("SELECT 'a' AS s", replaces_all=True), Change()]:
        with pytest.raises(Conflict):
            lake.store.commit(base, change)
    with pytest.raises(Conflict):
        lake.store.rollback(base, base.current, {"a": "b"})
    now = lake.store.load(base.place)
    assert (now.current, now.columns, lake.stored(now)) == (winner.current, winner.columns, before)


def test_a_change_of_columns_by_another_writer_is_a_lost_race(lake):
    base = lake.make("SELECT 1 AS i")
    lake.plain_table(base).update_schema().rename_column("i", "j").commit()
    with pytest.raises(Conflict):
        lake.store.commit(base, Change("SELECT 2 AS i"))


def test_new_columns_and_layout_come_in_one_snapshot_and_roll_back_with_it(lake):
    first = lake.make(DAYS, "to_date(ts)", "i % 2")
    select = "SELECT 'x' AS i, 'north' AS region"
    second = lake.store.commit(first, Change(select, replaces_all=True, keys=lake.keys(select, "region")))
    assert (second.layout, len(second.snapshots), lake.plain_rows(second)) == ("region", 2, [("x", "north")])

    back = lake.store.rollback(second, first.current, {"rolled": "back"})
    assert (back.current, back.columns, back.layout) == (first.current, first.columns, "day(ts)")
    assert back.properties.items() >= {**first.properties, "rolled": "back"}.items()
    assert lake.plain_rows(back) == lake.rows(back) == lake.rows(first)
    assert (len(back.snapshots), back.files()) == (2, first.files())

    again = lake.store.commit(back, Change(select, replaces_all=True, keys=lake.keys(select, "region")))
    assert (lake.plain_rows(again), len(list(again.ancestry()))) == ([("x", "north")], 2)


def test_vacuum_deletes_what_only_expired_snapshots_need(lake):
    first = lake.make(DAYS, "to_date(ts)")
    gone = sorted(first.files())[:2]
    second = lake.store.commit(first, Change(removed=gone, attachment=b"old"))
    third = lake.store.commit(second, Change(attachment=b"new"))
    table = lake.store.commit(third, Change(keeps_attachment=True))
    rows, before, everything = lake.rows(table), lake.stored(table), [each.id for each in table.snapshots]

    planned = lake.store.vacuum(table, everything, LONG_AGO, apply=False)
    assert (planned.snapshots, lake.stored(table)) == (3, before)
    assert lake.store.vacuum(table, everything, LONG_AGO, apply=True) == planned
    deleted = before - lake.stored(table)
    assert (len(deleted), {name for name in deleted if name.endswith(".parquet")}) == (planned.files, set(gone))
    now = lake.another().load(table.place)
    assert (len(now.snapshots), now.attachment(now.current), now.attachment(second.current)) == (1, b"new", None)
    lake.store.vacuum(now, [], SOON, apply=True)
    assert lake.plain_rows(now) == rows
    with pytest.raises(Conflict):
        lake.store.rollback(table, first.current, {})


def test_vacuum_spares_tags_young_orphans_and_commits_it_did_not_see(local):
    first = local.make("SELECT 1 AS i")
    table = local.store.commit(first, Change("SELECT 2 AS i", replaces_all=True))
    local.plain_table(table).manage_snapshots().create_tag(first.current.id, "audit").commit()
    orphan = Path(table.location.removeprefix("file://"), "data", "orphan.parquet")
    orphan.write_text("12345")
    assert local.store.vacuum(table, [first.current.id], LONG_AGO, apply=True) == Vacuumed()
    assert local.store.vacuum(table, [first.current.id], SOON, apply=True) == Vacuumed(0, 1, 5)
    assert (orphan.exists(), local.rows(first)) == (False, [(1,)])

    later = local.store.commit(table, Change("SELECT 3 AS i"))
    assert local.store.vacuum(table, [], SOON, apply=True) == Vacuumed()
    assert local.rows(later) == [(2,), (3,)]


def test_places(lake):
    assert (lake.store.load(Place(lake.namespace, "t")), lake.store.names(lake.namespace)) == (None, [])
    table = lake.make("SELECT 1 AS i")
    with pytest.raises(Conflict):
        lake.store.create(table.place, table.columns, [], {})
    lake.store.create_namespace(lake.namespace)
    assert lake.store.names(lake.namespace) == [table.place.name]
    lake.store.drop(table)
    assert lake.store.load(table.place) is None
    with pytest.raises(Conflict):
        lake.store.commit(table, Change())
    lake.store.purge(table.location)
    assert lake.stored(table) == set()


def test_rename_and_drop_touch_no_file(sql_lake):
    lake, store = sql_lake, sql_lake.store
    table, other = lake.make("SELECT 1 AS i"), lake.make("SELECT 2 AS i")
    with pytest.raises(Conflict):
        store.rename(table, other.place)
    store.rename(table, Place(("new", "home"), "t"))
    moved = store.load(Place(("new", "home"), "t"))
    assert (moved.uuid, moved.files(), store.load(table.place)) == (table.uuid, table.files(), None)

    heir = lake.make("SELECT 3 AS i", name=table.place.name)
    store.drop(table)
    assert store.load(table.place).uuid == heir.uuid
    store.drop(moved)
    for location in [moved.location.rpartition("/")[0], f"{moved.location}/data"]:
        store.purge(location)
    assert set(moved.files()) < lake.stored(moved)


@pytest.mark.parametrize("keys", [[], ["n"], ["n % 2"]])
def test_the_select_runs_once(local, keys):
    local.store.engine.execute("CREATE SEQUENCE numbers")
    table = local.make("SELECT nextval('numbers') AS n FROM range(3)", *keys)
    assert local.rows(table) == [(1,), (2,), (3,)]
    assert local.store.engine.execute("SELECT nextval('numbers'), (SELECT count(*) FROM duckdb_tables())") == [(4, 0)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (Change("SELECT 1 AS j"), "has the columns i, and the rows have j"),
        (Change("SELECT 1 AS i, 2 AS I", replaces_all=True), "two columns are named"),
        (Change("SELECT CASE WHEN i > 200000 THEN error('late') ELSE 1 END AS i FROM range(300000) t(i)"), "late"),
        (Change(removed=["data/none.parquet"]), "has no file data/none.parquet"),
    ],
)
def test_a_bad_change_leaves_nothing(local, change, message):
    table = local.make("SELECT 1 AS i")
    before = local.stored(table)
    with pytest.raises(WarehouseError, match=message):
        local.store.commit(table, change)
    assert (local.stored(table), local.store.load(table.place).current) == (before, table.current)


def test_many_appends_keep_few_manifests_and_their_order(local):
    table = local.make("SELECT 0 AS i")
    for number in range(1, 25):
        table = local.store.commit(table, Change(f"SELECT {number} AS i"))
    assert len(table.manifests) < 12
    assert local.store.engine.execute(table.scan().sql) == local.plain_rows(table) == [(n,) for n in range(25)]


@pytest.mark.slow
@pytest.mark.xdist_group("iceberg-servers")
@pytest.mark.parametrize("answer", [b"<html>", None], ids=["garbled", "repeated"])
def test_a_commit_that_landed_keeps_its_files_whatever_the_answer(on_rest, monkeypatch, answer):
    base, post = on_rest.make("SELECT 1 AS i"), requests.Session.post

    def through_a_bad_proxy(*arguments, **options):
        response = post(*arguments, **options)
        response._content = answer
        return response if answer else post(*arguments, **options)

    monkeypatch.setattr(requests.Session, "post", through_a_bad_proxy)
    with pytest.raises(ConnectionFailed) if answer else nullcontext():
        on_rest.store.commit(base, Change("SELECT 2 AS i"))
    assert on_rest.plain_rows(base) == [(1,), (2,)]


WRITER = """
import sys
from strata_adapters.errors import Conflict
from strata_iceberg.catalog_client import CatalogClient
from strata_iceberg.store import *

store, place = IcebergStore(Settings(sys.argv[1])), Place(("main", "default"), "t")
columns = store.engine.describe("SELECT 1 AS i")
print(flush=True), input()
try:
    store.create(place, columns, [], {})
    print("created")
except Conflict:
    pass
numbers = [int(sys.argv[2]) * 3 + n for n in range(3)]
while numbers:
    try:
        store.commit(store.load(place), Change(f"SELECT {numbers[-1]} AS i"))
        numbers.pop()
    except Conflict:
        pass
store.close()
"""


@pytest.mark.slow
def test_processes_that_open_a_new_lake_and_write_at_once_lose_and_double_nothing(sql_lake):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, sql_lake.url, str(n)], **pipes) for n in range(4)]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        print(file=writer.stdin, flush=True)
    assert sorted(writer.communicate()[0] for writer in writers) == ["", "", "", "created\n"]
    assert [writer.returncode for writer in writers] == [0] * 4
    table = sql_lake.store.load(Place(("main", "default"), "t"))
    assert (sql_lake.plain_rows(table), len(table.snapshots)) == ([(n,) for n in range(12)], 12)
    assert sum(name.endswith(".parquet") for name in sql_lake.stored(table)) == 12
