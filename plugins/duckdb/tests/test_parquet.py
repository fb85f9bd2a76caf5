from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from strata_adapters.errors import ModelError, WarehouseError
from strata_adapters.tables import DataType, Kind
from strata_duckdb.dialect import DIALECT


@pytest.fixture
def write(warehouse, tmp_path):
    def write(name, select):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        warehouse.execute(f"COPY ({select}) TO {DIALECT.literal(str(path))} (FORMAT parquet)")
        return path

    return write


def test_columns_match_by_name_and_any_subset_has_the_settled_types(write, source):
    first = write("1.parquet", "SELECT 1 AS id, 'x' AS a")
    second = write("2.parquet", "SELECT true AS b, 5000000000 AS ID")
    files = source([first, second], "parquet")
    assert files.types == {"id": "BIGINT", "a": "VARCHAR", "b": "BOOLEAN"}
    assert (
        files.rows() == files.rows([first]) + files.rows([second]) == [("1", "x", None), ("5000000000", None, "true")]
    )
    assert files.rows([]) == []


@pytest.mark.parametrize(
    ("left", "right", "settled", "values"),
    [
        ("255::UTINYINT", "(-1)::TINYINT", "SMALLINT", ["255", "-1"]),
        ("1::UBIGINT", "(-1)::BIGINT", "HUGEINT", ["1", "-1"]),
        ("1", "1.5::FLOAT", "DOUBLE", ["1.0", "1.5"]),
        ("100", "1.25", "DECIMAL(12,2)", ["100.00", "1.25"]),
        (
            "DATE '2024-01-01'",
            "TIMESTAMP '2024-01-01 01:00'",
            "TIMESTAMP",
            ["2024-01-01 00:00:00", "2024-01-01 01:00:00"],
        ),
        ("[1]", "[1.5::DOUBLE]", "DOUBLE[]", ["[1.0]", "[1.5]"]),
        ("{a: 1}", "{'b, c': 'x', a: 2::BIGINT}", 'STRUCT(a BIGINT, "b, c" VARCHAR)', None),
        ("{a: {n: 1::BIGINT}}", "{A: {N: 2}}", "STRUCT(a STRUCT(n BIGINT))", ["{'a': {'n': 1}}", "{'a': {'n': 2}}"]),
        ("MAP {'k': 1}", "MAP {'k': 2::BIGINT}", "MAP(VARCHAR, BIGINT)", ["{k=1}", "{k=2}"]),
        ("NULL", "1", "INTEGER", [None, "1"]),
        ("NULL::VARCHAR", "1", "INTEGER", [None, "1"]),
        ("NULL::DOUBLE", "DATE '2024-01-01'", "DATE", [None, "2024-01-01"]),
        ("NULL", "NULL", "VARCHAR", [None, None]),
    ],
)
def test_types_widen(write, source, left, right, settled, values):
    files = source([write("1.parquet", f"SELECT {left} AS x"), write("2.parquet", f"SELECT {right} AS x")], "parquet")
    assert files.types == {"x": settled}
    assert [x for [x] in files.rows()] == (values or ["{'a': 1, 'b, c': NULL}", "{'a': 2, 'b, c': x}"])


def test_a_file_with_no_rows_has_no_say(write, source):
    files = source([write("1.parquet", "SELECT 'a' AS x LIMIT 0"), write("2.parquet", "SELECT 1 AS x")], "parquet")
    assert (files.types, files.rows()) == ({"x": "INTEGER"}, [("1",)])


def test_irreconcilable_types_name_both_files_until_one_is_declared(write, source):
    paths = [write("1.parquet", "SELECT 1 AS x"), write("2.parquet", "SELECT 'a' AS x")]
    with pytest.raises(ModelError, match=r"'x' is INTEGER in .*1\.parquet but VARCHAR in .*2\.parquet"):
        source(paths, "parquet")
    assert source(paths, "parquet", columns={"X": "string"}).rows() == [("1",), ("a",)]


@pytest.mark.parametrize(
    ("stored", "declared", "read"),
    [
        ("encode('Köln''s')", "string", "Köln's"),
        ("2.0::DOUBLE", "int64", "2"),
        ("1.1::DOUBLE", DataType(Kind.DECIMAL, "", 38, 18), "1.100000000000000000"),
        ("TIMESTAMP '2025-01-02'", "date", "2025-01-02"),
        ("' 12'", "int64", "12"),
        ("9007199254740993", "float64", "9007199254740992.0"),
        ("'\\xff'::BLOB", "string", None),
        ("1.5::DOUBLE", "int64", None),
        ("'1.5'", "int64", None),
        ("1.255", DataType(Kind.DECIMAL, "", 9, 2), None),
        ("2", "bool", None),
        ("TIMESTAMP '2025-01-02 10:00:00'", "date", None),
        ("'2025-01-02 10:00:00.123456789'::TIMESTAMP_NS", "timestamp", None),
    ],
)
def test_a_declared_type_changes_no_value(write, source, stored, declared, read):
    files = source(
        [write("1.parquet", f"SELECT {stored} AS x UNION ALL SELECT NULL")], "parquet", columns={"x": declared}
    )
    if read:
        assert files.rows() == [(read,), (None,)]
    else:
        with pytest.raises(WarehouseError, match=r"1\.parquet: column 'x' has '.*cannot hold"):
            files.rows()


@pytest.mark.parametrize("form", ["{}", "[{}]", "{{a: {}}}"])
def test_floats_in_one_file_do_not_round_the_integers_of_another(write, source, form):
    values = [form.format(number) for number in ("0.5::DOUBLE", 2**53, 2**53 + 1)]
    paths = [write(f"{number}.parquet", f"SELECT {value} AS x") for number, value in enumerate(values)]
    assert "9007199254740992.0" in source(paths[:2], "parquet").rows()[1][0]
    with pytest.raises(WarehouseError, match=r"2\.parquet: column 'x' has '.*9007199254740993"):
        source(paths, "parquet").rows()


def test_a_filter_finds_nan_though_the_statistics_leave_it_out(source, warehouse, tmp_path):
    pq.write_table(pa.table({"x": [2.0, float("nan")]}), tmp_path / "a.parquet")
    select = source([tmp_path / "a.parquet"], "parquet").select()
    for where in ("isnan(x)", "x > 5"):
        assert warehouse.execute(f"SELECT count(*) FROM ({select}) WHERE {where}") == [(1,)]


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (pa.array([b"ab"], pa.binary(2)), {"use_dictionary": False, "use_byte_stream_split": True}, "cannot be read"),
        (pa.array([Decimal("1" * 45)], pa.decimal256(50, 0)), {}, "more than 38 digits"),
    ],
)
def test_what_duckdb_cannot_read_exactly_is_named(source, tmp_path, values, options, message):
    pq.write_table(pa.table({"x": values}), tmp_path / "a.parquet", **options)
    with pytest.raises(ModelError, match=rf"a\.parquet: .*{message}"):
        source([tmp_path / "a.parquet"], "parquet")


def test_a_misspelt_declared_column(write, source):
    with pytest.raises(ModelError, match="Did you mean 'amount'"):
        source([write("1.parquet", "SELECT 1 AS amount")], "parquet", columns={"amont": "string"})


def test_like_files_share_a_shape_and_a_scan_that_filters_reach(write, source, warehouse):
    select = "SELECT TIMESTAMP '2024-01-0{0}' + to_hours(range) AS ts, range AS n, 'x' AS unread FROM range(48)"
    files = source([write(f"k={day}/f.parquet", select.format(day)) for day in (1, 2, 3)], "parquet")
    assert len(set(files.shapes.values())) == files.select().count("read_parquet") == 1

    def plan(where):
        return warehouse.execute(f"EXPLAIN (FORMAT json) SELECT n FROM ({files.select(None, 'p')}) WHERE {where}")[0][1]

    for where in ("CAST(ts AS DATE) = DATE '2024-01-02'", "ts >= '2024-01-02' AND ts < '2024-01-03'"):
        assert '"Filters": "((ts >= ' in plan(where)
        assert "unread" not in plan(where)
    assert '"Scanning Files": "1/3"' in plan("k = 2")


def test_folders_are_typed_once_for_all_files(write, source):
    names = ["n=1/d=2024-01-01/s=7", "N=-2/d=__HIVE_DEFAULT_PARTITION__/s=a%2Fb+c", "s=007/n=3"]
    paths = [write(f"{name}/f=0.parquet", "SELECT 0 AS x") for name in names]
    files = source(paths, "parquet")
    assert {name.lower(): native for name, native in files.types.items()} == {
        "x": "INTEGER",
        "n": "BIGINT",
        "d": "DATE",
        "s": "VARCHAR",
    }
    assert [files.rows([path])[0][1:] for path in paths] == [
        ("1", "2024-01-01", "7"),
        ("-2", None, "a/b+c"),
        ("3", None, "007"),
    ]


def test_folders_never_override_data_and_count_only_below_the_base(write, source, tmp_path):
    path = write("x=9/y=9/data/z=9/f.parquet", "SELECT 1 AS x, 2 AS z")
    files = source([path], "parquet", base=tmp_path / "x=9/y=9/data")
    assert (list(files.types), files.rows()) == (["x", "z"], [("1", "2")])


def test_paths_are_literal(write, source, warehouse):
    write("a1.parquet", "SELECT 'decoy' AS filename")
    paths = [write(name, "SELECT 'x' AS filename") for name in ("a[1].parquet", "a*.parquet", "a?.parquet", "[it's]/é")]
    select = source(paths, "parquet").select(path_column="from file")
    assert sorted(warehouse.execute(select)) == sorted(("x", str(path)) for path in paths)


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda data: data[:-20], lambda data: data[:-60] + b"\xff" * 52 + data[-8:]]
)
def test_a_damaged_file_is_named(write, source, damage):
    paths = [write(f"{number}.parquet", "SELECT 1 AS x") for number in range(5)]
    paths[3].write_bytes(damage(paths[3].read_bytes()))
    with pytest.raises(ModelError, match=r"^\S*3\.parquet: "):
        source(paths, "parquet")
