"""A query's rows: a batch at a time from an engine that streams, and all at once from any other."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import date, datetime
from decimal import Decimal
from itertools import islice
from typing import Any

from strata_adapters.dialect import Dialect
from strata_adapters.tables import TEMPORAL, Column, DataType, Kind
from strata_adapters.warehouse import Row, Warehouse

_BATCH = 2000
_POLL_SECONDS = 0.05
_HOLDS_TIME = re.compile(r"\b(DATE|TIME\w*|INTERVAL)\b")
_NESTED = re.compile(r"^(STRUCT|MAP|UNION)\(|\]$")
_BEYOND_PYTHON = re.compile(r"\.\d{7}|BC")

Decoder = Callable[[str], Any]


def fetch(engine: Warehouse, sql: str, columns: Sequence[Column]) -> Generator[Row, None, None]:
    if engine.files is None:
        yield from engine.execute(sql)
        return
    names = [f"c{number}" for number in range(len(columns))]
    carried = [_carry(name, column.type, engine.dialect) for name, column in zip(names, columns, strict=True)]
    decoders = [(at, decode) for at, (_, decode) in enumerate(carried) if decode]
    listed = ", ".join(value for value, _ in carried)
    rows = engine.files.stream(f"SELECT {listed} FROM (\n{sql}\n) AS strata_q ({', '.join(names)})")
    # On another thread, so that this one hears Ctrl-C while the engine works.
    with ThreadPoolExecutor(1) as worker:
        while True:
            coming = worker.submit(list, islice(rows, _BATCH))
            try:
                while wait([coming], _POLL_SECONDS).not_done:
                    pass
            except BaseException:
                while wait([coming], _POLL_SECONDS).not_done:
                    engine.cancel()
                raise
            if not (batch := coming.result()):
                return
            yield from (_decoded(row, decoders) for row in batch) if decoders else batch


def _carry(name: str, data_type: DataType, dialect: Dialect) -> tuple[str, Decoder | None]:
    """Times travel as text: a driver turns a month into 30 days and infinity into a date, and drops nanoseconds."""
    if data_type.kind is Kind.JSON:
        return name, _json
    if data_type.kind in TEMPORAL:
        return dialect.to_text(name, data_type), _date if data_type.kind is Kind.DATE else _instant
    if not _HOLDS_TIME.search(data_type.native):
        return name, None
    if _NESTED.search(data_type.native):
        return dialect.cast(name, DataType(Kind.JSON)), _json
    return dialect.cast(name, DataType(Kind.STRING)), None


def _decoded(row: Row, decoders: Sequence[tuple[int, Decoder]]) -> Row:
    values = list(row)
    for at, decode in decoders:
        if values[at] is not None:
            values[at] = decode(values[at])
    return tuple(values)


def _json(text: str) -> object:
    try:
        return json.loads(text, parse_float=Decimal)
    except (ValueError, RecursionError):
        return text


def _date(text: str) -> date | str:
    try:
        return date.fromisoformat(text)
    except ValueError:
        return text


def _instant(text: str) -> datetime | str:
    """What Python cannot hold stays text."""
    try:
        if not _BEYOND_PYTHON.search(text):
            return datetime.fromisoformat(text)
    except ValueError:
        pass
    return re.sub(r"(?<=\d) (?=\d)", "T", text)
