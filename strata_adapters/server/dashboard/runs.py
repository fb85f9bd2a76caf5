"""What each run replaced, and the time that it saved against the whole build before it."""

from __future__ import annotations

from strata_adapters.execution.results import Json, instant_text
from strata_adapters.monitoring.history import ModelHistory, RunRecord
from strata_adapters.planning.reasons import Action

_IN_PART = (Action.REFRESHED, Action.VERIFIED)


def work_of(past: ModelHistory) -> list[Json]:
    """For each of its runs. `saved` is negative for a run that was slower, and None with no whole build on record."""
    whole, found = past.earlier_build_seconds, []
    for run in past.runs:
        whole = run.seconds if run.action == Action.BUILT else whole
        against = whole if run.action in _IN_PART else None
        saved = None if against is None else round(against - run.seconds, 3)
        found.append(_replaced(run) | {"whole_seconds": against, "saved": saved})
    return found


def _replaced(run: RunRecord) -> Json:
    return {
        "at": instant_text(run.at),
        "action": run.action,
        "seconds": run.seconds,
        "rows": run.rows,
        "partitions": run.partitions,
        "partition_keys": run.partition_keys,
        "keys": run.keys and run.keys.to_json(),
    }
