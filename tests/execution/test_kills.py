"""A run killed at any moment leaves each table at its old or its new version."""

import os
import random
import time

import pytest

KILLS = int(os.environ.get("STRATA_KILLS", "8"))
MODELS = ["clean", "daily", "total", "latest"]
PROJECT = """
source events { path: "data/*.parquet" }
model clean { partition_by [ds] sql { select * from events where n >= 0 } }
model daily { partition_by [ds] sql { select ds, sum(n)::bigint as n from clean group by ds } }
model total { sql { select sum(n)::bigint as n from daily } }
model latest { from daily partition_by [ds] merge_strategy: upsert unique_key [ds] }
"""
EVENTS = "select date '2025-01-01' + (range % {days})::int as ds, range * {version} as n from range(200000)"
EXPECTED = {
    "clean": "from e",
    "daily": "select ds, sum(n)::bigint from e group by ds",
    "total": "select sum(n)::bigint from e",
    "latest": "select ds, sum(n)::bigint from e group by ds",
}


def contents(box, select):
    events = f"with e as (from read_parquet('{box.folder}/data/*.parquet'))"
    return box.sql(f"{events} select count(*), sum(hash(row(*columns(*)))) from ({select})")


@pytest.mark.slow
def test_killed_runs(box):
    box.write(PROJECT)
    box.parquet("data/base.parquet", EVENTS.format(days=40, version=1))
    box.run()
    pick, window, torn_runs = random.Random(1), None, 0
    for version in range(2, KILLS + 3):
        old = {name: contents(box, f"from {name}") for name in MODELS}
        box.parquet("data/late.parquet", EVENTS.format(days=pick.choice([3, 3, 40]), version=version))
        new = {name: contents(box, select) for name, select in EXPECTED.items()}
        # One thread and a line for each model show when the writing starts; the first run measures how long it takes.
        box.write("model a_signal { sql { select 1 as n } }", "a.strata")
        with box.start("run", "--threads", "1") as process:
            process.stdout.readline()
            start = time.monotonic()
            if window is not None:
                time.sleep(pick.uniform(0, window))
                process.kill()
            else:
                assert all(process.stdout.readline() for _ in MODELS)
                window = time.monotonic() - start
            process.communicate()
        found = {name: contents(box, f"from {name}") for name in MODELS}
        assert all(found[name] in (old[name], new[name]) for name in MODELS)
        torn_runs += found != new
        assert box.run().ok
        assert {name: contents(box, f"from {name}") for name in MODELS} == new
    print(f"{torn_runs} of {KILLS} kills came before the last publish")
    assert torn_runs > 0
    assert box.sql("select count(*) from duckdb_tables() where table_name like 'strata_stage%'") == [(0,)]
