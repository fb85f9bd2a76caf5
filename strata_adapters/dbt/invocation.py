"""One dbt task that runs nodes, with Strata in it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from strata_adapters.dbt.connection import NoPlugin
from strata_adapters.dbt.manifest import BUILT, TESTS
from strata_adapters.dbt.private_api import say
from strata_adapters.dbt.session import Options, Session, monitor_of, open_session, policy_of
from strata_adapters.dbt.turn import Turn
from strata_adapters.errors import ConnectionFailed, Locked, ModelError, ProjectError, StrataError
from strata_adapters.execution.parents import active_parents, settled_by_parents
from strata_adapters.execution.pipeline import MODEL_ERRORS
from strata_adapters.execution.results import Json, ModelResult, Report, failure
from strata_adapters.execution.runner import Listener, clear_out, finished, state_after
from strata_adapters.lineage import announced
from strata_adapters.planning.reasons import Action, Code, Reason

_PASSED = ("success", "pass", "warn", "no-op", "reused")


@dataclass(frozen=True)
class BuildReport(Report[ModelResult]):
    """A test that passed has the action `built`; one that was not run again is `skipped` or `verified`."""

    tests: tuple[ModelResult, ...] = ()
    #: What else dbt counts as a failure, such as a hook of the run.
    errors: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.errors and all(result.ok for result in (*self.models, *self.tests))

    def to_json(self) -> Json:
        return super().to_json() | {"tests": [test.to_json() for test in self.tests], "errors": list(self.errors)}


class Invocation:
    """A `listener` means that `strata dbt` is the caller. `events` is where its OpenLineage events go."""

    def __init__(
        self,
        task: Any,
        selected: Collection[str],
        options: Options,
        listener: Listener | None = None,
        events: str | None = None,
    ) -> None:
        self._task = task
        self._selected = selected
        self._options = options
        self._listener = listener
        self._events = events
        self._done: dict[str, ModelResult] = {}
        self._telling = threading.Lock()
        #: By the id of each node that Strata had a part in.
        self.results: dict[str, ModelResult] = {}

    def run(self, proceed: Callable[[], Any]) -> Any:
        """`proceed` is dbt's own way through the run's hooks and its nodes. Returns what that returns."""
        from dbt_common.exceptions import DbtRuntimeError

        task, outcome = self._task, list[Any]()
        if not any(name.partition(".")[0] in (*BUILT, *TESTS) for name in self._selected):
            return proceed()
        task.execute_nodes = partial(self._run_nodes, task.execute_nodes)

        def work() -> BuildReport:
            try:
                outcome.append(proceed())
            except DbtRuntimeError as error:
                outcome.append(error)
                raise ConnectionFailed(f"dbt stopped: {error.type} error") from None
            return report_of(outcome[0].results, self.results)

        try:
            monitor_of(task).recorded("run", policy_of(task, self._options, "UTC"), work)
        except StrataError as error:
            if outcome:
                raise outcome[0] from None
            if self._listener:
                raise
            raise DbtRuntimeError(f"Strata: {error}") from None
        return outcome[0]

    def _run_nodes(self, execute_nodes: Callable[..., Any], *more: Any, **named: Any) -> Any:
        """By now `on-run-start` has done what it does."""
        with ExitStack() as cleanup:
            if session := self._open(cleanup):
                silent = {name for name, node in session.outline.nodes.items() if node.is_test}
                tell: Listener = self._listener or (lambda name, result: None)
                if self._listener:
                    job = session.task.config.project_name
                    tell = cleanup.enter_context(announced(tell, self._events, job, lambda: session.pipeline, silent))
                self._task.call_runner = partial(self._call, session, tell, self._task.call_runner)
            results = execute_nodes(*more, **named)
            if session:
                with suppress(StrataError):
                    clear_out(session.pipeline)
            return results

    def _open(self, cleanup: ExitStack) -> Session | None:
        try:
            return cleanup.enter_context(open_session(self._task, self._selected, self._options, writes=True))
        except Exception as error:
            is_mistake = isinstance(error, ProjectError) and (self._listener or not isinstance(error, NoPlugin))
            if is_mistake or isinstance(error, Locked):
                raise
            say(f"dbt runs without Strata, since {error if isinstance(error, StrataError) else repr(error)}")
            return None

    def _call(
        self, session: Session, tell: Listener, call_runner: Callable[..., Any], runner: Any, *more: Any, **named: Any
    ) -> Any:
        """On one of dbt's threads. Nothing may be raised from here, or dbt would wait for the node for ever."""
        name = session.outline.names.get(runner.node.unique_id, "")
        if name not in session.outline.models or hasattr(runner, "batch_idx"):
            outcome = call_runner(runner, *more, **named)
            if str(runner.node.resource_type) == "function":
                session.note_written(None)
            return outcome
        turns, build = list[Turn](), runner.run

        def run(node: Any, manifest: Any) -> Any:
            parents = active_parents(session.pipeline, session.outline.models[name], self._done)
            parents = [parent for parent in parents if not session.outline.nodes[parent].is_view]
            turns.append(Turn(session, runner, node, partial(build, node, manifest), parents))
            with self._reporting(name):
                tell(name, None)
            outcome = turns[0].take(wrote_while_compiled=compiling.has_written)
            if str(outcome.status) in _PASSED:
                with self._reporting(name), suppress(*MODEL_ERRORS):
                    turns[0].result = finished(session.pipeline, session.outline.models[name], turns[0].result)
            return outcome

        runner.run = run
        with session.connection.traffic() as compiling:
            outcome = call_runner(runner, *more, **named)
        with self._reporting(name):
            result = _with_outcome(turns[0].result if turns else ModelResult(name, Action.BUILT), outcome)
            if result.action is Action.BLOCKED:
                result = settled_by_parents(session.pipeline, session.outline.models[name], self._done) or result
            result = replace(result, state=state_after(session.pipeline, result, self._done))
            self.results[runner.node.unique_id] = self._done[name] = result
            tell(name, result)
        return outcome

    @contextmanager
    def _reporting(self, name: str) -> Iterator[None]:
        with self._telling:
            try:
                yield
            except Exception as error:
                say(f"its report on {name} is not complete: {type(error).__name__}")


def report_of(outcomes: Collection[Any], known: dict[str, ModelResult]) -> BuildReport:
    """From dbt's results, and from what Strata knows of them by their ids."""
    models, tests, errors = list[ModelResult](), list[ModelResult](), list[str]()
    for outcome in outcomes:
        node, kind = outcome.node, str(outcome.node.resource_type)
        result = known.get(node.unique_id) or _with_outcome(ModelResult(node.name, Action.BUILT), outcome)
        if kind in (*BUILT, *TESTS):
            (tests if kind in TESTS else models).append(result)
        elif result.error:
            errors.append(result.error)
    return BuildReport(tuple(models), tuple(tests), tuple(errors))


def _with_outcome(result: ModelResult, outcome: Any) -> ModelResult:
    status, message = str(outcome.status), (outcome.message or "").strip()
    if status == "skipped":
        reason = Reason(Code.UPSTREAM_STALE, message or "dbt skipped it, since a node or a test before it failed")
        return ModelResult(result.name, Action.BLOCKED, (reason,))
    if status not in _PASSED:
        said = f"dbt says: {status}"
        error = ModelError(message or said, hint=f"See {outcome.node.original_file_path}.", outline=said)
        result = failure(result.name, error, result.reasons)
    return replace(result, seconds=outcome.execution_time, notes=(*result.notes, *[message] * (status == "warn")))
