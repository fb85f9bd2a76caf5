"""The steps that one model passes, wired to one warehouse for one command.

judge -> bind -> detect -> plan -> stage -> check -> publish. Each step is given what it needs, and returns values.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial
from threading import Event
from typing import Self

from strata_adapters.changes.ages import Ages
from strata_adapters.changes.bound_model import BoundModel
from strata_adapters.changes.bound_python import BoundPython
from strata_adapters.changes.detection import Detection, Detector
from strata_adapters.changes.input_set import InputSet
from strata_adapters.changes.inventory import Inventory
from strata_adapters.changes.newest import NewestValues
from strata_adapters.errors import ModelError, ProjectError, StrataError, WarehouseError, did_you_mean
from strata_adapters.execution.annotations import annotate
from strata_adapters.execution.batching import in_batches
from strata_adapters.execution.checks import Checker, with_checks
from strata_adapters.execution.following import Following
from strata_adapters.execution.job import Job
from strata_adapters.execution.materializations import materialization_of
from strata_adapters.execution.receipting import Receipting
from strata_adapters.execution.refresh import Refresher
from strata_adapters.execution.results import ModelResult
from strata_adapters.planning.decision import Differences, decide
from strata_adapters.planning.facts import Facts, TableFacts
from strata_adapters.planning.judgement import Judgement, Need, is_unchecked, judge
from strata_adapters.planning.policy import Policy
from strata_adapters.planning.reasons import Action, counted
from strata_adapters.planning.skipping import may_be_idle, moved_inputs, plan_search, reasons_while_held
from strata_adapters.planning.timing import Timing, held_note, timing
from strata_adapters.planning.views import plan_view
from strata_adapters.project.cache import Cache
from strata_adapters.project.contracts import require_instant
from strata_adapters.project.definition import TRANSLATION
from strata_adapters.project.graph import Graph, Model
from strata_adapters.provenance import Labels
from strata_adapters.receipts import Ledger, Receipt
from strata_adapters.state.sql_state import open_state
from strata_adapters.tables import Column, Relation
from strata_adapters.tracing import Traced
from strata_adapters.warehouse import About, Origin, Warehouse

#: What stops one model and leaves the others to go on.
MODEL_ERRORS = (ModelError, WarehouseError)


class Pipeline:
    """`selected` are the models that the command is about. If it `writes`, it holds their locks."""

    def __init__(
        self, warehouse: Warehouse, graph: Graph, policy: Policy, cache: Cache, selected: Sequence[str], *, writes: bool
    ) -> None:
        self.warehouse = warehouse
        self.graph = graph
        self.policy = policy
        self.selected = selected
        self.state = state = open_state(warehouse)
        self.inventory = inventory = Inventory(warehouse, state, graph, selected, cache)
        locked = selected if writes else None
        self.inputs = InputSet(warehouse, state, graph, inventory, locked, distrusts_files=policy.full_refresh)
        self._cache = cache
        self._interrupted = Event()
        self._writes = writes
        self._keeps_content = not state.is_on_tables
        self.following = following = Following(warehouse, state, graph, inventory, policy, locked)
        self._detector = Detector(
            warehouse, policy, following.follower, writes=writes, keeps_content=self._keeps_content
        )
        hash_version = (lambda: warehouse.hash_version) if self._keeps_content else None
        self._receipting = Receipting(graph.project, warehouse.schema, policy, hash_version)
        self._refresher = Refresher(warehouse, state, inventory, policy, self._receipting, following)

    def close(self) -> None:
        self.inputs.close()

    def cancel(self) -> None:
        """Stop what other threads are running, after Ctrl-C."""
        self._interrupted.set()
        self.warehouse.cancel()

    def reading(self, inputs: InputSet) -> Self:
        """The same tables and receipts, held against other inputs."""
        other = copy.copy(self)
        other.inputs = inputs
        vars(other).pop("_ages", None)
        return other

    def table_of(self, model: Model) -> TableFacts:
        """The table that has the model's rows, with its receipt."""
        return self.inventory.of(model)

    def columns_before(self, model: Model) -> tuple[Column, ...]:
        """Those with which an edit is compared."""
        receipt = self.inventory.of(model).receipt
        return receipt.columns if receipt else ()

    def reuse(self, model: Model, refreshed_parents: Sequence[str]) -> ModelResult | None:
        """In an environment, the result of a model for which production's table will do."""
        return None

    def judge(self, model: Model, stale_parents: Sequence[str] = ()) -> tuple[Facts, Judgement]:
        """What the receipt, the catalog and the clock say."""
        own, check_inputs = self.inventory.of(model), None
        # A cutoff that cannot be evaluated must stop a first build, not follow it.
        self._ages.cutoffs(model, [self.policy.now])
        if model.check_reads and (self._writes or own.receipt):
            with suppress(*MODEL_ERRORS):  # the checks themselves will say what is wrong
                check_inputs = self.inputs.state_for_checks(model, own.receipt.check_inputs if own.receipt else None)
        facts = Facts(
            **vars(own),
            traits=materialization_of(model)[1],
            age=self._ages.of_model(model, own.receipt, own.table.columns) if own.receipt and own.table else None,
            stale_parents=tuple(stale_parents),
            expired_sources=self._ages.expired_sources(model),
            check_inputs=check_inputs,
            mistranslated=self._was_mistranslated(model, own.receipt),
        )
        judgement = judge(model, facts, self.policy)
        if own.table and model.declared.freshness.column and judgement.need is not Need.START_OVER:
            require_instant(own.table.columns, model.declared.freshness.column)
        return facts, judgement

    def _was_mistranslated(self, model: Model, receipt: Receipt | None) -> bool:
        """Whether an earlier release built the table, and from other SQL than it would be built from now."""
        if receipt is None or model.query.foreign is None or TRANSLATION in receipt.definition:
            return False
        try:
            bound = self.bind(model)
            return not bound.typing.was_translated_alike(model.query, bound.query)
        except (*MODEL_ERRORS, ProjectError):  # building it will say what is wrong
            return True

    def bind(self, model: Model) -> BoundModel:
        traits = materialization_of(model)[1]
        given = (model, traits, self.inputs.of(model), self.warehouse, self.policy, self._cache)
        if model.code:
            python = BoundPython(*given)
            python.interrupted, python.last_columns = self._interrupted, self._last_columns(model)
            return python
        bound = BoundModel(*given)
        old = self.inventory.of(model).history if model.declared.merge and not self.policy.full_refresh else None
        bound.keep_as(old.columns if old and old.accumulated else ())
        return bound

    def plan(self, model: Model, facts: Facts, judgement: Judgement, waiting: Sequence[str] = ()) -> Job:
        """Detect what changed, and decide what to do. `waiting` names the parents that have yet to be refreshed."""
        if judgement.refusal:
            raise judgement.refusal
        bound, need, keeps_content = self.bind(model), judgement.need, self._keeps_content
        if model.is_view:
            shapes = {name: shape for name, shape in bound.shapes.items() if name not in waiting}
            plan = plan_view(model, facts, judgement, shapes, self.policy)
            if plan.refusal:
                raise plan.refusal
            return Job(model, bound, facts, Detection(), plan)
        versions = {name: version for name, version in bound.versions.items() if name not in waiting}
        if search := plan_search(
            model, facts, need, versions, self.policy, writes=self._writes, keeps_content=keeps_content
        ):
            stored = self.inventory.ledger(model) if facts.table else None
            detection = self._detector.detect(bound, facts, stored, search, versions)
        else:
            detection = Detection(
                Differences(key_types=facts.receipt.key_types if facts.receipt and need is Need.COMPARE else ())
            )
        job = Job(model, bound, facts, detection, decide(model, facts, judgement, detection.differences, self.policy))
        job = job if waiting and self._writes else self.following.planned(job, judgement)
        if job.plan.refusal:
            raise job.plan.refusal
        return job

    def carry_out(self, job: Job) -> ModelResult:
        """Stage, check and publish; or note that the table still holds."""
        if job.plan.action in (Action.SKIPPED, Action.VERIFIED):
            return self._confirm(job)
        refresh = partial(self._refresher.refresh, checker=self._checker(job.model), about=self.about(job.model))
        size = job.model.declared.batch_size
        return refresh(job) if size is None else in_batches(job, size, refresh, self.inventory, self.policy)

    def publish_view(self, job: Job) -> None:
        """Without its checks, for a view that has passed them elsewhere."""
        self._refresher.publish_view(job, self.about(job.model))

    def annotate(self, model: Model) -> None:
        if receipt := self.inventory.of(model).intact:
            identity = None if self.state.is_on_tables else receipt.identity
            annotate(self.warehouse, model, receipt, identity, partial(self._note, model, None, ledger=None))

    def placed(self, model: Model, receipt: Receipt) -> Receipt:
        """A receipt from elsewhere, as it would be for this model's table."""
        facts = self.inventory.of(model)
        return self._receipting.placed(model, receipt, facts.receipt if facts.table else None)

    def adopt(self, model: Model, facts: Facts) -> None:
        """For a model that is left as it is, without a look at its inputs."""
        if facts.receipt:
            self._note(model, facts.receipt, self._receipting.adopted(model, facts, facts.receipt), None)

    def seems_idle(self, model: Model) -> bool:
        own = self.inventory.of(model)
        with suppress(*MODEL_ERRORS):
            return may_be_idle(model, own, self.policy) and not moved_inputs(own.receipt, self.bind(model).versions)
        return False

    def held_back(self, model: Model, facts: Facts, judgement: Judgement) -> ModelResult | None:
        """The result of a model that `at_most_every` holds."""
        until, receipt = judgement.held_until, facts.receipt
        if until is None or receipt is None:
            return None
        if reasons := judgement.reasons or reasons_while_held(model, receipt, self.bind(model).versions, self.policy):
            return ModelResult(
                model.name, Action.SKIPPED, reasons, notes=(held_note(until, self.policy),), due_at=until
            )
        return ModelResult(model.name, Action.SKIPPED)

    def timing(self, model: Model, facts: Facts) -> Timing:
        return timing(model, facts.receipt, facts.age, self.policy)

    def about(self, model: Model) -> About:
        declared, inputs = model.declared, tuple(map(self._origin, model.reads))
        lags = materialization_of(model)[1].accumulates or declared.frozen_after is not None or declared.staleness_ok
        key = tuple(text.value for text in declared.primary_key)
        keeps_history = bool((lags or self.policy.backfill) and not self.policy.full_refresh)
        trace = partial(self.trace, model)
        return About(declared.description, declared.labels, key, inputs, keeps_history, trace, self._views_of(model))

    def trace(self, model: Model) -> list[Traced]:
        """What each column is made from. Ask only once the model's parents are done."""
        from strata_adapters.project.tracing import trace_model

        return trace_model(
            model, self.warehouse.dialect, lambda name: [c.name for c in self.inputs.get(name, model).columns]
        )

    def standing_notes(self, model: Model) -> tuple[str, ...]:
        """What is worth saying of a model on every run."""
        receipt = self.table_of(model).receipt
        notes = []
        if receipt and receipt.late_rows:
            rows = counted(receipt.late_rows, "late row")
            notes.append(f"{rows}, older than the watermark and allowed_lateness permit, not merged")
        if model.declared.materialized == "view" and not model.is_view and not model.adopts:
            notes.append("kept as a table, since a view could not read files as Strata does")
        for name in model.reads:
            source = self.graph.sources.get(name)
            if source and source.relation and source.freshness.thresholds and not source.freshness.column:
                notes.append(f"the age of source {name} is not measured: a table needs a freshness_column")
        return tuple(notes)

    def explain_failure(self, model: Model, error: StrataError) -> StrataError:
        """The error, placed in the user's file; at a column, if the warehouse stumbled on one that exists nowhere."""
        if error.position is not None:
            return error
        word, hint = "", error.hint
        if isinstance(error, WarehouseError):
            from strata_adapters.analysis.diagnosis import unknown_column

            try:
                columns = [column.name for name in model.reads for column in self.inputs.get(name).columns]
            except MODEL_ERRORS:
                columns = []
            sql = model.query.fill(["t"] * len(model.slots), self.warehouse.dialect, self.policy.local_now)
            if columns and (found := unknown_column(sql, self.warehouse.dialect.sqlglot_name, columns, error.message)):
                word, hint = found[0], did_you_mean(*found) or hint
        return ModelError(error.message, hint=hint, position=model.locate(word), outline=error.outline)

    @cached_property
    def _ages(self) -> Ages:
        models = [self.graph.models[name] for name in self.selected]
        newest = NewestValues(self.warehouse, self.state, self.inventory, models, writes=self._writes)
        return Ages(self.warehouse, self.graph, self.policy, self.inputs, newest)

    def _confirm(self, job: Job) -> ModelResult:
        model, plan, old, ledger = job.model, job.plan, job.facts.receipt, job.detection.ledger
        result = ModelResult(model.name, plan.action, plan.reasons, notes=plan.notes)
        if old is None or plan.left:
            return result
        if is_unchecked(model, job.facts):
            result = with_checks(result, self._checker(model).check_table(old))
        ledger = None if ledger is None or ledger == self.inventory.ledger(model) else ledger
        self._note(model, old, self._receipting.confirmed(job, old, has_new_ledger=ledger is not None), ledger)
        return result

    def _note(self, model: Model, old: Receipt | None, new: Receipt, ledger: Ledger | None) -> None:
        if new != old or ledger is not None:
            self.state.write(model.relation, new, ledger)
            self.inventory.record(model, new, ledger)

    def _last_columns(self, model: Model) -> tuple[Column, ...]:
        own = self.inventory.of(model).receipt
        return own.columns if own and own.definition else self.columns_before(model)

    def _views_of(self, model: Model) -> tuple[Relation, ...]:
        readers = () if self.graph.grows else (self.graph.models[name] for name in self.graph.children[model.name])
        receipts = ((each.relation, self.state.receipt(each.relation)) for each in readers if each.is_view)
        return tuple(at for at, old in receipts if old and old.is_view and old.project == self.graph.project)

    def _checker(self, model: Model) -> Checker:
        return Checker(self.warehouse, model, self.inputs.of_checks(model), self.policy.local_now)

    def _origin(self, name: str) -> Origin:
        if model := self.graph.models.get(name):
            return Origin(name, model.relation, Labels())
        source = self.graph.sources[name]
        return Origin(name, source.relation, source.declared.labels if source.declared else Labels())
