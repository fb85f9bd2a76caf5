"""What all merging materializations do: take a batch, fit it to the table, and replace the keys that it changes."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cached_property

from strata_adapters.analysis.grain import is_uuid
from strata_adapters.changes.fingerprints import list_partitions
from strata_adapters.dialect import listed_columns
from strata_adapters.execution.constraints import refuse_nulls
from strata_adapters.execution.key_sets import KeyWork, NotByKey
from strata_adapters.execution.materializations.base import Materialization, Staging
from strata_adapters.execution.materializations.evolution import Evolution, as_columns
from strata_adapters.execution.narrowing import (
    PresentTables,
    giving_up_on_errors,
    keys_reached,
    known_changes,
    narrowed,
)
from strata_adapters.execution.results import KeysReplaced
from strata_adapters.execution.scope import Scope
from strata_adapters.language.declarations import Text
from strata_adapters.partitioning import Slice
from strata_adapters.planning.judgement import changed_aspects
from strata_adapters.project.contracts import require_column, version_columns
from strata_adapters.tables import Column, find_column


class Accumulating(Materialization):
    """Once the batch is read, `_offered` has its `_columns`, and `_held` has the table's rows as `_stored` columns."""

    #: In a refresh by key, the condition for the keys that were offered anew.
    _reached = "1 = 1"
    #: Whether the table gets other columns, and which of them the batch brings or lacks.
    _is_reshaped = False
    _added: Sequence[Column] = ()
    _absent: Sequence[Column] = ()

    def stage(self) -> Staging:
        with giving_up_on_errors() if self._job.plan.by_key else nullcontext():
            select = self._of_changed_keys() if self._job.plan.by_key else self._bound.select()
            if select is None:
                return Staging(None)
            self._offered = self._kept(select)
        self._read_offer()
        refuse_nulls(self._warehouse, self._offered, self._columns, self._clauses.unique_key, "unique_key")
        return self._merge() if self._job.plan.merges else self._start()

    @abstractmethod
    def _start(self) -> Staging:
        """Stage a table made from the batch alone."""

    @abstractmethod
    def _merge(self) -> Staging: ...

    @abstractmethod
    def _carried_from(self) -> str | None:
        """When a held row `strata_t` gives an offered row `s` the values of the columns that the batch lacks."""

    def _of_changed_keys(self) -> str | None:
        """Any other key would be offered just the rows that were merged before, which change nothing."""
        grain, tables, work = self._bound.grain, PresentTables(self._job), KeyWork(self._warehouse, self._scratch)
        keys = keys_reached(work, grain, self._bound.types_of(grain.columns), tables, known_changes(self._job))
        if keys is None:
            return None
        select = self._bound.select_each(narrowed(work, grain, tables, keys))
        self._reached = keys.holds(list(map(self._dialect.quote, grain.columns)))
        return f"SELECT * FROM (\n{select}\n) AS strata_q WHERE {self._reached}"

    def _read_offer(self) -> None:
        assert self._model.declared.merge is not None
        self._clauses = self._model.declared.merge
        self._held = self._dialect.relation(self._model.relation)
        offered = self._warehouse.describe(f"SELECT * FROM {self._offered}")
        self._name_columns(offered)
        self._was = self._warehouse.describe(f"SELECT * FROM {self._held}") if self._job.plan.merges else ()
        self._stored = (*offered, *self._version_columns)
        if self._was and self._was != self._stored:
            self._evolve(offered)
        self._bound.keep_as(self._stored)
        self._names = listed_columns(self._dialect, self._stored)

    def _name_columns(self, columns: tuple[Column, ...]) -> None:
        self._columns = columns
        self._key = [require_column(columns, text, "unique_key") for text in self._clauses.unique_key]
        self._key_names = listed_columns(self._dialect, self._key)
        self._cdc = self._quoted(self._clauses.cdc_column, "cdc_column")

    @property
    def _version_columns(self) -> tuple[Column, ...]:
        """The type of the clock is spelt as the table has it."""
        added = version_columns(self._model, self._columns, self._dialect)
        return added if self._cdc else tuple(find_column(self._was, each.name) or each for each in added)

    def _evolve(self, offered: tuple[Column, ...]) -> None:
        """A column that the batch lacks keeps its values."""
        warehouse, dialect = self._warehouse, self._dialect
        own = [column.name for column in self._stored[len(offered) :]]
        held = [column for column in self._was if column.name not in own]
        wanted = Evolution(warehouse, self._model, self._held, self._offered).columns(held, offered)
        self._added = [column for column in wanted if not find_column(held, column.name)]
        self._absent = [column for column in wanted if not find_column(offered, column.name)]
        batch = self._as(wanted, offered, self._offered)
        self._name_columns(warehouse.describe(f"SELECT * FROM {batch} AS strata_q"))
        by_name = {c.name: c for c in (*self._columns, *self._version_columns)}
        self._stored = tuple(by_name[name] for name in dict.fromkeys([*(c.name for c in self._was), *by_name]))
        self._is_reshaped = self._stored != self._was
        self._held = self._as(self._stored, self._was, self._held) if self._is_reshaped else self._held
        if self._absent and (carried := self._carried_from()):
            absent = {column.name for column in self._absent}
            values = (f"{'strata_t' if c.name in absent else 's'}.{dialect.quote(c.name)}" for c in self._columns)
            batch = f"(SELECT {', '.join(values)} FROM {batch} AS s LEFT JOIN {self._held} AS strata_t ON {carried})"
        self._offered = self._kept(f"SELECT * FROM {batch} AS strata_q")

    def _as(self, wanted: Sequence[Column], found: Sequence[Column], rows: str, more: str = "") -> str:
        """The rows, which have the columns `found` and any `more`, with the `wanted` ones in their place."""
        values = zip(as_columns(self._dialect, found, wanted, "strata_e"), wanted, strict=True)
        listed = [
            *(f"{value} AS {self._dialect.quote(column.name)}" for value, column in values),
            *filter(None, [more]),
        ]
        return f"(SELECT {', '.join(listed)} FROM {rows} AS strata_e)"

    @property
    def _rewrites_all(self) -> bool:
        """Whether the table is written whole even if no row changes, as it is to measure one that was meddled with."""
        receipt = self._job.facts.receipt
        is_relaid = receipt and {"partition_by", "timezone"}.intersection(changed_aspects(self._model, receipt))
        return bool(self._job.facts.target_change or self._is_reshaped or is_relaid)

    def _stage_changes(self, changes: str) -> Scope:
        """`changes` has all the new rows of each key that changes, and others with `strata_deletes`."""
        if not self._rewrites_all and (scope := self._stage_keys(changes)):
            return scope
        slices = None if self._rewrites_all else self._touched(changes)
        where = None if slices is None else self._conditions.within(self._bound.partition_terms, slices)
        kept = [where or "1 = 1", *([f"NOT {self._has_key_in(changes)}"] if self._key else [])]
        self._fill_stage(
            f"SELECT {self._names} FROM {self._held} AS strata_t WHERE {' AND '.join(kept)}"
            f" UNION ALL SELECT {self._names} FROM {changes} AS strata_c WHERE strata_deletes = 0"
        )
        return Scope(where, slices)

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
        stage, old = self._dialect.relation(self._scratch.stage), f"(SELECT * FROM {self._held} WHERE {where})"
        replaced = KeysReplaced(tuple(column.name for column in self._key), keys.count) if names else None
        return Scope(where, keys=replaced, change=work.change(stage, old, self._stored))

    def _touched(self, changes: str) -> frozenset[Slice] | None:
        """Where the changed rows go, and where their earlier versions are. None if partitions cannot be named."""
        terms = self._bound.partition_terms
        if not terms or not all(term.type.is_exact for term in terms):
            return None
        rows = f"SELECT {self._names} FROM {changes} AS strata_c WHERE strata_deletes = 0"
        if self._key:
            rows += f" UNION ALL SELECT {self._names} FROM {self._held} AS strata_t WHERE {self._has_key_in(changes)}"
        return frozenset(list_partitions(self._warehouse, f"({rows})", terms, (), ""))

    def _flagged(self, rows: str) -> str:
        """Offered rows, with `strata_deletes` saying whether each deletes its key."""
        condition, text = self._model.cdc_delete, self._clauses.cdc_delete
        if condition and text:
            condition = self._bound.typing.query(condition, text, (), lambda _: (), self._columns)
        deletes = condition.fill((), self._dialect, self._policy.local_now) if condition else "1 = 0"
        listed = listed_columns(self._dialect, self._columns)
        return f"(SELECT {listed}, CASE WHEN {deletes}\nTHEN 1 ELSE 0 END AS strata_deletes FROM {rows} AS strata_q)"

    def _has_key_in(self, rows: str, alias: str = "strata_t") -> str:
        return f"EXISTS (SELECT 1 FROM {rows} AS strata_k WHERE {self._same_key('strata_k', alias)})"

    def _same_key(self, left: str, right: str) -> str:
        names = (self._dialect.quote(column.name) for column in self._key)
        return " AND ".join(f"{left}.{name} = {right}.{name}" for name in names)

    @cached_property
    def _is_unmatched(self) -> str:
        """After a left join to `strata_t`."""
        return f"strata_t.{self._dialect.quote(self._key[0].name)} IS NULL"

    def _comparable(self, columns: Sequence[Column]) -> str:
        return ", ".join(self._dialect.comparable(self._dialect.quote(c.name), c.type) for c in columns)

    def _hash(self, columns: Sequence[Column], alias: str) -> str:
        return self._dialect.row_hash([(f"{alias}.{self._dialect.quote(c.name)}", c.type) for c in columns])

    def _kept(self, select: str) -> str:
        return self._dialect.relation(self._scratch.table(select))

    def _quoted(self, text: Text | None, clause: str) -> str:
        return self._dialect.quote(require_column(self._columns, text, clause).name) if text else ""
