"""Checks and refreshes models for a client. The work is done with the server's rights, so the caller's come first."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from strata_adapters.catalog.objects.vocabulary import Entry, Forbidden
from strata_adapters.commands.query.freshness import states_after, unknown_state
from strata_adapters.errors import ConnectionFailed, StrataError
from strata_adapters.execution.results import ModelStatus
from strata_adapters.server.backend import Caller
from strata_adapters.server.project import Loaded


def states_for(caller: Caller, loaded: Loaded, names: Collection[str]) -> Sequence[ModelStatus]:
    assert loaded.project is not None
    try:
        with loaded.project._reading() as warehouse:
            return loaded.project._states(warehouse, names, loaded.project._policy(None))
    except ConnectionFailed:
        raise
    except StrataError:  # its words may name what the caller must not see
        hint = f"`{loaded.project.command} status` on the server says why."
        raise StrataError(unknown_state(names, None), hint=hint) from None


def refresh_for(caller: Caller, loaded: Loaded, names: Collection[str]) -> Sequence[ModelStatus]:
    """The caller needs `write` on all that the run may write: these models and their ancestors."""
    assert loaded.project is not None
    gate, asked = caller.gate, ", ".join(names)
    with gate.request("refresh", asked, writes=True):
        if not all(gate.may("write", _guarding(caller, name)) for name in loaded.graph.ancestors(names)):
            problem = f"{gate.actor} has no write permission on {asked}, or on a model upstream"
            raise Forbidden(problem, hint="Ask an owner for the role editor.")
    # First, so that a refresh that is cut off is on record too.
    for name in names:
        gate.record("refresh", _guarding(caller, name), f"the model {name} and its ancestors, for a query")
    try:
        report = loaded.project._refresh(names)
    except ConnectionFailed:
        raise
    except StrataError:
        hint = f"`{loaded.project.command} run` on the server says why."
        raise StrataError(f"{asked} could not be refreshed", hint=hint) from None
    return states_after(report, names, in_words=False)


def _guarding(caller: Caller, model: str) -> Entry:
    """The object whose grants cover a model."""
    return caller.gate.nearest((*caller.own_lake.address.home, model) if caller.own_lake else ())
