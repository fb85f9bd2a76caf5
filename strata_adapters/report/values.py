"""A warehouse's values as JSON and as text, with no digit lost."""

from __future__ import annotations

import json
import math
from base64 import b64encode
from collections.abc import Mapping, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

from strata_adapters.tables import Column

_BYTES = (bytes, bytearray, memoryview)
_NESTED = (list, tuple, Mapping)


def columns_json(columns: Sequence[Column]) -> list[dict[str, str]]:
    return [{"name": column.name, "type": str(column.type)} for column in columns]


def json_text(value: Any) -> str:
    """Strict JSON. The `json` module would round a decimal, and write a NaN that other parsers refuse."""
    if value is None:
        return "null"
    if isinstance(value, str):
        return json.dumps(value)
    if isinstance(value, int) or (isinstance(value, float | Decimal) and _is_finite(value)):
        return plain_text(value)
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{json.dumps(plain_text(key))}: {json_text(v)}" for key, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(json_text, value)) + "]"
    return json.dumps(plain_text(value))


def plain_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float | Decimal):
        if not _is_finite(value):
            return "NaN" if value != value else "Infinity" if value > 0 else "-Infinity"
        return repr(value) if isinstance(value, float) else _digits(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return str(value) if value >= timedelta() else f"-({-value})"
    if isinstance(value, _BYTES):
        return b64encode(value).decode()
    return json_text(value) if value is None or isinstance(value, _NESTED) else str(value)


def _is_finite(number: float | Decimal) -> bool:
    return number.is_finite() if isinstance(number, Decimal) else math.isfinite(number)


def _digits(number: Decimal) -> str:
    """With no exponent, unless it is a huge one out of a JSON value."""
    return format(number, "f") if abs(number.adjusted()) < 100 else str(number)
