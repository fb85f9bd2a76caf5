"""The server's checks beside runs and alerts, and the report's file."""

import json
import queue
import subprocess
import sys
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from server.servers import serving

from strata_adapters.receipts import PartitionRecord
from strata_adapters.server.dashboard.calendars import MOST_LISTED, arrange
from strata_adapters.server.dashboard.overview import ProjectStatus, Sight, overview
from strata_adapters.server.dashboard.runs import work_of
from strata_duckdb import database

MODEL = "model one { freshness 1h sql { select 1 as n } }"


@pytest.mark.slow
def test_an_open_server_alerts_by_itself_and_a_slow_receiver_holds_nothing_up(box):
    events, release = queue.Queue(), threading.Event()

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            events.put(json.loads(self.rfile.read(int(self.headers["content-length"])))["strata"]["event"])
            release.wait(60)
            self.send_response(200)
            self.end_headers()

    box.write(MODEL)
    assert box.run(now="2025-01-01T00:00Z").ok
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as receiver:
        threading.Thread(target=receiver.serve_forever, daemon=True).start()
        box.write(f'[[alerts]]\nwebhook = "http://127.0.0.1:{receiver.server_port}/"', "strata.toml")
        with serving(box.folder, "--check-every", "1s") as api:
            assert events.get(timeout=60) == "stale"
            assert api.ok("GET", "models")["models"][0]["state"] == "stale"
            assert api.ok("GET", "dashboard")["nodes"][0]["state"] == "stale"
            assert box.run().ok
            # Had any of these waited for the delivery, it would have timed out and been sent again.
            assert events.empty()
            release.set()
            assert events.get(timeout=60) == "recovered"
        receiver.shutdown()
    assert events.empty()


def test_a_run_outwaits_a_process_that_only_reads(box, monkeypatch):
    box.write(MODEL)
    assert box.run().ok
    monkeypatch.setattr(database, "LOCK_WAIT_SECONDS", 0)
    hold = "import duckdb, sys; held = duckdb.connect(sys.argv[1], read_only=True); print(flush=True); sys.stdin.read()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold, box.database], **pipes) as reader:
        reader.stdout.readline()
        threading.Timer(0.7, reader.stdin.close).start()
        assert box.run(full_refresh=True).ok


@pytest.mark.slow
def test_a_mistake_in_the_project_leaves_the_last_check_with_a_note(box):
    box.write(MODEL)
    with serving(box.folder, "--check-every", "0") as api:
        assert api.ok("GET", "dashboard")["notes"] == []
        box.write("model {")
        shown = api.ok("GET", "dashboard")
        assert shown["nodes"][0]["name"] == "one"
        assert shown["notes"][0].startswith("The project has a mistake")


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("report", "-o/--output"),
        ("report -o project.strata", "not the name of an HTML file"),
        ("report -o project.strata/report.html", "cannot write"),
        ("serve --check-every soon", "give a span"),
    ],
)
def test_bad_options_are_refused(box, monkeypatch, words, complaint):
    monkeypatch.chdir(box.folder)
    file = box.write(MODEL)
    done = box.strata(*words.split())
    assert (done.code, complaint in done.err, file.read_text()) == (2, True, MODEL)


@pytest.mark.parametrize(
    ("keys", "partitions", "calendar", "listed"),
    [
        (["ds"], [("2025-03-01",), (None,)], [["2025-03-01", 1]], ["NULL"]),
        (
            ["ds"],
            [("2025-03-01",), ("2025-03-02",), ("infinity",)],
            [["2025-03-01", 1], ["2025-03-02", 1]],
            ["infinity"],
        ),
        (["region", "ds"], [("a", "2025-03-02"), ("b", "2025-03-02")], [["2025-03-02", 2]], []),
        (["hour"], [("2025-03-02 01:00:00",), ("2025-03-02 02:00:00",)], [["2025-03-02", 2]], []),
        (["year", "month"], [("2025", "3"), ("2025", "13")], [["2025-03", 1]], ["2025, 13"]),
        (["bucket"], [("10",), ("9",)], [], ["9", "10"]),
        (["year", "month"], [("a key since replaced",)], [], ["a key since replaced"]),
    ],
)
def test_partitions_that_are_dates_go_in_the_calendar(keys, partitions, calendar, listed):
    found = arrange(keys, dict.fromkeys(partitions, PartitionRecord(1, "v")), "v")
    assert ([cell[:2] for cell in found["calendar"]], [cell[0] for cell in found["list"]]) == (calendar, listed)


def test_a_long_list_is_cut_after_those_last_rebuilt():
    found = arrange(["id"], {(str(n),): PartitionRecord(1, str(n)) for n in range(1000)}, "999")
    assert (found["list"][0], found["unlisted"]) == (["999", 1, True], 1000 - MOST_LISTED)


def test_a_saving_is_against_the_whole_build_before_it_however_far_back(box):
    box.write("model days { partition_by [d] sql { select * from 'days.csv' } }")
    for n in range(3):
        box.write(f"d,n\n1,0\n2,0\n3,0\n4,{n}\n", "days.csv")
        assert box.run(partial="always").ok
    whole, _, last = box.project.history()["days"].runs
    [work] = work_of(box.project.history(last=1)["days"])
    assert (whole.action, work["action"], work["whole_seconds"]) == ("built", "refreshed", whole.seconds)
    assert work["saved"] == pytest.approx(whole.seconds - last.seconds)


def test_a_hidden_failure_blocks_without_being_named(box):
    box.write("model payroll { sql { select error('no pay')::int as n } } model totals { from payroll }")
    assert not box.run().ok
    project = box.project
    checked = ProjectStatus(project, project.graph(), project.status().models, datetime.now(UTC))
    told = overview(checked, project.history(), Sight(["totals"], [], str))
    assert [(node["name"], node["state"]) for node in told["nodes"]] == [("totals", "blocked")]
    assert "pay" not in json.dumps(told["nodes"])
