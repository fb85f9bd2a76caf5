"""The keys that `cdc_delete` has deleted, kept so that an older version that arrives later does not bring one back.

They lie in a table of their own, which most warehouses cannot commit together with the model. So each is numbered by
its merge, and counts only once the model's receipt names that merge. What a failure, a kill or a rollback leaves
beyond that number is never read, and the next merge that deletes goes on in a new table without it.
"""

from __future__ import annotations

from contextlib import suppress

from strata_adapters.errors import WarehouseError
from strata_adapters.execution.context import Context
from strata_adapters.planning.judgement import Facts
from strata_adapters.project.graph import Model
from strata_adapters.receipts import digest
from strata_adapters.tables import DataType, Kind, Relation

#: The number of the table, and of the last merge in it that counts.
Mark = tuple[int, int]
#: The table of a receipt that names none. It has no numbers, and all of it counts.
_UNNUMBERED: Mark = (0, 0)


class Deletions:
    def __init__(self, context: Context, model: Model, facts: Facts) -> None:
        self._warehouse = context.warehouse
        self._dialect = context.dialect
        self._model = model
        self._can_roll_back = context.store.is_on_tables
        self._column = self._dialect.quote(self._dialect.fold("strata_merge"))
        old = facts.receipt
        landed = old and old.intended_content and old.intended_content == facts.content
        #: Those that go with the rows that the table has.
        self.mark = None if old is None else old.intended_deletions if landed else old.deletions

    def select(self, names: str) -> str:
        number, merge = self.mark or _UNNUMBERED
        return f"SELECT {names} FROM {self._table(number)}" + (f" WHERE {self._column} <= {merge}" if number else "")

    def add(self, names: str, rows: str) -> Mark:
        number, merge = self.mark or _UNNUMBERED
        table, beyond = self._table(number), f"{self._column} > {merge}"
        if not number or self._warehouse.execute(f"SELECT 1 AS one FROM {table} WHERE {beyond} LIMIT 1"):
            return self.start(names, f"{self.select(names)} UNION ALL {rows}")
        self._warehouse.execute(f"INSERT INTO {table} {self._numbered(names, rows, merge + 1)}")
        return number, merge + 1

    def start(self, names: str, rows: str) -> Mark:
        """In a table that no receipt names."""
        number = (self.mark or _UNNUMBERED)[0] + 1
        while self._can_roll_back and self._warehouse.tables([self._relation(number)]):
            number += 1
        if not self._can_roll_back:
            self._warehouse.drop_table(self._relation(number))
        self._warehouse.create_table(self._relation(number), self._numbered(names, rows, 0))
        return number, 0

    def drop_outdated(self, published: Mark | None) -> None:
        """After the publish. A lake keeps the old table, for the snapshots that name it."""
        number = (self.mark or _UNNUMBERED)[0]
        if number != (published or _UNNUMBERED)[0] and not self._can_roll_back:
            with suppress(WarehouseError):  # it does no harm
                self._warehouse.drop_table(self._relation(number))

    def _numbered(self, names: str, rows: str, merge: int) -> str:
        number = self._dialect.cast(str(merge), DataType(Kind.INTEGER))
        return f"SELECT {names}, {number} AS {self._column} FROM ({rows}) AS strata_q"

    def _relation(self, number: int) -> Relation:
        name = f"deleted_{digest(str(self._model.relation).lower())}"
        return self._warehouse.state_relation(f"{name}_{number}" if number else name)

    def _table(self, number: int) -> str:
        return self._dialect.relation(self._relation(number))
