"""Which of a project's models and sources a caller may know of."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING

from strata_adapters.catalog.access.gate import Gate
from strata_adapters.execution.results import ModelStatus
from strata_adapters.project.graph import Graph
from strata_adapters.tables import Relation

if TYPE_CHECKING:
    from strata_adapters.catalog.lake import Lake

WITHHELD = "the details may name an input that is hidden from you"


@dataclass(frozen=True)
class Seen:
    """Words name inputs at any distance, so only those in `whole`, of which no input is hidden, are told in words."""

    visible: frozenset[str]
    whole: frozenset[str]

    def states(self, states: Iterable[ModelStatus]) -> list[ModelStatus]:
        return [each if each.name in self.whole else _wordless(each) for each in states if each.name in self.visible]


def browsing(gate: Gate, lake: Lake | None) -> Callable[[Relation | None], bool]:
    """Files, and tables that are yet to be built, go by the nearest object above them."""
    if lake is None or gate.may("browse", gate.workspace):
        return lambda relation: True

    @cache
    def browses(relation: Relation | None) -> bool:
        path = lake.door.directory.full_path(relation.parts) if relation else lake.address.home
        return gate.may("browse", gate.nearest(path))

    return browses


def seen_by(gate: Gate, lake: Lake | None, graph: Graph) -> Seen:
    browses = browsing(gate, lake)
    visible = {name for name, source in graph.sources.items() if browses(source.relation)}
    visible |= {name for name, model in graph.models.items() if browses(model.relation)}
    whole = visible & graph.sources.keys()
    for model in graph.models.values():
        if model.name in visible and whole.issuperset(model.reads) and visible.issuperset(model.check_reads):
            whole.add(model.name)
    return Seen(frozenset(visible), frozenset(whole))


def _wordless(status: ModelStatus) -> ModelStatus:
    reasons = tuple(dict.fromkeys(replace(reason, detail=WITHHELD) for reason in status.reasons))
    return replace(status, reasons=reasons, notes=(), error=status.error and "its state cannot be told")
