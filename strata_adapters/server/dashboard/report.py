"""All of the dashboard's data at once, for a page that has no server."""

from __future__ import annotations

from dataclasses import replace

from strata_adapters.commands.configured import AnyProject
from strata_adapters.execution.results import Json
from strata_adapters.planning.policy import Instant
from strata_adapters.server.dashboard.catalog import descriptions, tree
from strata_adapters.server.dashboard.details import RECORDS_SHOWN, details, read_panels
from strata_adapters.server.dashboard.overview import ProjectStatus, Sight, history_of, overview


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
    objects, described = [], []
    if project.is_lake:
        with project.lake(read_only=True) as lake:
            objects = tree(lake)
            described = descriptions(lake, objects)
    return {
        "overview": overview(checked, history, sight),
        # Pairs, since a name such as `__proto__` makes a poor key in JavaScript.
        "details": [
            [name, details(m, pasts.get(name), partitions.get(name), grains.get(name), sight)]
            for name, m in models.items()
        ],
        "objects": objects,
        "described": described,
        "clock_was_set": now is not None,
    }
