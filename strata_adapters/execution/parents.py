"""What the results of a model's parents mean for it."""

from __future__ import annotations

from collections.abc import Mapping

from strata_adapters.execution.pipeline import Pipeline
from strata_adapters.execution.results import ModelResult
from strata_adapters.planning.backfill import takes_backfill
from strata_adapters.planning.reasons import Action, Code, Reason
from strata_adapters.project.graph import Model

_ACTIVE = (Action.BUILT, Action.REFRESHED, Action.VERIFIED, Action.PENDING)


def settled_by_parents(pipeline: Pipeline, model: Model, done: Mapping[str, ModelResult]) -> ModelResult | None:
    """The result of a model that need not be looked at: it is blocked, or a backfill is not about it."""
    failed = [parent for parent in pipeline.graph.prerequisites(model.name) if parent in done and not done[parent].ok]
    if failed:
        reasons = (Reason(Code.UPSTREAM_STALE, f"reads {name}, which {_fate(done[name])}") for name in failed)
        return ModelResult(model.name, Action.BLOCKED, tuple(reasons))
    if not takes_backfill(model, pipeline.policy):
        note = f"not partitioned by {' and '.join(pipeline.policy.backfill)}; a run without --partition catches it up"
        return ModelResult(model.name, Action.SKIPPED, notes=(note,))
    return None


def active_parents(pipeline: Pipeline, model: Model, done: Mapping[str, ModelResult]) -> list[str]:
    return [name for name in pipeline.graph.parents(model.name) if name in done and done[name].action in _ACTIVE]


def _fate(result: ModelResult) -> str:
    return "failed" if result.action is Action.FAILED else "is blocked"
