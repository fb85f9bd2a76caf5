"""State written in an earlier format opens whole. Never edit a `format_N.json`: add the next one."""

import json
from pathlib import Path

import pytest

from strata_adapters import StrataError

PROJECT = """
model copy { from raw partition_by [ds] freshness 1d frozen_after 30d }
model merged { from copy merge_strategy: upsert unique_key [id] cdc_column: ds }
"""
NOW = "2025-01-02"


@pytest.fixture
def stored(box):
    box.write(PROJECT)
    box.sql("create table raw as from (values (1, date '2025-01-01'), (2, null)) t(id, ds); create schema _strata")
    box.sql("create table _strata.receipts (subject text, section text, revision bigint, chunk bigint, body text)")
    for subject, section, revision, chunk, body in json.loads(Path(__file__).with_name("format_1.json").read_text()):
        box.sql(f"insert into _strata.receipts values ('{subject}', '{section}', {revision}, {chunk}, $${body}$$)")
        if section == "receipt":
            box.sql(
                f"create table {subject} as from raw; comment on table {subject} is '{json.loads(body)['identity']}'"
            )
    return box


def test_format_1_still_vouches_for_its_tables(stored):
    assert stored.project.status(now=NOW)["copy"].built_at.isoformat() == "2025-01-02T00:00:00+00:00"
    stored.sql("insert into raw values (3, '2025-01-02')")
    report = stored.run(now=NOW)
    assert [[reason.code for reason in model.reasons][-1] for model in report.models] == ["input_changed"] * 2
    assert [model.rows for model in report.models] == [3, 3]


def test_an_earlier_receipt_is_adopted_and_its_table_watched_from_then_on(stored):
    assert {model.action for model in stored.run(now=NOW).models} <= {"skipped", "verified"}
    stored.sql("update copy set id = 7 where ds is null")
    assert stored.project.status(now=NOW)["copy"].reasons[0].code == "target_changed"
    stored.write('name = "other"', "strata.toml")
    assert stored.folder.name in stored.run(now=NOW)["copy"].error


@pytest.mark.parametrize("section", ["receipt", "ledger"])
@pytest.mark.parametrize("body", ['{"format":1}', "[]", '{"format":1,"version":"x","built_at":3}', "{"])
def test_a_damaged_document_is_mended_by_a_full_refresh(stored, section, body):
    stored.sql(f"update _strata.receipts set body = '{body}' where section = '{section}'")
    stored.project.status(now=NOW)
    assert [model.rows for model in stored.run(now=NOW, full_refresh=True).models] == [2, 2]


def test_a_later_format_is_refused(stored):
    stored.sql("""update _strata.receipts set body = replace(body, '"format":1', '"format":99')""")
    with pytest.raises(StrataError, match="Upgrade Strata"):
        stored.run(now=NOW)
