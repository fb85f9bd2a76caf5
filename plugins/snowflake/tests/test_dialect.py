import json
import shutil
from pathlib import Path

import duckdb
import pytest
import sqlglot

from strata_adapters import PartitionKey, get_dialect
from strata_adapters.cli import main
from strata_adapters.keys import guess_key
from strata_adapters.tables import Column, Kind, Relation
from strata_conformance import RuleBroken
from strata_conformance.profiles.snowflake import SnowflakeProfile

DIALECT = get_dialect("snowflake")
TYPES = dict.fromkeys(["YEAR", "MONTH", "DAY", "N"], "NUMBER(38,0)")
TYPES |= {"DS": "DATE", "G": "VARCHAR", "V": "VARIANT", "LTZ": "TIMESTAMP_LTZ", "TZ": "TIMESTAMP_TZ"}
COLUMNS = tuple(Column(name, DIALECT.parse_type(native)) for name, native in TYPES.items())


def check(script, columns=COLUMNS):
    create, *alterations = sqlglot.parse(script, read="snowflake")
    profile = SnowflakeProfile()
    profile.check_layout(create, columns)
    for each in filter(None, alterations):
        profile.rewrite(each)


@pytest.mark.parametrize(
    ("keys", "clause", "why"),
    [
        (["year", "month", "day"], 'CLUSTER BY ("YEAR", "MONTH", "DAY")', "clustering key"),
        (["g"], 'CLUSTER BY ("G")', "five or six bytes"),
        (["n % 7"], 'CLUSTER BY (("N" % 7))', "clustering key"),
        (["to_date(ltz)"], 'CLUSTER BY (CAST("LTZ" AS DATE))', "clustering key"),
        (["to_date(tz)"], 'CLUSTER BY (CAST(CAST("TZ" AS TIMESTAMPLTZ) AS DATE))', "clustering key"),
        (["ds", "year", "month", "day", "n"], 'CLUSTER BY ("DS", "YEAR", "MONTH", "DAY")', "than they save: n"),
        (["v"], "", "such types: v"),
    ],
)
def test_any_keys_get_a_valid_layout_and_a_reason(keys, clause, why):
    keys = [guess_key(key, COLUMNS) for key in keys]
    layout = DIALECT.layout(keys)
    assert layout.clause == clause
    assert why in layout.why
    check(";".join(DIALECT.create_table(Relation("T"), "SELECT * FROM s", keys)))


def test_a_bare_string_is_a_column():
    assert DIALECT.partition_clause(["ds"]) == DIALECT.partition_clause([PartitionKey("ds")]) == 'CLUSTER BY ("DS")'


@pytest.mark.parametrize(
    ("rest", "rule"),
    [
        ("PARTITION BY (ds) AS SELECT * FROM s", "no PARTITION BY"),
        ("COPY GRANTS AS SELECT * FROM s", "needs OR REPLACE"),
        ("CLUSTER BY (ds) AS SELECT * FROM s", "a list of columns"),
        ('AS SELECT * FROM s; ALTER TABLE t CLUSTER BY ("ds")', "the table lacks"),
        ("AS SELECT * FROM s; ALTER TABLE t CLUSTER BY (v)", "cannot cluster on V"),
        ("AS SELECT * FROM s; ALTER TABLE t CLUSTER BY (MAX(n))", "one row alone"),
    ],
)
def test_the_rules_refuse_what_snowflake_does(rest, rule):
    with pytest.raises(RuleBroken, match=rule):
        check(f"CREATE TABLE t {rest}")


@pytest.mark.parametrize(("value", "text"), [("1e308", "formatted"), ("nan", "nan"), ("inf", "inf"), ("-inf", "-inf")])
def test_only_finite_floats_take_the_fixed_format(value, text):
    with duckdb.connect() as db:
        db.execute("CREATE MACRO to_char(value, format) AS 'formatted'")
        sql = DIALECT.to_text(f"CAST('{value}' AS DOUBLE)", DIALECT.parse_type("FLOAT"))
        assert db.execute(f"SELECT {sql}").fetchall() == [(text,)]


def test_only_simple_names_fold():
    assert [DIALECT.fold(name) for name in ("daily_1$", "two words", "é")] == ["DAILY_1$", "two words", "é"]


def test_a_number_without_a_fraction_is_an_integer():
    assert [DIALECT.parse_type(native).kind for native in ("NUMBER(38,0)", "NUMBER(9,2)")] == [
        Kind.INTEGER,
        Kind.DECIMAL,
    ]


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("cast(a as timestamptz)", "CAST(a AS TIMESTAMPLTZ)"),
        ("cast(a as hugeint)", "CAST(a AS DECIMAL(38, 0))"),
        ("cast(a as json)", "PARSE_JSON(CAST(a AS VARCHAR))"),
        ("try_cast(a as int)", "TRY_CAST(CAST(a AS VARCHAR) AS INT)"),
        ("a / b", "CAST(a AS DOUBLE) / b"),
        ("log(a)", "LOG(10, a)"),
        ("regexp_matches(a, 'b')", "(REGEXP_COUNT(a, 'b') > 0)"),
        ("regexp_replace(a, 'b', 'c')", "REGEXP_REPLACE(a, 'b', 'c', 1, 1)"),
        ("regexp_replace(a, 'b', 'c', 'g')", "REGEXP_REPLACE(a, 'b', 'c', 1, 0)"),
    ],
)
def test_an_expression_of_a_key_keeps_its_meaning(written, sent):
    assert DIALECT.adapt(sqlglot.parse_one(written, read="duckdb")).sql("snowflake") == sent


def test_the_example_compiles_without_credentials(tmp_path, capsys):
    example = Path(__file__).parents[3] / "examples" / "flights"
    shutil.copytree(example / "models", tmp_path / "models")
    assert main(["compile", str(tmp_path), "--dialect", "snowflake", "--json"]) == 0
    clustered = 0
    for model in json.loads(capsys.readouterr().out)["models"]:
        create, *_ = sqlglot.parse(model["sql"], read="snowflake")
        columns = [Column(name, DIALECT.parse_type("DATE")) for name in create.expression.named_selects]
        check(model["sql"], columns)
        clustered += "CLUSTER BY" in model["sql"]
    assert clustered == 7
