"""A data file's column metrics, from the statistics that DuckDB returns as it writes. No file is read again."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any

from pyiceberg import types as ice
from pyiceberg.conversions import to_bytes
from pyiceberg.schema import Schema
from pyiceberg.utils.datetime import date_str_to_days, datetime_to_micros
from pyiceberg.utils.truncate import truncate_upper_bound_text_string

from strata_adapters.errors import WarehouseError
from strata_duckdb.dialect import DIALECT

_TEXT_BOUND = 32


def metrics(schema: Schema, rows: int, statistics: Mapping[str, Mapping[str, str]]) -> dict[str, Any]:
    """The arguments of a DataFile. Nested columns get none, and a bound that cannot be trusted is left out."""
    names = ("column_sizes", "value_counts", "null_value_counts", "nan_value_counts", "lower_bounds", "upper_bounds")
    found: dict[str, dict[int, Any]] = {name: {} for name in names}
    for field in schema.fields:
        column = statistics.get(DIALECT.quote(field.name), {})
        if field.required and int(column.get("null_count", 0)):
            raise WarehouseError(f"the table requires a value in the column {field.name}, and a row has none")
        if not isinstance(field.field_type, ice.PrimitiveType):
            continue
        found["value_counts"][field.field_id] = rows
        for name, source in [
            ("column_sizes", "column_size_bytes"),
            ("null_value_counts", "null_count"),
            ("nan_value_counts", "nan_count"),
        ]:
            if source in column:
                found[name][field.field_id] = int(column[source])
        if column.get("has_nan") != "true" and (bounds := _bounds(field.field_type, column)):
            found["lower_bounds"][field.field_id] = to_bytes(field.field_type, bounds[0])
            found["upper_bounds"][field.field_id] = to_bytes(field.field_type, bounds[1])
    return found


def _bounds(stored: ice.IcebergType, column: Mapping[str, str]) -> tuple[Any, Any] | None:
    if column.get("min_is_exact") != "true" or column.get("max_is_exact") != "true":
        return None
    low, high = column["min"], column["max"]
    try:
        if isinstance(stored, ice.StringType):
            above = truncate_upper_bound_text_string(high, _TEXT_BOUND)
            return None if above is None else (low[:_TEXT_BOUND].encode().decode(), above.encode().decode())
        if isinstance(stored, ice.FloatType | ice.DoubleType):
            # Iceberg puts -0.0 before 0.0, and DuckDB takes them for equal.
            return float(low) or -0.0, float(high) or 0.0
        return _value(stored, low), _value(stored, high)
    except ValueError:
        return None  # such as an infinite date


def _value(stored: ice.IcebergType, text: str) -> Any:
    if isinstance(stored, ice.IntegerType | ice.LongType):
        return int(text)
    if isinstance(stored, ice.DecimalType):
        return Decimal(text)
    if isinstance(stored, ice.BooleanType):
        return text in ("1", "true")
    if isinstance(stored, ice.DateType):
        return date_str_to_days(text)
    if isinstance(stored, ice.TimestampType | ice.TimestamptzType):
        return datetime_to_micros(datetime.fromisoformat(text))
    raise ValueError(f"no bounds are kept for {stored}")
