"""What the conformance suite does not ask of real Spark."""

import os
import sys

import duckdb
import pytest
import sqlglot

from strata_adapters import ProjectError, WarehouseError, connect, get_dialect
from strata_adapters.errors import ConnectionFailed
from strata_adapters.keys import as_keys, guess_key
from strata_adapters.warehouse import Staged
from support import Sandbox

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("spark")]


@pytest.fixture(scope="module")
def spark(spark_url):
    with connect(spark_url("tests"), timezone="America/New_York") as warehouse:
        yield warehouse


def info(spark, name):
    [found] = spark.tables([spark.model_relation(name)]).values()
    return found


def translated(sql):
    return get_dialect("spark").adapt(sqlglot.parse_one(sql, read="duckdb")).sql("spark")


@pytest.mark.parametrize(
    "sql",
    [
        "select cast(cast(date_trunc('day', date '2025-03-05') as date) as varchar)",
        "select cast(date_trunc('hour', timestamp '2025-03-09 02:30:00') as varchar)",
        "select date_diff('month', date '2025-01-31', date '2025-02-01')",
        "select date_diff('day', timestamp '2025-01-01 23:00:00', timestamp '2025-01-02 01:00:00')",
        "select log(100), week(date '2025-01-06'), cast(7 / 2 as int), cast(2.5 as int), cast(1 as hugeint)",
        r"select regexp_replace('abab', '(a)b', '\1$', 'g'), 'a\b' like 'a\b', 'x${env:HOME}'",
        "select [10, 20][1], l[2] from (select [10, 20] as l) t",
    ],
)
def test_an_expression_of_a_key_keeps_its_meaning(spark, sql):
    with duckdb.connect() as oracle:
        assert spark.execute(translated(sql)) == oracle.execute(sql).fetchall()


@pytest.mark.parametrize("sql", ["select x at time zone 'UTC'", "select regexp_replace(x, 'a', 'b')"])
def test_what_would_change_its_meaning_is_refused(sql):
    with pytest.raises(ProjectError, match="cannot be translated to spark"):
        translated(sql)


@pytest.mark.parametrize(
    "values",
    [
        ["0.0D", "-0.0D", "CAST('NaN' AS DOUBLE)", "1e300D"],
        ["TIMESTAMP '2025-11-02 05:30:00Z'", "TIMESTAMP '2025-11-02 06:30:00Z'", "TIMESTAMP '1850-01-01 00:00:00Z'"],
        ["X'FF'", "X'FE'", "X''"],
        ["ARRAY('a, b')", "ARRAY('a', 'b')", "ARRAY('null')", "ARRAY(NULL)"],
        ["MAP(1, 1)", "MAP(1, 2)"],
        ["ARRAY(TIMESTAMP '2025-01-01 00:00:00.000001')", "ARRAY(TIMESTAMP '2025-01-01 00:00:00.000002')"],
    ],
)
def test_hashes_and_texts_tell_close_values_apart(spark, values):
    dialect, rows = spark.dialect, f"VALUES ({'), ('.join(values)}), (NULL) AS t (v)"
    [column] = spark.describe(f"SELECT v FROM {rows}")
    found = spark.execute(
        f"SELECT {dialect.row_hash([('v', column.type)])}, {dialect.to_text('v', column.type)} FROM {rows}"
    )
    assert [len(set(each)) for each in zip(*found, strict=True)] == [len(values) + 1] * 2


def test_text_survives_as_a_literal(spark):
    text = "it's \\ \\% \0 \n ${env:HOME} é"
    assert spark.execute(f"SELECT {spark.dialect.literal(text)}") == [(text,)]


def test_identity_outlasts_a_write_and_not_a_replacement(spark):
    spark.materialize("watched", "SELECT 1 AS n, NULL AS nothing")
    first = info(spark, "watched")
    spark.execute("INSERT INTO tests.watched VALUES (2, 2)")
    second = info(spark, "watched")
    spark.execute("CREATE OR REPLACE TABLE tests.watched USING ICEBERG AS SELECT 1 AS n, 1 AS nothing")
    third = info(spark, "watched")
    assert first.identity == second.identity != third.identity
    assert len({first.marker, second.marker, third.marker}) == 3
    assert info(spark, "watched") == third


def test_a_table_can_be_replaced_by_one_without_its_partition_column(spark):
    spark.materialize("reshaped", "SELECT 1 AS k, 2 AS n", ["k"])
    spark.materialize("reshaped", "SELECT 'x' AS k, 3 AS n", ["k"])
    spark.materialize("reshaped", "SELECT 4 AS n")
    assert info(spark, "reshaped").identity
    assert spark.execute("SELECT * FROM tests.reshaped") == [(4,)]


def test_rows_are_replaced_in_files_of_another_layout(spark):
    spark.materialize(
        "mixed",
        "SELECT /*+ COALESCE(1) */ CAST(d AS DATE) AS ds, 0 AS n FROM VALUES '2025-01-01', '2025-01-02', NULL t (d)",
    )
    target, existing = spark.model_relation("mixed"), info(spark, "mixed")
    with spark.staging(target) as stage:
        spark.create_table(stage, "SELECT DATE '2025-01-01' AS ds, 1 AS n")
        spark.replace_rows(
            Staged(stage, target, existing.columns, tuple(as_keys(["ds"])), existing), "ds = '2025-01-01'"
        )
    assert spark.execute("SELECT DAY(ds), n FROM tests.mixed ORDER BY ds") == [(None, 0), (1, 1), (2, 0)]


@pytest.mark.parametrize("where", ["k = 1", "k BETWEEN 0 AND 1", "k IN (0, 1)", "k < 2", "NOT k = 2"])
def test_a_condition_that_is_null_for_a_partition_keeps_it(spark, where):
    spark.materialize("nullable", "SELECT k, 0 AS n FROM VALUES 1, 2, NULL t (k)", ["k"])
    target, existing = spark.model_relation("nullable"), info(spark, "nullable")
    with spark.staging(target) as stage:
        spark.create_table(stage, "SELECT 1 AS k, 1 AS n")
        keys = (guess_key("k", existing.columns),)
        spark.replace_rows(Staged(stage, target, existing.columns, keys, existing), where)
    assert spark.execute("SELECT * FROM tests.nullable ORDER BY k") == [(None, 0), (1, 1), (2, 0)]


@pytest.mark.parametrize(
    ("sql", "start"),
    [
        ("SELECT CAST(CONCAT('x', id) AS INT) FROM RANGE(1)", "[CAST_INVALID_INPUT]"),
        ("SELECT RAISE_ERROR(CONCAT('row ', id)) FROM RANGE(1)", "row 0"),
        ("SELECT nothing FROM RANGE(1)", "[UNRESOLVED_COLUMN"),
    ],
)
def test_an_error_is_its_cause_alone(spark, sql, start):
    with pytest.raises(WarehouseError) as raised:
        spark.execute(sql)
    assert raised.value.message.startswith(start)
    assert "\n" not in raised.value.message


def test_a_catalog_that_cannot_replace_atomically_is_refused(spark):
    with pytest.raises(ProjectError, match="spark_catalog is not an Iceberg catalog"):
        connect("spark://local[2]").execute("SELECT 1")


def test_a_missing_driver_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspark", None)
    with pytest.raises(ProjectError, match="pip install 'pyspark'"):
        connect("spark://local[2]").execute("SELECT 1")


def test_a_lost_jvm_is_one_message(spark, monkeypatch):
    from py4j.clientserver import JavaClient

    def refuse(*_, **__):
        raise ConnectionRefusedError("Connection refused")

    with monkeypatch.context() as patch, pytest.raises(ConnectionFailed) as raised:
        patch.setattr(JavaClient, "_get_connection", refuse)
        spark.execute("SELECT 1")
    assert raised.value.message == "the connection to Spark at local[2] was lost: Connection refused"


def test_a_missing_java_is_one_message_and_nothing_goes_to_stdout(tmp_path):
    Sandbox(tmp_path).write("model m { sql { select 1 as n } }")
    environment = {"JAVA_HOME": str(tmp_path), "STRATA_WAREHOUSE": "spark://local[1]/lake/s", "STRATA_DEBUG": ""}
    process = Sandbox(tmp_path).start("run", env=os.environ | environment)
    out, err = process.communicate()
    assert (out, process.returncode) == ("", 1)
    assert "Spark did not start" in err
    assert "Traceback" not in err


def test_a_staging_table_is_purged_where_the_catalog_might_keep_its_files(spark_url, tmp_path):
    url = spark_url("purged", {"catalog-impl": "org.apache.iceberg.hadoop.HadoopCatalog", "warehouse": tmp_path})
    with connect(url) as warehouse:
        warehouse.materialize("kept", "SELECT 1 AS n")
    assert {file.relative_to(tmp_path).parts[1] for file in tmp_path.rglob("*.parquet")} == {"kept"}
