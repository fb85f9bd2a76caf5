"""The changes between two snapshots of an Iceberg table, as Iceberg's own procedure lists them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from strata_adapters.dialect import Dialect
from strata_adapters.errors import WarehouseError
from strata_adapters.receipts import digest
from strata_adapters.tables import Relation
from strata_adapters.warehouse import Feed, Row


class IcebergFeed(Feed):
    """A position is a snapshot. Iceberg refuses one that is no ancestor of the present one, and delete files."""

    def __init__(self, execute: Callable[[str], list[Row]], dialect: Dialect, table: Relation) -> None:
        self._execute = execute
        self._dialect = dialect
        self._relation = table
        self._table = dialect.relation(table)
        last, *before = execute(
            f"SELECT latest_snapshot_id, latest_schema_id FROM {self._table}.metadata_log_entries"
            " ORDER BY `timestamp` DESC, file DESC LIMIT 2"
        )
        current = execute(f"SELECT snapshot_id FROM {self._table}.refs WHERE name = 'main'")
        # A snapshot is read with the columns that it was written with, which a later ALTER TABLE may have changed.
        if [last[0]] != [row[0] for row in current] or last[0] in [row[0] for row in before]:
            raise WarehouseError("the table's last commit wrote no snapshot")
        self.position, self.origin = str(last[0]), str(last[1])

    def pinned(self) -> str:
        return f"{self._table} VERSION AS OF {self.position}"

    def changes(self, since: str, listed: str) -> str:
        quote, literal = self._dialect.quote, self._dialect.literal
        view = f"strata_changes_{digest([self._table, since, self.position])}"
        self._execute(
            f"CALL {quote(str(self._relation.catalog))}.system.create_changelog_view("
            f"table => {literal(self._dialect.relation(replace(self._relation, catalog=None)))},"
            f" options => map('start-snapshot-id', {literal(since)}, 'end-snapshot-id', {literal(self.position)}),"
            f" changelog_view => {literal(view)})"
        )
        return f"SELECT {listed}, CASE _change_type WHEN 'INSERT' THEN 1 ELSE -1 END AS strata_weight FROM {view}"
