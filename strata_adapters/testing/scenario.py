"""A project whose inputs are rows that a test gives, on a DuckDB in memory that can open no file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Self

from strata_adapters.api import Project
from strata_adapters.changes.inventory import Inventory
from strata_adapters.commands.configured import Names, PathLike, listed
from strata_adapters.commands.query.fetching import fetch
from strata_adapters.commands.status import status_of_models
from strata_adapters.errors import ProjectError, WarehouseError, did_you_mean
from strata_adapters.execution import runner
from strata_adapters.execution.pipeline import Pipeline
from strata_adapters.execution.results import ModelResult, ModelStatus, Report
from strata_adapters.language.freshness import parse_duration
from strata_adapters.partitioning import KeyValue, in_order
from strata_adapters.planning.policy import Instant
from strata_adapters.project.cache import Cache
from strata_adapters.project.graph import Graph, Model, Source
from strata_adapters.project.plugins import IN_MEMORY_URL
from strata_adapters.state.sql_state import open_state
from strata_adapters.tables import DataType, Relation
from strata_adapters.testing.rows import Rows, checked, named_type, select_of

START = "2025-01-01T12:00:00Z"
_SCHEMA = "_given"
_SEALED = ("autoinstall_known_extensions", "autoload_known_extensions", "enable_external_access")
#: Before any cutoff that SQL is likely to name.
_AGES_AGO = timedelta(days=365 * 200)


class Scenario:
    """It reads the project's files, and nothing else of it. Close it, or use `with`."""

    def __init__(
        self,
        path: PathLike = ".",
        *,
        target: str | None = None,
        variables: Mapping[str, object] | None = None,
        now: Instant = None,
    ) -> None:
        self._project = Project(Path(path), IN_MEMORY_URL, target, variables or {})
        self._policy = self._project._policy(now or START)
        self._warehouse = warehouse = self._project._connect(read_only=False)
        self._graph = self._project._link(warehouse.dialect, warehouse.schema, self._policy)
        self._given: dict[str, Relation] = {}
        #: When each input's files would have been written, and the age of the sources marked stale.
        self._written: dict[str, datetime] = {}
        self._behind: dict[str, datetime] = {}
        for statement in (*(f"SET {name} = false" for name in _SEALED), f"CREATE SCHEMA {_SCHEMA}"):
            warehouse.execute(statement)

    @property
    def now(self) -> datetime:
        return self._policy.now

    def given(self, name: str, rows: Rows, *, types: Mapping[str, str] | None = None, append: bool = False) -> None:
        """Set the rows of a source, a plain table or a model, or add to them. A model that is given is not built."""
        name, dialect = self._input_named(name), self._warehouse.dialect
        relation = self._given.get(name) or Relation(f"input_{len(self._given)}", _SCHEMA)
        table, there = dialect.relation(relation), self._warehouse.tables([relation]).get(relation)
        earlier = {column.name: column.type for column in there.columns} if there else {}
        asked = {key: named_type(each, self._project._config.dialect, dialect) for key, each in (types or {}).items()}
        select = select_of(checked(rows), self._declared_types(name, rows) | asked, earlier, dialect)
        kept = f"SELECT * FROM {table} UNION ALL BY NAME " if append and there else ""
        try:
            self._warehouse.execute(f"CREATE OR REPLACE TABLE {table} AS {kept}{select}")
        except WarehouseError as error:
            problem = f"the rows do not fit {name}: {error.message.splitlines()[0]}"
            raise ProjectError(problem, hint="Mend the values, or give the columns' `types`.") from None
        self._given[name], self._written[name] = relation, self.now
        self._behind.pop(name, None)

    def advance(self, span: str | timedelta) -> None:
        """Move the clock on, as by `"90m"`."""
        length = parse_duration(span) if isinstance(span, str) else span
        if length < timedelta(0):
            raise ProjectError("the clock cannot go back", hint="Start it earlier, with `now`.")
        self._policy = self._project._policy(self.now + length)

    def stale(self, source: str) -> None:
        """Put a source past its threshold, with its rows unchanged, until rows are next given for it."""
        name = self._input_named(source)
        found = self._graph.sources.get(name)
        if found is None or not found.freshness.thresholds or (found.relation and not found.freshness.column):
            hint = "Only a source with `freshness` can be, and a table also needs a `freshness_column`."
            raise ProjectError(
                f"{name} is never stale by its age", hint=f"{hint} To expire a model, advance the clock."
            )
        if name not in self._given:
            raise ProjectError(f"no rows were given for {name}", hint="Give them first.")
        spans = [each for each in found.freshness.thresholds if isinstance(each, timedelta)]
        self._behind[name] = self.now - min(spans, default=_AGES_AGO) - timedelta(minutes=1)

    def run(self, select: Names = (), *, full_refresh: bool = False) -> Report[ModelResult]:
        """Run the selected models and their ancestors; by default, all whose inputs have been given."""
        with self._pipeline(select, writes=True, full_refresh=full_refresh) as pipeline:
            return runner.run(pipeline, 1, lambda name, result: None)

    def status(self, select: Names = ()) -> Report[ModelStatus]:
        with self._pipeline(select) as pipeline:
            return status_of_models(pipeline, pipeline.selected)

    def rows(self, model: str) -> list[dict[str, Any]]:
        """Sorted by each column in turn."""
        select = f"SELECT * FROM {self._warehouse.dialect.relation(self._built(model).relation)} ORDER BY ALL"
        columns = self._warehouse.describe(select)
        names = [column.name for column in columns]
        return [dict(zip(names, row, strict=True)) for row in fetch(self._warehouse, select, columns)]

    def partitions(self, model: str) -> list[list[KeyValue]]:
        """The key values of each partition that the model has. Those that a run rebuilt are in its report."""
        built = self._built(model)
        inventory = Inventory(self._warehouse, open_state(self._warehouse), self._stood_in(), [built.name], Cache(None))
        receipt = inventory.of(built).receipt
        return in_order(inventory.partitions(built), receipt.key_types) if receipt and built.partition_by else []

    def close(self) -> None:
        self._warehouse.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _model(self, name: str) -> Model:
        model = self._graph.model(name)
        if model.name in self._given:
            raise ProjectError(f"the rows of {model.name} were given, so it is not built", hint="Give its inputs.")
        return model

    def _built(self, name: str) -> Model:
        model = self._model(name)
        if not self._warehouse.tables([model.relation]):
            raise ProjectError(f"the model {model.name} has not been built", hint="Give all its inputs, and run first.")
        return model

    def _input_named(self, name: str) -> str:
        sources = self._graph.sources.values()
        known = {self._shown(each.name): each.name for each in sources} | {each.name: each.name for each in sources}
        known |= {model: model for model in self._graph.models}
        if found := {key.lower(): value for key, value in known.items()}.get(name.lower()):
            return found
        hint = did_you_mean(name, known) or "Name a source, a model, or a table as the SQL names it."
        raise ProjectError(f"the project reads nothing named '{name}'", hint=hint)

    def _shown(self, name: str) -> str:
        """Without the schema that this DuckDB has put in front of a plain table's name."""
        return name.removeprefix(f"{self._warehouse.schema}.")

    def _declared_types(self, name: str, rows: Rows) -> dict[str, DataType]:
        if model := self._graph.models.get(name):
            for column in (each.name.value for each in model.contract if each.not_null):
                if any({k.lower(): v for k, v in row.items()}.get(column.lower()) is None for row in rows):
                    raise ProjectError(f"the contract of {name} says {column} is not null", hint="Give it in each row.")
            return {column.name.value: column.type for column in model.contract}
        options = self._graph.sources[name].options
        return {column.name: column.type for column in options.columns} if options else {}

    @contextmanager
    def _pipeline(self, select: Names, *, writes: bool = False, full_refresh: bool = False) -> Iterator[Pipeline]:
        graph, policy = self._stood_in(), replace(self._policy, full_refresh=full_refresh)
        selected = self._selected(graph, listed(select))
        with closing(Pipeline(self._warehouse, graph, policy, Cache(None), selected, writes=writes)) as pipeline:
            yield pipeline

    def _selected(self, graph: Graph, select: Sequence[str]) -> list[str]:
        lacking = {name: set() if name in self._given else {name} for name in self._graph.sources.keys() | self._given}
        for model in graph.models.values():
            lacking[model.name] = set().union(*(lacking[name] for name in model.reads))
        wanted = {name for name in graph.models if not lacking[name]}
        if select or not wanted:
            wanted = graph.ancestors(name for name in self._graph.select(select) if name in graph.models)
        if missing := sorted({self._shown(each) for name in wanted for each in lacking[name]}):
            hint = "Give rows for each input, even none, or for a model in between."
            raise ProjectError(f"no rows were given for {', '.join(missing)}", hint=hint)
        if not wanted:
            raise ProjectError("the rows of every selected model were given", hint="Select a model that reads them.")
        return [name for name in graph.models if name in wanted]

    def _stood_in(self) -> Graph:
        """The graph in which each given input is a table, and there is no other source."""
        models = {name: model for name, model in self._graph.models.items() if name not in self._given}
        sources = {name: self._stand_in(name) for name in self._given}
        return replace(self._graph, sources=sources, models=models, is_whole=False)

    def _stand_in(self, name: str) -> Source:
        real = self._graph.sources.get(name)
        if real is None or real.declared is None:
            return Source(name, self._given[name])
        source = Source(name, self._given[name], freshness=real.freshness, declared=real.declared)
        by_files = real.patterns and not real.freshness.column
        if (since := self._behind.get(name) or (self._written[name] if by_files else None)) is None:
            return source
        # The age is then that of a query's one column.
        dialect, clauses = self._warehouse.dialect, real.declared.freshness
        column = clauses.column or replace(real.declared.name, value="file")
        return replace(
            source,
            freshness=replace(real.freshness, column=column.value),
            declared=replace(real.declared, freshness=replace(clauses, column=column)),
            newest_sql=f"SELECT {dialect.instant(since)} AS {dialect.quote(column.value)}",
        )
