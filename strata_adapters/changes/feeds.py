"""Reads a source's changes from the warehouse's own feed, so that the source is neither scanned nor copied."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

from strata_adapters.changes.inputs import Input, ModelInput, TableInput
from strata_adapters.changes.row_changes import WEIGHT, RowChange
from strata_adapters.dialect import listed_columns
from strata_adapters.errors import WarehouseError
from strata_adapters.receipts import digest
from strata_adapters.tables import typed_names
from strata_adapters.warehouse import Feed, Warehouse

_PREFIX = "feed "


@dataclass(frozen=True)
class FedTable:
    """A source at one position of its feed. `rows` is its row count there, which shows a feed that has gaps."""

    warehouse: Warehouse
    feed: Feed
    listed: str
    #: Each of its cursors starts with it.
    shape: str
    rows: int

    @classmethod
    def open(cls, warehouse: Warehouse, source: Input) -> FedTable | None:
        if isinstance(source, TableInput) and not isinstance(source, ModelInput):
            with suppress(WarehouseError):  # the feed is off, or is not for this role to read
                if feed := source.feed():
                    [(rows,)] = warehouse.execute(f"SELECT COUNT(*) AS n FROM {feed.pinned()}")
                    shape = digest([feed.origin, typed_names(source.columns)])
                    listed = listed_columns(warehouse.dialect, source.columns)
                    return cls(warehouse, feed, listed, f"{_PREFIX}{shape} ", int(rows))
        return None

    @property
    def cursor(self) -> str:
        return self.shape + self.feed.position

    @property
    def table(self) -> str:
        return f"(SELECT {self.listed} FROM {self.feed.pinned()})"

    def since(self, cursor: str) -> RowChange | None:
        """None if the cursor is of another table, or older than the feed."""
        if cursor == self.cursor:
            nothing = f"(SELECT {self.listed}, 1 AS {WEIGHT} FROM {self.feed.pinned()} WHERE 1 = 0)"
            return RowChange(nothing, self.listed, 0)
        with suppress(WarehouseError):
            if cursor.startswith(self.shape):
                table = f"({self.feed.changes(cursor.removeprefix(self.shape), self.listed)})"
                [(count,)] = self.warehouse.execute(f"SELECT COUNT(*) AS n FROM {table} AS strata_c")
                return RowChange(table, self.listed, int(count))
        return None


def is_of_a_feed(cursor: str) -> bool:
    return cursor.startswith(_PREFIX)
