"""When a model is stale, and what a run does about it."""

import os
from datetime import UTC, datetime, timedelta

import pytest

from support import actions, codes, states

T0 = datetime(2025, 3, 15, 6, tzinfo=UTC)
SECOND, HOUR, DAY = timedelta(seconds=1), timedelta(hours=1), timedelta(days=1)


def status(box, now, name="m", **options):
    return box.project.status(now=now, **options)[name]


def events(box, newest, kind="timestamp"):
    box.sql(f"CREATE OR REPLACE TABLE raw AS SELECT CAST('{newest}' AS {kind}) AS ts")


@pytest.mark.parametrize(
    ("written", "allowed"),
    [
        ("30m", HOUR / 2),
        ("2h", 2 * HOUR),
        ("3d", 3 * DAY),
        ("2w", 14 * DAY),
        ("daily", DAY),
        ("weekly", 7 * DAY),
        ("monthly", 30 * DAY),
        ("daily, 1h, incremental", HOUR),
        ("\"now() - interval '1 day'\"", DAY),
        ("weekly, \"now() - interval '2 hours'\"", 2 * HOUR),
        ("1h, \"now() - interval '2 hours'\"", HOUR),
        ('"current_date"', 18 * HOUR - SECOND),
    ],
)
def test_a_model_expires_just_after_its_tightest_threshold(box, written, allowed):
    box.write(f"model m {{ freshness {written} sql {{ select 1 as x }} }}")
    box.run(now=T0)
    assert status(box, T0 + allowed).state == "fresh"
    expired = status(box, T0 + allowed + SECOND)
    assert (expired.state, codes(expired)) == ("stale", ["expired"])
    assert actions(box.run(now=T0 + allowed + SECOND)) == {"m": "built"}
    assert status(box, T0 + allowed + SECOND).age_seconds == 0


@pytest.mark.parametrize("clause", ["", "freshness incremental", "freshness weekly"])
def test_new_input_is_taken_at_once_whatever_the_threshold(box, clause):
    events(box, "2025-01-01")
    box.write(f"model m {{ from raw {clause} }}")
    box.run(now=T0)
    assert actions(box.run(now=T0 + DAY)) == {"m": "skipped"}
    events(box, "2025-01-02")
    assert codes(box.run(now=T0 + DAY)["m"]) == ["input_changed"]
    assert box.rows("m") == box.rows("raw")


def test_an_expired_partitioned_model_is_verified_and_its_age_starts_again(box):
    events(box, "2025-01-01", "date")
    box.write("model m { from raw partition_by [ts] freshness 1h }")
    box.run(now=T0)
    assert actions(box.run(now=T0 + DAY)) == {"m": "verified"}
    after = status(box, T0 + DAY)
    assert (after.state, after.age_seconds, after.built_at) == ("fresh", 0, T0)


@pytest.mark.parametrize("cutoff", ["'soon'", "cast(null as date)", "no_such_function()"])
def test_a_cutoff_that_is_no_instant_stops_the_first_build(box, cutoff):
    box.write(f'model m {{ freshness "{cutoff}" sql {{ select 1 as x }} }}')
    assert "is not an instant" in box.run()["m"].error
    assert status(box, T0).state == "missing"


@pytest.mark.parametrize(
    ("zone", "newest", "kind"),
    [
        ("UTC", "2025-03-15 05:00", "timestamp"),
        ("Asia/Tokyo", "2025-03-15 14:00", "timestamp"),
        ("Asia/Tokyo", "2025-03-15 00:00:00-05", "timestamptz"),
    ],
)
def test_a_freshness_column_measures_age_from_its_newest_value(box, zone, newest, kind):
    events(box, newest, kind)
    box.write(f'timezone = "{zone}"', "strata.toml")
    box.write("model m { from raw freshness 2h freshness_column: ts }")
    box.run(now=T0)
    assert status(box, T0).age_seconds == 3600
    assert [status(box, T0 + HOUR + extra).state for extra in (0 * SECOND, SECOND)] == ["fresh", "stale"]


def test_todays_date_is_never_old_and_another_counts_from_midnight(box):
    events(box, "2025-03-15", "date")
    box.write("model m { from raw freshness 1h freshness_column: ts }")
    box.run(now=T0)
    assert status(box, "2025-03-15T23:59:59Z").state == "fresh"
    tomorrow = status(box, "2025-03-16T00:00:00Z")
    assert (tomorrow.state, tomorrow.age_seconds) == ("stale", 86400)


@pytest.mark.parametrize(("where", "why"), [("false", "the table is empty"), ("true", "all its values are NULL")])
def test_a_table_with_no_event_time_is_expired_and_says_why(box, where, why):
    box.write(f"model m {{ freshness 1h freshness_column: ts sql {{ select null::date as ts where {where} }} }}")
    box.run(now=T0)
    found = status(box, T0)
    assert (found.ok, codes(found), found.age_seconds) == (False, ["expired"], None)
    assert why in found.reasons[0].detail


def test_a_late_model_names_its_source_and_waits_for_new_input(box):
    events(box, "2025-03-14 06:00")
    box.write("""source feed { table: "raw" freshness 2h freshness_column: ts }
                 model m { from feed freshness 2h freshness_column: ts }""")
    assert box.run(now=T0)["m"].late
    late = status(box, T0)
    assert late.state == "late"
    assert "source feed is behind" in late.reasons[0].detail
    assert actions(box.run(now=T0 + HOUR)) == {"m": "skipped"}
    events(box, "2025-03-15 06:30")
    assert status(box, T0 + HOUR).state == "stale"
    assert actions(box.run(now=T0 + HOUR)) == {"m": "built"}
    assert status(box, T0 + HOUR).state == "fresh"


def test_a_file_source_ages_from_when_it_was_written(box):
    os.utime(box.write("x\n1\n", "a.csv"), (T0.timestamp(), T0.timestamp()))
    box.write('source feed { path: "a.csv" freshness 2h } model m { from feed }')
    box.run(now=T0)
    assert [status(box, T0 + 2 * HOUR + extra).state for extra in (0 * SECOND, SECOND)] == ["fresh", "late"]


def test_staleness_cascades_down_and_stops_at_staleness_ok(box):
    box.write("""model top { sql { select 1 as x } }       model a { from top freshness 1h }
                 model b { from a }                        model c { from b }
                 model archive { from a staleness_ok: "true" freshness 1h }
                 model below { from archive }""")
    box.run(now=T0)
    report = box.project.status(now=T0 + DAY)
    stale = dict.fromkeys("abc", "stale")
    assert states(report) == {"top": "fresh", **stale, "archive": "stale_ok", "below": "fresh"}
    assert [codes(report[name]) for name in "abc"] == [["expired"], ["upstream_stale"], ["upstream_stale"]]
    assert actions(box.project.plan(now=T0 + DAY))["b"] == "pending"
    done = actions(box.run(now=T0 + DAY))
    assert [done[name] for name in ("a", "b", "archive", "below")] == ["built", "verified", "skipped", "skipped"]


def test_staleness_ok_is_built_only_when_missing_or_redefined(box):
    events(box, "2025-01-01")
    box.write("model m { from raw staleness_ok: true }")
    assert status(box, T0).state == "missing"
    assert actions(box.run()) == {"m": "built"}
    events(box, "2025-01-02")
    assert actions(box.run()) == {"m": "skipped"}
    box.write("model m { sql { select ts, 1 as x from raw } staleness_ok: true }")
    assert codes(box.run()["m"]) == ["definition_changed"]


def test_the_freshness_option_replaces_thresholds_for_one_run(box):
    box.write("""model tight { freshness 1h partition_by [x] sql { select 1 as x } }
                 model loose { sql { select 1 as x } }
                 model archive { staleness_ok: true sql { select 1 as x } }""")
    box.run(now=T0)
    assert set(actions(box.run(now=T0 + 2 * HOUR, freshness="daily")).values()) == {"skipped"}
    # The second of these runs at the instant of the first.
    for spec in ("90m", "0h"):
        report = box.run(now=T0 + 2 * HOUR, freshness=spec)
        assert actions(report) == {"tight": "built", "loose": "built", "archive": "skipped"}
        assert codes(report["tight"]) == ["forced"]
    assert status(box, T0 + 900 * DAY, "loose").state == "fresh"


def test_now_without_a_zone_is_in_the_projects(box):
    box.write('timezone = "Asia/Tokyo"', "strata.toml")
    box.write("model m { sql { select 1 as x } }")
    box.run(now="2025-03-15T15:00:00")
    assert status(box, T0).built_at == T0


@pytest.mark.parametrize("call", ["now()", "random()"])
def test_volatile_sql_is_built_on_every_run_unless_it_has_a_threshold(box, call):
    sql = f"sql {{ select 1 as x where {call} is not null }}"
    box.write(f"model always {{ {sql} }} model hourly {{ freshness 1h {sql} }}")
    box.run(now=T0)
    report = box.run(now=T0 + HOUR)
    assert (actions(report), codes(report["always"])) == ({"always": "built", "hourly": "skipped"}, ["volatile"])
    assert actions(box.run(now=T0 + DAY))["hourly"] == "built"


def test_current_date_is_an_input_that_changes_daily(box):
    box.write("model m { sql { select current_date as ds } }")
    box.run(now=T0)
    assert actions(box.run(now=T0 + HOUR)) == {"m": "skipped"}
    assert codes(box.run(now=T0 + DAY)["m"]) == ["input_changed"]
    assert box.rows("m") == [("2025-03-16",)]


def test_comments_layout_and_thresholds_are_not_part_of_the_definition(box):
    box.write("model m { sql { select 1 as x, 2 as y } }")
    box.run()
    box.write('# note\nmodel m {\n description: "d" freshness daily\n sql {\n SELECT 1 AS x, -- one\n 2 AS y\n }\n}')
    assert actions(box.run()) == {"m": "skipped"}


@pytest.mark.parametrize(
    ("old", "new", "what"),
    [
        ("select x", "select x + 1 as x", "the SQL"),
        ("model m {", "model m { partition_by [x]", "partition_by"),
        ("model m {", "contract c { x: int64 } model m -> contract c {", "the contract"),
        ('"a.csv"', '"a.csv" null_values ["NA"]', "a source's declaration"),
    ],
)
def test_a_changed_definition_rebuilds_and_says_what_changed(box, old, new, what):
    text = 'source s { path: "a.csv" } model m { sql { select x from s } }'
    box.write("x\n1\n", "a.csv")
    box.write(text)
    box.run()
    box.write(text.replace(old, new))
    result = box.run()["m"]
    assert (result.action, codes(result)) == ("built", ["definition_changed"])
    assert what in result.reasons[0].detail


@pytest.mark.parametrize(
    ("statement", "code"),
    [
        ("DELETE FROM m", "target_changed"),
        ("UPDATE m SET x = 2", "target_changed"),
        ("CREATE OR REPLACE TABLE m AS SELECT 1 AS x", "target_changed"),
        ("DROP TABLE m", "never_built"),
    ],
)
def test_a_table_that_someone_else_changed_is_built_again(box, statement, code):
    box.write("model m { sql { select 1 as x } }")
    box.run()
    box.sql(statement)
    assert codes(box.run()["m"]) == [code]
    assert box.rows("m") == [("1",)]
