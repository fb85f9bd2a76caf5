"""The steps that both orchestrators go through, on three days of the flights example. It runs in their environments."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import duckdb

from strata_adapters import load_project
from strata_adapters.errors import Locked
from strata_adapters.orchestration.work import _duckdb_turn

FLIGHTS, ODD, OUTPUT = map(Path, sys.argv[1:4])
seen = {}


def _on_flights(select):
    file = FLIGHTS / "data/flights/2013-03.parquet"
    with duckdb.connect() as db:
        db.sql(select.format(f"'{file}'")).write_parquet(str(FLIGHTS / "draft"))
    (FLIGHTS / "draft").replace(file)


def _run(model, **options):
    def attempt():
        with _duckdb_turn, suppress(Locked):  # a sensor may be looking
            return [load_project(FLIGHTS).run(model, **options)]

    assert until(attempt)[0].ok


def expire_top_routes():
    long_ago = datetime.now(UTC) - timedelta(days=40)
    _run("top_routes", full_refresh=True, now=long_ago)


def change_one_day():
    _on_flights("select * replace (if(day = 14, 500, dep_delay) as dep_delay) from {}")


def bring_about_what_sensors_wait_for():
    expire_top_routes()
    _on_flights("from {0} union all select * replace (time_hour + interval 1 day as time_hour) from {0} where day = 15")
    _run("departures")


def until(found):
    deadline = time.monotonic() + 300
    while not (result := found()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.3)
    return result


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(*command, **environment):
    """A service, which ends with all that it has started."""
    with subprocess.Popen(command, env=os.environ | environment, start_new_session=True) as service:
        try:
            yield
        finally:
            with suppress(ProcessLookupError):
                os.killpg(service.pid, signal.SIGKILL)


def finish():
    OUTPUT.write_text(json.dumps(seen, default=str))
