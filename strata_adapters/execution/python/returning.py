"""In a model's process: turns what `model` returned into one Parquet file, a batch at a time."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]

from strata_adapters.errors import ModelError
from strata_adapters.execution.python.messages import RESULT, Returned

_FORMS = "Return an Arrow table, a pandas or Polars frame, a dict of columns or a list of dicts, or yield several."
_ROWS_PER_GROUP = 65_536
_MOST_DIGITS = 38
_REFUSED = (pa.ArrowException, TypeError, ValueError, OverflowError)


def write_result(result: object, folder: Path) -> Returned:
    """Batches wait on disk, since a later one may be the first to show a column's type, or need a wider one."""
    parts: list[tuple[Path, Any]] = []
    for schema, tables in groupby(map(_storable_table, _tables(result)), lambda table: table.schema):
        parts.append((folder / f"part{len(parts)}.arrow", schema))
        with pa.ipc.new_stream(str(parts[-1][0]), schema) as writer:
            for table in tables:
                writer.write_table(table, _ROWS_PER_GROUP)
    if not parts:
        return Returned([], [])
    common = _common([schema for _, schema in parts])
    untyped = [field.name for field in common if pa.types.is_null(field.type)]
    types = [pa.string() if field.name in untyped else field.type for field in common]
    stored = pa.schema((f"c{number}", kind) for number, kind in enumerate(types))
    with pq.ParquetWriter(folder / RESULT, stored) as writer:
        for path, _ in parts:
            with pa.OSFile(str(path)) as file:
                for batch in pa.ipc.open_stream(file):
                    columns = [_cast(batch[name], kind, name) for name, kind in zip(common.names, types, strict=True)]
                    writer.write_batch(pa.record_batch(columns, schema=stored))
            path.unlink()
    return Returned(common.names, untyped)


def _tables(result: Any) -> Iterator[Any]:
    pandas = sys.modules.get("pandas")
    is_frame = pandas is not None and isinstance(result, pandas.DataFrame)
    is_list = isinstance(result, list | tuple)
    if is_frame or isinstance(result, Mapping | pa.Table | pa.RecordBatch) or (is_list and _are_rows(result)):
        yield _table(result, is_frame=is_frame)
    elif hasattr(result, "__arrow_c_stream__"):
        reader = result if isinstance(result, pa.RecordBatchReader) else pa.RecordBatchReader.from_stream(result)
        yield reader.schema.empty_table()
        yield from (pa.table(batch) for batch in reader)
    elif is_list or isinstance(result, Iterator):
        for each in result:
            yield from _tables(each)
    else:
        raise ModelError(f"model() gave {'None' if result is None else type(result).__name__}, not rows", hint=_FORMS)


def _are_rows(items: Sequence[object]) -> bool:
    return bool(items) and all(isinstance(each, Mapping) for each in items)


def _table(rows: Any, *, is_frame: bool) -> Any:
    try:
        if is_frame:
            # A named index, as groupby leaves, holds data. Any other only numbers the rows.
            named = [name for name in rows.index.names if name is not None and name not in rows.columns]
            return pa.Table.from_pandas(rows.reset_index(named) if named else rows, preserve_index=False)
        if isinstance(rows, list | tuple):
            rows = {name: [row.get(name) for row in rows] for name in dict.fromkeys(k for row in rows for k in row)}
        # Arrow would take a text for a column of letters.
        if isinstance(rows, Mapping) and any(isinstance(column, str | bytes) for column in rows.values()):
            raise TypeError("a dict must have a list of values for each column")
        return pa.table(dict(rows) if isinstance(rows, Mapping) else rows)
    except _REFUSED as error:
        problem, cause = "Arrow cannot take what model() gave", "; ".join(map(str, error.args))
        raise ModelError(f"{problem}: {cause}", hint=_FORMS, outline=problem) from None


def _storable_table(table: Any) -> Any:
    names = table.column_names
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise ModelError(f"the result has two columns named '{twice}'", hint="Rename one.")
    pairs = zip(table.columns, names, strict=True)
    return pa.table([_cast(column, _storable(column.type, name), name) for column, name in pairs], names)


def _storable(kind: Any, name: str) -> Any:
    """The type that holds the same values, and that Parquet and the warehouses know."""
    types = pa.types
    if types.is_dictionary(kind):
        return _storable(kind.value_type, name)
    if types.is_null(kind) or types.is_boolean(kind):
        return kind
    if types.is_integer(kind):
        return pa.decimal128(20, 0) if types.is_uint64(kind) else pa.int64()
    if types.is_floating(kind):
        return pa.float64()
    if types.is_decimal(kind) and kind.precision <= _MOST_DIGITS and 0 <= kind.scale <= kind.precision:
        return pa.decimal128(kind.precision, kind.scale)
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        return pa.large_string()
    if types.is_date(kind):
        return pa.date32()
    if types.is_timestamp(kind):
        return pa.timestamp("us", "UTC" if kind.tz else None)
    if types.is_time(kind):
        return pa.time64("us")
    if kind in (pa.binary(), pa.large_binary(), pa.binary_view()) or types.is_fixed_size_binary(kind):
        return pa.large_binary()
    if types.is_map(kind):
        return pa.map_(_storable(kind.key_type, name), _storable(kind.item_type, name))
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        return pa.large_list(_storable(kind.value_type, name))
    if types.is_struct(kind) and kind.num_fields:
        return pa.struct([(field.name, _storable(field.type, name)) for field in kind])
    hint = f"Return it as text, or as a number of at most {_MOST_DIGITS} digits."
    raise ModelError(f"the result's column '{name}' is {kind}, which cannot be stored", hint=hint)


def _cast(column: Any, kind: Any, name: str) -> Any:
    try:
        if pa.types.is_dictionary(column.type):  # Arrow cannot look values up among string views, which Polars gives
            column = column.cast(pa.dictionary(column.type.index_type, kind))
        return column if column.type == kind else column.cast(kind)
    except _REFUSED as error:
        problem = "a column of the result cannot be stored exactly"
        message = f"the result's column '{name}' cannot be stored exactly: {error}"
        raise ModelError(message, hint="Round or cast it in the code.", outline=problem) from None


def _common(schemas: Sequence[Any]) -> Any:
    if other := next((each for each in schemas if set(each.names) != set(schemas[0].names)), None):
        odd = min(set(other.names) ^ set(schemas[0].names))
        raise ModelError(f"only some batches of the result have the column '{odd}'", hint="Give each the same columns.")
    try:
        common = pa.unify_schemas(schemas, promote_options="permissive")
    except _REFUSED as error:
        problem = "the batches of the result have types that do not agree"
        raise ModelError(f"{problem}: {error}", hint="Give each the same types.", outline=problem) from None
    if not common.names:
        raise ModelError("the result has no columns", hint="Return the columns even where there are no rows.")
    return pa.schema((field.name, _storable(field.type, field.name)) for field in common)
