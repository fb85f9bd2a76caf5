"""`scd2`: a row for each version of a key, with the time for which it was valid.

The rows of a key that changes are turned back into *events*, the new events join them, and the rows are made anew.
An event has the model's columns, its time `strata_at`, and `strata_deletes` if it ends a version and starts none.
"""

from __future__ import annotations

from datetime import date, datetime, timedelta
from functools import cached_property

from strata_adapters.dialect import listed_columns
from strata_adapters.errors import ModelError
from strata_adapters.execution.constraints import refuse_duplicates, refuse_nulls
from strata_adapters.execution.key_sets import KeyWork
from strata_adapters.execution.materializations.accumulating import Accumulating
from strata_adapters.execution.materializations.base import Staging
from strata_adapters.execution.scope import Scope
from strata_adapters.partitioning import ordered_value
from strata_adapters.planning.facts import Traits
from strata_adapters.project.contracts import require_column
from strata_adapters.project.graph import Model
from strata_adapters.state.state_tables import StateRows
from strata_adapters.tables import TEMPORAL, DataType, Kind

#: The state table of all offered events, where some leave no trace in the rows. A late event may bring them to light.
_EVENTS = "events"
#: Of events at one time, that with the greatest `strata_rank` counts. Offered events come after these, in their order.
_OF_AN_END, _OF_A_START = 0, 1


class Scd2(Accumulating):
    lasting_state = (_EVENTS,)

    @classmethod
    def claim(cls, model: Model) -> Traits | None:
        merge = model.declared.merge
        return Traits("scd2", accumulates=True) if merge and merge.strategy == "scd2" else None

    def _start(self) -> Staging:
        offered = self._checked_offer()
        if self._has_repeats:
            self._fill_stage(self._versions(self._events(offered, self._cdc)))
        else:
            start, end = self._cdc or self._clock(None), self._dialect.cast("NULL", self._time)
            listed = f"{self._data}, {start} AS {self._from}, {end} AS {self._to}"
            self._fill_stage(f"SELECT {listed} FROM {offered} AS strata_q WHERE strata_deletes = 0")
        noted = self._noted(self._ranked(offered, _OF_A_START + 1), afresh=True)
        return Staging(Scope(), state_rows=noted if self._keeps_events else [])

    def _merge(self) -> Staging:
        offered, held = self._checked_offer(), f"(SELECT * FROM {self._held} AS strata_q WHERE {self._reached})"
        held = self._kept(f"SELECT * FROM {held} AS strata_q") if self._job.plan.by_key else held
        known = self._known_events(held) if self._keeps_events else None
        news = self._kept(self._unknown(offered, held, known))
        keys = self._kept(self._touched_keys(news, offered, held))
        if not self._rewrites_all and not self._warehouse.execute(f"SELECT 1 AS found FROM {keys} LIMIT 1"):
            return Staging(None)
        old = self._kept(f"SELECT {self._names} FROM {held} AS strata_t WHERE {self._has_key_in(keys)}")
        ranked = self._ranked(news, self._next_rank(known))
        if self._cdc:
            earlier = known and f"(SELECT * FROM {known} AS strata_t WHERE {self._has_key_in(keys)})"
            new = self._kept(self._versions(self._timeline(old, earlier, ranked, offered)))
        else:
            new = self._kept(self._as_of_now(old, news, offered))
        change = KeyWork(self._warehouse, self._scratch).change(new, old, self._stored)
        noted = self._noted(ranked, afresh=False) if known else []
        if not change.rows and not self._rewrites_all:
            return Staging(None, state_rows=noted)
        changed = self._has_key_in(change.table)
        sides = (
            f"SELECT {self._names}, {goes} AS strata_deletes FROM {rows} AS strata_t WHERE {changed}"
            for goes, rows in enumerate((new, old))
        )
        return Staging(self._stage_changes(self._kept(" UNION ALL ".join(sides))), state_rows=noted)

    def _carried_from(self) -> str:
        """From the version that was valid at the time."""
        start, end = (f"strata_t.{name}" for name in (self._from, self._to))
        within = f"{start} <= s.{self._cdc} AND ({end} IS NULL OR s.{self._cdc} < {end})"
        return f"{self._same_key('s', 'strata_t')} AND {within if self._cdc else f'{end} IS NULL'}"

    # What is new

    def _checked_offer(self) -> str:
        """One row for each key and time, with `strata_deletes`."""
        warehouse, clauses, rows = self._warehouse, self._clauses, self._offered
        hint = "Add `cdc_column: <column>` to give each version its time, or remove the duplicates in the SQL."
        self._tracked = [require_column(self._columns, text, "track") for text in clauses.track] or self._columns
        times = [clauses.cdc_column] if clauses.cdc_column else []
        refuse_nulls(warehouse, rows, self._columns, times, "cdc_column")
        repeats = f"SELECT 1 AS found FROM {rows} GROUP BY {self._key_names} HAVING COUNT(*) > 1 LIMIT 1"
        self._has_repeats = bool(warehouse.execute(repeats))
        if self._has_repeats and times:
            copy = f"ROW_NUMBER() OVER (PARTITION BY {self._comparable(self._columns)} ORDER BY {self._cdc})"
            numbered = f"(SELECT {self._data}, {copy} AS strata_copy FROM {rows} AS strata_q)"
            rows = self._kept(f"SELECT {self._data} FROM {numbered} AS strata_q WHERE strata_copy = 1")
            hint = "These rows differ, but tie on cdc_column. Use a finer column, or settle the tie in the SQL."
        if self._has_repeats:
            refuse_duplicates(warehouse, rows, self._columns, [*clauses.unique_key, *times], "unique_key", hint)
        return self._flagged(rows)

    def _unknown(self, offered: str, held: str, known: str | None) -> str:
        """The offered rows that say something new."""
        time = self._cdc if known else self._from
        rows = known or (held if self._cdc else self._present(held))
        listed = f"{self._key_names}, {time} AS strata_at, {self._hash(self._columns, 'strata_q')} AS strata_hash"
        on, differs = self._same_key("s", "strata_t"), f"strata_t.strata_hash <> {self._hash(self._columns, 's')}"
        if self._cdc:
            on, is_new = f"{on} AND s.{self._cdc} = strata_t.strata_at", f"{self._is_unmatched} OR {differs}"
        else:
            is_new = (
                f"({self._is_unmatched} AND s.strata_deletes = 0)"
                f" OR (NOT {self._is_unmatched} AND (s.strata_deletes = 1 OR {differs}))"
            )
        narrow = f"(SELECT {listed} FROM {rows} AS strata_q)"
        return f"SELECT s.* FROM {offered} AS s LEFT JOIN {narrow} AS strata_t ON {on} WHERE {is_new}"

    def _touched_keys(self, news: str, offered: str, held: str) -> str:
        """Those with news, those that have left the result, and those that may be back in it."""
        sides, present = [f"{news} AS strata_t"], self._present(held)
        if self._clauses.closes_missing:
            sides.append(f"{present} AS strata_t WHERE NOT {self._has_key_in(offered)}")
            sides += [f"{offered} AS strata_t WHERE NOT {self._has_key_in(present)}"] if self._cdc else []
        return " UNION ALL ".join(f"SELECT {self._key_names} FROM {side}" for side in sides)

    def _present(self, rows: str) -> str:
        return f"(SELECT * FROM {rows} AS strata_q WHERE {self._to} IS NULL)"

    # Events

    def _as_of_now(self, old: str, news: str, offered: str) -> str:
        """Without `cdc_column` the past never changes, so only present rows take part."""
        now, present = (
            self._clock(f"SELECT COALESCE({self._to}, {self._from}) AS strata_at FROM {old}"),
            self._present(old),
        )
        events = [self._events(present, self._from, deletes="0"), self._events(news, now)]
        if self._clauses.closes_missing:
            events.append(f"{self._events(present, now, deletes='1')} WHERE NOT {self._has_key_in(offered)}")
        past = f"SELECT {self._names} FROM {old} WHERE {self._to} IS NOT NULL"
        return f"{past} UNION ALL {self._versions(' UNION ALL '.join(events))}"

    def _timeline(self, old: str, earlier: str | None, news: str, offered: str) -> str:
        """A query of the events that count, one for each key and time."""
        sides = [
            self._events(old, self._from, deletes="0", rank=str(_OF_A_START)),
            f"{self._events(old, self._to, deletes='1', rank=str(_OF_AN_END))} WHERE {self._to} IS NOT NULL",
            *(self._events(rows, self._cdc, rank="strata_rank") for rows in (earlier, news) if rows),
        ]
        events = self._kept(self._latest(f"({' UNION ALL '.join(sides)})", "strata_at"))
        queries = [self._events(events, "strata_at")]
        if self._clauses.closes_missing:
            comings = self._kept(self._comings_and_goings(events, offered))
            if self._warehouse.execute(f"SELECT 1 AS found FROM {comings} LIMIT 1"):
                now = self._clock(f"SELECT strata_at FROM {events} AS strata_t WHERE {self._has_key_in(comings)}")
                queries.append(self._events(comings, now))
        return " UNION ALL ".join(queries)

    def _comings_and_goings(self, events: str, offered: str) -> str:
        """What only the run's clock can date: a key leaves the result, or is in it and not as its last event says."""
        of_key = f"ROW_NUMBER() OVER (PARTITION BY {self._key_names} ORDER BY"
        newest = f"CASE WHEN strata_rank = {_OF_AN_END} THEN 1 ELSE 0 END, {self._cdc} DESC, strata_rank DESC"
        marked = (
            f"(SELECT strata_q.*, {of_key} strata_at DESC) AS strata_last,"
            f" {of_key} {newest}, strata_at DESC) AS strata_newest FROM {events} AS strata_q)"
        )
        goings = (
            f"SELECT {self._data}, 1 AS strata_deletes FROM {marked} AS strata_t"
            f" WHERE strata_last = 1 AND strata_deletes = 0 AND NOT {self._has_key_in(offered)}"
        )
        values = ", ".join(f"s.{self._dialect.quote(column.name)}" for column in self._columns)
        differs = f"{self._hash(self._columns, 's')} <> {self._hash(self._columns, 'strata_t')}"
        comings = (
            f"SELECT {values}, 0 AS strata_deletes FROM {marked} AS s JOIN {marked} AS strata_t"
            f" ON {self._same_key('s', 'strata_t')} AND s.strata_newest = 1 AND strata_t.strata_last = 1"
            f" WHERE s.strata_deletes = 0 AND (strata_t.strata_deletes = 1 OR {differs})"
            f" AND {self._has_key_in(offered, 's')}"
        )
        return f"{goings} UNION ALL {comings}"

    def _versions(self, events: str) -> str:
        """Events in a row that agree in the tracked columns are one version, with the values of the last."""
        order = f"PARTITION BY {self._key_names} ORDER BY strata_at"
        signed = (
            f"SELECT strata_q.*, {self._hash(self._tracked, 'strata_q')} AS strata_sign FROM ({events}) AS strata_q"
        )
        goes_on = (
            f"LAG(strata_deletes) OVER ({order}) = strata_deletes"
            f" AND (strata_deletes = 1 OR LAG(strata_sign) OVER ({order}) = strata_sign)"
        )
        starts = (
            f"SELECT strata_q.*, CASE WHEN {goes_on} THEN 0 ELSE 1 END AS strata_starts FROM ({signed}) AS strata_q"
        )
        began = f"MAX(CASE WHEN strata_starts = 1 THEN strata_at END) OVER ({order} ROWS UNBOUNDED PRECEDING)"
        spans = (
            f"SELECT {self._data}, strata_deletes, LEAD(strata_starts) OVER ({order}) AS strata_ends,"
            f" {self._dialect.cast(began, self._time)} AS {self._from},"
            f" {self._dialect.cast(f'LEAD(strata_at) OVER ({order})', self._time)} AS {self._to}"
            f" FROM ({starts}) AS strata_q"
        )
        return (
            f"SELECT {self._names} FROM ({spans}) AS strata_q WHERE strata_deletes = 0 AND COALESCE(strata_ends, 1) = 1"
        )

    def _events(self, rows: str, at: str, *, deletes: str = "strata_deletes", rank: str | None = None) -> str:
        ranked = f", {rank} AS strata_rank" if rank else ""
        return f"SELECT {self._data}, {at} AS strata_at, {deletes} AS strata_deletes{ranked} FROM {rows} AS strata_t"

    def _latest(self, events: str, at: str) -> str:
        place = f"ROW_NUMBER() OVER (PARTITION BY {self._key_names}, {at} ORDER BY strata_rank DESC)"
        placed = f"(SELECT strata_q.*, {place} AS strata_place FROM {events} AS strata_q)"
        return f"SELECT * FROM {placed} AS strata_q WHERE strata_place = 1"

    def _clock(self, events: str | None) -> str:
        """The time of the run; or if that is not after all the events of this query, a moment after them."""
        dialect, kind, now = self._dialect, self._time.kind, self._policy.local_now
        if kind not in TEMPORAL:
            assert self._clauses.cdc_column is not None
            raise ModelError(
                f"a key has left the result, and cdc_column is {self._time}, so there is no time at which to close it",
                hint="Use a date or a timestamp, or add `on_missing: keep`.",
                position=self._clauses.cdc_column.position(),
            )
        moment: date = (
            now.date() if kind is Kind.DATE else now if kind is Kind.TIMESTAMPTZ else now.replace(tzinfo=None)
        )
        if events:
            greatest = dialect.to_text("MAX(strata_at)", self._time)
            [(text,)] = self._warehouse.execute(f"SELECT {greatest} AS v FROM ({events}) AS strata_q")
            if isinstance(last := text and ordered_value(text, kind), date) and last >= moment:
                moment = last + (timedelta(seconds=1) if isinstance(last, datetime) else timedelta(days=1))
        instant = dialect.instant(moment) if isinstance(moment, datetime) and moment.tzinfo else None
        return dialect.cast(instant or dialect.from_text(str(moment), self._time), self._time)

    # The state table

    @property
    def _keeps_events(self) -> bool:
        return bool(self._cdc and (self._clauses.track or self._clauses.cdc_delete))

    @cached_property
    def _noted_before(self) -> str:
        versions = [column.name for column in self._version_columns]
        was = [column for column in self._was if column.name not in versions]
        state = self._state.state_tables(self._model.relation, self._job.facts.receipt)
        rows = state.select(_EVENTS, f"{listed_columns(self._dialect, was)}, strata_deletes, strata_rank")
        return self._as(self._columns, was, f"({rows})", "strata_deletes, strata_rank")

    def _known_events(self, held: str) -> str:
        """A key whose rows someone has deleted from the table starts afresh."""
        reached = f"(SELECT * FROM {self._noted_before} AS strata_q WHERE {self._reached})"
        sides = (f"strata_deletes = 0 AND {self._has_key_in(held)}", "strata_deletes = 1")
        latest = self._kept(self._latest(reached, self._cdc))
        return f"({' UNION ALL '.join(f'SELECT * FROM {latest} AS strata_t WHERE {side}' for side in sides)})"

    def _next_rank(self, known: str | None) -> int:
        select = (
            f"SELECT MAX(strata_rank) AS n FROM {self._noted_before} AS strata_q WHERE {self._reached}" if known else ""
        )
        return int((select and self._warehouse.execute(select)[0][0]) or _OF_A_START) + 1

    def _ranked(self, rows: str, rank: int) -> str:
        number = self._dialect.cast(str(rank), DataType(Kind.INTEGER))
        return f"(SELECT {self._data}, strata_deletes, {number} AS strata_rank FROM {rows} AS strata_q)"

    def _noted(self, events: str, *, afresh: bool) -> list[StateRows]:
        sides = [events, *([self._noted_before] if self._is_reshaped else [])]
        select = " UNION ALL ".join(f"SELECT * FROM {side} AS strata_q" for side in sides)
        return [StateRows(_EVENTS, f"{self._data}, strata_deletes, strata_rank", select, afresh or self._is_reshaped)]

    # Columns

    @property
    def _data(self) -> str:
        return listed_columns(self._dialect, self._columns)

    @property
    def _time(self) -> DataType:
        return self._version_columns[0].type

    @property
    def _from(self) -> str:
        return self._dialect.quote(self._version_columns[0].name)

    @property
    def _to(self) -> str:
        return self._dialect.quote(self._version_columns[1].name)
