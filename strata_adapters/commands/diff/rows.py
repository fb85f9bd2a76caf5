"""Compares two tables in the warehouse. It writes nothing, and fetches only counts and a few rows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from strata_adapters.changes.fingerprints import row_hash
from strata_adapters.changes.row_changes import HASH, NET, WEIGHT, likely_to_differ, surplus
from strata_adapters.commands.diff.results import ModelDiff, SampleRow, Values
from strata_adapters.execution.results import ColumnChanges
from strata_adapters.redaction import redact
from strata_adapters.tables import Column, DataType, Kind, Relation, find_column
from strata_adapters.warehouse import Row, Warehouse

_SAMPLE_ROWS = 5
_LONGEST_VALUE = 60
_TEXT = DataType(Kind.STRING)


@dataclass(frozen=True)
class Side:
    relation: Relation
    columns: tuple[Column, ...]


def compare(warehouse: Warehouse, name: str, old: Side | None, new: Side, keys: Iterable[Sequence[str]]) -> ModelDiff:
    """Rows are compared in the columns that both have, and paired by the first of `keys` that is unique in both."""
    columns = ColumnChanges.between(old.columns if old else (), new.columns)
    shared = [column for column in new.columns if column.name not in columns.added]
    if old is None or not shared:
        counts = warehouse.count_rows([side.relation for side in (old, new) if side])
        return ModelDiff(name, counts[new.relation], counts[old.relation] if old else 0, columns=columns)
    comparison = _Comparison(warehouse, old, new, shared, columns.retyped)
    added, removed = comparison.totals()
    found = ModelDiff(name, added, removed, columns=columns)
    if not (added or removed):
        return found
    named = ([find_column(shared, each) for each in key] for key in keys)
    places = ([shared.index(column) for column in key if column] for key in named if all(key))
    key = next((each for each in places if comparison.is_unique(each)), None)
    if key is None:
        return replace(found, sample=comparison.sample())
    changed, by_column = comparison.paired(key)
    return replace(
        found,
        added=added - changed,
        removed=removed - changed,
        changed=changed,
        key=tuple(shared[at].name for at in key),
        changed_columns={column.name: count for column, count in zip(shared, by_column, strict=True) if count},
        sample=comparison.paired_sample(key),
    )


class _Comparison:
    """The shared columns are named for their places. One that was retyped is compared as text."""

    def __init__(
        self, warehouse: Warehouse, old: Side, new: Side, shared: Sequence[Column], retyped: Sequence[str]
    ) -> None:
        self._warehouse = warehouse
        self._dialect = dialect = warehouse.dialect
        self._names = [column.name for column in shared]
        self._columns = [
            Column(dialect.fold(f"c{at}"), _TEXT if column.name in retyped else column.type)
            for at, column in enumerate(shared)
        ]

        def projected(side: Side) -> str:
            types = {column.name: column.type for column in side.columns}
            values = (
                dialect.to_text(dialect.quote(name), types[name]) if name in retyped else dialect.quote(name)
                for name in self._names
            )
            listed = ", ".join(f"{value} AS c{at}" for at, value in enumerate(values))
            return f"(SELECT {listed} FROM {dialect.relation(side.relation)})"

        self._new, self._old = projected(new), projected(old)
        likely = likely_to_differ(warehouse, self._new, self._old, self._columns)
        self._surplus = surplus(dialect, *likely, self._columns)
        both = " UNION ALL ".join(
            f"SELECT strata_i.*, {row_hash(dialect, self._columns)} AS {HASH}, {weight} AS {WEIGHT}"
            f" FROM {side} AS strata_i"
            for weight, side in zip((1, -1), likely, strict=True)
        )
        #: Each row of which its side has more copies than the other.
        self._differing = (
            f"(SELECT strata_r.* FROM ({both}) AS strata_r JOIN ({self._surplus}) AS strata_s"
            f" ON strata_r.{HASH} = strata_s.{HASH} WHERE {WEIGHT} * {NET} > 0) AS strata_d"
        )

    def totals(self) -> tuple[int, int]:
        sums = (f"SUM(CASE WHEN {sign}{NET} > 0 THEN {sign}{NET} ELSE 0 END)" for sign in ("", "-"))
        listed = ", ".join(f"{total} AS n{at}" for at, total in enumerate(sums))
        [(added, removed)] = self._warehouse.execute(f"SELECT {listed} FROM ({self._surplus}) AS strata_s")
        return int(added or 0), int(removed or 0)

    def is_unique(self, key: Sequence[int]) -> bool:
        repeats = (f"SELECT COUNT(*) AS n FROM {side} AS strata_i{self._by(key)}" for side in (self._new, self._old))
        return not any(
            self._warehouse.execute(f"SELECT n FROM ({counts}) AS strata_g WHERE n > 1 LIMIT 1") for counts in repeats
        )

    def paired(self, key: Sequence[int]) -> tuple[int, list[int]]:
        """How many keys have a differing row on both sides, and in how many of those each column differs."""
        hashes = (row_hash(self._dialect, [column]) for column in self._columns)
        flags = ", ".join(f"CASE WHEN MIN({h}) <> MAX({h}) THEN 1 ELSE 0 END AS d{at}" for at, h in enumerate(hashes))
        pairs = f"SELECT {flags} FROM {self._differing}{self._by(key)} HAVING COUNT(*) = 2"
        sums = ", ".join(f"SUM(d{at}) AS n{at}" for at in range(len(self._columns)))
        [(changed, *counts)] = self._warehouse.execute(f"SELECT COUNT(*) AS n, {sums} FROM ({pairs}) AS strata_p")
        return int(changed), [int(count or 0) for count in counts]

    def sample(self) -> tuple[SampleRow, ...]:
        order = [self._value(at) for at in range(len(self._columns))]
        return tuple(self._sampled([row]) for row in self._first(order, _SAMPLE_ROWS))

    def paired_sample(self, key: Sequence[int]) -> tuple[SampleRow, ...]:
        rows = self._first(list(map(self._value, key)), 2 * _SAMPLE_ROWS)
        pairs = groupby(rows, lambda row: [row[at] for at in key])
        return tuple(self._sampled(list(pair)) for _, pair in pairs)[:_SAMPLE_ROWS]

    def _first(self, order: Sequence[str], count: int) -> list[Row]:
        texts = (self._dialect.to_text(f"c{at}", column.type) for at, column in enumerate(self._columns))
        listed = ", ".join(f"{text} AS t{at}" for at, text in enumerate(texts))
        ordered = f"ORDER BY {', '.join([*order, WEIGHT])} LIMIT {count}"
        return self._warehouse.execute(f"SELECT {listed}, {WEIGHT} FROM {self._differing} {ordered}")

    def _sampled(self, rows: Sequence[Row]) -> SampleRow:
        sides: dict[int, Values] = {
            int(weight): {n: v and redact(v)[:_LONGEST_VALUE] for n, v in zip(self._names, texts, strict=True)}
            for *texts, weight in rows
        }
        return SampleRow(sides.get(-1), sides.get(1))

    def _value(self, at: int) -> str:
        return self._dialect.comparable(f"c{at}", self._columns[at].type)

    def _by(self, key: Sequence[int]) -> str:
        return f" GROUP BY {', '.join(map(self._value, key))}" if key else ""
