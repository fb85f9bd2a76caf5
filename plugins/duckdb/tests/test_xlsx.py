import io
import zipfile
from datetime import date, datetime, time, timedelta

import openpyxl
import pytest
import xlsxwriter

from strata_adapters.errors import ModelError

TABLE = [["id", "name"], [1, "Zoë"], [2, "b"]]
ROWS = [("1", "Zoë"), ("2", "b")]


def workbook(rows, hidden=(), **other_sheets):
    book, out = openpyxl.Workbook(), io.BytesIO()
    for sheet, content in [(book.active, rows), *((book.create_sheet(n), c) for n, c in other_sheets.items())]:
        sheet.sheet_state = "hidden" if sheet.title in hidden else "visible"
        for row in content:
            sheet.append(row)
    book.save(out)
    return out.getvalue()


def edited(content, old, new):
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as parts, zipfile.ZipFile(out, "w") as copy:
        assert any(old in parts.read(name) for name in parts.namelist())
        for name in parts.namelist():
            copy.writestr(name, parts.read(name).replace(old, new))
    return out.getvalue()


def with_formula(*result):
    out = io.BytesIO()
    with xlsxwriter.Workbook(out) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["x", "note"])
        sheet.write_formula(1, 0, "=1+1", None, *result)
        sheet.write_string(1, 1, "a\r\nb")
    return out.getvalue()


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (workbook(TABLE), {}),
        (workbook([[], *([None, *row] for row in TABLE), [None]]), {}),
        (workbook([["Sales", "#REF!"], [], *TABLE]), {"skip_rows": 2}),
        (workbook([], data=TABLE, lists=[["x"]], hidden=["lists"]), {}),
        (workbook([["x"]], Data=TABLE), {"sheet": "data"}),
        (edited(workbook(TABLE), b'ref="A1:B3"', b'ref="A1"'), {}),
    ],
    ids=["plain", "margins", "title", "one sheet in use", "named sheet", "wrong size"],
)
def test_ways_to_save_one_table(text_source, content, options):
    files = text_source("xlsx", content, **options)
    assert (files.types, files.rows()) == ({"id": "BIGINT", "name": "VARCHAR"}, ROWS)


@pytest.mark.parametrize(
    ("cells", "options", "native", "read"),
    [
        ([1.5, 2, None], {}, "DOUBLE", ["1.5", "2.0", None]),
        ([1, "2"], {}, "BIGINT", ["1", "2"]),
        (["1.10", "12", "1.200"], {}, "VARCHAR", ["1.10", "12", "1.200"]),
        ([1.234, 2], {}, "DOUBLE", ["1.234", "2.0"]),
        ([1.234, "1.200", "2,5"], {"decimal_separator": ","}, "DOUBLE", ["1.234", "1200.0", "2.5"]),
        (["12"], {"columns": {"x": "int64"}}, "BIGINT", ["12"]),
        ([' a,"b"\nc'], {}, "VARCHAR", [' a,"b"\nc']),
        ([True, False], {}, "BOOLEAN", ["true", "false"]),
        ([date(2025, 2, 1), "2025-03-14"], {}, "DATE", ["2025-02-01", "2025-03-14"]),
        ([datetime(2025, 2, 1)], {}, "TIMESTAMP", ["2025-02-01 00:00:00"]),
        ([time(9, 30), timedelta(hours=30, seconds=1)], {}, "VARCHAR", ["09:30:00", "30:00:01"]),
        ([1, "#N/A"], {"null_values": ("#N/A",)}, "BIGINT", ["1", None]),
    ],
    ids=repr,
)
def test_values(text_source, cells, options, native, read):
    files = text_source("xlsx", workbook([["k", "x"], *(["k", cell] for cell in cells)]), **options)
    assert (files.types["x"], [x for _, x in files.rows()]) == (native, read)


def test_a_formula_gives_its_stored_result(text_source):
    assert text_source("xlsx", with_formula(2)).rows() == [("2", "a\r\nb")]


REFUSED = {
    "several sheets: Sheet, more": (workbook(TABLE, more=TABLE), {}),
    "Did you mean 'Sheet'": (workbook(TABLE), {"sheet": "Shet"}),
    "no header": (workbook([]), {}),
    "`skip_rows: 2`": (workbook([["Sales"], [], *TABLE]), {}),
    "cell B4 holds the error #REF!": (workbook([*TABLE, [3, "#REF!"]]), {}),
    "cell A4 .*not been calculated": (workbook([*TABLE, ["=A3+1", "c"]]), {}),
    "cell A2 .*not been calculated": (with_formula(), {}),
    "line 5: .*'4x', among 3 numbers": (workbook([*TABLE, [3, "a\nb"], ["4x", "c"]]), {}),
    "line 4: .*row of totals": (workbook([["shop", "n"], ["a", 1], ["b", 2], ["Total", 3]]), {}),
    "cannot be read as an Excel workbook": (workbook(TABLE)[:-50], {}),
    "line 4: .*'1.200'.*decimal_separator": (workbook([*TABLE, ["1.200", "c"]]), {}),
    "line 2: .*'9 €', which as text": (workbook([["price"], ["9 €"], ["10 €"]]), {}),
    "password": (b"\xd0\xcf\x11\xe0", {}),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_read_faithfully_is_refused(text_source, message):
    with pytest.raises(ModelError, match=rf"(?s)0\.xlsx.*{message}"):
        text_source("xlsx", REFUSED[message][0], **REFUSED[message][1])
