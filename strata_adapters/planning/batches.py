"""`batch_size`: one plan as several, each of which is published with a note of the partitions still to come."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from strata_adapters.partitioning import Partition, Slice, SliceSet, everything, ordered_value
from strata_adapters.planning.decision import Plan
from strata_adapters.planning.facts import Facts
from strata_adapters.planning.judgement import changed_aspects
from strata_adapters.planning.reasons import Action
from strata_adapters.project.graph import Model
from strata_adapters.tables import Column, DataType


def why_unbatched(
    model: Model, facts: Facts, columns: Sequence[Column], key_types: Sequence[DataType], volatile: str | None
) -> str | None:
    """Old and new partitions must be able to stand in one table."""
    if volatile or not all(key_type.is_exact for key_type in key_types):
        return "the model is volatile" if volatile else "its partitions cannot be named exactly"
    if facts.table is None:
        return None
    if facts.receipt is None or facts.target_change:
        return "the table is not as Strata left it"
    if {"partition_by", "timezone"} & set(changed_aspects(model, facts.receipt)):
        return "its partitions are other ones now"
    if "frozen_after" in facts.receipt.definition and model.declared.frozen_after is None:
        return "its frozen partitions must be compared first"
    return "its columns changed" if columns != facts.receipt.columns else None


def partitions_due(plan: Plan, known: Collection[Partition], key_types: Sequence[DataType]) -> list[Partition]:
    """Those of the `known` partitions that the plan rebuilds, oldest first."""

    def order(partition: Partition) -> list[tuple[bool, object]]:
        values = (
            None if t is None else ordered_value(t, key.kind) for t, key in zip(partition, key_types, strict=True)
        )
        return [(v is None, t or "" if v is None else v) for t, v in zip(partition, values, strict=True)]

    wanted = SliceSet(everything(len(key_types)) if plan.slices is None else plan.slices)
    return sorted((p for p in known if wanted.overlaps(p) and not (plan.frozen and plan.frozen.holds(p))), key=order)


def batch_of(plan: Plan, due: Sequence[Partition], size: int, doubtful: frozenset[Slice]) -> Plan:
    """The plan for the first of the partitions that are still `due`."""
    slices, later = frozenset[Slice](due[:size]), frozenset[Slice](due[size:])
    return replace(plan, action=Action.REFRESHED, slices=slices, later=later, doubtful=doubtful, is_batch=True)
