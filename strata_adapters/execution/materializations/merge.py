"""`append` and `upsert`. A merge is worked out as new contents for the partitions or the keys that it touches."""

from __future__ import annotations

from datetime import date
from functools import cached_property

from strata_adapters.dialect import listed_columns
from strata_adapters.errors import ModelError
from strata_adapters.execution.constraints import refuse_duplicates
from strata_adapters.execution.materializations.accumulating import Accumulating
from strata_adapters.execution.materializations.base import Staging
from strata_adapters.execution.scope import Scope
from strata_adapters.partitioning import ordered_value
from strata_adapters.planning.facts import Traits
from strata_adapters.project.contracts import require_column
from strata_adapters.project.graph import Model
from strata_adapters.state.state_tables import StateRows
from strata_adapters.tables import TEMPORAL, Column

#: The state table of deleted keys. They are kept so that an older version that arrives later brings no row back.
_DELETED = "deleted"


class Merge(Accumulating):
    lasting_state = (_DELETED,)

    @classmethod
    def claim(cls, model: Model) -> Traits | None:
        return Traits(model.declared.merge.strategy, accumulates=True) if model.declared.merge else None

    def _start(self) -> Staging:
        self._find_watermark()
        rows = self._latest_versions() if self._key else self._offered
        self._fill_stage(
            f"SELECT {self._names} FROM {rows} AS strata_q" + " WHERE strata_deletes = 0" * bool(self._key)
        )
        deleted = StateRows(_DELETED, self._remembered, self._deleted(rows), afresh=True)
        return Staging(Scope(), state_rows=[deleted] if self._remembers else [])

    def _merge(self) -> Staging:
        if self._added and not self._key:
            self._held = self._filled_in()
        news = self._keyed_news(self._latest_versions()) if self._key else self._unkeyed_news()
        table = self._kept(f"SELECT strata_q.*, {self._verdict()} AS strata_verdict FROM ({news}) AS strata_q")
        verdicts = self._warehouse.execute(f"SELECT strata_verdict, COUNT(*) AS n FROM {table} GROUP BY 1")
        counts = {verdict: int(count) for verdict, count in verdicts}
        changes, late = f"(SELECT * FROM {table} WHERE strata_verdict = 'merge')", counts.get("late", 0)
        if not counts.get("merge") and not self._rewrites_all:
            return Staging(None, late_rows=late)
        return Staging(self._stage_changes(changes), state_rows=self._newly_deleted(changes), late_rows=late)

    def _carried_from(self) -> str | None:
        return self._same_key("s", "strata_t") if self._clauses.strategy == "upsert" else None

    def _latest_versions(self) -> str:
        """One row for each key, with `strata_deletes`."""
        rows = self._offered
        hint = "Add `cdc_column: <column>` so that the latest row wins, or remove the duplicates in the SQL."
        if self._cdc:
            newest_first = f"CASE WHEN {self._cdc} IS NULL THEN 1 ELSE 0 END, {self._cdc} DESC"
            rows = self._kept(
                f"SELECT {self._names} FROM (SELECT {self._names},"
                f" RANK() OVER (PARTITION BY {self._key_names} ORDER BY {newest_first}) AS strata_rank,"
                f" ROW_NUMBER() OVER (PARTITION BY {self._comparable(self._columns)} ORDER BY {self._cdc})"
                f" AS strata_copy FROM {rows} AS strata_q) AS strata_q WHERE strata_rank = 1 AND strata_copy = 1"
            )
            hint = "These rows differ, but tie on cdc_column. Use a finer column, or settle the tie in the SQL."
        refuse_duplicates(self._warehouse, rows, self._columns, self._clauses.unique_key, "unique_key", hint)
        return self._flagged(rows)

    def _keyed_news(self, rows: str) -> str:
        """The rows that would change the table, or the list of deleted keys."""
        joined = f"{rows} AS s LEFT JOIN {self._held} AS strata_t ON {self._same_key('s', 'strata_t')}"
        if self._clauses.strategy == "append":
            return f"SELECT s.* FROM {joined} WHERE {self._is_unmatched}"
        same = " AND ".join(self._same_value(column) for column in self._columns)
        writes = f"s.strata_deletes = 0 AND CASE WHEN {same} THEN 0 ELSE 1 END = 1"
        deletes = f"NOT {self._is_unmatched}"
        current = [f"(strata_t.{self._cdc} IS NULL OR s.{self._cdc} >= strata_t.{self._cdc})"] if self._cdc else []
        if self._remembers:
            key, table = self._key_names, f"{self._deleted_before} AS strata_d"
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
            f" UNION ALL SELECT {self._names}, 0 AS strata_new FROM {self._held} AS strata_t"
        )
        absent = {column.name for column in self._absent}
        row = self._comparable([column for column in self._columns if column.name not in absent])
        return (
            f"SELECT {self._names}, 0 AS strata_deletes FROM (SELECT {self._names}, strata_new,"
            f" ROW_NUMBER() OVER (PARTITION BY {row}, strata_new ORDER BY strata_new) AS strata_copy,"
            f" SUM(1 - strata_new) OVER (PARTITION BY {row}) AS strata_held"
            f" FROM ({both}) AS strata_q) AS strata_q"
            " WHERE strata_new = 1 AND strata_copy > strata_held"
        )

    def _filled_in(self) -> str:
        """With no key, a held row that is offered again takes the new columns' values. It would else pass for new."""
        added, absent = ({column.name for column in each} for each in (self._added, self._absent))
        hashed = self._hash([c for c in self._columns if c.name not in added | absent], "strata_q")
        held, offered = (
            f"(SELECT strata_q.*, {hashed} AS strata_hash,"
            f" ROW_NUMBER() OVER (PARTITION BY {hashed} ORDER BY {hashed}) AS strata_copy FROM {rows} AS strata_q)"
            for rows in (self._held, self._offered)
        )
        values = (f"{'s' if c.name in added else 'strata_t'}.{self._dialect.quote(c.name)}" for c in self._stored)
        return self._kept(
            f"SELECT {', '.join(values)} FROM {held} AS strata_t LEFT JOIN {offered} AS s"
            " ON s.strata_hash = strata_t.strata_hash AND s.strata_copy = strata_t.strata_copy"
        )

    def _verdict(self) -> str:
        """`merge`, `late`, or, outside a backfill's slices, `wait`. A backfill or a repair takes late rows too."""
        slices, watermark = self._job.plan.slices, self._find_watermark()
        cases = [f"WHEN {self._conditions.within(self._bound.partition_terms, slices)} THEN 'merge'"] if slices else []
        if watermark and not self._job.facts.target_change and (oldest := self._oldest_allowed(watermark)):
            cases.append(f"WHEN {self._dialect.quote(watermark.name)} < {oldest} THEN 'late'")
        otherwise = "'wait'" if slices else "'merge'"
        return f"CASE {' '.join(cases or ['WHEN 1 = 0 THEN NULL'])} ELSE {otherwise} END"

    def _oldest_allowed(self, watermark: Column) -> str | None:
        greatest = self._dialect.to_text(f"MAX({self._dialect.quote(watermark.name)})", watermark.type)
        [(text,)] = self._warehouse.execute(f"SELECT {greatest} AS v FROM {self._held} AS strata_t")
        if text is not None and self._clauses.allowed_lateness:
            newest = ordered_value(text, watermark.type.kind)
            text = str(newest - self._clauses.allowed_lateness) if isinstance(newest, date) else None
        return None if text is None else self._dialect.from_text(text, watermark.type)

    def _find_watermark(self) -> Column | None:
        text = self._clauses.watermark
        column = require_column(self._columns, text, "watermark") if text else None
        if text and column and self._clauses.allowed_lateness and column.type.kind not in TEMPORAL:
            problem = (
                f"allowed_lateness needs a watermark that is a date or a timestamp; {column.name} is {column.type}"
            )
            raise ModelError(problem, hint="Cast it, or remove allowed_lateness.", position=text.position())
        return column

    @property
    def _remembers(self) -> bool:
        return bool(self._cdc and self._model.cdc_delete)

    @cached_property
    def _remembered_columns(self) -> list[Column]:
        cdc = (column for column in self._columns if self._dialect.quote(column.name) == self._cdc)
        return list(dict.fromkeys([*self._key, *cdc]))

    @property
    def _remembered(self) -> str:
        return listed_columns(self._dialect, self._remembered_columns)

    @property
    def _deleted_before(self) -> str:
        state = self._state.state_tables(self._model.relation, self._job.facts.receipt)
        rows = f"({state.select(_DELETED, self._remembered)})"
        return self._as(self._remembered_columns, self._was, rows) if self._is_reshaped else rows

    def _newly_deleted(self, changes: str) -> list[StateRows]:
        """If the table's types change, so do those of the keys that were deleted before."""
        select = self._deleted(changes)
        if self._remembers and self._is_reshaped:
            both = f"SELECT * FROM {self._deleted_before} AS strata_d UNION ALL {select}"
            return [StateRows(_DELETED, self._remembered, both, afresh=True)]
        has_any = self._remembers and self._warehouse.execute(f"{select} LIMIT 1")
        return [StateRows(_DELETED, self._remembered, select)] if has_any else []

    def _deleted(self, rows: str) -> str:
        return f"SELECT {self._remembered} FROM {rows} AS strata_q WHERE strata_deletes = 1"

    def _same_value(self, column: Column) -> str:
        name = self._dialect.quote(column.name)
        new, old = (self._dialect.comparable(f"{side}.{name}", column.type) for side in ("s", "strata_t"))
        return f"({new} = {old} OR (s.{name} IS NULL AND strata_t.{name} IS NULL))"
