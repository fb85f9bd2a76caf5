"""One check of a project, and the overview that a reader gets of it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from strata_adapters.commands.configured import ConfiguredWarehouse
from strata_adapters.errors import Position, StrataError, without_rows
from strata_adapters.execution.results import Json, ModelStatus, instant_text
from strata_adapters.monitoring.history import History, ModelHistory
from strata_adapters.monitoring.observations import FAILED
from strata_adapters.planning.reasons import State
from strata_adapters.project.graph import Graph, Model
from strata_adapters.redaction import redact

_PLACE = re.compile(r".*?:(\d+):(\d+): ")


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
    for status in states:
        model = graph.models[status.name]
        about = {
            "description": model.declared.description and redact(model.declared.description),
            "reads": [places[name] for name in model.reads if name in places],
            "hidden_inputs": any(name not in places for name in model.reads),
        }
        node = sight.status(status) | about | _from_history(status, pasts.get(status.name), sight)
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
    if place is None or not 0 <= (index := int(place[1]) - start.line) < len(lines):
        return error
    column = int(place[2]) - (0 if index else start.column - 1)
    excerpt = Position(start.path, int(place[1]), column, lines[index]).excerpt()
    return f"{error}\n{redact(excerpt)}" if 0 < column <= len(lines[index]) else error


def _from_history(status: ModelStatus, past: ModelHistory | None, sight: Sight) -> Json:
    last = past.runs[-1] if past and past.runs else None
    found: Json = {"within_threshold": past and past.within_threshold, "seconds": last and last.seconds}
    if past and past.state == FAILED and status.state in (State.STALE, State.MISSING):
        error = sight.words(status.name, last.error if last else None)
        return found | {"state": FAILED, "error": error or "its last run failed"}
    return found
