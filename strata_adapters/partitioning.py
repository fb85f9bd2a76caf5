"""Partition keys, partitions, and slices: sets of partitions that agree on some keys."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from types import EllipsisType
from typing import cast

from strata_adapters.tables import Column, DataType, Kind

# Key values are kept as the warehouse prints them, so that they cast back without loss. None is SQL's NULL.
Partition = tuple[str | None, ...]
# `...` stands for any value of that key.
Slice = tuple[str | EllipsisType | None, ...]
KeyValue = str | int | bool | None


@dataclass(frozen=True)
class PartitionKey:
    """One entry of `partition_by`.

    `expression` is a column or an expression in DuckDB's SQL, whatever the warehouse. `type` is the type of its
    value, and `columns` are the table's columns, where known.
    """

    expression: str
    type: DataType = DataType(Kind.DATE)  # noqa: RUF009  (frozen, so safe to share)
    columns: tuple[Column, ...] = ()


@dataclass(frozen=True)
class Layout:
    """The physical layout that a warehouse gives to a list of keys: its DDL clause, and why it was chosen."""

    clause: str
    why: str


class SliceSet:
    """Slices, indexed so that testing thousands of partitions against thousands of slices stays cheap."""

    def __init__(self, slices: Iterable[Slice]) -> None:
        self._slices = frozenset(slices)
        self._shapes = {fixed_positions(part) for part in self._slices}
        self._by_positions: dict[tuple[int, ...], dict[tuple[int, ...], set[Slice]]] = {}

    def overlaps(self, other: Slice) -> bool:
        """Whether some partition lies both in `other` and in one of these slices."""
        fixed = fixed_positions(other)
        if fixed not in self._by_positions:
            index: dict[tuple[int, ...], set[Slice]] = {}
            for own in self._slices:
                shared = tuple(position for position in fixed if own[position] is not ...)
                index.setdefault(shared, set()).add(tuple(own[position] for position in shared))
            self._by_positions[fixed] = index
        return any(
            tuple(other[position] for position in shared) in values
            for shared, values in self._by_positions[fixed].items()
        )

    def covers(self, other: Slice) -> bool:
        """Whether all of `other` lies in one of these slices."""
        return any(
            tuple(value if position in fixed else ... for position, value in enumerate(other)) in self._slices
            for fixed in self._shapes
        )


def partitions_in(slices: Collection[Slice], partitions: Collection[Partition]) -> set[Partition]:
    """Slices that name whole partitions are looked up, so that a few cost little in a table of very many."""
    if any(... in part for part in slices):
        return set(filter(SliceSet(slices).overlaps, partitions))
    return {cast("Partition", part) for part in slices if part in partitions}


def fixed_positions(part: Slice) -> tuple[int, ...]:
    """The positions of the keys to which a slice gives a value."""
    return tuple(position for position, value in enumerate(part) if value is not ...)


def is_everything(slices: Iterable[Slice]) -> bool:
    return any(not fixed_positions(part) for part in slices)


def everything(key_count: int) -> frozenset[Slice]:
    """The one slice that holds every partition."""
    return frozenset({(...,) * key_count})


def ordered_value(text: str, kind: Kind) -> int | Decimal | date | None:
    """The key value as something that sorts as it does in SQL; None where that is unknown, as for text."""
    try:
        if kind is Kind.INTEGER:
            return int(text)
        if kind is Kind.DECIMAL:
            return Decimal(text) if Decimal(text).is_finite() else None
        if kind is Kind.DATE:
            return date.fromisoformat(text)
        if kind in (Kind.TIMESTAMP, Kind.TIMESTAMPTZ):
            return datetime.fromisoformat(text)
    except (ValueError, ArithmeticError):
        pass  # such as 'infinity', or a year before 1
    return None


def key_values(partition: Slice, types: Sequence[DataType]) -> list[KeyValue]:
    """A partition as JSON shows it: integers and booleans as such, instants in ISO form, `*` for any value."""
    return [_key_value(text, data_type.kind) for text, data_type in zip(partition, types, strict=True)]


def _key_value(text: str | EllipsisType | None, kind: Kind) -> KeyValue:
    if not isinstance(text, str):
        return None if text is None else "*"
    if kind is Kind.BOOL:
        return text.lower() == "true"
    value = ordered_value(text, kind)
    if isinstance(value, int):
        return value
    return value.isoformat() if isinstance(value, datetime) else text


def in_order(partitions: Iterable[Slice], types: Sequence[DataType]) -> list[list[KeyValue]]:
    """Partitions as JSON shows them, sorted, with NULL last."""
    shown = (key_values(partition, types) for partition in partitions)
    return sorted(shown, key=lambda values: [(value is None, isinstance(value, str), value) for value in values])
