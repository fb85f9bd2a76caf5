"""Sets of keys that stay in the warehouse, and the scratch tables of a refresh by key."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from strata_adapters.changes.predicates import Term
from strata_adapters.changes.row_changes import RowChange, difference, hashed
from strata_adapters.dialect import Dialect, listed_columns
from strata_adapters.execution.scope import label_sql
from strata_adapters.state.scratch import Scratch
from strata_adapters.tables import Column, DataType
from strata_adapters.warehouse import Warehouse

#: So many can be scanned once for each of as many others.
_FEW_ROWS = 2_000


class NotByKey(Exception):
    """Why a refresh by key was given up."""


@dataclass(frozen=True)
class KeySet:
    """A table with a column `strata_k<n>` for each of `types`. NULL is a value like any other."""

    dialect: Dialect
    table: str
    types: Sequence[DataType]
    count: int
    has_nulls: Sequence[bool]

    def may_hold(self, values: Sequence[str]) -> str:
        """True at least where the values are those of one key."""
        tests = []
        for at, value in enumerate(values):
            among = f"{self.dialect.key_operand(value, self.types[at])} IN (SELECT strata_k{at} FROM {self.table})"
            tests.append(f"({among} OR {value} IS NULL)" if self.has_nulls[at] else among)
        return f"({' AND '.join(tests)})"

    def holds(self, values: Sequence[str]) -> str:
        """True exactly where the values are those of one key."""
        own = [f"strata_k{at}" for at in range(len(values))]
        if len(values) <= 1:
            return self.may_hold(values) if values else "1 = 1"
        if not any(self.has_nulls):
            return f"({', '.join(values)}) IN (SELECT {', '.join(own)} FROM {self.table})"
        theirs, ours = (label_sql(self.dialect, list(map(Term, each, self.types))) for each in (values, own))
        return f"({self.may_hold(values)} AND {theirs} IN (SELECT {ours} FROM {self.table}))"


class KeyWork:
    """The scratch tables of one refresh by key."""

    def __init__(self, warehouse: Warehouse, scratch: Scratch) -> None:
        self._warehouse = warehouse
        self._dialect = warehouse.dialect
        self._scratch = scratch
        warehouse.expect_lookups()

    def kept(self, select: str) -> tuple[str, int]:
        """A table of the query's rows, and their number."""
        relation = self._scratch.table(select)
        return self._dialect.relation(relation), self._warehouse.count_rows([relation])[relation]

    def looked_up(self, rows: str, values: Sequence[str]) -> str:
        """A table expression of a FROM clause that picks rows by these values."""
        if not self._warehouse.misjudges_lookups:
            return f"(SELECT * FROM {rows})"
        relation = self._scratch.table(f"SELECT * FROM {rows}")
        if self._warehouse.count_rows([relation])[relation] > _FEW_ROWS:
            self._warehouse.index(relation, [values])  # a correlated subquery reads it once for each row
        return self._dialect.relation(relation)

    def key_set(self, sources: Sequence[tuple[Sequence[str], str]], types: Sequence[DataType]) -> KeySet:
        """The distinct values of expressions over their FROM clauses. With no types, it is the one empty key."""
        if not types:
            return KeySet(self._dialect, "", (), 1, ())
        selects = (
            f"SELECT {', '.join(f'{value} AS strata_k{at}' for at, value in enumerate(values))} FROM {rows}"
            for values, rows in sources
        )
        relation = self._scratch.table(f"SELECT DISTINCT * FROM ({' UNION ALL '.join(selects)}) AS strata_q")
        table, counts = self._dialect.relation(relation), (f"COUNT(strata_k{at}) AS n{at}" for at in range(len(types)))
        [(count, *present)] = self._warehouse.execute(f"SELECT COUNT(*) AS n, {', '.join(counts)} FROM {table}")
        if count > self._warehouse.most_keys:
            raise NotByKey(f"the change reaches more than {self._warehouse.most_keys:,} keys")
        if len(types) > 1 and count > _FEW_ROWS:
            self._warehouse.index(relation, [[self._dialect.quote(f"strata_k{at}")] for at in range(len(types))])
        return KeySet(self._dialect, table, types, int(count), [each < count for each in present])

    def texts(self, keys: KeySet, at: int, most: int) -> list[str | None]:
        """The distinct values of one of the keys' columns."""
        text = self._dialect.to_text(f"strata_k{at}", keys.types[at])
        return [
            row[0] for row in self._warehouse.execute(f"SELECT DISTINCT {text} AS v FROM {keys.table} LIMIT {most}")
        ]

    def change(self, new: str, old: str, columns: Sequence[Column]) -> RowChange:
        """Between two table expressions."""
        sides = (hashed(self._dialect, each, columns) for each in (new, old))
        table, rows = self.kept(difference(self._dialect, next(sides), next(sides), columns))
        return RowChange(table, listed_columns(self._dialect, columns), rows)
