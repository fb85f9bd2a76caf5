"""SQL in another dialect than the warehouse's is translated exactly, or refused. Spark's tests hold the lists."""

import re
from datetime import UTC, datetime
from pathlib import Path
from typing import ClassVar

import duckdb
import pytest
import sqlglot
import translation_samples as samples

from strata_adapters import Dialect, ProjectError, get_dialect, load_project
from strata_adapters.analysis.exact.engines import ENGINES
from strata_adapters.analysis.exact.entries import ENTRIES
from strata_adapters.analysis.exact.patterns import readings
from strata_adapters.analysis.exact.writing import write
from strata_adapters.analysis.query import Foreign
from strata_adapters.analysis.translation import translate
from strata_adapters.language.declarations import Text
from strata_adapters.tables import Column

HERE = Path(__file__).parent
CLOUDS = ["bigquery", "redshift", "snowflake"]


def translated(sql, dialect, written_in="duckdb", columns_of=lambda _: samples.columns()):
    dialect = get_dialect(dialect) if isinstance(dialect, str) else dialect
    foreign, origin = Foreign(sql, written_in), Text(sql, "m.sql", sql, 0)
    query = translate(foreign, origin, dialect)
    names = [each.name[-1] for each in query.references]
    inputs = [[Column(dialect.fold(each.name), each.type) for each in columns_of(name)] for name in names]
    template = write(foreign, query.references, origin, dialect, inputs, (), lambda _: None)
    return type(query)(template, "").fill(names, dialect, datetime.now(UTC))


def value(sql, dialect, written_in="duckdb"):
    return re.sub(
        '["`]', "", translated(f"select {sql} from t", dialect, written_in).split("\nFROM")[0].removeprefix("SELECT ")
    )


@pytest.mark.parametrize(
    ("sql", "construct"),
    [
        ("select range(3)", "range()"),
        ("select cast(x as varchar) from t", "cast as varchar of double"),
        ("select try_cast(s as int) from t", "try_cast as integer"),
        ("select x // 2 from t", "the operator // of double, 2"),
        ("select t - t2 from t", "the operator - of timestamp, timestamp"),
        ("select z - z2 > interval 1 day from t", "the operator - of timestamptz, timestamptz"),
        ("select concat_ws('|', s, x) from t", "concat_ws("),
        ("select strftime(t, '%U') from t", "strftime(…, '%U')"),
        (r"select regexp_matches(s, '\bx') from t", "regexp_matches("),
        ("select regexp_replace(s, 'a|ab', '') from t", "regexp_replace("),
        ("select median(m) from t", "median(decimal)"),
        ("select i = s from t", "the operator = of integer, text"),
        ("select extract(millisecond from t) from t", "extract(millisecond)"),
        ("select [1, 2]", "[1, 2]"),
        ("select 1 from t where i", "a condition of integer"),
        ("select 1 from t natural join t as u", "NATURAL in JOIN"),
        ("select 1 from t using sample 3", "SAMPLE in SELECT"),
        ("select d from t union all select t from t", "UNION ALL of these types (date, timestamp)"),
        ("select sum(i) as i from t having i > 1", "i, which here may mean a column or an alias"),
        ("select sum(i) over (order by id rows 1 preceding exclude ties) from t", "EXCLUDE"),
    ],
)
def test_what_is_not_listed_is_refused_with_its_name_its_line_and_the_ways_out(sql, construct):
    with pytest.raises(ProjectError) as raised:
        translated(f"-- first\n{sql}", "postgres")
    assert raised.value.message.startswith(construct) and raised.value.position.line == 2
    assert 'dialect = "postgres"' in raised.value.hint and "functions = [" in raised.value.hint


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("avg(i)", "CAST(SUM(i) AS DOUBLE PRECISION) / NULLIF(COUNT(i), 0)"),
        ("concat(s, s2)", "COALESCE(s, '') || COALESCE(s2, '')"),
        ("sum(i) filter (where b)", "SUM(CASE WHEN b THEN i END)"),
        ("count(*) filter (where b)", "COUNT(CASE WHEN b THEN 1 END)"),
        ("i is distinct from i2", "COALESCE(i <> i2, (i IS NULL) <> (i2 IS NULL))"),
        ("regexp_replace(s, 'a', 'b', 'g')", "REGEXP_REPLACE(s, 'a', 'b')"),
    ],
)
def test_on_redshift(written, sent):
    assert value(written, "redshift") == sent


@pytest.mark.parametrize("dialect", ["bigquery", "redshift", "spark"])
def test_replacing_the_first_match_is_refused_where_every_match_would_go(dialect):
    with pytest.raises(ProjectError, match="regexp_replace"):
        value("regexp_replace(s, 'a', 'b')", dialect)


def test_a_cast_to_text_does_not_hide_that_the_warehouse_lacks_the_function():
    with pytest.raises(ProjectError, match=r"concat_ws\(.*to redshift"):
        value("concat_ws('|', i, s)", "redshift")


@pytest.mark.parametrize("name", ENGINES)
def test_an_engine_spells_only_entries_and_with_their_holes(name):
    for entry, spelling in ENGINES[name].spellings.items():
        holes = [set(re.findall(r"\$\*?\w+", each)) - {"$over"} for each in (entry, spelling)]
        assert entry in ENTRIES and holes[0] - {"$precision"} <= holes[1] <= holes[0], entry


@pytest.mark.parametrize("name", CLOUDS)
def test_a_cloud_gets_sql_that_parses_and_is_read_in_turn(name):
    """Whether it means the same rests on the vendor's reference."""
    engine, own = ENGINES[name], get_dialect(name)
    for entry in engine.spellings:
        sample = next(samples.samples_of(entry, {code: code for code in engine.formats}))
        assert sqlglot.parse_one(translated(f"select {sample} from t", own), read=name), entry
    for reading in readings(engine):
        if not reading.is_entry:
            assert any(_passes(each, name) for each in samples.samples_of(reading.pattern, engine.formats)), (
                reading.pattern
            )


def _passes(sql, written_in):
    try:
        return value(sql, "duckdb", written_in)
    except ProjectError:
        return None


@pytest.fixture(scope="module")
def analytical():
    with duckdb.connect() as db:
        db.execute((HERE / "analytical_schema.sql").read_text())
        yield db, re.findall(r"^-- \w+: \w+\n(.*?);", (HERE / "analytical_queries.sql").read_text(), re.M | re.S)


class Plain(Dialect):
    name = "sqlite"


@pytest.mark.parametrize("dialect", [*CLOUDS, "postgres", "spark", "databricks", Plain()])
def test_everyday_analytical_sql_passes(analytical, dialect):
    db, queries = analytical

    def columns_of(table):
        return [
            Column(name, get_dialect("duckdb").parse_type(kind))
            for name, kind, *_ in db.execute(f"describe {table}").fetchall()
        ]

    assert len([translated(sql, dialect, columns_of=columns_of) for sql in queries]) == 30


def test_a_plugin_adds_spellings_and_takes_them_away():
    class Acme(Dialect):
        name, sqlglot_name = "acme", "postgres"
        spellings: ClassVar = {"strpos($text, $text2)": "LOCATE($text2, $text)", "length($text)": None}

    assert value("contains(s, 'a')", Acme()) == "LOCATE('a', s) > 0"
    for refused in ("length(s)", "md5(s)"):
        with pytest.raises(ProjectError, match="to acme"):
            value(refused, Acme())


def foreign(box, models, more=""):
    box.sql("create table t as select 7 as i, 2.5::double as x, 'abc' as s, date '2025-01-31' as d")
    box.write(f'dialect = "postgres"\n{more}', "strata.toml")
    box.write(models)


def test_types_decide_in_models_checks_deletions_and_queries(box):
    foreign(
        box,
        """model m { check "half / 2 = 1" check sql { select * from this where half / 2 <> 1 }
          sql { select i / 2 as half, x / 2 as y from t } }
        model kept { from t  merge_strategy: upsert unique_key [i] cdc_delete: "i / 2 = 3" }""",
    )
    assert box.run().ok
    assert (box.rows("m"), box.rows("kept")) == ([("3", "1.25")], [])
    with box.project.query("select half / 2, y / 2 from m") as result:
        assert list(result.rows) == [(1, 0.625)]


def test_a_change_of_type_changes_the_translation(box):
    foreign(box, "model m { sql { select i / 2 as half from t } }")
    box.run()
    box.sql("alter table t alter i type double")
    box.run()
    assert box.rows("m") == [("3.5",)]
    box.sql("alter table t alter i type varchar")
    with pytest.raises(ProjectError, match="the operator / of text"):
        box.run()


def test_a_declared_function_passes_as_written_and_has_a_type(box):
    foreign(
        box,
        "model m { sql { select round(x) as r, substring(s, -1) as c, bit_count(i) / 2 as n,\n"
        "extract(millennium from d) as e from t } }",
        'functions = ["round", "substring", "bit_count", "extract"]',
    )
    assert box.run().ok
    assert box.rows("m") == [("3.0", "c", "1", "3")]


def test_a_partition_key_is_judged_too(box):
    foreign(box, "model m { from t  partition_by [date_trunc('month', d), i % 2] }")
    assert box.run().ok
    box.write("model m { from t  partition_by [round(x)] }")
    with pytest.raises(ProjectError, match=r"the partition key round\(x\)"):
        box.run()


def test_compile_says_when_it_guesses_types(box):
    box.sql("create table t as select 2.5::double as x")
    box.write("model m { sql { select cast(x as bigint) as n from t } }")
    [guessed] = box.project.compile("spark").models
    [typed] = load_project(box.folder, warehouse=str(box.database)).compile("spark").models
    assert "guessed" in guessed.notes[0] and not typed.notes and "RINT(" in typed.sql
