"""A dbt project, with one method for each of the `strata dbt` commands. Each but `diff` invokes dbt once."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from strata_adapters.commands.status import plan_models, status_of_models
from strata_adapters.dbt.connection import WouldWrite
from strata_adapters.dbt.invocation import BuildReport, Invocation, report_of
from strata_adapters.dbt.invoking import invoke
from strata_adapters.dbt.manifest import BUILT, with_descendants
from strata_adapters.dbt.recipes import Recipe
from strata_adapters.dbt.session import Options, Session, monitor_of, open_session, policy_of
from strata_adapters.dbt.settings import project_folder
from strata_adapters.errors import ProjectError
from strata_adapters.execution.results import Json, ModelResult, ModelStatus, Report
from strata_adapters.execution.runner import Listener

if TYPE_CHECKING:
    from strata_adapters.commands.diff.results import Diff
    from strata_adapters.commands.explain import Explanation
    from strata_adapters.commands.verify import Verification
    from strata_adapters.monitoring.history import History

T = TypeVar("T")


class DbtProject:
    """`flags` are dbt's own. With no `path`, dbt finds the project as it always does."""

    def __init__(self, path: Path | None, flags: Sequence[str] = (), options: Options | None = None) -> None:
        self._folder = path and project_folder(path)
        self._flags = flags
        self._options = options or Options()

    def run(self, command: str, listener: Listener, events: str | None = None) -> BuildReport:
        known: list[dict[str, ModelResult]] = [{}]

        def drive(task: Any, selected: Collection[str], proceed: Callable[[], Any]) -> Any:
            invocation = Invocation(task, selected, self._options, listener, events)
            known[0] = invocation.results
            return invocation.run(proceed)

        return report_of(invoke([command, *self._flags], self._folder, drive).results, known[0])

    def plan(self) -> Report[ModelResult]:
        def planned(session: Session, names: Sequence[str]) -> Report[ModelResult]:
            session.pipeline.selected, session.pipeline.foresees = names, True
            return plan_models(session.pipeline)

        return self.look(planned)

    def status(self) -> Report[ModelStatus]:
        def checked(session: Session, names: Sequence[str]) -> Report[ModelStatus]:
            def work() -> Report[ModelStatus]:
                return status_of_models(session.pipeline, names)

            # A question about another time is no check.
            return (
                work()
                if self._options.now
                else monitor_of(session.task).recorded("check", session.pipeline.policy, work)
            )

        return self.look(checked)

    def verify(self) -> Report[Verification]:
        from strata_adapters.commands.verify import verify

        def verified(session: Session, names: Sequence[str]) -> Report[Verification]:
            session.pipeline.selected = [name for name in names if session.outline.nodes[name].kind == "model"]
            return verify(session.pipeline)

        return self.look(verified)

    def explain(self, model: str) -> Explanation:
        from strata_adapters.commands.explain import explain

        return self.look(
            lambda session, _: explain(session.pipeline, session.pipeline.graph.model(model).name), whole=True
        )

    def lineage(self, name: str, column: str | None, direction: str) -> Json:
        from strata_adapters.lineage.answer import answer

        def answered(session: Session, _: Sequence[str]) -> Json:
            kinds = {name: node.kind for name, node in session.outline.nodes.items()}
            return answer(session.pipeline.warehouse, session.pipeline.graph, kinds, name, column, direction)

        return self.look(answered, whole=True, sees_through=False)

    def diff(self, against: str) -> Diff:
        """dbt only parses the project for the other target."""
        from strata_adapters.dbt.baseline import Target, parsing_flags
        from strata_adapters.dbt.diff import TargetDiff

        other = Target.of(DbtProject(self._folder, parsing_flags(against, self._flags)).parsed())

        def compared(task: Any, selected: Collection[str]) -> Diff:
            other.require_beside(task.config)
            with self._compiled(task, with_descendants(task.manifest, selected), sees_through=False) as session:
                if not (shown := _names(session, selected)):
                    raise ProjectError("dbt selects no model, seed or snapshot", hint="Try `dbt ls`.")
                return TargetDiff(session, other).of(shown)

        return self._instead_of_running(compared)

    def history(self, model: str | None, last: int) -> History:
        """It neither connects nor compiles."""

        def read(task: Any, _: Collection[str]) -> History:
            now = policy_of(task, self._options, "UTC").now
            return monitor_of(task).history(None if model is None else [model], last, now)

        return self._instead_of_running(read)

    def parsed(self) -> Any:
        """dbt's task, with its configuration and its manifest."""
        return self._instead_of_running(lambda task, _: task)

    def look(self, work: Callable[[Session, Sequence[str]], T], *, whole: bool = False, sees_through: bool = True) -> T:
        """Nothing is written, and no hook runs. `work` is given the names of the selected nodes, compiled."""

        def looked(task: Any, selected: Collection[str]) -> T:
            ids = {name for name in (task.manifest.nodes if whole else selected) if name.partition(".")[0] in BUILT}
            with self._compiled(task, ids, sees_through) as session:
                return work(session, _names(session, ids))

        return self._instead_of_running(looked)

    @contextmanager
    def _compiled(self, task: Any, ids: Collection[str], sees_through: bool) -> Iterator[Session]:
        from dbt.adapters.factory import get_adapter

        with get_adapter(task.config).connection_named("master"):
            task.defer_to_manifest()
            with open_session(task, ids, self._options, writes=False) as session:
                for name in session.pipeline.selected:
                    _compile(session, name, sees_through)
                yield session

    def _instead_of_running(self, work: Callable[[Any, Collection[str]], T]) -> T:
        found: list[T] = []

        def drive(task: Any, selected: Collection[str], _: object) -> Any:
            found.append(work(task, selected))
            return task.get_result([], 0.0, datetime.now(UTC).replace(tzinfo=None))

        invoke(["build", *self._flags, "--no-write-json"], self._folder, drive)
        if not found:
            raise ProjectError("dbt selects no node, or Strata cannot work with this dbt", hint="Try `dbt ls`.")
        return found[0]


def _names(session: Session, ids: Collection[str]) -> list[str]:
    return [name for name in session.pipeline.selected if session.outline.nodes[name].id in ids]


def _compile(session: Session, name: str, sees_through: bool) -> None:
    from dbt_common.exceptions import DbtBaseException

    task = session.task
    node = task.manifest.nodes[session.outline.nodes[name].id]
    with session.connection.traffic(forbids_writes=True) as traffic:
        try:
            if str(node.resource_type) != "seed":
                node = task.compiler.compile_node(node, task.manifest, {}, write=False)
        except (DbtBaseException, WouldWrite) as error:
            why = (
                "its template writes to the warehouse"
                if traffic.has_written
                else f"it cannot be compiled yet ({error})"
            )
            session.linker.link(name, Recipe().opaque(" ".join(why.split())))
            return
        finally:
            session.connection.end_transaction(commit=True)
    hooks = session.hooks_of(node)
    session.link(node, hooks.applied_to(session.recipes.of(node)), hooks, sees_through=sees_through)
