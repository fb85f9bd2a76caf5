"""Judges the nodes that dbt builds, and keeps their receipts."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from dataclasses import replace

from strata_adapters.changes.detection import Detection, moved_since
from strata_adapters.changes.fingerprints import fingerprint
from strata_adapters.dbt.linking import DbtGraph
from strata_adapters.errors import ModelError, NotLoaded
from strata_adapters.execution.job import Job
from strata_adapters.execution.pipeline import MODEL_ERRORS, Pipeline
from strata_adapters.partitioning import everything
from strata_adapters.planning.decision import Plan
from strata_adapters.planning.facts import Facts
from strata_adapters.planning.judgement import Judgement, Need
from strata_adapters.planning.policy import Policy
from strata_adapters.planning.reasons import Action, Code, Reason
from strata_adapters.project.cache import Cache
from strata_adapters.project.graph import Model
from strata_adapters.receipts import Ledger, Receipt, digest
from strata_adapters.tables import TableInfo
from strata_adapters.warehouse import Warehouse


class DbtPipeline(Pipeline):
    def __init__(
        self,
        warehouse: Warehouse,
        project: DbtGraph,
        policy: Policy,
        cache: Cache,
        selected: Sequence[str],
        *,
        writes: bool,
    ) -> None:
        super().__init__(warehouse, project.graph, policy, cache, selected, writes=writes)
        self._nodes = project.nodes

    def is_view(self, model: Model) -> bool:
        return self._nodes[model.name].materialized == "view"

    def judge(self, model: Model, stale_parents: Sequence[str] = ()) -> tuple[Facts, Judgement]:
        if model.handed and self.inventory.of(model).receipt and (table := self._observed(model)):
            self.inventory.note_table(model.relation, table)
        return super().judge(model, stale_parents)

    def plan(self, model: Model, facts: Facts, judgement: Judgement, waiting: Sequence[str] = ()) -> Job:
        if not model.handed:
            return super().plan(model, facts, judgement, waiting)
        try:
            found = (
                self._view(model, facts, judgement, waiting)
                if self.is_view(model)
                else super().plan(model, facts, judgement, waiting)
            )
        except NotLoaded:
            raise
        except MODEL_ERRORS as error:
            if waiting:
                raise
            # dbt may still reach what Strata cannot see, or a hook may make it.
            reasons = judgement.reasons or (Reason(Code.VOLATILE, f"an input cannot be observed: {error.message}"),)
            found = self._without_inputs(model, facts, Plan(Action.BUILT, reasons))
        return found

    def standing_notes(self, model: Model) -> tuple[str, ...]:
        return (*([f"goes to dbt: {model.handed}"] if model.handed else []), *super().standing_notes(model))

    def record(self, model: Model, before: Job | None) -> Receipt:
        """Write the receipt of a node that dbt has just built. `before` has its inputs as they were before that."""
        table = self._observed(model)
        if table is None:
            raise ModelError(f"dbt built it, but there is no table {model.relation}", hint="Check its materialization.")
        ledger = (before and before.detection.ledger) or Ledger()
        versions: dict[str, str | None] = {}
        if self.is_view(model):
            versions = self._column_digests(model, ())
        elif before and before.detection.ledger:
            versions = {name: each.version for name, each in before.bound.inputs.items()}
            ledger = replace(ledger, unsettled=moved_since(before.bound, before.detection, everything(0)))
        has_rows = table.columns and not table.is_view
        receipt = Receipt(
            model.definition,
            built_at=self.policy.now,
            checked_at=self.policy.now,
            version=uuid.uuid4().hex[:16],
            identity=table.identity,
            rows=self.warehouse.count_rows([model.relation])[model.relation] if has_rows else 0,
            columns=table.columns,
            inputs=versions,
            volatile=before.bound.volatile if before and not self.is_view(model) else None,
            today=None if self.is_view(model) else self.policy.today,
            unsettled=bool(ledger.unsettled),
            is_view=table.is_view,
            project=self.graph.project,
            uses=model.uses,
        )
        self.state.prepare()
        self.state.write(model.relation, receipt, ledger)
        self.inventory.record(model, receipt, ledger)
        return receipt

    def _observed(self, model: Model) -> TableInfo | None:
        """The table, known by its content, since a plain `dbt run` may change it and leave no other trace."""
        if self._nodes[model.name].kind == "test":
            return TableInfo(())
        table = self.inventory.table(model.relation)
        if table is None or table.is_view:
            return table
        warehouse = self.warehouse
        content = table.marker or list(
            fingerprint(warehouse, warehouse.dialect.relation(model.relation), (), table.columns).values()
        )
        return replace(table, identity=digest(content))

    def _view(self, model: Model, facts: Facts, judgement: Judgement, waiting: Sequence[str]) -> Job:
        """A view is always current. Only its text, or new columns under its `*`, call for making it again."""
        reasons = [reason for reason in judgement.reasons if reason.code is not Code.INPUT_CHANGED]
        stale = judgement.need is Need.START_OVER
        if facts.receipt and not stale:
            reshaped = [
                n for n, now in self._column_digests(model, waiting).items() if now != facts.receipt.inputs.get(n)
            ]
            reasons += [Reason(Code.DEFINITION_CHANGED, f"the columns of {name} changed") for name in reshaped]
            stale = bool(reshaped)
        action = Action.BUILT if stale else Action.VERIFIED if reasons else Action.SKIPPED
        return self._without_inputs(model, facts, Plan(action, tuple(reasons)))

    def _without_inputs(self, model: Model, facts: Facts, plan: Plan) -> Job:
        bare = replace(model, reads={})
        return Job(bare, self.bind(bare), facts, Detection(), plan)

    def _column_digests(self, model: Model, waiting: Sequence[str]) -> dict[str, str | None]:
        digests: dict[str, str | None] = {}
        for name in model.reads.keys() - set(waiting):
            try:
                digests[name] = digest([[c.name, c.type.native] for c in self.inputs.get(name).columns])
            except MODEL_ERRORS:
                digests[name] = None
        return digests
