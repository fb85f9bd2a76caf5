import json
import shutil
from pathlib import Path

import pytest
import sqlglot

from strata_adapters import ProjectError, get_dialect
from strata_adapters.cli import main
from strata_adapters.keys import guess_key
from strata_adapters.tables import Column
from strata_conformance import RuleBroken
from strata_conformance.profiles.bigquery import BigQueryProfile

DIALECT = get_dialect("bigquery")
TYPES = dict.fromkeys(["year", "month", "day", "n"], "INT64")
TYPES |= {"ds": "DATE", "g": "STRING", "f": "FLOAT64", "dt": "DATETIME", "ts": "TIMESTAMP"}
COLUMNS = tuple(Column(name, DIALECT.parse_type(native)) for name, native in TYPES.items())


def check(clause, query="SELECT * FROM s"):
    create = sqlglot.parse_one(f"CREATE TABLE t {clause} AS {query}", read="bigquery")
    BigQueryProfile().check_layout(create, COLUMNS)


def translated(sql):
    return DIALECT.adapt(sqlglot.parse_one(sql, read="duckdb")).sql("bigquery")


@pytest.mark.parametrize(
    ("keys", "clause", "why"),
    [
        (["g", "ds"], "PARTITION BY ds CLUSTER BY g", "4,000 days"),
        (
            ["year", "month", "day"],
            "PARTITION BY RANGE_BUCKET(year, GENERATE_ARRAY(1900, 2200, 1)) CLUSTER BY month, day",
            "integer ranges",
        ),
        (["g"], "CLUSTER BY g", "no partitions"),
        (["n % 7"], "CLUSTER BY n", "stand in for n % 7"),
        (["date_trunc('month', ds)"], "PARTITION BY DATE_TRUNC(ds, MONTH) CLUSTER BY ds", "by month"),
        (["date_trunc('week', ds)"], "PARTITION BY ds CLUSTER BY ds", "by day"),
        (["year(dt)"], "PARTITION BY DATETIME_TRUNC(dt, YEAR) CLUSTER BY dt", "by year"),
        (["date_trunc('hour', ts)"], "PARTITION BY TIMESTAMP_TRUNC(ts, DAY) CLUSTER BY ts", "in UTC"),
        (["ds", "g", "n", "year", "month", "day"], "PARTITION BY ds CLUSTER BY g, n, year, month", "at most: day"),
        (["f"], "", "such types: f"),
    ],
)
def test_any_keys_get_a_valid_layout_and_a_reason(keys, clause, why):
    layout = DIALECT.layout([guess_key(key, COLUMNS) for key in keys])
    assert layout.clause.replace("`", "") == clause
    assert why in layout.why
    check(layout.clause)


def test_a_bare_string_is_a_date_column():
    assert DIALECT.partition_clause(["ds", "other"]) == "PARTITION BY `ds` CLUSTER BY `other`"


@pytest.mark.parametrize(
    "clause",
    [
        "PARTITION BY (ds, n)",
        "PARTITION BY g",
        "PARTITION BY n",
        "PARTITION BY ts",
        "PARTITION BY DATE(ds)",
        "PARTITION BY DATE_TRUNC(ds, WEEK)",
        "PARTITION BY TIMESTAMP_TRUNC(dt, DAY)",
        "PARTITION BY SUBSTR(g, 1, 4)",
        "PARTITION BY RANGE_BUCKET(n, GENERATE_ARRAY(0, 20000, 1))",
        "CLUSTER BY f",
        "CLUSTER BY missing",
        "CLUSTER BY g, n, year, month, day",
    ],
)
def test_the_rules_refuse_what_bigquery_does(clause):
    with pytest.raises(RuleBroken):
        check(clause)


def test_the_rules_refuse_an_ordered_query_under_a_layout():
    with pytest.raises(RuleBroken, match="ORDER BY"):
        check("CLUSTER BY g", "SELECT * FROM s ORDER BY n")


@pytest.mark.parametrize("sql", ["DELETE FROM d.t", "SELECT CAST(1 AS NUMERIC(9, 2))", "SELECT 1 FROM _strata.t"])
def test_the_rules_refuse_other_statements(sql):
    with pytest.raises(RuleBroken):
        BigQueryProfile().rewrite(sqlglot.parse_one(sql, read="bigquery"))


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("date_trunc('month', a)", "DATE_TRUNC(a, MONTH)"),
        ("date_trunc('week', a)", "DATE_TRUNC(a, WEEK(MONDAY))"),
        ("date_trunc('hour', cast(a as timestamp))", "DATETIME_TRUNC(CAST(a AS DATETIME), HOUR)"),
        ("date_trunc('week', cast(a as timestamp))", "DATETIME_TRUNC(CAST(a AS DATETIME), WEEK(MONDAY))"),
        ("week(a)", "EXTRACT(ISOWEEK FROM a)"),
        ("date_diff('day', a, b)", "DATE_DIFF(CAST(b AS DATE), CAST(a AS DATE), DAY)"),
        ("cast(a as decimal(9, 2))", "ROUND(CAST(a AS NUMERIC), 2)"),
        ("cast(a as hugeint)", "ROUND(CAST(a AS BIGNUMERIC), 0)"),
        ("cast(a as json)", "PARSE_JSON(CAST(a AS STRING))"),
        ("greatest(a, b)", "GREATEST(COALESCE(a, b), COALESCE(b, a))"),
        ("log(a)", "LOG(a, 10)"),
        (r"a like 'b\%'", r"a LIKE 'b\\\\%'"),
        ("regexp_replace(a, 'b', 'c', 'g')", "REGEXP_REPLACE(a, 'b', 'c')"),
    ],
)
def test_an_expression_of_a_key_keeps_its_meaning(written, sent):
    assert translated(written) == sent


def test_replacing_the_first_match_is_refused():
    with pytest.raises(ProjectError, match="every match"):
        translated("regexp_replace(a, 'b', 'c')")


def test_the_example_compiles_without_credentials(tmp_path, capsys):
    example = Path(__file__).parents[3] / "examples" / "flights"
    shutil.copytree(example / "models", tmp_path / "models")
    assert main(["compile", str(tmp_path), "--dialect", "bigquery", "--json"]) == 0
    partitioned = 0
    for model in json.loads(capsys.readouterr().out)["models"]:
        create = sqlglot.parse_one(model["sql"], read="bigquery")
        dates = [Column(name, DIALECT.parse_type("DATE")) for name in ("ds", "month_start")]
        BigQueryProfile().check_layout(create, [each for each in dates if each.name in create.expression.named_selects])
        partitioned += "PARTITION BY" in model["sql"]
    assert partitioned == 7
