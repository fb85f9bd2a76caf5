"""The stop before mass removal."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from strata_adapters.errors import ModelError
from strata_adapters.partitioning import Partition
from strata_adapters.planning.decision import FEW
from strata_adapters.planning.facts import Facts
from strata_adapters.planning.judgement import changed_aspects
from strata_adapters.planning.policy import Policy
from strata_adapters.project.graph import Model
from strata_adapters.tables import DataType


def count_removed(
    model: Model,
    facts: Facts,
    key_types: Sequence[DataType],
    before: Collection[Partition],
    after: Collection[Partition],
) -> int:
    old = facts.receipt
    if old is None or (old.accumulated and facts.traits.accumulates):
        return 0  # a merge removes rows only when told to
    retyped = [each.kind for each in old.key_types] != [each.kind for each in key_types]
    # Under another key type or zone the same partitions have other names, so only their number tells.
    renamed = retyped or "timezone" in changed_aspects(model, old)
    return len(before) - len(after) if renamed else sum(partition not in after for partition in before)


def removal_refusal(model: Model, before: Collection[Partition], removed: int, policy: Policy) -> ModelError | None:
    """A source that was emptied by mistake must not erase history."""
    if policy.allow_removal or removed <= FEW or removed <= len(before) / 2:
        return None
    return ModelError(
        f"this refresh would remove {removed:,} of the table's {len(before):,} partitions, so nothing was changed",
        hint="If the source keeps only recent data, add `frozen_after 30d` to the model. "
        "If the removal is meant, run with --allow-removal.",
        position=model.declared.name.position(),
    )
