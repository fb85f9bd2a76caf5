"""What tasks and sensors do, apart from any orchestrator."""

import asyncio
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest
from postgres_server import IN_URL

from strata_adapters import ProjectError, StrataError
from strata_adapters.execution.refresh import Refresher
from strata_adapters.orchestration.sensing import Condition, Pace
from strata_adapters.orchestration.work import _duckdb_turn, dependencies, refresh_model
from support import free_port

MODELS = """
source events { path: "events.csv" }
model days { from events  partition_by [ds]  freshness 1h }
model between { from days  partition_by [ds] }
model costly { from between  freshness 1h  at_most_every 6h }
model behind { from events  freshness 1h  freshness_column: ds }
"""
HOLD = "import duckdb, sys; db = duckdb.connect(sys.argv[1]); print(flush=True); sys.stdin.read()"


@pytest.fixture
def project(box):
    box.write(MODELS), box.write("ds,n\n2020-01-01,1\n2020-01-02,2\n", "events.csv")
    return box


def fires(box, model, *partition):
    return Condition(str(box.folder), model, partition, None).look()[0] is not None


def test_order_holds_across_a_model_that_is_left_out(project):
    assert dependencies(project.folder, None, ["days", "costly"]) == {"days": [], "costly": ["days"]}
    assert not project.database.exists()


def test_a_task_comes_after_the_model_that_its_check_reads(project):
    project.write(MODELS + "model checked { from events  check ds references days.ds }")
    assert dependencies(project.folder, None, ["days", "checked"]) == {"days": [], "checked": ["days"]}


def test_a_task_waits_for_another_process_and_records_no_failure(project):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD, project.database], **pipes) as holder:
        holder.stdout.readline()
        lines = []
        result = refresh_model(project.folder, None, "days", lambda line: (lines.append(line), holder.stdin.close()))
    assert result.action == "built" and "locked by another process" in lines[0]
    assert [each["error"] for each in project.project.history().to_json()["commands"]] == [None]


def test_expiry_fires_only_when_a_run_would_act(project):
    assert fires(project, "days")
    project.run(now=datetime.now(UTC) - timedelta(hours=2))
    assert [fires(project, name) for name in ("days", "costly", "behind")] == [True, False, False]
    project.run()
    assert not fires(project, "days")
    with pytest.raises(ProjectError, match="never expires"):
        fires(project, "between")


def test_a_partition_is_ready_when_it_is_there_and_no_run_would_change_it(project):
    assert not fires(project, "days", "ds=2020-01-01")
    project.run()
    assert fires(project, "between", "ds=2020-01-01..2020-01-02")
    assert not fires(project, "between", "ds=2020-01-01..2020-01-03")
    project.write("ds,n\n2020-01-01,1\n2020-01-02,20\n", "events.csv")
    assert fires(project, "days", "ds=2020-01-01")
    assert not fires(project, "days", "ds=2020-01-02") and not fires(project, "between", "ds=2020-01-02")
    project.run(partitions="ds=2020-01-01")
    assert fires(project, "days", "ds=2020-01-01") and not fires(project, "days", "ds=2020-01-02")
    project.run()
    assert fires(project, "between", "ds=2020-01-02")
    for wrong, complaint in {"day=2020-01-01": "partitioned by day", "ds=soon": "not a value"}.items():
        with pytest.raises(ProjectError, match=complaint):
            fires(project, "days", wrong)


def test_a_task_first_refreshes_a_model_that_it_reads_through_a_view(box):
    box.sql("create table raw as select 1 as n")
    box.write("model up { from raw }")
    box.run(), box.sql("create view v as from up; update raw set n = 2")
    box.write("model down { from v } model up { from raw }")
    assert refresh_model(box.folder, None, "down", print).name == "down"
    assert box.rows("down") == [("2",)]


def test_a_task_that_is_stopped_between_statements_does_not_publish(place, monkeypatch):
    place.write("model m { sql { select 1 as n } }")
    check, stop = Refresher._check, threading.Event()
    monkeypatch.setattr(Refresher, "_check", lambda *arguments: (check(*arguments), stop.set())[0])
    with pytest.raises(StrataError, match="the task was stopped"):
        refresh_model(place.folder, None, "m", print, stop.is_set)
    assert place.project.status()["m"].state == "missing"


def test_a_task_that_waits_for_a_lock_can_be_stopped(project):
    pipes, lines = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}, []
    with subprocess.Popen([sys.executable, "-c", HOLD, project.database], **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(StrataError, match="the task was stopped"):
            refresh_model(project.folder, None, "days", lines.append, lambda: bool(lines))
    assert project.project.status()["days"].state == "missing"


def test_pauses_double_up_to_the_longest_only_if_asked_to():
    assert list(islice(Pace(10, backs_off=True, longest_seconds=50).pauses(), 5)) == [10, 20, 40, 50, 50]
    assert list(islice(Pace(10, longest_seconds=5).pauses(), 3)) == [10, 10, 10]


def test_a_wait_leaves_the_event_loop_free_while_a_look_is_held_up(project):
    async def scene():
        with _duckdb_turn:
            waiting = asyncio.ensure_future(Condition(str(project.folder), "days", (), None).wait(Pace(0), print))
            await asyncio.sleep(0.01)
            assert not waiting.done()
        return await waiting

    assert asyncio.run(scene())["event"] == "expired"


@pytest.mark.slow
@pytest.mark.xdist_group("places on postgres")
def test_a_sensor_waits_out_an_outage_but_not_a_wrong_password(project, new_postgres_database, monkeypatch):
    monkeypatch.setattr("strata_adapters.drivers._PAUSES", ())
    condition = Condition(str(project.folder), "days", (), None)
    monkeypatch.setenv("STRATA_WAREHOUSE", f"postgresql://strata@127.0.0.1:{free_port()}/postgres")
    assert condition.look()[0] is None
    monkeypatch.setenv("STRATA_WAREHOUSE", new_postgres_database().replace(IN_URL, "hunter2"))
    with pytest.raises(StrataError, match="authentication failed"):
        condition.look()
    assert condition.look(ignores_failures=True)[0] is None
