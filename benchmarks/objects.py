"""One new object among many on S3. It runs in Strata's environment, and prints its figures as JSON."""

from __future__ import annotations

import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

from benchmarks.comparison.contenders import DATABASE
from benchmarks.engine import Engine
from benchmarks.figures import Figure, figure_of
from benchmarks.processes import ROOT, run

_ROWS, _OBJECTS_PER_DAY = 1000, 50
_PROJECT = """
source events {{ path: "s3://{bucket}/events/*.parquet" }}
model daily {{ partition_by [day]  sql {{ select day, count(*) as n, sum(amount) as amount from events group by 1 }} }}
"""
_OBJECT = "SELECT DATE '2025-01-01' + {day} AS day, {number} * {rows} + i AS amount FROM range({rows}) AS t(i)"
_TOTALS = "SELECT count(*), sum(n)::BIGINT, sum(amount)::BIGINT FROM daily"


def measure(count: int, scratch: Path) -> dict[str, Figure]:
    """A run is right if the table's totals are, and it fetched exactly the objects that were new."""
    import duckdb

    # The store, and the proxy that counts requests, are those of the tests.
    sys.path.append(str(ROOT / "tests"))
    server, watching = import_module("object_store_server"), import_module("watched_store")
    (scratch / "project.strata").write_text(_PROJECT.format(bucket=server.BUCKET))
    engine, writer, figures = Engine(Path(sys.executable), scratch), duckdb.connect(), {}

    def day_of(number: int) -> int:
        # Each of the later objects starts a day.
        return number // _OBJECTS_PER_DAY if number < count else number

    def put(number: int) -> str:
        file, key = scratch / f"{number}.parquet", f"events/{number:07}.parquet"
        writer.cursor().sql(_OBJECT.format(day=day_of(number), number=number, rows=_ROWS)).write_parquet(str(file))
        s3.put_object(Bucket=server.BUCKET, Key=key, Body=file.read_bytes())
        file.unlink()
        return key

    with server.object_store_server() as store, watching.watched(store.s3_port) as proxy:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            del os.environ[name]
        os.environ.update(watching.environment(proxy.port))
        s3, stored = watching.client(store.s3_port), 0
        for scenario, added in {"Cold": count, "No change": 0, "One new": 1, "One new, no local copies": 1}.items():
            with ThreadPoolExecutor(4) as pool:
                new = list(pool.map(put, range(stored, stored := stored + added)))
            if scenario.endswith("copies"):
                shutil.rmtree(scratch / ".strata")
            finished = run([sys.executable, "-m", "strata_adapters", "run", "--warehouse", DATABASE], scratch)
            fetched, rows = proxy.fetched(), stored * _ROWS
            expected = [len(set(map(day_of, range(stored)))), rows, rows * (rows - 1) // 2]
            [[totals]] = engine.execute([_TOTALS], scratch / DATABASE)
            figures[scenario] = figure_of([(finished.seconds, fetched == new and list(totals) == expected)])
            figures[scenario]["fetched"] = len(fetched)
    return figures


if __name__ == "__main__":
    print(json.dumps(measure(int(sys.argv[1]), Path(sys.argv[2]))))
