"""A table that keeps history takes batches of other shapes, edits and new names, and loses nothing."""

from datetime import date, datetime
from decimal import Decimal

import pytest
from branches import env, ran

from support import actions, states

UPSERT = "model m { from s merge_strategy: upsert unique_key [id] %s }"


def offered(place, select, **options):
    place.sql("drop table if exists s", f"create table s as {select}")
    return place.run(**options).models[-1]


@pytest.mark.parametrize(
    ("first", "second", "values"),
    [
        ("cast(1.5 as double precision)", "3", [1.5, 3.0]),
        ("cast(1 as int)", "cast(5000000000 as bigint)", [1, 5000000000]),
        ("cast(1 as bigint)", "cast(2.5 as double precision)", [1.0, 2.5]),
        ("cast(1 as bigint)", "cast(2 as double precision)", [1, 2]),
        ("cast(1.25 as decimal(3, 2))", "1000", [Decimal("1.25"), Decimal("1000.00")]),
        ("cast(1.25 as decimal(3, 2))", "cast(10.125 as decimal(5, 3))", [Decimal("1.250"), Decimal("10.125")]),
        ("cast('a' as varchar(1))", "cast('longer' as varchar(9))", ["a", "longer"]),
        ("cast('a' as varchar(1))", "1234", ["a", "1234"]),
        ("1", "cast('2' as text)", [1, 2]),
        ("date '2025-01-01'", "timestamp '2025-01-02 03:00:00'", [datetime(2025, 1, 1), datetime(2025, 1, 2, 3)]),
        ("date '2025-01-01'", "cast(null as text)", [date(2025, 1, 1), None]),
        ("cast(null as text)", "true", [None, True]),
        ("1", "cast('x' as text)", None),
        ("1", "cast('02' as text)", None),
        ("cast(9007199254740993 as bigint)", "cast(0.5 as double precision)", None),
        ("cast(0.5 as double precision)", "cast(9007199254740993 as bigint)", None),
        ("date '2025-01-01'", "1", None),
    ],
)
@pytest.mark.parametrize(
    "name", ["duck", pytest.param("postgres", marks=[pytest.mark.slow, pytest.mark.xdist_group("places on postgres")])]
)
def test_a_type_is_kept_widened_or_refused(request, name, first, second, values):
    place = request.getfixturevalue(name)
    place.write(UPSERT % "")
    offered(place, f"select 1 as id, {first} as v")
    before, result = place.select("select * from m"), offered(place, f"select {second} as v, 2 as id")
    if values is None:
        assert "neither type holds all the values" in result.error and place.select("select * from m") == before
    else:
        assert repr(place.select("select id, v from m")) == repr(list(enumerate(values, 1))), result.error
        assert ran(place.project) == {"m": "skipped"}


def test_columns_come_and_go_and_keep_their_values(place):
    place.write(UPSERT % "partition_by [ds]")
    offered(place, "select 1 as id, date '2025-01-01' as ds, 'x' as a union all select 2, date '2025-01-02', 'y'")
    offered(place, "select 2 as id, date '2025-01-02' as ds, 7 as b")
    assert place.select("select id, a, b from m") == [(1, "x", None), (2, "y", 7)]
    assert offered(place, "select 3 as id, cast('2025-01-03' as text) as ds").partitions == [["2025-01-03"]]
    assert offered(place, "select 4 as id, cast(null as text) as ds where false").action == "verified"
    assert place.select("select count(*), count(a), count(b) from m") == [(3, 2, 1)]


def test_rows_without_a_key_are_not_appended_twice_when_their_columns_change(place):
    place.write("model m { from s merge_strategy: append watermark: t }")
    offered(place, "select 1 as t, 'x' as a union all select 2, 'y'")
    again = "select 2 as t, 'y' as a, 5 as b union all select 3, 'z', 6"
    for select in (again, f"{again} union all select 4, 'w', 7", "select 4 as t, 7 as b"):
        assert offered(place, select).late_rows == 0
    assert place.select("select * from m") == [(1, "x", None), (2, "y", 5), (3, "z", 6), (4, "w", 7)]


def test_deleted_keys_are_widened_too(place):
    place.write(UPSERT % 'cdc_column: t cdc_delete: "gone"')
    offered(place, "select 1 as id, 5 as t, true as gone union all select 2, 1, false")
    offered(place, "select 5000000000 as id, 5 as t, true as gone")
    offered(place, "select 5000000000 as id, 4 as t, false as gone union all select 1, 4, false")
    assert place.select("select id from m") == [(2,)]


def test_an_edit_applies_from_now_on_once_it_is_confirmed(place):
    model = "model m { merge_strategy: upsert unique_key [%s] %s sql { select id, %s as v from s } }"
    place.write(model % ("id", "", "v"))
    offered(place, "select 1 as id, 1 as v")
    place.write(model % ("id", "partition_by [id]", "v * 10"))
    assert "--keep-history" in offered(place, "select 2 as id, 2 as v").error
    assert place.command("run", "--keep-history").code == 0
    assert place.select("select * from m") == [(1, 1), (2, 20)]
    assert offered(place, "select 3 as id, 3 as v").partitions == [[3]]
    place.write(model % ("v", "", "v"))
    error = place.run(keep_history=True)["m"].error
    assert "the merge clauses" in error and "--keep-history" not in error


@pytest.mark.parametrize("clauses", ["renamed_from: m", 'schema: "moved" renamed_from: SCHEMA.m'])
def test_a_renamed_model_takes_its_history_along(place, clauses):
    merging = UPSERT % 'cdc_column: t cdc_delete: "gone" %s'
    place.write(f'name = "shop"\n{place.settings}', "strata.toml")
    place.write(merging % "")
    offered(place, "select 1 as id, 5 as t, true as gone union all select 2, 1, false")
    place.write((merging % clauses.replace("SCHEMA", place.schema)).replace("model m", "model n"))
    assert "renamed from" in place.project.status()["n"].reasons[0].detail
    assert place.project.prune().models == ()
    assert ran(env(place)) == {"n": "reused"}
    env(place).drop_environment()
    assert offered(place, "select 1 as id, 4 as t, false as gone union all select 3, 1, false").action == "refreshed"
    assert place.select(f"select id from {'moved.' * ('moved' in clauses)}n") == [(2,), (3,)]
    assert (states(place.project.status()), actions(place.run())) == ({"n": "fresh"}, {"n": "skipped"})
    assert place.has("m") is (place.kind == "duckdb" and "moved" in clauses)


def test_a_strangers_table_is_not_renamed(duck):
    duck.sql("create table theirs as select 1 as id")
    duck.write("model m { renamed_from: theirs sql { select 2 as id } }")
    done = duck.command("run", "--full-refresh")
    assert (done.code, "Strata did not build it" in done.err, duck.select("from theirs")) == (1, True, [(1,)])
    duck.write("model m { renamed_from: n from theirs } model n { from theirs }")
    assert "names the table of the model 'n'" in duck.command("run").err
