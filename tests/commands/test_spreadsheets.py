"""Results that go to a spreadsheet, and come back."""

import io
from datetime import datetime

import openpyxl
import pytest

from strata_adapters.cli import main


@pytest.fixture
def query(box, monkeypatch, capsysbinary):
    monkeypatch.chdir(box.folder)

    def run(sql, form):
        code = main(["query", sql, "--warehouse", "duckdb://:memory:", "--format", form])
        out, err = capsysbinary.readouterr()
        return code, out, err.decode()

    return run


def test_text_stays_text_and_no_value_is_changed(query):
    texts = ["=1+1", "007", "#N/A", "http://localhost/", "", " a\n", "<r><t>x</t></r>"]
    cells = {f"'{text}'": text for text in texts} | {
        "NULL": None,
        "true": True,
        "12": 12,
        "1.50": 1.5,
        "0.1::double + 0.2": 0.30000000000000004,
        "9007199254740993": "9007199254740993",
        "0.1234567890123456789": "0.1234567890123456789",
        "'nan'::double": "NaN",
        "date '2025-03-14'": datetime(2025, 3, 14),
        "date '1850-01-01'": "1850-01-01",
        "timestamp '2025-03-14 10:00:00.123'": datetime(2025, 3, 14, 10, 0, 0, 123000),
        "timestamp '2025-03-14 10:00:00.123456'": "2025-03-14T10:00:00.123456",
        "timestamptz '2025-03-14 10:00:00Z'": "2025-03-14T10:00:00+00:00",
        "[1, 2]": "[1, 2]",
    }
    code, out, err = query("select " + ", ".join(f'{sql} as "={n}"' for n, sql in enumerate(cells)), "xlsx")
    header, row = openpyxl.load_workbook(io.BytesIO(out)).active.iter_rows()
    assert (code, err, [cell.value for cell in row]) == (0, "", list(cells.values()))
    assert {cell.data_type for cell in [*header, *row[: len(texts)]]} == {"s"}


def test_a_result_that_does_not_fit_gives_no_workbook(query):
    code, out, err = query("select repeat('x', 40000) as note", "xlsx")
    assert (code, out) == (1, b"") and "note in row 2" in err


def test_a_workbook_is_a_source(query, box):
    (box.folder / "e.xlsx").write_bytes(query("select '12' as code, 1.5 as n, date '2025-03-14' as d", "xlsx")[1])
    box.write('source e { path: "*.xlsx" sheet: "Sheet1" } model m { from e partition_by [d] }')
    assert box.run().ok and box.project.verify().ok
    assert box.sql("select code, n, d::varchar from m") == [("12", 1.5, "2025-03-14")]


@pytest.mark.parametrize(
    ("select", "warns"),
    [("'=1+1'", True), ("'@A1'", True), ("'-2+3'", True), ('1 as "=A1"', True), ("'-2.5', -1, 'a=b'", False)],
)
def test_csv_says_once_when_a_spreadsheet_would_run_a_cell(query, select, warns):
    code, out, err = query(f"select {select} from range(2)", "csv")
    assert (code, err.count("--format xlsx"), len(out.splitlines())) == (0, warns, 3)
