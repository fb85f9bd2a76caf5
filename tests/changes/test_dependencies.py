"""What a result depends on beside rows: users' definitions, collations, the clock and the SQL's spelling."""

import pytest

from support import codes

RAW = "create table raw as select * from (values (1, 1, 'a'), (1, 2, 'B'), (2, 10, 'c')) t(k, n, t)"
FUNCTION = "create or replace function {} language sql immutable as $$select {}$$"


def assert_follows(place, sql, change, clauses=""):
    """The change must alter the result. A model that has nothing to do with it is left alone."""
    place.write(f"model m {{ partition_by [k] {clauses} sql {{ {sql} }} }} model other {{ sql {{ select 1 as x }} }}")
    assert place.run().ok
    before = place.select("select * from m")
    place.sql(change)
    assert place.project.status()["m"].state == "stale"
    assert place.run()["other"].action == "skipped"
    place.assert_equals("m", sql)
    assert place.select("select * from m") != before


@pytest.mark.parametrize("clauses", ["", "freshness 1w"])
@pytest.mark.parametrize(
    ("value", "before", "change"),
    [
        ("initcap(t)", "macro initcap(x) as 1", "macro initcap(x) as 2"),
        ('"LEN" /* so */ (t)', 'macro "len"(x) as 1', 'macro "len"(x) as 2'),
        ('main."a ""b"""(t)', 'macro "a ""b"""(x) as 1', 'macro "a ""b"""(x) as 2'),
        ("upper(t)", "macro unrelated() as 1", "macro upper(x) as 'mine'"),
        ("t.upper()", "macro unrelated() as 1", "macro upper(x) as 'mine'"),
        ("f(n)", "macro g(x) as 1; create macro f(x) as g(x)", "macro g(x) as 2"),
        ("today()", "macro today() as 1", "macro today() as 2"),
        ("(n / 7)::money", "type money as decimal(9, 1)", "type money as decimal(9, 3)"),
        ('cast(n / 7 as main."Money")', "type money as decimal(9, 1)", "type money as decimal(9, 3)"),
    ],
)
def test_duckdb_definitions(duck, value, before, change, clauses):
    duck.sql(RAW, f"create {before}")
    assert_follows(duck, f"select k, {value} as v from raw", f"create or replace {change}", clauses)


def test_a_macro_that_syntax_calls(duck):
    duck.sql(RAW)
    duck.write("model m { sql { select t || 'x' as v from raw } }")
    duck.run()
    duck.sql("create macro \"||\"(a, b) as 'mine'")
    duck.run()
    assert duck.select("select distinct v from m") == [("mine",)]


def test_a_model_that_a_macro_reads_is_built_first(duck):
    duck.sql(RAW, "create table up as from raw", "create macro rows_of_up() as table from up", "drop table up")
    duck.write("model down { sql { from rows_of_up() } } model up { from raw }")
    assert duck.run(threads=1).ok


def test_an_unchanged_type_leaves_its_model_steady_and_a_changed_one_stops_no_merge(duck):
    duck.sql(RAW, "create type mood as enum ('a', 'B', 'c')")
    duck.write("model m { merge_strategy: upsert unique_key [n] sql { select n, t::mood < 'c' as v from raw } }")
    assert [duck.run()["m"].action for _ in range(2)] == ["built", "skipped"]
    duck.sql("create or replace type mood as enum ('c', 'B', 'a', 'd')", "delete from raw where n = 10")
    result = duck.run()["m"]
    assert (result.rows, result.reasons[0].detail) == (3, "the type mood changed")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("value", "before", "change"),
    [
        ("t <-> 1", "f(text, int) returns int", "; create operator <-> (leftarg = text, rightarg = int, function = f)"),
        (
            "t operator(public.+) 1",
            "f(text, int) returns int",
            "; create operator + (leftarg = text, rightarg = int, function = f)",
        ),
        ("r.total", "total(raw) returns int", ""),
        ('"InitCap"(n)', '"InitCap"(int) returns int', ""),
        ("year(n)", "year(int) returns int", ""),
        ("getdate()", "getdate() returns int", ""),
        ("tally(n) over ()", "f(int, int) returns int", "; create aggregate tally(int) (sfunc = f, stype = int)"),
    ],
)
def test_postgres_functions(postgres, value, before, change):
    postgres.sql(RAW, FUNCTION.format(before, 1) + change)
    assert_follows(postgres, f"select k, {value} as v from raw r", FUNCTION.format(before, 2), "freshness 1w")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sql", "before", "change"),
    [
        (
            "select k, (n / 7.0)::cash::text from raw",
            "create domain cash numeric(9, 1)",
            "drop domain cash; create domain cash numeric(9, 3)",
        ),
        (
            "select k, enum_last(null::mood)::text from raw",
            "create type mood as enum ('a')",
            "alter type mood add value 'b'",
        ),
        ("select k, r.to_json::text from raw r", "select 1", "update raw set n = 0"),
        ("select k, min(t) from raw group by k", "select 1", 'alter table raw alter t type text collate "en-x-icu"'),
        (
            "select * from only raw",
            "create table kid () inherits (raw)",
            "with x as (delete from raw where n = 2 returning *) insert into kid table x",
        ),
    ],
)
def test_postgres_types_and_tables(postgres, sql, before, change):
    postgres.sql(RAW, before)
    assert_follows(postgres, sql, change)


@pytest.mark.slow
def test_an_extension_and_an_operator_on_another_type_cost_no_partial_refresh(postgres):
    postgres.sql(RAW, "create extension citext", "create type mood as enum ('a')")
    postgres.sql(FUNCTION.format("f(mood, int) returns bool", "true"))
    postgres.sql("create operator = (leftarg = mood, rightarg = int, function = f)")
    postgres.write("model m { partition_by [k] sql { select k, max(n) from raw where t::citext = 'b' group by k } }")
    postgres.run()
    postgres.sql("update raw set n = 3 where n = 2")
    assert postgres.run()["m"].partitions == [[1]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("condition", "volatile"),
    [
        ("ts < 'now'", True),
        ("ts::date = ' Today '", True),
        ("ts < $$tomorrow 10:00$$", True),
        ("ts < timestamp 'yesterday'", True),
        ("ts < 'now'::text::timestamp", True),
        ("ts <@ '[2020-01-01,today)'::tsrange", True),
        ("ts < coalesce(null, ts, E'now')", True),
        ("t = 'today' and ts::date > '2020-01-01'", False),
        ("t <> 'Buy now'", False),
    ],
)
def test_the_clock_in_a_string(postgres, condition, volatile):
    postgres.sql(RAW, "alter table raw add ts timestamp")
    postgres.write(f"model m {{ sql {{ select k from raw where {condition} }} }}")
    assert postgres.run().ok
    assert codes(postgres.run()["m"]) == ["volatile"] * volatile


@pytest.mark.slow
@pytest.mark.parametrize("call", ["jsonb_array_elements_text(j)", "regexp_split_to_table(t, ',')"])
def test_a_function_that_only_spreads_a_value_over_rows_is_steady(postgres, call):
    postgres.sql(RAW)
    sql = f"select k, e.v from raw cross join {call} as e(v)"
    postgres.sql("alter table raw add j jsonb default '[1, 2]'")
    assert_follows(postgres, sql, "update raw set j = '[3]', t = 'x,y' where k = 2")
    assert postgres.run()["m"].action == "skipped"


@pytest.mark.parametrize(("before", "after"), [("", "collate nocase"), ("collate noaccent", "collate nocase")])
def test_a_collation_of_a_source_and_of_a_parent(duck, before, after):
    duck.sql(RAW, f"alter table raw alter t type text {before}")
    assert_follows(duck, "select k, min(t) as t from raw group by k", f"alter table raw alter t type text {after}")
    for collation, first in ((before or "collate c", "B"), (after, "a")):
        duck.write(
            f"model p {{ sql {{ select t {collation} as t from raw }} }} model c {{ sql {{ select min(t) from p }} }}"
        )
        assert duck.run().ok and duck.rows("c") == [(first,)]


@pytest.mark.parametrize(
    "rest",
    [
        "raw where date '2020-01-01' < current_date",
        "raw where date '2020-01-01' < today ( ) and 'now()' <> 'current_date' -- now()\n",
        "(select *, now() as at from raw)",
        "read_parquet( 'raw.parquet' /* ) */ )",
        "'raw.parquet'",
    ],
)
def test_the_users_text_runs_beside_the_clock_and_files(duck, rest):
    """sqlglot would write each of these calls another way."""
    duck.sql(RAW, "create macro safe_divide(a, b) as 7", "create macro nvl(a, b) as 8")
    duck.parquet("raw.parquet", "select 1 as n")
    duck.write(f"model m {{ sql {{ select distinct safe_divide(n, 0), nvl(n, 0) from {rest} }} }}")
    assert duck.run().ok and duck.rows("m") == [("7", "8")]


def test_the_runs_clock_stands_in_and_a_bare_use_keeps_its_name(duck):
    duck.write("model m { sql { select current_date, today() + 1 as next, localtimestamp::date as local } }")
    duck.run(now="2025-03-14")
    assert duck.sql('select "current_date"::text, next::text, local::text from m') == [
        ("2025-03-14", "2025-03-15", "2025-03-14")
    ]


@pytest.mark.parametrize(("value", "edited"), [("max(n)", "max(n"), ("max(coalesce(n, 0))", "max(nvl(n, 0))")])
def test_an_edit_that_only_the_parser_would_accept_is_not_fresh(duck, value, edited):
    duck.sql(RAW)
    for each, code in ((value, 0), (edited, 1)):
        duck.write(f"model m {{ sql {{ select {each} as v from raw }} }}")
        assert min(duck.strata("run").code, 1) == code


@pytest.mark.parametrize(("zone", "unit"), [("America/New_York", "hour"), ("America/Havana", "day")])
@pytest.mark.parametrize("grouped", [True, False])
def test_a_time_that_comes_twice(duck, zone, unit, grouped):
    duck.sql("create table raw as select timestamptz '2024-11-03 05:30Z' + to_hours(i) as ts from range(-30, 30) t(i)")
    key = f"date_trunc('{unit}', ts)"
    keys, sql = (
        ("k", f"select {key} as k, count(*) as n from raw group by 1")
        if grouped
        else (key, "select *, 1 as n from raw")
    )
    duck.write(f"model m {{ partition_by [{keys}] sql {{ {sql} }} }}")
    duck.write(f'timezone = "{zone}"', "strata.toml")
    duck.run()
    duck.sql("insert into raw values ('2024-11-03 04:30Z'), ('2024-11-03 05:30Z')")
    result = duck.run()["m"]
    assert (result.action, result.state, duck.sql("select sum(n) from m")) == ("refreshed", "fresh", [(62,)])


@pytest.mark.slow
def test_to_date_is_a_key_in_the_postgres_dialect_too(postgres):
    postgres.write("model m { partition_by [to_date(ts)] sql { select timestamp '2025-01-01 10:00' as ts } }")
    assert postgres.run()["m"].rows == 1
