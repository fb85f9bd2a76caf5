"""After any mishap there is a clear message, every table is whole, and the next run carries on."""

import signal
import subprocess
import sys

import duckdb
import pytest

from support import actions

# `strata run`, which hangs in the warehouse before the first statement of the marked model that holds the last
# argument, and says so on stderr. A signal is then sure to arrive at that point.
STOPPED_RUN = """
import sys
from strata_adapters.cli import main
from strata_duckdb.warehouse import DuckDBWarehouse

marker, execute, building = sys.argv.pop(), DuckDBWarehouse.execute, []

def stop_at_marker(self, sql):
    if sql.startswith("CREATE") and "4242" in sql:
        building.append(True)
    if building and marker in sql:
        print("reached", file=sys.stderr, flush=True)
        execute(self, "SELECT max(hash(range)) FROM range(1000000000000000)")
    return execute(self, sql)

DuckDBWarehouse.execute = stop_at_marker
sys.exit(main())
""".strip()


@pytest.mark.parametrize(
    ("content", "message"), [(None, "no .strata file"), ("", "no model"), ("\0\1\2", "project.strata")]
)
def test_a_project_with_nothing_to_read(box, content, message):
    if content is not None:
        box.write(content)
    done = box.strata("run")
    assert done.code == 2
    assert message in done.err


def test_a_missing_sql_file(box):
    box.write('model m { sql_file: "gone.sql" }')
    done = box.strata("run")
    assert done.code == 2
    assert "gone.sql" in done.err and "project.strata:1:" in done.err


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
@pytest.mark.parametrize("mishap", ["missing", "unmatched", "empty"])
def test_a_lost_source_fails_its_reader_and_keeps_the_table(box, name, mishap):
    file = box.write("x\n1\n", name) if name == "a.csv" else box.parquet(name, "SELECT 1 AS x")
    path = name.replace("a.", "*.") if mishap == "unmatched" else name
    box.write(f'source s {{ path: "{path}" }} model m {{ from s }}')
    box.run()
    content = file.read_bytes()
    file.write_bytes(b"") if mishap == "empty" else file.unlink()
    done = box.strata("run")
    assert done.code == 1
    assert path in done.out
    assert box.rows("m") == [("1",)]
    file.write_bytes(content)
    assert box.run().ok


def test_sql_that_fails_on_new_rows_keeps_the_table(box):
    box.sql("CREATE TABLE raw AS SELECT '1' AS x")
    box.write("model m { sql { select x::int as x from raw } }")
    box.run()
    box.sql("INSERT INTO raw VALUES ('two')")
    done = box.strata("run", "--json")
    assert (done.code, done.json["ok"], box.rows("m")) == (1, False, [("1",)])
    assert "two" in done.model("m")["error"]
    box.sql("UPDATE raw SET x = '2' WHERE x = 'two'")
    box.run()
    assert box.rows("m") == [("1",), ("2",)]


def test_a_warehouse_that_another_process_holds(box):
    box.write("model m { sql { select 1 as x } }")
    with duckdb.connect(box.database):
        process = box.start("run")
        _, err = process.communicate()
    assert process.returncode == 1
    assert "locked by another process" in err and "Traceback" not in err
    assert box.run().ok


@pytest.mark.slow
@pytest.mark.parametrize("at", ["4242", "INSERT INTO", "COMMIT"], ids=["building", "writing the receipt", "committing"])
@pytest.mark.parametrize(("stop", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)])
def test_a_run_that_is_stopped_midway(box, at, stop, code):
    text = "model a {{ sql {{ select {} as x }} }} model b {{ sql {{ select x + {} as x from a }} }}"
    box.write(text.format(1, 0))
    box.run()
    box.write(text.format(2, 4242))
    with subprocess.Popen(
        [sys.executable, "-c", STOPPED_RUN, "run", at],
        cwd=box.folder,
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert process.stderr.readline() == "reached\n"
            process.send_signal(stop)
            assert process.wait(timeout=120) == code
            assert stop == signal.SIGKILL or process.stderr.read().startswith("error: interrupted")
        finally:
            process.kill()
    assert (box.rows("a"), box.rows("b"), box.sql("SHOW TABLES")) == ([("2",)], [("1",)], [("a",), ("b",)])
    assert actions(box.run()) == {"a": "skipped", "b": "built"}
    assert box.rows("b") == [("4244",)]


@pytest.mark.parametrize("kind", ["TABLE", "VIEW"])
def test_someone_elses_table_is_replaced_only_by_full_refresh(box, kind):
    box.sql(f"CREATE {kind} M AS SELECT 'theirs' AS x")
    box.write("model m { sql { select 'ours' as x } }")
    done = box.strata("run")
    assert (done.code, box.rows("m")) == (1, [("theirs",)])
    assert "--full-refresh" in done.out
    assert (box.strata("run", "--full-refresh").code, box.rows("m")) == (0, [("ours",)])


@pytest.mark.parametrize("name", ["My Name", "CamelCase", 'say "hi"', "it's", "café_日付", "order", "a.b", "100%"])
def test_odd_names_for_models_sources_and_columns(box, name):
    def quoted(suffix=""):
        return '"' + (name + suffix).replace('"', '""') + '"'

    def load(value):
        box.parquet("a.parquet", f"SELECT range AS {quoted()}, range * {value} AS v FROM range(2)")

    load(1)
    box.write(f"""
        source {quoted(" in")} {{ path: "a.parquet" }}
        contract c {{ {quoted()}: int64 not null }}
        model {quoted()} -> contract c {{ from {quoted(" in")} partition_by [{quoted()}] primary_key [{quoted()}] }}
        model child {{ partition_by [{quoted()}] sql {{ select {quoted()}, v from {quoted()} }} }}""")
    assert actions(box.run()) == {name: "built", "child": "built"}
    load(5)
    assert [model.partitions for model in box.run(f"{name}+").models] == [[[1]], [[1]]]
    assert box.rows("child") == [("0", "0"), ("1", "5")]
    assert box.project.verify().ok


@pytest.mark.parametrize("word", ["order", "group", "select"])
def test_keywords_need_no_quotes_outside_sql(box, word):
    box.sql(f'CREATE TABLE raw AS SELECT range AS "{word}" FROM range(3)')
    box.write(f"model {word} {{ from raw partition_by [{word}] }} model child {{ from {word} }}")
    assert box.run().ok
    box.sql("INSERT INTO raw VALUES (7)")
    assert box.run()[word].partitions == [[7]]
    assert box.project.verify().ok and box.project.compile().ok


@pytest.mark.parametrize(
    ("written", "table"),
    [
        ('"My Table"', '"My Table"'),
        ('"main.My Table"', '"My Table"'),
        ('main."My Table"', '"My Table"'),
        ('"order"', '"order"'),
        ('"select"', '"select"'),
        ('"2024-sales"', '"2024-sales"'),
        ("'\"t where x\"'", '"t where x"'),
    ],
)
def test_odd_names_for_source_tables(box, written, table):
    box.sql(f"CREATE TABLE {table} AS SELECT 1 AS x")
    box.write(f"source s {{ table: {written} }} model m {{ from s }}")
    assert box.run().ok
    assert box.rows("m") == [("1",)]


@pytest.mark.parametrize("written", ["t where x", "t, u", "t; drop table t", "(select 1)", "data/a.csv", "t limit 1"])
def test_a_table_clause_takes_only_a_name(box, written):
    box.write(f'source s {{ table: "{written}" }} model m {{ from s }}')
    done = box.strata("run")
    assert done.code == 2
    assert "is not the name of a table" in done.err


def test_a_path_with_backslashes(box):
    box.write("x\n1\n", "data/new/a.csv")
    box.write(r'source s { path: "data\new\*.csv" } model m { from s }')
    assert box.run().ok
    assert box.rows("m") == [("1",)]
