"""The pipeline of an environment. A model has a table of its own there only where production's will not do."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace

from strata_adapters.changes.inputs import Input, ModelInput
from strata_adapters.environments.bridges import Bridges
from strata_adapters.environments.schemas import Environment
from strata_adapters.errors import ModelError, StrataError, WarehouseError
from strata_adapters.execution.copying import Copy
from strata_adapters.execution.job import Job
from strata_adapters.execution.materializations import materialization_of
from strata_adapters.execution.pipeline import MODEL_ERRORS, Pipeline
from strata_adapters.execution.results import ModelResult
from strata_adapters.planning.facts import Facts, TableFacts
from strata_adapters.planning.judgement import Judgement, Need, changed_aspects
from strata_adapters.planning.policy import Policy
from strata_adapters.planning.reasons import Action, Code, Reason
from strata_adapters.planning.reuse import is_reusable, keeps_history, needs_old_rows, of_productions_table, trying_edit
from strata_adapters.project.cache import Cache
from strata_adapters.project.graph import Graph, Model
from strata_adapters.receipts import Receipt
from strata_adapters.tables import Column, typed_names
from strata_adapters.warehouse import Origin

_OUTDATED_VIEW = Reason(Code.TARGET_CHANGED, "production's table no longer has the columns of the view")


@contextmanager
def environment_pipeline(
    environment: Environment, graph: Graph, policy: Policy, cache: Cache, selected: Sequence[str], *, writes: bool
) -> Iterator[EnvironmentPipeline]:
    """`graph` is production's. Nothing of production is written or locked."""
    graph, policy = as_it_stands(graph), replace(policy, keep_history=True)
    with ExitStack() as stack:
        notes: tuple[str, ...] = ()
        try:
            production = Pipeline(environment.production, graph, policy, cache, selected, writes=False)
        except WarehouseError as error:
            blind = environment.without_productions_receipts()
            production = Pipeline(blind, graph, policy, Cache(None), selected, writes=False)
            notes = (f"nothing of production is reused, since it cannot be read: {error.message.splitlines()[0]}",)
        stack.enter_context(closing(production))
        if writes:  # only now, since a write keeps production's inventory from being recalled
            environment.make_room()
            stack.enter_context(environment.locked())
            environment.create(environment.place_of(graph.models[name]) for name in selected)
        yield stack.enter_context(closing(EnvironmentPipeline(environment, production, cache, notes, writes=writes)))


def as_it_stands(graph: Graph) -> Graph:
    """A table that waits to be renamed serves under its old name."""
    return replace(graph, models={name: replace(model, is_renamed=False) for name, model in graph.models.items()})


class EnvironmentPipeline(Pipeline):
    """A command that writes nothing judges production's table in place of one that the environment lacks."""

    def __init__(
        self, environment: Environment, production: Pipeline, cache: Cache, notes: tuple[str, ...], *, writes: bool
    ) -> None:
        warehouse, graph = environment.beside(), production.graph
        models = {
            name: replace(each, relation=environment.place_of(each), moves_to=None)
            for name, each in graph.models.items()
        }
        graph = replace(graph, models=models)
        warehouse.locks = environment.warehouse.locks
        super().__init__(warehouse, graph, production.policy, cache, production.selected, writes=writes)
        self.environment = environment
        self.production = production
        self.inputs.elsewhere = self._from_production
        self.inputs.production_state = production.state
        self._lender = production.reading(self.inputs)
        self._bridges = Bridges(production, self)
        self._notes = notes
        self._reused: set[str] = set()
        #: Why production's table would not do.
        self._causes: dict[str, tuple[Reason, ...]] = {}

    def has_own(self, model: Model) -> bool:
        is_there = self.inventory.table(model.relation) is not None
        return is_there and not self._shows_production(model) and model.name not in self._reused

    def in_production(self, model: Model) -> TableFacts:
        return self.production.inventory.of(self._theirs(model))

    def table_of(self, model: Model) -> TableFacts:
        return self.in_production(model) if self._shows_production(model) else self.inventory.of(model)

    def columns_before(self, model: Model) -> tuple[Column, ...]:
        return self.production.columns_before(self._theirs(model))

    def reuse(self, model: Model, refreshed_parents: Sequence[str]) -> ModelResult | None:
        if refreshed_parents and not self._writes:
            return None
        job, judgement = None, Judgement(Need.START_OVER)
        if self._may_give_way(model):
            with suppress(*MODEL_ERRORS):  # building it will say what is wrong
                facts, judgement = self._judge_theirs(model, refreshed_parents)
                job = self._lender.plan(self._theirs(model), facts, judgement)
        if job and is_reusable(model, job.facts, job.plan):
            return self._lend(model, job)
        if self._writes:
            self._start_own(model, job, judgement)
        return None

    def judge(self, model: Model, stale_parents: Sequence[str] = ()) -> tuple[Facts, Judgement]:
        if self._looks_at_theirs(model):
            facts, judgement = self._judge_theirs(model, stale_parents)
            is_outdated = self.inventory.table(model.relation) and facts.table and not self._has_view(model)
            return facts, replace(judgement, reasons=(*judgement.reasons, *[_OUTDATED_VIEW] * bool(is_outdated)))
        facts, judgement = super().judge(model, stale_parents)
        if facts.table is None:
            judgement = replace(judgement, reasons=self._causes.get(model.name) or judgement.reasons)
        # Whoever tries an edit wants to see it now.
        return facts, trying_edit(facts, replace(judgement, held_until=None))

    def plan(self, model: Model, facts: Facts, judgement: Judgement, waiting: Sequence[str] = ()) -> Job:
        if self._looks_at_theirs(model):
            return self._lender.plan(self._theirs(model), facts, judgement, waiting)
        return super().plan(model, facts, judgement, waiting)

    def standing_notes(self, model: Model) -> tuple[str, ...]:
        unseen = (name for name in model.indirect if name not in model.reads and self.has_own(self.graph.models[name]))
        notes = (f"it reads {name} through a view or a function, which shows production's rows" for name in unseen)
        return (*super().standing_notes(model), *notes, *self._notes)

    def explain_failure(self, model: Model, error: StrataError) -> StrataError:
        """Advice to run something must not send the user to production."""
        error = super().explain_failure(model, error)
        hint = error.hint and error.hint.replace("strata run", f"strata run --env {self.environment.name}")
        return ModelError(error.message, hint=hint, position=error.position, outline=error.outline)

    def _origin(self, name: str) -> Origin:
        is_theirs = name in self.graph.models and not self.has_own(self.graph.models[name])
        return self.production._origin(name) if is_theirs else super()._origin(name)

    def _shows_production(self, model: Model) -> bool:
        """Such a view's receipt says only that Strata made it."""
        own = self.inventory.of(model)
        return bool(own.table and own.table.is_view and own.receipt and not own.receipt.definition)

    def _theirs(self, model: Model) -> Model:
        return self.production.graph.models[model.name]

    def _looks_at_theirs(self, model: Model) -> bool:
        return not self._writes and not self.has_own(model)

    def _judge_theirs(self, model: Model, stale_parents: Sequence[str]) -> tuple[Facts, Judgement]:
        facts, judgement = self._lender.judge(self._theirs(model), stale_parents)
        return facts, of_productions_table(facts, judgement)

    def _from_production(self, name: str, reader: Model | None) -> Input | None:
        """Production's table also stands for an equal one, since its readers have recorded its version."""
        if name in self.graph.sources:
            return self.production.inputs.get(name, reader) if self.graph.sources[name].relation else None
        model = self.graph.models[name]
        theirs = self.in_production(model)
        if theirs.table is None or (self.has_own(model) and not self.inventory.of(model).has_rows_of(theirs)):
            return None
        rows = self.production.inputs.get(name)
        if isinstance(rows, ModelInput):
            rows.is_own = False
        return rows

    def _may_give_way(self, model: Model) -> bool:
        """Whether production's table is worth a look. It is not while the environment's own is current, and differs."""
        if not self.has_own(model):
            return True
        own = self.inventory.of(model)
        if own.receipt is None or not self.warehouse.has_views():
            return False
        return not own.receipt.content or own.has_rows_of(self.in_production(model)) or not self.seems_idle(model)

    def _has_view(self, model: Model) -> bool:
        view, table = self.inventory.table(model.relation), self.in_production(model).table
        if view is None or table is None:
            return False
        return self._shows_production(model) and typed_names(view.columns) == typed_names(table.columns)

    def _lend(self, model: Model, job: Job) -> ModelResult:
        table, receipt = job.facts.table, job.facts.receipt
        assert table is not None and receipt is not None
        if self._writes and not self.warehouse.has_views():
            Copy(model.name, self.production, self).into_environment({})
        elif self._writes and not self._has_view(model):
            self._clear(model)
            made = Receipt({}, self.policy.now, self.policy.now, columns=table.columns, is_view=True)
            self.state.prepare()
            self.state.write(model.relation, made)
            self.warehouse.create_view(model.relation, job.model.relation, table.columns)
            self.inventory.record(model, made, None)
        self._reused.add(model.name)
        timing = vars(self.timing(model, job.facts))
        return ModelResult(model.name, Action.REUSED, rows=receipt.rows, notes=self.standing_notes(model), **timing)

    def _start_own(self, model: Model, job: Job | None, judgement: Judgement) -> None:
        """Clear the way for a build, and copy production's table where a refresh needs it or costs less."""
        if self.has_own(model):
            own = self.inventory.of(model).receipt
            # What an earlier edit merged or froze here is no history worth keeping.
            if own is None or not (keeps_history(model, own) and changed_aspects(model, own)):
                return
        self._clear(model)
        self._causes[model.name] = job.plan.reasons if job else judgement.reasons
        theirs = self.in_production(model)
        if theirs.receipt is None or theirs.table is None or not theirs.receipt.version:
            return
        if model.is_view or theirs.table.is_view:
            return
        cursors = self._bridges.cursors_for(job, judgement) if job else {}
        if needs_old_rows(model, materialization_of(model)[1].accumulates, self.policy):
            Copy(model.name, self.production, self).into_environment(cursors)
        elif cursors or (job and (job.plan.otherwise or job.plan).action is not Action.BUILT):
            with suppress(*MODEL_ERRORS):  # it is then built whole
                Copy(model.name, self.production, self).into_environment(cursors)

    def _clear(self, model: Model) -> None:
        """A view that no longer works is missing from the catalog, but still has the name."""
        found = self.inventory.at(model.relation)
        if found.table and not found.table.is_view:
            self.warehouse.drop_table(model.relation)
        elif self.warehouse.has_views():
            self.warehouse.drop_view(model.relation)
        if found.receipt:
            self.state.state_tables(model.relation, found.receipt).drop(())
            self.state.forget(model.relation)
        self.inventory.note_dropped(model)
