"""`strata dbt` keeps a history, alerts and writes metrics."""

import json
from datetime import UTC, datetime, timedelta

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("dbt")]
SETTINGS = """
[metrics]
file = ".strata/m.prom"
[[alerts]]
command = ["sh", "-c", "cat >> .strata/alerts; echo >> .strata/alerts"]
"""


def test_runs_and_checks_are_recorded_and_alert_once_for_each_change(project):
    project.write(SETTINGS, "strata.toml")
    promise = "{{ config(meta={'strata_freshness': '1h'}%s) }} select 1 as n"
    project.models(own=promise % "", handed=promise % ", post_hook='select 1'")
    built = (datetime.now(UTC) - timedelta(hours=3)).isoformat()
    project.strata("build", "--now", built)
    project.strata("status"), project.strata("status", "--now", built), project.strata("status")
    project.strata("run")

    lines = filter(None, (project.folder / ".strata/alerts").read_text().splitlines())
    alerts = [(each["model"], each["event"]) for each in (json.loads(line)["strata"] for line in lines)]
    assert sorted(alerts) == [(name, event) for name in ("handed", "own") for event in ("recovered", "stale")]
    assert 'model="handed"' in (project.folder / ".strata/m.prom").read_text()

    history = project.strata("history").json
    assert [each["kind"] for each in history["commands"]] == ["run", "check", "check", "run"]
    assert [round(model["within_threshold"], 1) for model in history["models"]] == [0.3, 0.3]
    [handed] = project.strata("history", "handed", str(project.folder)).json["models"]
    assert [run["action"] for run in handed["runs"]] == ["built", "built"]
    assert "Did you mean 'own'?" in project.strata("history", "owm", code=2).err
