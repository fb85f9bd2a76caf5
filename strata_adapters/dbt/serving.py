"""A dbt project as queries, the report and the server see it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from strata_adapters.commands.configured import AnyProject
from strata_adapters.commands.query.statement import Statement, statement_over
from strata_adapters.commands.status import status_of_models
from strata_adapters.dbt.connection import DbtConnection
from strata_adapters.dbt.invoking import release_files
from strata_adapters.dbt.manifest import BUILT, read_nodes
from strata_adapters.dbt.outline import Outline
from strata_adapters.dbt.project import DbtProject
from strata_adapters.dbt.session import Options, monitor_of
from strata_adapters.execution.pipeline import Pipeline
from strata_adapters.execution.results import Json, ModelResult, ModelStatus, Report
from strata_adapters.monitoring.monitor import Monitor
from strata_adapters.planning.policy import Instant, Policy
from strata_adapters.project.cache import Cache
from strata_adapters.project.compiler import Compiler
from strata_adapters.project.config import load_config
from strata_adapters.project.discovery import Declarations
from strata_adapters.project.graph import Graph, Model
from strata_adapters.tables import Relation
from strata_adapters.warehouse import Warehouse

if TYPE_CHECKING:
    from strata_adapters.catalog.lake import Lake

T = TypeVar("T")
# dbt keeps its flags and its adapter in globals.
_ONE_AT_A_TIME = threading.RLock()
_SETTINGS_FILES = ("dbt_project.yml", "package-lock.yml")
_SELECTOR_SIGNS = str.maketrans(dict.fromkeys(" ,+@*[]:", "?"))


class ServedDbtProject(AnyProject):
    """As dbt parsed it when it was loaded. A query needs only dbt's connection; all else invokes dbt again."""

    command = "strata dbt"

    def __init__(self, folder: Path, flags: Sequence[str]) -> None:
        self.folder, self._flags = folder.resolve(), flags
        with _ONE_AT_A_TIME:
            task = self._dbt().parsed()
            self._connection, self._recorder = DbtConnection(task.config), monitor_of(task)
            with self._reading() as warehouse:
                nodes = read_nodes(task.manifest, ())
                self._outline = Outline(task.config.project_name, nodes, _compiler(warehouse), warehouse)
        dialect, timezone = warehouse.dialect.sqlglot_name, warehouse.settings.timezone
        self._config = replace(load_config(self.folder), dialect=dialect, timezone=timezone)
        entries = {name: task.manifest.nodes[self._outline.nodes[name].id] for name in self._outline.models}
        models = {name: self._as_written(self._outline.models[name], entry) for name, entry in entries.items()}
        self._graph = replace(self._outline.graph, models=models)
        self._selectors = {name: _with_ancestors(entry) for name, entry in entries.items()}
        self._folders = [self.folder / each for each in task.config.all_source_paths]
        self._profiles = Path(task.args.PROFILES_DIR, "profiles.yml")

    @property
    def is_lake(self) -> bool:
        return False

    def graph(self) -> Graph:
        return self._graph

    def status(self, *, now: Instant = None) -> Report[ModelStatus]:
        def work() -> Report[ModelStatus]:
            return self._status((), now)

        return self._monitor().recorded("check", self._policy(None), work) if now is None else work()

    def _states(self, warehouse: Warehouse, names: Collection[str], policy: Policy) -> Sequence[ModelStatus]:
        return [each for each in self._status(names, policy.now).models if each.name in names]

    def _status(self, names: Collection[str], now: Instant) -> Report[ModelStatus]:
        with _ONE_AT_A_TIME:
            return self._dbt(names, now).look(lambda session, shown: status_of_models(session.pipeline, shown))

    def _refresh(self, names: Collection[str], now: Instant = None) -> Report[ModelResult]:
        # Strata waits a moment for a file that is locked, and dbt does not, so the connection is opened first.
        with self._reading():
            kinds = [word for kind in BUILT for word in ("--resource-type", kind)]
            return self._dbt(names, now, *kinds, "--no-write-json").run("build", lambda name, result: None)

    def _look(self, names: Collection[str], work: Callable[[Pipeline], T]) -> T:
        with _ONE_AT_A_TIME:
            return self._dbt(names).look(lambda session, _: work(session.pipeline))

    def _lineage(self, name: str, column: str | None, direction: str, lake: Lake | None) -> Json:
        with _ONE_AT_A_TIME:
            return self._dbt().lineage(name, column, direction)

    def _files(self) -> list[Path]:
        below = (file for folder in self._folders for file in folder.rglob("*.*"))
        return [*(self.folder / name for name in _SETTINGS_FILES), self._profiles, *below]

    def _declared(self) -> Declarations:
        sources = {name.lower(): source.declared for name, source in self._graph.sources.items() if source.declared}
        return Declarations(sources, {}, {name.lower(): model.declared for name, model in self._graph.models.items()})

    def _tables(self, warehouse: Warehouse) -> dict[str, Relation]:
        return {name: model.relation for name, model in self._graph.models.items()}

    def _statement(self, sql: str, warehouse: Warehouse) -> Statement:
        statement = statement_over(self._graph, sql, _compiler(warehouse), warehouse)
        return replace(statement, builder=f"{self.command} build")

    def _monitor(self) -> Monitor:
        return replace(self._recorder, settings=self._config.monitoring)

    def _address(self) -> tuple[str, Path]:
        return f"dbt://{self._recorder.warehouse_id}", self.folder

    @contextmanager
    def _reading(self) -> Iterator[Warehouse]:
        with _ONE_AT_A_TIME:
            try:
                with self._connection.open(writes=False)[0] as warehouse:
                    yield warehouse
            finally:
                self._connection.adapter.cleanup_connections()
                release_files()

    def _dbt(self, names: Collection[str] = (), now: Instant = None, *flags: str) -> DbtProject:
        """For these nodes and their ancestors; with none, for all."""
        is_part = 0 < len(names) < len(self._outline.models)
        selection = [word for name in names if is_part for word in ("--select", self._selectors[name])]
        return DbtProject(self.folder, [*self._flags, *selection, *flags], Options(now=now))

    def _as_written(self, model: Model, entry: Any) -> Model:
        """An outline also reads what lies under its views."""
        parents = set(map(self._outline.names.get, self._outline.nodes[model.name].parents))
        reads = {name: read for name, read in model.reads.items() if name in parents}
        return replace(model, reads=reads, declared=replace(model.declared, description=entry.description or None))


def _compiler(warehouse: Warehouse) -> Compiler:
    return Compiler(warehouse.dialect.sqlglot_name, warehouse.dialect, frozenset(), Cache(None))


def _with_ancestors(entry: Any) -> str:
    """A name alone would also select a folder that has it."""
    name, file = (
        text.translate(_SELECTOR_SIGNS) for text in (".".join(entry.fqn), Path(entry.original_file_path).name)
    )
    return f"+fqn:{name},+file:{file}"
