"""What the dashboard shows of one model: its SQL, its history, its grain and its partitions."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from textwrap import dedent

from strata_adapters.api import Project
from strata_adapters.changes.inventory import Inventory
from strata_adapters.commands.sketch import sketch
from strata_adapters.execution.pipeline import MODEL_ERRORS
from strata_adapters.execution.results import Json
from strata_adapters.monitoring.history import ModelHistory
from strata_adapters.project.cache import Cache
from strata_adapters.project.graph import Model
from strata_adapters.redaction import redact
from strata_adapters.server.dashboard.calendars import arrange
from strata_adapters.server.dashboard.overview import ProjectStatus, Sight
from strata_adapters.state.sql_state import open_state

RECORDS_SHOWN = 60


def details(model: Model, past: ModelHistory | None, partitions: Json | None, grain: Json | None, sight: Sight) -> Json:
    name, recorded = model.name, past.to_json() if past else {"runs": [], "spans": []}
    runs = [
        {field: run[field] for field in ("at", "action", "seconds", "rows", "partitions", "keys")}
        | {"reasons": sight.reasons(name, run["reasons"]), "error": sight.words(name, run["error"])}
        for run in recorded["runs"]
    ]
    return {
        "sql": redact(_as_written(model)) if name in sight.whole else None,
        "keys": list(map(redact, model.partition_by)),
        "partitions": partitions,
        "grain": grain and grain | {"why": sight.words(name, grain["why"])},
        "runs": runs,
        "spans": recorded["spans"],
    }


def read_partitions(checked: ProjectStatus, names: Sequence[str]) -> dict[str, Json]:
    """Of those that are partitioned and built. It is connected only meanwhile."""
    configured, graph, found = checked.configured, checked.graph, {}
    keyed = [name for name in names if graph.models[name].partition_by]
    if not keyed:
        return {}
    with configured._connect(read_only=True) as warehouse:
        inventory = Inventory(warehouse, open_state(warehouse), graph, keyed, Cache(None))
        for model in (graph.models[name] for name in keyed):
            own = inventory.of(model)
            if own.table and own.receipt and (ledger := inventory.ledger(model)):
                listed = arrange(model.partition_by, ledger.partitions, own.receipt.version)
                found[model.name] = listed | {"count": ledger.tally.partitions}
    return found


def read_grains(checked: ProjectStatus, names: Sequence[str]) -> dict[str, Json]:
    """Of those whose SQL can be analysed. `why` names what prevents a grain."""
    project, found = checked.configured, {}
    assert isinstance(project, Project)
    with project._pipeline(names, project._policy(None), with_ancestors=True) as pipeline:
        for name in names:
            with suppress(*MODEL_ERRORS):
                grain = sketch(pipeline, [name])[name].grain
                why = next(iter(grain.broadcast.values()), None) if grain.shown is None else None
                found[name] = {"columns": grain.shown and list(map(redact, grain.shown)), "why": why}
    return found


def _as_written(model: Model) -> str:
    if not model.declared.sql:
        return f"from {model.text.value}"
    # The text starts at its first word, so its first line has lost the indent that the others keep.
    return dedent(" " * (model.text.position().column - 1) + model.text.value).strip()
