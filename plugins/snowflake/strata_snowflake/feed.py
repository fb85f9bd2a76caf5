"""A table's change tracking: https://docs.snowflake.com/en/sql-reference/constructs/changes"""

from __future__ import annotations

from collections.abc import Callable

from strata_adapters.tables import DataType, Kind
from strata_adapters.warehouse import Feed, Row
from strata_snowflake.dialect import DIALECT

_INSTANT = DataType(Kind.TIMESTAMPTZ)


class SnowflakeFeed(Feed):
    """A position is a moment on Snowflake's clock, since a commit token is no time to travel to."""

    def __init__(self, execute: Callable[[str], list[Row]], table: str, marker: str) -> None:
        self._table = table
        self.origin = marker.rpartition("/")[0]
        [(self.position,)] = execute(f"SELECT {DIALECT.to_text('CURRENT_TIMESTAMP()', _INSTANT)} AS now")
        execute(f"{self.changes(self.position, '1 AS one')} LIMIT 0")  # it is refused unless changes are tracked

    def pinned(self) -> str:
        return f"{self._table} AT {_moment(self.position)}"

    def changes(self, since: str, listed: str) -> str:
        return (
            f"SELECT {listed}, CASE METADATA$ACTION WHEN 'INSERT' THEN 1 ELSE -1 END AS strata_weight"
            f" FROM {self._table} CHANGES (INFORMATION => DEFAULT) AT {_moment(since)} END {_moment(self.position)}"
        )


def _moment(position: str) -> str:
    return f"(TIMESTAMP => {DIALECT.from_text(position, _INSTANT)})"
