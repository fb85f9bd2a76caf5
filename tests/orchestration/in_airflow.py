"""Takes a real Airflow through every scene, and writes down what it did. It is its own DAG file.

The main scenes go through a scheduler, an API server and a triggerer on loopback. The rest are quicker in `dag.test()`.
"""

import os
from datetime import timedelta
from pathlib import Path

from airflow.sdk import DAG

from strata_adapters.orchestration.airflow import StrataSensor, strata_dag

HERE = Path(os.environ["AIRFLOW_HOME"]).parent
flights, odd, endless = (strata_dag(HERE / name) for name in ("flights", "odd", "endless"))
about = {"project": HERE / "flights", "poke_interval": 2, "timeout": 300}
# On a busy machine, Airflow may take the end of the worker that deferred a task for that of the resumed task.
with DAG("sensors", default_args={"retries": 1, "retry_delay": timedelta(0)}) as sensors:
    StrataSensor(task_id="expiry", model="top_routes", exponential_backoff=True, max_wait=3, **about)
    StrataSensor(task_id="partition", model="departures", partition="ds={{ '2013-03-16' }}", silent_fail=True, **about)
with DAG("quick_sensors") as quick_sensors:
    StrataSensor(task_id="at_once", model="departures", partition="ds=2013-03-13", **about)
    StrataSensor(task_id="never_expires", model="departures", retries=3, **about)
    StrataSensor(task_id="never_fails", model="departures", never_fail=True, **about)


def rows(model, **where):
    from airflow.utils.session import create_session

    with create_session() as session:
        found = session.query(model).filter_by(**where).all()
        session.expunge_all()
        return found


def tasks(dag, run_id):
    from airflow.models import TaskInstance

    return rows(TaskInstance, dag_id=dag.dag_id, run_id=run_id)


def outcome(dag, run_id=None, key="result"):
    """Of the scheduler's run, once it has ended; or else of `dag.test()`."""
    import scenes
    from airflow.models import DagRun
    from airflow.models.xcom import XComModel

    own = {"dag_id": dag.dag_id, "run_id": run_id or dag.test().run_id}
    [state] = scenes.until(lambda: [run.state for run in rows(DagRun, **own) if run.state in ("success", "failed")])
    values = {row.task_id: XComModel.deserialize_value(row) for row in rows(XComModel, key=key, **own)}
    return {"state": state, "tasks": {t.task_id: [t.state, values.get(t.task_id)] for t in tasks(dag, own["run_id"])}}


def trigger(dag, run_id):
    from airflow.api.client.local_client import Client

    Client().trigger_dag(dag.dag_id, run_id)
    return run_id


def under_the_scheduler(scenes, seen):
    import signal

    from airflow.models import DagRun, Trigger

    seen["first"] = outcome(flights, trigger(flights, "first"))

    trigger(sensors, "waits")
    scenes.until(lambda: [task.state for task in tasks(sensors, "waits")] == ["deferred"] * 2)
    scenes.until(lambda: all(each.triggerer_id for each in rows(Trigger)))
    seen["deferred"] = {each.kwargs["model"]: each.kwargs for each in rows(Trigger)}
    scenes.bring_about_what_sensors_wait_for()
    seen["sensors"] = outcome(sensors, "waits", "return_value")

    trigger(endless, "stopped")
    scenes.until((HERE / "endless/warehouse.duckdb").exists)
    os.kill(tasks(endless, "stopped")[0].pid, signal.SIGTERM)
    seen["stopped"] = outcome(endless, "stopped")

    scenes.until(lambda: len(rows(DagRun, dag_id="on_expiry")) > 1)
    first = min(rows(DagRun, dag_id="on_expiry"), key=lambda run: run.id)
    seen["manual"] = outcome(first, first.run_id)


def main():
    import runpy
    import sys

    import scenes
    from airflow.cli.cli_parser import get_parser
    from airflow.utils.db import initdb

    from strata_adapters import load_project

    initdb()
    for words in (["dags", "reserialize"], ["dags", "pause", "demo"]):  # on the hour, it would get ahead of the sensor
        (command := get_parser().parse_args(words)).func(command)
    seen, airflow = scenes.seen, [sys.executable, "-m", "airflow"]
    seen["connected_early"] = any(HERE.glob("*/*.duckdb"))
    seen["upstream"] = {task.task_id: sorted(task.upstream_task_ids) for task in flights.tasks}
    seen["at_once"] = [odd.max_active_tasks, flights.max_active_tasks]
    with (
        scenes.running(*airflow, "api-server", "--apps", "execution"),
        scenes.running(*airflow, "scheduler", "--skip-serve-logs"),
        scenes.running(*airflow, "triggerer", "--skip-serve-logs"),
    ):
        scenes.until(lambda: scenes.listens(int(os.environ["AIRFLOW__API__PORT"])))
        under_the_scheduler(scenes, seen)

    assert load_project(scenes.FLIGHTS).run().ok
    scenes.expire_top_routes()
    seen["expired"] = outcome(flights)
    scenes.change_one_day()
    seen["changed"], seen["odd"] = outcome(flights), outcome(odd)
    seen["quick_sensors"] = outcome(quick_sensors, key="return_value")
    seen["manual_tasks"] = sorted(runpy.run_path(str(HERE / "dags/manual.py"))["hourly"].task_ids)
    scenes.finish()


if __name__ == "__main__":
    main()
