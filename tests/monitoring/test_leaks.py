"""Rows and secrets stay with whoever ran the command."""

import json
import sys

import pytest
from catalog.lakes import LakeBox

from strata_adapters import redaction
from strata_adapters.orchestration.work import stored_form
from strata_adapters.redaction import redact, remember_secret

ALERT = json.dumps([sys.executable, "-c", "import sys; open('alerts.log', 'a').write(sys.stdin.read())"])
PRIVATE = "ann-7f3"


@pytest.fixture(autouse=True)
def no_secrets(monkeypatch):
    monkeypatch.setattr(redaction, "_secrets", set())


@pytest.fixture
def alerting(box):
    box.write(f"[[alerts]]\ncommand = {ALERT}\n", "strata.toml")
    box.sql(f"CREATE TABLE s AS SELECT '{PRIVATE}' AS who, range AS n FROM range(2)")
    return box


def holders(box, text):
    files = (each for each in box.folder.rglob("*") if each.is_file() and each.suffix not in (".duckdb", ".csv"))
    return [file.name for file in files if text.lower().encode() in file.read_bytes().lower()]


@pytest.mark.parametrize(
    ("model", "told"),
    [
        ('from s check "n > 0"', "found 1 bad row"),
        ("from s primary_key [who]", "primary_key has duplicates"),
        ("from s merge_strategy: upsert unique_key [who]", "unique_key has duplicates"),
        ("sql { select who::int as n from s }", "Conversion error"),
        ("sql { select error(who) as n from s }", "InvalidInput error"),
        ('from s check "who::int > 0"', "cannot be evaluated: Conversion error"),
        ('from s check "n > 0" warn freshness 1h freshness_column: never', "never"),
        ("from f", "f.csv"),
    ],
)
def test_a_failure_quotes_rows_only_in_the_commands_own_output(alerting, model, told):
    box = alerting
    box.write(f"n\n1\n{PRIVATE}\n", "f.csv")
    box.write(f'source f {{ path: "f.csv" columns {{ n: int64 }} }}\nmodel m {{ {model} }}')
    result = box.run(openlineage=box.folder / "events.jsonl")["m"]
    assert box.strata("report", "-o", str(box.folder / "report.html")).code == 0
    assert PRIVATE in result.error or "never" in model
    assert holders(box, PRIVATE) == [] and PRIVATE not in json.dumps(stored_form(result))
    assert told in (box.folder / "alerts.log").read_text() and told in box.project.history()["m"].runs[-1].error


def test_a_warnings_rows_are_not_sent_with_a_late_model(alerting):
    late = "freshness 1h freshness_column: ts sql { select *, timestamp '2020-01-01' as ts from s }"
    alerting.write(f'model m {{ {late} check "n > 0" warn }}')
    result = alerting.run()["m"]
    assert PRIVATE in result.notes[0] and PRIVATE not in json.dumps(stored_form(result))
    assert "m is late" in (alerting.folder / "alerts.log").read_text() and holders(alerting, PRIVATE) == []


@pytest.mark.parametrize(
    "select",
    ["md5('{{ salt }}' || who)", "'{{ salt | upper }}' || who", "'{{ salt[3:11] }}' || who", 'n as "{{ salt }}"'],
)
def test_a_secret_in_a_columns_name_is_refused(alerting, monkeypatch, select):
    monkeypatch.setenv("HASH_SALT", "Sea-Salt-Flakes-42")
    alerting.write(f"model m {{ sql {{ {{% set salt = env_var('HASH_SALT') %}} select {select} from s }} }}")
    assert "holds a secret" in alerting.run(openlineage=alerting.folder / "events.jsonl")["m"].error
    assert holders(alerting, "salt-fla") == [] and b"alt-" not in alerting.database.read_bytes().lower()


def test_a_secret_in_a_named_column_is_built_though_it_resembles_another(box, monkeypatch):
    monkeypatch.setenv("HASH_SALT", "customer-2025")
    box.sql("CREATE TABLE s AS SELECT 'a' AS customer_id")
    box.write("model m { sql { select *, md5('{{ env_var('HASH_SALT') }}' || customer_id) as customer from s } }")
    assert box.run().ok


@pytest.mark.parametrize(
    ("secret", "text", "masked"),
    [
        ("4096", "14096 + 4096", "14096 + ***"),
        ("data", "database, data", "database, ***"),
        ("Sea-Salt-Flakes-42", "xsea-salt-flakes-42x, SEA-SALT-FLAK…", "x***x, ***…"),
        ("strata_default_k3y", "strata_default_other", "strata_default_other"),
        ("https://hooks.example/T0/B0/s3cr3t", "https://hooks.example/help", "https://hooks.example/help"),
    ],
)
def test_masking_finds_a_secret_in_any_case_or_cut_short_and_leaves_other_words(secret, text, masked):
    remember_secret(secret)
    assert redact(text) == masked


def test_compiled_sql_shows_amounts_and_masks_a_secret_that_is_joined_to_a_word(box):
    box.write("model m { sql { select {{ var('max_tokens') }} as a, 'x{{ var('token') }}y' as b, 'undo' as c } }")
    shown = box.strata("compile", "--var", "max_tokens=4096", "--var", "token=abcd").out
    assert "4096 as a, '***' as b" in shown


@pytest.mark.parametrize("command", ["status", "report -o report.html"])
def test_a_look_at_another_time_leaves_no_trace(alerting, monkeypatch, command):
    monkeypatch.chdir(alerting.folder)
    alerting.write("model m { from s freshness 1h }")
    alerting.run()
    before = alerting.project.history(now="2099-01-01")
    assert alerting.strata(command, "--now", "2099-01-01").code == 0
    assert alerting.project.history(now="2099-01-01") == before and not (alerting.folder / "alerts.log").exists()


def test_a_viewer_is_told_the_true_state_of_what_it_may_see_and_leaves_no_trace(box, monkeypatch):
    monkeypatch.chdir(box.folder)
    lake = LakeBox(box.folder, "iceberg://./lake", None)
    box.write("model payroll { sql { select 1 as n } } model shown { from payroll }")
    lake.answer("run")
    viewer = lake.holding(lake.ok("add-principal", "ann")["token"])
    lake.ok("grant", "ann", "viewer", "shown")
    assert [(m["name"], m["state"]) for m in viewer.answer("status")["models"]] == [("shown", "fresh")]
    assert viewer.answer("query", "from shown", "--require-fresh")["rows"] == [[1]]

    box.write("model payroll { sql { select 2 as n } } model shown { from payroll }")
    [status] = viewer.answer("status")["models"]
    assert (status["state"], status["reasons"][0]["code"]) == ("stale", "upstream_stale")
    viewer.answer("report", "-o", "report.html")
    told = [status, viewer.answer("history"), (box.folder / "report.html").read_text()]
    assert "payroll" not in str(told) and viewer.strata("status", "--select", "payroll").code == 2
    assert [command["kind"] for command in lake.answer("history")["commands"]] == ["run"]
