"""Refreshes a model that has `batch_size`, some partitions at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from strata_adapters.changes.detection import moved_since
from strata_adapters.changes.inventory import Inventory
from strata_adapters.execution.job import Job
from strata_adapters.execution.results import ModelResult
from strata_adapters.partitioning import everything
from strata_adapters.planning.batches import batch_of, partitions_due, why_unbatched
from strata_adapters.planning.decision import Plan
from strata_adapters.planning.policy import Policy
from strata_adapters.planning.reasons import Action
from strata_adapters.planning.removal import removal_refusal


def in_batches(
    job: Job, size: int, refresh: Callable[[Job], ModelResult], inventory: Inventory, policy: Policy
) -> ModelResult:
    """Each batch starts from what the one before it published."""
    model, bound, plan, ledger = job.model, job.bound, job.plan, job.detection.ledger
    assert ledger is not None
    if why := why_unbatched(model, job.facts, bound.columns, bound.key_types, bound.volatile):
        return refresh(replace(job, plan=replace(plan, notes=(*plan.notes, f"not in batches, since {why}"))))
    due = partitions_due(plan, {*ledger.partitions, *bound.partitions}, bound.key_types)
    if len(due) <= size:
        return refresh(job)
    if refusal := removal_refusal(model, len(ledger.partitions), len(set(due) - bound.partitions), policy):
        raise refusal
    # If an input moved before the partitions were listed, the list may lack some.
    doubtful = moved_since(
        bound, job.detection, everything(len(bound.partition_terms)) if plan.slices is None else plan.slices
    )
    results = []
    for start in range(0, len(due), size):
        batch = batch_of(plan, due[start:], size, doubtful)
        results.append(refresh(replace(job, plan=batch)))
        if results[-1].action is Action.BUILT:
            return results[-1]
        published = inventory.ledger(model)
        assert published is not None
        doubtful = published.unsettled - batch.later - plan.left
        detection = replace(job.detection, ledger=replace(ledger, partitions=published.partitions))
        job = replace(job, facts=replace(job.facts, **vars(inventory.of(model))), detection=detection)
    return _of_batches(plan, results)


def _of_batches(plan: Plan, results: Sequence[ModelResult]) -> ModelResult:
    partitions = [partition for result in results for partition in result.partitions or ()]
    return replace(
        results[-1],
        action=plan.action,
        partitions=None if plan.slices is None else partitions,
        partitions_rebuilt=len(partitions),
        notes=(*dict.fromkeys(note for result in results for note in result.notes), f"in {len(results)} batches"),
        checks=tuple(max(each, key=lambda c: c.rows) for each in zip(*(r.checks for r in results), strict=True)),
    )
