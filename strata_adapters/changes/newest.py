"""Finds the newest value of a freshness column."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cached_property

from strata_adapters.changes.inventory import Inventory
from strata_adapters.errors import WarehouseError
from strata_adapters.partitioning import ordered_value
from strata_adapters.project.graph import Model
from strata_adapters.receipts import FileNote, Receipt, digest
from strata_adapters.state.interface import State
from strata_adapters.tables import TEMPORAL, Column, Kind, find_column
from strata_adapters.warehouse import Warehouse

#: The words that lead up to the newest value, and that value.
Newest = tuple[str, date | None]


@dataclass(frozen=True)
class Asked:
    """A column of a table expression. With a `marker`, the answer holds for as long as that stays the same."""

    table: str
    column: Column
    marker: str | None = None

    @property
    def name(self) -> str:
        return digest([self.table, self.column.name])


class NewestValues:
    def __init__(
        self, warehouse: Warehouse, state: State, inventory: Inventory, models: Sequence[Model], *, writes: bool
    ) -> None:
        self._warehouse = warehouse
        self._state = state
        self._inventory = inventory
        self._models = models
        self._writes = writes
        self._measuring = threading.RLock()
        self._ahead: dict[str, tuple[Receipt, Newest]] | None = None

    def of_model(self, model: Model, receipt: Receipt, column: Column) -> Newest:
        """All the models are measured together, to spare a round trip for each. A measure serves once."""
        with self._measuring:
            if self._ahead is None:
                self._ahead = self._measure_models()
            then, newest = self._ahead.pop(model.name, (None, None))
        return newest if newest and then is receipt else self.in_table(self._of(model, column))

    def in_table(self, asked: Asked) -> Newest:
        return self._in_each([asked])[0]

    def _of(self, model: Model, column: Column) -> Asked:
        table = self._inventory.table(model.relation)
        return Asked(self._warehouse.dialect.relation(model.relation), column, table.marker if table else None)

    def _measure_models(self) -> dict[str, tuple[Receipt, Newest]]:
        built = [
            (model.name, facts.receipt, self._of(model, column))
            for model in self._models
            if (facts := self._inventory.of(model)).receipt and facts.table
            if (column := freshness_column(model, facts.table.columns))
        ]
        found: dict[str, tuple[Receipt, Newest]] = {}
        for start in range(0, len(built), size := self._warehouse.tables_per_statement):
            some = built[start : start + size]
            with suppress(WarehouseError):  # each is then measured alone, and only the one at fault fails
                measures = self._in_each([asked for *_, asked in some])
                found |= {name: (receipt, newest) for (name, receipt, _), newest in zip(some, measures, strict=True)}
        return found

    def _in_each(self, asked: Sequence[Asked]) -> list[Newest]:
        found = {each: note for each in asked if (note := self._noted(each))}
        if unknown := [each for each in asked if each not in found]:
            found |= self._measure(unknown)
        return [
            newest_of(values, each.column, "all its values are NULL" if values else "the table is empty")
            for each in asked
            for values in [found[each].newest.values()]
        ]

    def _measure(self, asked: Sequence[Asked]) -> dict[Asked, FileNote]:
        dialect, found = self._warehouse.dialect, {}
        selects = (
            f"SELECT {number} AS t, {greatest} AS v, COUNT(*) AS n FROM {each.table} AS strata_q"
            for number, each in enumerate(asked)
            for greatest in [dialect.to_text(f"MAX({dialect.quote(each.column.name)})", each.column.type)]
        )
        for number, text, rows in self._warehouse.execute(" UNION ALL ".join(selects)):
            each = asked[int(number)]
            found[each] = FileNote(each.marker or "", "", {each.column.name: text} if rows else {})
            if each.marker and self._writes:
                with self._measuring:
                    self._state.note_newest(each.name, found[each])
                    self._notes[each.name] = found[each]
        return found

    def _noted(self, asked: Asked) -> FileNote | None:
        with self._measuring:
            note = self._notes.get(asked.name) if asked.marker else None
        return note if note and note.version == asked.marker else None

    @cached_property
    def _notes(self) -> dict[str, FileNote]:
        return self._state.newest_notes()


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
