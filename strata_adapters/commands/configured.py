"""A warehouse as a folder and some arguments name it, and what can be done there without a project."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from strata_adapters.commands.connection import is_lake, open_warehouse
from strata_adapters.errors import ProjectError
from strata_adapters.monitoring.monitor import Monitor, warehouse_id_of
from strata_adapters.planning.policy import Instant, Policy, make_policy
from strata_adapters.project.cache import Cache
from strata_adapters.project.compiler import Compiler
from strata_adapters.project.config import load_config
from strata_adapters.project.discovery import Declarations
from strata_adapters.project.graph import Excluded, Graph
from strata_adapters.project.plugins import DEFAULT_URL
from strata_adapters.tables import Relation
from strata_adapters.warehouse import Settings, Warehouse

if TYPE_CHECKING:
    from strata_adapters.catalog.access.managing import Access
    from strata_adapters.catalog.lake import Lake
    from strata_adapters.catalog.sight import Seen
    from strata_adapters.commands.query.results import QueryResult
    from strata_adapters.commands.query.running import Models
    from strata_adapters.commands.query.statement import Statement
    from strata_adapters.execution.pipeline import Pipeline
    from strata_adapters.execution.results import Json, ModelResult, ModelStatus, Report
    from strata_adapters.monitoring.history import History

T = TypeVar("T")
PathLike = str | os.PathLike[str]
Connector = Callable[[Settings], Warehouse]
Names = str | Sequence[str]


def load_warehouse(path: PathLike | None, warehouse: str | None, target: str | None) -> ConfiguredWarehouse:
    """It reads no model, so that a mistake in one does not lock anyone out."""
    place = Path(path or ".")
    if not os.path.exists(place):  # noqa: PTH110  (Path's raises on a name that is too long)
        raise ProjectError(f"{place} does not exist", hint="Give --project a .strata file, or a project's folder.")
    return ConfiguredWarehouse(place if place.is_dir() else place.parent, warehouse, target, {})


class ConfiguredWarehouse:
    """A warehouse, as the arguments and a folder's `strata.toml` name it."""

    #: See `Settings.alone`. Not public.
    alone = False

    def __init__(
        self, folder: Path, warehouse: str | Connector | None, target: str | None, variables: Mapping[str, object]
    ) -> None:
        self.folder = folder.resolve()
        self._config = load_config(self.folder)
        self._named_warehouse = named_warehouse(warehouse, target)
        self._target = self._config.target(target, needs_warehouse=not self._named_warehouse)
        self._is_elsewhere = bool(self._named_warehouse and not target)
        self._variables = {**self._target.variables, **variables}

    def query(
        self, sql: str, *, require_fresh: bool = False, refresh: bool = False, now: Instant = None
    ) -> AbstractContextManager[QueryResult]:
        """Run one read-only query. Its rows can be read until the block ends."""
        from strata_adapters.commands.query.running import Querier

        querier = Querier(self._reading, self._statement, self.folder, self._policy(now), self._models(now))
        return querier.query(sql, require_fresh=require_fresh, refresh=refresh)

    def history(self, model: str | None = None, *, last: int = 20, now: Instant = None) -> History:
        """The `last` runs of one model or of each, and the share of time within the threshold. It does not connect."""
        return self._monitor().history(None if model is None else [model], last, self._policy(now).now)

    def metrics(self, *, now: Instant = None) -> str:
        """Prometheus metrics, as of the last run or check. It does not connect."""
        return self._monitor().metrics(self._policy(now).now)

    @property
    def is_lake(self) -> bool:
        return not callable(self._named_warehouse) and is_lake(self._address()[0])

    def lake(self, *, read_only: bool = False, frugal: bool = False) -> AbstractContextManager[Lake]:
        """The objects of a warehouse that is a lake. Not public."""
        from strata_adapters.commands.connection import open_lake

        url, folder = self._address()
        return open_lake(url, folder=folder, timezone=self._config.timezone, read_only=read_only, frugal=frugal)

    @contextmanager
    def access(self) -> Iterator[Access]:
        """Principals and grants, as the caller may manage them. Not public."""
        from strata_adapters.commands.connection import open_access

        with open_access(*self._address(), self.folder) as access:
            yield access

    @contextmanager
    def linked(self, warehouse: Warehouse | None = None) -> Iterator[tuple[Warehouse, Graph | None]]:
        """The warehouse given, or else one to read, and the project's graph on it, if there is one. Not public."""
        with nullcontext(warehouse) if warehouse else self._connect(read_only=True) as on:
            yield on, self._graph_on(on)

    def _graph_on(self, warehouse: Warehouse) -> Graph | None:
        return None

    def _models(self, now: Instant) -> Models | None:
        return None

    def _declared(self) -> Declarations | None:
        return None

    def _statement(self, sql: str, warehouse: Warehouse) -> Statement:
        """With no project, the SQL is the warehouse's own unless strata.toml says otherwise."""
        from strata_adapters.commands.query.statement import StatementLinker

        config, declared = self._config, self._declared()
        written_in = config.dialect if declared or config.dialect_is_set else warehouse.dialect.sqlglot_name
        compiler = Compiler(written_in, warehouse.dialect, config.functions, Cache(None))
        compiler.check_dialect()
        # A lake completes names itself.
        schema = None if hasattr(warehouse, "lake") else warehouse.schema
        known = declared or Declarations({}, {}, {})
        return StatementLinker(known, compiler, schema, config.timezone, self._variables).statement(sql)

    def _monitor(self) -> Monitor:
        warehouse_id = "" if callable(self._named_warehouse) else warehouse_id_of(*self._address(), self.folder)
        declared = self._declared()
        models = [model.name.value for model in declared.models.values()] if declared else []
        return Monitor(
            self.folder, warehouse_id, self._target.name, self._config.monitoring, models, self._is_elsewhere
        )

    def _policy(
        self,
        now: Instant,
        freshness: str | None = None,
        partitions: Names = (),
        full_refresh: bool = False,
        allow_removal: bool = False,
        strict: bool = False,
        partial: str | None = None,
        keep_history: bool = False,
    ) -> Policy:
        flags = (full_refresh, allow_removal, strict, partial or self._config.partial, keep_history)
        return make_policy(self._config.timezone, now, freshness, listed(partitions), *flags)

    def _address(self) -> tuple[str, Path]:
        """The URL, and the folder at which a relative path in it starts."""
        if isinstance(self._named_warehouse, str):
            return self._named_warehouse, Path.cwd()
        return self._target.url() or DEFAULT_URL, self.folder

    def _reading(self) -> AbstractContextManager[Warehouse]:
        return self._connect(read_only=True)

    def _connect(self, *, read_only: bool) -> Warehouse:
        if callable(self._named_warehouse):
            return self._named_warehouse(Settings("", self._config.timezone, read_only, self.folder))
        url, folder = self._address()
        return open_warehouse(Settings(url, self._config.timezone, read_only, folder, alone=self.alone))


class AnyProject(ConfiguredWarehouse, ABC):
    """All that queries, the report and the server need of a project, whether it is Strata's own or dbt's."""

    #: What comes before `status` or `run` on the command line. Not public.
    command = "strata"

    @abstractmethod
    def graph(self) -> Graph: ...

    @abstractmethod
    def status(self, *, now: Instant = None) -> Report[ModelStatus]: ...

    @abstractmethod
    def _declared(self) -> Declarations: ...

    @abstractmethod
    def _files(self) -> list[Path]:
        """Those that make the project now, which may be others than when it was loaded."""

    @abstractmethod
    def _tables(self, warehouse: Warehouse) -> Mapping[str, Relation]:
        """Where each model is kept. It compiles none."""

    @abstractmethod
    def _states(self, warehouse: Warehouse, names: Collection[str], policy: Policy) -> Sequence[ModelStatus]:
        """As `status` tells them, while this connection is open, and without a record or an alert."""

    @abstractmethod
    def _refresh(self, names: Collection[str], now: Instant = None) -> Report[ModelResult]:
        """Run these models and their ancestors."""

    @abstractmethod
    def _look(self, names: Collection[str], work: Callable[[Pipeline], T]) -> T:
        """`work` gets a pipeline that writes nothing, and covers these models and their ancestors."""

    @abstractmethod
    def _lineage(self, name: str, column: str | None, direction: str, lake: Lake | None) -> Json: ...

    def _seen(self) -> Seen | None:
        """What the principal of STRATA_TOKEN may know of the project, if that is not all of it."""
        return None

    def _models(self, now: Instant) -> Models:
        from strata_adapters.commands.query.running import Models

        return Models(self._declared(), self._tables, self._states, partial(self._refresh, now=now), self.command)


def named_warehouse(warehouse: str | Connector | None, target: str | None) -> str | Connector | None:
    return warehouse or (None if target else os.environ.get("STRATA_WAREHOUSE") or None)


def selection(select: Names, exclude: Names) -> Sequence[str]:
    return [*listed(select), *map(Excluded, listed(exclude))]


def listed(names: Names) -> Sequence[str]:
    return [names] if isinstance(names, str) else list(names)
