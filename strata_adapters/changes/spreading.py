"""From what changed in an input, or in the date, to the partitions that can differ because of it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from datetime import date

from strata_adapters.analysis.edges import EARLIER_MARK, TODAY_MARK, Edge, KeyQuery, Reach
from strata_adapters.changes.bound_model import BoundModel
from strata_adapters.changes.buckets import bucket_sql, changed_buckets
from strata_adapters.changes.predicates import MOST_TERMS, Term, any_of
from strata_adapters.dialect import Dialect
from strata_adapters.errors import WarehouseError
from strata_adapters.partitioning import Partition, Slice, everything, is_everything
from strata_adapters.planning.decision import FEW, Change
from strata_adapters.planning.reach import listed_in_reach, seeing
from strata_adapters.planning.reasons import counted
from strata_adapters.receipts import InputRecord

_MOST_CHANGED_BUCKETS = 4000


class ReachFinder:
    """`partitions` lists the table's own. `has_read` says whether any answer came from reading the inputs again."""

    def __init__(self, bound: BoundModel, dialect: Dialect, partitions: Callable[[], Collection[Partition]]) -> None:
        self.has_read = False
        self._bound = bound
        self._partitions = partitions
        self._dialect = dialect
        self._whole = everything(len(bound.partition_terms))

    def of_slices(self, edge: Edge, changed: frozenset[Slice], detail: str | None) -> Change:
        if is_everything(changed):
            return Change(changed, detail or "rows changed", edge.why)
        detail = detail or f"rows changed for {counted(len(changed), 'partition')}"
        try:
            return Change(self._in_reach(changed, edge.ranged, edge.reach), detail)
        except WarehouseError as error:
            return self._unknown(detail, error)

    def of_join_keys(self, edge: Edge, before: InputRecord, after: InputRecord, *, by_key: bool) -> Change | None:
        """With `by_key`, the changed rows are known, so no input is read to look up more than a few keys."""
        count, buckets = changed_buckets(before, after)
        if not buckets:
            return None
        detail = f"rows changed for {counted(len(buckets), 'join key')}"
        if len(buckets) > (FEW if by_key else _MOST_CHANGED_BUCKETS):
            return Change(self._whole, detail, "too many of its join keys changed to look each up")
        joined = [Term(f"strata_j{number}", key_type) for number, (_, key_type) in enumerate(edge.join_keys)]
        lists = [", ".join(map(str, buckets[at : at + MOST_TERMS])) for at in range(0, len(buckets), MOST_TERMS)]
        bucket = f"{bucket_sql(self._dialect, joined, count)} AS strata_bucket"
        where = any_of([f"strata_bucket IN ({each})" for each in lists])
        selects = (f"SELECT strata_c.*, {bucket} FROM (\n{self._filled(c)}\n) AS strata_c" for c in edge.key_queries)
        return self._looked_up(
            edge.key_queries, [f"SELECT * FROM ({s}) AS strata_b WHERE {where}" for s in selects], detail
        )

    def of_date(self, earlier: date | None, today: date) -> Change | None:
        edge = self._bound.clock_edge
        detail = f"was {earlier}, is {today}"
        if not edge.key_queries or earlier is None:
            return Change(self._whole, detail, edge.why)
        dated = (c.sql.replace(TODAY_MARK, str(today)).replace(EARLIER_MARK, str(earlier)) for c in edge.key_queries)
        selects = [self._filled(replace(c, sql=sql)) for c, sql in zip(edge.key_queries, dated, strict=True)]
        return self._looked_up(edge.key_queries, selects, detail)

    def _filled(self, key_query: KeyQuery) -> str:
        return key_query.fill(lambda name: self._bound.inputs[name].table())

    def _looked_up(self, key_queries: Sequence[KeyQuery], selects: Sequence[str], detail: str) -> Change | None:
        bound, slices = self._bound, frozenset[Slice]()
        self.has_read = True
        try:
            for key_query, select in zip(key_queries, selects, strict=True):
                terms = [Term(f"strata_k{at}", bound.partition_terms[at].type) for at in key_query.positions]
                rows = bound.distinct(select, terms)
                values = (dict(zip(key_query.positions, row, strict=True)) for row in rows)
                found = frozenset(
                    tuple(each.get(at, ...) for at in range(len(bound.partition_terms))) for each in values
                )
                slices |= self._in_reach(found, key_query.ranged, key_query.reach)
        except WarehouseError as error:
            return self._unknown(detail, error)
        return Change(slices, detail) if slices else None

    def _in_reach(self, changed: frozenset[Slice], position: int, reach: Reach) -> frozenset[Slice]:
        if not reach or not changed:
            return changed
        if (listed := listed_in_reach(changed, position, reach)) is not None:
            return listed
        # With no end to the days, take those that the table has and those that a rebuild would have.
        self.has_read = True
        exact = [key.type.is_exact for key in self._bound.partition_terms]
        known = {*self._partitions(), *self._bound.partitions}
        named = {
            tuple(value if is_exact else ... for value, is_exact in zip(part, exact, strict=True)) for part in known
        }
        return seeing(named, changed, position, reach)

    def _unknown(self, detail: str, error: WarehouseError) -> Change:
        return Change(
            self._whole, detail, f"the partitions that it reaches could not be found ({error.message.splitlines()[0]})"
        )
