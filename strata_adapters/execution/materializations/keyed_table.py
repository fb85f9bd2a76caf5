"""A table that equals its SQL, refreshed by replacing the rows of the keys that a change reaches."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

from strata_adapters.changes.row_changes import RowChange
from strata_adapters.errors import Conflict, WarehouseError
from strata_adapters.execution.key_sets import KeySet, KeyWork, NotByKey
from strata_adapters.execution.materializations.base import Staging
from strata_adapters.execution.materializations.table import Table
from strata_adapters.execution.narrowing import keys_reached, narrowed
from strata_adapters.execution.results import KeysReplaced
from strata_adapters.execution.scope import Scope
from strata_adapters.execution.summing import summed
from strata_adapters.planning.by_key import is_too_wide
from strata_adapters.tables import DataType


class KeyedTable(Table):
    def stage(self) -> Staging:
        if not self._job.plan.by_key:
            return super().stage()
        changes = {name: change for name, change in self._job.detection.trail.changes.items() if change}
        try:
            return self._add_up(changes) or self._recompute(changes)
        except Conflict:
            raise
        except WarehouseError as error:
            # Rows of other keys see only part of their inputs, and may divide by zero. A true mistake shows again.
            raise NotByKey(f"the warehouse refused it ({error.message.splitlines()[0]})") from None

    def _recompute(self, changes: Mapping[str, RowChange]) -> Staging:
        grain, receipt = self._bound.grain, self._job.facts.receipt
        if any(map(grain.why_broadcast, changes)):
            raise NotByKey("the change leaves open whether a sum is 0 or NULL")
        keys = keys_reached(self._work, grain, self._types(grain.columns), self._tables, changes)
        if keys is None:
            return Staging(None)
        where = self._within(keys, grain.columns)
        old, count = self._work.kept(f"SELECT * FROM {self._target} WHERE {where}")
        if receipt and is_too_wide(count, receipt.rows, self._policy):
            raise NotByKey(f"the change reaches {count:,} of its {receipt.rows:,} rows")
        select = self._bound.select_each(narrowed(self._work, grain, self._tables, keys))
        return self._replace(grain.columns, self._result(select, where), old)

    def _add_up(self, changes: Mapping[str, RowChange]) -> Staging | None:
        grain, (name, change) = self._bound.grain, next(iter(changes.items()))
        if grain.sums is None or len(changes) > 1 or not grain.adds_up(name):
            return None
        columns = grain.sums.keys
        came, went = (
            self._result(self._bound.select({**self._tables, name: change.of_weight(weight)}), self._thawed)
            for weight in (1, -1)
        )
        groups = self._work.key_set([(self._quoted(columns), each) for each in (came, went)], self._types(columns))
        old, _ = self._work.kept(f"SELECT * FROM {self._target} WHERE {self._within(groups, columns)}")
        new = summed(self._warehouse, self._work, grain.sums, self._bound.columns, old, came, went)
        return None if new is None else self._replace(columns, new, old)

    def _replace(self, columns: Sequence[str], new: str, old: str) -> Staging:
        """Only the keys whose rows came out different are written."""
        change = self._work.change(new, old, self._bound.columns)
        if not change.rows:
            return Staging(None)
        keys = self._work.key_set([(self._quoted(columns), change.table)], self._types(columns))
        where = self._within(keys, columns)
        self._fill_stage(f"SELECT * FROM {new} AS strata_q WHERE {where}")
        return Staging(Scope(where, keys=KeysReplaced(tuple(columns), keys.count), change=change))

    def _result(self, select: str, where: str) -> str:
        table = self._dialect.relation(self._scratch.table(f"SELECT * FROM (\n{select}\n) AS strata_q WHERE {where}"))
        if (
            self._job.facts.receipt
            and self._warehouse.describe(f"SELECT * FROM {table}") != self._job.facts.receipt.columns
        ):
            raise NotByKey("the result's columns are no longer the table's")
        return table

    def _within(self, keys: KeySet, columns: Sequence[str]) -> str:
        return f"{keys.holds(self._quoted(columns))} AND {self._thawed}"

    def _quoted(self, columns: Sequence[str]) -> list[str]:
        return list(map(self._dialect.quote, columns))

    def _types(self, columns: Sequence[str]) -> list[DataType]:
        types = {column.name: column.type for column in self._bound.columns}
        return [types[name] for name in columns]

    @cached_property
    def _thawed(self) -> str:
        frozen = self._job.plan.frozen
        return self._conditions.not_frozen(self._bound.partition_terms, frozen) if frozen else "1 = 1"

    @cached_property
    def _tables(self) -> dict[str, str]:
        """A mirror holds the very state that the change leads to, however busy its source is."""
        mirrors = self._job.detection.trail.mirrors
        return {name: mirrors.get(name) or rows.table() for name, rows in self._bound.inputs.items()}

    @cached_property
    def _target(self) -> str:
        return self._dialect.relation(self._model.relation)

    @cached_property
    def _work(self) -> KeyWork:
        return KeyWork(self._warehouse, self._scratch)
