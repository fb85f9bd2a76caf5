"""What tasks and sensors do, apart from any orchestrator."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from strata_adapters import ProjectError
from strata_adapters.orchestration.sensing import Condition
from strata_adapters.orchestration.work import dependencies, refresh_model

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
