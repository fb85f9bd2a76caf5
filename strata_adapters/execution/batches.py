"""`batch_size`: one step as several, each of which is published with a note of the partitions still to come."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from strata_adapters.changes.detection import moved_since
from strata_adapters.execution.assessment import Assessment
from strata_adapters.partitioning import Partition, Slice, SliceSet, everything, ordered_value
from strata_adapters.planning.decision import removal_refusal
from strata_adapters.planning.judgement import changed_aspects
from strata_adapters.planning.reasons import Action


def why_unbatched(assessment: Assessment) -> str | None:
    """Old and new partitions must be able to stand in one table."""
    blueprint, facts = assessment.blueprint, assessment.facts
    if blueprint.volatile or not all(key.type.is_exact for key in blueprint.keys):
        return "the model is volatile" if blueprint.volatile else "its partitions cannot be named exactly"
    if facts.table is None:
        return None
    if facts.receipt is None or facts.target_change:
        return "the table is not as Strata left it"
    if {"partition_by", "timezone"} & set(changed_aspects(blueprint.model, facts.receipt)):
        return "its partitions are other ones now"
    if "frozen_after" in facts.receipt.definition and blueprint.model.declared.frozen_after is None:
        return "its frozen partitions must be compared first"
    return "its columns changed" if blueprint.columns != facts.receipt.columns else None


def in_batches(assessment: Assessment, size: int) -> Iterator[Assessment]:
    """Oldest first. Carry each out before asking for the next, which starts from what that one published."""
    blueprint, step, ledger = assessment.blueprint, assessment.step, assessment.survey.ledger
    context, model = blueprint.context, blueprint.model
    assert ledger is not None
    asked = everything(len(model.keys)) if step.slices is None else step.slices
    wanted = SliceSet(asked)
    due = [
        part
        for part in {*ledger.partitions, *blueprint.partitions}
        if wanted.overlaps(part) and not (step.frost and step.frost.holds(part))
    ]
    if len(due) <= size:
        yield assessment
        return
    if refusal := removal_refusal(model, ledger.partitions, len(set(due) - blueprint.partitions), context.policy):
        raise refusal
    # If an input moved before the partitions were listed, the list may lack some.
    doubtful = moved_since(blueprint, ledger, asked, {})
    due.sort(key=lambda part: _order(part, assessment))
    for start in range(0, len(due), size):
        later = frozenset[Slice](due[start + size :])
        batch = replace(step, action=Action.REFRESHED, slices=frozenset(due[start : start + size]), later=later)
        yield replace(assessment, step=replace(batch, doubtful=doubtful, is_batch=True))
        published = context.ledger(model)
        assert published is not None
        doubtful = published.unsettled - later - step.left
        facts = replace(context.facts(model), check_inputs=assessment.facts.check_inputs)
        survey = replace(assessment.survey, ledger=replace(ledger, partitions=published.partitions))
        assessment = replace(assessment, facts=facts, survey=survey)


def _order(partition: Partition, assessment: Assessment) -> list[tuple[bool, object]]:
    order: list[tuple[bool, object]] = []
    for text, key in zip(partition, assessment.blueprint.keys, strict=True):
        value = None if text is None else ordered_value(text, key.type.kind)
        order.append((value is None, text or "" if value is None else value))
    return order
