"""Delta's change data feed: https://docs.delta.io/delta-change-data-feed"""

from __future__ import annotations

from collections.abc import Callable

from strata_adapters.dialect import Dialect
from strata_adapters.tables import Relation
from strata_adapters.warehouse import Feed, Row


class DeltaFeed(Feed):
    """A position is a version of the table. Delta itself refuses to read across a change of its columns."""

    def __init__(self, execute: Callable[[str], list[Row]], dialect: Dialect, table: Relation, marker: str) -> None:
        self._table = dialect.relation(table)
        self._named = dialect.literal(self._table)
        self.origin, _, self.position = marker.rpartition("/")
        execute(f"{self.changes(str(int(self.position) - 1), '1 AS one')} LIMIT 0")  # it is refused if there is no feed

    def pinned(self) -> str:
        return f"{self._table} VERSION AS OF {self.position}"

    def changes(self, since: str, listed: str) -> str:
        weight = "CASE WHEN _change_type IN ('insert', 'update_postimage') THEN 1 ELSE -1 END AS strata_weight"
        return f"SELECT {listed}, {weight} FROM table_changes({self._named}, {int(since) + 1}, {self.position})"
