"""What a run or a check saw of each model, in the same terms for both."""

from __future__ import annotations

from dataclasses import dataclass

from strata_adapters.errors import without_rows
from strata_adapters.execution.results import ModelResult, ModelStatus
from strata_adapters.planning.reasons import Action, State
from strata_adapters.planning.timing import Timing
from strata_adapters.redaction import redact

FAILED = "failed"
#: Those of `status`, and `failed`: the last run failed, and the model has not been fresh since.
STATES = (*State, FAILED)


@dataclass(frozen=True)
class Observation:
    model: str
    state: str
    detail: str
    timing: Timing


def observe(entry: ModelResult | ModelStatus) -> Observation:
    """Notes are left out, since those of warnings quote rows."""
    detail = without_rows(entry.error) if entry.error else "; ".join(f"{r.code}: {r.detail}" for r in entry.reasons)
    return Observation(entry.name, _state(entry), redact(detail), entry)


def _state(entry: ModelResult | ModelStatus) -> str:
    if isinstance(entry, ModelStatus):
        return entry.state.value
    if entry.action is Action.FAILED:
        return FAILED
    return (entry.state or (State.FRESH if entry.ok else State.STALE)).value
