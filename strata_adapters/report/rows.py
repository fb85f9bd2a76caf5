"""A query's result as a table, CSV or JSON, a piece at a time."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len

from strata_adapters.planning.reasons import counted
from strata_adapters.report.printable import printable
from strata_adapters.report.values import columns_json, json_text, plain_text
from strata_adapters.tables import Kind

if TYPE_CHECKING:
    from strata_adapters.commands.query.results import QueryResult, Read

_NUMBERS = (Kind.INTEGER, Kind.FLOAT, Kind.DECIMAL)
_ROWS_MEASURED = 1000
_WIDEST = 60
_NEEDS_QUOTES = re.compile(r'[",\r\n]')
# What a spreadsheet would run. A number with a sign is harmless.
_FORMULA = re.compile(r"\s*(?:[=@]|[+-](?![\d.,]*\Z))")
_BREAKS = str.maketrans({"\n": "\\n", "\t": "\\t"})


def as_json(result: QueryResult) -> Iterator[str]:
    yield f'{{"columns": {json.dumps(columns_json(result.columns))}, "rows": ['
    for number, row in enumerate(result.rows):
        yield (", " if number else "") + json_text(tuple(row))
    yield f'], "reads": {json.dumps(list(map(read_json, result.reads)))}, "warnings": {json.dumps(result.warnings)}}}\n'


def read_json(read: Read) -> dict[str, Any]:
    identity = (
        {"id": read.description.entry.id or None, **read.description.entry.labels.to_json()} if read.description else {}
    )
    told = read.status.to_json() if read.status else {"reasons": []}
    freshness = {key: told.get(key) for key in ("state", "age_seconds", "threshold_seconds", "reasons")}
    return {"name": read.name, "kind": read.kind, "coordinate": read.coordinate, **identity, **freshness}


def as_csv(result: QueryResult) -> Iterator[str]:
    for row in chain([[column.name for column in result.columns]], result.rows):
        yield ",".join(map(_csv_field, row)) + "\n"


def looks_like_formula(value: object) -> bool:
    return isinstance(value, str) and _FORMULA.match(value) is not None


def _csv_field(value: object) -> str:
    """NULL is nothing and empty text is "", which the `csv` module cannot tell apart before Python 3.12."""
    if value is None:
        return ""
    text = plain_text(value)
    return '"' + text.replace('"', '""') + '"' if not text or _NEEDS_QUOTES.search(text) else text


def as_table(result: QueryResult) -> Iterator[str]:
    right = [column.type.kind in _NUMBERS for column in result.columns]
    lines = 0
    for line in table([column.name for column in result.columns], result.rows, right):
        lines += 1
        yield line + "\n"
    yield f"({counted(lines - 2, 'row')})\n"


def table(header: Sequence[str], rows: Iterable[Sequence[Any]], right: Sequence[bool]) -> Iterator[str]:
    """The header, a rule, and a line for each row. The first rows set the widths; a longer value is never cut."""
    cells = (list(map(_cell, row)) for row in chain([header], rows))
    first = list(islice(cells, _ROWS_MEASURED))
    widths = [min(_WIDEST, max(map(cell_len, column))) for column in zip(*first, strict=True)]
    first.insert(1, ["-" * width for width in widths])
    for row in chain(first, cells):
        yield "  ".join(map(_padded, row, widths, right)).rstrip(" ")


def _cell(value: object) -> str:
    return "NULL" if value is None else printable(plain_text(value)).translate(_BREAKS)


def _padded(text: str, width: int, right: bool) -> str:
    gap = " " * (width - cell_len(text))
    return gap + text if right else text + gap


FORMATS = {"table": as_table, "csv": as_csv, "json": as_json}
