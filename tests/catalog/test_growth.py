"""A lake grows with its data, and keeps its past."""

import json
import sqlite3
from hashlib import sha256

from lakes import LONG_AGO, local_lake

from strata_adapters.store import Change


def test_few_metadata_files_are_kept_and_every_snapshot_is(local):
    local.load("t", "n\n0\n")
    for number in range(1, 9):
        local.load("t", f"n\n{number}\n", "--mode", "append")
    assert len(list(local.folder.rglob("*.metadata.json"))) == 6
    first, *later = local.history("t")
    local.ok("rollback", "t", first["id"])
    assert (local.rows("from t"), len(later)) == ([[0]], 8)


def test_a_growing_attachment_is_stored_by_its_differences_through_rollback_and_vacuum(tmp_path):
    def content(lines):
        return b"".join(sha256(b"%d" % line).hexdigest().encode() for line in range(lines))

    lake = local_lake(tmp_path)
    store, table = lake.store, lake.make("SELECT 1 AS n")
    for number in range(20):
        table = store.commit(table, Change(attachment=content(2000 + number)))
    assert [table.attachment(each) for each in table.snapshots[1:]] == [content(2000 + n) for n in range(20)]
    assert sum(file.stat().st_size for file in tmp_path.rglob("*.stats")) < len(content(2000))

    table = store.commit(store.rollback(table, table.snapshots[7], {}), Change(attachment=content(3000)))
    store.vacuum(table, [each.id for each in table.snapshots[:-2]], LONG_AGO, apply=True)
    table = store.load(table.place)
    assert [table.attachment(each) for each in table.snapshots] == [content(2019), content(3000)]


def test_the_ledger_does_not_repeat_provenance_and_a_rollback_still_restores_it(local):
    def transfers():
        return [each["transfer_id"] for each in local.show("m")["provenance"]]

    local.write("model m { from t }")
    for number in range(7):
        local.load("t", f"n\n{number}\n", "--mode", "append" if number else "create", "--transfer-id", f"t{number}")
        local.answer("run")
    with sqlite3.connect(local.folder / "lake/.strata/index.sqlite") as index:
        [(last,)] = index.execute("SELECT intent FROM strata_operations ORDER BY started_at DESC LIMIT 1")
    assert len(json.loads(last)["delivery"]["inherited"]["provenance"]) == 1
    sixth = local.history("m")[5]["id"]
    local.load("t", "n\n9\n", "--mode", "replace", "--transfer-id", "t9")
    local.answer("run")
    assert transfers() == ["t9"]
    local.ok("rollback", "m", sixth)
    assert transfers() == ["t0", "t1", "t2", "t3", "t4", "t5", "t9"]
