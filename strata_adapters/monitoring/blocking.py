"""Which models wait for one that failed. The warehouse keeps no trace of a failure, so only the history can tell."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from strata_adapters.execution.results import ModelStatus
from strata_adapters.planning.reasons import Code, Reason
from strata_adapters.planning.states import BEHIND
from strata_adapters.project.graph import Graph


def failures_above(graph: Graph, states: Sequence[ModelStatus], failed: Collection[str]) -> dict[str, list[str]]:
    """For each model that has work to do, the failed ones that stop it. One that failed has only its own name."""
    found: dict[str, list[str]] = {}
    for name in (each.name for each in states if each.state in BEHIND and each.name in graph.models):
        above = (cause for parent in graph.prerequisites(name) for cause in found.get(parent, ()))
        if causes := [name] if name in failed else list(dict.fromkeys(above)):
            found[name] = causes
    return found


def with_failures_named(graph: Graph, states: Sequence[ModelStatus], failed: Collection[str]) -> list[ModelStatus]:
    """A reason that calls a parent stale says instead, as a run does, that it failed or is blocked."""
    stopped = failures_above(graph, states, failed)
    return [replace(each, reasons=_reworded(each, graph, stopped)) if each.name in stopped else each for each in states]


def _reworded(status: ModelStatus, graph: Graph, stopped: Mapping[str, list[str]]) -> tuple[Reason, ...]:
    def reading(parent: str, fate: str) -> Reason:
        return Reason(Code.UPSTREAM_STALE, f"reads {parent}, which {fate}")

    better = {
        reading(parent, "is stale"): reading(parent, "failed" if parent in stopped[parent] else "is blocked")
        for parent in graph.parents(status.name)
        if parent in stopped
    }
    return tuple(better.get(reason, reason) for reason in status.reasons)
