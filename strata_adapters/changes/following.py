"""Follows inputs row by row: from the cursor in a model's receipt to the rows that came and went since."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from strata_adapters.changes.bound_model import BoundModel
from strata_adapters.changes.buckets import MOST_STORED, bucket_term
from strata_adapters.changes.feeds import FedTable, is_of_a_feed
from strata_adapters.changes.fingerprints import Probe, fingerprint
from strata_adapters.changes.inputs import WHOLE, FiledTableInput, Input, ModelInput, TableInput
from strata_adapters.changes.row_changes import WEIGHT, RowChange, difference, hashed
from strata_adapters.dialect import listed_columns
from strata_adapters.drivers import retrying
from strata_adapters.errors import Conflict, WarehouseError
from strata_adapters.files import is_on_s3
from strata_adapters.project.graph import Graph, Source
from strata_adapters.receipts import Fingerprint, InputRecord, Segment, digest
from strata_adapters.state.logs import Link, Logs, way_between
from strata_adapters.state.scratch import Scratch
from strata_adapters.tables import Column, Relation
from strata_adapters.warehouse import TableFiles, Warehouse


@dataclass(frozen=True)
class Present:
    """An input's state in this run, and the links that lead to it. `mirror` is an expression with just that state."""

    cursor: str
    links: Sequence[Link]
    #: The columns that the mirror and the links' tables hold.
    kept: Sequence[Column]
    mirror: str | None = None
    #: Set for a table that keeps its own past.
    files: TableFiles | None = None
    #: The table of Strata's own from which a refresh by key reads it.
    own: Relation | None = None
    #: The fingerprint over the `kept` columns, where it is known.
    total: Fingerprint | None = None
    fed: FedTable | None = None


@dataclass(frozen=True)
class Trail:
    """What a model has of its inputs, row by row. `changes` has None for one that changed in an unknown way."""

    cursors: Mapping[str, str] = field(default_factory=dict)
    changes: Mapping[str, RowChange | None] = field(default_factory=dict)
    mirrors: Mapping[str, str] = field(default_factory=dict)


class Follower:
    """With no `logs`, it knows only what feeds and lists of files tell. Each input is examined once in a run.

    `is_of_use` says whether a change of so many rows, in a source of so many, is worth logging.
    """

    def __init__(
        self, warehouse: Warehouse, graph: Graph, logs: Logs | None, is_of_use: Callable[[int, int], bool]
    ) -> None:
        self._is_of_use = is_of_use
        self._warehouse = warehouse
        self._dialect = warehouse.dialect
        self._graph = graph
        self._logs = logs
        self._presents: dict[str, Present | None] = {}
        self._feeds: dict[str, FedTable | None] = {}
        self._changes: dict[tuple[str, str], RowChange | None] = {}
        self._locks = defaultdict[str, threading.RLock](threading.RLock)
        #: Why a source has no mirror.
        self.refusals: dict[str, str] = {}
        #: The sources that changed too much to be compared.
        self.outrun: set[str] = set()
        #: The sums of changes that were taken, by their table and the columns that were hashed.
        self._sums: dict[tuple[str, tuple[Column, ...]], Fingerprint] = {}

    def advanced(self, name: str, rows: Input, probe: Probe, old: InputRecord, cursor: str) -> InputRecord | None:
        """A table's fingerprints now, from those at the cursor and the change alone."""
        if not (self._logs or is_of_a_feed(cursor)) or not _is_one_table(rows) or old.probe != probe.name:
            return None
        present = self._present(name, rows)
        if not present or not (change := self._since(rows, present, cursor)):
            total = present and not any(probe.keys) and _known_total(present, probe.columns)
            parts = {probe.slice_of(()): total} if total and total[0] else None
            return InputRecord(probe.name, probe.columns, {WHOLE: Segment(rows.version, parts)}) if parts else None
        totals, segment, groups = old.totals(), WHOLE, [key for key in probe.keys if key]
        if probe.by_bucket:
            [segment] = old.segments
            groups = [bucket_term(self._dialect, probe, int(segment))]
        try:
            found = change.fingerprints(self._warehouse, groups, probe.columns)
        except WarehouseError:
            return None
        self._sums[change.table, probe.columns] = sum(n for n, _ in found.values()), sum(h for _, h in found.values())
        for values, (count, hashes) in found.items():
            part = values if probe.by_bucket else probe.slice_of(values)
            before = totals.get(part, (0, 0))
            totals[part] = (before[0] + count, before[1] + hashes)
        left = {part: sums for part, sums in totals.items() if sums[0]}
        count = sum(n for n, _ in left.values())
        if present.fed and (count != present.fed.rows or any(sums[0] < 0 for sums in left.values())):
            return None
        # The number of buckets follows that of the rows, and must be the one that a scan would choose.
        if probe.by_bucket and (int(segment) == MOST_STORED) != (count > MOST_STORED):
            return None
        return InputRecord(probe.name, probe.columns, {segment: Segment(rows.version, left)})

    def trail(
        self,
        bound: BoundModel,
        records: tuple[Mapping[str, InputRecord], Mapping[str, InputRecord]],
        cursors: Mapping[str, str],
        wanted: Collection[str],
    ) -> Trail:
        """From the old `records` to the new ones. A change counts only if it adds up to just their difference.

        The inputs that have `cursors` go on being followed, and those that are `wanted` begin to be.
        """
        new_cursors, changes, mirrors = {}, {}, dict[str, str]()
        for name, new in records[1].items():
            rows, old, cursor = bound.inputs[name], records[0].get(name), cursors.get(name)
            old = old if old and old.probe == new.probe else None
            if cursor and old == new and rows.version and all(each.version for each in new.segments.values()):
                new_cursors[name] = cursor
                continue
            change = self._added_files(rows, old, new) if old and not cursor and old.total != new.total else None
            # Added files spare a mirror. Without logs there is none to spare, and a lake's cursor costs nothing.
            begins = name in wanted and not (change and self._logs)
            present = self._present(name, rows) if cursor or begins else None
            if present and cursor and old:
                change = self._since(rows, present, cursor)
            change = change if change and old and self._fits(change, old, new) else None
            if present and (change or self._holds(present, rows, new)):
                new_cursors[name] = present.cursor
                mirrors |= {name: present.mirror} if present.mirror else {}
            if old is None or old.total != new.total:
                changes[name] = change
        return Trail(new_cursors, changes, mirrors)

    def own_table(self, name: str, rows: Input) -> Relation | None:
        """The table of Strata's own in which a refresh by key looks up this input's rows, if it does."""
        present = self._presents.get(name)
        if isinstance(rows, ModelInput) and not self._graph.source(name):
            return rows.relation if rows.is_own else None
        return present.own if present else None

    def has_moved(self, trail: Trail) -> bool:
        """Whether another run has since moved one of these mirrors on."""
        return not self._are_current({trail.cursors[name] for name in trail.mirrors})

    def _are_current(self, cursors: set[str]) -> bool:
        cursors = {cursor for cursor in cursors if not is_of_a_feed(cursor)}
        return not cursors or (self._logs is not None and cursors <= self._logs.mirror_cursors())

    def fed(self, name: str, rows: Input) -> FedTable | None:
        with self._locks[name]:
            if name not in self._feeds:
                self._feeds[name] = FedTable.open(self._warehouse, rows) if _is_one_table(rows) else None
            return self._feeds[name]

    def may_mirror(self, name: str) -> bool:
        source = self._graph.source(name)
        return source is not None and source.may_mirror and not self._is_fetched(source)

    def _is_fetched(self, source: Source) -> bool:
        return self._warehouse.files is not None and any(map(is_on_s3, source.patterns))

    def forget(self, name: str) -> None:
        with self._locks[name]:
            self._presents.pop(name, None)
            self._feeds.pop(name, None)

    def _tables_below(self, source: Source) -> Collection[Relation]:
        """Inside dbt, views are not looked into until it matters."""
        if source.tables_below or source.relation is None or not self._graph.grows:
            return source.tables_below
        from strata_adapters.analysis.views import tables_read

        return tables_read(self._warehouse, [source.relation])[source.relation].tables

    def _present(self, name: str, rows: Input) -> Present | None:
        with self._locks[name]:
            if name not in self._presents and (fed := self.fed(name, rows)):
                self._presents[name] = Present(fed.cursor, (), rows.columns, fed.table, fed=fed)
            elif name not in self._presents:
                self._presents[name] = None
                try:
                    self._presents[name] = self._examine(name, rows, self._logs) if self._logs else _of_files(rows)
                except WarehouseError as error:
                    self.refusals[name] = f"it could not be mirrored ({error.message.splitlines()[0]})"
            return self._presents[name]

    def _examine(self, name: str, rows: Input, logs: Logs) -> Present | None:
        source = self._graph.source(name)
        if isinstance(rows, ModelInput) and source is None:
            logs.prepare()
            return Present(str(rows.version), logs.links(name), rows.columns)
        if source and self._is_fetched(source):
            self.refusals[name] = "to compare it with a mirror, all its objects would be fetched"
            return None
        if source is None or not self.may_mirror(name):
            self.refusals[name] = "it has mirror: false" if source else "Strata did not leave its table as it is"
            return None
        if source.relation and self._warehouse.is_under_policy([source.relation, *self._tables_below(source)]):
            self.refusals[name] = "a table under a row or masking policy is never copied"
            return None
        picks = [model.reads[name].pick(rows.columns) for model in self._graph.models.values() if name in model.reads]
        picks = [rows.columns] if self._graph.grows else picks
        read = [column for column in rows.columns if any(column in pick for pick in picks)]
        # In a reader's own order, the mirror's hashes are those of its fingerprints.
        kept = next((pick for pick in picks if len(pick) == len(read)), read) or rows.columns[:1]
        logs.prepare()
        return retrying(partial(self._mirrored, name, rows, kept, logs), lambda error: isinstance(error, Conflict))

    def _mirrored(self, name: str, rows: Input, kept: Sequence[Column], logs: Logs) -> Present:
        """A source that holds still is as good to read as its mirror."""
        from strata_adapters.changes.block_mirror import BlockMirror
        from strata_adapters.changes.mirror import Mirror, Original

        warehouse, source = self._warehouse, Original(name, rows.table(), kept, self._is_of_use)
        with Scratch.open(warehouse, logs.relation(f"mirror_{digest([warehouse.schema, name])}")) as scratch:
            if isinstance(rows, TableInput) and logs.is_atomic and (blocks := warehouse.blocks(rows.relation, kept)):
                mirror: Mirror = BlockMirror(warehouse, logs, scratch, source, blocks, is_read=not rows.holds_still)
            else:
                mirror = Mirror(warehouse, logs, scratch, source)
            link = mirror.catch_up()
        self.outrun.update([name] * mirror.was_outrun)
        own = None if rows.holds_still else logs.relation(link.table)
        table = f"(SELECT {self._padded(rows, kept)} FROM {self._dialect.relation(own)})" if own else None
        return Present(link.start, logs.links(name), kept, table, own=own, total=mirror.total(link))

    def _since(self, rows: Input, present: Present, cursor: str) -> RowChange | None:
        if present.fed:
            if (at := (cursor, present.fed.table)) not in self._changes:
                self._changes[at] = present.fed.since(cursor)
            return self._changes[at]
        if present.files:
            with suppress(WarehouseError):  # its old files may be gone
                return self._between_versions(rows.columns, present.files.as_of(cursor), present.files)
        way = way_between(present.links, cursor, present.cursor)
        if way is None or self._logs is None:
            return None
        tables = [self._dialect.relation(self._logs.relation(link.table)) for link in way if link.table]
        selects = [f"SELECT {self._padded(rows, present.kept)}, {WEIGHT} FROM {table}" for table in tables]
        listed = listed_columns(self._dialect, rows.columns)
        return RowChange(f"({' UNION ALL '.join(selects)})", listed, sum(link.rows for link in way))

    def _between_versions(self, columns: Sequence[Column], old: TableFiles | None, new: TableFiles) -> RowChange | None:
        """Only the files that came and went are read. Rows that merely moved between them cancel out."""
        if old is None:
            return None
        came, went = (
            hashed(self._dialect, f"({one.select(dict(one.versions().items() - other.versions().items()))})", columns)
            for one, other in ((new, old), (old, new))
        )
        table = f"({difference(self._dialect, came, went, columns)})"
        [(count,)] = self._warehouse.execute(f"SELECT COUNT(*) AS n FROM {table} AS strata_c")
        return RowChange(table, listed_columns(self._dialect, columns), int(count))

    def _added_files(self, rows: Input, old: InputRecord, new: InputRecord) -> RowChange | None:
        if _is_one_table(rows) or not new.segments.keys() <= rows.segments().keys():
            return None
        if any(new.segments.get(name) != segment for name, segment in old.segments.items()):
            return None
        added, listed = new.segments.keys() - old.segments.keys(), listed_columns(self._dialect, rows.columns)
        table = f"(SELECT {listed}, 1 AS {WEIGHT} FROM {rows.table(added)} AS strata_i)"
        return RowChange(table, listed, new.total[0] - old.total[0])

    def _fits(self, change: RowChange, old: InputRecord, new: InputRecord) -> bool:
        with suppress(WarehouseError):
            known = self._sums.get((change.table, tuple(new.columns)))
            count, hashes = known or change.fingerprints(self._warehouse, (), new.columns).get((), (0, 0))
            return (old.total[0] + count, old.total[1] + hashes) == new.total
        return False

    def _holds(self, present: Present, rows: Input, record: InputRecord) -> bool:
        """Whether the present state is the one that was fingerprinted."""
        if present.mirror is None or present.fed:
            return not rows.moved()
        with suppress(WarehouseError):
            found = _known_total(present, record.columns)
            found = found or fingerprint(self._warehouse, present.mirror, (), record.columns).get((), (0, 0))
            return found == record.total and self._are_current({present.cursor})
        return False

    def _padded(self, rows: Input, kept: Sequence[Column]) -> str:
        """All of the input's columns, with NULL in those that no model reads."""
        quote, cast = self._dialect.quote, self._dialect.cast
        return ", ".join(
            quote(each.name) if each in kept else f"{cast('NULL', each.type)} AS {quote(each.name)}"
            for each in rows.columns
        )


def _known_total(present: Present, columns: Sequence[Column]) -> Fingerprint | None:
    return present.total if list(columns) == list(present.kept) else None


def _of_files(rows: Input) -> Present | None:
    files = rows.files() if isinstance(rows, TableInput) else None
    return Present(files.cursor, (), rows.columns, files=files) if files and files.cursor else None


def _is_one_table(rows: Input) -> bool:
    return isinstance(rows, TableInput) and not isinstance(rows, FiledTableInput)
