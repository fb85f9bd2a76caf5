"""Observes one model and plans its step. Nothing here writes to a model's table."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from strata_adapters.changes.ages import Ages
from strata_adapters.changes.bound_model import Blueprint
from strata_adapters.changes.detection import Survey, survey
from strata_adapters.errors import ModelError, StrataError, WarehouseError, did_you_mean
from strata_adapters.execution.checks import check_inputs
from strata_adapters.execution.context import Context
from strata_adapters.execution.contracts import require_instant
from strata_adapters.execution.results import ModelResult
from strata_adapters.planning.decision import Step, decide
from strata_adapters.planning.judgement import Facts, Judgement, Need, date_moved, judge
from strata_adapters.planning.reasons import Action, Code, Reason, counted
from strata_adapters.planning.timing import Timing, held_note, timing
from strata_adapters.project.graph import Model

#: What stops one model and leaves the others to go on.
MODEL_ERRORS = (ModelError, WarehouseError)


@dataclass(frozen=True)
class Assessment:
    blueprint: Blueprint
    facts: Facts
    survey: Survey
    step: Step


class Assessor:
    def __init__(self, context: Context) -> None:
        self.context = context
        self._ages = Ages(context)

    def seems_idle(self, model: Model) -> bool:
        """A guess, made without a statement, that there is nothing to do. It decides only where the work is done."""
        context, policy, receipt = self.context, self.context.policy, self.context.receipts.get(model.name)
        if receipt is None or receipt.definition != model.definition or model.relation not in context.tables:
            return False
        timed = policy.thresholds_of(model) or model.declared.due_by or model.query.reads_today
        doubted = receipt.volatile or receipt.unsettled or model.check_reads or context.facts(model).target_change
        if timed or doubted or policy.full_refresh or policy.backfill:
            return False
        try:
            versions = {name: context.input(name, model).version for name in model.reads}
        except MODEL_ERRORS:
            return False
        return all(versions.values()) and versions == receipt.inputs

    def judge(self, model: Model, stale_parents: Sequence[str] = ()) -> tuple[Facts, Judgement]:
        context = self.context
        receipt, table = context.receipts.get(model.name), context.tables.get(model.relation)
        # A cutoff that cannot be evaluated must stop a first build, not follow it.
        self._ages.cutoffs(model, [context.policy.now])
        age = self._ages.of_model(model, receipt, table.columns) if receipt and table else None
        facts = replace(context.facts(model), age=age, stale_parents=tuple(stale_parents))
        facts = replace(facts, expired_sources=self._ages.expired_sources(model))
        if model.check_reads and (context.writes or receipt):
            with suppress(*MODEL_ERRORS):  # the checks themselves will say what is wrong
                facts = replace(facts, check_inputs=check_inputs(context, model))
        judgement = judge(model, facts, context.policy)
        if table and model.declared.freshness.column and judgement.need is not Need.START_OVER:
            require_instant(table.columns, model.declared.freshness.column)
        return facts, judgement

    def assess(self, model: Model, facts: Facts, judgement: Judgement, waiting: Sequence[str] = ()) -> Assessment:
        """`waiting` names the parents that have yet to be refreshed."""
        if judgement.refusal:
            raise judgement.refusal
        blueprint = Blueprint(self.context, model)
        found = survey(blueprint, facts, judgement.need, waiting)
        step = decide(model, facts, judgement, found.differences, self.context.policy)
        if step.refusal:
            raise step.refusal
        return Assessment(blueprint, facts, found, step)

    def timing(self, model: Model, facts: Facts) -> Timing:
        return timing(model, facts.receipt, facts.age, self.context.policy)

    def held_back(self, model: Model, facts: Facts, judgement: Judgement) -> ModelResult | None:
        """The result of a model that `at_most_every` holds. To spare the cost, no input is scanned."""
        until, receipt = judgement.held_until, facts.receipt
        if until is None or receipt is None:
            return None
        inputs = {} if judgement.reasons else Blueprint(self.context, model).inputs
        moved = [name for name, each in inputs.items() if not each.version or each.version != receipt.inputs.get(name)]
        moved += ["current_date"] if inputs and date_moved(model, receipt, self.context.policy) else []
        reasons = (*judgement.reasons, *(Reason(Code.INPUT_CHANGED, f"{name}: it may have changed") for name in moved))
        if not reasons:
            return ModelResult(model.name, Action.SKIPPED)
        return ModelResult(
            model.name, Action.SKIPPED, reasons, notes=(held_note(until, self.context.policy),), due_at=until
        )

    def standing_notes(self, model: Model) -> tuple[str, ...]:
        """What is worth saying of a model on every run."""
        receipt = self.context.receipts.get(model.name)
        notes = []
        if receipt and receipt.late_rows:
            rows = counted(receipt.late_rows, "late row")
            notes.append(f"{rows}, older than the watermark and allowed_lateness permit, not merged")
        for name in model.reads:
            source = self.context.graph.sources.get(name)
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
                columns = [column.name for name in model.reads for column in self.context.input(name).columns]
            except MODEL_ERRORS:
                columns = []
            sql = self.context.fill(model.query, ["t"] * len(model.slots))
            if columns and (found := unknown_column(sql, self.context.dialect.sqlglot_name, columns, error.message)):
                word, hint = found[0], did_you_mean(*found) or hint
        return ModelError(error.message, hint=hint, position=model.locate(word), outline=error.outline)


def without_recheck(judgement: Judgement) -> Judgement:
    """For `status`: an expired model is stale whatever a scan would find, so none is made."""
    return replace(judgement, need=Need.COMPARE) if judgement.need in (Need.RECHECK, Need.EVALUATE) else judgement
