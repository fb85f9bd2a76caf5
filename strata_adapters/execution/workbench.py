"""Scratch tables for one model's refresh, and conditions on slices that are too many to spell out."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from strata_adapters.changes.predicates import Terms, any_of, bounds, listed, project
from strata_adapters.errors import StrataError
from strata_adapters.partitioning import Slice, fixed_positions
from strata_adapters.tables import DataType, Kind, Relation
from strata_adapters.warehouse import Warehouse

_ROWS_PER_INSERT = 2000


class Workbench:
    """`stage` is the name for the rows that will be published."""

    def __init__(self, warehouse: Warehouse, stage: Relation) -> None:
        self.stage = stage
        self._warehouse = warehouse
        self._dialect = warehouse.dialect
        self._scratch: list[Relation] = []
        self._lists: dict[frozenset[str], str] = {}

    @classmethod
    @contextmanager
    def open(cls, warehouse: Warehouse, target: Relation) -> Iterator[Workbench]:
        with warehouse.staging(target) as stage:
            bench = cls(warehouse, stage)
            try:
                yield bench
            except BaseException:
                with suppress(StrataError):  # in a failed transaction, the rollback drops them
                    bench._clear()
                raise
            bench._clear()

    def table(self, select: str) -> str:
        """Keep a query's rows until the refresh ends, and return the table's quoted name."""
        relation = replace(self.stage, name=f"{self.stage.name}_{len(self._scratch)}")
        self._scratch.append(relation)
        if not self._warehouse.transactional_ddl:
            self._warehouse.drop_table(relation)
        self._warehouse.create_table(relation, select)
        return self._dialect.relation(relation)

    def condition(self, terms: Terms, slices: Collection[Slice]) -> str:
        """True for exactly the rows in these slices."""
        exact = listed(self._dialect, terms, slices) or self._looked_up(terms, project(slices, terms))
        return " AND ".join([*bounds(self._dialect, terms, slices), exact])

    def _looked_up(self, terms: Terms, slices: Collection[Slice]) -> str:
        """Match the keys, written as one text that is never NULL, against a table of them."""
        dialect, conditions = self._dialect, []
        for fixed in sorted({fixed_positions(part) for part in slices}):
            labels = frozenset(_label(part) for part in slices if fixed_positions(part) == fixed)
            texts = [dialect.to_text(term.sql, term.type) for at, term in enumerate(terms) if term and at in fixed]
            label = " || '|,' || ".join(f"COALESCE('v' || REPLACE({text}, '|', '|p'), 'n')" for text in texts)
            conditions.append(f"({label}) IN (SELECT strata_label FROM {self._list(labels)})")
        return any_of(conditions)

    def _list(self, labels: frozenset[str]) -> str:
        if labels not in self._lists:
            empty = f"SELECT {self._dialect.cast('NULL', DataType(Kind.STRING))} AS strata_label"
            table = self._lists[labels] = self.table(f"SELECT * FROM ({empty}) AS strata_q WHERE 1 = 0")
            rows = [f"({self._dialect.literal(label)})" for label in sorted(labels)]
            for start in range(0, len(rows), _ROWS_PER_INSERT):
                values = ", ".join(rows[start : start + _ROWS_PER_INSERT])
                self._warehouse.execute(f"INSERT INTO {table} (strata_label) VALUES {values}")
        return self._lists[labels]

    def _clear(self) -> None:
        for relation in self._scratch:
            self._warehouse.drop_table(relation)


def _label(part: Slice) -> str:
    return "|,".join("n" if text is None else "v" + text.replace("|", "|p") for text in part if text is not ...)
