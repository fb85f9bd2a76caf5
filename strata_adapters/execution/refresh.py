"""Carries out a plan: stages the rows, checks them, and publishes them with their receipt."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from strata_adapters.changes.detection import moved_since
from strata_adapters.changes.inventory import Inventory
from strata_adapters.drivers import retrying
from strata_adapters.errors import Conflict, WarehouseError
from strata_adapters.execution.checks import Checker, with_checks
from strata_adapters.execution.constraints import check_rows
from strata_adapters.execution.following import Following
from strata_adapters.execution.job import Job
from strata_adapters.execution.key_sets import KeyWork, NotByKey
from strata_adapters.execution.materializations import materialization_of
from strata_adapters.execution.materializations.base import Materialization, NotExact, Staging
from strata_adapters.execution.materializations.view import View
from strata_adapters.execution.partition_records import Outcome, PartitionRecords
from strata_adapters.execution.receipting import Receipting
from strata_adapters.execution.results import CheckResult, ModelResult
from strata_adapters.execution.scope import Conditions, Scope
from strata_adapters.execution.unfreezing import refuse_loss
from strata_adapters.partitioning import Slice, everything, in_order
from strata_adapters.planning.by_key import cost_after, is_worth_comparing, not_by_key
from strata_adapters.planning.decision import instead_of_partial
from strata_adapters.planning.judgement import changed_aspects, is_unchecked
from strata_adapters.planning.policy import Policy
from strata_adapters.planning.reasons import Action
from strata_adapters.planning.removal import removal_refusal
from strata_adapters.project.contracts import check_clause_columns
from strata_adapters.receipts import Ledger, Receipt, content_with
from strata_adapters.state.interface import Publication, State
from strata_adapters.state.scratch import Scratch
from strata_adapters.tables import Relation
from strata_adapters.warehouse import About, Staged, Warehouse


class NotLogged(Exception):
    """The warehouse refused a model's log, which must not stop the model."""


class BuildsElsewhere(Exception):
    """The job has come to a whole build, which is dbt's to do."""

    def __init__(self, job: Job) -> None:
        self.job = job


class Refresher:
    def __init__(
        self,
        warehouse: Warehouse,
        state: State,
        inventory: Inventory,
        policy: Policy,
        receipting: Receipting,
        following: Following,
    ) -> None:
        self._warehouse = warehouse
        self._state = state
        self._inventory = inventory
        self._policy = policy
        self._receipting = receipting
        self._following = following

    def refresh(self, job: Job, checker: Checker, about: About, *, logs: bool = True) -> ModelResult:
        """A way that turns out not to work is rolled back, and a plainer one is taken."""
        undoable, plan = self._warehouse.transactional_ddl, job.plan
        if job.model.is_view:
            result = View(job, self._state).check(checker)
            self.publish_view(job, about)
            return result
        if plan.by_key:
            self._following.index(job)
        elif job.facts.table and plan.slices is None and not plan.merges:
            self._warehouse.drop_indexes(job.model.relation)
        try:
            once = partial(self._once, job, checker, about, logs=logs)
            result = retrying(once, lambda error: undoable and isinstance(error, Conflict))
            if not plan.by_key:
                self._following.index(job)
            return result
        except NotLogged:
            logs = False
        except NotByKey as cause:
            plan = not_by_key(plan, str(cause))
        except NotExact as cause:
            plan = instead_of_partial(job.model, plan, str(cause), self._policy)
        if plan.refusal:
            raise plan.refusal
        if plan.action is Action.BUILT and job.model.adopts:
            raise BuildsElsewhere(replace(job, plan=plan))
        return self.refresh(replace(job, plan=plan), checker, about, logs=logs)

    def publish_view(self, job: Job, about: About) -> None:
        receipt = self._receipting.of_view(job, os.urandom(8).hex())
        publish = partial(View(job, self._state).publish, receipt, about)
        self._inventory.record(job.model, retrying(publish, lambda error: isinstance(error, Conflict)), Ledger())

    def _once(self, job: Job, checker: Checker, about: About, *, logs: bool) -> ModelResult:
        model, warehouse, kind = job.model, self._warehouse, materialization_of(job.model)[0]
        assert issubclass(kind, Materialization)
        job.bound.ask_ahead()
        self._state.prepare(None if job.facts.table else model.relation.schema)
        with Scratch.open(warehouse, model.relation) as scratch:
            conditions = Conditions(warehouse, scratch)
            materialization = kind(job, warehouse, self._state, self._policy, scratch, conditions)
            start = time.perf_counter()
            staging = materialization.stage()
            seconds = time.perf_counter() - start
            if job.plan.by_key and self._following.has_moved(job.detection.trail):
                raise NotByKey("another run moved the mirror of an input")
            if staging.scope is None:
                with job.around():
                    receipt, ledger, checks = self._note_unchanged(job, staging, checker)
                outcome = None
            else:
                where = staging.scope.where if job.facts.table else None
                staged = self._describe(job, scratch.stage, staging.scope, about)
                checks = self._check(job, staged, staging.scope, checker, conditions)
                version = os.urandom(8).hex()
                outcome = self._partitions_after(job, staged, staging.scope, version)
                refuse_loss(warehouse, self._policy, conditions, job, staged, where)
                ledger = _ledger(job, staging, outcome.ledger)
                receipt = self._receipting.refreshed(job, version, staged.columns, ledger, staging.late_rows)
                rows_read = sum(record.total[0] for record in ledger.inputs.values())
                receipt = replace(receipt, cost=cost_after(receipt.cost, job.plan, rows_read, seconds))
                if logs and self._following.is_followed(model):
                    self._log(job, staged, staging.scope, receipt, KeyWork(warehouse, scratch))
                publication = Publication(staged, where, staging.state_rows, receipt, ledger, job.facts.receipt)
                with job.around():
                    receipt = materialization.publish(publication)
        self._inventory.record(model, receipt, ledger)
        result = _result(job, ledger, outcome)
        return with_checks(replace(result, keys=staging.scope.keys if staging.scope else None), checks)

    def _log(self, job: Job, staged: Staged, scope: Scope, new: Receipt, work: KeyWork) -> None:
        """The model's change, for the models that follow it, if it provably leads from the old rows to the new."""
        old, change, relation = job.facts.receipt, scope.change, self._warehouse.dialect.relation
        if old is None or job.facts.table is None or job.facts.target_change or old.columns != new.columns:
            return
        try:
            if change is None:
                rows = sum(self._warehouse.count_rows([staged.relation]).values())
                if not is_worth_comparing(max(rows, old.rows - new.rows + rows), self._policy):
                    return
                replaced = f"(SELECT * FROM {relation(staged.target)} WHERE {scope.where or '1 = 1'})"
                change = work.change(relation(staged.relation), replaced, new.columns)
                _, hashes = change.fingerprints(self._warehouse, (), new.columns).get((), (0, 0))
                if not old.content or content_with(old.content, hashes) != new.content:
                    return
            self._following.log(job.model, old, new, change)
        except Conflict:
            raise
        except WarehouseError as error:
            raise NotLogged from error

    def _note_unchanged(
        self, job: Job, staging: Staging, checker: Checker
    ) -> tuple[Receipt, Ledger, Sequence[CheckResult]]:
        old, table = job.facts.receipt, job.facts.table
        assert old is not None and table is not None
        checks = checker.check_table(old) if is_unchecked(job.model, job.facts) else ()
        ledger = _ledger(job, staging, _detected(job))
        receipt = self._receipting.refreshed(job, old.version, old.columns, ledger, staging.late_rows)
        receipt = replace(receipt, built_at=old.built_at, marker=table.marker)
        tables = self._state.state_tables(job.model.relation, old)
        receipt = replace(receipt, state_tables={**receipt.state_tables, **tables.write(staging.state_rows)})
        self._state.write(job.model.relation, receipt, ledger)
        tables.drop_outdated(receipt.state_tables)
        return receipt, ledger, checks

    def _describe(self, job: Job, stage: Relation, scope: Scope, about: About) -> Staged:
        model, old, table = job.model, job.facts.receipt, job.facts.table
        columns = self._warehouse.describe(f"SELECT * FROM {self._warehouse.dialect.relation(stage)}")
        check_clause_columns(model, columns)
        if scope.where and table and old and columns != old.columns:
            raise NotExact("the result's columns are no longer the table's")
        ours = old if old and table and old.identity == table.identity and not table.is_view else None
        same_keys = ours is not None and "partition_by" not in changed_aspects(model, ours)
        keys = job.bound.partition_keys
        return Staged(stage, model.relation, columns, keys, table, same_keys, scope.slices, about, scope.files)

    def _check(
        self, job: Job, staged: Staged, scope: Scope, checker: Checker, conditions: Conditions
    ) -> Sequence[CheckResult]:
        where = scope.where if job.facts.table else None
        stage, target = (self._warehouse.dialect.relation(each) for each in (staged.relation, staged.target))
        # The rows of later batches are on their way out, so they clash with nothing.
        later = [conditions.within(job.bound.partition_terms, job.plan.later)] if where and job.plan.later else []
        kept = where and f"SELECT * FROM {target} WHERE CASE WHEN {' OR '.join([where, *later])} THEN 0 ELSE 1 END = 1"
        check_rows(self._warehouse, job.model, staged.columns, stage, kept)
        all_rows = is_unchecked(job.model, job.facts)
        return checker.check(staged.columns, stage, kept, all_rows=all_rows, by_key=scope.change is not None)

    def _partitions_after(self, job: Job, staged: Staged, scope: Scope, version: str) -> Outcome:
        hashed = () if self._state.is_on_tables else staged.columns
        outcome = PartitionRecords(self._warehouse, job, staged, hashed, version).after(scope)
        if refusal := removal_refusal(job.model, _detected(job).tally.partitions, outcome.removed, self._policy):
            raise refusal
        return outcome


def _detected(job: Job) -> Ledger:
    assert job.detection.ledger is not None
    return job.detection.ledger


def _ledger(job: Job, staging: Staging, ledger: Ledger) -> Ledger:
    """It lists what is left to do: by plan, or because an input moved between being fingerprinted and being read."""
    plan, whole = job.plan, everything(len(job.model.partition_by))
    read = (not job.facts.traits.accumulates and staging.scope and staging.scope.slices) or whole
    mirrored = job.detection.trail.mirrors if plan.by_key else ()
    moved = moved_since(job.bound, job.detection, read, staging.filters, mirrored)
    unsettled = plan.left | plan.later | plan.doubtful | (whole if moved and plan.by_key else moved)
    owed = plan.later | plan.left if plan.takes_frozen else frozenset[Slice]()
    return replace(ledger, unsettled=unsettled, owed=owed)


def _result(job: Job, ledger: Ledger, outcome: Outcome | None) -> ModelResult:
    plan, key_types, notes = job.plan, job.bound.key_types, job.plan.notes
    if ledger.unsettled != plan.left | plan.later:
        notes += ("an input changed while it was being read, so the model is still stale",)
    count = (outcome.count if outcome else 0) if key_types else None
    result = ModelResult(job.model.name, Action.VERIFIED, plan.reasons, notes=notes, partitions_rebuilt=count)
    if plan.action is Action.BUILT:
        return replace(result, action=Action.BUILT)
    if outcome is None or count == 0:
        return result
    return replace(result, action=Action.REFRESHED, partitions=in_order(outcome.replaced, key_types) if count else [])
