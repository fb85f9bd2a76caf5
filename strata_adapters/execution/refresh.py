"""One refresh: stage the rows, check them, and publish them with their receipt."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace

from strata_adapters.changes.detection import moved_since
from strata_adapters.changes.fingerprints import list_partitions
from strata_adapters.errors import Conflict, WarehouseError
from strata_adapters.execution.assessment import Assessment
from strata_adapters.execution.checks import Checker, is_unchecked, with_checks
from strata_adapters.execution.contracts import check_clause_columns, check_rows
from strata_adapters.execution.deletions import Deletions
from strata_adapters.execution.drafts import Draft, draft_slices, draft_whole
from strata_adapters.execution.merging import Merge
from strata_adapters.execution.results import CheckResult, ModelResult
from strata_adapters.execution.unfreezing import refuse_loss
from strata_adapters.execution.workbench import Workbench
from strata_adapters.partitioning import Partition, PartitionKey, Slice, SliceSet, everything, in_order
from strata_adapters.planning.decision import removal_refusal
from strata_adapters.planning.freezing import kept_before
from strata_adapters.planning.judgement import changed_aspects
from strata_adapters.planning.reasons import Action
from strata_adapters.receipts import Ledger, PartitionRecord, Receipt
from strata_adapters.tables import Column
from strata_adapters.warehouse import Staged

Partitions = Mapping[Partition, PartitionRecord]


class NotExact(Exception):
    """The staged slices turned out not to fit the table, so it has to be rebuilt whole."""


class Refresh:
    def __init__(self, assessment: Assessment) -> None:
        assert assessment.survey.ledger is not None
        self._assessment = assessment
        self._surveyed = assessment.survey.ledger
        self._step = assessment.step
        self._facts = assessment.facts
        self._blueprint = assessment.blueprint
        self._model = self._blueprint.model
        self._context = self._blueprint.context
        self._warehouse = self._context.warehouse
        self._version = os.urandom(8).hex()
        self._checker = Checker(self._context, self._model)
        self._checks: tuple[CheckResult, ...] = ()
        self._deletions = Deletions(self._context, self._model, self._facts)

    def run(self) -> ModelResult:
        # Asking the warehouse can fail, which must not happen inside the transaction.
        keys, volatile = self._blueprint.keys, self._blueprint.volatile
        self._context.prepare_to_write()
        with Workbench.open(self._warehouse, self._model.relation) as bench:
            draft = self._draft(bench)
            if draft.select is None:
                receipt, ledger = self._unchanged(draft, volatile)
                self._context.store.write(self._model.relation, receipt, ledger)
                replaced: set[Partition] = set()
            else:
                self._stage(bench, draft.select, keys, is_partial=draft.slices is not None)
                receipt, ledger, replaced = self._check_and_publish(bench, draft, volatile)
        self._deletions.drop_outdated(receipt.deletions)
        self._context.record(self._model, receipt, ledger)

        notes = self._step.notes
        if ledger.unsettled != self._step.left | self._step.later:
            notes += ("an input changed while it was being read, so the model is still stale",)
        result = ModelResult(self._model.name, Action.VERIFIED, self._step.reasons, notes=notes)
        result = replace(with_checks(result, self._checks), partitions_rebuilt=len(replaced) if keys else None)
        if self._step.action is Action.BUILT:
            return replace(result, action=Action.BUILT)
        if draft.select is None or (keys and not replaced):
            return result
        partitions = in_order(replaced, receipt.key_types) if keys else []
        return replace(result, action=Action.REFRESHED, partitions=partitions)

    def _stage(self, bench: Workbench, select: str, keys: Sequence[PartitionKey], *, is_partial: bool) -> None:
        try:
            self._warehouse.create_table(bench.stage, select, keys)
        except WarehouseError as error:
            # The days at the rim of what is read have only part of their windows, and may divide by zero.
            if is_partial and not isinstance(error, Conflict) and any(e.reach for e in self._blueprint.edges.values()):
                raise NotExact(f"it failed on a range of days ({error.message.splitlines()[0]})") from None
            raise

    def _draft(self, bench: Workbench) -> Draft:
        if self._model.declared.merge:
            return Merge(self._assessment, bench, self._deletions).draft()
        if self._step.slices is None:
            return draft_whole(self._assessment, bench)
        return draft_slices(self._assessment, bench, self._step.slices)

    def _unchanged(self, draft: Draft, volatile: str | None) -> tuple[Receipt, Ledger]:
        old, table = self._facts.receipt, self._facts.table
        assert old is not None and table is not None
        self._checks = self._checker.check_table(old) if is_unchecked(self._model, self._facts) else ()
        ledger = replace(self._surveyed, unsettled=self._unsettled(draft))
        receipt = self._receipt(old.columns, ledger, draft, volatile)
        return replace(receipt, version=old.version, built_at=old.built_at, marker=table.marker), ledger

    def _check_and_publish(
        self, bench: Workbench, draft: Draft, volatile: str | None
    ) -> tuple[Receipt, Ledger, set[Partition]]:
        dialect, model, table = self._context.dialect, self._model, self._facts.table
        stage = dialect.relation(bench.stage)
        columns = self._warehouse.describe(f"SELECT * FROM {stage}")
        check_clause_columns(model, columns)
        where = draft.where if table else None
        if where and self._facts.receipt and columns != self._facts.receipt.columns:
            raise NotExact("the result's columns are no longer the table's")
        target = dialect.relation(model.relation)
        # The rows of later batches are on their way out, so they clash with nothing.
        later = [bench.condition(self._blueprint.terms, self._step.later)] if where and self._step.later else []
        kept = where and f"SELECT * FROM {target} WHERE CASE WHEN {' OR '.join([where, *later])} THEN 0 ELSE 1 END = 1"
        check_rows(self._warehouse, model, columns, stage, kept)
        self._checks = self._checker.check(columns, stage, kept, all_rows=is_unchecked(model, self._facts))

        hashed = () if self._context.store.is_on_tables else columns
        staged = list_partitions(self._warehouse, stage, self._blueprint.terms, hashed, self._version)
        before = self._surveyed.partitions
        replaced = self._replaced(draft, staged)
        removed = 0 if self._step.is_batch else self._removed(replaced, staged)
        if refusal := removal_refusal(model, before, removed, self._context.policy):
            raise refusal
        refuse_loss(self._assessment, bench, columns, where)
        partitions = {at: record for at, record in before.items() if at not in replaced} | staged
        owed = self._step.later | self._step.left if self._step.takes_frozen else frozenset()
        ledger = Ledger(partitions, self._surveyed.inputs, self._unsettled(draft), owed)
        receipt = self._receipt(columns, ledger, draft, volatile)
        receipt = replace(receipt, deletions=draft.remember()) if draft.remember else receipt
        old = self._facts.receipt
        ours = old if old and table and old.identity == table.identity and not table.is_view else None
        same_keys = ours is not None and "partition_by" not in changed_aspects(model, ours)
        keys, about = self._blueprint.keys, self._context.about(model)
        rows = Staged(bench.stage, model.relation, columns, keys, table, same_keys, draft.slices, about)
        return self._publish(rows, where, receipt, ledger), ledger, replaced

    def _removed(self, replaced: set[Partition], staged: Partitions) -> int:
        """Under another key type or zone the same partitions have other names, so only their number tells."""
        old = self._facts.receipt
        if old and "merge" in old.definition and self._model.declared.merge:
            return 0  # a merge removes rows only when told to
        retyped = old and [each.kind for each in old.key_types] != [key.type.kind for key in self._blueprint.keys]
        if old and (retyped or "timezone" in changed_aspects(self._model, old)):
            return len(self._surveyed.partitions) - len(staged)
        return len(replaced - staged.keys())

    def _replaced(self, draft: Draft, staged: Partitions) -> set[Partition]:
        """The partitions that the draft writes or removes."""
        before, frost = self._surveyed.partitions, self._step.frost
        if draft.slices is None:
            return {*before, *staged}
        wanted = SliceSet(draft.slices)
        if not all(map(wanted.overlaps, staged)):
            raise NotExact("the warehouse finds differently spelt values of the key equal")
        return {*staged, *(at for at in before if wanted.overlaps(at) and not (frost and frost.holds(at)))}

    def _unsettled(self, draft: Draft) -> frozenset[Slice]:
        """What is left to do: by plan, or because an input moved between being fingerprinted and being read."""
        whole = everything(len(self._model.keys))
        rebuilt = whole if self._model.declared.merge else draft.slices or whole
        planned = self._step.left | self._step.later | self._step.doubtful
        return planned | moved_since(self._blueprint, self._surveyed, rebuilt, draft.filters)

    def _receipt(self, columns: Sequence[Column], ledger: Ledger, draft: Draft, volatile: str | None) -> Receipt:
        policy, old = self._context.policy, self._facts.receipt if self._facts.table else None
        # A backfill under a new definition leaves the rest of the table under the old one.
        unfinished = old if self._step.left else None
        on_tables, sealed = self._context.store.is_on_tables, kept_before(self._model, self._facts.history, policy)
        return Receipt(
            definition=unfinished.definition if unfinished else self._model.definition,
            uses=unfinished.uses if unfinished else self._model.uses,
            project=self._context.graph.project,
            content=None if on_tables else ledger.content(self._warehouse.hash_version),
            kept_before=sealed or (unfinished.kept_before if unfinished else None),
            deletions=self._deletions.mark if self._step.merges else None,
            check_inputs=self._facts.check_inputs,
            built_at=policy.now,
            checked_at=old.checked_at if old and policy.backfill else policy.now,
            version=self._version,
            identity=self._facts.table.identity if self._facts.table else None,
            rows=sum(record.rows for record in ledger.partitions.values()),
            columns=tuple(columns),
            key_types=tuple(key.type for key in self._blueprint.keys),
            inputs=self._blueprint.versions,
            volatile=volatile,
            today=policy.today,
            frozen_before=self._step.frost.edge if self._step.frost else None,
            late_rows=draft.late_rows,
            unsettled=bool(ledger.unsettled),
            checks=self._model.checks_digest,
        )

    def _publish(self, rows: Staged, where: str | None, receipt: Receipt, ledger: Ledger) -> Receipt:
        warehouse, store = self._warehouse, self._context.store
        warehouse.confirm_lock()
        together = where is not None and warehouse.transactional_dml and not warehouse.transactional_ddl
        if not warehouse.transactional_ddl and not together:
            old = self._facts.receipt or Receipt(receipt.definition, receipt.built_at, receipt.checked_at)
            old = replace(old, intent=True, project=receipt.project, deletions=self._deletions.mark)
            intended = receipt.content if receipt.deletions != old.deletions else None
            store.write(rows.target, replace(old, intended_content=intended, intended_deletions=receipt.deletions))
        with warehouse.transaction() if together else nullcontext():
            if where is None:
                receipt = replace(receipt, identity=warehouse.replace_table(rows))
            else:
                warehouse.replace_rows(rows, where)
            if not warehouse.transactional_ddl and not together:
                receipt = self._with_marker(receipt)
            store.write(rows.target, receipt, ledger)
        if together and (marked := self._with_marker(receipt)).marker:
            store.write(rows.target, receipt := marked)
        return receipt

    def _with_marker(self, receipt: Receipt) -> Receipt:
        """While the warehouse's marker stays as it is just after the publish, the table need not be read for edits."""
        table = self._warehouse.tables([self._model.relation]).get(self._model.relation)
        return replace(receipt, marker=table.marker if table else None)
