"""`strata query` on warehouses that are no lake."""

import csv
import io
import json
import signal
import time
from datetime import date
from decimal import Decimal

import pytest
from postgres_server import IN_URL, postgres_server

from strata_adapters import load_project
from strata_adapters.cli import main
from support import Finished

MEMORY = "duckdb://:memory:"


@pytest.fixture
def query(box, monkeypatch, capsys):
    monkeypatch.chdir(box.folder)

    def run(*words):
        return Finished(main(["query", *words]), *capsys.readouterr())

    return run


@pytest.fixture
def built(box):
    assert box.strata("init").code == 0
    assert box.run().ok
    return box


def strict(text):
    return json.loads(text, parse_float=Decimal, parse_constant=pytest.fail)


def test_a_table_is_aligned_and_counted(built, query):
    done = query("select ds, revenue, nullif(orders, 1) as n, '日本' as w from daily_sales order by ds desc")
    assert done.out.splitlines() == [
        "ds          revenue     n  w",
        "----------  -------  ----  ----",
        "2025-03-15       75     2  日本",
        "2025-03-14       90  NULL  日本",
        "2025-03-13       65     2  日本",
        "(3 rows)",
    ]


def test_models_sources_tables_and_files_resolve_and_are_listed(built, query):
    built.sql("create schema raw; create table raw.t as select 1 as n; create view v as select 2 as n")
    names = ["Best_Day", "orders", "raw.t", "v", "'data/orders.csv'"]
    done = query("select " + ", ".join(f"(select count(*) from {name})" for name in names), "--json")
    assert done.json["rows"] == [[1, 5, 1, 1, 5]]
    reads = [(read["kind"], read["coordinate"]) for read in done.json["reads"]]
    assert reads == [
        ("model", "main.best_day"),
        ("source", None),
        ("table", "raw.t"),
        ("view", "main.v"),
        ("files", None),
    ]


def test_a_cte_wins_over_a_model(built, query):
    done = query("with best_day as (select 7 as n) select * from best_day", "--format", "json")
    assert done.json == {"columns": [{"name": "n", "type": "INTEGER"}], "rows": [[7]], "reads": [], "warnings": []}


def test_the_project_is_found_from_elsewhere(built, query, monkeypatch, tmp_path_factory):
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    sql, folder = "select count(*) as n from orders -- " + "long " * 100, str(built.folder)
    for words in ([sql, "--project", folder], [sql, folder], [folder, sql]):
        assert query(*words, "--format", "csv").out == "n\n5\n"
    assert query("from best_day", "--warehouse", str(built.database), "--json").json["rows"] == [["2025-03-14", 90]]
    assert query("select 1", "--project", "nowhere").code == 2


def test_the_projects_dialect_and_zone_apply(box, query):
    box.write('dialect = "snowflake"\ntimezone = "Asia/Tokyo"', "strata.toml")
    box.write("model m { sql { select 1 as n } }")
    done = query("select iff(true, 'a', 'b'), cast('2025-01-01 00:00:00+00:00' as timestamp_tz)", "--json")
    assert done.json["rows"] == [["a", "2025-01-01T09:00:00+09:00"]]
    assert "cannot be translated" in query("select no_such(1)").err


def test_a_broken_model_does_not_stop_a_query(built, query):
    built.write("model broken { sql { select from from } }", "models/broken.strata")
    assert query("select count(*) from daily_sales", "--json").json["rows"] == [[3]]


@pytest.mark.parametrize(
    "sql",
    [
        "drop table best_day",
        "delete from best_day",
        "select 1; drop table best_day",
        "with gone as (delete from best_day returning *) select * from gone",
        "select * into other from best_day",
        "copy best_day to 'out.csv'",
        "attach 'other.duckdb'",
        "set threads = 1",
        "pragma version",
        "explain analyze delete from best_day",
        "selec 1",
        " ",
    ],
)
def test_anything_but_one_query_is_refused(box, query, sql):
    box.sql("create table best_day as select 1 as n")
    done = query(sql, "--format", "json")
    assert done.code == 2 and done.json["ok"] is False and done.err.startswith("error: query:1:")
    assert box.rows("best_day") == [("1",)] and [file.name for file in box.folder.iterdir()] == ["warehouse.duckdb"]


def test_the_connection_is_read_only(box, query):
    box.sql("create sequence s")
    done = query("select nextval('s')")
    assert done.code == 1 and "read-only" in done.err and done.out == ""


def test_a_wrong_name_gets_a_hint_and_nothing_is_created(box, query):
    box.write("model daily { sql { select 1 as n } }")
    assert "has not been built" in query("from daily").err
    done = query("from daly")
    assert done.code == 2 and "Did you mean 'daily'?" in done.err
    assert query("select count(*) from information_schema.tables", "--json").json["rows"] == [[0]]
    assert not box.database.exists()


VALUES = [
    ("12345678901234567890.123456789012345678", Decimal("12345678901234567890.123456789012345678"), None),
    ("0.00000001", Decimal("0.00000001"), "0.00000001"),
    ("170141183460469231731687303715884105727", 2**127 - 1, None),
    ("0.1::double", Decimal("0.1"), None),
    ("'nan'::double", "NaN", None),
    ("'-inf'::double", "-Infinity", None),
    ("true", True, "true"),
    ("date '2025-03-14'", "2025-03-14", None),
    ("date 'infinity'", "infinity", None),
    ("timestamp '2025-03-14 01:02:03.5'", "2025-03-14T01:02:03.500000", None),
    ("'2025-03-14 01:02:03.123456789'::timestamp_ns", "2025-03-14T01:02:03.123456789", None),
    ("timestamptz '2025-03-14 01:00:00+01'", "2025-03-14T00:00:00+00:00", None),
    ("time '01:02:03'", "01:02:03", None),
    ("interval 1 month", "1 month", None),
    ("'\\x00\\xFF'::blob", "AP8=", None),
    ("uuid '00000000-0000-0000-0000-000000000001'", "00000000-0000-0000-0000-000000000001", None),
    ("['nan'::double, null]", ["NaN", None], '["NaN", null]'),
    (
        "{'d': [date '2025-03-14'], 'n': 1.25}",
        {"d": ["2025-03-14"], "n": Decimal("1.25")},
        '{"d": ["2025-03-14"], "n": 1.25}',
    ),
    ("map {1: 'a'}", {"1": "a"}, '{"1": "a"}'),
    ("""'{"a": [1.10]}'::json""", {"a": [Decimal("1.10")]}, '{"a": [1.10]}'),
    ("'a,\"b\"' || chr(10) || 'é'", 'a,"b"\né', None),
]


def test_values_keep_every_digit(query):
    sql = "select " + ", ".join(f"{value} as same" for value, _, _ in VALUES)
    document = strict(query(sql, "--warehouse", MEMORY, "--json").out)
    assert document["rows"] == [[value for _, value, _ in VALUES]]
    assert [column["name"] for column in document["columns"]] == ["same"] * len(VALUES)
    header, row = csv.reader(io.StringIO(query(sql, "--warehouse", MEMORY, "--format", "csv").out))
    assert header == ["same"] * len(VALUES) and row == [text or str(value) for _, value, text in VALUES]


def test_csv_tells_null_from_empty_text(query):
    assert query("select null as a, '' as b", "--format", "csv").out == 'a,b\n,""\n'
    assert query("select 1 as a where false", "--format", "csv").out == "a\n"


def test_a_table_shows_control_characters_as_text(query):
    assert query("select chr(27) || '[2J' || chr(10) as a").out.splitlines()[2] == "\\x1b[2J\\n"


def test_sql_comes_from_standard_input(query, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("\ufeff-- é\r\nselect 1 as n;\r\n".encode())))
    assert query("-", "--format", "csv").out == "n\n1\n"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"select '\xe9'")))
    assert "not UTF-8" in query("-").err


def test_order_holds_over_many_batches(query):
    done = query("select i from range(30000) t(i) order by i desc", "--json")
    assert done.json["rows"] == [[i] for i in reversed(range(30000))]


def test_a_failure_halfway_leaves_one_json_document(query):
    done = query("select if(i < 400000, i, error('too far')) from range(500000) t(i)", "--json")
    assert done.code == 1 and "too far" in done.json["error"]["message"]


def test_python_reads_rows_inside_the_block(built):
    with built.project.query("select ds, revenue from best_day") as result:
        assert [column.name for column in result.columns] == ["ds", "revenue"]
        assert list(result.rows) == [(date(2025, 3, 14), 90)]


def test_endless_rows_stream_and_a_closed_pipe_ends_quietly(box):
    with box.start("query", "from range(1000000000000) t(i)", "--format", "csv") as process:
        assert [process.stdout.readline(), process.stdout.readline()] == ["i\n", "0\n"]
        process.stdout.close()
        assert process.stderr.read() == ""


@pytest.mark.slow
def test_sigterm_stops_a_long_query(box):
    with box.start("query", "select max(hash(i)) from range(1000000000000) t(i)") as process:
        time.sleep(3)
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 130


@pytest.mark.slow
def test_postgres_gets_the_query_translated(box, query):
    assert box.strata("init").code == 0
    with postgres_server() as port:
        url = f"postgresql://strata:{IN_URL}@127.0.0.1:{port}/postgres?schema=marts"
        assert load_project(box.folder, warehouse=url).run().ok
        sql = "select strftime(ds, '%d'), 1.50 as a, 'nan'::double as a, (select count(*) from orders) from best_day"
        document = strict(query(sql, "--warehouse", url, "--json").out)
        assert document["rows"] == [["14", Decimal("1.50"), "NaN", 5]]
        assert {read["coordinate"] for read in document["reads"]} == {"marts.best_day", None}
        system = query("select count(*) from pg_tables where schemaname = 'marts'", "--warehouse", url, "--json")
        assert system.json["rows"] == [[2]]
