"""What a rebuild does to grants, constraints, publications and readers, on a real PostgreSQL."""

import os
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from postgres_server import IN_URL, postgres_server

from strata_adapters import WarehouseError, connect, load_project
from strata_postgres import locking, replacement
from support import Sandbox

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("postgres")]

BY_DAY = "partition_by [ds]"
SHAPES = {
    "same": "select ds, a, b from s",
    "added": "select ds, a, b, 1 as c from s",
    "removed": "select ds, a from s",
    "inserted": "select ds, 1 as c, a, b from s",
    "retyped": "select ds, a, b::text as b from s",
}
ATTACHED = """
SELECT pg_get_indexdef(indexrelid) || indisreplident FROM pg_index WHERE indrelid = 'm'::regclass
UNION ALL SELECT conname || pg_get_constraintdef(oid) || coalesce(obj_description(oid), '')
          FROM pg_constraint WHERE conrelid = 'm'::regclass
UNION ALL SELECT pg_get_triggerdef(oid) || tgenabled::text FROM pg_trigger WHERE tgrelid = 'm'::regclass
          AND NOT tgisinternal
UNION ALL SELECT p::text FROM pg_policies p
UNION ALL SELECT concat(relowner, relrowsecurity, relreplident, obj_description(oid)) FROM pg_class WHERE relname = 'm'
UNION ALL SELECT unnest(relacl)::text FROM pg_class WHERE relname = 'm'
UNION ALL SELECT concat(attnotnull, attacl, atthasdef, col_description(attrelid, attnum))
          FROM pg_attribute WHERE attrelid = 'm'::regclass AND attname = 'a' ORDER BY 1
"""


@pytest.fixture(scope="module")
def server():
    with postgres_server("wal_level=logical") as port:
        place = f"postgresql://strata:{IN_URL}@127.0.0.1:{port}"
        with connect(f"{place}/postgres") as db:
            db.execute("CREATE ROLE reader; CREATE ROLE barred; CREATE ROLE keeper")
        yield place


@pytest.fixture
def url(server):
    name = f"d{os.urandom(4).hex()}"
    with connect(f"{server}/postgres") as db:
        db.execute(f"CREATE DATABASE {name}")
    return f"{server}/{name}"


@pytest.fixture
def db(url):
    with connect(url) as warehouse:
        warehouse.execute(
            "CREATE TABLE s AS SELECT date '2025-01-01' + n AS ds, n AS a, n AS b FROM generate_series(1, 3) n"
        )
        yield warehouse


@pytest.fixture
def build(tmp_path, db, url):
    def run(shape="same", clauses="", more="", **options):
        Sandbox(tmp_path).write(f"{more} model m {{ {clauses} sql {{ {SHAPES.get(shape, shape)} }} }}")
        return load_project(tmp_path, warehouse=url).run(**options)["m"].error

    return run


@pytest.mark.parametrize("clauses", ["", BY_DAY])
def test_every_shape_keeps_all_that_is_attached_and_gives_back_no_access(db, build, clauses):
    db.execute("ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO barred")
    build("same", clauses)
    db.execute("""
        CREATE TABLE known (a int PRIMARY KEY); INSERT INTO known SELECT a FROM s;
        CREATE FUNCTION noop() RETURNS trigger LANGUAGE plpgsql AS 'begin return null; end';
        REVOKE ALL ON m FROM barred; ALTER TABLE m OWNER TO keeper; REVOKE TRUNCATE ON m FROM keeper;
        GRANT SELECT ON m TO reader WITH GRANT OPTION; GRANT UPDATE (a) ON m TO reader;
        ALTER TABLE m ADD PRIMARY KEY (ds, a), ADD CONSTRAINT small CHECK (a < 9), ADD FOREIGN KEY (a) REFERENCES known,
          ALTER a SET DEFAULT 1, ENABLE ROW LEVEL SECURITY;
        CREATE UNIQUE INDEX one ON m (a, ds); ALTER TABLE m REPLICA IDENTITY USING INDEX one;
        CREATE POLICY few ON m FOR SELECT TO reader USING (a < 3);
        CREATE TRIGGER told AFTER INSERT ON m FOR EACH ROW EXECUTE FUNCTION noop(); ALTER TABLE m DISABLE TRIGGER told;
        COMMENT ON TABLE m IS 'it''s ours'; COMMENT ON COLUMN m.a IS 'cents'; COMMENT ON CONSTRAINT small ON m IS 'why'
    """)
    before = db.execute(ATTACHED)
    for shape in ("added", "removed", "inserted", "retyped"):
        assert build(shape, clauses) is None
        assert db.execute(ATTACHED) == before
        assert db.execute("SELECT * FROM m ORDER BY a") == db.execute(f"{SHAPES[shape]} ORDER BY a")
    readable = "SELECT relname FROM pg_class WHERE relname LIKE 'm%' AND has_table_privilege('barred', oid, 'SELECT')"
    assert db.execute(readable) == []


@pytest.mark.parametrize(
    ("theirs", "shape", "words"),
    [
        ("CREATE UNIQUE INDEX one ON m (a)", "select ds, 1 as c, 1 as a, b from s", "does not fit"),
        ("CREATE UNIQUE INDEX pair ON m (a, b)", "removed", "would lose index pair"),
        ("CREATE POLICY few ON m USING (b < 3)", "removed", "policy few"),
        ("CREATE RULE quiet AS ON UPDATE TO m DO INSTEAD NOTHING", "inserted", "would lose rule quiet"),
        ("CREATE PUBLICATION one FOR TABLE m", "inserted", "publication"),
        ("CREATE MATERIALIZED VIEW kept AS SELECT a FROM m", "inserted", "materialized view kept"),
        ("CREATE TABLE heir () INHERITS (m)", "added", "heir"),
        (
            "ALTER TABLE m ADD UNIQUE (a); CREATE TABLE notes (a int REFERENCES m (a) ON DELETE CASCADE)",
            "select * from s where a > 0",
            "notes_a_fkey",
        ),
    ],
)
def test_what_cannot_be_kept_stops_the_rebuild(db, build, theirs, shape, words):
    build()
    db.execute(theirs)
    assert words in build(shape)
    assert db.execute("SELECT * FROM m ORDER BY a") == db.execute("SELECT * FROM s ORDER BY a")


def test_an_index_on_one_child_stops_a_new_layout(db, build):
    build("same", BY_DAY)
    [(child,)] = db.execute("SELECT DISTINCT tableoid::regclass::text FROM m")
    db.execute(f"CREATE INDEX theirs ON {child} (a)")
    assert "would lose index _strata.theirs" in build("same")


def test_a_revocation_during_the_build_holds(db, build, monkeypatch):
    build()
    db.execute("GRANT SELECT ON m TO barred")
    run, revokes = replacement.Replacement.run, ["REVOKE ALL ON m FROM barred"]
    monkeypatch.setattr(replacement.Replacement, "run", lambda self: (revokes and db.execute(revokes.pop()), run(self)))
    assert build("inserted") is None
    assert db.execute("SELECT has_table_privilege('barred', 'm', 'SELECT')") == [(False,)]


def test_state_tables_that_hold_rows_are_private(tmp_path, db, build):
    db.execute("ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC")
    Sandbox(tmp_path).write("id,t,op\n1,1,D\n2,1,I\n", "c.csv")
    merging = "merge_strategy: upsert unique_key [id] cdc_column: t cdc_delete: \"op = 'D'\""
    assert build("select * from c", merging, 'source c { path: "c.csv" }') is None
    state = "SELECT split_part(relname, '_', 1), has_table_privilege('barred', oid, 'SELECT') FROM pg_class"
    held = dict(db.execute(f"{state} WHERE relnamespace = '_strata'::regnamespace AND relkind = 'r'"))
    assert held == {"receipts": True, "files": False, "deleted": False}


@pytest.mark.parametrize("clauses", ["", BY_DAY])
def test_a_published_database_is_sent_every_change_and_no_stage(db, build, clauses):
    db.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    db.execute("SELECT pg_create_logical_replication_slot('slot', 'test_decoding')")
    assert build("same", clauses) is None
    db.execute("INSERT INTO s VALUES ('2025-01-02', 8, 8), ('2025-02-01', 9, 9)")
    assert (build("same", clauses), build("added", clauses)) == (None, None)
    sent = "\n".join(line for (line,) in db.execute("SELECT data FROM pg_logical_slot_get_changes('slot', NULL, NULL)"))
    db.execute("SELECT pg_drop_replication_slot('slot')")
    assert ("DELETE: ds[date]:'2025-01-02'" in sent, "strata_stage" in sent) == (True, False)
    assert db.execute("SELECT count(*), count(DISTINCT revision) FROM _strata.receipts") == [(2, 1)]


@pytest.mark.parametrize(
    ("shape", "clauses"), [("added", BY_DAY), ("inserted", BY_DAY), ("retyped", ""), ("same", "partition_by [a]")]
)
def test_an_older_snapshot_keeps_its_rows(db, build, url, shape, clauses):
    build("same", BY_DAY)
    with psycopg.connect(url, autocommit=True) as reader:
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        db.execute("UPDATE s SET a = 10 * a")
        assert build(shape, clauses) is None
        assert reader.execute("SELECT a, b::int FROM m ORDER BY a").fetchall() == [(1, 1), (2, 2), (3, 3)]
    assert db.execute("SELECT a FROM m ORDER BY a") == [(10,), (20,), (30,)]


def test_a_long_reader_is_not_waited_for_in_the_queue(db, build, url, monkeypatch):
    monkeypatch.setattr(locking, "PATIENCE_SECONDS", 0)
    build("same", BY_DAY)
    db.execute("INSERT INTO s VALUES ('2025-02-01', 4, 4)")
    with psycopg.connect(url) as reader:
        reader.execute("SELECT * FROM m")
        assert build("same", BY_DAY) is None
        assert all("kept using it" in build(shape, BY_DAY) for shape in ("added", "inserted"))
    db.execute("INSERT INTO s VALUES ('2025-02-02', 5, 5), ('2025-03-01', 6, 6)")
    assert build("same", BY_DAY) is None
    assert db.execute("SELECT sum(a), count(DISTINCT tableoid) FROM m") == [(21, 3)]


def test_no_setting_outlives_its_transaction(url):
    with connect(url, timezone="Asia/Tokyo", read_only=True) as warehouse:
        assert warehouse.execute("SHOW TimeZone") == [("Asia/Tokyo",)]
        with pytest.raises(WarehouseError, match="read-only"):
            warehouse.execute("CREATE TABLE t (a int)")
        session = warehouse._connections.current()
        assert session.execute("SELECT name FROM pg_settings WHERE source = 'session'").fetchall() == []
        session.execute("CREATE TABLE t (a int)")


def test_first_runs_of_long_names_at_once(tmp_path, db, url):
    names = ["m" * 62 + last for last in "abcdef"]
    Sandbox(tmp_path).write("".join(f"model {name} {{ from s }}\n" for name in names))
    with ThreadPoolExecutor(len(names)) as pool:
        reports = list(pool.map(lambda name: load_project(tmp_path, warehouse=url).run([name]), names))
    assert [report.models[0].error for report in reports] == [None] * len(names)
