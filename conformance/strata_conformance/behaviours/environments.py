"""Environments: reuse, copies, the diff, promotion and dropping."""

from __future__ import annotations

from typing import Any

from strata_adapters import Project
from strata_conformance.behaviours.registry import DAILY, RAW, behaviour, start
from strata_conformance.lab import NOW, Lab

_ROWS = "select id, ds, {} as n from $raw"


def _run(lab: Lab, project: Project, *models: str, **options: Any) -> list[str]:
    report = project.run(now=NOW, **options)
    assert report.ok, [each.error for each in report.models]
    return [report[lab.name(short)].action for short in models]


def _edited(lab: Lab, value: str, clauses: str = "partition_by [ds]") -> None:
    lab.model("m", _ROWS.format(value), "primary_key [id]")
    lab.model("below", DAILY.replace("$raw", "$m"), clauses)
    lab.model("other", "select count(*) as events from $raw")


@behaviour
def an_environment_builds_what_differs_and_is_promoted(lab: Lab) -> None:
    start(lab, _ROWS.format("n"), "primary_key [id]")
    _edited(lab, "n")
    lab.refresh()
    before = lab.rows("below")
    _edited(lab, "case when id = 3 then 30 else n end")
    assert _run(lab, lab.environment, "m", "below", "other") == ["built", "refreshed", "reused"]
    for short in ("m", "below", "other"):
        assert lab.rows_in_environment(short) == lab.rebuilt(short)
    assert lab.rows("below") == before
    assert {each.state for each in lab.environment.status(now=NOW).models} == {"fresh"}

    found = [(each.added, each.removed, each.changed, each.changed_columns) for each in lab.environment.diff().models]
    assert [(*counts, len(columns)) for *counts, columns in found] == [(0, 0, 1, 1), (0, 0, 1, 1)]
    assert lab.environment.promote().ok
    assert lab.environment.env in [each.name for each in lab.project.environments()]
    lab.environment.drop_environment()
    assert lab.environment.env not in [each.name for each in lab.project.environments()]
    assert {lab.refresh(short).action for short in ("m", "below")} == {"skipped"}


@behaviour
def an_edit_that_changes_no_row_builds_one_model(lab: Lab) -> None:
    lab.table("raw", RAW, (1, "2025-01-31", "a", 1))
    _edited(lab, "n", "")
    lab.run()
    _edited(lab, "coalesce(n, n)", "")
    assert _run(lab, lab.environment, "m", "below") == ["built", "reused"]
    assert not lab.environment.diff().models


@behaviour
def an_environments_view_does_not_hold_production_up(lab: Lab) -> None:
    start(lab, "select id, n from $raw", "")
    assert _run(lab, lab.environment, "m") == ["reused"]
    lab.model("m", "select max(g) as last_g from $raw")
    lab.refresh()
    assert _run(lab, lab.environment, "m") == ["reused"]
    assert lab.rows_in_environment("m") == lab.rebuilt("m")


@behaviour
def a_merge_in_an_environment_starts_from_productions_rows(lab: Lab) -> None:
    start(lab, "select id, n from $raw", "merge_strategy: upsert unique_key [id]")
    before = lab.rows("m")
    lab.table("raw", RAW, (6, None, None, 6))
    assert _run(lab, lab.environment, "m") == ["refreshed"]
    assert lab.rows_in_environment("m") == before + lab.expected("id int64, n int64", (6, 6))
    assert lab.environment.promote().ok
    assert lab.rows("m") == before
