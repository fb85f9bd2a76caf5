"""`append` and `upsert`. A merge is worked out as new contents for the partitions or the keys that it touches."""

from __future__ import annotations

from contextlib import nullcontext
from datetime import date
from functools import cached_property

from strata_adapters.analysis.grain import is_uuid
from strata_adapters.changes.fingerprints import list_partitions
from strata_adapters.dialect import listed_columns
from strata_adapters.errors import ModelError
from strata_adapters.execution.constraints import refuse_duplicates, refuse_nulls
from strata_adapters.execution.key_sets import KeyWork, NotByKey
from strata_adapters.execution.materializations.base import Materialization, Staging
from strata_adapters.execution.narrowing import (
    giving_up_on_errors,
    keys_reached,
    known_changes,
    narrowed,
    present_tables,
)
from strata_adapters.execution.results import KeysReplaced
from strata_adapters.execution.scope import Scope
from strata_adapters.language.declarations import Text
from strata_adapters.partitioning import Slice, ordered_value
from strata_adapters.planning.facts import Traits
from strata_adapters.planning.judgement import history_refusal
from strata_adapters.project.contracts import require_column
from strata_adapters.project.graph import Model
from strata_adapters.state.state_tables import StateRows
from strata_adapters.tables import TEMPORAL, Column

#: The state table of deleted keys. They are kept so that an older version that arrives later brings no row back.
_DELETED = "deleted"


class Merge(Materialization):
    lasting_state = (_DELETED,)

    @classmethod
    def claim(cls, model: Model) -> Traits | None:
        return Traits(model.declared.merge.strategy, accumulates=True) if model.declared.merge else None

    def stage(self) -> Staging:
        with giving_up_on_errors() if self._job.plan.by_key else nullcontext():
            select = self._of_changed_keys() if self._job.plan.by_key else self._bound.select()
            if select is None:
                return Staging(None)
            self._read_offer(select)
        rows = self._latest_versions() if self._key else self._offered
        if self._job.plan.merges:
            return self._merge(rows)
        self._fill_stage(
            f"SELECT {self._names} FROM {rows} AS strata_q" + " WHERE strata_deletes = 0" * bool(self._key)
        )
        deleted = StateRows(_DELETED, self._remembered, self._deleted(rows), afresh=True)
        return Staging(Scope(), state_rows=[deleted] if self._remembers else [])

    def _of_changed_keys(self) -> str | None:
        """Any other key would be offered just the rows that were merged before, which change nothing."""
        grain, tables, work = self._bound.grain, present_tables(self._job), KeyWork(self._warehouse, self._scratch)
        keys = keys_reached(work, grain, self._bound.types_of(grain.columns), tables, known_changes(self._job))
        if keys is None:
            return None
        select = self._bound.select_each(narrowed(work, grain, tables, keys))
        where = keys.holds(list(map(self._dialect.quote, grain.columns)))
        return f"SELECT * FROM (\n{select}\n) AS strata_q WHERE {where}"

    def _read_offer(self, select: str) -> None:
        """Evaluate the SQL, and find the columns that the clauses name."""
        assert self._model.declared.merge is not None
        self._clauses = self._model.declared.merge
        self._target = self._dialect.relation(self._model.relation)
        self._offered = self._kept(select)
        self._columns = self._warehouse.describe(f"SELECT * FROM {self._offered}")
        self._names = listed_columns(self._dialect, self._columns)
        self._key = [require_column(self._columns, text, "unique_key") for text in self._clauses.unique_key]
        self._key_names = listed_columns(self._dialect, self._key)
        self._cdc = self._quoted(self._clauses.cdc_column, "cdc_column")
        self._watermark = self._find_watermark()
        self._remembers = bool(self._cdc and self._model.cdc_delete)
        self._remembered = ", ".join(dict.fromkeys([*(self._dialect.quote(c.name) for c in self._key), self._cdc]))

    def _merge(self, rows: str) -> Staging:
        if self._columns != self._warehouse.describe(f"SELECT * FROM {self._target}"):
            raise history_refusal(self._model, "the result's columns or types are no longer the table's")
        meddled = self._job.facts.target_change is not None
        news = self._keyed_news(rows) if self._key else self._unkeyed_news()
        table = self._kept(f"SELECT strata_q.*, {self._verdict(meddled)} AS strata_verdict FROM ({news}) AS strata_q")
        verdicts = self._warehouse.execute(f"SELECT strata_verdict, COUNT(*) AS n FROM {table} GROUP BY 1")
        counts = {verdict: int(count) for verdict, count in verdicts}
        changes, late = f"(SELECT * FROM {table} WHERE strata_verdict = 'merge')", counts.get("late", 0)
        if not counts.get("merge") and not meddled:
            return Staging(None, late_rows=late)
        deleted = StateRows(_DELETED, self._remembered, self._deleted(changes))
        deletes = self._remembers and self._warehouse.execute(f"{deleted.select} LIMIT 1")
        scope = None if meddled else self._stage_keys(changes)
        if scope is None:
            slices = None if meddled else self._touched(changes)
            where = None if slices is None else self._conditions.within(self._bound.partition_terms, slices)
            self._fill_stage(self._merged(changes, where))
            scope = Scope(where, slices)
        return Staging(scope, state_rows=[deleted] if deletes else [], late_rows=late)

    def _stage_keys(self, changes: str) -> Scope | None:
        """Only the changed rows are written, unless whole partitions are to be."""
        keyable = all(column.type.is_exact or is_uuid(column.type) for column in self._key)
        if (self._model.partition_by and not self._job.plan.by_key) or not keyable or self._policy.partial == "never":
            return None
        work, names = KeyWork(self._warehouse, self._scratch), [self._dialect.quote(c.name) for c in self._key]
        try:
            keys = work.key_set([(names, f"{changes} AS strata_c")], [column.type for column in self._key])
        except NotByKey:
            return None
        where = keys.holds(names) if names else "1 = 0"
        self._fill_stage(f"SELECT {self._names} FROM {changes} AS strata_c WHERE strata_deletes = 0")
        stage, old = self._dialect.relation(self._scratch.stage), f"(SELECT * FROM {self._target} WHERE {where})"
        replaced = KeysReplaced(tuple(column.name for column in self._key), keys.count) if names else None
        return Scope(where, keys=replaced, change=work.change(stage, old, self._columns))

    def _kept(self, select: str) -> str:
        return self._dialect.relation(self._scratch.table(select))

    def _latest_versions(self) -> str:
        """One row for each key, with `strata_deletes` saying whether it deletes that key."""
        warehouse, key, rows = self._warehouse, self._clauses.unique_key, self._offered
        refuse_nulls(warehouse, rows, self._columns, key, "unique_key")
        hint = "Add `cdc_column: <column>` so that the latest row wins, or remove the duplicates in the SQL."
        if self._cdc:
            newest_first = f"CASE WHEN {self._cdc} IS NULL THEN 1 ELSE 0 END, {self._cdc} DESC"
            rows = self._kept(
                f"SELECT {self._names} FROM (SELECT {self._names},"
                f" RANK() OVER (PARTITION BY {self._key_names} ORDER BY {newest_first}) AS strata_rank,"
                f" ROW_NUMBER() OVER (PARTITION BY {self._whole_row} ORDER BY {self._cdc}) AS strata_copy"
                f" FROM {rows} AS strata_q) AS strata_q WHERE strata_rank = 1 AND strata_copy = 1"
            )
            hint = "These rows differ, but tie on cdc_column. Use a finer column, or settle the tie in the SQL."
        refuse_duplicates(warehouse, rows, self._columns, key, "unique_key", hint)
        condition, text = self._model.cdc_delete, self._clauses.cdc_delete
        if condition and text:
            condition = self._bound.typing.query(condition, text, (), lambda _: (), self._columns)
        deletes = condition.fill((), self._dialect, self._policy.local_now) if condition else "1 = 0"
        return (
            f"(SELECT {self._names}, CASE WHEN {deletes}\nTHEN 1 ELSE 0 END AS strata_deletes FROM {rows} AS strata_q)"
        )

    def _keyed_news(self, rows: str) -> str:
        """The rows that would change the table, or the list of deleted keys."""
        absent = f"strata_t.{self._dialect.quote(self._key[0].name)} IS NULL"
        joined = f"{rows} AS s LEFT JOIN {self._target} AS strata_t ON {self._same_key('s', 'strata_t')}"
        if self._clauses.strategy == "append":
            return f"SELECT s.* FROM {joined} WHERE {absent}"
        same = " AND ".join(self._same_value(column) for column in self._columns)
        writes = f"s.strata_deletes = 0 AND CASE WHEN {same} THEN 0 ELSE 1 END = 1"
        deletes = f"NOT {absent}"
        current = [f"(strata_t.{self._cdc} IS NULL OR s.{self._cdc} >= strata_t.{self._cdc})"] if self._cdc else []
        if self._remembers:
            state = self._state.state_tables(self._model.relation, self._job.facts.receipt)
            key, table = self._key_names, f"({state.select(_DELETED, self._remembered)}) AS strata_d"
            deleted = f"(SELECT {key}, MAX({self._cdc}) AS strata_at FROM {table} GROUP BY {key})"
            newer = f"s.{self._cdc} > d.strata_at OR (d.strata_at IS NULL AND s.{self._cdc} IS NOT NULL)"
            joined += f" LEFT JOIN {deleted} AS d ON {self._same_key('s', 'd')}"
            # A deletion wins a tie, so that offering the same rows again brings nothing back.
            writes += f" AND (d.{self._dialect.quote(self._key[0].name)} IS NULL OR {newer})"
            deletes += f" OR {newer}"
        changes = f"(({writes}) OR (s.strata_deletes = 1 AND ({deletes})))"
        return f"SELECT s.* FROM {joined} WHERE {' AND '.join([*current, changes])}"

    def _unkeyed_news(self) -> str:
        """The rows offered, less those held, counting copies: EXCEPT ALL, which several warehouses lack."""
        both = (
            f"SELECT {self._names}, 1 AS strata_new FROM {self._offered}"
            f" UNION ALL SELECT {self._names}, 0 AS strata_new FROM {self._target}"
        )
        return (
            f"SELECT {self._names}, 0 AS strata_deletes FROM (SELECT {self._names}, strata_new,"
            f" ROW_NUMBER() OVER (PARTITION BY {self._whole_row}, strata_new ORDER BY strata_new) AS strata_copy,"
            f" SUM(1 - strata_new) OVER (PARTITION BY {self._whole_row}) AS strata_held"
            f" FROM ({both}) AS strata_q) AS strata_q"
            " WHERE strata_new = 1 AND strata_copy > strata_held"
        )

    def _verdict(self, meddled: bool) -> str:
        """`merge`, `late`, or, outside a backfill's slices, `wait`. A backfill or a repair takes late rows too."""
        slices = self._job.plan.slices
        cases = [f"WHEN {self._conditions.within(self._bound.partition_terms, slices)} THEN 'merge'"] if slices else []
        if self._watermark and not meddled and (oldest := self._oldest_allowed(self._watermark)):
            cases.append(f"WHEN {self._dialect.quote(self._watermark.name)} < {oldest} THEN 'late'")
        otherwise = "'wait'" if slices else "'merge'"
        return f"CASE {' '.join(cases or ['WHEN 1 = 0 THEN NULL'])} ELSE {otherwise} END"

    def _oldest_allowed(self, watermark: Column) -> str | None:
        greatest = self._dialect.to_text(f"MAX({self._dialect.quote(watermark.name)})", watermark.type)
        [(text,)] = self._warehouse.execute(f"SELECT {greatest} AS v FROM {self._target}")
        if text is not None and self._clauses.allowed_lateness:
            newest = ordered_value(text, watermark.type.kind)
            text = str(newest - self._clauses.allowed_lateness) if isinstance(newest, date) else None
        return None if text is None else self._dialect.from_text(text, watermark.type)

    def _touched(self, changes: str) -> frozenset[Slice] | None:
        """Where the changed rows go, and where their earlier versions are. None if partitions cannot be named."""
        terms = self._bound.partition_terms
        if not terms or not all(term.type.is_exact for term in terms):
            return None
        rows = f"SELECT {self._names} FROM {changes} AS strata_c WHERE strata_deletes = 0"
        if self._key:
            rows += f" UNION ALL SELECT {self._names} FROM {self._target} AS strata_t WHERE {self._superseded(changes)}"
        return frozenset(list_partitions(self._warehouse, f"({rows})", terms, (), ""))

    def _merged(self, changes: str, where: str | None) -> str:
        kept = [where or "1 = 1", *([f"NOT {self._superseded(changes)}"] if self._key else [])]
        return (
            f"SELECT {self._names} FROM {self._target} AS strata_t WHERE {' AND '.join(kept)}"
            f" UNION ALL SELECT {self._names} FROM {changes} AS strata_c WHERE strata_deletes = 0"
        )

    def _superseded(self, changes: str) -> str:
        return f"EXISTS (SELECT 1 FROM {changes} AS strata_c WHERE {self._same_key('strata_c', 'strata_t')})"

    def _deleted(self, rows: str) -> str:
        return f"SELECT {self._remembered} FROM {rows} AS strata_q WHERE strata_deletes = 1"

    def _find_watermark(self) -> Column | None:
        text = self._clauses.watermark
        column = require_column(self._columns, text, "watermark") if text else None
        if text and column and self._clauses.allowed_lateness and column.type.kind not in TEMPORAL:
            problem = (
                f"allowed_lateness needs a watermark that is a date or a timestamp; {column.name} is {column.type}"
            )
            raise ModelError(problem, hint="Cast it, or remove allowed_lateness.", position=text.position())
        return column

    @cached_property
    def _whole_row(self) -> str:
        return ", ".join(self._dialect.comparable(self._dialect.quote(c.name), c.type) for c in self._columns)

    def _same_key(self, left: str, right: str) -> str:
        return " AND ".join(
            f"{left}.{name} = {right}.{name}" for name in (self._dialect.quote(c.name) for c in self._key)
        )

    def _same_value(self, column: Column) -> str:
        name = self._dialect.quote(column.name)
        new, old = (self._dialect.comparable(f"{side}.{name}", column.type) for side in ("s", "strata_t"))
        return f"({new} = {old} OR (s.{name} IS NULL AND strata_t.{name} IS NULL))"

    def _quoted(self, text: Text | None, clause: str) -> str:
        return self._dialect.quote(require_column(self._columns, text, clause).name) if text else ""
