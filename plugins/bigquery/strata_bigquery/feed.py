"""A table's change history: https://docs.cloud.google.com/bigquery/docs/reference/standard-sql/time-series-functions"""

from __future__ import annotations

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from strata_adapters.errors import WarehouseError
from strata_adapters.warehouse import Feed, Row

# In microseconds. One call covers a day at most, and history goes back a week at most.
_DAY = 86_400_000_000
_WEEK = 7 * _DAY


class BigQueryFeed(Feed):
    """A position is a moment on BigQuery's clock. Time travel includes that moment, and the end of CHANGES does not."""

    def __init__(self, execute: Callable[[str], list[Row]], table: str, created: str) -> None:
        self._table = table
        self.origin = created
        [(now,)] = execute("SELECT UNIX_MICROS(CURRENT_TIMESTAMP()) AS now")
        self.position = str(now)
        # No metadata says whether the table keeps its history, but this is refused unless it does.
        execute(f"SELECT COUNT(*) AS n FROM ({self.changes(str(now - 1), '1 AS one')}) AS strata_c")

    def pinned(self) -> str:
        return f"{self._table} FOR SYSTEM_TIME AS OF {_moment(int(self.position))}"

    def changes(self, since: str, listed: str) -> str:
        first, end = int(since) + 1, int(self.position) + 1
        if not 0 < end - first <= _WEEK:
            raise WarehouseError("BigQuery keeps the history of a table for seven days at most")
        return " UNION ALL ".join(
            f"SELECT {listed}, IF(_CHANGE_TYPE = 'DELETE', -1, 1) AS strata_weight"
            f" FROM CHANGES(TABLE {self._table}, {_moment(start)}, {_moment(min(start + _DAY, end))})"
            for start in range(first, end, _DAY)
        )


def _moment(microseconds: int) -> str:
    return f"TIMESTAMP '{datetime.fromtimestamp(0, UTC) + timedelta(microseconds=microseconds)}'"
