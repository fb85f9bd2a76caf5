"""Refresh by key from the snapshots of an Iceberg table, on real Spark."""

from contextlib import closing

import pytest

from strata_adapters.planning import by_key
from strata_conformance import Live
from strata_conformance.behaviours.registry import RAW
from strata_conformance.lab import Lab

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("spark")]


def test_keys_come_from_snapshots_until_a_column_is_made_anew(tmp_path, url_in_memory, monkeypatch):
    for name, value in {"COSTLY_ROWS": 0, "COSTLY_SECONDS": 0, "_LARGE_CHANGE": 9}.items():
        monkeypatch.setattr(by_key, name, value)
    sent = []

    def watch(warehouse):
        execute = warehouse.execute
        warehouse.execute = lambda sql: sent.append(sql) or execute(sql)

    with closing(Lab(Live(url_in_memory, service="Spark", real=True), tmp_path)) as lab:
        lab.table("raw", RAW, (1, None, "a", 1), (2, None, "b", 2), (3, None, "a", 3))
        lab.insert("raw", (4, None, "b", 4), (5, None, "c", 5))
        lab.model("m", "select g, max(n) as top from $raw group by g")
        lab.run()
        lab.update("raw", {"g": None, "n": 9}, id=1)
        lab.delete("raw", id=4)
        lab.intercept, raw = watch, lab.quoted("raw")
        result = lab.refresh()
        assert result.keys and result.keys.count == 2, result.notes
        assert not [sql for sql in sent if "DESCRIBE" not in sql and (f"FROM {raw} AS" in sql or "mirror_" in sql)]

        sent.clear()
        assert lab.run()[lab.name("m")].action == "skipped"
        assert not [
            sql for sql in sent if sql.startswith("SELECT") and (f"{raw} " in sql or f"{lab.quoted('m')} " in sql)
        ]

        # The columns read the same, and the last snapshot still has the old values.
        lab.warehouse.execute(f"ALTER TABLE {raw} DROP COLUMN n")
        lab.warehouse.execute(f"ALTER TABLE {raw} ADD COLUMN n BIGINT")
        lab.oracle.execute(f"UPDATE {lab.name('raw')} SET n = NULL")
        assert lab.refresh().action == "built"
