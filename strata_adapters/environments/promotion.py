"""`promote`: publishes an environment's tables in production, without evaluating any model's SQL."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace

from strata_adapters.environments.pipeline import EnvironmentPipeline, as_it_stands
from strata_adapters.environments.schemas import Environment
from strata_adapters.errors import StrataError
from strata_adapters.execution.copying import Copy
from strata_adapters.execution.parents import settled_by_parents
from strata_adapters.execution.pipeline import MODEL_ERRORS, Pipeline
from strata_adapters.execution.results import ModelResult, Report, failure
from strata_adapters.execution.runner import Listener, clear_out
from strata_adapters.planning.judgement import Judgement, Need, changed_aspects, is_as_defined
from strata_adapters.planning.policy import Policy
from strata_adapters.planning.reasons import Action
from strata_adapters.planning.removal import removal_refusal
from strata_adapters.planning.reuse import why_left
from strata_adapters.project.cache import Cache
from strata_adapters.project.graph import Graph, Model


@contextmanager
def promotion(environment: Environment, graph: Graph, policy: Policy, cache: Cache) -> Iterator[Promotion]:
    environment.require()
    warehouse, graph = environment.production, as_it_stands(graph)
    with (
        environment.locked(),
        warehouse.lock([model.relation for model in graph.models.values()]),
        closing(Pipeline(warehouse, graph, policy, cache, list(graph.models), writes=True)) as production,
        closing(EnvironmentPipeline(environment, production, cache, (), writes=False)) as pipeline,
    ):
        yield Promotion(pipeline)


class Promotion:
    """Each model is published with the receipt that says what it was built from, so the next run finds what moved."""

    def __init__(self, pipeline: EnvironmentPipeline) -> None:
        self._pipeline = pipeline
        self._production = pipeline.production
        self._name = pipeline.environment.name

    def promote(self, listener: Listener) -> Report[ModelResult]:
        """It raises, with nothing changed, unless all of it can go ahead."""
        models = list(self._pipeline.graph.models.values())
        for model in models:
            self._refuse_if_not_built(model)
        due = self._due(models)
        for name in due:
            self._refuse_loss(self._production.graph.models[name])
        done: dict[str, ModelResult] = {}
        for model in models:
            listener(model.name, None)
            done[model.name] = settled_by_parents(self._production, model, done) or self._promote(model, due)
            listener(model.name, done[model.name])
        clear_out(self._production)
        return Report(tuple(done.values()))

    def _refuse_if_not_built(self, model: Model) -> None:
        pipeline = self._pipeline
        parents = [name for name in model.reads if name in pipeline.graph.models]
        parents = [name for name in parents if pipeline.has_own(pipeline.graph.models[name])]
        if pipeline.has_own(model):
            own = pipeline.inventory.of(model)
            if own.intact is None:
                raise self._refusal(f"{model.relation} is not as Strata left it")
            if not is_as_defined(model, own.intact):
                raise self._refusal(f"{model.name} has been edited since it was built there")
            if moved := self._moved_parent(model, parents):
                raise self._refusal(f"{model.name} has not been refreshed there since {moved} changed")
        elif (theirs := pipeline.in_production(model).receipt) is None or not is_as_defined(model, theirs):
            raise self._refusal(f"{model.name} differs from production's, and has not been built there")
        elif parents and pipeline.inventory.table(model.relation) is None:
            raise self._refusal(f"{model.name} reads {parents[0]}, and has not been built there")

    def _moved_parent(self, model: Model, parents: list[str]) -> str | None:
        """Its other inputs may have moved: production's next run catches up with them."""
        if not parents or model.declared.staleness_ok:
            return None
        facts, _ = self._pipeline.judge(model)
        others = [name for name in model.reads if name not in parents]
        job = self._pipeline.plan(model, facts, Judgement(Need.COMPARE), others)
        moved = (name for name in parents if name in job.detection.differences.changes)
        return None if job.plan.action in (Action.SKIPPED, Action.VERIFIED) else next(moved, None)

    def _refusal(self, cause: str) -> StrataError:
        return StrataError(
            f"the project is not what the environment {self._name} was built from: {cause}",
            hint=f"Nothing was promoted. Run `strata run --env {self._name}`, look at the diff, and promote again.",
        )

    def _due(self, models: list[Model]) -> dict[str, str | None]:
        """The models whose tables are the environment's own, each with a note if production is to keep its table."""
        pipeline, due = self._pipeline, dict[str, str | None]()
        for model in filter(pipeline.has_own, models):
            own, theirs = pipeline.inventory.of(model).receipt, pipeline.in_production(model)
            assert own is not None
            old = theirs.intact
            parents = (name for name in model.reads if name in due and due[name] is None)
            follows = old and any(old.inputs.get(name) != self._version_to_be(name) for name in parents)
            is_older = old and is_as_defined(model, old) and old.checked_at > own.checked_at and not follows
            due[model.name] = why_left(model, theirs) or ("production refreshed it later" if is_older else None)
        return due

    def _version_to_be(self, name: str) -> str | None:
        model = self._pipeline.graph.models[name]
        own, theirs = self._pipeline.inventory.of(model), self._pipeline.in_production(model)
        receipt = theirs.receipt if own.has_rows_of(theirs) else own.receipt
        return receipt.version if receipt else None

    def _refuse_loss(self, model: Model) -> None:
        production, theirs = self._production, self._production.inventory.of(model)
        error: StrataError | None = None
        is_edited_merge = theirs.history and theirs.history.accumulated and changed_aspects(model, theirs.history)
        if is_edited_merge or (theirs.table and theirs.receipt is None):
            error = production.judge(model)[1].refusal
        elif theirs.intact and model.partition_by and not why_left(model, theirs):
            error = self._mass_removal(model, changed_aspects(model, theirs.intact))
        if error:
            hint = f"Nothing was promoted. {(error.hint or '').replace('run with', 'promote with')}"
            raise StrataError(error.message, hint=hint, position=error.position)

    def _mass_removal(self, model: Model, changed: list[str]) -> StrataError | None:
        if "partition_by" in changed:
            return None
        ours = self._pipeline.graph.models[model.name]
        sides = ((self._production.inventory, model), (self._pipeline.inventory, ours))
        before, after = (inventory.partitions(each) for inventory, each in sides)
        kinds = [receipt and receipt.key_types for inventory, each in sides for receipt in [inventory.of(each).receipt]]
        are_renamed = "timezone" in changed or kinds[0] != kinds[1]
        removed = len(before) - len(after) if are_renamed else len(before.keys() - after.keys())
        return removal_refusal(model, len(before), removed, self._production.policy)

    def _promote(self, model: Model, due: Mapping[str, str | None]) -> ModelResult:
        if model.name not in due or due[model.name]:
            return ModelResult(model.name, Action.SKIPPED, notes=tuple(filter(None, [due.get(model.name)])))
        production, start = self._production, time.perf_counter()
        target, own = production.graph.models[model.name], self._pipeline.inventory.of(model)
        theirs = production.inventory.of(target)
        assert own.receipt is not None
        result, old = ModelResult(model.name, Action.PROMOTED, rows=own.receipt.rows), theirs.intact
        try:
            if model.is_view:
                result = self._promote_view(target)
            elif old and own.has_rows_of(theirs) and self._takes_receipt(target):
                if is_as_defined(model, old) and (old.checked_at, old.inputs) == (
                    own.receipt.checked_at,
                    own.receipt.inputs,
                ):
                    return ModelResult(model.name, Action.SKIPPED, notes=("production already has it",))
                Copy(model.name, self._pipeline, production).note_only()
                production.warehouse.annotate(target.relation, production.about(target))
                result = replace(result, notes=("production has these rows, so only its receipt was replaced",))
            else:
                Copy(model.name, self._pipeline, production).publish(production.about(target))
            production.annotate(target)
        except MODEL_ERRORS as error:
            result = failure(model.name, error)
        production.inputs.forget(model.name)
        return replace(result, seconds=time.perf_counter() - start)

    def _promote_view(self, model: Model) -> ModelResult:
        """It is made over production's tables."""
        job = self._production.plan(model, *self._production.judge(model))
        if job.plan.action is Action.SKIPPED:
            return ModelResult(model.name, Action.SKIPPED)
        self._production.publish_view(job)
        return ModelResult(model.name, Action.PROMOTED)

    def _takes_receipt(self, model: Model) -> bool:
        """Whether the table's layout and state can stay."""
        inventory = self._production.inventory
        old = inventory.of(model).receipt
        reshaped = old is None or {"partition_by", "timezone", "merge"}.intersection(changed_aspects(model, old))
        return not reshaped and not model.declared.merge and inventory.ledger(model) is not None
