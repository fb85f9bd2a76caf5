"""One check of a project, and the overview that a reader gets of it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import PurePath

from strata_adapters.commands.configured import ConfiguredWarehouse
from strata_adapters.errors import Position, StrataError, without_rows
from strata_adapters.execution.results import Json, ModelStatus, instant_text
from strata_adapters.monitoring.blocking import failures_above
from strata_adapters.monitoring.history import History, ModelHistory
from strata_adapters.monitoring.observations import FAILED
from strata_adapters.planning.reasons import Action, Code
from strata_adapters.project.graph import Graph, Model
from strata_adapters.redaction import redact
from strata_adapters.server.dashboard.kinds import kind_of
from strata_adapters.server.dashboard.runs import work_of

_PLACE = re.compile(r"(.*?):(\d+):(\d+): ")


@dataclass(frozen=True)
class ProjectStatus:
    configured: ConfiguredWarehouse
    graph: Graph
    states: Sequence[ModelStatus]
    at: datetime


@dataclass(frozen=True)
class Sight:
    """What a reader may know, by the names of models and sources.

    Words name inputs at any distance, so only those in `whole`, of which no input is hidden, are told in words.
    """

    visible: Collection[str]
    whole: Collection[str]
    scrub: Callable[[str], str]

    @classmethod
    def of_everything(cls, graph: Graph) -> Sight:
        names = {*graph.models, *graph.sources}
        return cls(names, names, lambda text: redact(text).replace(f"{graph.folder}{os.sep}", ""))

    def words(self, name: str, text: str | None) -> str | None:
        """One line: an error that an earlier release recorded goes on with rows."""
        return self.scrub(text.partition("\n")[0]) if text and name in self.whole else None

    def reasons(self, name: str, reasons: Sequence[Mapping[str, str]]) -> list[Json]:
        return [{"code": each["code"], "detail": self.words(name, each["detail"])} for each in reasons]

    def status(self, status: ModelStatus) -> Json:
        name, document, error = status.name, status.to_json(), status.error and without_rows(status.error)
        for reason in document["reasons"]:
            if status.error and reason["detail"] in status.error:
                reason["detail"] = error
        return document | {
            "reasons": self.reasons(name, document["reasons"]),
            "notes": list(map(self.scrub, document["notes"])) if name in self.whole else [],
            "error": status.error and (self.words(name, error) or "its state cannot be told"),
        }


def history_of(checked: ProjectStatus, model: str | None, last: int) -> History | None:
    """None if it cannot be read. The check has warned of that, and the states are still worth showing."""
    try:
        return checked.configured.history(model, last=last, now=checked.at)
    except StrataError:
        return None


def overview(checked: ProjectStatus, history: History | None, sight: Sight) -> Json:
    """`nodes` has each after all that it reads, and `reads` holds positions in it."""
    graph, pasts = checked.graph, {each.name: each for each in (history.models if history else ())}
    states = [each for each in checked.states if each.name in sight.visible]
    read = {name for each in states for name in graph.models[each.name].reads}
    sources = [name for name in graph.sources if name in read and name in sight.visible]
    places = {name: place for place, name in enumerate([*sources, *(each.name for each in states)])}
    nodes = [{"name": sight.scrub(name), "state": "source", "reads": []} for name in sources]
    failed = [name for name, past in pasts.items() if past.state == FAILED]
    stopped = failures_above(graph, checked.states, failed)
    for status in states:
        model = graph.models[status.name]
        about = {
            "kind": kind_of(model),
            "description": model.declared.description and redact(model.declared.description),
            "reads": [places[name] for name in model.reads if name in places],
            "hidden_inputs": any(name not in places for name in model.reads),
        }
        node = sight.status(status) | about | _from_history(pasts.get(status.name))
        if causes := stopped.get(status.name):
            node |= _failure(pasts[status.name], sight) if status.name in causes else _blockage(node, causes, sight)
        nodes.append(node | {"error": node["error"] and _with_excerpt(node["error"], model)})
    return {
        "project": checked.configured.folder.name,
        "checked_at": instant_text(checked.at),
        "has_catalog": checked.configured.is_lake,
        "nodes": nodes,
        "notes": [] if history else ["The history cannot be read, so failed runs do not show."],
    }


def _with_excerpt(error: str, model: Model) -> str:
    """From the model's own SQL: the whole line of its file may also hold a model that is hidden."""
    place, start, lines = _PLACE.match(error), model.text.position(), model.text.value.split("\n")
    if place is None or PurePath(place[1]).name != PurePath(start.path).name:
        return error
    if not 0 <= (index := int(place[2]) - start.line) < len(lines):
        return error
    column = int(place[3]) - (0 if index else start.column - 1)
    excerpt = Position(start.path, int(place[2]), column, lines[index]).excerpt()
    return f"{error}\n{redact(excerpt)}" if 0 < column <= len(lines[index]) else error


def _from_history(past: ModelHistory | None) -> Json:
    ran = past and past.runs and past.runs[-1].action != Action.BLOCKED
    last = work_of(past)[-1] | {"partition_keys": None} if past and ran else None
    return {"within_threshold": past and past.within_threshold, "last_run": last}


def _failure(past: ModelHistory, sight: Sight) -> Json:
    return {"state": FAILED, "error": sight.words(past.name, past.last_error) or "its last run failed"}


def _blockage(node: Json, causes: Sequence[str], sight: Sight) -> Json:
    named = [name for name in causes if name in sight.visible and node["name"] in sight.whole]
    own = [reason for reason in node["reasons"] if reason["code"] != Code.UPSTREAM_STALE]
    return {"state": Action.BLOCKED.value, "blocked_by": named, "reasons": own}
