"""A table's partitions as a publish leaves them. Of very many, only those that it touches are listed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from strata_adapters.changes.fingerprints import list_partitions, partition_groups, row_hash
from strata_adapters.changes.row_changes import RowChange
from strata_adapters.execution.job import Job
from strata_adapters.execution.materializations.base import NotExact
from strata_adapters.execution.scope import Scope, label_sql
from strata_adapters.partitioning import Partition, SliceSet, partitions_in
from strata_adapters.planning.reasons import Action
from strata_adapters.planning.removal import are_renamed, may_lose_partitions
from strata_adapters.receipts import MOST_LISTED, Ledger, PartitionRecord, Tally
from strata_adapters.tables import Column
from strata_adapters.warehouse import Staged, Warehouse


@dataclass(frozen=True)
class Outcome:
    """`replaced` are the partitions that are written or removed, if they were listed. `count` is their number."""

    ledger: Ledger
    replaced: set[Partition]
    count: int
    removed: int


class PartitionRecords:
    """The rows of a partition are hashed over the `hashed` columns, if there are any."""

    def __init__(self, warehouse: Warehouse, job: Job, staged: Staged, hashed: Sequence[Column], version: str) -> None:
        assert job.detection.ledger is not None
        self._before = job.detection.ledger
        self._warehouse = warehouse
        self._dialect = dialect = warehouse.dialect
        self._job = job
        self._stage, self._target = dialect.relation(staged.relation), dialect.relation(staged.target)
        self._columns = staged.columns
        self._terms = job.bound.partition_terms
        self._hashed = hashed
        self._version = version
        self._guards = not job.plan.is_batch and may_lose_partitions(job.facts)
        self._renamed = are_renamed(job.model, job.facts, job.bound.key_types)

    def after(self, scope: Scope) -> Outcome:
        if self._before.unlisted.partitions and self._job.plan.action is Action.BUILT:
            return self._rebuilt()
        ledger = self._with_touched(scope) if self._before.unlisted.partitions else self._before
        before, frozen = ledger.partitions, self._job.plan.frozen
        if scope.change:
            groups = partition_groups(self._dialect, self._terms)
            added = scope.change.fingerprints(self._warehouse, groups, self._hashed)
            records = {at: self._with(before.get(at), sums) for at, sums in added.items()}
            new, replaced = {at: record for at, record in records.items() if record.rows}, set(added)
        else:
            new = self._listed_stage()
            replaced = {*before, *new} if scope.slices is None else set()
        if scope.slices is not None:
            if not all(map(SliceSet(scope.slices).overlaps, new)):
                raise NotExact("the warehouse finds differently spelt values of the key equal")
            replaced = {*new, *(at for at in partitions_in(scope.slices, before) if not (frozen and frozen.holds(at)))}
        after = {at: record for at, record in before.items() if at not in replaced} | new
        removed = len(before) - len(after) if self._renamed else len(replaced & before.keys() - after.keys())
        return Outcome(replace(ledger, partitions=after), replaced, len(replaced), removed if self._guards else 0)

    def _rebuilt(self) -> Outcome:
        """The warehouse does the counting."""
        facts, before = self._job.facts, self._before.tally.partitions
        new = self._tally(self._stage, self._hashed)
        either = max(before, new.partitions)
        # Where the old partitions cannot be named as the new ones are, only their number tells.
        is_foreign = facts.target_change and not facts.is_edited
        if facts.receipt and facts.receipt.columns == self._columns and not (self._renamed or is_foreign):
            keys = ", ".join(f"{term.sql} AS k{at}" for at, term in enumerate(self._terms))
            both = " UNION ALL ".join(f"SELECT {keys} FROM {table}" for table in (self._stage, self._target))
            either = self._tally(f"({both})", (), is_of_keys=True).partitions
        listed, unlisted = ({}, new) if new.partitions > MOST_LISTED else (self._listed_stage(), Tally())
        ledger = replace(self._before, partitions=listed, unlisted=unlisted)
        return Outcome(ledger, set(), either, either - new.partitions if self._guards else 0)

    def _with_touched(self, scope: Scope) -> Ledger:
        where = self._touched_by(scope.change) if scope.change else scope.where or "1 = 1"
        table, old = f"(SELECT * FROM {self._target} WHERE {where})", self._job.facts.receipt
        assert old is not None
        hashed = old.columns if self._hashed else ()
        return self._before.listing(list_partitions(self._warehouse, table, self._terms, hashed, old.version))

    def _touched_by(self, change: RowChange) -> str:
        label = label_sql(self._dialect, self._terms)
        return f"{label} IN (SELECT {label} FROM {change.table} AS strata_c)" if change.rows else "1 = 0"

    def _listed_stage(self) -> dict[Partition, PartitionRecord]:
        return list_partitions(self._warehouse, self._stage, self._terms, self._hashed, self._version)

    def _tally(self, table: str, hashed: Sequence[Column], *, is_of_keys: bool = False) -> Tally:
        terms = [replace(term, sql=f"k{at}") if is_of_keys else term for at, term in enumerate(self._terms)]
        groups = {f"g{at}": term.sql for at, term in enumerate(partition_groups(self._dialect, terms))}
        values = ", ".join(f"{sql} AS {name}" for name, sql in groups.items())
        rows = f"SELECT {values}, {row_hash(self._dialect, hashed)} AS h FROM {table} AS strata_i"
        each = f"SELECT COUNT(*) AS n, SUM(h) AS h FROM ({rows}) AS strata_q GROUP BY {', '.join(groups)}"
        [sums] = self._warehouse.execute(f"SELECT COUNT(*) AS p, SUM(n) AS r, SUM(h) AS t FROM ({each}) AS strata_g")
        return Tally(*(int(value or 0) for value in sums))

    def _with(self, old: PartitionRecord | None, added: tuple[int, int]) -> PartitionRecord:
        rows, hashes = (old.rows, old.hashes) if old else (0, 0)
        return PartitionRecord(rows + added[0], self._version, str(hashes + added[1]) if self._hashed else None)
