"""Finds the newest value of a freshness column."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime

from strata_adapters.changes.inventory import Inventory
from strata_adapters.errors import WarehouseError
from strata_adapters.partitioning import ordered_value
from strata_adapters.project.graph import Model
from strata_adapters.receipts import Receipt
from strata_adapters.tables import TEMPORAL, Column, Kind, find_column
from strata_adapters.warehouse import Warehouse

#: The words that lead up to the newest value, and that value.
Newest = tuple[str, date | None]


class NewestValues:
    def __init__(self, warehouse: Warehouse, inventory: Inventory, models: Sequence[Model]) -> None:
        self._warehouse = warehouse
        self._inventory = inventory
        self._models = models
        self._measuring = threading.Lock()
        self._ahead: dict[str, tuple[Receipt, Newest]] | None = None

    def of_model(self, model: Model, receipt: Receipt, column: Column) -> Newest:
        """All the models are measured together, to spare a round trip for each. A measure serves once."""
        with self._measuring:
            if self._ahead is None:
                self._ahead = self._measure_models()
            then, newest = self._ahead.pop(model.name, (None, None))
        if newest and then is receipt:
            return newest
        return self.in_table(self._warehouse.dialect.relation(model.relation), column)

    def _measure_models(self) -> dict[str, tuple[Receipt, Newest]]:
        built = [
            (model.name, facts.receipt, self._warehouse.dialect.relation(model.relation), column)
            for model in self._models
            if (facts := self._inventory.of(model)).receipt and facts.table
            if (column := freshness_column(model, facts.table.columns))
        ]
        found: dict[str, tuple[Receipt, Newest]] = {}
        for start in range(0, len(built), size := self._warehouse.tables_per_statement):
            some = built[start : start + size]
            with suppress(WarehouseError):  # each is then measured alone, and only the one at fault fails
                measures = self._in_each([(table, column) for *_, table, column in some])
                found |= {name: (receipt, newest) for (name, receipt, *_), newest in zip(some, measures, strict=True)}
        return found

    def in_table(self, table: str, column: Column) -> Newest:
        return self._in_each([(table, column)])[0]

    def _in_each(self, asked: Sequence[tuple[str, Column]]) -> list[Newest]:
        dialect = self._warehouse.dialect
        selects = (
            f"SELECT {number} AS t, {greatest} AS v, COUNT(*) AS n FROM {table} AS strata_q"
            for number, (table, column) in enumerate(asked)
            for greatest in [dialect.to_text(f"MAX({dialect.quote(column.name)})", column.type)]
        )
        answers = sorted(self._warehouse.execute(" UNION ALL ".join(selects)), key=lambda row: int(row[0]))
        return [
            newest_of([text], column, "all its values are NULL" if rows else "the table is empty")
            for (_, text, rows), (_, column) in zip(answers, asked, strict=True)
        ]


def freshness_column(model: Model, columns: Sequence[Column]) -> Column | None:
    column = find_column(columns, model.freshness.column) if model.freshness.column else None
    return column if column and column.type.kind in TEMPORAL else None


def newest_of(texts: Iterable[str | None], column: Column, why_none: str) -> Newest:
    values = [_moment(text, column.type.kind) for text in texts if text is not None]
    if not values:
        return f"{column.name} has no newest value: {why_none}", None
    return f"the newest {column.name} is from", max(values)


def _moment(text: str, kind: Kind) -> date:
    """Infinity, and years that Python lacks, count as the ends of time."""
    value = ordered_value(text, kind)
    if isinstance(value, date):
        return value
    end = datetime.min if text.startswith("-") or "BC" in text else datetime.max
    return end.date() if kind is Kind.DATE else end.replace(tzinfo=UTC if kind is Kind.TIMESTAMPTZ else None)
