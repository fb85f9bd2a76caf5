import os
import signal
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import duckdb
import pytest

from strata_adapters.errors import ConnectionFailed, ProjectError, WarehouseError
from strata_adapters.tables import Relation
from strata_duckdb import database

ENDLESS = "SELECT sum(hash(range)) FROM range(1_000_000_000_000)"
HOLDER = """
import sys
from strata_adapters import connect
warehouse = connect(sys.argv[1])
warehouse.materialize("t", "SELECT 1 AS a")
warehouse.materialize("t", "SELECT 2 AS a")
from strata_adapters.tables import Relation
print(warehouse.tables([Relation("t")])[Relation("t")].identity, flush=True)
sys.stdin.read()
"""


@pytest.fixture
def holder(tmp_path):
    """Another process that has written to w.duckdb and keeps it open, and the identity of its table."""
    command = [sys.executable, "-c", HOLDER, str(tmp_path / "w.duckdb")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield process, process.stdout.readline().strip()
        process.kill()


@pytest.mark.parametrize("path", ["w.duckdb", "./w.duckdb", "new/a b%20#?x=1/w.duckdb", "w.db"])
def test_paths_are_literal_and_start_at_the_folder(open_warehouse, tmp_path, path):
    with open_warehouse(path) as warehouse:
        assert not (tmp_path / path).exists()
        warehouse.execute("CREATE TABLE t AS SELECT 1")
    assert open_warehouse(tmp_path / path).execute("FROM t") == [(1,)]


@pytest.mark.parametrize("path", ["w.duckdb?schema=s", "w?token=hunter2", "w.db?folder=/a/b", ":memory:?threads=1"])
def test_a_parameter_is_refused(open_warehouse, tmp_path, path):
    with pytest.raises(ProjectError, match="takes no parameters") as refusal:
        open_warehouse(path)
    assert "hunter2" not in str(refusal.value)
    assert not list(tmp_path.iterdir())


def test_a_tilde_is_the_home_folder(open_warehouse, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    open_warehouse("~/w.duckdb").execute("SELECT 1")
    assert (tmp_path / "home/w.duckdb").exists()


def test_reading_a_missing_file_creates_nothing(open_warehouse, tmp_path):
    assert open_warehouse("new/w.duckdb", read_only=True).tables([Relation("t")]) == {}
    assert list(tmp_path.iterdir()) == []


def test_every_thread_has_the_settings(open_warehouse):
    warehouse = open_warehouse(timezone="Asia/Tokyo")
    names = ["TimeZone", "autoinstall_known_extensions", "enable_progress_bar", "python_enable_replacements"]
    select = "SELECT " + ", ".join(f"current_setting('{name}')" for name in names)
    with ThreadPoolExecutor(1) as pool:
        in_thread = pool.submit(warehouse.execute, select).result()
    assert warehouse.execute(select) == in_thread == [("Asia/Tokyo", False, False, False)]


def test_a_lock_names_the_file_and_the_process(open_warehouse, holder, monkeypatch):
    monkeypatch.setattr(database, "LOCK_WAIT_SECONDS", 0.2)
    with pytest.raises(ConnectionFailed, match=rf"w\.duckdb is locked .*PID {holder[0].pid}"):
        open_warehouse("w.duckdb").execute("SELECT 1")


def test_a_lock_that_ends_soon_is_waited_for(open_warehouse, holder, monkeypatch):
    monkeypatch.setattr(database, "LOCK_WAIT_SECONDS", 60)
    threading.Timer(0.2, holder[0].stdin.close).start()
    assert open_warehouse("w.duckdb").execute("FROM t") == [(2,)]


@pytest.mark.parametrize("read_only", [True, False])
def test_what_was_published_survives_a_kill(open_warehouse, holder, tmp_path, read_only):
    process, identity = holder
    process.kill()
    process.wait()
    assert (tmp_path / "w.duckdb.wal").exists()
    warehouse = open_warehouse("w.duckdb", read_only=read_only)
    assert warehouse.execute("FROM t") == [(2,)]
    assert warehouse.tables([Relation("t")])[Relation("t")].identity == identity


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("w.duckdb", "", "empty file"), ("w.duckdb", "x" * 20_000, "not a DuckDB"), ("w.csv", "a\n1\n", "not a DuckDB")],
    ids=["empty", "text", "csv"],
)
def test_other_files_are_refused_and_left_alone(open_warehouse, tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(ConnectionFailed, match=message):
        open_warehouse(name).execute("SELECT 1")
    assert (tmp_path / name).read_text() == content


def test_a_sqlite_file_is_refused(open_warehouse, tmp_path):
    with closing(sqlite3.connect(tmp_path / "w.db")) as other:
        other.execute("CREATE TABLE t (a)")
    with pytest.raises(ConnectionFailed, match="not a DuckDB"):
        open_warehouse("w.db").execute("SELECT 1")


def test_a_folder_for_a_file_and_a_file_for_a_folder(open_warehouse, tmp_path):
    (tmp_path / "w.duckdb").mkdir()
    (tmp_path / "file").touch()
    with pytest.raises(ConnectionFailed, match="is a folder"):
        open_warehouse("w.duckdb").execute("SELECT 1")
    with pytest.raises(ConnectionFailed, match="cannot open the warehouse"):
        open_warehouse("file/w.duckdb").execute("SELECT 1")


def test_no_permission(tmp_path):
    closed = tmp_path / "closed"
    closed.mkdir(mode=0o500)
    # Root may write anywhere, so the child gives that up once it has imported what it needs.
    program = (
        "import os, duckdb, strata_adapters; warehouse = strata_adapters.connect('duckdb://w.duckdb', folder=Path())\n"
        "os.geteuid() or os.setuid(65534)\n"
        "try: warehouse.execute('SELECT 1')\n"
        "except strata_adapters.StrataError as error: print(error)"
    )
    command = [sys.executable, "-c", f"from pathlib import Path; {program}"]
    assert "ermission" in subprocess.run(command, cwd=closed, capture_output=True, text=True).stdout


@pytest.mark.parametrize("name", ["w.duckdb", "w.db"])
@pytest.mark.parametrize("read_only", [True, False])
def test_a_plain_connection_can_stay_open_beside_it(open_warehouse, tmp_path, name, read_only):
    with duckdb.connect(tmp_path / name) as beside:
        beside.execute("CREATE TABLE t AS SELECT 1; SET TimeZone = 'Asia/Tokyo'")
        assert open_warehouse(name, read_only=read_only).execute("FROM t") == [(1,)]
        assert beside.execute("SELECT current_setting('TimeZone')").fetchall() == [("Asia/Tokyo",)]


def test_a_connection_with_another_configuration_is_named(open_warehouse, tmp_path):
    with duckdb.connect(tmp_path / "w.duckdb", config={"threads": 1}), pytest.raises(ConnectionFailed) as raised:
        open_warehouse("w.duckdb").execute("SELECT 1")
    assert "already open in this process" in str(raised.value)


def test_a_file_named_like_a_schema(open_warehouse):
    with pytest.raises(ProjectError, match="named like the schema _strata"):
        open_warehouse("_strata.duckdb")
    warehouse = open_warehouse("raw.duckdb")
    warehouse.execute("CREATE SCHEMA raw; CREATE TABLE raw.raw.orders (a INT)")
    with pytest.raises(WarehouseError, match=r"Rename .*raw\.duckdb"):
        warehouse.execute("FROM raw.orders")


def test_errors_keep_the_candidates_and_lose_the_statement(warehouse):
    with pytest.raises(WarehouseError) as raised:
        warehouse.execute("SELECT amont\nFROM (SELECT 1 AS amount)")
    assert str(raised.value).endswith('Candidate bindings: "amount"')


def test_cancel_stops_other_threads(warehouse):
    with ThreadPoolExecutor(2) as pool:
        running = [pool.submit(warehouse.execute, ENDLESS) for _ in range(2)]
        while wait(running, timeout=0.05).not_done:
            warehouse.cancel()
    assert [type(each.exception()) for each in running] == [WarehouseError, WarehouseError]


def test_ctrl_c_stays_a_keyboard_interrupt_and_rolls_back(warehouse):
    warehouse.execute("SELECT 1")
    with pytest.raises(KeyboardInterrupt), warehouse.transaction():
        warehouse.execute("CREATE TABLE t (a INT)")
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        warehouse.execute(ENDLESS)
    assert warehouse.tables([Relation("t")]) == {}
