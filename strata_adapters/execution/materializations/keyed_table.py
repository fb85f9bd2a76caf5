"""A table that equals its SQL, refreshed by replacing the rows of the keys that a change reaches."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from strata_adapters.analysis.grain import HiddenSums, Sums
from strata_adapters.changes.row_changes import RowChange
from strata_adapters.execution.key_files import files_holding
from strata_adapters.execution.key_sets import KeySet, KeyWork, NotByKey
from strata_adapters.execution.materializations.base import Staging
from strata_adapters.execution.materializations.table import Table
from strata_adapters.execution.narrowing import (
    PresentTables,
    giving_up_on_errors,
    keys_reached,
    known_changes,
    narrowed,
)
from strata_adapters.execution.results import KeysReplaced
from strata_adapters.execution.scope import Scope
from strata_adapters.execution.summing import delta_terms, summed
from strata_adapters.planning.by_key import has_large_groups, is_too_wide
from strata_adapters.state.state_tables import StateRows
from strata_adapters.warehouse import TableFiles

_SUMS = "sums"


class KeyedTable(Table):
    def stage(self) -> Staging:
        if not self._job.plan.by_key:
            return super().stage()
        with giving_up_on_errors():
            changes = known_changes(self._job)
            return self._add_up(changes) or self._recompute(changes)

    def _recompute(self, changes: Mapping[str, RowChange]) -> Staging:
        grain, receipt = self._bound.grain, self._job.facts.receipt
        if any(map(grain.why_broadcast, changes)):
            raise NotByKey("its sums cannot be told from this change alone")
        keys = keys_reached(self._work, grain, self._bound.types_of(grain.columns), self._tables, changes)
        if keys is None:
            return Staging(None)
        where = self._within(keys, grain.columns)
        old, count = self._work.kept(self._old_rows(keys, grain.columns))
        if receipt and is_too_wide(count, receipt.rows, self._policy):
            raise NotByKey(f"the change reaches {count:,} of its {receipt.rows:,} rows")
        select = self._bound.select_each(narrowed(self._work, grain, self._tables, keys))
        return self._replace(grain.columns, self._result(select, where), old)

    def _add_up(self, changes: Mapping[str, RowChange]) -> Staging | None:
        grain, receipt = self._bound.grain, self._job.facts.receipt
        if grain.sums is None or receipt is None or not grain.adds_up(*changes):
            return None
        changed = {at: change for name, change in changes.items() for at in grain.occurrences(name)}
        terms = list(delta_terms(len(grain.inputs), lambda at: self._tables.whole(grain.inputs[at]), changed))
        is_simple = len(terms) == 2 and not grain.sums.hidden
        if not (is_simple or has_large_groups(receipt, self._policy) or any(map(grain.why_broadcast, changes))):
            return None
        if grain.sums.hidden:
            return self._add_to_hidden(grain.sums, grain.sums.hidden, terms)
        parts = [(sign, self._result(self._bound.select_each(each), self._thawed)) for sign, each in terms]
        old, _ = self._work.kept(self._old_rows(self._groups(grain.sums, parts), grain.sums.keys))
        new = summed(self._warehouse, self._work, grain.sums, self._bound.columns, [(1, old), *parts])
        return None if new is None else self._replace(grain.sums.keys, new, old)

    def _add_to_hidden(
        self, sums: Sums, hidden: HiddenSums, terms: Sequence[tuple[int, Sequence[str]]]
    ) -> Staging | None:
        """The hidden sums are a state table. It goes when the model is built any other way, and is then made anew."""
        receipt, names = self._job.facts.receipt, ", ".join([*self._quoted(sums.keys), *sums.counts])
        if self._state.is_on_tables or self._job.plan.frozen or self._model.query.reads_today:
            return None

        def over(each: Sequence[str]) -> str:
            sql = self._bound.with_tables(hidden.sql, {str(number): table for number, table in enumerate(each)})
            return self._work.kept(f"SELECT {names} FROM (\n{sql}\n) AS strata_q")[0]

        if receipt and _SUMS in receipt.state_tables:
            parts = [(sign, over(each)) for sign, each in terms]
            before = f"({self._state.state_tables(self._model.relation, receipt).select(_SUMS, names)})"
            columns = self._warehouse.describe(f"SELECT * FROM {parts[0][1]}")
            after = summed(self._warehouse, self._work, sums, columns, [(1, before), *parts])
            where = self._within(self._groups(sums, parts), sums.keys)
        else:
            after, where = over(list(map(self._tables.whole, self._bound.grain.inputs))), "1 = 1"
        outputs = ", ".join(
            f"{self._dialect.cast(made, column.type)} AS {self._dialect.quote(column.name)}"
            for made, column in zip(hidden.outputs, self._bound.columns, strict=True)
        )
        new = self._result(f"SELECT {outputs} FROM {after} AS strata_s WHERE {where}", "1 = 1")
        staging = self._replace(sums.keys, new, f"(SELECT * FROM {self._target} WHERE {where})")
        return replace(staging, state_rows=[StateRows(_SUMS, names, f"SELECT * FROM {after} AS strata_s", afresh=True)])

    def _groups(self, sums: Sums, parts: Sequence[tuple[int, str]]) -> KeySet:
        sources = [(self._quoted(sums.keys), table) for _, table in parts]
        return self._work.key_set(sources, self._bound.types_of(sums.keys))

    def _old_rows(self, keys: KeySet, columns: Sequence[str]) -> str:
        table = f"({self._files.select(self._files_of(keys, columns))}) AS strata_q" if self._files else self._target
        return f"SELECT * FROM {table} WHERE {self._within(keys, columns)}"

    def _files_of(self, keys: KeySet, columns: Sequence[str]) -> set[str] | None:
        files = self._files
        return files_holding(self._work, files, self._bound.columns, keys, self._quoted(columns)) if files else None

    def _replace(self, columns: Sequence[str], new: str, old: str) -> Staging:
        """Only the keys whose rows came out different are written."""
        change = self._work.change(new, old, self._bound.columns)
        if not change.rows:
            return Staging(None)
        keys = self._work.key_set([(self._quoted(columns), change.table)], self._bound.types_of(columns))
        where = self._within(keys, columns)
        self._fill_stage(f"SELECT * FROM {new} AS strata_q WHERE {where}")
        replaced = KeysReplaced(tuple(columns), keys.count)
        return Staging(Scope(where, keys=replaced, change=change, files=self._files_of(keys, columns)))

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

    @cached_property
    def _thawed(self) -> str:
        frozen = self._job.plan.frozen
        return self._conditions.not_frozen(self._bound.partition_terms, frozen) if frozen else "1 = 1"

    @cached_property
    def _tables(self) -> PresentTables:
        return PresentTables(self._job)

    @cached_property
    def _target(self) -> str:
        return self._dialect.relation(self._model.relation)

    @cached_property
    def _files(self) -> TableFiles | None:
        return self._warehouse.table_files(self._model.relation)

    @cached_property
    def _work(self) -> KeyWork:
        return KeyWork(self._warehouse, self._scratch)
