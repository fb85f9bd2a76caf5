"""A real Airflow and a real Prefect run the flights example. Each starts once, since that takes most of the time."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import duckdb
import pytest
from flights import copy_example

from strata_adapters import load_project
from strata_adapters.cli.starter import write_starter
from strata_duckdb.warehouse import DuckDBWarehouse
from support import free_port, tool_environment

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("orchestration")]
HERE = Path(__file__).parent
ROOT = HERE.parent.parent
MODELS = set(load_project(ROOT / "examples/flights").model_names)
REBUILT = {name: [["2013-03-14"]] for name in ("departures", "carrier_daily", "airport_daily")}
REBUILT["carrier_monthly"] = [["2013-03-01"]]
ODD = """
model "a b+{c}" { sql { select 1 as n } }
model "a/b+{c}" { sql { select cast('x' as int) as n } }
model child { sql { select n from "a/b+{c}" } }
"""
ENDLESS = "model endless { sql { select sum(hash(n)) as n from range(1000000000000000) t(n) } }"
QUIET = {
    "DO_NOT_TRACK": "1",
    "SCARF_ANALYTICS": "false",
    "OTEL_SDK_DISABLED": "true",
    "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_ALLOW_EPHEMERAL_MODE": "true",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
    "PREFECT_UI_ENABLED": "false",
    "PREFECT_RUNNER_POLL_FREQUENCY": "1",
    "AIRFLOW__API__HOST": "127.0.0.1",
    "AIRFLOW__API_AUTH__JWT_SECRET": "k" * 64,
    "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "false",
    "AIRFLOW__CORE__PARALLELISM": "2",
    "AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL": "1",
    "no_proxy": "127.0.0.1,localhost",
}


@pytest.fixture(scope="module")
def small_example(tmp_path_factory):
    folder = copy_example(tmp_path_factory.mktemp("example"))
    shutil.move(folder / "data/flights", folder.parent / "all")
    (folder / "data/flights").mkdir()
    with duckdb.connect() as db:
        days = db.sql(f"from '{folder.parent}/all/2013-03.parquet' where day between 13 and 15")
        days.write_parquet(str(folder / "data/flights/2013-03.parquet"))
    return folder


def go_through(tool, example, folder):
    ours = [f"--editable={ROOT}[{tool}]", f"--editable={ROOT / 'plugins/duckdb'}"]
    python = tool_environment(tool, "--no-sources", *ours)
    shutil.copytree(example, folder / "flights")
    (folder / "odd").mkdir(), (folder / "odd/odd.strata").write_text(ODD)
    (folder / "odd/strata.toml").write_text('default_target = "t"\n[targets.t]\nwarehouse = "t.duckdb"\nthreads = 1')
    (folder / "endless").mkdir(), (folder / "endless/endless.strata").write_text(ENDLESS)
    shutil.copy(HERE / "served.py", folder)
    (folder / "dags").mkdir(), shutil.copy(HERE / "in_airflow.py", folder / "dags")
    manual = (ROOT / "docs/orchestration.md").read_text().split(f"## {tool.title()}\n\n```python\n")[1]
    (folder / "dags/manual.py").write_text(manual.split("```")[0]), write_starter(folder / "dags/demo")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "PREFECT"))}
    # Several processes import these large packages, so their bytecode is worth keeping.
    inherited |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(python.parent.parent / "bytecode")}
    homes = {"AIRFLOW_HOME": folder / "home", "PREFECT_HOME": folder / "home"}
    port = str(free_port())
    homes |= {"AIRFLOW__API__PORT": port, "AIRFLOW__API__BASE_URL": f"http://127.0.0.1:{port}"}
    with (folder / "log").open("w") as log:
        done = subprocess.run(
            [python, HERE / f"in_{tool}.py", "flights", "odd", "seen.json"],
            cwd=folder,
            env=inherited | QUIET | homes | {"AIRFLOW__CORE__DAGS_FOLDER": folder / "dags"},
            stdout=log,
            stderr=log,
            timeout=900,
        )
    said = "".join(file.read_text() for file in [*folder.glob("home/logs/dag_id=*/**/*.log"), folder / "log"])
    assert done.returncode == 0, said[-6000:]
    return json.loads((folder / "seen.json").read_text()), said


def test_airflow(small_example, tmp_path):
    seen, log = go_through("airflow", small_example, tmp_path)

    def states(scene):
        return {name: state for name, (state, _) in seen[scene]["tasks"].items()}

    assert not seen["connected_early"]
    assert seen["manual_tasks"] == ["best_day", "daily_sales"]
    assert states("manual") == {"expired": "success", "refresh": "success"}
    assert seen["upstream"]["airport_daily"] == ["departures", "weather_daily"]
    assert states("first") == dict.fromkeys(MODELS, "success")
    assert states("expired") == dict.fromkeys(MODELS, "skipped") | {"top_routes": "success"}
    assert [seen[scene]["state"] for scene in ("first", "expired", "changed", "sensors")] == ["success"] * 4
    result = seen["expired"]["tasks"]["top_routes"][1]
    assert (result["action"], result["reasons"][0]["code"]) == ("built", "expired") and result["seconds"] > 0
    assert {name: x["partitions"] for name, (_, x) in seen["changed"]["tasks"].items() if x["partitions"]} == REBUILT
    assert re.search(r"refreshed +departures.*2013-03-14.* s\)", log)
    assert (seen["odd"]["state"], sorted(states("odd").values())) == (
        "failed",
        ["failed", "success", "upstream_failed"],
    )

    assert seen["at_once"] == [1, DuckDBWarehouse.default_threads]
    assert states("stopped") == {"endless": "failed"} and "the task was stopped" in log

    assert (seen["deferred"]["top_routes"]["backs_off"], seen["deferred"]["top_routes"]["longest_seconds"]) == (True, 3)
    assert seen["deferred"]["departures"] == {
        "project": str(tmp_path / "flights"),
        "model": "departures",
        "partition": ["ds=2013-03-16"],
        "target": None,
        "poll_seconds": 2,
        "backs_off": False,
        "longest_seconds": None,
        "ignores_failures": True,
    }
    events = {name: event for name, (_, event) in seen["sensors"]["tasks"].items()}
    assert (events["expiry"]["event"], events["partition"]["partitions"]) == ("expired", [["2013-03-16"]])
    assert states("quick_sensors") == {"at_once": "success", "never_expires": "failed", "never_fails": "skipped"}
    assert seen["quick_sensors"]["tasks"]["at_once"][1]["event"] == "ready"


def test_prefect(small_example, tmp_path):
    seen, log = go_through("prefect", small_example, tmp_path)

    def actions(scene):
        return {name: each["action"] for name, each in seen[scene]["table"].items()}

    assert "built" in log.splitlines(), "the manual's example prints its model's action"
    assert seen["first"]["entrypoint"] == seen["expired"]["entrypoint"] == "served.py:refresh"
    assert seen["at_once"] == 1
    assert "timed out" in seen["task_timeout"]["result"] and (seen["flow_timeout"], seen["left"]) == (
        "TimedOut",
        "missing",
    )
    assert actions("first") == dict.fromkeys(MODELS, "built")
    assert actions("expired") == dict.fromkeys(MODELS, "skipped") | {"top_routes": "built"}
    assert re.search(r"'departures' - Finished in state Skipped", log)
    assert {name: x["partitions"] for name, x in seen["changed"]["result"].items() if x["partitions"]} == REBUILT
    row = seen["changed"]["table"]["departures"]
    assert "2013-03-14" in row["partitions"] and row["partitions_rebuilt"] == 1 and row["seconds"] > 0
    assert seen["odd"]["state"] == "Failed"
    assert actions("odd") == {"a b+{c}": "built", "a/b+{c}": "failed", "child": "blocked"}
    assert seen["sensors"]["waited"] and [each["event"] for each in seen["sensors"]["events"]] == ["expired", "ready"]
