"""The tables that last for one refresh."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from strata_adapters.errors import StrataError
from strata_adapters.tables import Relation
from strata_adapters.warehouse import Warehouse


class Scratch:
    """`stage` is the name for the rows that will be published."""

    def __init__(self, warehouse: Warehouse, stage: Relation) -> None:
        self.stage = stage
        self._warehouse = warehouse
        self._tables: list[Relation] = []

    @classmethod
    @contextmanager
    def open(cls, warehouse: Warehouse, target: Relation) -> Iterator[Scratch]:
        with warehouse.staging(target) as stage:
            scratch = cls(warehouse, stage)
            try:
                yield scratch
            except BaseException:
                with suppress(StrataError):  # in a failed transaction, the rollback drops them
                    scratch._clear()
                raise
            scratch._clear()

    def table(self, select: str) -> Relation:
        """Keep a query's rows until the refresh ends."""
        relation = replace(self.stage, name=f"{self.stage.name}_{len(self._tables)}")
        self._tables.append(relation)
        if not self._warehouse.transactional_ddl:
            self._warehouse.drop_table(relation)
        self._warehouse.create_table(relation, select)
        return relation

    def _clear(self) -> None:
        for relation in self._tables:
            self._warehouse.drop_table(relation)
