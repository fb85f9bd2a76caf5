"""Models whose tables another engine compacts, expires and cleans, by the rules of Iceberg's Spark procedures."""

from pathlib import Path

import pytest
from lakes import SOON, local_lake
from pyiceberg.table.snapshots import Operation, Snapshot, Summary
from pyiceberg.table.update import AddSnapshotUpdate, RemoveSnapshotsUpdate, SetSnapshotRefUpdate

from support import Sandbox

DAYS = 'source raw { path: "raw.csv" } model m { from raw  partition_by [ds] }'
MERGED = 'source raw { path: "raw.csv" } model m { from raw  unique_key [n]  merge_strategy: upsert }'


@pytest.fixture
def box(tmp_path):
    box = Sandbox(tmp_path)
    box.lake = local_lake(tmp_path / "lake")
    box.write(f'warehouse = "{box.lake.url}"', "strata.toml")
    box.write("ds,n\n2025-01-01,1\n2025-01-02,2\n", "raw.csv")
    return box


def table_of(box):
    [name] = box.lake.plain.list_tables(("main", "default"))
    return box.lake.plain.load_table(name)


def compact_and_expire(box):
    """Leaves one snapshot, a `replace`. It still names its parent, as it does after Java's expiry."""
    table = table_of(box)
    old, metadata = table.current_snapshot(), table.metadata
    new = Snapshot(
        snapshot_id=metadata.new_snapshot_id(),
        parent_snapshot_id=old.snapshot_id,
        sequence_number=metadata.next_sequence_number(),
        manifest_list=old.manifest_list,
        summary=Summary(Operation.REPLACE),
        schema_id=old.schema_id,
    )
    expiry = RemoveSnapshotsUpdate(snapshot_ids=[each.snapshot_id for each in metadata.snapshots])
    pointing = SetSnapshotRefUpdate(ref_name="main", type="branch", snapshot_id=new.snapshot_id)
    table.catalog.commit_table(table, (), (expiry, AddSnapshotUpdate(snapshot=new), pointing))
    assert [each.snapshot_id for each in table_of(box).snapshots()] == [new.snapshot_id]


def remove_orphan_files(box):
    """All that the metadata does not reach, but for hidden files."""
    table = table_of(box)
    reached = {table.metadata_location, *(each.metadata_file for each in table.metadata.metadata_log)}
    for snapshot in table.snapshots():
        reached |= {snapshot.manifest_list, *(each.manifest_path for each in snapshot.manifests(table.io))}
        reached |= {task.file.file_path for task in table.scan(snapshot_id=snapshot.snapshot_id).plan_files()}
    for file in Path(table.location().removeprefix("file://")).rglob("[!_.]*"):
        if file.is_file() and f"file://{file}" not in reached:
            file.unlink()


def vacuum(box):
    with box.project.lake() as lake:
        table = box.lake.store.load(lake.door.directory.at(("m",)).place)
    box.lake.store.vacuum(table, [], SOON, apply=True)


@pytest.mark.parametrize("steps", [[remove_orphan_files], [compact_and_expire, remove_orphan_files, vacuum]])
def test_maintenance_costs_a_model_neither_its_receipt_nor_its_ledger(box, steps):
    box.write(DAYS), box.run()
    for step in steps:
        step(box)
    assert box.run()["m"].action == "skipped"
    box.write("ds,n\n2025-01-01,1\n2025-01-02,20\n", "raw.csv")
    assert box.run()["m"].partitions == [["2025-01-02"]]


def test_a_write_whose_snapshot_has_expired_is_not_taken_for_compaction(box):
    box.write(DAYS), box.run()
    rows = table_of(box).scan().to_arrow()
    table_of(box).overwrite(rows.set_column(1, rows.field(1), [[7, 8]]))
    compact_and_expire(box)
    assert [reason.code for reason in box.run()["m"].reasons] == ["target_changed"]
    assert sorted(table_of(box).scan().to_arrow()["n"].to_pylist()) == [1, 2]


@pytest.mark.parametrize("rounds", [1, 2])
def test_a_merged_model_keeps_the_rows_that_its_source_has_dropped(box, rounds):
    box.write(MERGED), box.run()
    for _ in range(rounds):
        compact_and_expire(box)
    box.write("ds,n\n2025-01-03,3\n", "raw.csv")
    assert box.run().ok
    assert sorted(table_of(box).scan().to_arrow()["n"].to_pylist()) == [1, 2, 3]
