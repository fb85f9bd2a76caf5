"""A project as a Prefect 3 flow, and a task that waits for a model."""

from __future__ import annotations

import logging
import sys
from collections.abc import Mapping
from contextlib import suppress
from graphlib import TopologicalSorter
from pathlib import Path
from queue import Empty, SimpleQueue
from types import ModuleType
from typing import Any
from uuid import uuid4

from prefect import Flow, get_run_logger, task
from prefect.artifacts import create_table_artifact
from prefect.cache_policies import NO_CACHE
from prefect.states import Completed

from strata_adapters.commands.configured import Names, PathLike, listed
from strata_adapters.errors import ModelError, StrataError, without_rows
from strata_adapters.execution.results import Json
from strata_adapters.orchestration.sensing import Condition, Pace
from strata_adapters.orchestration.work import TaskProject, dependencies, refresh_model, stored_form
from strata_adapters.planning.reasons import Action
from strata_adapters.report.printable import printable
from strata_adapters.report.text import partition_list

__all__ = ["strata_flow", "wait_for_model"]

_stopped_runs: set[str] = set()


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
        return _refresh_project(path, target, select, task_options or {})

    name = name or "".join("_" if c in "/%&><" else c for c in path.stem)
    return _DeployableFlow(refresh_project, name=name, **options)


class _DeployableFlow(Flow):
    """A worker finds a flow by its function's file and name. This one has only those of the variable that holds it."""

    def to_deployment(self, *arguments: Any, **options: Any) -> Any:
        self._take_name_of_variable()
        return super().to_deployment(*arguments, **options)

    async def ato_deployment(self, *arguments: Any, **options: Any) -> Any:
        self._take_name_of_variable()
        return await super().ato_deployment(*arguments, **options)

    def with_options(self, **options: Any) -> Any:
        changed = super().with_options(**options)
        changed.__class__ = type(self)
        return changed

    def _take_name_of_variable(self) -> None:
        # A script that imports the flow in order to deploy it comes last.
        for place, module in sorted(sys.modules.copy().items(), key=lambda each: each[0].endswith("main__")):
            for name, value in list(vars(module).items()) if type(module) is ModuleType else ():
                if value is self:
                    self.__module__ = place
                    self.__name__ = self.fn.__name__ = self.fn.__qualname__ = name
                    return
        logging.getLogger("strata").warning(
            "warning: no worker can load the flow %s until a variable at the top level of a file holds it", self.name
        )


def _refresh_project(path: Path, target: str | None, select: Names, task_options: Mapping[str, Any]) -> dict[str, Json]:
    """No more tasks are under way than the target has threads: each takes connections, and Prefect sets no limit."""
    parents, threads, run = dependencies(path, target, select), TaskProject(path, target).threads, uuid4().hex
    order, ended = TopologicalSorter(parents), SimpleQueue[str]()
    order.prepare()
    futures: dict[str, Any] = {}
    results: dict[str, Json] = {}
    ready: list[str] = []
    try:
        while order.is_active():
            ready += order.get_ready()
            while ready and len(futures) - len(results) < threads:
                model = ready.pop(0)
                # Prefect takes a run's name for a format string.
                named = {"task_run_name": model.replace("{", "{{").replace("}", "}}"), **task_options}
                above = [futures[parent] for parent in parents[model]]
                futures[model] = _refresh.with_options(**named).submit(str(path), target, model, run, wait_for=above)
                futures[model].add_done_callback(lambda _, model=model: ended.put(model))
            with suppress(Empty):  # a wait without end could not be timed out
                model = ended.get(timeout=1)
                results[model] = _outcome(model, futures[model])
                order.done(model)
    except BaseException:  # the flow was cancelled or timed out, and Prefect would let its tasks go on
        _stopped_runs.add(run)
        raise
    results = {model: results[model] for model in parents}
    create_table_artifact(list(map(_row, results.values())), description="What Strata did to each model")
    if failed := [each for each in results.values() if each["action"] == Action.FAILED]:
        raise ModelError("\n".join(f"{each['name']} failed: {each['error']}" for each in failed))
    return results


@task(name="strata-wait", cache_policy=NO_CACHE)
async def wait_for_model(
    project: PathLike, model: str, partition: Names = (), *, target: str | None = None, poll_seconds: float = 60
) -> Json:
    """Waits until a model has expired or, with `partition`, until that partition is ready."""
    condition = Condition(str(Path(project).resolve()), model, listed(partition), target)
    return await condition.wait(Pace(poll_seconds), _log)


# Strata knows when a model is fresh; a result that Prefect had cached would hide that it no longer is.
@task(name="strata-model", cache_policy=NO_CACHE)
def _refresh(project: str, target: str | None, model: str, run: str) -> Any:
    try:
        result = refresh_model(project, target, model, _log, lambda: run in _stopped_runs)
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
