"""A query's rows as bytes, within the limits."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]

from strata_adapters.commands.query.fetching import fetch
from strata_adapters.report.values import json_text, plain_text
from strata_adapters.server.limits import Limits
from strata_adapters.tables import Column, Kind
from strata_adapters.warehouse import Warehouse

#: So that a column has its type even where it has no value.
_ARROW_TYPES = {
    Kind.INTEGER: pa.int64(),
    Kind.FLOAT: pa.float64(),
    Kind.STRING: pa.string(),
    Kind.BOOL: pa.bool_(),
    Kind.DATE: pa.date32(),
    Kind.TIMESTAMP: pa.timestamp("us"),
    Kind.TIMESTAMPTZ: pa.timestamp("us", "UTC"),
}


def as_json(engine: Warehouse, sql: str, columns: Sequence[Column], limits: Limits) -> bytes:
    texts, size = [], 0
    with closing(fetch(engine, sql, columns)) as rows:
        for row in rows:
            texts.append(json_text(tuple(row)).encode())
            size += len(texts[-1]) + 2
            limits.check_result(len(texts), size)
    return b"[%s]" % b", ".join(texts)


def as_arrow(engine: Warehouse, sql: str, columns: Sequence[Column], limits: Limits) -> bytes:
    batches, rows, size = [], 0, 0
    for batch in engine.arrow(sql) or [_from_rows(engine, sql, columns)]:
        rows, size = rows + batch.num_rows, size + batch.nbytes
        limits.check_result(rows, size)
        batches.append(batch)
    return _stream(batches[0].schema, [batch for batch in batches if batch.num_rows])


def with_metadata(stream: bytes, metadata: dict[str, str]) -> bytes:
    reader = pa.ipc.open_stream(stream)
    return _stream(reader.schema.with_metadata(metadata), reader)


def _stream(schema: Any, batches: Any) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
    return bytes(sink.getvalue())


def _from_rows(engine: Warehouse, sql: str, columns: Sequence[Column]) -> Any:
    rows = list(fetch(engine, sql, columns))
    arrays = [_array([row[at] for row in rows], column) for at, column in enumerate(columns)]
    return pa.RecordBatch.from_arrays(arrays, [column.name for column in columns])


def _array(values: Sequence[Any], column: Column) -> Any:
    try:
        return pa.array(values, _ARROW_TYPES.get(column.type.kind))
    except (pa.ArrowException, OverflowError, TypeError):
        return pa.array([None if value is None else plain_text(value) for value in values], pa.string())
