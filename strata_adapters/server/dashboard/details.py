"""What the dashboard shows of one model: its SQL, its history, its grain and its partitions."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from textwrap import dedent

from strata_adapters.commands.configured import AnyProject
from strata_adapters.commands.sketch import sketch
from strata_adapters.execution.pipeline import MODEL_ERRORS, Pipeline
from strata_adapters.execution.results import Json
from strata_adapters.monitoring.history import ModelHistory
from strata_adapters.project.graph import Model
from strata_adapters.redaction import redact
from strata_adapters.server.dashboard.calendars import arrange
from strata_adapters.server.dashboard.kinds import how_kept, kind_of
from strata_adapters.server.dashboard.overview import ProjectStatus, Sight
from strata_adapters.server.dashboard.runs import work_of

RECORDS_SHOWN = 60
#: Finding a grain takes some hundredths of a second.
_MOST_ANALYSED = 200


def details(model: Model, past: ModelHistory | None, partitions: Json | None, grain: Json | None, sight: Sight) -> Json:
    name = model.name
    runs = [
        work | {"reasons": sight.reasons(name, run.reasons), "error": sight.words(name, run.error)}
        for run, work in (zip(past.runs, work_of(past), strict=True) if past else ())
    ]
    return {
        "sql": redact(_as_written(model)) if name in sight.whole else None,
        "kept": how_kept(model),
        "keys": list(map(redact, model.partition_by)),
        "partitions": partitions,
        "grain": grain and grain | {"why": sight.words(name, grain["why"])},
        "runs": runs,
        "spans": past.to_json()["spans"] if past else [],
    }


def read_panels(checked: ProjectStatus, names: Sequence[str]) -> tuple[dict[str, Json], dict[str, Json]]:
    """The partitions and the grains of these models. It is connected only meanwhile."""
    project, analysed = checked.configured, names if len(names) <= _MOST_ANALYSED else ()
    assert isinstance(project, AnyProject)
    keyed = [name for name in names if checked.graph.models[name].partition_by]
    if not (analysed or keyed):
        return {}, {}
    return project._look(analysed or keyed, lambda seen: (_partitions(seen, keyed), _grains(seen, analysed)))


def _partitions(pipeline: Pipeline, names: Sequence[str]) -> dict[str, Json]:
    """Of those that are partitioned and built."""
    inventory, found = pipeline.inventory, {}
    for model in (pipeline.graph.models[name] for name in names):
        own = inventory.of(model)
        if model.partition_by and own.table and own.receipt and (ledger := inventory.ledger(model)):
            listed = arrange(model.partition_by, ledger.partitions, own.receipt.version)
            found[model.name] = listed | {"count": ledger.tally.partitions}
    return found


def _grains(pipeline: Pipeline, names: Sequence[str]) -> dict[str, Json]:
    """Of the tables whose SQL can be analysed. `why` names what prevents a grain."""
    found: dict[str, Json] = {}
    for name in names:
        if handed := pipeline.graph.models[name].handed:
            found[name] = {"columns": None, "why": handed}
            continue
        if kind_of(pipeline.graph.models[name]) in ("view", "python"):
            continue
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
