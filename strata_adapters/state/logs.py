"""The changes of a project's inputs, kept until their readers have caught up.

A *cursor* names one state of an input. A link leads from one cursor to the next, and has a table of the rows that came
and went. All of this only saves work: a reader that finds no way from its cursor to the present is built whole.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Collection, Sequence
from dataclasses import astuple, dataclass, field

from strata_adapters.receipts import digest
from strata_adapters.tables import DataType, Kind, Relation
from strata_adapters.warehouse import Warehouse

_FORMAT_VERSION = 1
_COLUMNS = {
    **dict.fromkeys(("subject", "start_at", "end_at", "table_name"), Kind.STRING),
    "row_count": Kind.INTEGER,
    "hashes": Kind.STRING,
    "written_at": Kind.INTEGER,
}


@dataclass(frozen=True)
class Link:
    """An empty change has no `table`. A link with no `end` stands for a mirror, whose `table` is the state `start`."""

    subject: str
    start: str
    end: str
    table: str
    rows: int
    #: Of a mirror, a sum over its rows that shows an edit.
    hashes: str = ""
    written_at: int = field(default_factory=lambda: int(time.time()))

    @property
    def blocks(self) -> str:
        """The table in which a mirror may keep the sums of its source's blocks."""
        return self.table.replace("mirror", "blocks")


def links_relation(warehouse: Warehouse, project: str) -> Relation:
    return warehouse.state_relation(f"links_{digest([_FORMAT_VERSION, project, warehouse.schema])}")


def way_between(links: Collection[Link], start: str, end: str) -> list[Link] | None:
    """Walked backwards, since a publish that failed may have left a second link from one cursor."""
    arriving, way = {link.end: link for link in links if link.end}, []
    while end != start:
        if end not in arriving:
            return None
        way.append(arriving.pop(end))
        end = way[-1].start
    return way


def _unclaimed(table: str) -> Link:
    """A link of no input, which nobody needs. So a table that a killed run left behind is dropped by the next."""
    return Link("", table, table, table, 0)


class Logs:
    def __init__(self, warehouse: Warehouse, relation: Relation, *, exists: bool) -> None:
        self.exists = exists
        #: Whether tables and their links can be one commit. If not, a table is noted before it is made.
        self.is_atomic = warehouse.transactional_ddl and warehouse.transactional_dml
        self._warehouse = warehouse
        self._dialect = warehouse.dialect
        self._relation = relation
        self._table = self._dialect.relation(relation)
        self._preparing = threading.Lock()

    def prepare(self) -> None:
        """Call it outside any transaction."""
        with self._preparing:
            if not self.exists:
                typed = (f"{self._dialect.cast('NULL', DataType(kind))} AS {name}" for name, kind in _COLUMNS.items())
                self._warehouse.create_table(
                    self._relation, f"SELECT * FROM (SELECT {', '.join(typed)}) AS q WHERE 1 = 0"
                )
                self.exists = True

    def links(self, subject: str | None = None) -> list[Link]:
        where = "" if subject is None else f" WHERE subject = {self._dialect.literal(subject)}"
        rows = self._warehouse.execute(f"SELECT * FROM {self._table}{where}") if self.exists else []
        return [Link(*row) for row in rows]

    def mirror_cursors(self) -> set[str]:
        """The states that the mirrors are in now."""
        return {link.start for link in self.links() if not link.end}

    def store(self, kind: str, select: str) -> tuple[str, int]:
        """Keep rows for a link. Returns their table's name, which is never used again, and their number."""
        name = f"{kind}_{os.urandom(12).hex()}"
        if not self.is_atomic:
            self._insert(_unclaimed(name))
        self._warehouse.create_table(relation := self.relation(name), select)
        return name, self._warehouse.count_rows([relation])[relation]

    def keep_for_a_run(self, select: str) -> Relation:
        self._insert(_unclaimed(name := f"old_{os.urandom(12).hex()}"))
        self._warehouse.create_table(relation := self.relation(name), select)
        return relation

    def relation(self, table: str) -> Relation:
        return self._warehouse.state_relation(table)

    def add(self, link: Link) -> None:
        self._insert(link)
        if link.table and not self.is_atomic:
            self._forget([_unclaimed(link.table)])

    def move(self, mirror: Link, moved: Link) -> None:
        """Of two transactions that move one mirror, the warehouse lets only one commit."""
        self._forget([mirror])
        self.add(moved)

    def discard(self, links: Sequence[Link]) -> None:
        """With their tables. Call it inside a transaction, if that `is_atomic`."""
        for link in links:
            for table in {link.table, link.blocks} - {""}:
                self._warehouse.drop_table(self.relation(table))
        self._forget(links)

    def _insert(self, link: Link) -> None:
        values = (str(value) if isinstance(value, int) else self._dialect.literal(value) for value in astuple(link))
        self._warehouse.add_rows(self._relation, f"VALUES ({', '.join(values)})")

    def _forget(self, links: Sequence[Link]) -> None:
        if links:
            named = ", ".join(self._dialect.literal(f"{link.start}>{link.end}") for link in links)
            self._warehouse.delete_rows(self._relation, f"start_at || '>' || end_at IN ({named})")
