"""Carries out a plan: stages the rows, checks them, and publishes them with their receipt."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace

from strata_adapters.changes.detection import Partitions, moved_since
from strata_adapters.changes.fingerprints import list_partitions
from strata_adapters.changes.inventory import Inventory
from strata_adapters.drivers import retrying
from strata_adapters.errors import Conflict
from strata_adapters.execution.checks import Checker, with_checks
from strata_adapters.execution.constraints import check_rows
from strata_adapters.execution.job import Job
from strata_adapters.execution.materializations import materialization_of
from strata_adapters.execution.materializations.base import NotExact, Staging
from strata_adapters.execution.receipting import Receipting
from strata_adapters.execution.results import CheckResult, ModelResult
from strata_adapters.execution.scope import Conditions, Scope
from strata_adapters.execution.scratch import Scratch
from strata_adapters.execution.unfreezing import refuse_loss
from strata_adapters.partitioning import Partition, Slice, SliceSet, everything, in_order
from strata_adapters.planning.decision import instead_of_partial
from strata_adapters.planning.judgement import changed_aspects, is_unchecked
from strata_adapters.planning.policy import Policy
from strata_adapters.planning.reasons import Action
from strata_adapters.planning.removal import count_removed, removal_refusal
from strata_adapters.project.contracts import check_clause_columns
from strata_adapters.receipts import Ledger, Receipt
from strata_adapters.state.interface import Publication, State
from strata_adapters.tables import Relation
from strata_adapters.warehouse import About, Staged, Warehouse


class Refresher:
    def __init__(
        self, warehouse: Warehouse, state: State, inventory: Inventory, policy: Policy, receipting: Receipting
    ) -> None:
        self._warehouse = warehouse
        self._state = state
        self._inventory = inventory
        self._policy = policy
        self._receipting = receipting

    def refresh(self, job: Job, checker: Checker, about: About) -> ModelResult:
        try:
            return self._retried(job, checker, about)
        except NotExact as cause:
            whole = instead_of_partial(job.model, job.plan, str(cause), self._policy)
            if whole.refusal:
                raise whole.refusal from None
            return self._retried(replace(job, plan=whole), checker, about)

    def _retried(self, job: Job, checker: Checker, about: About) -> ModelResult:
        undoable = self._warehouse.transactional_ddl
        return retrying(lambda: self._once(job, checker, about), lambda error: undoable and isinstance(error, Conflict))

    def _once(self, job: Job, checker: Checker, about: About) -> ModelResult:
        model, warehouse, kind = job.model, self._warehouse, materialization_of(job.model)[0]
        # Asking the warehouse can fail, which must not happen inside the transaction.
        _ = job.bound.partition_keys, job.bound.volatile
        self._state.prepare(None if job.facts.table else model.relation.schema)
        with Scratch.open(warehouse, model.relation) as scratch:
            conditions = Conditions(warehouse, scratch)
            materialization = kind(job, warehouse, self._state, self._policy, scratch, conditions)
            staging = materialization.stage()
            if staging.scope is None:
                receipt, ledger, checks = self._note_unchanged(job, staging, checker)
                replaced = None
            else:
                where = staging.scope.where if job.facts.table else None
                staged = self._describe(job, scratch.stage, staging.scope, about)
                checks = self._check(job, staged, where, checker, conditions)
                version = os.urandom(8).hex()
                partitions, replaced = self._partitions_after(job, staged, version)
                refuse_loss(warehouse, self._policy, conditions, job, staged, where)
                ledger = _ledger(job, staging, partitions)
                receipt = self._receipting.refreshed(job, version, staged.columns, ledger, staging.late_rows)
                publication = Publication(staged, where, staging.state_rows, receipt, ledger, job.facts.receipt)
                receipt = materialization.publish(publication)
        self._inventory.record(model, receipt, ledger)
        return with_checks(_result(job, ledger, replaced), checks)

    def _note_unchanged(
        self, job: Job, staging: Staging, checker: Checker
    ) -> tuple[Receipt, Ledger, Sequence[CheckResult]]:
        old, table = job.facts.receipt, job.facts.table
        assert old is not None and table is not None
        checks = checker.check_table(old) if is_unchecked(job.model, job.facts) else ()
        ledger = _ledger(job, staging, _partitions_before(job))
        receipt = self._receipting.refreshed(job, old.version, old.columns, ledger, staging.late_rows)
        receipt = replace(receipt, built_at=old.built_at, marker=table.marker)
        self._state.write(job.model.relation, receipt, ledger)
        return receipt, ledger, checks

    def _describe(self, job: Job, stage: Relation, scope: Scope, about: About) -> Staged:
        model, old, table = job.model, job.facts.receipt, job.facts.table
        columns = self._warehouse.describe(f"SELECT * FROM {self._warehouse.dialect.relation(stage)}")
        check_clause_columns(model, columns)
        if scope.where and table and old and columns != old.columns:
            raise NotExact("the result's columns are no longer the table's")
        ours = old if old and table and old.identity == table.identity and not table.is_view else None
        same_keys = ours is not None and "partition_by" not in changed_aspects(model, ours)
        return Staged(stage, model.relation, columns, job.bound.partition_keys, table, same_keys, scope.slices, about)

    def _check(
        self, job: Job, staged: Staged, where: str | None, checker: Checker, conditions: Conditions
    ) -> Sequence[CheckResult]:
        stage, target = (self._warehouse.dialect.relation(each) for each in (staged.relation, staged.target))
        # The rows of later batches are on their way out, so they clash with nothing.
        later = [conditions.within(job.bound.partition_terms, job.plan.later)] if where and job.plan.later else []
        kept = where and f"SELECT * FROM {target} WHERE CASE WHEN {' OR '.join([where, *later])} THEN 0 ELSE 1 END = 1"
        check_rows(self._warehouse, job.model, staged.columns, stage, kept)
        return checker.check(staged.columns, stage, kept, all_rows=is_unchecked(job.model, job.facts))

    def _partitions_after(self, job: Job, staged: Staged, version: str) -> tuple[Partitions, set[Partition]]:
        """The table's partitions as they will be, and those that are written or removed."""
        stage, frozen = self._warehouse.dialect.relation(staged.relation), job.plan.frozen
        hashed = () if self._state.is_on_tables else staged.columns
        before, new = (
            _partitions_before(job),
            list_partitions(self._warehouse, stage, job.bound.partition_terms, hashed, version),
        )
        replaced = {*before, *new}
        if staged.slices is not None:
            wanted = SliceSet(staged.slices)
            if not all(map(wanted.overlaps, new)):
                raise NotExact("the warehouse finds differently spelt values of the key equal")
            replaced = {*new, *(at for at in before if wanted.overlaps(at) and not (frozen and frozen.holds(at)))}
        after = {at: record for at, record in before.items() if at not in replaced} | new
        removed = 0 if job.plan.is_batch else count_removed(job.model, job.facts, job.bound.key_types, before, after)
        if refusal := removal_refusal(job.model, before, removed, self._policy):
            raise refusal
        return after, replaced


def _partitions_before(job: Job) -> Partitions:
    assert job.detection.ledger is not None
    return job.detection.ledger.partitions


def _ledger(job: Job, staging: Staging, partitions: Partitions) -> Ledger:
    """It lists what is left to do: by plan, or because an input moved between being fingerprinted and being read."""
    plan, whole = job.plan, everything(len(job.model.partition_by))
    assert job.detection.ledger is not None
    read = (not job.facts.traits.accumulates and staging.scope and staging.scope.slices) or whole
    unsettled = plan.left | plan.later | plan.doubtful | moved_since(job.bound, job.detection, read, staging.filters)
    owed = plan.later | plan.left if plan.takes_frozen else frozenset[Slice]()
    return Ledger(partitions, job.detection.ledger.inputs, unsettled, owed)


def _result(job: Job, ledger: Ledger, replaced: set[Partition] | None) -> ModelResult:
    plan, key_types, notes = job.plan, job.bound.key_types, job.plan.notes
    if ledger.unsettled != plan.left | plan.later:
        notes += ("an input changed while it was being read, so the model is still stale",)
    count = len(replaced or ()) if key_types else None
    result = ModelResult(job.model.name, Action.VERIFIED, plan.reasons, notes=notes, partitions_rebuilt=count)
    if plan.action is Action.BUILT:
        return replace(result, action=Action.BUILT)
    if replaced is None or (key_types and not replaced):
        return result
    return replace(result, action=Action.REFRESHED, partitions=in_order(replaced, key_types) if key_types else [])
