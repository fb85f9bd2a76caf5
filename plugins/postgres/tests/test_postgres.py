"""The plugin on a real PostgreSQL."""

import os
import sys
from time import sleep
from types import SimpleNamespace

import pytest
from flights import assert_one_changed_day_is_refreshed
from postgres_server import IN_URL, PASSWORD, postgres_server

from strata_adapters import connect, drivers, load_project
from strata_adapters.errors import ConnectionFailed
from strata_conformance import ConformanceSuite, Live
from strata_postgres.dialect import MOST_CHILDREN
from strata_postgres.warehouse import PostgresWarehouse
from support import Sandbox

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("postgres")]


@pytest.fixture(scope="module")
def server():
    # The machine's own conventions must not leak into keys or fingerprints.
    with postgres_server("timezone=Asia/Tokyo", "datestyle=German", "extra_float_digits=-3") as port:
        yield f"postgresql://strata:{IN_URL}@127.0.0.1:{port}/postgres"


@pytest.fixture
def url(server):
    return f"{server}?schema=s{os.urandom(4).hex()}"


@pytest.fixture
def db(url):
    with connect(url) as warehouse:
        warehouse.create_schemas()
        warehouse.execute(f"SET search_path = {warehouse.schema}")
        yield warehouse


@pytest.fixture
def build(tmp_path, url):
    def run(sql, clauses="", **options):
        Sandbox(tmp_path).write(f"model m {{ {clauses} sql {{ {sql} }} }}")
        return load_project(tmp_path, warehouse=url).run(**options)["m"]

    return run


class TestLive(ConformanceSuite):
    @pytest.fixture(scope="class")
    @classmethod
    def subject(cls, server):
        if real := os.environ.get("STRATA_TEST_POSTGRES_URL"):
            return Live(real, service="PostgreSQL", real=True)
        with connect(server) as warehouse:
            [(version,)] = warehouse.execute("SHOW server_version_num")
        return Live(server, service=f"PostgreSQL {version[:2]}", real=True)


def test_the_example(tmp_path, url):
    assert_one_changed_day_is_refreshed(tmp_path, url)


def test_months_become_children_and_null_has_the_default(db, build):
    db.execute("CREATE TABLE raw AS SELECT d::date AS ds FROM unnest(ARRAY['2025-01-05', '2025-01-06', NULL]) d")
    build("select * from raw", "partition_by [ds]")
    db.execute("INSERT INTO raw VALUES ('2025-02-01'), ('infinity')")
    assert build("select * from raw", "partition_by [ds]").action == "refreshed"
    held = "SELECT pg_get_expr(relpartbound, c.oid), count(*) FROM m JOIN pg_class c ON c.oid = m.tableoid GROUP BY 1"
    assert dict(db.execute(held)) == {
        "DEFAULT": 2,
        "FOR VALUES FROM ('2025-01-01') TO ('2025-02-01')": 2,
        "FOR VALUES FROM ('2025-02-01') TO ('2025-03-01')": 1,
    }


def test_children_are_bounded(db, build):
    db.execute("CREATE TABLE raw AS SELECT generate_series(1, 5000) AS k")
    build("select * from raw", "partition_by [k]")
    db.execute("INSERT INTO raw VALUES (1), (6000)")
    assert build("select * from raw", "partition_by [k]").partitions == [[1], [6000]]
    assert db.execute("SELECT count(*) FROM pg_inherits WHERE inhparent = 'm'::regclass") == [(MOST_CHILDREN + 1,)]


def test_grants_views_and_indexes_survive_new_columns_and_a_new_layout(db, build):
    reader = f"reader_{db.schema}"
    build("select 1 as a, 2 as b")
    db.execute(f"CREATE ROLE {reader}; GRANT SELECT ON m TO {reader}; GRANT UPDATE (a) ON m TO {reader}")
    db.execute("CREATE VIEW v WITH (security_barrier) AS SELECT a FROM m; CREATE VIEW w AS SELECT * FROM v")
    db.execute("CREATE INDEX on_a ON m (a); CREATE INDEX on_b ON m (b)")
    assert build("select 5 as a, 'x' as c", "partition_by [a]").action == "built"
    assert db.execute("SELECT * FROM w") == [(5,)]
    rights = f"has_table_privilege('{reader}', 'm', 'SELECT'), has_column_privilege('{reader}', 'm', 'a', 'UPDATE')"
    assert db.execute(f"SELECT {rights}, reloptions FROM pg_class WHERE oid = 'v'::regclass") == [
        (True, True, ["security_barrier=true"])
    ]
    assert db.execute("SELECT indexrelid::regclass::text FROM pg_index WHERE indrelid = 'm'::regclass") == [("on_a",)]


def test_a_view_that_no_longer_fits_stops_the_rebuild(db, build):
    build("select 1 as a")
    db.execute("CREATE VIEW v AS SELECT a FROM m")
    assert "a view" in build("select 2 as b").error
    assert db.execute("SELECT a FROM m") == [(1,)]


def test_a_numeric_is_never_rounded_into_a_contract(tmp_path, url):
    Sandbox(tmp_path).write('dialect = "postgres"', "strata.toml")
    Sandbox(tmp_path).write(
        "contract c { n: int64 } model m -> contract c { sql { select avg(x) as n from (values (1), (2)) t(x) } }"
    )
    assert "would round n = 1.5" in load_project(tmp_path, warehouse=url).run()["m"].error


def test_text_that_ignores_case_is_no_exact_key(db, build):
    db.execute("CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false)")
    db.execute("CREATE TABLE raw (k text COLLATE loose); INSERT INTO raw VALUES ('a'), ('b')")
    build("select * from raw", "partition_by [k]")
    db.execute("UPDATE raw SET k = 'A' WHERE k = 'a'")
    assert [reason.code for reason in build("select * from raw", "partition_by [k]").reasons] == ["input_changed"]
    assert db.execute('SELECT k FROM m ORDER BY k COLLATE "C"') == [("A",), ("b",)]


def test_a_read_is_repeated_after_a_dropped_connection(db, server):
    [(process,)] = db.execute("SELECT pg_backend_pid()")
    with connect(server) as other:
        other.execute(f"SELECT pg_terminate_backend({process}, 5000)")
    assert db.execute("SELECT current_setting('application_name')") == [("strata",)]


def fails(tmp_path, url):
    box = Sandbox(tmp_path)
    box.write("model m { sql { select 1 as n } }")
    finished = box.strata("run", "--warehouse", url)
    assert finished.err.count("error:") == 1
    assert not any(secret in finished.out + finished.err for secret in (PASSWORD, IN_URL, "hunter"))
    return finished.code, finished.err


def test_a_connection_dropped_in_a_publish(tmp_path, db, url, monkeypatch):
    monkeypatch.setattr(
        PostgresWarehouse,
        "replace_rows",
        lambda self, *_: self.execute("SELECT pg_terminate_backend(pg_backend_pid())"),
    )
    code, message = fails(tmp_path, url)
    assert (code, "was lost" in message) == (1, True)
    assert db.execute(f"SELECT tablename FROM pg_tables WHERE schemaname = '{db.schema}'") == []


def test_a_wrong_password(tmp_path, url):
    code, message = fails(tmp_path, url.replace(IN_URL, "hunter2"))
    assert (code, "password authentication failed" in message) == (1, True)


def test_a_password_that_breaks_the_url(tmp_path, url):
    assert fails(tmp_path, url.replace(IN_URL, "hunter%zz"))[0] == 2


def test_a_missing_driver(tmp_path, url, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    code, message = fails(tmp_path, url)
    assert (code, "pip install 'psycopg[binary]'" in message) == (2, True)


def test_an_unknown_scheme(tmp_path, url):
    code, message = fails(tmp_path, url.replace("postgresql:", "postgresq:"))
    assert (code, "Did you mean" in message) == (2, True)


@pytest.fixture
def hurried(server):
    """A database that ends everybody's statements and idle connections after a moment, as managed services do."""
    name = f"d{os.urandom(4).hex()}"
    with connect(server) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        for setting in ("statement_timeout", "idle_session_timeout", "idle_in_transaction_session_timeout"):
            admin.execute(f"ALTER DATABASE {name} SET {setting} = 2000")
    return f"{server.rpartition('/')[0]}/{name}"


def test_a_build_outlasts_the_timeouts_that_everybody_has(tmp_path, hurried):
    box = Sandbox(tmp_path)
    box.write('dialect = "postgres"', "strata.toml")
    box.write("model m { sql { select 1 as n from pg_sleep(3) } }")
    assert load_project(tmp_path, warehouse=hurried).run()["m"].action == "built"


def test_a_timeout_that_is_meant_for_strata_holds(hurried):
    with connect(f"{hurried}?options=-cstatement_timeout%3D5min") as warehouse:
        assert warehouse.execute("SHOW statement_timeout") == [("5min",)]


def test_a_write_goes_through_after_the_server_closed_the_idle_connection(db, server):
    [(process,)] = db.execute("SELECT pg_backend_pid()")
    with connect(server) as other:
        other.execute(f"SELECT pg_terminate_backend({process}, 5000)")
    db.execute(f"CREATE TABLE {db.schema}.t AS SELECT 1 AS n")
    assert db.execute(f"SELECT n FROM {db.schema}.t") == [(1,)]


def test_a_connection_is_waited_for_when_the_role_has_all_that_it_may(db, url, monkeypatch):
    db.execute(f"CREATE ROLE {db.schema} LOGIN CONNECTION LIMIT 1 PASSWORD '{PASSWORD}'")
    limited = url.replace("//strata:", f"//{db.schema}:")
    with connect(limited) as first, connect(limited) as second:
        first.execute("SELECT 1")
        monkeypatch.setattr(drivers, "time", SimpleNamespace(sleep=lambda seconds: None))
        with pytest.raises(ConnectionFailed, match=r"too many connections for role.*\nLower the target's `threads`"):
            second.execute("SELECT 1")
        monkeypatch.setattr(drivers, "time", SimpleNamespace(sleep=lambda seconds: (first.close(), sleep(seconds))))
        assert second.execute("SELECT 1") == [(1,)]
