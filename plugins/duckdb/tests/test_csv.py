import gzip
from functools import partial
from itertools import product

import pytest

from strata_adapters.errors import ModelError
from strata_adapters.tables import DataType, Kind
from strata_duckdb.files.text_file import zstd

CLEAN = "id,name\n1,Zoë\n2,b\n"
SALES = "shop,n\na,1\nb,2\nc,3\n"
ROWS = [("1", "Zoë"), ("2", "b")]


@pytest.fixture
def csv(text_source):
    return partial(text_source, "csv")


def column(*values):
    return "k;x\n" + "".join(f"k;{value}\n" for value in values)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN, {}),
        ("\ufeff" + CLEAN, {}),
        ('\ufeff"id","name"\r\n"1","Zoë"\r\n"2","b"', {}),
        (CLEAN.replace("\n", "\r"), {}),
        ("id,name\n1,Zoë\r\n2,b\n", {}),
        *[(CLEAN.replace(",", delimiter), {}) for delimiter in ";\t|"],
        (CLEAN.replace(",", "::"), {"delimiter": "::"}),
        ("sep=;\n" + CLEAN.replace(",", ";"), {}),
        ("\ufeffSEP=;;\r\n" + CLEAN.replace(",", ";"), {}),
        (CLEAN.replace("id", "id\u200b"), {}),
        ('"id\n",name\r\n1,Zoë\r\n2,b\r\n', {}),
        ("Report,March\n" + CLEAN, {"skip_rows": 1}),
        ("\n\nid,name\n\n1,Zoë\n,\n2,b\n\n", {}),
        ("id,name\n1,Zoë\n  \n2,b\n", {}),
        (" id , name \n 1 ,Zoë\n2,b\n", {}),
        ("id, name\n1, Zoë\n2, b\n", {}),
        ("id,name,\n1,Zoë,\n2,b,\n", {}),
        ("id,name\n1,Zoë,\n2,b,\n", {}),
        ("id,name,\n1,Zoë\n2,b\n", {}),
        ('"Sales,\nall"\n\n' + CLEAN, {"skip_rows": 2}),
        (CLEAN.encode("utf-16"), {}),
        (CLEAN.encode("utf-16-le"), {"encoding": "utf-16"}),
        (CLEAN.encode("latin-1"), {"encoding": "windows-1252"}),
        (CLEAN, {"encoding": "latin-1"}),
        (("\ufeff" + CLEAN).encode("utf-16-be"), {}),
        (CLEAN.encode("utf-32"), {}),
        (CLEAN.encode("mac-roman"), {"encoding": "macintosh"}),
        (zstd.compress(CLEAN.encode("cp1252")), {"encoding": "windows-1252", "suffix": ".zst"}),
        (zstd.compress(b"id,name\n1,Zo\xc3\xab\r\n2,b\n"), {"suffix": ".zst"}),
        (gzip.compress(CLEAN.encode(), mtime=0), {"suffix": ".gz"}),
    ],
    ids=repr,
)
def test_ways_to_save_one_table(csv, content, options):
    files = csv(content, **options)
    assert (files.types, files.rows()) == ({"id": "BIGINT", "name": "VARCHAR"}, ROWS)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (b"", {}, "0 bytes"),
        ("\n\n", {}, "no header"),
        ("Sales\n\n" + CLEAN, {}, r"line 1: .*\n.*`skip_rows: 2`"),
        ("Sales,,\na,b,c\n1,2,3\n", {}, "`skip_rows: 1`"),
        ("1,a\n2,b\n", {}, "'1' for a name"),
        (CLEAN + "3\n", {}, "line 4: the row has 1 fields"),
        ('id,name\n1,"a\nb"\n2,b,c\n3,c\n4,d\n', {}, "line 4: the row has 3 fields"),
        (CLEAN + '3,"cut\n', {}, "line 4: a quoted value"),
        (CLEAN + CLEAN, {}, "line 4: the header comes again"),
        (CLEAN + '\ufeff"ID", Name\n3,c\n', {}, "line 4: the header comes again"),
        ("Report,March\n" + CLEAN, {}, "may be a title.*`skip_rows: 1`"),
        ("id,weight\n---,---\n1,2\n3,4\n", {}, "line 2 has only words.*units or dashes"),
        ("a,x\nk,1,5\nl,2,5\n", {}, "line 2: the row has 3 fields.*decimal comma"),
        ("\u201ca\u201d,\u201cx\u201d\n\u201ck\u201d,1\n", {}, "smart quotes"),
        ("'a','x'\n'k','1'\n", {}, "single or smart quotes"),
        ('"a,x"\n"k,1"\n', {}, "each row is one quoted value"),
        *[
            (content, options, "line 5: the last row starts with '(Total|Summe:)'")
            for content, options in [
                (SALES + "Total,6\n\n", {}),
                ((SALES + "Summe:,6").encode("utf-16"), {}),
                (gzip.compress(f"{SALES}Total,6".encode(), mtime=0), {"suffix": ".gz"}),
                (zstd.compress(f"{SALES}Total,6".encode()), {"suffix": ".zst"}),
            ]
        ],
        (SALES + "a,1\n" * 9000 + "Total,9006\n", {}, "line 9005: the last row"),
        (SALES + ",6\n", {}, "line 5: the last row holds the sums"),
        *[(SALES + f"{label},6\nd,5\n", {}, "line 5: .*counted twice") for label in ("Subtotal", "c Total", "Total c")],
        ("k,shop,n\nx,a,1\nx,b,2\n,Total West,3\ny,c,4\n,Total East,4\n", {}, "line 4: .*counted twice"),
        ("shop,n\nTotal,6\na,1\nb,2\nc,3\n", {}, "line 2: .*counted twice"),
        (column(*range(9), "12o", "1O"), {}, "line 11: column 'x' has '12o', among 9 numbers"),
        (column(1, 1, 1, "tbd", "tbd"), {}, "line 5: .*'tbd', among 3 numbers"),
        (column(1.5, 2.5, "2025-01-01"), {}, "line 4: .*among 2 numbers"),
        (column("2025-01-01", "2025-01-02", "2025-O1-O3x"), {}, "line 4: .*among 2 dates"),
        (column("14/03/2025", "15/03/2025", "soon"), {}, "line 4: .*among 2 dates"),
        *[
            (column(amount), {}, "line 2: .*as text would not sort")
            for amount in ("$9.00", "9,00 €", "-£1,200", "12%", "USD 9", "($3.50)", "R$ 5")
        ],
        (column("14/03/2025", "03/14/2025"), {}, "whether days or months"),
        (column("$9", "$10", "$95"), {}, r"line 2: column 'x' has '\$9'"),
        (column("14/03/25"), {}, "whether days or months"),
        (column("14/03/2025 10:00"), {"columns": {"x": "date"}}, "not the date"),
        *[
            (column(number), {}, "line 2: .*would round")
            for number in ("1.123456789012345678", "123456789012.1234567", "9007199254740993.0", "1e-400")
        ],
        (column("2025-03-01 10:00:00.1234567", "9999-12-31"), {}, "line 3: column 'x' has '9999-12-31'.*string"),
        (column("2025-03-01 10:00:00.1234567"), {"columns": {"x": "timestamp"}}, "six decimals"),
        (column("1e-3"), {"columns": {"x": DataType(Kind.DECIMAL, "", 9, 2)}}, "not the decimal"),
        (CLEAN + "Printed by Al,\n", {}, "line 4: .*footer"),
        ("id\n1\n2\n(2 rows)\n", {}, "line 4: .*footer"),
        *[
            (column("2024-01-02", day), {}, "line 3: .*written another way")
            for day in ("14-Mar-25", "March 14, 2025", "2025.03.14", "2025-03-14 3:04 PM", 45730)
        ],
        (column(5, "1,2E+11"), {}, "line 3: .*decimal separator"),
        ("id,name\r\n1,a\r2,b\r", {}, "line 2: the row ends in CR alone"),
        (CLEAN, {"delimiter": ";"}, "split by ','"),
        (CLEAN.encode("latin-1"), {}, r'line 2: .*\n.*`encoding: "windows-1252"`'),
        (b"a,b\n" + b"1,x\n" * 500 + b"1,\xe9\n", {}, "line 502: is not valid UTF-8"),
        (b"a,b\n1,\x81\n", {"encoding": "cp1252"}, "line 2: is not valid CP1252"),
        (CLEAN.encode("utf-16-le"), {}, '`encoding: "utf-16"`'),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], {"suffix": ".gz"}, "cut short"),
        (b"PK\x03\x04", {}, "spreadsheet"),
        (column(1, "NA"), {}, r'line 3: .*\n.*`null_values: \["NA"\]`'),
        (column(1, "#DIV/0!"), {}, "null_values"),
        (column(1, "Total"), {}, "line 3: .*row of totals"),
        *[(column(1, number), {}, "line 3: .*among plain numbers") for number in ("(3.5)", "3.5-", "\u22123", "$3")],
        (column("01/02/2024"), {}, '`date_format: "%d/%m/%Y"` or `date_format: "%m/%d/%Y"`'),
        (column("1/2/24 3:04 PM"), {}, '`timestamp_format: "%m/%d/%y %I:%M %p"`'),
        (column("1/2/2024", "1/13/2024"), {"date_format": "%d/%m/%Y"}, "line 3: .*does not fit"),
        (column("1/2/24"), {"date_format": "%d/%m/%Y"}, "does not fit"),
        (column("2024-01-01", "2024-02-30"), {}, "line 3: .*no date"),
        *[(column(1, number), {}, r"line 3: .*\n.*`decimal_separator") for number in ("1.234,5", "1,234", "1.234")],
        (column("1,5", "2.5"), {"decimal_separator": ","}, "line 3: .*no number"),
        (column("1,5"), {"decimal_separator": "."}, "no number"),
        (column(0.5, 9007199254740993), {}, "line 3: .*would round"),
        (column(1, 1.5), {"columns": {"x": "int64"}}, "line 3: .*not the int64"),
        (column(1.255), {"columns": {"x": DataType(Kind.DECIMAL, "", 9, 2)}}, r"not the decimal\(9,2\)"),
        (column("2024-01-01 10:00"), {"columns": {"x": "date"}}, "not the date"),
        (column("2024-01-01 10:00:00+02"), {"columns": {"x": "timestamp"}}, "not the timestamp"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_what_cannot_be_read_faithfully_is_refused(csv, content, options, message):
    with pytest.raises(ModelError, match=rf"(?s)0\.csv.*{message}"):
        csv(content, **options)


@pytest.mark.parametrize(
    ("written", "options", "native", "read"),
    [
        (["007", "12"], {}, "VARCHAR", None),
        (["+4915112345678"], {}, "VARCHAR", None),
        (["007", "12", "13", "14", "15", "16"], {}, "VARCHAR", None),
        (["1", "2", "3", "A1", "B2"], {}, "VARCHAR", None),
        (["1", "2", "12o"], {"columns": {"x": "string"}}, "VARCHAR", None),
        (["0.30000000000000004", "0.0", "1e+20"], {}, "DOUBLE", None),
        (["0.10000000000000001", "1.000000000000000056e-01"], {}, "DOUBLE", ["0.1", "0.1"]),
        (["1e-02"], {"columns": {"x": DataType(Kind.DECIMAL, "", 9, 2)}}, "DECIMAL(9,2)", ["0.01"]),
        (["14/03/2025", "1/2/2025", "2025-01-02"], {}, "DATE", ["2025-03-14", "2025-02-01", "2025-01-02"]),
        (["14.03.2025", "01.02.2025"], {"columns": {"x": "date"}}, "DATE", ["2025-03-14", "2025-02-01"]),
        (["3/14/2025 3:04 PM", "1/2/2025"], {}, "TIMESTAMP", ["2025-03-14 15:04:00", "2025-01-02 00:00:00"]),
        (["14-03-2025 10:00:01.5"], {}, "TIMESTAMP", ["2025-03-14 10:00:01.5"]),
        (["yes", "no"], {}, "VARCHAR", None),
        (["T", "F"], {}, "VARCHAR", None),
        (["NA", "DE"], {}, "VARCHAR", None),
        (["1.2.10", "12e999"], {}, "VARCHAR", None),
        (["9007199254740993"], {}, "BIGINT", None),
        (["123456789012345678901234"], {}, "HUGEINT", None),
        (["TRUE", "false"], {}, "BOOLEAN", ["true", "false"]),
        (["yes", "F"], {"columns": {"x": "bool"}}, "BOOLEAN", ["true", "false"]),
        (["007", "2.0"], {"columns": {"x": "int64"}}, "BIGINT", ["7", "2"]),
        (["1", "2.5", "1e3", "NaN", " "], {}, "DOUBLE", ["1.0", "2.5", "1000.0", "nan", None]),
        (["1", "-999", '"-999"', ""], {"null_values": ("-999",)}, "BIGINT", ["1", None, None, None]),
        (["1", "NA", " NA"], {"null_values": ("NA",)}, "BIGINT", ["1", None, None]),
        (["1.234,5", "1.234", "-,5"], {"decimal_separator": ","}, "DOUBLE", ["1234.5", "1234.0", "-0.5"]),
        (["1,234", "1 000"], {"decimal_separator": "."}, "BIGINT", ["1234", "1000"]),
        (["01/02/2024", "2024-03-04"], {"date_format": "%d/%m/%Y"}, "DATE", ["2024-02-01", "2024-03-04"]),
        (["20240101", "5"], {"date_format": "%Y%m%d"}, "BIGINT", None),
        (["1.2.24 03:04"], {"timestamp_format": "%d.%m.%y %H:%M"}, "TIMESTAMP", ["2024-02-01 03:04:00"]),
        (["2024-01-01", "2024-01-01T10:00"], {}, "TIMESTAMP", ["2024-01-01 00:00:00", "2024-01-01 10:00:00"]),
        (["2024-01-01 00:00:00.123456789"], {}, "TIMESTAMP_NS", None),
        (
            ["2024-01-01T10:00+02:00", "2024-01-01 10:00:00 -0100", "2024-01-01T10:00:00Z"],
            {},
            "TIMESTAMP WITH TIME ZONE",
            ["2024-01-01 08:00:00+00", "2024-01-01 11:00:00+00", "2024-01-01 10:00:00+00"],
        ),
        (['"a;\n""b"""'], {}, "VARCHAR", ['a;\n"b"']),
    ],
    ids=repr,
)
def test_values(csv, written, options, native, read):
    files = csv(column(*written), **options)
    assert (files.types["x"], [x for _, x in files.rows()]) == (native, read or written)


@pytest.mark.parametrize(("last", "native"), [("1.5", "DOUBLE"), ("007", "VARCHAR")])
def test_the_last_row_counts(csv, last, native):
    files = csv(column(*range(100_000), last))
    assert (files.types["x"], files.rows()[-1][1]) == (native, last)


def test_a_row_of_null_values_is_not_a_blank_row(csv):
    assert csv("a,b\nNA,NA\n,\n1,x\n", null_values=("NA",)).rows() == [(None, None), ("1", "x")]


@pytest.mark.parametrize("title", ["", '"Sales\nof March"'])
@pytest.mark.parametrize("ends", list(product(["\n", "\r\n"], repeat=2)), ids=repr)
def test_a_line_above_the_header_may_end_in_another_way(csv, title, ends):
    assert csv("{0}{1}id;name{2}1;Zoë{2}2;b{2}".format(title, *ends), skip_rows=1).rows() == ROWS


def test_a_very_long_value(csv):
    assert csv(column("x" * 3_000_000)).rows() == [("k", "x" * 3_000_000)]


def test_repeated_and_missing_names(csv):
    assert list(csv(",a,A,a_1\n1,2,3,4\n").types) == ["column0", "a", "A_2", "a_1"]


def test_years_can_be_names_when_the_header_is_pointed_out(csv):
    assert list(csv("country,2023,2024\nx,1,2\n", skip_rows=0).types) == ["country", "2023", "2024"]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (SALES + "Total,6\n", {"columns": {"shop": "string"}}),
        (SALES + ",7\n", {}),
        (SALES + "Total Wine,6\n", {}),
        ("shop,n\nTotal,1\nb,2\nc,3\nd,4\n", {}),
        ("shop,kind\na,x\nb,y\nc,z\nTotal,oil\n", {}),
        ('n,note\n1,a\n2,b\n3,c\n4,"see\nTotal,6"\n', {}),
        ("shop,n\na,unknown\nb,2\nc,3\nd,4\n", {"skip_rows": 0, "columns": {"n": "string"}}),
        ("shop,n\na,unknown\nb,2\nc,3\nd,4\n", {"null_values": ("unknown",)}),
    ],
    ids=repr,
)
def test_rows_that_only_resemble_a_title_or_a_footer_are_kept(csv, content, options):
    assert len(csv(content, **options).rows()) == 4


@pytest.mark.parametrize(("first", "late", "options"), [("12", "007", {}), ("1.50", "a", {"columns": {"x": "string"}})])
def test_text_in_one_file_keeps_the_other_files_text_as_written(csv, tmp_path, first, late, options):
    files = csv(f"x,y\n{first},1\n", f"Y;X\n2.5;{late}\n", **options)
    assert files.types == {"x": "VARCHAR", "y": "DOUBLE"}
    assert files.rows([tmp_path / "0.csv"]) == [(first, "1.0")]


@pytest.mark.parametrize(
    ("first", "late"), [(10, "x12"), (1.5, "007"), ("2024-01-02", "14 Mar 2025"), ("2024-01-02", 45730), ("true", 1)]
)
def test_a_late_file_does_not_turn_a_column_into_text(csv, first, late):
    with pytest.raises(ModelError, match=r"column 'x' is \w+ in .*0\.csv but \w+ in .*1\.csv"):
        csv(column(first), column(late))


def test_a_late_file_without_its_header(csv):
    with pytest.raises(ModelError, match=r"1\.csv has no column in common with .*0\.csv"):
        csv("a,b\nx,y\n", "p,q\nr,s\n")


def test_files_without_values_have_no_say(csv):
    files = csv("k,x\n", "k,x\nk,\n", "k,x\nk,1\n")
    assert (files.types["x"], files.rows()) == ("BIGINT", [("k", None), ("k", "1")])
    assert files.select().count("read_csv") == 1


@pytest.mark.parametrize(
    ("first", "second"), [("NA", "1"), ("9007199254740993", "0.5"), ("9999-12-31", "2025-01-01 00:00:00.1234567")]
)
def test_losses_between_files_are_refused(csv, first, second):
    with pytest.raises(ModelError, match=r"1\.csv.*0\.csv"):
        csv(column(first), column(second))


def test_zstd_whole_and_cut(warehouse, source, tmp_path):
    path = tmp_path / "a.csv.zst"
    warehouse.execute(f"COPY (SELECT range AS a, 'x' AS b FROM range(200000)) TO '{path}' (DELIMITER ';')")
    assert warehouse.execute(f"SELECT count(*), max(a) FROM ({source([path], 'csv').select()})") == [(200_000, 199_999)]
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ModelError, match=r"a\.csv\.zst.*cut short"):
        source([path], "csv")


def test_folders_and_paths(source, warehouse, tmp_path):
    path = tmp_path / "k=1" / "[a].csv"
    path.parent.mkdir()
    path.write_text("c1\nx\n")
    assert warehouse.execute(source([path], "csv").select(path_column="p")) == [("x", 1, str(path))]


def test_a_converted_file_keeps_its_path_and_folders_and_is_converted_again(source, warehouse, tmp_path):
    path = tmp_path / "k=1" / "[a].csv"
    path.parent.mkdir()
    for text in ("5 \u20ac \u2013 net", "O\u2019Neil"):
        path.write_text(f"t\n{text}\n", encoding="cp1252")
        select = source([path], "csv", encoding="windows-1252").select(path_column="p")
        assert warehouse.execute(select) == [(text, 1, str(path))]


def test_a_file_too_large_to_judge_each_value_once_is_typed_alike(csv, monkeypatch):
    content = "n,x,day\n" + "1,2,2024-01-01\n" * 3 + "2, 2.5 ,\n"
    small = csv(content)
    monkeypatch.setattr("strata_duckdb.files.csv_format._MEMORY_PER_BYTE", 2**50)
    large = csv(content)
    assert (large.types, large.shapes) == ({"n": "BIGINT", "x": "DOUBLE", "day": "DATE"}, small.shapes)
