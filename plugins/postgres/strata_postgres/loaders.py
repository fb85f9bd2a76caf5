"""How values come out of PostgreSQL, where the driver would refuse or change them."""

from __future__ import annotations

import json
from decimal import Decimal
from typing import Any

from psycopg import Connection, DataError
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.types import datetime as times
from psycopg.types.json import set_json_loads
from psycopg.types.string import TextLoader


def _or_text(loader: type[Loader]) -> type[Loader]:
    class OrText(loader):  # type: ignore[misc, valid-type]
        def load(self, data: Buffer) -> Any:
            try:
                return super().load(data)
            except DataError:  # infinity, a year BC or after 9999, or 24:00
                return bytes(data).decode()

    return OrText


_LOADERS: dict[str, type[Loader]] = {
    "date": _or_text(times.DateLoader),
    "time": _or_text(times.TimeLoader),
    "timetz": _or_text(times.TimetzLoader),
    "timestamp": _or_text(times.TimestampLoader),
    "timestamptz": _or_text(times.TimestamptzLoader),
    # The driver takes a month for 30 days.
    "interval": TextLoader,
}


def keep_values(connection: Connection[Any]) -> None:
    """What Python cannot hold stays text, and a number in JSON keeps its digits."""
    for name, loader in _LOADERS.items():
        connection.adapters.register_loader(name, loader)
    set_json_loads(_loads, connection)


def _loads(text: str | bytes) -> Any:
    return json.loads(text, parse_float=Decimal)
