"""Fits a batch to a table that keeps history: columns are matched by name, and no value is ever lost in a cast."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from strata_adapters.dialect import Dialect
from strata_adapters.errors import Conflict, ModelError, WarehouseError
from strata_adapters.project.graph import Model
from strata_adapters.tables import TEMPORAL, Column, DataType, Kind, find_column
from strata_adapters.warehouse import Warehouse

_MOST_DIGITS, _DIGITS_OF_AN_INTEGER = 38, 19
_NUMBERS = (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT)


def as_columns(dialect: Dialect, found: Sequence[Column], wanted: Sequence[Column], alias: str) -> list[str]:
    """The values of the `wanted` columns, over a table that has those `found`. One that it lacks is NULL."""
    values = []
    for column in wanted:
        own = find_column(found, column.name)
        value = f"{alias}.{dialect.quote(own.name)}" if own else "NULL"
        values.append(_converted(dialect, value, own.type if own else None, column.type))
    return values


class Evolution:
    """`table` and `batch` are table expressions."""

    def __init__(self, warehouse: Warehouse, model: Model, table: str, batch: str) -> None:
        self._warehouse = warehouse
        self._dialect = warehouse.dialect
        self._model = model
        self._table, self._batch = table, batch

    def columns(self, held: Sequence[Column], offered: Sequence[Column]) -> tuple[Column, ...]:
        """The table's columns, each in a type that holds the batch's values too, and then the batch's new ones."""
        kept = (
            replace(old, type=self._type(old, new)) if (new := find_column(offered, old.name)) else old for old in held
        )
        return (*kept, *(new for new in offered if not find_column(held, new.name)))

    def _type(self, old: Column, new: Column) -> DataType:
        if old.type == new.type or not self._has_values(self._batch, new):
            return old.type
        if not self._has_values(self._table, old):
            return new.type
        try:
            if wider := _wider_of_one_kind(old.type, new.type):
                if wider.kind is not Kind.DECIMAL or self._both_fit(old, new, wider):
                    return wider
            elif old.type.kind is Kind.STRING:
                return old.type if _length(old.type) is None else DataType(Kind.STRING)
            elif self._fits(self._batch, new, old.type):
                return old.type
            elif (wider := _wider_kind(old.type, new.type)) and self._both_fit(old, new, wider):
                return wider
        except Conflict:
            raise
        except WarehouseError:  # a value that cannot be cast at all
            pass
        name = self._model.name
        raise ModelError(
            f"the column {old.name} is {old.type} in the table and {new.type} in the result, and neither type holds"
            " all the values, so nothing was changed",
            hint=f"Cast it in the SQL, and confirm that with: strata run --select {name} --keep-history",
            position=self._model.locate(old.name),
        )

    def _has_values(self, rows: str, column: Column) -> bool:
        return self._any(rows, f"{self._dialect.quote(column.name)} IS NOT NULL")

    def _both_fit(self, old: Column, new: Column, wanted: DataType) -> bool:
        return self._fits(self._table, old, wanted) and self._fits(self._batch, new, wanted)

    def _fits(self, rows: str, column: Column, wanted: DataType) -> bool:
        """Whether each value comes back from the cast as it was. A number that is too large is not even cast."""
        if column.type == wanted:
            return True
        dialect, name, own = self._dialect, self._dialect.quote(column.name), column.type
        back = _converted(dialect, dialect.cast(name, wanted), wanted, own)
        values = (back, name) if own.kind in _NUMBERS else (dialect.comparable(each, own) for each in (back, name))
        is_lost = f"CASE WHEN {' = '.join(values)} THEN 0 ELSE 1 END"
        if own.kind in _NUMBERS and (digits := _whole_digits(wanted)) is not None:
            limit = f"1e{digits - (wanted.kind is Kind.INTEGER)}"
            is_lost = f"CASE WHEN {name} > -{limit} AND {name} < {limit} THEN {is_lost} ELSE 1 END"
        return not self._any(rows, f"{name} IS NOT NULL AND {is_lost} = 1")

    def _any(self, rows: str, condition: str) -> bool:
        return bool(self._warehouse.execute(f"SELECT 1 AS found FROM {rows} AS strata_q WHERE {condition} LIMIT 1"))


def _converted(dialect: Dialect, value: str, own: DataType | None, wanted: DataType) -> str:
    if own == wanted:
        return value
    is_spelt_out = own is not None and own.kind is not Kind.STRING and wanted.kind is Kind.STRING
    return dialect.cast(dialect.to_text(value, own) if own and is_spelt_out else value, wanted)


def _wider_of_one_kind(old: DataType, new: DataType) -> DataType | None:
    if old.kind is not new.kind:
        return None
    if old.kind is Kind.STRING:
        lengths = _length(old), _length(new)
        return old if lengths[0] is None or (lengths[1] is not None and lengths[1] <= lengths[0]) else new
    if old.kind is Kind.INTEGER:
        return max(old, new, key=lambda each: each.precision or _DIGITS_OF_AN_INTEGER)
    if old.kind is Kind.FLOAT:
        return DataType(Kind.FLOAT)
    return _decimal_for(old, new) if old.kind is Kind.DECIMAL else None


def _wider_kind(old: DataType, new: DataType) -> DataType | None:
    if {old.kind, new.kind} == {Kind.INTEGER, Kind.DECIMAL}:
        return _decimal_for(old, new)
    if old.kind in _NUMBERS and new.kind in _NUMBERS:
        return DataType(Kind.FLOAT)
    return new if old.kind in TEMPORAL and new.kind in TEMPORAL else None


def _decimal_for(*types: DataType) -> DataType:
    if unbounded := [each for each in types if _whole_digits(each) is None]:
        return unbounded[0]
    scale = max(each.scale or 0 for each in types)
    precision = min(max(_whole_digits(each) or 0 for each in types) + scale, _MOST_DIGITS)
    same = (each for each in types if (each.kind, each.precision, each.scale) == (Kind.DECIMAL, precision, scale))
    return next(same, DataType(Kind.DECIMAL, "", precision, scale))


def _whole_digits(data_type: DataType) -> int | None:
    if data_type.kind is Kind.INTEGER:
        return data_type.precision or _DIGITS_OF_AN_INTEGER
    has_size = data_type.kind is Kind.DECIMAL and data_type.precision is not None and data_type.scale is not None
    return (data_type.precision or 0) - (data_type.scale or 0) if has_size else None


def _length(text: DataType) -> int | None:
    digits = text.native.partition("(")[2].rstrip(")")
    return int(digits) if digits.isdecimal() else None
