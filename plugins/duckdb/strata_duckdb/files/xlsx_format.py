"""Excel workbooks. One sheet is copied to CSV, and is then held to the same rules as a CSV file."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from strata_adapters.files import FileOptions
from strata_duckdb.files.copies import Copies
from strata_duckdb.files.csv_format import Csv
from strata_duckdb.files.csv_layout import WORKBOOK, CsvLayout
from strata_duckdb.files.inference import Sighting
from strata_duckdb.files.spelling import Spelling
from strata_duckdb.files.worksheet import SheetColumn, copy_sheet
from strata_duckdb.session import Session

_KEPT_AS_TEXT = {Spelling.INTEGER, Spelling.WIDE_INTEGER, Spelling.HUGE_INTEGER, Spelling.BOOL}
_KEPT_AS_TEXT |= {Spelling.FRACTION, Spelling.WIDE_FRACTION, Spelling.THREE_DECIMALS}


class Xlsx(Csv):
    def __init__(self, session: Session, options: FileOptions, copies: Copies) -> None:
        super().__init__(session, replace(options, delimiter=","), copies)

    def _origin(self, path: str) -> str:
        return WORKBOOK

    def _copy(self, path: str, origin: str) -> Sequence[SheetColumn]:
        return self._copies.make(self._folder(origin), path, partial(copy_sheet, path, self.options))

    def _as_stored(self, path: str, layout: CsvLayout, position: int, seen: Sequence[Sighting]) -> Sequence[Sighting]:
        """A column of nothing but text cells stays text, unless the source says how numbers are written in them."""
        column = self._copy(path, WORKBOOK)[position]
        if self.options.decimal_separator:
            return seen
        if column.last_typed_row <= layout.skip:
            return [replace(each, spelling=Spelling.TEXT) if each.spelling in _KEPT_AS_TEXT else each for each in seen]
        if text := column.doubtful_number:
            return [*seen, Sighting(Spelling.LOCAL_NUMBER, None, None, None, True, text, text, 0)]
        return seen
