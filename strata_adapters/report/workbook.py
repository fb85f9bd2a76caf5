"""A query's result as an Excel workbook. Text stays text, and a value that Excel would change is written as text."""

from __future__ import annotations

import math
from datetime import date, datetime
from decimal import Decimal
from itertools import chain
from tempfile import TemporaryDirectory
from typing import IO, TYPE_CHECKING, Any

import xlsxwriter  # type: ignore[import-untyped]

from strata_adapters.errors import StrataError
from strata_adapters.report.values import plain_text

if TYPE_CHECKING:
    from strata_adapters.commands.query.results import QueryResult

_MOST_ROWS, _MOST_COLUMNS, _LONGEST_TEXT, _MOST_DIGITS = 1_048_576, 16_384, 32_767, 15
# Excel takes 1900 for a leap year, so programs disagree on the days before.
_FIRST_DAY = date(1900, 3, 1)
_FORMATS = {"text": "@", "date": "yyyy-mm-dd", "time": "yyyy-mm-dd hh:mm:ss", "integer": "0"}
_COLUMN_WIDTH = 20


class _AllDigits(float):
    """XlsxWriter prints 16 digits of a number, and a float needs up to 17."""

    def __format__(self, _: str) -> str:
        return float.__repr__(self)


def write_workbook(result: QueryResult, out: IO[bytes]) -> None:
    if len(result.columns) > _MOST_COLUMNS:
        raise _too_large(f"a sheet holds {_MOST_COLUMNS:,} columns")
    with (
        TemporaryDirectory(prefix="strata-") as scratch,
        xlsxwriter.Workbook(out, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}) as book,
    ):
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, len(result.columns) - 1, _COLUMN_WIDTH)
        formats = {name: book.add_format({"num_format": code}) for name, code in _FORMATS.items()}
        for number, row in enumerate(chain([[column.name for column in result.columns]], result.rows)):
            if number == _MOST_ROWS:
                raise _too_large(f"a sheet holds {_MOST_ROWS - 1:,} rows below its header")
            for at, value in enumerate(row):
                if value is not None and _write_cell(sheet, (number, at), value, formats):
                    cell = f"{result.columns[at].name} in row {number + 1}"
                    raise _too_large(f"a cell holds {_LONGEST_TEXT:,} characters, and {cell} has more")


def _write_cell(sheet: Any, place: tuple[int, int], value: object, formats: dict[str, Any]) -> object:
    """Gives XlsxWriter's code, which is 0 if all of the value was written."""
    if isinstance(value, bool):
        return sheet.write_boolean(*place, value)
    if isinstance(value, int | float | Decimal) and _is_held(value):
        return sheet.write_number(*place, _AllDigits(value), formats["integer"] if isinstance(value, int) else None)
    if isinstance(value, datetime):
        if value.tzinfo is None and value.date() >= _FIRST_DAY and value.microsecond % 1000 == 0:
            return sheet.write_datetime(*place, value, formats["time"])
    elif isinstance(value, date) and value >= _FIRST_DAY:
        return sheet.write_datetime(*place, value, formats["date"])
    text = plain_text(value)
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter would take it for markup of its own, and put it into the sheet as it is.
        return sheet.write_rich_string(*place, text[0], text[1], text[2:], formats["text"])
    return sheet.write_string(*place, text, formats["text"])


def _is_held(number: float | Decimal) -> bool:
    if isinstance(number, float):
        return math.isfinite(number)
    exact = Decimal(number)
    return exact.is_finite() and abs(exact) < 10**_MOST_DIGITS and Decimal(f"{float(exact):.{_MOST_DIGITS}g}") == exact


def _too_large(limit: str) -> StrataError:
    return StrataError(f"the result does not fit a workbook: {limit}", hint="Select less, or use --format csv.")
