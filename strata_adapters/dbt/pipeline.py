"""The pipeline for dbt's nodes, among which are views, tests, and tables that only dbt can build."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from strata_adapters.changes.detection import Detection
from strata_adapters.dbt.outline import Outline
from strata_adapters.dbt.recipes import PORTABLE
from strata_adapters.dbt.recording import FIRST_BRANCH, Built, Recorder
from strata_adapters.errors import NotLoaded, Refusal, without_rows
from strata_adapters.execution.job import Job
from strata_adapters.execution.pipeline import MODEL_ERRORS, Pipeline
from strata_adapters.planning.decision import Plan
from strata_adapters.planning.facts import Facts
from strata_adapters.planning.judgement import Judgement, Need
from strata_adapters.planning.policy import Policy
from strata_adapters.planning.reasons import Action, Code, Reason
from strata_adapters.project.cache import Cache
from strata_adapters.project.graph import Model
from strata_adapters.receipts import Ledger, Receipt, digest
from strata_adapters.tables import TableInfo, typed_names
from strata_adapters.warehouse import Warehouse

_SETTLING = Reason(Code.INPUT_CHANGED, "its last run changed it, so another may")


class DbtPipeline(Pipeline):
    def __init__(
        self,
        warehouse: Warehouse,
        outline: Outline,
        policy: Policy,
        cache: Cache,
        selected: Sequence[str],
        *,
        writes: bool,
    ) -> None:
        super().__init__(warehouse, outline.graph, policy, cache, selected, writes=writes)
        self.nodes = outline.nodes
        #: Whether it says what a run would do, rather than what is stale.
        self.foresees = writes
        self._recorder = Recorder(warehouse, self.state, self.inventory, policy, self._receipting, self.following)

    def judge(self, model: Model, stale_parents: Sequence[str] = ()) -> tuple[Facts, Judgement]:
        if self.nodes[model.name].is_test and self.inventory.of(model).receipt:
            self.inventory.note_table(model.relation, TableInfo(()))
        old = self.inventory.of(model).receipt
        if old and FIRST_BRANCH in old.definition and not self.foresees:
            # The same template now gives other SQL, which does not make the table stale.
            is_same = all(old.definition.get(each) == model.definition.get(each) for each in ("template", "config"))
            model = replace(model, definition=old.definition) if is_same else model
        facts, judgement = super().judge(model, stale_parents)
        if (
            self.foresees
            and facts.receipt
            and facts.receipt.is_settling
            and Need.NOTHING < judgement.need < Need.EVALUATE
        ):
            judgement = replace(judgement, need=Need.EVALUATE, reasons=(*judgement.reasons, _SETTLING))
        return facts, judgement

    def plan(self, model: Model, facts: Facts, judgement: Judgement, waiting: Sequence[str] = ()) -> Job:
        if self.nodes[model.name].is_view:
            return self._view(model, facts, judgement, waiting)
        needs_no_ledger = not (self.policy.thresholds_of(model) or model.partition_by)
        if model.query.volatile and judgement.need >= Need.EVALUATE and needs_no_ledger:
            return self.blind(model, facts, judgement.reasons, model.query.volatile)
        try:
            return super().plan(model, facts, judgement, waiting)
        except (NotLoaded, Refusal):
            raise
        except MODEL_ERRORS as error:
            if waiting:
                raise
            # dbt may still reach what Strata cannot see, and says itself what is wrong with the SQL.
            why = f"Strata cannot follow it: {without_rows(str(error)).splitlines()[0]}"
            return self.blind(model, facts, judgement.reasons or (Reason(Code.VOLATILE, why),), why)

    def blind(self, model: Model, facts: Facts, reasons: tuple[Reason, ...], why: str) -> Job:
        """A whole build with no look at the inputs. Its receipt vouches for nothing but the rows."""
        query = replace(model.query, volatile=why, audit_columns=(), clock_texts=())
        bare = replace(model, reads={}, partition_by=(), query=query, declared=replace(model.declared, partition_by=()))
        bare = replace(
            bare, definition={key: value for key, value in model.definition.items() if key != "partition_by"}
        )
        notes = () if model.query.volatile else (why,)
        return Job(bare, self.bind(bare), facts, Detection(ledger=Ledger()), Plan(Action.BUILT, reasons, notes))

    def standing_notes(self, model: Model) -> tuple[str, ...]:
        """A run need not say what everyone knows, such as that dbt loads a seed."""
        is_news = model.handed and (not self._writes or self.nodes[model.name].materialized == "table")
        return (*([f"goes to dbt: {model.handed}"] if is_news else []), *super().standing_notes(model))

    def record(self, built: Built) -> Receipt:
        model, node = self.graph.models[built.job.model.name], self.nodes[built.job.model.name]
        if node.is_view:
            return self._recorder.record_view(replace(built, shapes=self._shapes(model, ())))
        if node.is_test:
            return self._recorder.record_test(built)
        return self._recorder.record_table(replace(built, settles=node.settles))

    def note_definition(self, model: Model) -> None:
        """Of a fresh model whose hooks are now other ones."""
        if (old := self.inventory.of(model).receipt) is not None:
            self._note(model, old, replace(old, definition=model.definition), None)

    def note_portable(self, model: Model) -> None:
        """Of a fresh model whose text has other comments, say, or whose receipt is of an earlier release."""
        if PORTABLE in model.definition and (old := self.inventory.of(model).receipt) is not None:
            definition = {**old.definition, PORTABLE: model.definition[PORTABLE]}
            self._note(model, old, replace(old, definition=definition), None)

    def void(self, model: Model) -> None:
        if (old := self.inventory.of(model).receipt) is not None:
            self._note(model, old, replace(old, intent=True), None)

    def forget(self, names: Collection[str]) -> None:
        """These models and sources may have been written to."""
        for name in names:
            self.inputs.forget(name)
            self.following.follower.forget(name)

    def _view(self, model: Model, facts: Facts, judgement: Judgement, waiting: Sequence[str]) -> Job:
        """A view is always current. Only its text, or new columns under its `*`, call for making it again."""
        reasons = [reason for reason in judgement.reasons if reason.code is not Code.INPUT_CHANGED]
        stale = judgement.need is Need.START_OVER or judgement.has(Code.VOLATILE)
        if facts.receipt and not stale and judgement.need is not Need.NOTHING:
            reshaped = [
                name
                for name, now in self._shapes(model, waiting).items()
                if not now or now != facts.receipt.inputs.get(name)
            ]
            reasons += [Reason(Code.DEFINITION_CHANGED, f"the columns of {name} changed") for name in reshaped]
            stale = bool(reshaped)
        action = Action.BUILT if stale else Action.VERIFIED if reasons else Action.SKIPPED
        bare = replace(model, reads={})
        return Job(bare, self.bind(bare), facts, Detection(), Plan(action, tuple(reasons)))

    def _shapes(self, model: Model, waiting: Sequence[str]) -> dict[str, str | None]:
        shapes: dict[str, str | None] = {}
        for name in model.reads.keys() - set(waiting):
            try:
                shapes[name] = digest(typed_names(self.inputs.get(name).columns))
            except MODEL_ERRORS:
                shapes[name] = None
        return shapes
