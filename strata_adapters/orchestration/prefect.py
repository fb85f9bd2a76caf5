"""A project as a Prefect 3 flow, and a task that waits for a model."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from prefect import Flow, flow, get_run_logger, task
from prefect.artifacts import create_table_artifact
from prefect.cache_policies import NO_CACHE
from prefect.states import Completed

from strata_adapters.commands.configured import Names, PathLike, listed
from strata_adapters.errors import ModelError, StrataError, without_rows
from strata_adapters.execution.results import Json
from strata_adapters.orchestration.sensing import Condition
from strata_adapters.orchestration.work import dependencies, refresh_model, stored_form
from strata_adapters.planning.reasons import Action
from strata_adapters.report.printable import printable
from strata_adapters.report.text import partition_list

__all__ = ["strata_flow", "wait_for_model"]


def strata_flow(
    project: PathLike,
    name: str | None = None,
    *,
    select: Names = (),
    target: str | None = None,
    task_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> Flow[[], dict[str, Json]]:
    """A flow with a task for each selected model. It returns each model's result. `options` go to `flow`."""
    path = Path(project).resolve()

    def refresh_project() -> dict[str, Json]:
        futures: dict[str, Any] = {}
        for model, parents in dependencies(path, target, select).items():
            # Prefect takes a run's name for a format string.
            named = {"task_run_name": model.replace("{", "{{").replace("}", "}}"), **(task_options or {})}
            above = [futures[parent] for parent in parents]
            futures[model] = _refresh.with_options(**named).submit(str(path), target, model, wait_for=above)
        results = {model: _outcome(model, future) for model, future in futures.items()}
        create_table_artifact(list(map(_row, results.values())), description="What Strata did to each model")
        if failed := [each for each in results.values() if each["action"] == Action.FAILED]:
            raise ModelError("\n".join(f"{each['name']} failed: {each['error']}" for each in failed))
        return results

    return flow(refresh_project, name=name or "".join("_" if c in "/%&><" else c for c in path.stem), **options)


@task(name="strata-wait", cache_policy=NO_CACHE)
async def wait_for_model(
    project: PathLike, model: str, partition: Names = (), *, target: str | None = None, poll_seconds: float = 60
) -> Json:
    """Waits until a model has expired or, with `partition`, until that partition is ready."""
    condition = Condition(str(Path(project).resolve()), model, listed(partition), target)
    return await condition.wait(poll_seconds, _log)


# Strata knows when a model is fresh; a result that Prefect had cached would hide that it no longer is.
@task(name="strata-model", cache_policy=NO_CACHE)
def _refresh(project: str, target: str | None, model: str) -> Any:
    try:
        result = refresh_model(project, target, model, _log)
    except StrataError as error:  # its causes may hold a password
        raise StrataError(printable(str(error))) from None
    if not result.ok:
        raise ModelError(printable(without_rows(result.error) if result.error else f"{model} failed"))
    if result.action is Action.SKIPPED:
        return Completed(name="Skipped", message=f"it is {result.state}", data=stored_form(result))
    return stored_form(result)


def _log(line: str) -> None:
    get_run_logger().info("%s", line)


def _outcome(model: str, future: Any) -> Json:
    future.wait()
    if future.state.is_completed():
        return dict(future.result())
    if future.state.is_pending():
        return {"name": model, "action": Action.BLOCKED.value}
    return {"name": model, "action": Action.FAILED.value, "error": str(future.result(raise_on_failure=False))}


def _row(result: Json) -> Json:
    counts = {key: result.get(key) for key in ("name", "action", "seconds", "rows", "partitions_rebuilt")}
    return counts | {"partitions": partition_list(result["partitions"]) if result.get("partitions") else None}
