"""The public Python API, and the wiring of all layers: each command of the CLI is one method here."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from strata_adapters.changes.input_set import tables_written
from strata_adapters.changes.inventory import resolved
from strata_adapters.commands.configured import (
    AnyProject,
    ConfiguredWarehouse,
    Connector,
    Names,
    PathLike,
    listed,
    named_warehouse,
    selection,
)
from strata_adapters.commands.diff.planned import with_column_changes
from strata_adapters.commands.renaming import with_tables_moved
from strata_adapters.commands.status import plan_models, status_of_models
from strata_adapters.dialect import Dialect
from strata_adapters.environments.pipeline import EnvironmentPipeline, environment_pipeline
from strata_adapters.environments.schemas import Environment, Listed, checked_name, environments_of
from strata_adapters.errors import ProjectError
from strata_adapters.execution import runner
from strata_adapters.execution.pipeline import Pipeline
from strata_adapters.execution.results import Json, ModelResult, ModelStatus, Report
from strata_adapters.language.declarations import Text
from strata_adapters.language.freshness import Cutoff
from strata_adapters.lineage import announced
from strata_adapters.monitoring.blocking import with_failures_named
from strata_adapters.planning.backfill import check_backfill
from strata_adapters.planning.policy import Instant, Policy
from strata_adapters.project.cache import Cache
from strata_adapters.project.compiler import BACKSLASH_DIALECTS, Compiler
from strata_adapters.project.config import CONFIG_FILE
from strata_adapters.project.discovery import SUFFIX, Declarations, locate, macro_files, read_declarations
from strata_adapters.project.folders import with_defaults
from strata_adapters.project.graph import Graph
from strata_adapters.project.linking import Linker, relation_of
from strata_adapters.project.plugins import get_dialect
from strata_adapters.project.resolution import with_full_names
from strata_adapters.tables import Relation
from strata_adapters.warehouse import Warehouse

if TYPE_CHECKING:
    from strata_adapters.catalog.lake import Lake
    from strata_adapters.catalog.sight import Seen
    from strata_adapters.commands.compile import CompiledModel
    from strata_adapters.commands.diff.results import Diff
    from strata_adapters.commands.explain import Explanation
    from strata_adapters.commands.prune import Leftover
    from strata_adapters.commands.query.statement import Statement
    from strata_adapters.commands.verify import Verification

T = TypeVar("T")


def load_project(
    path: PathLike = ".",
    *,
    warehouse: PathLike | Connector | None = None,
    target: str | None = None,
    variables: Mapping[str, object] | None = None,
    env: str | None = None,
) -> Project:
    """Read a `.strata` file, or a folder of them. Raises ProjectError for a mistake in it."""
    named = os.fspath(warehouse) if isinstance(warehouse, os.PathLike) else warehouse
    return Project(Path(path), named, target, variables or {}, env)


def load_project_or_warehouse(
    path: PathLike | None, warehouse: str | None, target: str | None, variables: Mapping[str, object]
) -> ConfiguredWarehouse:
    """The project at `path`; with none given, that of the current folder if it is one, and else just a warehouse."""
    here = Path()
    if path is None:
        # With a warehouse named, the current folder may be any: searching all below it could find strangers' projects.
        likely = (
            (here / CONFIG_FILE).exists() or any(here.glob(f"?*{SUFFIX}")) or not named_warehouse(warehouse, target)
        )
        if not likely or not project_files(here):
            return ConfiguredWarehouse(here, warehouse, target, variables)
    return Project(Path(path or here), warehouse, target, variables)


class Project(AnyProject):
    """A project's files as they were when loaded. Each method connects, does its work, and disconnects.

    With an `env`, it works in that environment.
    """

    def __init__(
        self,
        path: Path,
        warehouse: str | Connector | None,
        target: str | None,
        variables: Mapping[str, object],
        env: str | None = None,
    ) -> None:
        self.env = None if env is None else checked_name(env)
        location = locate(path)
        super().__init__(location.folder, warehouse, target, variables)
        declarations = read_declarations(location, self._config.dialect in BACKSLASH_DIALECTS)
        self._declarations = with_defaults(declarations, self._config.folders)
        self._path = path.absolute()
        self._warehouse_was_asked_for = bool(warehouse or target)
        self._cache = Cache(self.folder)
        # One file of several may read the models of the others.
        self._is_whole = path.is_dir() or not any(
            other not in location.files for other in self.folder.glob(f"*{SUFFIX}")
        )

    @property
    def model_names(self) -> list[str]:
        return [model.name.value for model in self._declarations.models.values()]

    def graph(self) -> Graph:
        """The models and sources, with what each reads. It does not connect. Not public."""
        with self._connect(read_only=True) as warehouse:
            return self._graph_on(warehouse)

    def run(
        self,
        select: Names = (),
        *,
        exclude: Names = (),
        full_refresh: bool = False,
        keep_history: bool = False,
        freshness: str | None = None,
        partitions: Names = (),
        allow_removal: bool = False,
        strict: bool = False,
        partial: str | None = None,
        now: Instant = None,
        threads: int | None = None,
        on_progress: runner.Listener | None = None,
        openlineage: PathLike | None = None,
    ) -> Report[ModelResult]:
        """Refresh what is stale. A model that fails is reported, not raised."""
        if threads is not None and threads < 1:
            raise ProjectError(f"cannot run on {threads} threads", hint="Give a number of 1 or more.")
        policy = self._policy(now, freshness, partitions, full_refresh, allow_removal, strict, partial, keep_history)
        select = selection(select, exclude)

        job = f"{self.folder.name}__{self.env}" if self.env else self.folder.name

        def work() -> Report[ModelResult]:
            with (
                self._pipeline(select, policy, writes=True) as pipeline,
                announced(on_progress, openlineage, job, lambda: pipeline) as listener,
            ):
                try:
                    count = threads or self._target.threads or pipeline.warehouse.default_threads
                    report = runner.run(pipeline, count, listener)
                    if report.ok and not self.env:
                        pipeline.inventory.remember()
                    return report
                finally:
                    self._cache.save()

        return work() if self.env else self._monitor().recorded("run", policy, work)

    def plan(
        self,
        select: Names = (),
        *,
        exclude: Names = (),
        full_refresh: bool = False,
        keep_history: bool = False,
        freshness: str | None = None,
        partitions: Names = (),
        allow_removal: bool = False,
        strict: bool = False,
        partial: str | None = None,
        now: Instant = None,
    ) -> Report[ModelResult]:
        """What `run` would do, and why. Writes nothing."""
        policy = self._policy(now, freshness, partitions, full_refresh, allow_removal, strict, partial, keep_history)
        select = selection(select, exclude)
        with self._pipeline(select, policy, may_be_new=True) as pipeline:
            return with_column_changes(pipeline, plan_models(pipeline))

    def status(
        self, select: Names = (), *, exclude: Names = (), freshness: str | None = None, now: Instant = None
    ) -> Report[ModelStatus]:
        """The state of each model that the caller may see. It writes nothing to the warehouse.

        It is recorded in the history, unless it asks about an environment or another time, or sees only a part.
        """
        policy, select = self._policy(now, freshness), selection(select, exclude)
        if seen := self._seen():
            names = self.graph().select(listed(select))
            if select and not seen.visible.intersection(names):
                raise ProjectError("no model that you may see is selected", hint="`strata status` lists them.")
            return Report(tuple(self._states_as_seen(seen, names, policy)))

        def work() -> Report[ModelStatus]:
            with self._pipeline(select, policy, with_ancestors=True) as pipeline:
                graph, states = pipeline.graph, status_of_models(pipeline, pipeline.selected).models
            told = with_failures_named(graph, states, () if self.env else self._monitor().failed())
            shown = set(graph.select(listed(select)))
            return Report(tuple(each for each in told if each.name in shown))

        return self._monitor().recorded("check", policy, work) if now is None and not self.env else work()

    def verify(self, select: Names = (), *, exclude: Names = (), now: Instant = None) -> Report[Verification]:
        """Compare each table, row by row, with its SQL over its inputs. Writes nothing."""
        from strata_adapters.commands.verify import verify

        with self._pipeline(selection(select, exclude), self._policy(now)) as pipeline:
            return verify(pipeline)

    def explain(self, model: str) -> Explanation:
        """A model's edges and physical layout. It need not have been built."""
        from strata_adapters.commands.explain import explain

        with self._pipeline((), self._policy(None)) as pipeline:
            return explain(pipeline, pipeline.graph.model(model).name)

    def compile(
        self, dialect: str | None = None, select: Names = (), *, exclude: Names = (), now: Instant = None
    ) -> Report[CompiledModel]:
        """The SQL of a first build. It connects, for column types, only if a warehouse or target was asked for."""
        from strata_adapters.commands.compile import compile_models
        from strata_adapters.commands.sketch import sketch

        policy, select = self._policy(now), selection(select, exclude)
        chosen = get_dialect(dialect) if dialect else self._connect(read_only=True).dialect
        with self._pipeline(select, policy) if self._warehouse_was_asked_for else nullcontext() as pipeline:
            at_home = pipeline is not None and pipeline.warehouse.dialect.name == chosen.name
            graph = pipeline.graph if pipeline and at_home else self._link(chosen, chosen.default_schema, policy)
            selected = graph.select(listed(select))
            typed = sketch(pipeline, selected) if pipeline else {}
            return compile_models(graph, chosen, selected, typed, policy.now.astimezone(policy.zone))

    def diff(self, select: Names = (), *, exclude: Names = ()) -> Diff:
        """How the environment's tables differ from production's. Writes nothing."""
        from strata_adapters.environments.diff import diff

        self._required_env()
        select = selection(select, exclude)
        with self._pipeline(select, self._policy(None), with_ancestors=True) as pipeline:
            assert isinstance(pipeline, EnvironmentPipeline)
            return diff(pipeline, pipeline.graph.select(listed(select)))

    def promote(
        self, *, allow_removal: bool = False, on_progress: runner.Listener | None = None
    ) -> Report[ModelResult]:
        """Publish the environment's tables in production. Raises StrataError if it was built from another project."""
        from strata_adapters.environments.promotion import promotion

        name, policy = self._required_env(), self._policy(None, allow_removal=allow_removal)
        with self._connect(read_only=False) as warehouse:
            graph = resolved(self._graph_on(warehouse), warehouse, self._cache)
            with promotion(Environment(warehouse, name), graph, policy, self._cache) as promoting:
                return promoting.promote(on_progress or (lambda model, result: None))

    def environments(self) -> list[Listed]:
        with self._connect(read_only=True) as warehouse:
            return environments_of(warehouse)

    def drop_environment(self) -> None:
        """Drop the environment's tables, views and schemas."""
        name = self._required_env()
        with self._connect(read_only=False) as warehouse:
            Environment(warehouse, name).drop()

    def prune(self, *, apply: bool = False, allow_removal: bool = False) -> Report[Leftover]:
        """The tables and views that the project built and no longer names. With `apply`, they are dropped."""
        from strata_adapters.commands.prune import prune

        if not self._config.is_named:
            hint = f'Add name = "{self._config.name}" to {CONFIG_FILE}. Other projects may be in folders of that name.'
            raise ProjectError("prune needs the project to have a name", hint=hint)
        if self.env or len(project_files(self._path)) < len(project_files(self.folder)):
            hint = "Give the project's folder, and no environment."
            raise ProjectError("prune needs all of the project, in production", hint=hint)
        with self._connect(read_only=not apply) as warehouse:
            graph = resolved(self._graph_on(warehouse), warehouse, Cache(None))
            return prune(warehouse, graph, apply=apply, allow_removal=allow_removal)

    def _required_env(self) -> str:
        if self.env is None:
            raise ProjectError("this needs an environment", hint="Load the project with env=NAME.")
        return self.env

    @contextmanager
    def _pipeline(
        self,
        select: Names,
        policy: Policy,
        *,
        writes: bool = False,
        with_ancestors: bool = False,
        may_be_new: bool = False,
    ) -> Iterator[Pipeline]:
        """An environment must exist, unless the command `writes` or it `may_be_new`."""
        with self._connect(read_only=not writes) as warehouse:
            graph = self._link(warehouse.dialect, warehouse.schema, policy, warehouse.catalog)
            graph.select(listed(select))  # a mistake in it must not cost a connection
            graph = resolved(graph, warehouse, self._cache)
            selected = graph.select(listed(select))
            needed = graph.ancestors(selected) if with_ancestors else self._also_needed(graph, selected)
            selected = [name for name in graph.models if name in needed]
            check_backfill([graph.models[name] for name in selected], policy)
            if self.env and not (writes or may_be_new):
                Environment(warehouse, self.env).require()
            with self._opened(warehouse, graph, policy, selected, writes=writes) as pipeline:
                yield pipeline

    @contextmanager
    def _opened(
        self, warehouse: Warehouse, graph: Graph, policy: Policy, selected: Sequence[str], *, writes: bool
    ) -> Iterator[Pipeline]:
        if self.env:
            environment = Environment(warehouse, self.env)
            with environment_pipeline(environment, graph, policy, self._cache, selected, writes=writes) as beside:
                yield beside
            return
        with warehouse.lock(tables_written(warehouse, graph, selected)) if writes else nullcontext():
            graph = with_tables_moved(warehouse, graph, policy, selected) if writes else graph
            with closing(Pipeline(warehouse, graph, policy, self._cache, selected, writes=writes)) as pipeline:
                yield pipeline

    def _also_needed(self, graph: Graph, selected: Sequence[str]) -> set[str]:
        return set(selected)

    def _states(self, warehouse: Warehouse, names: Collection[str], policy: Policy) -> Sequence[ModelStatus]:
        if seen := self._seen():
            return self._states_as_seen(seen, names, policy)
        return self._states_on(warehouse, names, policy)

    def _seen(self) -> Seen | None:
        if "STRATA_TOKEN" not in os.environ or not self.is_lake:
            return None
        from strata_adapters.catalog.sight import seen_by

        graph = self.graph()
        with self.lake(read_only=True) as lake:
            seen = seen_by(lake.door, lake, graph)
        return None if seen.whole >= graph.models.keys() else seen

    def _states_as_seen(self, seen: Seen, names: Collection[str], policy: Policy) -> Sequence[ModelStatus]:
        """A hidden input would look missing, so the states are worked out as the server does: with all in view."""
        from strata_adapters.catalog.models.warehouse import LakeWarehouse

        with self.lake(read_only=True) as lake:
            visible = [name for name in names if name in seen.visible]
            return seen.states(self._states_on(LakeWarehouse(lake.as_operator()), visible, policy))

    def _states_on(self, warehouse: Warehouse, names: Collection[str], policy: Policy) -> Sequence[ModelStatus]:
        graph = self._link(warehouse.dialect, warehouse.schema, policy, warehouse.catalog)
        graph = resolved(graph, warehouse, self._cache)
        needed = graph.ancestors(names)
        selected = [name for name in graph.models if name in needed]
        with self._opened(warehouse, graph, policy, selected, writes=False) as pipeline:
            return status_of_models(pipeline, list(names)).models

    def _graph_on(self, warehouse: Warehouse) -> Graph:
        graph = self._link(warehouse.dialect, warehouse.schema, self._policy(None), warehouse.catalog)
        return with_full_names(graph, warehouse)

    def _files(self) -> list[Path]:
        models = self._declarations.models.values()
        named = (Path(model.sql.path) for model in models if model.sql and model.sql_file)
        return [*project_files(self._path), *macro_files(self.folder), *named]

    def _tables(self, warehouse: Warehouse) -> dict[str, Relation]:
        models = self._declarations.models.values()
        return {model.name.value: relation_of(model, warehouse.dialect, warehouse.schema) for model in models}

    def _statement(self, sql: str, warehouse: Warehouse) -> Statement:
        statement = super()._statement(sql, warehouse)
        if self.env is None:
            return statement
        models = Environment(warehouse, self.env).places_of(statement.models)
        return replace(statement, models=models, builder=f"strata run --env {self.env}")

    def _refresh(self, names: Collection[str], now: Instant = None) -> Report[ModelResult]:
        from strata_adapters.commands.query.freshness import selector_for

        return self.run([f"+{selector_for(name)}" for name in names], now=now)

    def _look(self, names: Collection[str], work: Callable[[Pipeline], T]) -> T:
        from strata_adapters.commands.query.freshness import selector_for

        with self._pipeline(list(map(selector_for, names)), self._policy(None), with_ancestors=True) as pipeline:
            return work(pipeline)

    def _lineage(self, name: str, column: str | None, direction: str, lake: Lake | None) -> Json:
        from strata_adapters.lineage.answer import lineage_json

        return lineage_json(name, column=column, direction=direction, lake=lake, project=self)

    def _declared(self) -> Declarations:
        return self._declarations

    def _link(self, dialect: Dialect, schema: str | None, policy: Policy, catalog: str | None = None) -> Graph:
        compiler = Compiler(self._config.dialect, dialect, self._config.functions, self._cache)
        compiler.check_dialect()
        linker = Linker(self._declarations, compiler, schema, self._config.timezone, self._variables, catalog)
        graph = linker.link(self.folder)
        asked = {
            each: compiler.query(each.sql, Text(each.sql, "--freshness", each.sql, 0), expression=True)
            for each in policy.thresholds or ()
            if isinstance(each, Cutoff)
        }
        return replace(graph, cutoffs={**graph.cutoffs, **asked}, project=self._config.name, is_whole=self._is_whole)


def project_files(path: Path) -> tuple[Path, ...]:
    try:
        return locate(path).files
    except ProjectError:
        return ()
