"""Runs a statement on a connection."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

from strata_adapters.commands.query import freshness
from strata_adapters.commands.query.fetching import fetch
from strata_adapters.commands.query.resolution import on_lake, on_warehouse
from strata_adapters.commands.query.results import QueryResult, Read
from strata_adapters.commands.query.statement import Statement
from strata_adapters.errors import ConnectionFailed, StrataError, WarehouseError
from strata_adapters.execution.pipeline import Pipeline
from strata_adapters.execution.results import ModelResult, ModelStatus, Report
from strata_adapters.planning.policy import Policy
from strata_adapters.project.cache import Cache
from strata_adapters.project.discovery import Declarations
from strata_adapters.project.graph import Graph
from strata_adapters.tables import Relation
from strata_adapters.warehouse import Warehouse

_REFUSAL_HINT = "Refresh first with --refresh, or see `{} status`. A `-- @staleness_ok` comment accepts it as it is."


@dataclass(frozen=True)
class Models:
    """A project's models: what is declared, where they are kept, how to tell the state of some, and to refresh some."""

    declarations: Declarations
    tables: Callable[[Warehouse], Mapping[str, Relation]]
    states: Callable[[Warehouse, Collection[str], Policy], Sequence[ModelStatus]]
    refresh: Callable[[Collection[str]], Report[ModelResult]]
    command: str


@dataclass(frozen=True)
class Querier:
    """With no `models` there is no project."""

    connect: Callable[[], AbstractContextManager[Warehouse]]
    statement: Callable[[str, Warehouse], Statement]
    folder: Path
    policy: Policy
    models: Models | None

    @contextmanager
    def query(self, sql: str, *, require_fresh: bool, refresh: bool) -> Iterator[QueryResult]:
        refreshed = self._refresh(sql) if refresh else None
        with self.connect() as warehouse:
            statement = self.statement(sql, warehouse)
            waived = freshness.accepts_staleness(sql, statement.written_in)
            reach = self._reach(statement, warehouse)
            # Before any table is opened, so that the rows are never older than what is said of them.
            states, unknown = (refreshed or (), ()) if waived or refreshed else self._states(warehouse, reach)
            warnings = () if waived else (*unknown, *freshness.warnings_about(states, reach.opaque))
            hint = _REFUSAL_HINT.format(self.models.command if self.models else "strata")
            refusal = freshness.not_fresh(warnings, hint) if require_fresh and warnings else None
            with self._run(statement, warehouse, refusal) as result:
                yield replace(result, reads=_with_states(result.reads, reach, states), warnings=warnings)

    def _refresh(self, sql: str) -> Sequence[ModelStatus]:
        with self.connect() as warehouse:
            names = self._reach(self.statement(sql, warehouse), warehouse).models
        if not names or self.models is None:
            return ()
        return freshness.states_after(self.models.refresh(names), names)

    def _states(self, warehouse: Warehouse, reach: freshness.Reach) -> tuple[Sequence[ModelStatus], Sequence[str]]:
        """The states, or else why they cannot be told: a mistake in some model must not stop a query."""
        try:
            return self.models.states(warehouse, reach.models, self.policy) if self.models and reach.models else (), ()
        except ConnectionFailed:
            raise
        except StrataError as error:
            return (), [freshness.unknown_state(reach.models, str(error))]

    @property
    def _declarations(self) -> Declarations:
        return self.models.declarations if self.models else Declarations({}, {}, {})

    def _reach(self, statement: Statement, warehouse: Warehouse) -> freshness.Reach:
        return freshness.reach_of(statement, warehouse, self.models.tables(warehouse) if self.models else {})

    @contextmanager
    def _run(self, statement: Statement, warehouse: Warehouse, refusal: StrataError | None) -> Iterator[QueryResult]:
        lake, known = getattr(warehouse, "lake", None), self._declarations
        sources = {name: source for name, source in statement.sources.items() if not (lake and source.relation)}
        graph = Graph(self.folder, sources, {}, {})
        with closing(Pipeline(warehouse, graph, self.policy, Cache(None), (), writes=False)) as pipeline:
            if lake:
                resolved = on_lake(
                    statement, pipeline, lake, self.models.tables(warehouse).values() if self.models else ()
                )
            else:
                resolved = on_warehouse(statement, pipeline, [*known.models, *known.sources])
            try:
                columns = resolved.engine.describe(resolved.sql)
            except WarehouseError as error:
                raise resolved.unknown or error from None
            # Only now, since a mistake in the query is the more useful thing to hear.
            if refusal:
                raise refusal
            with closing(fetch(resolved.engine, resolved.sql, columns)) as rows:
                # Most failures come with the first row, and so before the caller has printed anything.
                first = list(islice(rows, 1))
                yield QueryResult(columns, chain(first, rows), resolved.reads)


def _with_states(reads: Sequence[Read], reach: freshness.Reach, states: Sequence[ModelStatus]) -> tuple[Read, ...]:
    """The reads, then the models under their views."""
    named = {read.name.lower() for read in reads if read.kind == "model"}
    below = [Read(name, "model", str(at)) for name, at in reach.models.items() if name.lower() not in named]
    by_name = {status.name.lower(): status for status in states}
    return tuple(
        replace(read, status=by_name.get(read.name.lower())) if read.kind == "model" else read
        for read in (*reads, *below)
    )
