"""`run`: takes each model, once its parents are done, through the pipeline. Independent models go in parallel."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from functools import partial
from graphlib import TopologicalSorter
from typing import Any

from strata_adapters.errors import WarehouseError
from strata_adapters.execution.checks import ChecksFailed
from strata_adapters.execution.parents import active_parents, settled_by_parents
from strata_adapters.execution.pipeline import MODEL_ERRORS, Pipeline
from strata_adapters.execution.results import ModelResult, Report, failure
from strata_adapters.planning.facts import Facts
from strata_adapters.planning.judgement import Judgement, Need
from strata_adapters.planning.reasons import Action, Reason, State
from strata_adapters.planning.states import BEHIND, state_of
from strata_adapters.planning.timing import Timing
from strata_adapters.project.graph import Model

#: Called with a model's name when work on it starts (and None), and when it ends (and its result).
Listener = Callable[[str, ModelResult | None], None]


def run(pipeline: Pipeline, threads: int, listener: Listener) -> Report[ModelResult]:
    names, selected = pipeline.selected, set(pipeline.selected)
    order = TopologicalSorter({name: selected & set(pipeline.graph.prerequisites(name)) for name in names})
    order.prepare()
    done: dict[str, ModelResult] = {}
    ready: list[str] = []
    running: set[Future[ModelResult]] = set()

    def finish(result: ModelResult) -> None:
        result = replace(result, state=state_after(pipeline, result, done))
        done[result.name] = result
        order.done(result.name)
        listener(result.name, result)

    with ThreadPoolExecutor(threads, "strata") as pool:
        try:
            while order.is_active():
                ready += order.get_ready()
                upkeep = pipeline.warehouse.upkeep()
                if upkeep and not running:
                    upkeep()
                    upkeep = None
                while ready and len(running) < threads and not upkeep:
                    model = pipeline.graph.models[ready.pop(0)]
                    if result := settled_by_parents(pipeline, model, done):
                        finish(result)
                        continue
                    listener(model.name, None)
                    work = partial(_run_model, pipeline, model, active_parents(pipeline, model, done))
                    # Handing an idle model to a thread costs more than finding that it is idle.
                    if pipeline.seems_idle(model):
                        finish(work())
                    else:
                        running.add(pool.submit(work))
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    running.remove(future)
                    finish(future.result())
        except BaseException:
            # A worker may be between statements, so keep interrupting until each has rolled back.
            while running:
                pipeline.cancel()
                running = wait(running, timeout=0.05).not_done
            raise
    clear_out(pipeline)
    return Report(tuple(done[name] for name in names))


def clear_out(pipeline: Pipeline) -> None:
    with suppress(WarehouseError):  # old revisions do no harm, and the next run tries again
        pipeline.state.prune()
    with suppress(WarehouseError):
        pipeline.following.clear_out()


def _run_model(pipeline: Pipeline, model: Model, refreshed_parents: list[str]) -> ModelResult:
    start = time.perf_counter()
    reasons: tuple[Reason, ...] = ()
    timing = Timing()
    try:
        if reused := pipeline.reuse(model, refreshed_parents):
            return replace(reused, seconds=time.perf_counter() - start)
        facts, judgement = pipeline.judge(model, refreshed_parents)
        timing, reasons = pipeline.timing(model, facts), judgement.reasons
        result = pipeline.held_back(model, facts, judgement)
        if result is None and judgement.need is not Need.NOTHING:
            job = pipeline.plan(model, facts, judgement)
            reasons = job.plan.reasons
            result = pipeline.carry_out(job)
        else:
            pipeline.adopt(model, facts)
        result = result or ModelResult(model.name, Action.SKIPPED)
        if result.action in (Action.SKIPPED, Action.VERIFIED) and not result.due_at:
            pipeline.warehouse.annotate(model.relation, pipeline.about(model))
        pipeline.annotate(model)
        result = finished(pipeline, model, result, (facts, judgement) if result.action is Action.SKIPPED else None)
    except MODEL_ERRORS as error:
        result = failure(model.name, pipeline.explain_failure(model, error), reasons)
        checks = error.results if isinstance(error, ChecksFailed) else ()
        result = replace(result, **vars(timing) | {"due_at": None}, checks=checks)
    return replace(result, seconds=time.perf_counter() - start)


def finished(
    pipeline: Pipeline, model: Model, result: ModelResult, judged: tuple[Facts, Judgement] | None = None
) -> ModelResult:
    """With what the model's receipt says now. `judged` spares a second look."""
    facts, judgement = judged or pipeline.judge(model)
    more: dict[str, Any] = {
        "reasons": (*result.reasons, *judgement.late),
        "rows": facts.receipt.rows if facts.receipt and facts.receipt.columns and not facts.receipt.is_view else None,
        "late": bool(judgement.late),
        "late_rows": facts.receipt.late_rows if facts.receipt else 0,
        "notes": (*result.notes, *pipeline.standing_notes(model)),
        "due_at": result.due_at,
    }
    return replace(result, **vars(pipeline.timing(model, facts)) | more)


def state_after(pipeline: Pipeline, result: ModelResult, done: Mapping[str, ModelResult]) -> State:
    """What `status` would say right after this run, as far as the run has seen."""
    model = pipeline.graph.models[result.name]
    own = pipeline.table_of(model)
    is_behind = any(done[name].state in BEHIND for name in pipeline.graph.parents(model.name) if name in done)
    has_work = not result.ok or result.due_at or (own.receipt and own.receipt.unsettled) or is_behind
    return state_of(model, own, has_work=bool(has_work), is_late=result.late)
