"""One alert for each change, whatever the receiver does."""

import json
import re
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from strata_adapters.monitoring import alerts, delivery

GOOD, BAD = "model m { freshness 1h sql { select 1 as n } }", "model m { sql { select error('<!channel> & co') } }"
SECRET = "T0/B0/s3cr3t"


def at(hour):
    return f"2025-03-15T{hour:02}:00:00Z"


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        code = self.server.refusals.pop(0) if self.server.refusals else 200
        (self.server.taken if code == 200 else self.server.refused).append(body)
        self.send_response(code)
        if code == 429:
            self.send_header("Retry-After", self.server.retry_after)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def receiver(box, monkeypatch):
    monkeypatch.setattr(alerts, "_PAUSES", (0, 0))
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.refusals, server.taken, server.refused = [], [], []
        server.events = lambda: [(body["strata"]["model"], body["strata"]["event"]) for body in server.taken]
        monkeypatch.setenv("HOOK", f"http://127.0.0.1:{server.server_port}/{SECRET}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        box.write("[[alerts]]\nwebhook = \"{{ env_var('HOOK') }}\"\n", "strata.toml"), box.write(GOOD)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_one_alert_when_a_model_turns_stale_and_one_when_it_recovers_though_the_first_attempt_is_refused(box, receiver):
    box.run(now=at(0))
    receiver.refusals.append(503)
    for hour in (1, 2, 3):
        box.check(at(hour))
    assert receiver.events() == [("m", "stale")] and receiver.refused == receiver.taken
    assert "m is stale\nexpired: built 2 h ago; allowed 1 h" in receiver.taken[0]["text"]
    box.run(now=at(4)), box.run(now=at(4)), box.check(at(4))
    assert receiver.events() == [("m", "stale"), ("m", "recovered")]


@pytest.fixture
def pauses(monkeypatch):
    """Those that delivery takes. They move its clock, and take no time."""
    taken = []
    monkeypatch.setattr(alerts, "time", SimpleNamespace(sleep=taken.append, time=lambda: time.time() + sum(taken)))
    return taken


def fail_three(box):
    box.write("".join(BAD.replace("model m", f"model {name}") for name in "abc")), box.run(now=at(0))


def test_a_burst_waits_as_long_as_it_is_told_to_and_then_slows_down(box, receiver, pauses):
    receiver.refusals, receiver.retry_after = [200, 429], "7"
    fail_three(box)
    assert receiver.events() == [(name, "failed") for name in "abc"]
    assert pauses == [0, 0, 7, 1]


def test_slack_gets_one_alert_a_second(box, receiver, pauses, monkeypatch):
    assert delivery._SLACK.match("https://hooks.slack.com/services/T0/B0/x")
    monkeypatch.setattr(delivery, "_SLACK", re.compile("http://127"))
    fail_three(box)
    assert (len(receiver.taken), pauses) == (3, [0, 1, 1])


def test_a_long_rest_holds_up_no_command_and_is_kept_by_later_ones(box, receiver, pauses):
    receiver.refusals, receiver.retry_after = [429], "600"
    fail_three(box), box.check(at(1))
    assert (len(receiver.refused), receiver.taken, pauses) == (1, [], [0])
    pauses.append(600), box.check(at(1))
    assert len(receiver.taken) == 3


def test_a_run_that_does_its_job_alerts_nobody(box, receiver):
    box.check(at(0)), box.run(now=at(0)), box.run(now=at(5))
    box.check(at(6), freshness="1m")
    assert receiver.taken == []


@pytest.mark.parametrize("code", [500, 302])
def test_a_receiver_that_is_down_fails_no_run_and_gets_its_alerts_later_in_order(box, receiver, caplog, code):
    box.run(now=at(0))
    receiver.refusals += [code] * 6
    box.check(at(2))
    assert box.strata("run", "--now", at(3)).code == 0
    assert receiver.taken == [] and f"it answered {code}" in caplog.text
    box.check(at(3))
    assert receiver.events() == [("m", "stale"), ("m", "recovered")]
    assert SECRET not in caplog.text and SECRET.encode() not in (box.folder / ".strata/history.sqlite").read_bytes()


def test_a_failure_is_one_alert_until_the_model_is_fresh_and_its_text_stays_text(box, receiver):
    box.run(now=at(0)), box.write(BAD)
    box.run(now=at(1)), box.check(at(2)), box.run(now=at(3))
    box.write(GOOD), box.run(now=at(4))
    assert receiver.events() == [("m", "failed"), ("m", "recovered")]
    assert "&lt;!channel&gt; &amp; co" in receiver.taken[0]["text"]


def test_a_late_model_and_an_unreachable_warehouse_are_reported(box, receiver):
    box.write("model m { freshness 1h freshness_column: ts sql { select timestamp '2025-03-01' as ts } }")
    box.run(now=at(0))
    box.database.write_text("no database")
    assert box.strata("run").code == 1
    assert receiver.events() == [("m", "late"), ("(run)", "failed")]


def test_a_command_gets_only_the_events_and_models_that_it_asked_for(box):
    script = "import os, sys; open('got', 'a').write(os.environ['STRATA_ALERT_MODEL'] + sys.stdin.read()[:7] + '\\n')"
    command = json.dumps([sys.executable, "-c", script])
    box.write(f'[[alerts]]\ncommand = {command}\non = ["failed"]\nmodels = "m*"\n', "strata.toml")
    box.write(BAD.replace("model m", 'model "m; $(id)"') + BAD.replace("model m", "model other"))
    box.run(), box.run()
    assert (box.folder / "got").read_text() == 'm; $(id){"text"\n'


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ('webhook = "hooks.example/s3cr3t"', "an http or https URL"),
        ('webhok = "https://hooks.example/s3cr3t"', "Did you mean 'webhook'?"),
        ('command = "x"\non = ["stael"]', "Did you mean 'stale'?"),
        ('command = "x \'y"', "not closed"),
        ('on = ["stale"]', "either 'webhook' or 'command'"),
    ],
)
def test_a_mistaken_alert_is_placed_and_shows_no_secret(box, table, cause):
    box.write(GOOD), box.write(f'[[alerts]]\ncommand = "true"\n[[alerts]]\n{table}\n', "strata.toml")
    done = box.strata("run")
    assert done.code == 2 and "strata.toml: alert 2:" in done.err and cause in done.err and "s3cr3t" not in done.err
