"""Every entry and every reading, on real DuckDB, PostgreSQL and Spark: a translation gives what its source gives.

It stands among Spark's tests so that it shares their JVM.
"""

import math
import re
from collections import defaultdict
from datetime import datetime

import pytest
import translation_samples as samples
from postgres_server import IN_URL, postgres_server

from strata_adapters import ProjectError, WarehouseError, connect
from strata_adapters.analysis.exact.engines import ENGINES
from strata_adapters.analysis.exact.entries import WINDOWS
from strata_adapters.analysis.exact.patterns import readings
from strata_adapters.analysis.exact.spelling import Speller
from strata_adapters.analysis.query import Foreign
from strata_adapters.analysis.translation import translate
from strata_adapters.language.declarations import Text
from strata_adapters.project.cache import Cache
from strata_adapters.project.typed_queries import Typing
from strata_adapters.tables import Kind

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("spark")]

ZONE = "America/New_York"
BATCH = 200
GROUPED = ("count", "sum", "avg", "mean", "min(", "min_", "max", "any_value", "stddev", "var", "bool_", "logical")
GROUPED += ("arg_", "quantile", "percentile", "median", "string_agg")


class Side:
    """An engine, with the table of awkward values."""

    def __init__(self, warehouse, folder=None):
        self.warehouse, self.dialect = warehouse, warehouse.dialect
        rows = samples.table_sql(self.dialect)
        if folder:
            warehouse.execute(f"INSERT OVERWRITE DIRECTORY '{folder}' USING parquet {rows}")
            warehouse.execute(f"CREATE TEMPORARY VIEW awkward USING parquet OPTIONS (path '{folder}')")
        else:
            warehouse.execute(f"CREATE TABLE awkward AS {rows}")

    def translated(self, sql, written_in):
        origin = Text(sql, "sample", sql, 0)
        query = translate(Foreign(sql, written_in), origin, self.dialect)
        query = Typing(self.warehouse, Cache(None)).query(
            query, origin, ["awkward"] * len(query.references), lambda _: samples.columns()
        )
        return query.fill(["awkward"] * len(query.references), self.dialect, datetime.now().astimezone())

    def rows(self, sql, order=""):
        """Times come as text, which no driver shifts."""
        columns, dialect = self.warehouse.describe(sql), self.dialect
        listed = ", ".join(
            dialect.to_text(dialect.quote(c.name), c.type) if c.type.kind in TIMES else dialect.quote(c.name)
            for c in columns
        )
        rows = self.warehouse.execute(f"SELECT {listed} FROM ({sql}) AS q {order}")
        return [[(column.type.kind, value) for column, value in zip(columns, row, strict=True)] for row in rows]


TIMES = (Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMPTZ, Kind.JSON)


@pytest.fixture(scope="module")
def sides(spark_url, tmp_path_factory):
    """PostgreSQL is there twice: as a source it sorts by code point, and as a target by language, as most do."""
    with postgres_server("jit=off") as port:
        server = f"postgresql://strata:{IN_URL}@127.0.0.1:{port}/"
        with connect(server + "postgres") as admin:
            admin.execute("CREATE DATABASE plain TEMPLATE template0 LC_COLLATE 'C' LC_CTYPE 'C.UTF-8'")
            admin.execute("CREATE DATABASE english TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'")
        with (
            connect("duckdb://:memory:", timezone=ZONE) as duckdb,
            connect(server + "plain", timezone=ZONE) as plain,
            connect(server + "english", timezone=ZONE) as english,
            connect(spark_url("translation"), timezone=ZONE) as spark,
        ):
            both = {"duckdb": Side(duckdb), "spark": Side(spark, tmp_path_factory.mktemp("awkward"))}
            yield both | {"postgres": Side(plain)}, both | {"postgres": Side(english)}


def agree(one, other):
    (kind, value), (other_kind, other_value) = one, other
    if value is None or other_value is None:
        return value is other_value
    if kind in TIMES or other_kind in TIMES:
        return kind is other_kind and (
            kind is Kind.JSON or datetime.fromisoformat(value) == datetime.fromisoformat(other_value)
        )
    if isinstance(value, float) or isinstance(other_value, float):
        return math.isclose(value, other_value, rel_tol=1e-12, abs_tol=1e-15) or (
            value != value and other_value != other_value
        )
    return value == other_value and isinstance(value, bool) == isinstance(other_value, bool)


def frame_of(reading):
    """The kind of query in which a pattern stands, and what follows it there."""
    pattern = reading.pattern
    lowered = pattern.lower().removeprefix("cast(").removeprefix("(")
    if lowered.startswith(tuple(entry.partition("(")[0] + "(" for entry in WINDOWS)):
        return "SELECT id, {} FROM awkward", " OVER (PARTITION BY g % 3 ORDER BY x DESC, id)"
    if "generate_series" in reading.meaning:
        return "SELECT id, {} FROM awkward ", ""
    if lowered.startswith("grouping"):
        return "SELECT 1 AS id, {} FROM awkward WHERE id = 0 GROUP BY ROLLUP (s, i, m) ORDER BY 2, 3, 4", ""
    if lowered.startswith(GROUPED) or "$over" in pattern:
        return "SELECT g AS id, {} FROM awkward GROUP BY g", ""
    return "SELECT id, {} FROM awkward", ""


def differences(source, target, frame, expressions):
    """All are tried in one statement. If that fails, the culprits are found by halving."""
    sql = frame.format(", ".join(f"{each} AS v{at}" for at, each in enumerate(expressions)))
    try:
        wanted = source.rows(sql, "ORDER BY 1, 2")
        found = target.rows(target.translated(sql, source.dialect.name), "ORDER BY 1, 2")
    except WarehouseError as error:
        if len(expressions) == 1:
            return [f"{expressions[0]}: {error.message[:200]}"]
        half = len(expressions) // 2
        return [
            line
            for part in (expressions[:half], expressions[half:])
            for line in differences(source, target, frame, part)
        ]
    lines = []
    for at, each in enumerate(expressions, 1):
        has_no_order = re.search("string_agg|collect_list", each, re.I) and "order by" not in each.lower()
        cells = [
            [(row[at][0], row[at][1] and sorted(row[at][1])) if has_no_order else row[at] for row in rows]
            for rows in (wanted, found)
        ]
        if bad := [(row[0][1], a[1], b[1]) for row, a, b in zip(wanted, *cells, strict=True) if not agree(a, b)]:
            lines.append(f"{each}: row, wanted, found {bad[:2]}")
    return lines


@pytest.fixture
def used(monkeypatch):
    """The readings that have gone into a translation."""
    meant, found = Speller.meant, set()

    def noting(self, reading, *arguments):
        if value := meant(self, reading, *arguments):
            found.add((reading.meaning, reading.pattern))
        return value

    monkeypatch.setattr(Speller, "meant", noting)
    return found


@pytest.mark.parametrize(
    ("written_in", "runs_on"),
    [("duckdb", "postgres"), ("duckdb", "spark"), ("postgres", "duckdb"), ("spark", "duckdb")],
)
def test_each_entry_and_reading(sides, used, written_in, runs_on):
    source, target, engine = sides[0][written_in], sides[1][runs_on], ENGINES[written_in]
    by_frame = defaultdict(dict)
    for reading in readings(engine):
        frame, over = frame_of(reading)
        for sample in samples.samples_of(reading.pattern, engine.formats, reading.meaning):
            try:
                target.translated(frame.format(sample + over), written_in)
            except ProjectError:
                continue
            by_frame[frame][sample + over] = None
    found = [
        line
        for frame, expressions in by_frame.items()
        for size in [1 if frame.endswith(" ") else BATCH]
        for start in range(0, len(expressions), size)
        for line in differences(source, target, frame, list(expressions)[start : start + size])
    ]
    held = {meaning for meaning, _ in used} if engine.is_reference else {pattern for _, pattern in used}
    wanted = set(ENGINES[runs_on].spellings) if engine.is_reference else set(engine.readings)
    assert not found, "\n".join(found)
    assert not wanted - held, "these have no sample"


CLAUSES = [
    "select s, x from awkward order by s desc, x, id limit 9 offset 2",
    "select distinct s from awkward order by s limit 6",
    "select distinct s as word, b from awkward order by 1 desc nulls first, b limit 6",
    "select distinct on (b) b, s, id from awkward order by b, s desc, id",
    "select g, id from awkward qualify row_number() over (partition by g order by s, id) = 1",
    "select b, sum(i) as i, count(*) filter (where x > 0) as c from awkward group by all having sum(i) <> 1 order by"
    " all",
    "select i + 1 as next, next * 2 as twice from awkward where next > 0",
    "select i % 2 as i, count(*) as c from awkward group by i",
    "select date_trunc('month', d) as month, max(s) as top from awkward group by month order by top, month limit 4",
    "select date_trunc('year', d) as y, count(*) as c from awkward group by date_trunc('year', d)",
    "select b, i, grouping(b) as k, count(*) as c from awkward group by grouping sets ((b, i), b, ())",
    "select * exclude (c) replace (a + 1 as a) from (select i, s, x from awkward) t(a, b, c)",
    "select * from (select s, g from awkward) a full join (select g, i from awkward where g > 9) b using (g)",
    "select s from awkward union select s2 from awkward order by 1 limit 5",
    "(select i from awkward except all select i2 from awkward where b) intersect select m from awkward",
    "select id from awkward a where exists (select 1 from awkward b where b.i = a.i2) and i not in (select g"
    " from awkward)",
    "select id, (select max(m) from awkward b where b.g = a.g) as top from awkward a",
    "with v(k, name) as (values (1, 'a'), (2.5, null)) select * from v",
    "select sum(k) as total from range(4) t(k), generate_series(1, 2) where generate_series > 1",
    "select id, sum(m) over w as a, last_value(i) over w as b, avg(i) over (w rows 2 preceding) as c"
    " from awkward window w as (partition by b order by d desc, id)",
    "select id, count(*) over (order by d range between interval 7 day preceding and current row) as c from awkward",
    "select id, count(*) over (order by t range interval 30 day preceding) as a,"
    " count(*) over (order by date_trunc('month', d) range interval 40 day preceding) as c from awkward",
    "select id, case when b then d else t end as a, coalesce(t, z) as c, case i when 7 then 'x' end as e from awkward",
    "select id from awkward where d >= '2025-01-01' and t < '2025-06-01 10:00' or z > d - interval 1 week",
    "select id, i - -1 as a, i - (i2 - i3) as c, not b is null as e, s not like 'a%' as f, 1e2 / 3 as h from awkward",
    """select 'a\\b''${c}' as "Odd name", 12345678901234567890 as big, 0.1 + 0.2 = 0.3 as exact""",
]


@pytest.mark.parametrize("runs_on", ["postgres", "spark"])
def test_clauses(sides, runs_on):
    source, target = sides[0]["duckdb"], sides[1][runs_on]
    for sql in CLAUSES:
        wanted, found = (
            sorted(rows, key=place) for rows in (source.rows(sql), target.rows(target.translated(sql, "duckdb")))
        )
        assert len(wanted) == len(found) > 0, sql
        assert all(agree(*cells) for rows in zip(wanted, found, strict=True) for cells in zip(*rows, strict=True)), sql


def place(row):
    return [(value is None, 0 if value is None else value) for _, value in row]
