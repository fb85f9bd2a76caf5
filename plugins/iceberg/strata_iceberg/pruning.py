"""Which files may hold which partitions, told from manifests alone. When in doubt, a file may.

Sets of files are integers with a bit for each file. Values are compared as Iceberg stores them: dates as days,
instants as microseconds, text as bytes.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import accumulate
from operator import xor
from typing import Any, cast

from pyiceberg import types as ice
from pyiceberg.conversions import from_bytes
from pyiceberg.manifest import DataFile
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.utils.datetime import datetime_to_micros as micros

from strata_adapters.partitioning import PartitionKey, Slice
from strata_adapters.tables import Kind
from strata_duckdb.dialect import DIALECT
from strata_iceberg.column_types import to_column
from strata_iceberg.contents import LiveFile
from strata_iceberg.data_files import marks_of
from strata_iceberg.layouts import key_mark, over, value_mark
from strata_iceberg.scratch import Scratch
from strata_iceberg.shapes import TIME_UNITS, Shape, is_utc, shape_of

#: The least and the greatest value.
_Range = tuple[Any, Any]
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_LENGTHS = {"hour": timedelta(hours=1), "day": timedelta(days=1), "week": timedelta(weeks=1)}
_EPOCH = datetime(1970, 1, 1)
_DAY = 86_400_000_000
# No text in UTF-8 has this byte, so it sorts after all that start with what it follows.
_AFTER_ALL = b"\xff"


def files_holding(
    metadata: TableMetadata,
    live: Mapping[str, LiveFile],
    keys: Sequence[PartitionKey],
    slices: Collection[Slice],
    scratch: Scratch,
) -> list[str]:
    schema, files = metadata.schema(), [file.data for file in live.values()]
    everything = (1 << len(files)) - 1
    holders: list[dict[str | None, int]] = []
    for position, key in enumerate(over([to_column(field) for field in schema.fields], keys)):
        values = {value for part in slices if (value := part[position]) is None or isinstance(value, str)}
        found = _by_marks(files, key, values, key_mark(key.expression, schema, scratch.timezone), scratch)
        if shape := shape_of(key):
            field = next(each for each in schema.fields if each.name == shape.column.name)
            for value, mask in _by_ranges(files, metadata.specs(), field, shape, values, scratch.timezone).items():
                found[value] = found.get(value, everything) & mask
        holders.append(found)
    chosen = 0
    for part in slices:
        mask = everything
        for value, found in zip(part, holders, strict=True):
            if value is None or isinstance(value, str):
                mask &= found.get(value, everything)
        chosen |= mask
    return [name for number, name in enumerate(live) if chosen >> number & 1]


def _by_marks(
    files: Sequence[DataFile], key: PartitionKey, values: Collection[str | None], mark: str, scratch: Scratch
) -> dict[str | None, int]:
    """Strata names a file after the one value that it holds of a key that no transform fits."""
    marked: dict[str | None, int] = {}
    for number, file in enumerate(files):
        value = marks_of(file.file_path).get(mark)
        marked[value] = marked.get(value, 0) | 1 << number
    unmarked = marked.pop(None, 0)
    if not marked or not values:
        return {}
    # One value has many spellings, and the mark is that of the engine's own.
    columns = ", ".join(f"CAST(NULL AS {each.type.native}) AS {DIALECT.quote(each.name)}" for each in key.columns)
    [typed] = scratch.engine.typed_keys([key.expression], f"SELECT {columns}", key.columns)
    if not typed.type.is_exact:
        return {}
    respelt = DIALECT.to_text(f"TRY_CAST(t AS {typed.type.native})", typed.type)
    texts = f"CAST({DIALECT.literals(value for value in values if value is not None)} AS VARCHAR[])"
    rows = scratch.engine.execute(f"SELECT t, {respelt} FROM unnest({texts}) AS given(t)")
    spellings = {None: None, **{given: own for given, own in rows if own is not None}}
    return {given: unmarked | marked.get(value_mark(own), 0) for given, own in spellings.items()}


def _by_ranges(
    files: Sequence[DataFile],
    specs: Mapping[int, PartitionSpec],
    field: ice.NestedField,
    shape: Shape,
    values: Collection[str | None],
    timezone: str,
) -> dict[str | None, int]:
    ranges = {value: found for value in values if value is not None and (found := _range_of(value, shape, timezone))}
    ordered = sorted(ranges, key=ranges.__getitem__)
    lows = [ranges[value][0] for value in ordered]
    highs = list(accumulate((ranges[value][1] for value in ordered), max))
    # A file's bit is switched on at the first value that it may hold, and off after the last.
    switches, with_null = [0] * (len(ordered) + 1), 0
    for number, file in enumerate(files):
        bounds, may_have_null, may_have_values = _known_of(file, specs[file.spec_id], field)
        first = max((bisect_left(highs, low) for low, _ in bounds), default=0)
        end = min((bisect_right(lows, high) for _, high in bounds), default=len(ordered))
        if may_have_values and first < end:
            switches[first] ^= 1 << number
            switches[end] ^= 1 << number
        # The year of an infinite date is NULL.
        with_null |= (may_have_null or (shape.function == "year" and not _is_finite(bounds, field))) << number
    return {None: with_null, **dict(zip(ordered, accumulate(switches, xor), strict=False))}


def _is_finite(bounds: Sequence[_Range], field: ice.NestedField) -> bool:
    limit = 2**31 - 1 if isinstance(field.field_type, ice.DateType) else 2**63 - 1
    return any(-limit < low and high < limit for low, high in bounds)


def _known_of(file: DataFile, spec: PartitionSpec, field: ice.NestedField) -> tuple[list[_Range], bool, bool]:
    """Ranges that each hold all of the column's values; whether it may have NULL; and whether anything else."""
    nulls = (file.null_value_counts or {}).get(field.field_id)
    may_have_null, may_have_values = nulls != 0, nulls != file.record_count
    bounds = []
    low, high = ((each or {}).get(field.field_id) for each in (file.lower_bounds, file.upper_bounds))
    if low is not None and high is not None:
        is_text = isinstance(field.field_type, ice.StringType)
        bounds.append((low, high) if is_text else (_decoded(low, field), _decoded(high, field)))
    for position, part in enumerate(spec.fields):
        transform = str(part.transform).partition("[")[0]
        if part.source_id != field.field_id or transform not in ("identity", "truncate", *TIME_UNITS):
            continue
        value = file.partition[position]
        if value is None:
            return [], True, False
        may_have_null = False
        if isinstance(value, str):
            bounds.append((value.encode(), value.encode() + (_AFTER_ALL if transform == "truncate" else b"")))
        elif transform == "identity":
            bounds.append((value, value))
        elif transform in TIME_UNITS and (period := _numbered_period(value, transform, field)):
            bounds.append(period)
    return bounds, may_have_null, may_have_values


def _decoded(bound: bytes, field: ice.NestedField) -> Any:
    # A column that was widened keeps the short bounds of its old files.
    if isinstance(field.field_type, ice.LongType):
        return int.from_bytes(bound, "little", signed=True)
    return from_bytes(cast(ice.PrimitiveType, field.field_type), bound)


def _numbered_period(number: int, unit: str, field: ice.NestedField) -> _Range | None:
    try:
        start = _later(_EPOCH, unit, number)
        return _stored(start, _later(start, unit), isinstance(field.field_type, ice.DateType))
    except (ValueError, OverflowError):
        return None


def _range_of(text: str, shape: Shape, timezone: str) -> _Range | None:
    """The values of the column for which the key is `text`; None if that cannot be told."""
    data_type = shape.column.type
    kind = data_type.kind
    if data_type.native.endswith("_NS"):
        return None
    if kind is Kind.STRING:
        return text.encode(), text.encode() + (_AFTER_ALL if shape.function == "truncate" else b"")
    if kind is Kind.BOOL:
        return {"true": (True, True), "false": (False, False)}.get(text.lower())
    try:
        if kind in (Kind.INTEGER, Kind.DECIMAL):
            return (Decimal(text), Decimal(text)) if Decimal(text).is_finite() else None
        start = datetime(int(text), 1, 1) if shape.function == "year" and text.isdecimal() else None
        start = start or datetime.fromisoformat(text)
        if kind is Kind.TIMESTAMPTZ:
            return _instants(start, shape.function, timezone)
        if start.tzinfo:
            return None
        if shape.function == "identity":
            return ((start - _EPOCH).days,) * 2 if kind is Kind.DATE else (micros(start),) * 2
        return _stored(start, _later(start, shape.function), kind is Kind.DATE)
    except (ValueError, ArithmeticError, LookupError):
        return None  # such as 'infinity', or a year before 1


def _instants(start: datetime, function: str, timezone: str) -> _Range | None:
    if function == "identity":
        return (micros(start),) * 2 if start.tzinfo else None
    start = start.astimezone(UTC).replace(tzinfo=None) if start.tzinfo and is_utc(timezone) else start
    start = start.replace(tzinfo=None)
    low, high = _stored(start, _later(start, function), is_date=False)
    if is_utc(timezone):
        return low, high
    # The engine has its own table of zones, which may differ from Python's. No zone is a day from UTC.
    return low - _DAY, high + _DAY


def _later(start: datetime, unit: str, times: int = 1) -> datetime:
    if unit in _LENGTHS:
        return start + _LENGTHS[unit] * times
    year, month = divmod(start.year * 12 + start.month - 1 + _MONTHS[unit] * times, 12)
    return start.replace(year=year, month=month + 1)


def _stored(start: datetime, end: datetime, is_date: bool) -> _Range:
    return ((start - _EPOCH).days, (end - _EPOCH).days - 1) if is_date else (micros(start), micros(end) - 1)
