"""Tables that go with a model's rows, such as the keys that a merge has deleted. Rows are only ever added to them.

Most warehouses cannot commit two tables together. So each row is numbered by its publish, and counts only once the
model's receipt names that number. What a failure, a kill or a rollback leaves beyond it is never read, and the next
publish goes on in a new table without it.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from strata_adapters.receipts import digest
from strata_adapters.tables import DataType, Kind, Relation
from strata_adapters.warehouse import Warehouse

#: The number of a table, and of the last publish in it that counts.
Mark = tuple[int, int]
#: The table of a receipt that names none. It has no numbers, and all of it counts.
_UNNUMBERED: Mark = (0, 0)


@dataclass(frozen=True)
class StateRows:
    """Rows for the state table `name`. `columns` lists those of `select`. If `afresh`, the earlier rows go."""

    name: str
    columns: str
    select: str
    afresh: bool = False


class StateTables:
    """Those of one model, as the `marks` of its receipt name them. With `keeps_old`, none is ever dropped."""

    def __init__(self, warehouse: Warehouse, model: Relation, marks: Mapping[str, Mark], *, keeps_old: bool) -> None:
        self._warehouse = warehouse
        self._dialect = warehouse.dialect
        self._model = model
        self._marks = marks
        self._keeps_old = keeps_old
        self._column = self._dialect.quote(self._dialect.fold("strata_publish"))

    def select(self, name: str, columns: str) -> str:
        number, last = self._marks.get(name, _UNNUMBERED)
        counted = f" WHERE {self._column} <= {last}" if number else ""
        return f"SELECT {columns} FROM {self._dialect.relation(self._relation(name, number))}{counted}"

    def write(self, writes: Sequence[StateRows]) -> dict[str, Mark]:
        """Returns the marks by which a receipt makes them count."""
        return {rows.name: self._start(rows, rows.select) if rows.afresh else self._add(rows) for rows in writes}

    def copied(self, name: str) -> list[StateRows]:
        """The rows that count, if the table is there, for another model's state."""
        relation = self._relation(name, self._marks.get(name, _UNNUMBERED)[0])
        if (table := self._warehouse.tables([relation]).get(relation)) is None:
            return []
        quoted = (self._dialect.quote(column.name) for column in table.columns)
        columns = ", ".join(each for each in quoted if each != self._column)
        return [StateRows(name, columns, self.select(name, columns), afresh=True)]

    def copy_for(self, other: Relation, name: str) -> None:
        """So that the same marks hold under another model's name."""
        number = self._marks.get(name, _UNNUMBERED)[0]
        table = self._relation(name, number)
        if self._warehouse.tables([table]):
            copy = StateTables(self._warehouse, other, {}, keeps_old=self._keeps_old)._relation(name, number)
            self._warehouse.drop_table(copy)
            self._warehouse.create_table(copy, f"SELECT * FROM {self._dialect.relation(table)}")

    def drop(self, names: Iterable[str]) -> None:
        """These, and all that the receipt names."""
        for name in {*self._marks, *names}:
            self._warehouse.drop_table(self._relation(name, self._marks.get(name, _UNNUMBERED)[0]))

    def drop_outdated(self, published: Mapping[str, Mark]) -> None:
        for name in {*self._marks, *published}:
            number = self._marks.get(name, _UNNUMBERED)[0]
            if number != published.get(name, _UNNUMBERED)[0]:
                self._warehouse.drop_table(self._relation(name, number))

    def _add(self, rows: StateRows) -> Mark:
        number, last = self._marks.get(rows.name, _UNNUMBERED)
        table = self._relation(rows.name, number)
        beyond = f"SELECT 1 AS one FROM {self._dialect.relation(table)} WHERE {self._column} > {last} LIMIT 1"
        if not number or self._warehouse.execute(beyond):
            return self._start(rows, f"{self.select(rows.name, rows.columns)} UNION ALL {rows.select}")
        self._warehouse.add_rows(table, self._numbered(rows.columns, rows.select, last + 1))
        return number, last + 1

    def _start(self, rows: StateRows, select: str) -> Mark:
        """In a table that no receipt names."""
        number = self._marks.get(rows.name, _UNNUMBERED)[0] + 1
        while self._keeps_old and self._warehouse.tables([self._relation(rows.name, number)]):
            number += 1
        if not self._keeps_old:
            self._warehouse.drop_table(self._relation(rows.name, number))
        self._warehouse.create_table(self._relation(rows.name, number), self._numbered(rows.columns, select, 0))
        return number, 0

    def _numbered(self, columns: str, select: str, publish: int) -> str:
        number = self._dialect.cast(str(publish), DataType(Kind.INTEGER))
        return f"SELECT {columns}, {number} AS {self._column} FROM ({select}) AS strata_q"

    def _relation(self, name: str, number: int) -> Relation:
        stem = f"{name}_{digest(str(self._model).lower())}"
        return self._warehouse.state_relation(f"{stem}_{number}" if number else stem)
