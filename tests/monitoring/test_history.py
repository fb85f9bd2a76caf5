"""What runs and checks record, and the metrics made from it."""

import sqlite3
from datetime import UTC, datetime

import pytest
from prometheus_client.parser import text_string_to_metric_families

from strata_adapters import load_project

PROJECT = 'source raw { path: "raw.csv" } model m { from raw partition_by [ds] freshness 1h } model free { from m }'
ROWS = "ds,n\n2025-01-01,1\n2025-01-02,2\n"


def at(clock):
    return f"2025-03-15T{clock}:00Z"


@pytest.fixture
def built(box):
    box.write(PROJECT), box.write(ROWS, "raw.csv")
    box.run(now=at("00:00"))
    return box


def test_a_models_history_has_durations_rows_partitions_and_reasons(built):
    built.write(ROWS + "2025-01-02,3\n", "raw.csv")
    built.run(now=at("00:10")), built.run(now=at("00:20")), built.check(at("00:30"))
    shown = built.strata("history m", "--json").json
    first, second = shown["models"][0]["runs"]
    assert (first["action"], first["rows"], first["partitions"], first["at"]) == ("built", 2, 2, at("00:00"))
    assert (second["rows"], second["partitions"], second["partition_keys"]) == (3, 1, [["2025-01-02"]])
    assert second["reasons"][0]["code"] == "input_changed" and second["seconds"] > 0
    assert [(c["kind"], c["counts"]) for c in shown["commands"][2:]] == [
        ("run", {"skipped": 2}),
        ("check", {"fresh": 2}),
    ]
    assert "1 file changed" in built.strata("history m").out
    assert "within threshold" in built.strata("history").out


@pytest.mark.parametrize("checks", [(), ("00:30", "01:30", "02:00")])
def test_the_share_within_the_threshold_does_not_depend_on_the_checks(built, checks):
    for clock in checks:
        built.check(at(clock))
    built.run(now=at("03:00"))
    history = built.project.history(now=at("04:00"))
    assert (history["m"].within_threshold, history["free"].within_threshold) == (0.5, None)


def test_each_warehouse_has_its_own_history_however_its_path_is_spelt(built, monkeypatch):
    monkeypatch.chdir(built.folder)
    assert load_project(warehouse="other.duckdb").history().models == ()
    assert len(load_project(warehouse=built.database).history()["m"].runs) == 1
    assert "Did you mean 'free'?" in built.strata("history fre").err


def test_retention_is_bounded_by_count_and_by_age(built):
    built.write('[history]\nmax_records = 3\nkeep = "2d"', "strata.toml")
    for minute in range(5):
        built.run(full_refresh=True, now=at(f"01:0{minute}"))
    history = built.project.history()
    assert [run.at.minute for run in history["m"].runs] == [2, 3, 4]
    assert len(history.commands) == len(history["m"].spans) == 3
    with sqlite3.connect(built.folder / ".strata/history.sqlite") as db:
        for table in ("runs", "commands", "spans"):
            db.execute(f"update {table} set recorded = recorded - 3 * 86400")
    built.check(at("01:05"))
    history = built.project.history()
    assert (len(history["m"].runs), len(history["m"].spans), len(history.commands)) == (0, 1, 1)


@pytest.mark.parametrize("damage", ["garbage", "later"])
def test_a_history_that_cannot_be_used_warns_and_fails_no_run(built, caplog, damage):
    file = built.folder / ".strata/history.sqlite"
    if damage == "garbage":
        file.write_text("not a database " * 100)
    else:
        sqlite3.connect(file).execute("pragma user_version = 99").connection.close()
    before = file.read_bytes()
    assert built.run(full_refresh=True).ok
    assert "the history" in caplog.text and file.read_bytes() == before
    assert built.strata("history").code == 1


def test_prometheus_own_parser_reads_the_metrics(box):
    name = 'we"ird \\ name'
    box.write(PROJECT + ' model "we""ird \\ name" { sql { select error(\'no\') } }'), box.write(ROWS, "raw.csv")
    box.write('[metrics]\nfile = "out/strata.prom"', "strata.toml")
    box.run(now=at("00:00")), box.check(at("02:00"))
    families = text_string_to_metric_families((box.folder / "out/strata.prom").read_text())
    samples = [sample for family in families for sample in family.samples]
    values = {s.name.removeprefix("strata_model_"): s.value for s in samples if s.labels["model"] == "m"}
    assert (values["age_seconds"], values["threshold_seconds"], values["partitions_rebuilt"]) == (7200, 3600, 2)
    assert values["duration_seconds"] > 0
    states = {s.labels["model"]: s.labels["state"] for s in samples if "state" in s.labels and s.value}
    assert states == {"m": "stale", "free": "stale", name: "failed"}


def metric(box, name):
    """Of the model `m`, by target."""
    families = text_string_to_metric_families((box.folder / "strata.prom").read_text())
    samples = (sample for family in families if family.name == f"strata_model_{name}" for sample in family.samples)
    return {sample.labels["target"]: sample.value for sample in samples if sample.labels["model"] == "m"}


def test_a_file_that_nobody_writes_again_still_tells_when_a_model_expires(box):
    box.write(PROJECT), box.write(ROWS, "raw.csv"), box.write('[metrics]\nfile = "strata.prom"', "strata.toml")
    box.run(now=at("00:00")), box.check(at("00:20"))
    built = datetime.fromisoformat(at("00:00")).timestamp()
    assert metric(box, "age_start_timestamp_seconds") == {"": built}
    assert metric(box, "expires_timestamp_seconds") == {"": pytest.approx(built + 3600, abs=1, rel=0)}


def test_targets_share_the_file_and_none_overwrites_another(box):
    targets = "".join(f'[targets.{name}]\nwarehouse = "{name}.duckdb"\n' for name in ("prod", "dev"))
    box.write(f'default_target = "prod"\n[metrics]\nfile = "strata.prom"\n{targets}', "strata.toml")
    box.write(PROJECT), box.write(ROWS, "raw.csv")
    box.write(f'strata_model_rows{{project="{box.folder.name}",model="m"}} 9\n', "strata.prom")  # an earlier release's
    for time, words in [("01", []), ("02", ["--target", "dev"]), ("03", ["--warehouse", str(box.database)])]:
        assert box.strata("run", "--now", at(f"{time}:00"), *words).code == 0
    hours = {name: datetime.fromtimestamp(t, UTC).hour for name, t in metric(box, "checked_timestamp_seconds").items()}
    assert hours == {"prod": 1, "dev": 2, "": 3} and metric(box, "rows").keys() == hours.keys()
