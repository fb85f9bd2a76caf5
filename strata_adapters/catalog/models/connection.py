"""A lake as people use it from Python: with its own names in their SQL, and with statements that change it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from strata_adapters.catalog.models.statements import Statements, is_change, with_lake_names
from strata_adapters.catalog.models.warehouse import LakeWarehouse
from strata_adapters.errors import ProjectError
from strata_adapters.keys import as_expression
from strata_adapters.tables import Column
from strata_adapters.warehouse import Row


class LakeConnection(LakeWarehouse):
    def execute(self, sql: str) -> list[Row]:
        if not is_change(sql):
            return super().execute(self._for_engine(sql))
        with self.publisher.asking("statement", None):
            Statements(self.lake.door, self._binder).run(sql)
        return []

    def describe(self, select: str) -> tuple[Column, ...]:
        return super().describe(self._for_engine(select))

    def materialize(self, name: str, sql: str, partition_by: Sequence[str] | None = None) -> None:
        select = self._for_engine(f"SELECT * FROM (\n{sql.strip().rstrip(';')}\n) AS strata_q")
        keys = self.typed_keys(list(map(as_expression, partition_by or ())), select, self.describe(select))
        self.create_schemas()
        self.create_table(self.model_relation(name), select, keys)

    def _for_engine(self, sql: str) -> str:
        self.lake.door.sign_in()
        with suppress(ProjectError):  # the engine knows more SQL than the parser does
            return with_lake_names(sql, self._binder, self.lake.door)
        return sql
