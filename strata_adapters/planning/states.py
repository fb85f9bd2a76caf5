"""A model's state. Every command that reports one gets it here."""

from __future__ import annotations

from strata_adapters.planning.facts import TableFacts
from strata_adapters.planning.reasons import State
from strata_adapters.project.graph import Model

#: The states that make the models below stale.
BEHIND = frozenset({State.STALE, State.MISSING})


def state_of(model: Model, facts: TableFacts, *, has_work: bool, is_late: bool = False) -> State:
    """`has_work` says that a run would have something to do, for the model or for a parent."""
    if facts.receipt is None or facts.table is None:
        return State.MISSING
    if model.declared.staleness_ok:
        return State.STALE_OK
    return State.STALE if has_work else State.LATE if is_late else State.FRESH
