"""SQL in another dialect than the warehouse's, translated again once the types of what it reads are known."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from strata_adapters.analysis.query import Query
from strata_adapters.errors import WarehouseError
from strata_adapters.keys import bare_column
from strata_adapters.language.declarations import Text
from strata_adapters.project.cache import Cache
from strata_adapters.project.compiler import dialect_identity
from strata_adapters.tables import Column
from strata_adapters.warehouse import Warehouse


@dataclass(frozen=True)
class Typing:
    warehouse: Warehouse
    cache: Cache

    def query(
        self,
        query: Query,
        origin: Text,
        slots: Sequence[str],
        columns_of: Callable[[str], Sequence[Column]],
        row: Sequence[Column] = (),
    ) -> Query:
        """The query as it may be run. `slots` names its inputs, and `row` is what an expression is over."""
        if (foreign := query.foreign) is None:
            return query
        dialect, inputs = self.warehouse.dialect, [tuple(columns_of(name)) for name in slots]

        def compute() -> str:
            from strata_adapters.analysis.exact.writing import write

            return write(foreign, query.references, origin, dialect, inputs, row, self._describe)

        question = ["typed", dialect_identity(dialect), repr((foreign, inputs, tuple(row)))]
        # What a declared function gives is the warehouse's to say, and may change.
        is_fleeting = foreign.is_secret or any(name in foreign.sql.lower() for name in foreign.functions)
        return replace(query, template=self.cache.get(question, str, compute, secret=is_fleeting), foreign=None)

    def check_key(self, query: Query, expression: str, origin: Text, columns: Sequence[Column]) -> None:
        """Refuse a partition key of this query's model that would mean something else here. `origin` is as written."""
        if query.foreign is None or bare_column(expression):
            return
        dialect, foreign = self.warehouse.dialect, replace(query.foreign, sql=origin.value, is_expression=True)

        def compute() -> bool:
            from strata_adapters.analysis.exact.comparing import check_key

            check_key(expression, foreign, origin, columns, dialect, self._describe)
            return True

        self.cache.get(["typed key", dialect_identity(dialect), repr((foreign, tuple(columns)))], bool, compute)

    def was_translated_alike(self, query: Query, typed: Query) -> bool:
        """Whether releases that did not go by the lists gave the same SQL."""
        dialect, foreign = self.warehouse.dialect, query.foreign

        def compute() -> bool:
            from strata_adapters.analysis.exact.comparing import is_sqlglots

            return foreign is None or is_sqlglots(typed.template, foreign, dialect)

        question = ["alike", dialect_identity(dialect), repr(foreign), typed.template]
        return self.cache.get(question, bool, compute, secret=bool(foreign and foreign.is_secret))

    def _describe(self, select: str) -> Sequence[Column] | None:
        try:
            return self.warehouse.describe(select)
        except WarehouseError:
            return None
