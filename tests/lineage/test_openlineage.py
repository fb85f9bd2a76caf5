"""The events that runs send."""

import copy
import json
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from jsonschema import ValidationError
from lineage.openlineage_schema import checked

from strata_adapters import connect
from strata_adapters.lineage.datasets import Datasets
from strata_adapters.tables import Relation

PROJECT = """
source raw { path: "raw.csv" }
model good { sql { select a + b as total from raw } }
model bad { sql { select nothing from good } }
model blocked { from bad }
"""


def read(file):
    return [checked(json.loads(line)) for line in file.read_text().splitlines()]


def story(events):
    return [(event["job"]["name"].partition(".")[2], event["eventType"]) for event in events]


@pytest.fixture
def project(box):
    box.write("a,b\n1,2\n3,4\n", "raw.csv"), box.write(PROJECT)
    return box


@pytest.fixture
def collector():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.received.append((self.path, self.headers["Authorization"], event))
            self.send_response(server.status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.status, server.url = [], 201, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_run_tells_of_each_model_that_it_works_on(project, monkeypatch):
    monkeypatch.setattr("strata_adapters.lineage.openlineage.HELD_SECONDS", 600)
    file = project.folder / "events.jsonl"
    assert project.strata("run", "--openlineage", str(file)).code == 1
    parent, _, good, _, bad, _ = events = read(file)
    assert story(events) == [
        *(("", "START"), ("good", "START"), ("good", "COMPLETE"), ("bad", "START"), ("bad", "FAIL"), ("", "FAIL"))
    ]
    raw, [output] = {"namespace": "file", "name": str(project.folder / "raw.csv")}, good["outputs"]
    assert good["inputs"] == [raw] and good["run"]["runId"] == events[1]["run"]["runId"]
    assert bad["inputs"] == [{"namespace": f"duckdb://{project.database}", "name": "warehouse.main.good"}]
    assert output["facets"]["schema"]["fields"] == [{"name": "total", "type": "BIGINT"}]
    assert output["facets"]["columnLineage"]["fields"] == {"total": {"inputFields": [raw | {"field": f} for f in "ab"]}}
    assert output["outputFacets"]["outputStatistics"]["rowCount"] == 2
    assert good["run"]["facets"]["parent"]["run"] == {"runId": parent["run"]["runId"]}
    assert "nothing" in bad["run"]["facets"]["errorMessage"]["message"]
    project.run("good", openlineage=file)
    assert read(file) == events

    for damage in (
        lambda event: event.pop("producer"),
        lambda event: event.update(eventType="DONE"),
        lambda event: event.update(eventTime="yesterday"),
        lambda event: event["run"].update(runId="7"),
        lambda event: event["run"]["facets"]["parent"].pop("job"),
        lambda event: event["outputs"][0]["outputFacets"]["outputStatistics"].update(rowCount="2"),
        lambda event: event["outputs"][0]["facets"]["columnLineage"]["fields"]["total"]["inputFields"][0].pop("field"),
    ):
        damage(broken := copy.deepcopy(good))
        with pytest.raises(ValidationError):
            checked(broken)


def test_an_interrupted_run_aborts_what_it_began(project):
    def interrupt(name, result):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        project.run(openlineage=project.folder / "events", on_progress=interrupt)
    assert story(read(project.folder / "events"))[2:] == [("good", "ABORT"), ("", "ABORT")]


def test_a_slow_model_is_announced_while_it_runs(project, collector, monkeypatch):
    def wait_for_start(name, result):
        while result is None and len(collector.received) < 2 and time.monotonic() < deadline:
            time.sleep(0.01)
        seen.append(story(checked(event) for *_, event in collector.received[:2]))

    monkeypatch.setattr("strata_adapters.lineage.openlineage.HELD_SECONDS", 0.01)
    seen, deadline = [], time.monotonic() + 30
    assert project.run("good", openlineage=collector.url, on_progress=wait_for_start).ok
    assert seen[0] == [("", "START"), ("good", "START")] and len(collector.received) == 4


def test_the_standard_variables(project, collector, monkeypatch):
    for name, value in {"URL": collector.url, "ENDPOINT": "/in", "API_KEY": "k3y-k3y", "NAMESPACE": "team"}.items():
        monkeypatch.setenv(f"OPENLINEAGE_{name}", value)
    assert project.run("good").ok
    monkeypatch.setenv("OPENLINEAGE_DISABLED", "true")
    assert project.run("good", full_refresh=True).ok
    seen = [(path, key, checked(event)["job"]["namespace"]) for path, key, event in collector.received]
    assert seen == [("/in", "Bearer k3y-k3y", "team")] * 4


def test_a_failed_delivery_only_warns(project, collector, monkeypatch, caplog):
    monkeypatch.setattr("strata_adapters.lineage.delivery.PATIENCE_SECONDS", 0.5)
    collector.status = 500
    with socket.create_server(("127.0.0.1", 0)) as mute:
        for destination in (collector.url, f"http://127.0.0.1:{mute.getsockname()[1]}", project.folder / "no" / "file"):
            caplog.clear()
            assert project.run("good", full_refresh=True, openlineage=destination).ok
            assert "4 of 4 OpenLineage events were not delivered" in caplog.text
    assert collector.received[0][0] == "/api/v1/lineage"
    assert project.strata("run", "--openlineage", "ftp://127.0.0.1").code == 2


def test_a_run_with_nothing_to_tell_loads_no_client(project, monkeypatch):
    assert project.run("good").ok
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    _, imports = project.start("run", "-s", "good", "--openlineage", str(project.folder / "events")).communicate()
    assert "strata_adapters.lineage.openlineage" in imports
    assert not any(name in imports for name in ("openlineage.client", "prometheus_client"))


def test_a_redirect_is_not_followed(project, collector, caplog):
    collector.status = 307
    assert project.run("good", openlineage=collector.url).ok
    assert {path for path, *_ in collector.received} == {"/api/v1/lineage"} and "HTTP 307" in caplog.text


def test_a_run_without_events_loads_none_of_this(project, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    _, imports = project.start("run", "-s", "good").communicate()
    assert "strata_adapters.execution.runner" in imports
    assert not any(name in imports for name in ("strata_adapters.lineage.", "column_lineage"))


@pytest.mark.parametrize(
    ("url", "namespace", "name"),
    [
        ("postgresql://me:hunter22@127.0.0.1/shop?sslpassword=hunter23", "postgres://127.0.0.1:5432", "shop.s.t"),
        (
            "databricks://dbc-1.example.invalid:443/main/marts?http_path=/p",
            "unitycatalog://dbc-1.example.invalid",
            "main.s.t",
        ),
        ("postgresql://me:12/ter22@127.0.0.1/shop", "postgres", "s.t"),
    ],
)
def test_a_namespace_holds_no_secret(url, namespace, name, tmp_path):
    assert Datasets(connect(url), tmp_path).table(Relation("t", "s")) == {"namespace": namespace, "name": name}


@pytest.mark.slow
def test_a_dbt_project_has_events_and_lineage(shop):
    built = shop.actions("build", "--openlineage", "events.jsonl")
    events = read(shop.folder / "events.jsonl")
    done = {name: event for (name, kind), event in zip(story(events), events, strict=True) if kind == "COMPLETE"}
    assert set(done) == {"", "orders", "customers", "stg_orders", "daily_revenue", "country_totals"}
    assert len(built) > len(done)  # its tests are no datasets
    [source] = done["daily_revenue"]["outputs"][0]["facets"]["columnLineage"]["fields"]["revenue"]["inputFields"]
    assert (source["name"], source["field"]) == ("shop.main.stg_orders", "amount")
    found = shop.call("strata", "lineage", "daily_revenue", "--column", "revenue", "--upstream", "--json").json
    assert [(node["name"], node["kind"], node["column"]) for node in found["nodes"]] == [
        *(("daily_revenue", "model", "revenue"), ("stg_orders", "model", "amount"), ("orders", "seed", "amount"))
    ]
    assert "daily_revenue" in json.dumps(shop.strata("lineage orders --downstream").json)
