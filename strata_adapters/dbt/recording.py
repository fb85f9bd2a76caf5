"""Writes the receipt of a node that dbt has just built."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace

from strata_adapters.changes.detection import moved_since
from strata_adapters.errors import ModelError
from strata_adapters.execution.job import Job
from strata_adapters.execution.key_sets import KeyWork
from strata_adapters.execution.partition_records import PartitionRecords
from strata_adapters.execution.refresh import NotLogged, Refresher
from strata_adapters.execution.scope import Scope
from strata_adapters.partitioning import everything
from strata_adapters.planning.by_key import cost_after
from strata_adapters.planning.judgement import changed_aspects
from strata_adapters.receipts import Ledger, Receipt
from strata_adapters.state.scratch import Scratch
from strata_adapters.tables import Relation, TableInfo
from strata_adapters.warehouse import Staged

#: In the definition of an incremental model that was last built from scratch.
FIRST_BRANCH = "from scratch"


@dataclass(frozen=True)
class Built:
    """`job` has the inputs as they were before. `old_rows` is a copy of the table from then, if readers follow it."""

    job: Job
    seconds: float = 0.0
    old_rows: Relation | None = None
    settles: bool = False
    #: For a view, a digest of each input's columns.
    shapes: Mapping[str, str | None] = field(default_factory=dict)


class Recorder(Refresher):
    def record_table(self, built: Built) -> Receipt:
        job, warehouse = built.job, self._warehouse
        with warehouse.transaction() if warehouse.transactional_ddl else nullcontext():
            table = self._table(job)
            columns = warehouse.describe(f"SELECT * FROM {warehouse.dialect.relation(job.model.relation)}")
            rows = Staged(job.model.relation, job.model.relation, columns)
            seal = warehouse.seals([rows.target]).get(rows.target)
            version = os.urandom(8).hex()
            ledger = PartitionRecords(warehouse, job, rows, columns, version).after(Scope()).ledger
        ledger = self._settled(job, ledger)
        receipt = self._receipting.refreshed(job, version, columns, ledger, 0)
        rows_read = sum(record.total[0] for record in ledger.inputs.values())
        old = None if job.facts.target_change or not job.facts.table else job.facts.receipt
        is_same = old and (old.content, old.columns) == (receipt.content, columns)
        receipt = replace(
            receipt,
            identity=table.identity,
            marker=table.marker,
            seal=None if seal is None else str(seal),
            cost=cost_after(receipt.cost, job.plan, rows_read, built.seconds),
            is_settling=built.settles and not is_same,
        )
        if built.settles and (job.facts.table is None or self._policy.full_refresh):
            receipt = replace(receipt, definition={**receipt.definition, FIRST_BRANCH: "yes"})
        if old and is_same and "partition_by" not in changed_aspects(job.model, old):
            receipt = replace(receipt, version=old.version)  # so the models below have nothing to look at
        elif built.old_rows:
            with suppress(NotLogged), Scratch.open(warehouse, built.old_rows) as scratch:
                self._log(job, replace(rows, target=built.old_rows), Scope(), receipt, KeyWork(warehouse, scratch))
        self._store(job, receipt, ledger)
        self._following.index(job)
        return receipt

    def record_view(self, built: Built) -> Receipt:
        job, table = built.job, self._table(built.job)
        receipt = Receipt(
            job.model.definition,
            built_at=self._policy.now,
            checked_at=self._policy.now,
            version=os.urandom(8).hex(),
            identity=table.identity,
            columns=table.columns,
            inputs=built.shapes,
            volatile=job.model.query.volatile,
            is_view=table.is_view,
            project=self._receipting.project,
            uses=job.model.uses,
        )
        return self._store(job, receipt, Ledger())

    def record_test(self, built: Built) -> Receipt:
        assert built.job.detection.ledger is not None
        ledger = self._settled(built.job, built.job.detection.ledger)
        return self._store(built.job, self._receipting.refreshed(built.job, os.urandom(8).hex(), (), ledger, 0), ledger)

    def _settled(self, job: Job, ledger: Ledger) -> Ledger:
        """dbt read the inputs as they were at that moment, so one that has moved leaves the node stale."""
        whole = everything(len(job.model.partition_by))
        return replace(ledger, unsettled=whole if moved_since(job.bound, job.detection, whole) else frozenset())

    def _table(self, job: Job) -> TableInfo:
        if table := self._warehouse.tables([job.model.relation]).get(job.model.relation):
            return table
        raise ModelError(f"dbt built it, but there is no table {job.model.relation}")

    def _store(self, job: Job, receipt: Receipt, ledger: Ledger) -> Receipt:
        self._state.prepare()
        self._state.write(job.model.relation, receipt, ledger)
        self._inventory.record(job.model, receipt, ledger)
        return receipt
