"""`plan` and `status`: the same steps as a run takes before it stages, with nothing written."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from strata_adapters.errors import NotLoaded
from strata_adapters.execution.job import Job
from strata_adapters.execution.parents import active_parents, settled_by_parents
from strata_adapters.execution.pipeline import MODEL_ERRORS, Pipeline
from strata_adapters.execution.results import KeysReplaced, ModelResult, ModelStatus, Report, failure
from strata_adapters.partitioning import KeyValue, SliceSet, in_order, partitions_in
from strata_adapters.planning.facts import Facts
from strata_adapters.planning.judgement import Judgement, Need
from strata_adapters.planning.reasons import Action, Code, Reason, State
from strata_adapters.planning.skipping import without_recheck
from strata_adapters.planning.states import BEHIND, state_of
from strata_adapters.planning.timing import held_note
from strata_adapters.project.graph import Model


def plan_models(pipeline: Pipeline) -> Report[ModelResult]:
    done: dict[str, ModelResult] = {}
    for model in (pipeline.graph.models[name] for name in pipeline.selected):
        try:
            done[model.name] = settled_by_parents(pipeline, model, done) or _plan_model(
                pipeline, model, active_parents(pipeline, model, done)
            )
        except MODEL_ERRORS as error:
            done[model.name] = failure(model.name, pipeline.explain_failure(model, error))
    return Report(tuple(done.values()))


def status_of_models(pipeline: Pipeline, shown: Sequence[str]) -> Report[ModelStatus]:
    """The selected models must hold the ancestors of the models `shown`, since staleness comes down from them."""
    done: dict[str, ModelStatus] = {}
    for model in (pipeline.graph.models[name] for name in pipeline.selected):
        stale = [name for name in pipeline.graph.parents(model.name) if done[name].state in BEHIND]
        done[model.name] = _model_status(pipeline, model, stale)
    return Report(tuple(done[name] for name in shown))


def _plan_early(
    pipeline: Pipeline, model: Model, facts: Facts, judgement: Judgement, waiting: Sequence[str]
) -> Job | None:
    """None where nothing more can be told until the parents have been refreshed."""
    if judgement.refusal:
        raise judgement.refusal
    for name in model.reads:
        if name not in waiting and judgement.need is not Need.NOTHING and not model.handed:
            pipeline.inputs.get(name, model)
    try:
        return pipeline.plan(model, facts, judgement, waiting)
    except MODEL_ERRORS:
        if waiting or judgement.need is Need.NOTHING:
            return None
        raise


def _plan_model(pipeline: Pipeline, model: Model, waiting: Sequence[str]) -> ModelResult:
    if reused := pipeline.reuse(model, waiting):
        return reused
    facts, judgement = pipeline.judge(model, waiting)
    if held := pipeline.held_back(model, facts, judgement):
        return held
    try:
        found = _plan_early(pipeline, model, facts, judgement, waiting)
    except NotLoaded as cause:
        action = Action.BUILT if judgement.need >= Need.EVALUATE else Action.PENDING
        return ModelResult(model.name, action, (*judgement.reasons, Reason(Code.INPUT_CHANGED, cause.message)))
    reasons = found.plan.reasons if found else judgement.reasons
    action = found.plan.action if found else Action.BUILT if judgement.need >= Need.EVALUATE else Action.SKIPPED
    if waiting and judgement.need is not Need.NOTHING and action is not Action.BUILT:
        action = Action.PENDING
    notes = (*(found.plan.notes if found else ()), *pipeline.standing_notes(model))
    partitions = _planned_partitions(found) if found and action is Action.REFRESHED else None
    by_key = found and found.plan.by_key and action is Action.REFRESHED
    keys = KeysReplaced(found.bound.grain.shown or (), None) if found and by_key else None
    reasons = (*reasons, *judgement.late)
    result = ModelResult(model.name, action, reasons, partitions, late=bool(judgement.late), notes=notes, keys=keys)
    has_work = found and action in (Action.BUILT, Action.REFRESHED, Action.PENDING)
    return replace(result, whole_build_bytes=_bytes_read(pipeline, found)) if found and has_work else result


def _bytes_read(pipeline: Pipeline, job: Job) -> int | None:
    with suppress(*MODEL_ERRORS):  # it may read a column that a parent has yet to get
        return pipeline.warehouse.bytes_read(job.bound.select()) if pipeline.warehouse.bills_for_bytes else None
    return None


def _planned_partitions(found: Job) -> list[list[KeyValue]]:
    """The partitions that will be looked at. A merge, or a refresh by key, learns them only by running."""
    slices, differences = found.plan.slices or frozenset(), found.detection.differences
    existing = partitions_in(slices, differences.partitions)
    held = SliceSet(existing)
    return in_order({*existing, *(part for part in slices if not held.overlaps(part))}, differences.key_types)


def _model_status(pipeline: Pipeline, model: Model, stale_parents: Sequence[str]) -> ModelStatus:
    own = pipeline.table_of(model)
    state = state_of(model, own, has_work=True)
    built = state is not State.MISSING
    result = ModelStatus(model.name, state, built_at=own.receipt.built_at if own.receipt and built else None)
    try:
        facts, judgement = pipeline.judge(model, stale_parents)
        result = replace(result, **vars(pipeline.timing(model, facts)))
        result = replace(result, reasons=judgement.reasons, notes=pipeline.standing_notes(model))
        if state is State.MISSING and not judgement.reasons:
            return replace(result, reasons=(Reason(Code.NEVER_BUILT, "no table yet"),))
        if state is not State.STALE:
            return result
        found = _plan_early(pipeline, model, facts, without_recheck(judgement), stale_parents)
    except NotLoaded as cause:
        return replace(result, reasons=(*result.reasons, Reason(Code.INPUT_CHANGED, cause.message)))
    except MODEL_ERRORS as error:
        reasons = result.reasons or (Reason(Code.INPUT_CHANGED if built else Code.NEVER_BUILT, error.message),)
        return replace(result, reasons=reasons, error=str(pipeline.explain_failure(model, error)))
    if reasons := found.plan.reasons if found else judgement.reasons:
        held = (held_note(judgement.held_until, pipeline.policy),) if judgement.held_until else ()
        notes = (*held, *result.notes)
        return replace(result, reasons=(*reasons, *judgement.late), notes=notes, due_at=judgement.held_until)
    state = state_of(model, own, has_work=False, is_late=bool(judgement.late))
    return replace(result, state=state, reasons=judgement.late)
