"""Measures how old models and sources are."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import cached_property

from strata_adapters.changes.file_inputs import FileInput, ListedInput
from strata_adapters.changes.input_set import InputSet
from strata_adapters.changes.inputs import TableInput
from strata_adapters.changes.newest import Asked, NewestValues, freshness_column, newest_of
from strata_adapters.errors import ModelError, WarehouseError
from strata_adapters.language.declarations import FreshnessClauses
from strata_adapters.language.freshness import Cutoff, Threshold
from strata_adapters.partitioning import ordered_value
from strata_adapters.planning.expiry import Age, exceeded
from strata_adapters.planning.policy import Policy
from strata_adapters.project.contracts import require_instant
from strata_adapters.project.graph import Graph, Model, Source
from strata_adapters.receipts import Receipt
from strata_adapters.tables import Column, DataType, Kind, Relation
from strata_adapters.warehouse import Warehouse

_INSTANT = DataType(Kind.TIMESTAMPTZ)


class Ages:
    def __init__(
        self, warehouse: Warehouse, graph: Graph, policy: Policy, inputs: InputSet, newest: NewestValues
    ) -> None:
        self._warehouse = warehouse
        self._graph = graph
        self._policy = policy
        self._inputs = inputs
        self._cutoffs: dict[tuple[Cutoff, datetime], datetime] = {}
        self._sources: dict[str, str | None] = {}
        self._newest = newest

    def of_model(self, model: Model, receipt: Receipt, columns: Sequence[Column]) -> Age | None:
        """None if the table lacks a usable freshness column."""
        if model.freshness.column is None:
            what = "built" if receipt.checked_at == receipt.built_at else "verified"
            return Age(what, receipt.checked_at, self.cutoffs(model, [self._policy.now]))
        column = freshness_column(model, columns)
        if column is None:
            return None
        cutoffs = self.cutoffs(model, [self._policy.now, receipt.checked_at])
        return Age(*self._newest.of_model(model, receipt, column), cutoffs)

    def cutoffs(self, model: Model, instants: Sequence[datetime]) -> dict[tuple[Cutoff, datetime], datetime]:
        return self._evaluate(self._policy.thresholds_of(model), model.declared.freshness, instants)

    def expired_sources(self, model: Model) -> dict[str, str]:
        """Why each expired source upstream of the model is expired."""
        found = {}
        for name in self._promised_upstream.get(model.name, ()):
            try:
                if name not in self._sources:
                    self._sources[name] = self._source_expiry(self._graph.sources[name])
            except (ModelError, WarehouseError):
                if name in model.reads and not model.adopts:
                    raise
                continue
            if why := self._sources[name]:
                found[name] = why
        return found

    @cached_property
    def _promised_upstream(self) -> dict[str, list[str]]:
        graph = self._graph
        upstream = {name: [name] for name, source in list(graph.sources.items()) if source.freshness.thresholds}
        for model in graph.models.values() if upstream else ():
            upstream[model.name] = sorted({name for read in model.reads for name in upstream.get(read, ())})
        return upstream

    def _source_expiry(self, source: Source) -> str | None:
        assert source.declared is not None
        policy, rows, clauses = self._policy, self._inputs.get(source.name), source.declared.freshness
        if clauses.column is not None and source.newest_sql:
            column = require_instant(self._warehouse.describe(source.newest_sql), clauses.column)
            what, since = self._newest.in_table(Asked(f"({source.newest_sql})", column))
        elif clauses.column is not None:
            column = require_instant(rows.columns, clauses.column)
            in_files = isinstance(rows, FileInput) and newest_of(rows.newest(column), column, "no row has a value")
            marker = rows.version if isinstance(rows, TableInput) else None
            what, since = in_files or self._newest.in_table(Asked(rows.table(), column, marker))
        elif isinstance(rows, ListedInput):
            written = max(file.modified_ns for file in rows.files.values())
            what, since = "its newest file was written", datetime.fromtimestamp(written / 1e9, UTC)
        else:
            return None
        cutoffs = self._evaluate(source.freshness.thresholds, clauses, [policy.now])
        return exceeded(source.freshness.thresholds, Age(what, since, cutoffs), policy.now, policy.zone)

    def _evaluate(
        self, thresholds: Iterable[Threshold], clauses: FreshnessClauses, instants: Sequence[datetime]
    ) -> dict[tuple[Cutoff, datetime], datetime]:
        asked = [(each, instant) for each in thresholds if isinstance(each, Cutoff) for instant in instants]
        for cutoff, instant in asked:
            if (cutoff, instant) not in self._cutoffs:
                self._cutoffs[cutoff, instant] = self._cutoff(cutoff, instant, clauses)
        return {each: self._cutoffs[each] for each in asked}

    def _cutoff(self, cutoff: Cutoff, instant: datetime, clauses: FreshnessClauses) -> datetime:
        dialect = self._warehouse.dialect
        query = self._graph.cutoffs[cutoff]
        schema = self._warehouse.production_schema or self._warehouse.schema
        tables = [dialect.relation(Relation.of(each.stored, schema)) for each in query.references]
        value = dialect.cast(f"(\n{query.fill(tables, dialect, instant.astimezone(self._policy.zone))}\n)", _INSTANT)
        try:
            [(text,)] = self._warehouse.execute(f"SELECT {dialect.to_text(value, _INSTANT)} AS v")
            cause = f"it gives {text or 'NULL'}"
        except WarehouseError as error:
            text, cause = None, error.message
        moment = text and ordered_value(text, Kind.TIMESTAMPTZ)
        if not isinstance(moment, datetime):
            raise ModelError(
                f'the freshness cutoff "{cutoff.sql}" is not an instant: {cause}',
                hint="Write SQL that gives a date or a timestamp, such as \"now() - interval '1 day'\".",
                position=next((each.position() for each in clauses.cutoffs if each.value == cutoff.sql), None),
            )
        return moment if moment.tzinfo else moment.replace(tzinfo=self._policy.zone)
