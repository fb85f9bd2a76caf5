"""The stop before mass removal."""

from __future__ import annotations

from collections.abc import Sequence

from strata_adapters.errors import ModelError, Refusal
from strata_adapters.planning.decision import FEW
from strata_adapters.planning.facts import Facts
from strata_adapters.planning.judgement import changed_aspects
from strata_adapters.planning.policy import Policy
from strata_adapters.project.graph import Model
from strata_adapters.tables import DataType


def may_lose_partitions(facts: Facts) -> bool:
    """A merge removes rows only when told to."""
    return facts.receipt is not None and not (facts.receipt.accumulated and facts.traits.accumulates)


def are_renamed(model: Model, facts: Facts, key_types: Sequence[DataType]) -> bool:
    """Under another key type or zone the same partitions have other names, so only their number tells."""
    if (old := facts.receipt) is None:
        return False
    retyped = [each.kind for each in old.key_types] != [each.kind for each in key_types]
    return retyped or "timezone" in changed_aspects(model, old)


def removal_refusal(model: Model, before: int, removed: int, policy: Policy) -> ModelError | None:
    """A source that was emptied by mistake must not erase history."""
    if policy.allow_removal or removed <= FEW or removed <= before / 2:
        return None
    return Refusal(
        f"this refresh would remove {removed:,} of the table's {before:,} partitions, so nothing was changed",
        hint="If the source keeps only recent data, add `frozen_after 30d` to the model. "
        "If the removal is meant, run with --allow-removal.",
        position=model.declared.name.position(),
    )
