"""History by version."""

from datetime import date

import pytest
from branches import ran


def history(place, clauses, *batches, columns="id, t, a, b", shown="id, a, valid_from, valid_to", **options):
    """One run a day, from the 20th on. Times are given and shown as days of March."""
    place.write(f"model h {{ from s merge_strategy: scd2 unique_key [id] {clauses} }}")
    for day, batch in enumerate(batches, 20):
        listed = columns.replace("t,", "date '2025-02-28' + t as t,")
        place.sql("drop table if exists s", f"create table s as select {listed} from (values {batch}) v(id, t, a, b)")
        result = place.run(now=f"2025-03-{day}T12:00:00Z", **options)["h"]
        if result.error:
            return result.error
    found = place.sql(f"select {shown} from h order by id, valid_from")
    return [tuple(value.day if isinstance(value, date) else value for value in row) for row in found]


def test_the_clock_dates_changes_departures_and_returns(place):
    one, two = "(1, 1, 'x', 0)", "(2, 1, null, 0)"
    batches = (f"{one}, {two}", f"{one}, (2, 1, 'y', 0)", "(2, 1, 'y', 0)", f"{one}, (2, 1, 'y', 0)")
    assert history(place, "", *batches) == [(1, "x", 20, 22), (1, "x", 23, None), (2, None, 20, 21), (2, "y", 21, None)]


def test_an_untracked_column_changes_in_place_and_a_missing_key_may_stay(place):
    batches = ("(1, 1, 'x', 0), (2, 1, 'x', 0)", "(1, 1, 'x', 5)", "(1, 1, 'y', 6)")
    found = history(place, "track [a] on_missing: keep", *batches, shown="id, a, b, valid_from, valid_to")
    assert found == [(1, "x", 5, 20, 22), (1, "y", 6, 22, None), (2, "x", 0, 20, None)]


def test_late_and_repeated_versions_fall_into_place(place):
    batches = (
        "(1, 1, 'x', 0), (1, 5, 'x', 0), (1, 5, 'x', 0)",
        "(1, 3, 'y', 0)",
        "(1, 1, 'x', 0), (1, 9, 'x', -1)",
        "(1, 7, 'z', 0)",
    )
    found = history(place, 'cdc_column: t track [a] cdc_delete: "b < 0" on_missing: keep', *batches)
    assert found == [(1, "x", 1, 3), (1, "y", 3, 5), (1, "x", 5, 7), (1, "z", 7, 9)]


def test_a_key_leaves_and_returns_under_cdc_column(place):
    batches = ("(1, 1, 'x', 0), (2, 1, 'x', 0)", "(2, 4, 'y', 0)", "(1, 1, 'x', 0), (2, 4, 'y', 0)")
    found = history(place, "cdc_column: t primary_key [id, valid_from] partition_by [valid_from]", *batches)
    assert found == [(1, "x", 1, 21), (1, "x", 22, None), (2, "x", 1, 4), (2, "y", 4, None)]


def test_a_clock_that_stands_still_loses_no_version(duck):
    duck.write("model h { from s merge_strategy: scd2 unique_key [id] }")
    for value, now in enumerate(("2025-03-02", "2025-03-02", "2025-03-01")):
        duck.sql(f"create or replace table s as select 1 as id, {value} as a")
        ran(duck.project, now=now)
    assert duck.sql("select a, valid_from < valid_to from h order by valid_from") == [(0, True), (1, True), (2, None)]


def test_it_goes_by_key_and_its_readers_see_the_versions(duck):
    duck.sql("create table s as select i as id, 0 as a from range(100) t(i)")
    duck.write(
        "model h { from s merge_strategy: scd2 unique_key [id] }"
        "model open { sql { select count(*) as n from h where valid_to is null } }"
    )
    assert duck.project.explain("open").grain == ()
    ran(duck.project, partial="always")
    duck.sql("update s set a = 1 where id = 1", "delete from s where id = 2")
    result = duck.run(partial="always")["h"]
    assert result.keys and result.keys.count == 2, result
    assert duck.sql("select n, (select count(*) from h) from open") == [(99, 101)]


@pytest.mark.parametrize("clauses", ["", "cdc_column: t track [a]"])
def test_its_columns_evolve(place, clauses):
    history(place, clauses, "(1, 1, 'x', 0)", columns="id, t, a")
    history(place, clauses, "(1, 1, 'x', 0)", "(1, 2, 'y', 7)", columns="cast(id as bigint) as id, t, b, a")
    found = history(place, clauses, "(1, 2, 'y', 0)", columns="id, t, a", shown="a, b")
    assert (found[-1], len(found)) == (("y", 7), 2 if clauses else 3)


@pytest.mark.parametrize(
    ("clauses", "batch", "columns", "cause"),
    [
        ("", "(1, 1, 'x', 0), (1, 2, 'y', 0)", "id, t, a", "unique_key has duplicates"),
        ("cdc_column: t", "(1, 1, 'x', 0), (1, 1, 'y', 0)", "id, t, a", "tie on cdc_column"),
        ("cdc_column: t", "(1, null, 'x', 0)", "id, t, a", "cdc_column is broken"),
        ("track [z]", "(1, 1, 'x', 0)", "id, t, a", "track names the column 'z'"),
        ("", "(1, 1, 'x', 0)", "id, t, a as valid_to", "which scd2 adds itself"),
        ("cdc_column: b", "(2, 1, 'x', 0)", "id, t, b", "no time at which to close it"),
    ],
)
def test_what_cannot_be_placed_is_refused(duck, clauses, batch, columns, cause):
    assert cause in history(duck, clauses, "(1, 1, 'x', 0)", batch, columns=columns)
