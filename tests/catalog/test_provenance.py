"""Tier and provenance travel with the data."""

import pytest

from strata_adapters import connect
from strata_adapters.errors import ProjectError
from strata_adapters.provenance import Provenance, read_provenance

ROWS = "n\n1\n"
ACME = {"counterparty": "acme", "transfer_id": "t-1", "agreement_id": "a-9"}


def labels(lake, name):
    shown = lake.show(name)
    return shown["tier"], [each["counterparty"] for each in shown["provenance"]]


def test_provenance_given_at_an_import_shows_on_a_model_four_hops_later(local):
    local.load(
        "raw", ROWS, "--counterparty", "acme", "--transfer-id", "t-1", "--agreement-id", "a-9", "--tier", "silver"
    )
    local.ok("create", "view", "one", "--sql", "select * from raw")
    local.table("two", "select * from one")
    local.write("model three { from two } model four { from three }", "models.strata")
    local.answer("run")
    assert (local.show("four")["tier"], local.show("four")["provenance"]) == ("silver", [ACME])
    assert local.answer("query", "from four")["reads"][0]["provenance"] == [ACME]
    local.ok("drop", "raw")
    assert local.show("two")["provenance"] == [ACME]


def test_two_counterparties_are_both_listed_and_the_lowest_tier_wins_unless_one_is_declared(local):
    local.load("a", ROWS, "--counterparty", "acme", "--tier", "gold")
    local.write(ROWS, "b.csv"), local.write(ROWS, "c.csv")
    local.write(
        """source b { path: "b.csv" tier: bronze provenance { counterparty: "bolt" transfer { id: "7" } } }
        source c { path: "c.csv" }
        model both_ { sql { from a union all from b } }
        model cleaned { from both_ tier: gold provenance { counterparty: "us" } }
        model unrated { sql { from a union all from c } }""",
        "models.strata",
    )
    local.answer("run")
    assert labels(local, "both_") == ("bronze", ["acme", "bolt"])
    assert labels(local, "cleaned") == ("gold", ["acme", "bolt", "us"])
    assert labels(local, "unrated") == (None, ["acme"])


def test_labels_that_change_without_the_rows_reach_views_at_once_and_models_at_the_next_run(local):
    local.load("raw", ROWS, "--counterparty", "acme", "--tier", "bronze")
    local.ok("create", "view", "v", "--sql", "from raw")
    local.write("model m { from v } model kept { from raw merge_strategy: append unique_key [n] }", "models.strata")
    local.answer("run")
    local.ok("update", "raw", "--counterparty", "bolt", "--tier", "gold")
    assert labels(local, "v") == ("gold", ["bolt"])
    assert {model["action"] for model in local.answer("run")["models"]} == {"skipped"}
    assert labels(local, "m") == ("gold", ["bolt"])
    assert labels(local, "kept") == ("bronze", ["acme", "bolt"])


def test_an_append_adds_a_replace_replaces_and_a_rollback_brings_back(local):
    local.load("t", ROWS, "--counterparty", "acme")
    local.load("t", ROWS, "--mode", "append", "--counterparty", "bolt")
    local.load("t", ROWS, "--mode", "replace")
    assert labels(local, "t")[1] == ["acme", "bolt"]
    local.load("t", ROWS, "--mode", "replace", "--counterparty", "cord")
    assert labels(local, "t")[1] == ["cord"]
    local.ok("rollback", "t", local.history("t")[0]["id"])
    assert labels(local, "t")[1] == ["acme", "cord"]


def test_a_programs_own_statements_carry_it_too(local):
    local.load("raw", ROWS, "--counterparty", "acme")
    local.table("filled")
    with connect(local.url) as warehouse:
        warehouse.materialize("made", "select * from raw")
        warehouse.execute("insert into filled select * from raw")
    assert labels(local, "made")[1] == labels(local, "filled")[1] == ["acme"]


@pytest.mark.parametrize(
    "given",
    [
        ACME,
        {"counterpartyId": "acme", "transferId": "t-1", "agreementId": "a-9"},
        {"provenance": {"counterparty": "acme", "transferId": "t-1", "agreement_id": "a-9"}},
        {"counterparty": {"id": "acme"}, "transfer": {"id": "t-1"}, "agreement": {"agreementId": "a-9"}},
        {"provenance": [ACME, ACME]},
    ],
)
def test_every_spelling_means_the_same(given):
    assert read_provenance(given) == (Provenance(**ACME),)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"conterparty": "acme"}, "Did you mean 'counterparty'"),
        ({"transfer_id": "1", "transferId": "2"}, "twice"),
        ({"counterparty": ["a"]}, "one line of text"),
        ("acme", "an object"),
    ],
)
def test_mistaken_provenance_is_refused(given, cause):
    with pytest.raises(ProjectError, match=cause):
        read_provenance(given)


def test_provenance_comes_from_a_file_as_windows_saves_it(local):
    (local.folder / "p.json").write_text('{"counterparty": "Müller"}\r\n', encoding="utf-16")
    local.load("t", ROWS, "--provenance", "p.json")
    assert labels(local, "t")[1] == ["Müller"]


def test_a_misspelt_field_in_a_project_is_placed(local):
    local.write('model m {\n from t\n provenance { tranfer_id: "1" } }', "models.strata")
    done = local.strata("run")
    assert done.code == 2 and "models.strata:3:15" in done.err and "transfer_id" in done.err


@pytest.mark.parametrize("sql", ["select 1 as n", "select 2 as n"])
def test_a_view_model_follows_its_declared_labels_whether_or_not_its_sql_changes(local, sql):
    model = 'model v {{ materialized: view tier: {} provenance {{ counterparty: "{}" }} sql {{ {} }} }}'
    for declared in (("bronze", "acme", "select 1 as n"), ("gold", "bolt", sql)):
        local.write(model.format(*declared) + " model m { from v }", "models.strata")
        local.answer("run")
    assert labels(local, "v") == labels(local, "m") == ("gold", ["bolt"])
