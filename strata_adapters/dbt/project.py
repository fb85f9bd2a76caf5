"""A dbt project, with one method for each of the `strata dbt` commands."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from strata_adapters.commands.status import plan_models, status_of_models
from strata_adapters.dbt.bridge import Dbt
from strata_adapters.dbt.compile_cache import CompileCache
from strata_adapters.dbt.handover import DbtPipeline
from strata_adapters.dbt.linking import DbtGraph, DbtLinker
from strata_adapters.dbt.scheduler import Scheduler
from strata_adapters.dbt.settings import DbtSettings, load_settings
from strata_adapters.errors import ProjectError
from strata_adapters.execution.results import Json, ModelResult, ModelStatus, Report
from strata_adapters.execution.runner import Listener
from strata_adapters.lineage import announced
from strata_adapters.monitoring.monitor import Monitor, ReportT, warehouse_id_of
from strata_adapters.planning.policy import Instant, Policy, make_policy
from strata_adapters.planning.reasons import Action
from strata_adapters.project.cache import Cache
from strata_adapters.project.compiler import Compiler
from strata_adapters.project.config import load_config
from strata_adapters.project.plugins import warehouse_class
from strata_adapters.project.resolution import with_user_objects, with_views
from strata_adapters.redaction import remember_url_secrets
from strata_adapters.warehouse import Settings, Warehouse

if TYPE_CHECKING:
    from strata_adapters.commands.explain import Explanation
    from strata_adapters.commands.verify import Verification
    from strata_adapters.monitoring.history import History

_UTC = ("Etc/UTC", "GMT", "Etc/GMT", "UCT", "Etc/UCT")
_RUN = ("model",)
_BUILD = ("model", "seed", "snapshot", "test")


@dataclass(frozen=True)
class Request:
    """dbt's own selectors, and the options of `strata run`."""

    select: Sequence[str] = ()
    exclude: Sequence[str] = ()
    full_refresh: bool = False
    allow_removal: bool = False
    now: Instant = None
    openlineage: str | None = None


@dataclass(frozen=True)
class BuildReport(Report[ModelResult]):
    """A test that passed has the action `built`; one that was not run again is `skipped` or `verified`."""

    tests: tuple[ModelResult, ...] = ()

    @property
    def ok(self) -> bool:
        return all(result.ok for result in (*self.models, *self.tests))

    def to_json(self) -> Json:
        return super().to_json() | {"tests": [test.to_json() for test in self.tests]}


@dataclass(frozen=True)
class _Session:
    warehouse: Warehouse
    dbt: Dbt
    project: DbtGraph
    policy: Policy
    cache: Cache
    selected: list[str]
    has_run_hooks: bool

    def observe(self, names: Sequence[str], *, writes: bool = False) -> DbtPipeline:
        return DbtPipeline(self.warehouse, self.project, self.policy, self.cache, names, writes=writes)

    def plan(self) -> Report[ModelResult]:
        with closing(self.observe(self.selected)) as pipeline:
            return plan_models(pipeline)


class DbtProject:
    def __init__(self, path: Path, target: str | None, profiles_dir: Path | None, variables: Mapping[str, Any]) -> None:
        self._settings = load_settings(path, target, profiles_dir, variables)
        #: The project's nodes but for its tests, known once it has been linked.
        self._names: set[str] = set()

    def run(self, request: Request, *, build: bool, threads: int | None, listener: Listener) -> BuildReport:
        """`build` takes seeds, snapshots and tests too."""
        return self._recorded("run", request, lambda timed: self._run(timed, build, threads, listener))

    def status(self, request: Request) -> Report[ModelStatus]:
        if request.now is not None:  # a question about another time is no check
            return self._status(request)
        return self._recorded("check", request, self._status)

    def history(self, model: str | None, last: int, now: Instant) -> History:
        """It neither connects nor compiles."""
        return self._monitor().history(None if model is None else [model], last, self._policy(Request(now=now)).now)

    def _recorded(self, kind: str, request: Request, work: Callable[[Request], ReportT]) -> ReportT:
        policy = self._policy(request)
        return self._monitor().recorded(kind, policy, lambda: work(replace(request, now=request.now or policy.now)))

    def _monitor(self) -> Monitor:
        folder, url = self._settings.folder, _from_profile(self._settings)[1].url
        warehouse_id = warehouse_id_of(url, Path.cwd(), folder)
        return Monitor(folder, warehouse_id, self._settings.target, load_config(folder).monitoring, self._names)

    def _policy(self, request: Request, timezone: str | None = None) -> Policy:
        timezone = timezone or _from_profile(self._settings)[1].timezone
        flags = (request.full_refresh, request.allow_removal, False, load_config(self._settings.folder).partial)
        return make_policy(timezone, request.now, None, (), *flags)

    def _run(self, request: Request, build: bool, threads: int | None, listener: Listener) -> BuildReport:
        with self._session(request, _BUILD if build else _RUN, writes=True) as session, ExitStack() as events:
            nodes, models = session.project.nodes, session.project.graph.models
            silent = {name for name, node in nodes.items() if node.kind == "test"}
            latest: list[DbtPipeline] = []

            def observe(names: Sequence[str]) -> DbtPipeline:
                latest[:] = [session.observe(names, writes=True)]
                return latest[0]

            job = self._settings.folder.resolve().name
            listener = events.enter_context(announced(listener, request.openlineage, job, lambda: latest[0], silent))
            asked = str(threads or self._settings.output.get("threads") or 1)
            scheduler = Scheduler(
                session.project,
                session.selected,
                observe,
                session.dbt,
                max(1, int(asked)) if asked.isdigit() else 1,
                listener,
            )
            with session.warehouse.lock([models[name].relation for name in session.selected]):
                hooked = session.has_run_hooks and any(m.action is not Action.SKIPPED for m in session.plan().models)
                selectors = [nodes[name].selector for name in session.selected]
                if hooked:
                    session.dbt.run_hooks("on-run-start", selectors)
                scheduler.run()
                results = [scheduler.done[name] for name in session.selected]
                if hooked:
                    wrote = (Action.BUILT, Action.REFRESHED)
                    ours = [nodes[r.name].id for r in results if r.action in wrote and not models[r.name].handed]
                    session.dbt.run_hooks("on-run-end", selectors, ours)
        tests = tuple(result for result in results if nodes[result.name].kind == "test")
        return BuildReport(tuple(result for result in results if nodes[result.name].kind != "test"), tests)

    def plan(self, request: Request) -> Report[ModelResult]:
        with self._session(request, _BUILD[:-1]) as session:
            return session.plan()

    def _status(self, request: Request) -> Report[ModelStatus]:
        with self._session(request, _BUILD[:-1]) as session:
            graph = session.project.graph
            needed = graph.ancestors(session.selected)
            with closing(session.observe([name for name in graph.models if name in needed])) as pipeline:
                return status_of_models(pipeline, session.selected)

    def verify(self, request: Request) -> Report[Verification]:
        from strata_adapters.commands.verify import verify

        with self._session(request, _RUN) as session, closing(session.observe(session.selected)) as pipeline:
            return verify(pipeline)

    def explain(self, model: str) -> Explanation:
        from strata_adapters.commands.explain import explain

        with self._session(Request(), _BUILD[:-1]) as session, closing(session.observe(session.selected)) as pipeline:
            return explain(pipeline, pipeline.graph.model(model).name)

    def lineage(self, name: str, column: str | None, direction: str) -> Json:
        from strata_adapters.lineage.answer import answer

        with self._session(Request(), ()) as session:
            return answer(session.warehouse, session.project.graph, session.project.kinds, name, column, direction)

    @contextmanager
    def _session(self, request: Request, kinds: Sequence[str], *, writes: bool = False) -> Iterator[_Session]:
        settings, cache = self._settings, Cache(self._settings.folder)
        with _connect(settings, writes) as warehouse, closing(Dbt(settings, warehouse.close)) as dbt:
            policy = self._policy(request, warehouse.settings.timezone)
            try:
                source = CompileCache(settings, dbt, cache)
                compiled = source.compiled()
                compiler = Compiler(warehouse.dialect.sqlglot_name, warehouse.dialect, frozenset(), cache)
                project = DbtLinker(compiled.nodes, compiler, warehouse, source.holds_secret).link()
                graph = with_user_objects(with_views(project.graph, warehouse), warehouse)
                project = replace(project, graph=replace(graph, project=settings.name))
                self._names.update(name for name, node in project.nodes.items() if node.kind != "test")
                ids = (
                    set(source.selected(request.select, request.exclude)) if request.select or request.exclude else None
                )
                if request.select and not ids:
                    raise ProjectError(
                        f"no node matches {' '.join(request.select)}", hint="Try the selector with `dbt ls`."
                    )
                wanted = {
                    name
                    for name, node in project.nodes.items()
                    if node.kind in kinds and (ids is None or node.id in ids)
                }
                selected = [name for name in project.graph.models if name in wanted]
                yield _Session(warehouse, dbt, project, policy, cache, selected, compiled.has_run_hooks)
            finally:
                cache.save()


def _connect(settings: DbtSettings, writes: bool) -> Warehouse:
    kind, found = _from_profile(settings)
    found = replace(found, read_only=not writes, folder=Path.cwd())
    with kind(found) as asked:
        zone = asked.default_timezone() or found.timezone
    try:
        ZoneInfo(zone)
    except (KeyError, ValueError, OSError):
        hint = "Give the role, the database or the profile an IANA zone, such as Europe/Paris."
        raise ProjectError(f"dbt's connection works in the time zone '{zone}', which is unknown", hint=hint) from None
    return kind(replace(found, timezone="UTC" if zone in _UTC else zone))


def _from_profile(settings: DbtSettings) -> tuple[type[Warehouse], Settings]:
    try:
        kind = warehouse_class(settings.adapter)
    except ProjectError as error:
        problem = f"the profile's adapter has no Strata plugin here: {error.message}"
        hint = f"{error.hint}\nThe macros still work under plain dbt, and `strata plugins new` starts a plugin."
        raise ProjectError(problem, hint=hint) from None
    found = kind.from_dbt_profile(settings.output)
    remember_url_secrets(found.url)
    return kind, found
