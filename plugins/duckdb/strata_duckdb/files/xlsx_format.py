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
from strata_duckdb.files.spelling import IN_STRINGS, Spelling
from strata_duckdb.files.worksheet import copy_sheet
from strata_duckdb.session import Session


class Xlsx(Csv):
    def __init__(self, session: Session, options: FileOptions, copies: Copies) -> None:
        super().__init__(session, replace(options, delimiter=","), copies)

    def _origin(self, path: str) -> str:
        return WORKBOOK

    def _copy(self, path: str, origin: str) -> Sequence[int]:
        return self._copies.make(self._folder(origin), path, partial(copy_sheet, path, self.options))

    def _as_stored(self, path: str, layout: CsvLayout, position: int, seen: Sequence[Sighting]) -> Sequence[Sighting]:
        """A column of nothing but text cells stays text, however much they look like numbers."""
        if self._copy(path, WORKBOOK)[position] > layout.skip:
            return seen
        return [each if each.spelling in IN_STRINGS else replace(each, spelling=Spelling.TEXT) for each in seen]
