"""Runs a dbt project in rounds: all that Strata can build now, then one call of dbt for all that is ready for it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace

from strata_adapters.dbt.bridge import Dbt, Outcome
from strata_adapters.dbt.handover import DbtPipeline
from strata_adapters.dbt.linking import DbtGraph
from strata_adapters.errors import ModelError
from strata_adapters.execution import runner
from strata_adapters.execution.job import Job
from strata_adapters.execution.parents import active_parents, settled_by_parents
from strata_adapters.execution.pipeline import MODEL_ERRORS, Pipeline
from strata_adapters.execution.results import ModelResult, failure
from strata_adapters.planning.judgement import Need
from strata_adapters.planning.reasons import Action, Code, Reason
from strata_adapters.project.graph import Model

Wave = dict[str, Job | None]


class Scheduler:
    """`observe` reads the warehouse anew, for the nodes named."""

    def __init__(
        self,
        project: DbtGraph,
        selected: Sequence[str],
        observe: Callable[[Sequence[str]], DbtPipeline],
        dbt: Dbt,
        threads: int,
        listener: runner.Listener,
    ) -> None:
        self.done: dict[str, ModelResult] = {}
        self._project = project
        self._graph = project.graph
        self._selected = selected
        self._observe = observe
        self._dbt = dbt
        self._threads = threads
        self._listener = listener
        self._waits = _waits(project, selected)

    def run(self) -> None:
        while pending := self._pending():
            with closing(self._observe(pending)) as pipeline:
                wave: Wave = {}
                while self._build_own(pipeline) | self._assess_handed(pipeline, wave):
                    pass
                if wave:
                    self._hand_over(pipeline, wave)

    def _pending(self) -> list[str]:
        return [name for name in self._selected if name not in self.done]

    def _finish(self, result: ModelResult) -> None:
        self.done[result.name] = result
        self._listener(result.name, result)

    def _with_timing(self, pipeline: DbtPipeline, model: Model, result: ModelResult) -> ModelResult:
        """The state in which a node of dbt's was left, as the runner gives it for Strata's own: alerts go by it."""
        if not result.ok or self._project.nodes[model.name].kind == "test":
            return result
        facts, judgement = pipeline.judge(model)
        reasons = tuple(dict.fromkeys((*result.reasons, *judgement.late)))
        timing = vars(pipeline.timing(model, facts))
        result = replace(result, **timing, late=bool(judgement.late), reasons=reasons)
        return replace(result, state=runner.state_after(pipeline, result, self.done))

    def _blocked(self, pipeline: Pipeline, model: Model) -> ModelResult | None:
        tests = [n for n in self._waits[model.name] if n not in model.reads and n in self.done and not self.done[n].ok]
        reasons = tuple(Reason(Code.UPSTREAM_STALE, f"the test {name} did not pass") for name in tests)
        return settled_by_parents(pipeline, model, self.done) or (
            ModelResult(model.name, Action.BLOCKED, reasons) if tests else None
        )

    def _build_own(self, pipeline: Pipeline) -> bool:
        """Run the models of Strata's that wait for nothing but each other. True if there were any."""
        ready: dict[str, None] = {}
        before = len(self.done)
        for model in (self._graph.models[name] for name in self._pending()):
            if not model.handed and all(name in self.done or name in ready for name in self._waits[model.name]):
                if blocked := self._blocked(pipeline, model):
                    self._finish(blocked)
                else:
                    ready[model.name] = None
        if ready:
            report = runner.run(pipeline, self._threads, self._listener, list(ready), self.done)
            self.done |= {result.name: result for result in report.models}
        return len(self.done) > before

    def _assess_handed(self, pipeline: DbtPipeline, wave: Wave) -> bool:
        """Settle the ready nodes of dbt's that are fresh, and put the others in the wave. True if any was settled."""
        before = len(self.done)
        for model in (self._graph.models[name] for name in self._pending() if name not in wave):
            if model.handed and all(name in self.done for name in self._waits[model.name]):
                try:
                    if result := self._blocked(pipeline, model) or self._settle(pipeline, model, wave):
                        self._finish(self._with_timing(pipeline, model, result))
                except MODEL_ERRORS as error:
                    self._finish(failure(model.name, error))
        return len(self.done) > before

    def _settle(self, pipeline: DbtPipeline, model: Model, wave: Wave) -> ModelResult | None:
        facts, judgement = pipeline.judge(model, active_parents(pipeline, model, self.done))
        if judgement.need is Need.NOTHING:
            return ModelResult(model.name, Action.SKIPPED)
        job = pipeline.plan(model, facts, judgement)
        if job.plan.action is Action.BUILT:
            wave[model.name] = job
            return None
        result = pipeline.carry_out(job)
        pipeline.inventory.note_table(model.relation, facts.table)
        return replace(result, reasons=(*result.reasons, *judgement.late), late=bool(judgement.late))

    def _hand_over(self, pipeline: DbtPipeline, wave: Wave) -> None:
        restored = self._add_views(pipeline, wave)
        for name in wave:
            self._listener(name, None)
        selectors = [self._project.nodes[name].selector for name in (*wave, *restored)]
        outcomes = self._dbt.build(selectors, full_refresh=pipeline.policy.full_refresh, threads=self._threads)
        with closing(self._observe(list(wave))) as after:
            for name in (name for name in self._selected if name in wave):
                outcome = outcomes.get(self._project.nodes[name].id, Outcome("error", "dbt did not run it", 0))
                try:
                    model = self._graph.models[name]
                    self._finish(self._with_timing(after, model, self._result(after, model, wave[name], outcome)))
                except MODEL_ERRORS as error:
                    self._finish(failure(name, error))
            after.state.prune()

    def _add_views(self, pipeline: DbtPipeline, wave: Wave) -> list[str]:
        """dbt drops the views over what it replaces, so they go along. Returns those that are only to be restored."""
        restored: list[str] = []
        below = [model for model in self._graph.models.values() if pipeline.is_view(model) and model.name not in wave]
        existing = pipeline.warehouse.tables([model.relation for model in below]) if below else {}
        for model in below:
            if any(name in wave or name in restored for name in model.reads):
                waits = self._waits.get(model.name)
                if waits is not None and all(n in wave or (n in self.done and self.done[n].ok) for n in waits):
                    wave[model.name] = None
                elif model.relation in existing:
                    restored.append(model.name)
        return restored

    def _result(self, after: DbtPipeline, model: Model, before: Job | None, outcome: Outcome) -> ModelResult:
        if blocked := outcome.status == "skipped" and self._blocked(after, model):
            return blocked
        along = (Reason(Code.UPSTREAM_STALE, "a view over what dbt replaced"),)
        built_before = after.inventory.of(model).receipt is not None
        reasons = (
            before.plan.reasons if before else along if built_before else (Reason(Code.NEVER_BUILT, "no table yet"),)
        )
        if outcome.status not in ("success", "pass", "warn"):
            said = f"dbt says: {outcome.status}"
            error = ModelError(outcome.message.strip() or said, hint=f"See {model.text.path}.", outline=said)
            return replace(failure(model.name, error, reasons), seconds=outcome.seconds)
        receipt = after.record(model, before)
        notes = (*after.standing_notes(model), *([outcome.message] if outcome.status == "warn" else []))
        rows = receipt.rows if receipt.columns and not receipt.is_view else None
        return ModelResult(model.name, Action.BUILT, reasons, seconds=outcome.seconds, rows=rows, notes=notes)


def _waits(project: DbtGraph, selected: Sequence[str]) -> Mapping[str, set[str]]:
    """What each node waits for: its parents and, as in `dbt build`, each test of nothing but its ancestors."""
    graph, chosen = project.graph, set(selected)
    tests = {name: set(graph.models[name].reads) for name in selected if project.nodes[name].kind == "test"}
    ancestors: dict[str, set[str]] = {}
    for name, model in graph.models.items() if tests else ():
        ancestors[name] = set(model.reads).union(*(ancestors.get(parent, ()) for parent in model.reads))
    return {
        name: (chosen & set(graph.parents(name)))
        | {test for test, read in tests.items() if name not in tests and read and read <= ancestors[name]}
        for name in selected
    }
