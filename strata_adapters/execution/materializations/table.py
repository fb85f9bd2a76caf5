"""A table that equals its SQL: built whole, or with some partitions replaced."""

from __future__ import annotations

from strata_adapters.dialect import listed_columns
from strata_adapters.errors import Conflict, ModelError, WarehouseError
from strata_adapters.execution.materializations.base import Materialization, NotExact, Staging
from strata_adapters.execution.scope import Scope
from strata_adapters.keys import key_columns
from strata_adapters.partitioning import Slice, SliceSet
from strata_adapters.planning.facts import Traits
from strata_adapters.planning.freezing import FrozenPartitions
from strata_adapters.planning.reach import seen
from strata_adapters.project.contracts import widens
from strata_adapters.project.graph import Model
from strata_adapters.tables import Column, find_column


class Table(Materialization):
    @classmethod
    def claim(cls, model: Model) -> Traits | None:
        return Traits("replace")

    def stage(self) -> Staging:
        plan, table = self._job.plan, self._job.facts.table
        if plan.slices is not None:
            return self._stage_partitions(plan.slices)
        self._fill_stage(
            self._beside_frozen(plan.frozen, table.columns) if plan.frozen and table else self._bound.select()
        )
        return Staging(Scope())

    def _cut_down(self, slices: frozenset[Slice]) -> tuple[dict[str, str], dict[str, str]]:
        """A table and a filter for each aligned or ranged input: the files, and the rows, that the slices need."""
        bound, detection = self._bound, self._job.detection
        assert detection.ledger is not None
        tables, filters = {}, {}
        for name, rows in bound.inputs.items():
            edge, record = detection.edges[name], detection.ledger.inputs[name]
            if any(edge.keys):
                read = seen(record.totals(), slices, edge.ranged, edge.reach) if edge.reach else slices
                wanted = SliceSet(read)
                needed = [
                    at for at, segment in record.segments.items() if any(map(wanted.overlaps, segment.fingerprints))
                ]
                filters[name] = self._conditions.within(bound.probe(name, edge).keys, read)
                tables[name] = f"(SELECT * FROM {rows.table(needed)} AS strata_i WHERE {filters[name]})"
        return tables, filters

    def _stage_partitions(self, slices: frozenset[Slice]) -> Staging:
        bound, detection, frozen = self._bound, self._job.detection, self._job.plan.frozen
        tables, filters = self._cut_down(slices)
        where = self._conditions.within(bound.partition_terms, slices)
        where += f" AND {self._conditions.not_frozen(bound.partition_terms, frozen)}" if frozen else ""
        try:
            self._fill_stage(f"SELECT * FROM (\n{bound.select(tables)}\n) AS strata_q WHERE {where}")
        except WarehouseError as error:
            # The days at the rim of what is read have only part of their windows, and may divide by zero.
            if not isinstance(error, Conflict) and any(edge.reach for edge in detection.edges.values()):
                raise NotExact(f"it failed on a range of days ({error.message.splitlines()[0]})") from None
            raise
        return Staging(Scope(where, slices), filters)

    def _beside_frozen(self, frozen: FrozenPartitions, old_columns: tuple[Column, ...]) -> str:
        """Frozen rows get NULL in a new column, and lose a dropped one, but a value is never narrowed."""
        bound, dialect = self._bound, self._dialect
        problems = [
            f"they have no column {name} to be partitioned by"
            for name in key_columns(self._model.partition_by[frozen.position])
            if not find_column(old_columns, name)
        ]
        carried = []
        for column in bound.columns:
            old = find_column(old_columns, column.name)
            if old and old.type != column.type and not widens(old.type, column.type):
                problems.append(f"{column.name} was {old.type} and is now {column.type}")
            value = dialect.cast(dialect.quote(old.name) if old else "NULL", column.type)
            carried.append(f"{value} AS {dialect.quote(column.name)}")
        if problems:
            raise ModelError(
                f"the frozen partitions cannot be kept: {problems[0]}",
                hint="Undo that change, or rebuild them too with --full-refresh --allow-removal.",
                position=self._model.declared.name.position(),
            )
        names = listed_columns(dialect, bound.columns)
        thawed = self._conditions.not_frozen(bound.partition_terms, frozen)
        kept = f"SELECT {', '.join(carried)} FROM {dialect.relation(self._model.relation)}"
        return (
            f"SELECT {names} FROM (\n{bound.select()}\n) AS strata_q WHERE {thawed}\nUNION ALL\n"
            f"SELECT {names} FROM ({kept}) AS strata_q WHERE NOT {thawed}"
        )
