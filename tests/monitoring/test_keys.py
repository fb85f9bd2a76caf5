"""Where a refresh by key shows afterwards."""

import json
import sqlite3
from contextlib import closing

import pytest
from lineage.openlineage_schema import checked

from strata_adapters.server.dashboard.report import gather_report

MODELS = """model m { sql { select buyer, max(v) as top from orders group by buyer } }
model first { sql { select * from m order by top, buyer limit 1 } }"""
KEYS = {"columns": ["buyer"], "count": 2}


def refreshed(place):
    place.sql("create table orders as select i as buyer, 1 as v from generate_series(1, 9) t(i)")
    place.write(MODELS), place.write(f'{place.settings}[metrics]\nfile = "strata.prom"', "strata.toml")
    assert place.run(partial="always").ok
    place.sql("update orders set v = 2 where buyer > 7")
    assert place.run(partial="always", openlineage=place.folder / "events.jsonl").ok
    return place


def test_the_history_metrics_dashboard_and_events_tell_the_keys(place):
    refreshed(place)
    assert [run["keys"] for run in place.strata("history m", "--json").json["models"][0]["runs"]] == [None, KEYS]
    assert "2 keys of buyer" in place.strata("history m").out
    [metric] = [line for line in (place.folder / "strata.prom").read_text().splitlines() if "keys_replaced{" in line]
    assert 'model="m"' in metric and metric.endswith(" 2.0")

    panels = dict(gather_report(place.project, None)["details"])
    assert (panels["m"]["runs"][-1]["keys"], panels["m"]["grain"]) == (KEYS, {"columns": ["buyer"], "why": None})
    assert panels["first"]["grain"]["columns"] is None and "LIMIT" in panels["first"]["grain"]["why"]

    events = (checked(json.loads(line)) for line in (place.folder / "events.jsonl").read_text().splitlines())
    [event] = [each for each in events if "tags" in each["run"]["facets"]]
    tags = {tag["key"]: tag["value"] for tag in event["run"]["facets"]["tags"]["tags"]}
    assert (event["eventType"], tags) == ("COMPLETE", {"grain": "buyer", "keys_replaced": "2"})
    assert [len(event["inputs"]), list(event["outputs"][0]["facets"]["columnLineage"]["fields"])] == [
        1,
        ["buyer", "top"],
    ]
    assert "orders" in place.command("lineage", "m").out


@pytest.mark.parametrize("first_command", ["history", "status"])
def test_a_history_of_format_1_is_upgraded(duck, first_command):
    with closing(sqlite3.connect(refreshed(duck).folder / ".strata/history.sqlite")) as db:
        db.executescript("alter table runs drop column keys; pragma user_version = 1")
    assert duck.strata(first_command).code == 0
    duck.sql("update orders set v = 3 where buyer = 1")
    duck.run(partial="always")
    assert [run.keys and run.keys.count for run in duck.project.history()["m"].runs] == [None, None, 1]
