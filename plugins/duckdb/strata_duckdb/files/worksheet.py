"""Writes one sheet of a workbook as CSV: the values that Excel stored, not the way in which it shows them."""

from __future__ import annotations

import csv
import json
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TextIO
from zipfile import ZipFile

from openpyxl import load_workbook
from openpyxl.styles.numbers import is_datetime
from openpyxl.utils.escape import unescape

from strata_adapters.errors import ModelError, did_you_mean
from strata_adapters.files import FileOptions
from strata_duckdb.files.format import file_error, unreadable

# Set by programs that write formulas and cannot work them out. Some store 0 for each.
_UNCALCULATED = re.compile(rb"""fullCalcOnLoad=["'](1|true)""")
_THOUSANDS_OR_FRACTION = re.compile(r"\s*[+-]?[1-9]\d{0,2}\.\d{3}\s*")


@dataclass
class SheetColumn:
    """What the copy no longer shows."""

    #: The last row in which it has a cell that is not text.
    last_typed_row: int = 0
    #: A text cell such as 1.200, which is a thousand and more where the decimal separator is a comma.
    doubtful_number: str | None = None


def copy_sheet(path: str, options: FileOptions, out: TextIO) -> list[SheetColumn]:
    filled: dict[int, SheetColumn] = defaultdict(SheetColumn)
    # Every row must be as wide as the table, which is known only at the end.
    with TemporaryFile("w+", encoding="utf-8") as ragged:
        for number, row in enumerate(_rows(path, options), 1):
            for at, (text, is_text) in enumerate(row):
                column = filled[at] if text else None
                if column and not is_text:
                    column.last_typed_row = number
                elif column and _THOUSANDS_OR_FRACTION.fullmatch(text):
                    column.doubtful_number = column.doubtful_number or text.strip()
            ragged.write(json.dumps([text for text, _ in row]) + "\n")
        ragged.seek(0)
        columns = range(min(filled, default=0), max(filled, default=0) + 1)
        rows = ([texts[at] if at < len(texts) else "" for at in columns] for texts in map(json.loads, ragged))
        csv.writer(out, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows(rows)
    return [filled[at] for at in columns]


def _rows(path: str, options: FileOptions) -> Iterator[list[tuple[str, bool]]]:
    """Each cell's text, and whether it is text in the workbook. openpyxl gives either values or formulas."""
    try:
        with Path(path).open("rb") as first, Path(path).open("rb") as second, warnings.catch_warnings():
            # They are about styles and extensions, which are not read.
            warnings.filterwarnings("ignore", module="openpyxl")
            if first.read(4) == b"\xd0\xcf\x11\xe0":
                raise file_error(path, "has a password, or is in the old .xls format", "Save it as a plain .xlsx.")
            with ZipFile(first) as parts:
                main = [name for name in parts.namelist() if name.endswith("workbook.xml")]
                is_uncalculated = any(_UNCALCULATED.search(parts.read(name)) for name in main)
            with (
                closing(load_workbook(first, read_only=True, data_only=True, keep_links=False)) as values,
                closing(load_workbook(second, read_only=True, keep_links=False)) as formulas,
            ):
                title = _choose_sheet(path, values, options.sheet)
                rows = zip(_cells(values[title]), _cells(formulas[title]), strict=True)
                for number, (row, written) in enumerate(rows, 1):
                    for cell, formula in zip(row, written, strict=True):
                        if number > (options.skip_rows or 0):
                            _require_value(path, cell, formula, options, is_uncalculated)
                    yield [(_text(cell, options), isinstance(cell.value, str)) for cell in row]
    except ModelError:
        raise
    except Exception as error:  # a damaged workbook makes openpyxl raise errors of many kinds
        raise unreadable(path, "an Excel workbook", str(error)) from error


def _cells(sheet: Any) -> Iterator[Any]:
    # The size that a sheet states may be too small, and openpyxl would stop there.
    sheet.reset_dimensions()
    yield from sheet.iter_rows()


def _choose_sheet(path: str, book: Any, wanted: str | None) -> str:
    titles: list[str] = [sheet.title for sheet in book.worksheets]
    if wanted is not None:
        if found := [title for title in titles if title.lower() == wanted.lower()]:
            return found[0]
        hint = did_you_mean(wanted, titles) or f"It has: {', '.join(titles)}."
        raise file_error(path, f"has no sheet '{wanted}'", hint)
    visible = [title for title in titles if book[title].sheet_state == "visible"]
    used = [title for title in visible if any(cell.value is not None for row in _cells(book[title]) for cell in row)]
    if len(used) > 1:
        raise file_error(path, f"has several sheets: {', '.join(used)}", f'Say which, as in `sheet: "{used[0]}"`.')
    return (used or titles)[0]


def _require_value(path: str, cell: Any, formula: Any, options: FileOptions, is_uncalculated: bool) -> None:
    if cell.data_type == "e" and cell.value not in options.null_values:
        words = json.dumps([*options.null_values, cell.value], ensure_ascii=False)
        hint = f"Correct it, or if it means NULL, add `null_values: {words}` to the source."
        raise file_error(path, f"cell {cell.coordinate} holds the error {cell.value}", hint)
    # A formula whose result is empty text has no value either, but has a type.
    is_unknown = (cell.value is None and cell.data_type != "str") or (is_uncalculated and cell.value == 0)
    if formula.data_type == "f" and is_unknown:
        hint = "Open the workbook in a spreadsheet program, have it recalculated, and save it."
        raise file_error(path, f"cell {formula.coordinate} holds a formula that has not been calculated", hint)


def _text(cell: Any, options: FileOptions) -> str:
    value = cell.value
    if isinstance(value, str):
        return unescape(value).encode("utf-16", "surrogatepass").decode("utf-16") if "_x" in value else value
    if isinstance(value, datetime):
        is_date = value.time() == time() and is_datetime(cell.number_format.lower()) == "date"
        return str(value.date() if is_date else value)
    if isinstance(value, time):
        return str(value)
    if isinstance(value, timedelta):
        hours, rest = divmod(abs(value), timedelta(hours=1))
        return f"{'-' * (value < timedelta())}{hours:02}{str(rest)[1:]}"
    return "" if value is None else str(value).lower().replace(".", options.decimal_separator or ".")
