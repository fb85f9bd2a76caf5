"""`at_most_every`, `due_by` and `run --watch`."""

import json
import signal
from datetime import UTC, datetime, timedelta

import pytest

from strata_adapters.commands.watch import Watch
from strata_adapters.errors import StrataError
from support import actions, codes, states

HELD = 'source raw { path: "raw.csv" } model m { from raw at_most_every 6h } model child { from m }'


def at(hour):
    return f"2025-03-15T{hour:02}:00:00Z"


@pytest.fixture
def held(box):
    box.write(HELD), box.write("n\n1\n", "raw.csv")
    box.run(now=at(0))
    return box


def test_at_most_every_holds_a_refresh_back_and_says_when_it_is_due(held):
    assert held.run(now=at(1))["m"].notes == () and states(held.project.status(now=at(1)))["m"] == "fresh"
    held.write("n\n2\n", "raw.csv")
    assert actions(held.project.plan(now=at(2))) == actions(held.run(now=at(2))) == {"m": "skipped", "child": "skipped"}
    assert states(held.run(now=at(2))) == states(held.project.status(now=at(2))) == {"m": "stale", "child": "stale"}
    assert held.strata("status", "--json", "--now", at(2)).model("m")["due_at"] == at(6)
    assert "due at 2025-03-15T06:00:00+00:00, in 4 h" in held.strata("status", "--now", at(2)).out
    assert held.rows("child") == [("1",)]
    assert actions(held.run(now=at(6))) == {"m": "built", "child": "built"}


@pytest.mark.parametrize("cause", ["edit", "emptied", "full_refresh", "freshness"])
def test_at_most_every_does_not_hold_a_wrong_table_or_an_order(held, cause):
    if cause == "edit":
        held.write(HELD.replace("from raw", "sql { select n + 1 as n from raw }"))
    if cause == "emptied":
        held.sql("delete from m")
    options = {"full_refresh": {"full_refresh": True}, "freshness": {"freshness": "0h"}}.get(cause, {})
    assert held.run(now=at(1), **options)["m"].action == "built"


@pytest.mark.parametrize(
    ("built", "deadline"),
    [
        ("2025-03-13T10:00:00+01:00", "2025-03-14T09:00:00+01:00"),
        ("2025-03-14T09:00:00+01:00", "2025-03-17T09:00:00+01:00"),  # over a weekend
        ("2025-03-28T12:00:00+01:00", "2025-03-31T09:00:00+02:00"),  # and into summer time
    ],
)
def test_due_by_is_a_deadline_in_the_projects_zone(box, built, deadline):
    box.write('timezone = "Europe/Paris"', "strata.toml")
    box.write('model m { due_by "0 9 * * 1-5" partition_by [n] sql { select 1 as n } }')
    due, after = datetime.fromisoformat(deadline), datetime.fromisoformat(deadline) + timedelta(seconds=1)
    assert box.run(now=built)["m"].expires_at == due
    assert box.project.status(now=due)["m"].state == "fresh"
    late = box.project.status(now=after)["m"]
    assert (late.state, codes(late)) == ("stale", ["expired"]) and deadline in late.reasons[0].detail
    assert box.run(now=after)["m"].action == "verified"
    assert box.project.status(now=after)["m"].state == "fresh"


@pytest.mark.parametrize("cron", ["9am", "0 25 * * *", "0 9 30 2 *", "0 0 9 * * *", "² * * * *"])
def test_a_mistaken_schedule_is_placed(box, cron):
    box.write(f'model m {{ from t\ndue_by "{cron}" }}')
    done = box.strata("run")
    assert done.code == 2 and "project.strata:2:" in done.err and "five fields" in done.err


def watching(box):
    def load():
        project = box.project
        return project.graph(), project.model_names, project.run

    return iter(Watch(box.folder, load, timedelta(hours=1), glance=timedelta(milliseconds=10)))


def test_a_watch_sleeps_until_a_source_or_the_project_changes_and_outlives_a_mistake(box):
    project = 'source raw { path: "*.csv" } model m { from raw }'
    box.write(project), box.write("n\n1\n", "a.csv")
    runs = watching(box)
    report, wake = next(runs)
    assert (actions(report), wake) == ({"m": "built"}, None)
    box.write("n\n2\n", "b.csv")
    assert next(runs)[0]["m"].rows == 2
    box.write("model m {")
    assert isinstance(next(runs)[0], StrataError)
    box.write(project + " model new { from m }")
    assert actions(next(runs)[0]) == {"m": "skipped", "new": "built"}


def test_a_watch_wakes_at_the_next_threshold(box):
    box.write("model soon { freshness 1m sql { select 1 as n } } model later { freshness 1h sql { select 1 as n } }")
    runs, built = watching(box), datetime.now(UTC) - timedelta(seconds=59)
    box.run(now=built)
    report, wake = next(runs)
    if report["soon"].action == "skipped":  # else the machine was slow, and the threshold has passed already
        assert wake > built + timedelta(minutes=1)
        report, wake = next(runs)
    assert actions(report) == {"soon": "built", "later": "skipped"}
    assert report["soon"].expires_at < wake < report["soon"].expires_at + timedelta(seconds=1)


def test_the_command_prints_a_line_for_each_run_and_leaves_the_warehouse_free(box):
    box.sql("create table t as select 1 as n"), box.write("model m { from t }")
    with box.start("run", "--watch", "--interval", "2s", "--json") as process:
        assert json.loads(process.stdout.readline())["models"][0]["rows"] == 1
        process.send_signal(signal.SIGSTOP)
        box.sql("insert into t values (2)")
        process.send_signal(signal.SIGCONT)
        assert json.loads(process.stdout.readline())["models"][0]["rows"] == 2
        process.terminate()
        process.communicate()
    assert process.returncode == 130
    assert "does not go with --watch" in box.strata("run", "--watch", "--full-refresh").err
