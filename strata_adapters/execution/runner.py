"""`run`: takes each model, once its parents are done, from assessment to publish. Independent models go in parallel."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from functools import partial
from graphlib import TopologicalSorter
from typing import Any

from strata_adapters.commands.status import active_parents, settled_by_parents
from strata_adapters.errors import WarehouseError
from strata_adapters.execution.assessment import MODEL_ERRORS, Assessor
from strata_adapters.execution.checks import ChecksFailed
from strata_adapters.execution.context import Context
from strata_adapters.execution.results import ModelResult, Report, failure
from strata_adapters.execution.steps import adopt, carry_out
from strata_adapters.planning.judgement import Need
from strata_adapters.planning.reasons import Action, Reason, State
from strata_adapters.planning.timing import Timing
from strata_adapters.project.graph import Model

#: Called with a model's name when work on it starts (and None), and when it ends (and its result).
Listener = Callable[[str, ModelResult | None], None]


def run(
    context: Context, threads: int, listener: Listener, names: Sequence[str], earlier: Mapping[str, ModelResult]
) -> Report[ModelResult]:
    """Run the models named. `earlier` has the results of parents that this command has already dealt with."""
    assessor = Assessor(context)
    selected = set(names)
    order = TopologicalSorter({name: selected & set(context.graph.prerequisites(name)) for name in names})
    order.prepare()
    done = dict(earlier)
    ready: list[str] = []
    running: set[Future[ModelResult]] = set()

    def finish(result: ModelResult) -> None:
        result = replace(result, state=_state_after(context, result, done))
        done[result.name] = result
        order.done(result.name)
        listener(result.name, result)

    with ThreadPoolExecutor(threads, "strata") as pool:
        try:
            while order.is_active():
                ready += order.get_ready()
                upkeep = context.warehouse.upkeep()
                if upkeep and not running:
                    upkeep()
                    upkeep = None
                while ready and len(running) < threads and not upkeep:
                    model = context.graph.models[ready.pop(0)]
                    if result := settled_by_parents(context, model, done):
                        finish(result)
                        continue
                    listener(model.name, None)
                    work = partial(_run_model, assessor, model, active_parents(context, model, done))
                    # Handing an idle model to a thread costs more than finding that it is idle.
                    if assessor.seems_idle(model):
                        finish(work())
                    else:
                        running.add(pool.submit(work))
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    running.remove(future)
                    finish(future.result())
        except BaseException:
            # A worker may be between statements, so keep interrupting until each has rolled back.
            while running:
                context.warehouse.cancel()
                running = wait(running, timeout=0.05).not_done
            raise
    with suppress(WarehouseError):  # old revisions do no harm, and the next run tries again
        context.store.prune()
    return Report(tuple(done[name] for name in names))


def _run_model(assessor: Assessor, model: Model, refreshed_parents: list[str]) -> ModelResult:
    start, context = time.perf_counter(), assessor.context
    reasons: tuple[Reason, ...] = ()
    timing = Timing()
    try:
        facts, judgement = assessor.judge(model, refreshed_parents)
        timing, reasons = assessor.timing(model, facts), judgement.reasons
        result = assessor.held_back(model, facts, judgement)
        if result is None and judgement.need is not Need.NOTHING:
            assessment = assessor.assess(model, facts, judgement)
            reasons = assessment.step.reasons
            result = carry_out(assessment)
        else:
            adopt(context, model)
        result = result or ModelResult(model.name, Action.SKIPPED)
        if result.action in (Action.SKIPPED, Action.VERIFIED) and not result.due_at:
            context.warehouse.annotate(model.relation, context.about(model))
        if result.action is not Action.SKIPPED:
            facts, judgement = assessor.judge(model)
            timing = assessor.timing(model, facts)
        more: dict[str, Any] = {
            "reasons": (*result.reasons, *judgement.late),
            "rows": facts.receipt.rows if facts.receipt else None,
            "late": bool(judgement.late),
            "late_rows": facts.receipt.late_rows if facts.receipt else 0,
            "notes": (*result.notes, *assessor.standing_notes(model)),
        }
    except MODEL_ERRORS as error:
        result = failure(model.name, assessor.explain_failure(model, error), reasons)
        more = {"checks": error.results if isinstance(error, ChecksFailed) else ()}
    return replace(result, **vars(timing) | more | {"due_at": result.due_at, "seconds": time.perf_counter() - start})


def _state_after(context: Context, result: ModelResult, done: Mapping[str, ModelResult]) -> State:
    """What `status` would say right after this run, as far as the run has seen."""
    model, receipt = context.graph.models[result.name], context.receipts.get(result.name)
    if receipt is None or model.relation not in context.tables:
        return State.MISSING
    if model.declared.staleness_ok:
        return State.STALE_OK
    parents = (done[name].state for name in context.graph.parents(model.name) if name in done)
    if not result.ok or result.due_at or receipt.unsettled or {State.STALE, State.MISSING} & set(parents):
        return State.STALE
    return State.LATE if result.late else State.FRESH
