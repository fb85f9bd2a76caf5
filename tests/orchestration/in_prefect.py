"""Takes a real Prefect, with a server of its own on loopback, through every scene, and writes down what it did."""

import asyncio
import json
import runpy
import sys
import time

import scenes
from prefect import flow, get_client
from prefect.deployments import run_deployment

from strata_adapters import load_project
from strata_adapters.orchestration import prefect as integration
from strata_adapters.orchestration.prefect import strata_flow, wait_for_model


async def artifact_of(run_id):
    async with get_client() as client:
        artifacts = await client.read_artifacts()
    # Prefect keeps a failed run's exception as an artifact too.
    [table] = [each for each in artifacts if (each.flow_run_id, each.type) == (run_id, "table")]
    return {row["name"]: row for row in json.loads(table.data)}


def outcome(made):
    state = made(return_state=True)
    result = state.result(raise_on_failure=False)
    return {"state": state.name, "result": result, "table": asyncio.run(artifact_of(state.state_details.flow_run_id))}


def served(way):
    with (
        get_client(sync_client=True) as client,  # which starts the server
        scenes.running(sys.executable, "served.py", way, PREFECT_API_URL=str(client.api_url)),
    ):
        [deployment] = scenes.until(lambda: [each for each in client.read_deployments() if each.name == way])
        run = run_deployment(deployment.id, timeout=300, poll_interval=0.5)
    assert run.state.is_completed(), run.state
    return {"entrypoint": deployment.entrypoint, "table": asyncio.run(artifact_of(run.id))}


def most_at_once(made):
    real, busy, counts = integration.refresh_model, set(), []

    def watched(project, target, model, *rest):
        busy.add(model), time.sleep(0.3), counts.append(len(busy))
        try:
            return real(project, target, model, *rest)
        finally:
            busy.remove(model)

    integration.refresh_model = watched
    result = outcome(made)
    integration.refresh_model = real
    return result, max(counts)


@flow
async def sensors():
    about = {"poll_seconds": 0.1}
    waits = [
        asyncio.ensure_future(wait_for_model(scenes.FLIGHTS, "top_routes", **about)),
        asyncio.ensure_future(wait_for_model(scenes.FLIGHTS, "departures", "ds=2013-03-16", **about)),
    ]
    await asyncio.sleep(1)
    waited = not any(each.done() for each in waits)
    scenes.bring_about_what_sensors_wait_for()
    return {"waited": waited, "events": await asyncio.wait_for(asyncio.gather(*waits), 60)}


flights, seen = strata_flow(scenes.FLIGHTS), scenes.seen
seen["first"] = served("by-entrypoint")
scenes.expire_top_routes()
seen["expired"] = served("by-serve")
scenes.change_one_day()
seen["changed"] = outcome(flights)
seen["odd"], seen["at_once"] = most_at_once(strata_flow(scenes.ODD))
seen["task_timeout"] = outcome(strata_flow("endless", task_options={"timeout_seconds": 2}))
seen["flow_timeout"] = strata_flow("endless", timeout_seconds=2)(return_state=True).name
seen["left"] = load_project("endless").status()["endless"].state
seen["sensors"] = asyncio.run(sensors())
runpy.run_path("dags/manual.py", run_name="__main__")
scenes.finish()
