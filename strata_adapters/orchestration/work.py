"""What a task does, under any orchestrator: one model's run, which waits for its turn at the warehouse."""

from __future__ import annotations

import random
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from strata_adapters.api import Project
from strata_adapters.commands.configured import Names, PathLike, listed
from strata_adapters.commands.query.freshness import selector_for
from strata_adapters.errors import Locked, without_rows
from strata_adapters.execution.checks import with_checks
from strata_adapters.execution.pipeline import Pipeline
from strata_adapters.execution.results import Json, ModelResult
from strata_adapters.orchestration.stopping import Stoppable
from strata_adapters.planning.policy import Policy
from strata_adapters.project.graph import Graph
from strata_adapters.report.printable import printable
from strata_adapters.report.text import result_lines
from strata_adapters.warehouse import Warehouse

Log = Callable[[str], object]

_LONGEST_PAUSE_SECONDS = 10.0
_REMIND_SECONDS = 60
#: Threads share a DuckDB file's lock, and would then collide in its catalog.
_duckdb_turn = threading.Lock()


class TaskProject(Project):
    """With a `log`, it waits for as long as a lock is held. That is no failed run, and so causes no alert."""

    def __init__(
        self, path: PathLike, target: str | None, log: Log | None = None, work: Stoppable | None = None
    ) -> None:
        super().__init__(Path(path), None, target, {})
        self._log = log
        self._work = work or Stoppable()

    @property
    def threads(self) -> int:
        """How many models may build at once. It does not connect."""
        with self._connect(read_only=True) as warehouse:
            return self._target.threads or warehouse.default_threads

    def _connect(self, *, read_only: bool) -> Warehouse:
        warehouse = super()._connect(read_only=read_only)
        if not read_only:
            self._work.watch(warehouse)
        return warehouse

    @contextmanager
    def _pipeline(self, select: Names, policy: Policy, **options: Any) -> Iterator[Pipeline]:
        on_duckdb = self._connect(read_only=True).dialect.name == "duckdb" and not self.is_lake
        pause, reminded = 0.1, None
        with _duckdb_turn if on_duckdb else nullcontext(), ExitStack() as stack:
            while True:
                self._work.check()
                try:
                    # The wait must not count towards the age of what is built.
                    current = replace(policy, now=datetime.now(UTC))
                    pipeline = stack.enter_context(super()._pipeline(select, current, **options))
                    break
                except Locked as error:
                    if self._log is None:
                        raise
                    if reminded is None or time.monotonic() - reminded > _REMIND_SECONDS:
                        reminded = time.monotonic()
                        self._log(printable(f"waiting: {error.message}"))
                time.sleep(random.uniform(pause / 2, pause))
                pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)
            stack.callback(self._work.unwatch)
            yield pipeline

    def _also_needed(self, graph: Graph, selected: Sequence[str]) -> set[str]:
        """The tasks were laid out without a connection, so none waits for a model that it reads through a view."""
        models = [graph.models[name] for name in selected]
        return {*selected, *graph.ancestors(n for m in models for n in (*m.indirect, *m.checked_indirectly))}


def dependencies(path: PathLike, target: str | None, select: Names) -> dict[str, list[str]]:
    """Each selected model, parents first, with the nearest selected models above it. It does not connect."""
    graph = Project(Path(path), None, target, {}).graph()
    chosen = set(graph.select(listed(select)))
    nearest: dict[str, list[str]] = {}
    for name in graph.models:
        above = ([parent] if parent in chosen else nearest[parent] for parent in graph.prerequisites(name))
        nearest[name] = list(dict.fromkeys(each for names in above for each in names))
    return {name: parents for name, parents in nearest.items() if name in chosen}


def refresh_model(
    path: PathLike, target: str | None, model: str, log: Log, is_stopped: Callable[[], bool] = lambda: False
) -> ModelResult:
    """Bring one model up to date. The project is read anew, so an edit counts from the next task."""
    work = Stoppable(is_stopped)
    result = work.run(lambda: TaskProject(path, target, log, work).run(selector_for(model))).models[-1]
    for line in result_lines(result):
        log(printable("".join(text for text, _ in line)))
    return result


def stored_form(result: ModelResult) -> Json:
    """The entry of `strata run --json`, in plain types and without rows, for an orchestrator's database."""
    checks = tuple(replace(check, sample=()) for check in result.checks)
    notes = with_checks(ModelResult(result.name, result.action), checks).notes
    words = {"action": result.action.value, "state": result.state and result.state.value}
    error = result.error and without_rows(result.error)
    return replace(result, checks=checks, notes=notes, error=error).to_json() | words
