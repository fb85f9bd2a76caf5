"""Carries out one model's step: a note that it still holds, one refresh, or a refresh for each batch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from strata_adapters.drivers import retrying
from strata_adapters.errors import Conflict
from strata_adapters.execution.assessment import Assessment
from strata_adapters.execution.batches import in_batches, why_unbatched
from strata_adapters.execution.checks import Checker, is_unchecked, with_checks
from strata_adapters.execution.context import Context
from strata_adapters.execution.refresh import NotExact, Refresh
from strata_adapters.execution.results import ModelResult
from strata_adapters.planning.decision import Step, backfill_refusal, strict_refusal
from strata_adapters.planning.freezing import kept_before
from strata_adapters.planning.reasons import Action
from strata_adapters.project.graph import Model
from strata_adapters.receipts import Receipt


def carry_out(assessment: Assessment) -> ModelResult:
    step, model = assessment.step, assessment.blueprint.model
    if step.action in (Action.SKIPPED, Action.VERIFIED):
        return _confirm(assessment)
    if model.declared.batch_size is None:
        return _refresh_or_rebuild(assessment)
    if why := why_unbatched(assessment):
        noted = replace(step, notes=(*step.notes, f"not in batches, since {why}"))
        return _refresh_or_rebuild(replace(assessment, step=noted))
    results = []
    for batch in in_batches(assessment, model.declared.batch_size):
        results.append(_refresh_or_rebuild(batch))
        if not batch.step.is_batch or results[-1].action is Action.BUILT:
            return results[-1]
    return _of_batches(step, results)


def _of_batches(step: Step, results: Sequence[ModelResult]) -> ModelResult:
    partitions = [partition for result in results for partition in result.partitions or ()]
    return replace(
        results[-1],
        action=step.action,
        partitions=None if step.slices is None else partitions,
        partitions_rebuilt=len(partitions),
        notes=(*dict.fromkeys(note for result in results for note in result.notes), f"in {len(results)} batches"),
        checks=tuple(max(each, key=lambda c: c.rows) for each in zip(*(r.checks for r in results), strict=True)),
    )


def _refresh_or_rebuild(assessment: Assessment) -> ModelResult:
    step, policy, model = assessment.step, assessment.blueprint.context.policy, assessment.blueprint.model
    try:
        return _refresh(assessment)
    except NotExact as cause:
        if policy.backfill or policy.strict:
            raise backfill_refusal(model) if policy.backfill else strict_refusal(model, str(cause)) from None
        notes = (*step.notes, f"rebuilt whole, since {cause}")
        whole = Step(Action.BUILT, step.reasons, notes, merges=step.merges, frost=step.frost)
        return _refresh(replace(assessment, step=whole))


def _refresh(assessment: Assessment) -> ModelResult:
    undoable = assessment.blueprint.context.warehouse.transactional_ddl
    return retrying(lambda: Refresh(assessment).run(), lambda error: undoable and isinstance(error, Conflict))


def _confirm(assessment: Assessment) -> ModelResult:
    """Note that the table still holds: so that its age starts again, and so that nothing is scanned twice."""
    step, old, ledger = assessment.step, assessment.facts.receipt, assessment.survey.ledger
    context, model = assessment.blueprint.context, assessment.blueprint.model
    result = ModelResult(model.name, step.action, step.reasons, notes=step.notes)
    if old is None or step.left:
        return result
    if is_unchecked(model, assessment.facts):
        result = with_checks(result, Checker(context, model).check_table(old))
    checked_at = context.policy.now if step.action is Action.VERIFIED else old.checked_at
    receipt = replace(_as_found(context, model, old), checked_at=checked_at, checks=model.checks_digest)
    receipt = replace(receipt, check_inputs=assessment.facts.check_inputs, uses=model.uses)
    if step.frost and (sealed := kept_before(model, old, context.policy)):
        # To the hour, so that a key that is a timestamp does not make every run write.
        edges = {each and step.frost.at(each).edge_text[: len("2025-03-14 10")] for each in (sealed, old.kept_before)}
        receipt = replace(receipt, kept_before=sealed) if len(edges) > 1 else receipt
    if ledger is not None:
        today = context.policy.today if model.query.reads_today else old.today
        receipt = replace(receipt, inputs=assessment.blueprint.versions, unsettled=False, today=today)
        if not model.handed and not context.store.is_on_tables:
            receipt = replace(receipt, content=ledger.content(context.warehouse.hash_version))
        if ledger == context.ledger(model):
            ledger = None
        elif step.frost:
            receipt = replace(receipt, frozen_before=step.frost.edge)
    if receipt != old or ledger is not None:
        context.store.write(model.relation, receipt, ledger)
        context.record(model, receipt, ledger)
    return result


def adopt(context: Context, model: Model) -> None:
    """For a model that is left as it is, without a look at its inputs."""
    old = context.receipts.get(model.name)
    if old and (receipt := _as_found(context, model, old)) != old:
        context.store.write(model.relation, receipt)
        context.record(model, receipt, None)


def _as_found(context: Context, model: Model, old: Receipt) -> Receipt:
    """With the marker of a table that was found unedited, and with what an earlier release did not record."""
    receipt = replace(old, marker=context.tables[model.relation].marker) if old.content else old
    if old.project is None:
        receipt = replace(receipt, project=context.graph.project, uses=model.uses, definition=model.definition)
    return receipt
