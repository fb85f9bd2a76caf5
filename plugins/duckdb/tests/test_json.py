import gzip
from functools import partial

import pytest

from strata_adapters.errors import ModelError
from strata_adapters.tables import DataType, Kind
from strata_duckdb.files.text_file import zstd

LONG = "1.123456789012345678"
LINES = '{"id": 1, "name": "Zoë"}\n{"name": null, "id": 2}\n'
ARRAY = '[\n{"id": 1, "name": "Zoë"},\n{"id": 2}\n]'


@pytest.fixture
def json(text_source):
    return partial(text_source, "json")


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        ARRAY,
        "\ufeff" + LINES,
        "\ufeff" + ARRAY,
        "\n" + LINES.replace("\n", "\r\n\r\n"),
        LINES.replace("\n", "\r"),
        LINES.replace(", ", ",\n  "),
        gzip.compress(ARRAY.encode(), mtime=0),
    ],
    ids=repr,
)
def test_ways_to_save_one_table(json, content):
    files = json(content)
    assert (files.types, files.rows()) == ({"id": "BIGINT", "name": "VARCHAR"}, [("1", "Zoë"), ("2", None)])


@pytest.mark.parametrize(
    ("written", "options", "native", "read"),
    [
        (["1", "1.234"], {}, "DOUBLE", ["1.0", "1.234"]),
        (["123456789012345678901234"], {}, "HUGEINT", None),
        (['"12"', '"true"', '""'], {}, "VARCHAR", ["12", "true", ""]),
        (["1", '"a"'], {}, "VARCHAR", ["1", "a"]),
        (["true", "null"], {}, "BOOLEAN", ["true", None]),
        (['"2024-01-02"'], {}, "DATE", ["2024-01-02"]),
        (['"01/02/2024"'], {"date_format": "%d/%m/%Y"}, "DATE", ["2024-02-01"]),
        (['"12"'], {"columns": {"x": "int64"}}, "BIGINT", ["12"]),
        (["1", '"NA"'], {"null_values": ("NA",)}, "BIGINT", ["1", None]),
        ([LONG, "null"], {"columns": {"x": DataType(Kind.DECIMAL, "", 38, 18)}}, "DECIMAL(38,18)", [LONG, None]),
        (["1.10", "1e3", '"a\\"1.50"'], {"columns": {"x": "string"}}, "VARCHAR", ["1.10", "1e3", 'a"1.50']),
        ([f'{{"a":[{LONG},"-1.5",true]}}', LONG], {}, "JSON", None),
        (["0.10000000000000001", "0.30000000000000004"], {}, "DOUBLE", ["0.1", "0.30000000000000004"]),
        (['"14/03/2025"'], {}, "DATE", ["2025-03-14"]),
        (['{"a":[1]}', '"s"', "2"], {}, "JSON", None),
    ],
    ids=repr,
)
def test_values(json, written, options, native, read):
    files = json("".join(f'{{"x": {value}}}\n' for value in written), **options)
    assert (files.types["x"], [x for [x] in files.rows()]) == (native, read or written)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (" \n", "white space"),
        (LINES + '{"id": 3', "cannot be read as JSON"),
        (ARRAY[:-1], "cannot be read as JSON"),
        (ARRAY + ARRAY, "cannot be read as JSON"),
        (ARRAY.replace("2}", "2},"), "line 3: .*a comma after the last item"),
        (ARRAY + ";\n", "line 4: .*a semicolon at its end"),
        ('[{"a": "it\'s, ]"},\n{\u201ca\u201d: 1}]', "line 2: .*smart quote"),
        ("// note\n" + ARRAY, "line 1: .*a comment"),
        (LINES.replace("null", "None"), "line 2: .*None in place of"),
        ("[1, 2]", "is not an object"),
        (LINES + "null\n", "is not an object"),
        (LINES + '{"id": 3, "id": 4}\n', "line 3: .*a key twice"),
        (LINES + '{"ID": 3}\n', "differ only in case"),
        (LINES + '{"day": "01/02/2024"}\n', "line 3: .*date_format"),
        (LINES + f'{{"x": {LONG}}}\n', "line 3: .*would round"),
        (LINES + '{"id": "3x"}\n', "line 3: .*among 2 numbers"),
        (zstd.compress(LINES.encode())[:-2], "cut short"),
        (LINES.encode("utf-16"), "UTF-16"),
        (LINES.encode("latin-1"), "not valid UTF-8"),
    ],
    ids=lambda value: repr(value)[-30:],
)
def test_what_cannot_be_read_faithfully_is_refused(json, content, message):
    with pytest.raises(ModelError, match=rf"(?s)0\.json.*{message}"):
        json(content)


def test_files_differ_in_keys_and_kinds(json, tmp_path):
    files = json('{"a": 1, "b": "s"}', '{"B": [1]}', "[]", "[{}]")
    assert files.types == {"a": "BIGINT", "b": "JSON"}
    assert files.rows() == [("1", '"s"'), (None, "[1]"), (None, None)]
    assert files.rows([tmp_path / "2.json"]) == []


def test_the_neighbours_of_a_long_number_are_read_as_usual(json):
    files = json(f'{{"a/~b": [{LONG}], "0": 1.5, "*": "é", "d": "2025-01-02"}}\n{{"a/~b": null}}')
    assert files.rows() == [(f"[{LONG}]", "1.5", "é", "2025-01-02"), (None, None, None, None)]


def test_long_numbers_that_nothing_changes_need_no_slower_reading(json):
    files = json('{"id": 1234567890123456789, "x": -0.30000000000000004, "code": "1.123456789012345678"}')
    assert "read_json_objects" not in files.select()
    assert files.rows() == [("1234567890123456789", "-0.30000000000000004", "1.123456789012345678")]


def test_records_of_one_line_and_of_many_share_one_scan(json):
    spread = LINES.replace(", ", ",\n")
    files = json(LINES, spread, "\ufeff" + spread)
    assert (files.select().count("read_json"), files.rows()) == (1, [("1", "Zoë"), ("2", None)] * 3)


def test_a_key_that_comes_late(json):
    assert json('{"a": 1}\n' * 50_000 + '{"a.b": 2}\n').rows()[-1] == (None, "2")


def test_files_with_no_records_need_declared_columns(json):
    with pytest.raises(ModelError, match="no columns"):
        json("[]")
    assert json("[]", columns={"a": "date"}).types == {"a": "DATE"}
