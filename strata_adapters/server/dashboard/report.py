"""All of the dashboard's data at once, for a page that has no server."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from strata_adapters.commands.configured import AnyProject
from strata_adapters.execution.results import Json
from strata_adapters.planning.policy import Instant
from strata_adapters.redaction import redact
from strata_adapters.server.dashboard.details import RECORDS_SHOWN, details, read_panels
from strata_adapters.server.dashboard.overview import ProjectStatus, Sight, history_of, overview

if TYPE_CHECKING:
    from strata_adapters.catalog.lake import Lake


def gather_report(project: AnyProject, now: Instant) -> Json:
    at, graph, seen = project._policy(now).now, project.graph(), project._seen()
    checked = ProjectStatus(project, graph, project.status(now=None if now is None else at).models, at)
    sight = Sight.of_everything(graph)
    if seen:
        sight = replace(sight, visible=seen.visible, whole=seen.whole)
    models = {name: model for name, model in graph.models.items() if name in sight.visible}
    history = history_of(checked, None, RECORDS_SHOWN)
    partitions, grains = read_panels(checked, list(models))
    pasts = {each.name: each for each in (history.models if history else ())}
    objects = []
    if project.is_lake:
        with project.lake(read_only=True) as lake:
            objects = _tree(lake, None)
    return {
        "overview": overview(checked, history, sight),
        # Pairs, since a name such as `__proto__` makes a poor key in JavaScript.
        "details": [
            [name, details(m, pasts.get(name), partitions.get(name), grains.get(name), sight)]
            for name, m in models.items()
        ],
        "objects": objects,
        "clock_was_set": now is not None,
    }


def _tree(lake: Lake, parent: str | None) -> list[Json]:
    return [
        {"name": entry.name, "kind": entry.kind, "tier": entry.tier, "comment": entry.comment and redact(entry.comment)}
        | ({"objects": _tree(lake, entry.id or entry.coordinate)} if entry.kind in ("catalog", "schema") else {})
        for entry in lake.ls(parent)
    ]
