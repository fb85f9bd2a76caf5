from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

from strata_adapters.errors import WarehouseError
from strata_adapters.tables import Kind, Relation
from strata_adapters.warehouse import Staged

T = Relation("t", "main")


def publish(warehouse, target, select, existing, then="SELECT 1"):
    with warehouse.staging(target) as stage:
        warehouse.create_table(stage, select)
        columns = warehouse.describe(f"FROM {warehouse.dialect.relation(stage)}")
        identity = warehouse.replace_table(Staged(stage, target, columns, existing=existing))
        warehouse.execute(then)
    return identity


def kinds(columns):
    return {column.name: column.type.kind for column in columns}


def test_names_match_in_any_case_and_with_any_number_of_parts(warehouse):
    warehouse.execute('CREATE SCHEMA raw; CREATE TABLE raw."Ör ""ders" (a INT); CREATE TABLE t (z DATE, b TEXT)')
    orders = [Relation('Ör "DERS', "RAW"), Relation('Ör "ders', "raw", "memory")]
    spellings = [Relation("T"), T, Relation("t", "memory")]
    found = warehouse.tables([*orders, *spellings, Relation("t", "raw"), Relation("gone")])
    assert list(found) == [*orders, *spellings]
    assert {found[each].columns for each in spellings} == {warehouse.describe("FROM t")}


def test_a_view_has_the_columns_that_it_has_now_and_a_broken_one_still_exists(warehouse):
    warehouse.execute("CREATE TABLE t (a INT); CREATE VIEW v AS FROM t; ALTER TABLE t ADD COLUMN b DATE")
    warehouse.execute("CREATE TABLE gone (a INT); CREATE VIEW broken AS FROM gone; DROP TABLE gone")
    found = warehouse.tables([Relation("v"), Relation("broken")])
    assert kinds(found[Relation("v")].columns) == {"a": Kind.INTEGER, "b": Kind.DATE}
    assert found[Relation("broken")].is_view


def test_collated_text_is_not_plain_text(open_warehouse):
    with open_warehouse("w.duckdb") as earlier:
        earlier.execute("CREATE TABLE t (a TEXT COLLATE NOCASE, b TEXT); CREATE VIEW v AS FROM t")
    warehouse = open_warehouse("w.duckdb")
    expected = {"a": Kind.OTHER, "b": Kind.STRING}
    assert kinds(warehouse.describe("SELECT upper(a) AS a, b FROM v -- comment")) == expected
    assert [kinds(info.columns) for info in warehouse.tables([T, Relation("v")]).values()] == [expected, expected]


def test_a_query_can_bring_a_collation(warehouse):
    assert kinds(warehouse.describe("SELECT 'a' COLLATE NOCASE AS a")) == {"a": Kind.OTHER}


def test_identity_lasts_until_anyone_replaces_the_table(warehouse):
    first = publish(warehouse, T, "SELECT 1 AS a", None)
    warehouse.execute("INSERT INTO t VALUES (2)")
    existing = warehouse.tables([T])[T]
    assert existing.identity == first
    assert publish(warehouse, T, "SELECT 1 AS a", existing) == warehouse.tables([T])[T].identity != first
    warehouse.execute("CREATE OR REPLACE TABLE t AS FROM t")
    assert warehouse.tables([T])[T].identity is None


def test_counts_are_exact_after_deletes(warehouse):
    warehouse.execute("CREATE TABLE t AS FROM range(10); DELETE FROM t WHERE range < 3")
    warehouse.execute("CREATE TABLE u AS FROM range(10); TRUNCATE u")
    assert warehouse.count_rows([T, Relation("u")]) == {T: 7, Relation("u"): 0}


def test_replacing_keeps_views_and_the_indexes_whose_columns_remain(warehouse):
    warehouse.materialize("t", "SELECT 1 AS a, 1 AS b, 1 AS c")
    warehouse.execute("CREATE INDEX on_b ON t (b); CREATE UNIQUE INDEX on_c ON t (c); CREATE INDEX on_a ON t (a)")
    warehouse.execute("CREATE VIEW v AS SELECT a FROM t; COMMENT ON INDEX on_c IS 'it''s a key'")
    warehouse.materialize("t", "SELECT range AS a, range AS c FROM range(2)")
    assert warehouse.execute("FROM v") == [(0,), (1,)]
    indexes = warehouse.execute("SELECT index_name, comment FROM duckdb_indexes() ORDER BY 1")
    assert indexes == [("on_a", None), ("on_c", "it's a key")]


@pytest.mark.parametrize(
    ("theirs", "select"),
    [
        ("CREATE UNIQUE INDEX one ON t (a)", "SELECT 2 AS a, range AS b FROM range(2)"),
        ("CREATE INDEX pair ON t (a, b)", "SELECT 2 AS a"),
        ("ALTER TABLE t ADD PRIMARY KEY (a)", "SELECT 2 AS a, range AS b FROM range(2)"),
        ("ALTER TABLE t ALTER b SET NOT NULL", "SELECT 2 AS a, NULL::INT AS b"),
        (
            "CREATE OR REPLACE TABLE t (a INT CHECK (a = 1), b INT); INSERT INTO t VALUES (1, 1)",
            "SELECT 2 AS a, 2 AS b",
        ),
    ],
)
def test_an_index_or_a_constraint_that_no_longer_fits_stops_the_rebuild(warehouse, theirs, select):
    warehouse.materialize("t", "SELECT 1 AS a, 1 AS b")
    warehouse.execute(theirs)
    with pytest.raises(WarehouseError, match="does not fit the rebuilt table"):
        warehouse.materialize("t", select)
    assert warehouse.execute("FROM t") == [(1, 1)]


@pytest.mark.parametrize("select", ["SELECT 2 AS a, 2 AS b", "SELECT 2 AS b"])
def test_comments_and_defaults_are_kept_and_leave_the_identity(warehouse, select):
    first = publish(warehouse, T, "SELECT 1 AS a, 1 AS b", None)
    warehouse.execute(
        "COMMENT ON TABLE t IS 'ours'; COMMENT ON COLUMN t.b IS 'cents'; ALTER TABLE t ALTER b SET DEFAULT 7"
    )
    existing = warehouse.tables([T])[T]
    assert existing.identity == first
    assert publish(warehouse, T, select, existing) == warehouse.tables([T])[T].identity != first
    assert warehouse.execute("SELECT comment[:4] FROM duckdb_tables()") == [("ours",)]
    of_b = "SELECT comment, column_default FROM duckdb_columns() WHERE table_name = 't' AND column_name = 'b'"
    assert warehouse.execute(of_b) == [("cents", "7")]


def test_a_trigger_is_kept(warehouse):
    warehouse.materialize("t", "SELECT 1 AS a")
    warehouse.execute("CREATE TABLE seen (n INT)")
    warehouse.execute("CREATE TRIGGER told AFTER INSERT ON t FOR EACH STATEMENT INSERT INTO seen VALUES (1)")
    warehouse.materialize("t", "SELECT 2 AS a, 3 AS b")
    warehouse.execute("INSERT INTO t VALUES (4, 5)")
    assert warehouse.execute("FROM seen") == [(1,)]


def test_a_view_can_be_replaced(warehouse):
    warehouse.execute("CREATE VIEW t AS SELECT 1")
    warehouse.materialize("t", "SELECT 2")
    assert not warehouse.tables([T])[T].is_view


def test_a_failure_after_the_swap_leaves_the_old_table_and_no_stage(warehouse):
    identity = publish(warehouse, T, "SELECT 1 AS a", None)
    with pytest.raises(WarehouseError, match="no receipt"):
        publish(warehouse, T, "SELECT 2 AS a", warehouse.tables([T])[T], then="SELECT error('no receipt')")
    assert warehouse.execute("FROM t") == [(1,)]
    assert warehouse.execute("SELECT table_name, comment FROM duckdb_tables()") == [("t", identity)]


def test_replacing_rows_keeps_the_identity_and_leaves_no_stage(warehouse):
    identity = publish(warehouse, T, "SELECT range AS a, 'old' AS b FROM range(2)", None)
    with warehouse.staging(T) as stage:
        warehouse.create_table(stage, "SELECT 1 AS a, 'new' AS b")
        warehouse.replace_rows(Staged(stage, T, warehouse.describe("FROM t")), "a = 1")
    assert warehouse.execute("FROM t ORDER BY a") == [(0, "old"), (1, "new")]
    assert warehouse.execute("SELECT table_name, comment FROM duckdb_tables()") == [("t", identity)]


def test_parallel_publishing_never_conflicts(open_warehouse):
    warehouse = open_warehouse("w.duckdb")
    # Checkpoints then fall among the open transactions.
    warehouse.execute("CREATE TABLE receipts (a INT); SET checkpoint_threshold = '20KB'")
    targets = [Relation(f"m{number}", "main") for number in range(30)]
    for _ in range(3):
        existing = warehouse.tables(targets)
        with ThreadPoolExecutor(8) as pool:
            receipt = "INSERT INTO receipts VALUES (1)"
            jobs = [
                pool.submit(publish, warehouse, each, "FROM range(9)", existing.get(each), receipt) for each in targets
            ]
        assert [job.result() for job in jobs] == [info.identity for info in warehouse.tables(targets).values()]
    assert warehouse.execute("SELECT count(*) FROM receipts") == [(90,)]


def test_the_hash_version_follows_the_engine(warehouse):
    assert duckdb.__version__ in warehouse.hash_version


def test_unstable_functions(warehouse):
    warehouse.execute("CREATE MACRO Mine(x) AS x + 1; CREATE MACRO lower(x) AS x")
    unstable = {"mine", "random", "now", "ago", "age", "current_setting", "getvariable", "nextval", "duckdb_tables"}
    stable = {"year", "date_trunc", "strftime", "time_bucket", "range", "list_sum", "histogram", "error", "nonesuch"}
    assert warehouse.unstable_functions({"sum", "lower"}, unstable | stable) == unstable | {"lower"}
