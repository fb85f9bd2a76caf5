"""The rows to replace: all of them, some partitions, or those whose keys are in a table."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from strata_adapters.changes.predicates import Term, Terms, any_of, bounds, listed, project
from strata_adapters.changes.row_changes import RowChange
from strata_adapters.dialect import Dialect
from strata_adapters.execution.results import KeysReplaced
from strata_adapters.partitioning import Slice, fixed_positions
from strata_adapters.planning.freezing import FrozenPartitions
from strata_adapters.state.scratch import Scratch
from strata_adapters.tables import DataType, Kind, Relation
from strata_adapters.warehouse import Warehouse

_ROWS_PER_INSERT = 2000


@dataclass(frozen=True)
class Scope:
    """`where` is true for exactly the rows, which all lie in `slices`. With neither, it is the whole table.

    A scope of `keys` is no set of whole partitions, so it comes with the `change` that it makes.
    """

    where: str | None = None
    slices: frozenset[Slice] | None = None
    keys: KeysReplaced | None = None
    change: RowChange | None = None
    #: Of a table that is a list of files, those that may hold the rows.
    files: Collection[str] | None = None


@dataclass(frozen=True)
class KeyTable:
    """Keys in the warehouse. Each is one text that is never NULL, in the column `strata_label`."""

    relation: Relation

    def condition(self, dialect: Dialect, terms: Sequence[Term]) -> str:
        """True for the rows whose values of these terms are one of the keys."""
        return f"{label_sql(dialect, terms)} IN (SELECT strata_label FROM {dialect.relation(self.relation)})"


def label_sql(dialect: Dialect, terms: Sequence[Term]) -> str:
    """One text for these values, which is never NULL."""
    texts = (dialect.to_text(term.sql, term.type) for term in terms)
    return "(" + " || '|,' || ".join(f"COALESCE('v' || REPLACE({text}, '|', '|p'), 'n')" for text in texts) + ")"


class Conditions:
    """Writes the conditions of one refresh. Values that are too many to spell out go into a `KeyTable`."""

    def __init__(self, warehouse: Warehouse, scratch: Scratch) -> None:
        self._warehouse = warehouse
        self._dialect = warehouse.dialect
        self._scratch = scratch
        self._key_tables: dict[frozenset[str], KeyTable] = {}

    def within(self, terms: Terms, slices: Collection[Slice]) -> str:
        """True for exactly the rows in these slices."""
        exact = listed(self._dialect, terms, slices) or self._looked_up(terms, project(slices, terms))
        return " AND ".join([*bounds(self._dialect, terms, slices), exact])

    def not_frozen(self, terms: Sequence[Term], frozen: FrozenPartitions) -> str:
        if frozen.only is not None:
            return f"(CASE WHEN {self.within(terms, frozen.only)} THEN 0 ELSE 1 END = 1)"
        key = self._dialect.key_operand(terms[frozen.position].sql, frozen.type)
        return f"({key} IS NULL OR {key} >= {self._dialect.from_text(frozen.edge_text, frozen.type)})"

    def _looked_up(self, terms: Terms, slices: Collection[Slice]) -> str:
        conditions = []
        for fixed in sorted({fixed_positions(part) for part in slices}):
            keys = self._key_table(frozenset(_label(part) for part in slices if fixed_positions(part) == fixed))
            conditions.append(keys.condition(self._dialect, [t for at, t in enumerate(terms) if t and at in fixed]))
        return any_of(conditions)

    def _key_table(self, labels: frozenset[str]) -> KeyTable:
        if labels not in self._key_tables:
            empty = f"SELECT {self._dialect.cast('NULL', DataType(Kind.STRING))} AS strata_label"
            table = self._scratch.table(f"SELECT * FROM ({empty}) AS strata_q WHERE 1 = 0")
            rows = [f"({self._dialect.literal(label)})" for label in sorted(labels)]
            for start in range(0, len(rows), _ROWS_PER_INSERT):
                self._warehouse.add_rows(table, f"VALUES {', '.join(rows[start : start + _ROWS_PER_INSERT])}")
            self._key_tables[labels] = KeyTable(table)
        return self._key_tables[labels]


def _label(part: Slice) -> str:
    return "|,".join("n" if text is None else "v" + text.replace("|", "|p") for text in part if text is not ...)
