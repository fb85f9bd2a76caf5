"""A project as an Airflow 3 DAG, and a deferrable sensor."""

from __future__ import annotations

import asyncio
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, BaseOperator, BaseSensorOperator, PokeReturnValue
from airflow.triggers.base import BaseTrigger, TriggerEvent

from strata_adapters.commands.configured import Names, PathLike, listed
from strata_adapters.errors import ProjectError, StrataError, without_rows
from strata_adapters.execution.results import Json
from strata_adapters.orchestration.sensing import Condition, Pace
from strata_adapters.orchestration.work import TaskProject, dependencies, refresh_model, stored_form
from strata_adapters.planning.reasons import Action
from strata_adapters.receipts import digest
from strata_adapters.report.printable import printable

try:
    from airflow.sdk.exceptions import AirflowException, AirflowFailException, AirflowSkipException
except ImportError:  # before Airflow 3.2
    from airflow.exceptions import AirflowException, AirflowFailException, AirflowSkipException

__all__ = ["StrataOperator", "StrataSensor", "strata_dag"]

_LONGEST_ID = 200


def strata_dag(
    project: PathLike, dag_id: str | None = None, *, select: Names = (), target: str | None = None, **options: Any
) -> DAG:
    """A DAG with a task for each selected model. It does not connect. `options` go to `DAG`."""
    path = Path(project).resolve()
    limits = {"max_active_runs": 1, "max_active_tasks": TaskProject(path, target).threads}
    dag = DAG(dag_id or _valid_id(path.stem), **limits | options)
    tasks: dict[str, StrataOperator] = {}
    for name, parents in dependencies(path, target, select).items():
        tasks[name] = StrataOperator(task_id=_valid_id(name), project=path, model=name, target=target, dag=dag)
        tasks[name].set_upstream([tasks[parent] for parent in parents])
    return dag


class StrataOperator(BaseOperator):
    """Brings one model up to date, and is skipped if there is nothing to do. Its result is in the XCom `result`."""

    def __init__(
        self,
        *,
        project: PathLike,
        model: str,
        target: str | None = None,
        # Under Airflow's default, a fresh parent would skip a child that has expired.
        trigger_rule: str = "none_failed",
        **options: Any,
    ) -> None:
        super().__init__(trigger_rule=trigger_rule, **options)
        self.project, self.model, self.target = str(Path(project).resolve()), model, target
        self._is_stopped = False

    def on_kill(self) -> None:
        """On SIGTERM, Airflow does no more than call this."""
        self._is_stopped = True

    def execute(self, context: Mapping[str, Any]) -> None:
        try:
            log = partial(self.log.info, "%s")
            result = refresh_model(self.project, self.target, self.model, log, lambda: self._is_stopped)
        except StrataError as error:
            raise _failure(str(error), isinstance(error, ProjectError)) from None
        # Pushed and not returned, since a task that is skipped or fails returns nothing.
        context["ti"].xcom_push(key="result", value=stored_form(result))
        if not result.ok:
            raise _failure(without_rows(result.error) if result.error else f"{self.model} failed", is_mistake=False)
        if result.action is Action.SKIPPED:
            raise AirflowSkipException(printable(f"{self.model} is {result.state}, and was left as it is"))


class StrataSensor(BaseSensorOperator):
    """Waits until a model has expired or, with `partition`, until that partition is ready. It holds no worker."""

    template_fields = ("model", "partition")

    def __init__(
        self, *, project: PathLike, model: str, partition: Names = (), target: str | None = None, **options: Any
    ) -> None:
        super().__init__(**options)
        self.project, self.model, self.target = str(Path(project).resolve()), model, target
        self.partition = listed(partition)

    def poke(self, context: Mapping[str, Any]) -> PokeReturnValue:
        """Airflow's own loop calls it, and so applies `soft_fail` and `never_fail`."""
        try:
            event, how = Condition(self.project, self.model, self.partition, self.target).look(self.silent_fail)
        except StrataError as error:
            raise _failure(str(error), isinstance(error, ProjectError)) from None
        self.log.info("%s", how)
        if event is None and not self.reschedule:
            longest = self.max_wait.total_seconds() if self.max_wait else None
            pace = Pace(self.poke_interval, self.exponential_backoff, longest, self.silent_fail)
            trigger = StrataTrigger(self.project, self.model, self.partition, self.target, **vars(pace))
            self.defer(trigger=trigger, method_name="execute_complete", timeout=timedelta(seconds=self.timeout))
        return PokeReturnValue(event is not None, event)

    def execute_complete(self, context: Mapping[str, Any], event: Json) -> Json:
        if "error" in event:
            raise _failure(event["error"], event["is_mistake"])
        return event


class StrataTrigger(BaseTrigger):
    """Airflow stores its arguments, so it is given a target's name and never a URL."""

    def __init__(self, project: str, model: str, partition: Sequence[str], target: str | None, **pace: Any) -> None:
        super().__init__()
        self._condition = Condition(project, model, list(partition), target)
        self._pace = Pace(**pace)

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.StrataTrigger", vars(self._condition) | vars(self._pace)

    async def run(self) -> AsyncIterator[TriggerEvent]:
        # The sensor has just looked. And Airflow fails a task that resumes before its last worker has ended.
        await asyncio.sleep(self._pace.poll_seconds)
        try:
            event = await self._condition.wait(self._pace, lambda line: self.log.info("%s", line))
        except StrataError as error:
            event = {"error": str(error), "is_mistake": isinstance(error, ProjectError)}
        yield TriggerEvent(event)


def _failure(message: str, is_mistake: bool) -> Any:
    """Trying again does not mend a mistake in the project."""
    return (AirflowFailException if is_mistake else AirflowException)(printable(message))


def _valid_id(name: str) -> str:
    """The name if Airflow takes it; else what it takes of it, and a digest that keeps two such names apart."""
    plain = re.sub(r"[^\w-]", "_", name, flags=re.ASCII)[:_LONGEST_ID]
    return name if plain == name else f"{plain}-{digest(name)[:8]}"
