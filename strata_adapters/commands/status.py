"""`plan` and `status`: the same assessment as a run makes, with nothing written."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from strata_adapters.errors import NotLoaded
from strata_adapters.execution.assessment import MODEL_ERRORS, Assessment, Assessor, without_recheck
from strata_adapters.execution.context import Context
from strata_adapters.execution.results import ModelResult, ModelStatus, Report, failure
from strata_adapters.partitioning import KeyValue, SliceSet, in_order
from strata_adapters.planning.backfill import takes_backfill
from strata_adapters.planning.judgement import Facts, Judgement, Need
from strata_adapters.planning.reasons import Action, Code, Reason, State
from strata_adapters.planning.timing import held_note
from strata_adapters.project.graph import Model

_ACTIVE = (Action.BUILT, Action.REFRESHED, Action.VERIFIED, Action.PENDING)


def settled_by_parents(context: Context, model: Model, done: Mapping[str, ModelResult]) -> ModelResult | None:
    """The result of a model that need not be looked at: it is blocked, or a backfill is not about it."""
    failed = [parent for parent in context.graph.prerequisites(model.name) if parent in done and not done[parent].ok]
    if failed:
        reasons = (Reason(Code.UPSTREAM_STALE, f"reads {name}, which {_fate(done[name])}") for name in failed)
        return ModelResult(model.name, Action.BLOCKED, tuple(reasons))
    if not takes_backfill(model, context.policy):
        note = f"not partitioned by {' and '.join(context.policy.backfill)}; a run without --partition catches it up"
        return ModelResult(model.name, Action.SKIPPED, notes=(note,))
    return None


def active_parents(context: Context, model: Model, done: Mapping[str, ModelResult]) -> list[str]:
    return [name for name in context.graph.parents(model.name) if name in done and done[name].action in _ACTIVE]


def plan(assessor: Assessor) -> Report[ModelResult]:
    context = assessor.context
    done: dict[str, ModelResult] = {}
    for model in (context.graph.models[name] for name in context.selected):
        try:
            done[model.name] = settled_by_parents(context, model, done) or _plan_model(
                assessor, model, active_parents(context, model, done)
            )
        except MODEL_ERRORS as error:
            done[model.name] = failure(model.name, assessor.explain_failure(model, error))
    return Report(tuple(done.values()))


def status(assessor: Assessor, shown: Sequence[str]) -> Report[ModelStatus]:
    """The selected models must hold the ancestors of the models `shown`, since staleness comes down from them."""
    context = assessor.context
    done: dict[str, ModelStatus] = {}
    for model in (context.graph.models[name] for name in context.selected):
        stale = [name for name in context.graph.parents(model.name) if done[name].state in (State.STALE, State.MISSING)]
        done[model.name] = _model_status(assessor, model, stale)
    return Report(tuple(done[name] for name in shown))


def _fate(result: ModelResult) -> str:
    return "failed" if result.action is Action.FAILED else "is blocked"


def _assess_early(
    assessor: Assessor, model: Model, facts: Facts, judgement: Judgement, waiting: Sequence[str]
) -> Assessment | None:
    """None where nothing more can be told until the parents have been refreshed."""
    if judgement.refusal:
        raise judgement.refusal
    for name in model.reads:
        if name not in waiting and judgement.need is not Need.NOTHING and not model.handed:
            assessor.context.input(name, model)
    try:
        return assessor.assess(model, facts, judgement, waiting)
    except MODEL_ERRORS:
        if waiting or judgement.need is Need.NOTHING:
            return None
        raise


def _plan_model(assessor: Assessor, model: Model, waiting: Sequence[str]) -> ModelResult:
    facts, judgement = assessor.judge(model, waiting)
    if held := assessor.held_back(model, facts, judgement):
        return held
    try:
        found = _assess_early(assessor, model, facts, judgement, waiting)
    except NotLoaded as cause:
        action = Action.BUILT if judgement.need >= Need.EVALUATE else Action.PENDING
        return ModelResult(model.name, action, (*judgement.reasons, Reason(Code.INPUT_CHANGED, cause.message)))
    reasons = found.step.reasons if found else judgement.reasons
    action = found.step.action if found else Action.BUILT if judgement.need >= Need.EVALUATE else Action.SKIPPED
    if waiting and judgement.need is not Need.NOTHING and action is not Action.BUILT:
        action = Action.PENDING
    notes = (*(found.step.notes if found else ()), *assessor.standing_notes(model))
    partitions = _planned_partitions(found) if found and action is Action.REFRESHED else None
    return ModelResult(
        model.name, action, (*reasons, *judgement.late), partitions, late=bool(judgement.late), notes=notes
    )


def _planned_partitions(found: Assessment) -> list[list[KeyValue]]:
    """The partitions that will be looked at. A merge learns them only by running."""
    slices, differences = found.step.slices or frozenset(), found.survey.differences
    existing = set(filter(SliceSet(slices).overlaps, differences.partitions))
    held = SliceSet(existing)
    return in_order({*existing, *(part for part in slices if not held.overlaps(part))}, differences.key_types)


def _model_status(assessor: Assessor, model: Model, stale_parents: Sequence[str]) -> ModelStatus:
    context = assessor.context
    receipt = context.receipts.get(model.name)
    built = receipt is not None and model.relation in context.tables
    state = State.MISSING if not built else State.STALE_OK if model.declared.staleness_ok else State.STALE
    result = ModelStatus(model.name, state, built_at=receipt.built_at if receipt and built else None)
    try:
        facts, judgement = assessor.judge(model, stale_parents)
        result = replace(result, **vars(assessor.timing(model, facts)))
        result = replace(result, reasons=judgement.reasons, notes=assessor.standing_notes(model))
        if state is not State.STALE:
            return result
        found = _assess_early(assessor, model, facts, without_recheck(judgement), stale_parents)
    except NotLoaded as cause:
        return replace(result, reasons=(*result.reasons, Reason(Code.INPUT_CHANGED, cause.message)))
    except MODEL_ERRORS as error:
        reasons = result.reasons or (Reason(Code.INPUT_CHANGED if built else Code.NEVER_BUILT, error.message),)
        return replace(result, reasons=reasons, error=str(assessor.explain_failure(model, error)))
    if reasons := found.step.reasons if found else judgement.reasons:
        held = (held_note(judgement.held_until, context.policy),) if judgement.held_until else ()
        notes = (*held, *result.notes)
        return replace(result, reasons=(*reasons, *judgement.late), notes=notes, due_at=judgement.held_until)
    return replace(result, state=State.LATE if judgement.late else State.FRESH, reasons=judgement.late)
