"""The tables that models read, as one run sees them: versions first, and rows only when a version moved."""

from __future__ import annotations

import json
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property

from strata_adapters.changes.buckets import scan_buckets
from strata_adapters.changes.coarsening import coarsened
from strata_adapters.changes.fingerprints import Probe, fingerprint
from strata_adapters.changes.predicates import Term, listed, terms_of
from strata_adapters.errors import ScanRefused
from strata_adapters.partitioning import Partition, PartitionKey, Slice
from strata_adapters.receipts import Fingerprint, Ledger, Receipt, Segment, digest
from strata_adapters.tables import Column, DataType, Kind, Relation, TableInfo, typed_names
from strata_adapters.warehouse import Feed, TableFiles, Warehouse

#: The name of the one segment of an input that has no parts.
WHOLE = ""
_FILE_COLUMN = "strata_file_path"


class Input(ABC):
    """`version` changes whenever the rows may have. An input without one is scanned on every run."""

    version: str | None
    #: Whether nothing can change it during this command.
    holds_still = False

    def __init__(self, warehouse: Warehouse) -> None:
        self._warehouse = warehouse
        self._lock = threading.RLock()
        self._scanned: dict[str, dict[str, Segment]] = {}

    @property
    @abstractmethod
    def columns(self) -> tuple[Column, ...]: ...

    @abstractmethod
    def table(self, segments: Collection[str] | None = None) -> str:
        """A table expression that holds at least the rows of these segments; by default, of all."""

    @abstractmethod
    def moved(self) -> bool:
        """Whether `version` has gone out of date."""

    def segments(self) -> Mapping[str, str | None]:
        """The version of each segment."""
        return {WHOLE: self.version}

    def hidden_columns(self, sql: str) -> tuple[Column, ...]:
        """Those that this SQL may read though `*` leaves them out, such as the name of each row's file."""
        return ()

    def explain_change(self, before: Mapping[str, Segment]) -> str | None:
        """What happened to the segments, where that would mean something to a user."""
        return None

    def scan(self, probe: Probe, segments: Collection[str]) -> dict[str, Segment]:
        """Fingerprint these segments. Models that probe alike share the work."""
        with self._lock:
            scanned = self._scanned.setdefault(probe.name, {})
            if missing := [name for name in segments if name not in scanned]:
                found = coarsened(probe, self.read(probe, missing))
                versions = self.segments()
                scanned |= {name: Segment(versions[name], found.get(name, {})) for name in missing}
            return {name: scanned[name] for name in segments}

    def scan_buckets(self, probe: Probe, *, again: bool = False) -> dict[str, Segment]:
        """Fingerprint all of it by join key. Models that probe alike share the work, unless it is asked for `again`."""
        with self._lock:
            if again or probe.name not in self._scanned:
                found = scan_buckets(self._warehouse, self.table(), probe, self.version)
                return found if again else self._scanned.setdefault(probe.name, found)
            return self._scanned[probe.name]

    def read(
        self, probe: Probe, segments: Collection[str], where: str | None = None
    ) -> dict[str, dict[Slice, Fingerprint]]:
        """The fingerprints of these segments as they are at this moment."""
        table, labels = self._labelled(segments)
        groups = [*labels, *filter(None, probe.keys)]
        found: dict[str, dict[Slice, Fingerprint]] = {}
        for values, sums in fingerprint(self._warehouse, table, groups, probe.columns, where).items():
            part = probe.slice_of(values[len(labels) :])
            found.setdefault(self._segment_named(values[: len(labels)]), {})[part] = sums
        return found

    def _labelled(self, segments: Collection[str]) -> tuple[str, Sequence[Term]]:
        """A table expression over these segments, and the terms that tell which one a row is in."""
        return self.table(segments), ()

    def _segment_named(self, labels: Partition) -> str:
        return WHOLE


class TableInput(Input):
    """A table or view that Strata did not build, or that is no longer as Strata left it."""

    def __init__(self, warehouse: Warehouse, relation: Relation, info: TableInfo) -> None:
        super().__init__(warehouse)
        self.relation = relation
        self._info = info
        self.version = None if info.is_view else info.marker

    @property
    def columns(self) -> tuple[Column, ...]:
        return self._info.columns

    def table(self, segments: Collection[str] | None = None) -> str:
        return self._warehouse.dialect.relation(self.relation)

    def moved(self) -> bool:
        if self.holds_still:
            return False
        now = self._warehouse.tables([self.relation]).get(self.relation)
        return now is None or now.marker != self.version

    def read(
        self, probe: Probe, segments: Collection[str], where: str | None = None
    ) -> dict[str, dict[Slice, Fingerprint]]:
        """Where its owner forbids reading all of it, its version stands for its rows."""
        try:
            return super().read(probe, segments, where)
        except ScanRefused:
            if any(probe.keys):
                raise
            return {WHOLE: {probe.slice_of(()): (1, int(digest(self.version or self._this_run), 16))}}

    def files(self) -> TableFiles | None:
        return self._warehouse.table_files(self.relation)

    def feed(self) -> Feed | None:
        return self._warehouse.feed(self.relation, self._info) if self.version else None

    @cached_property
    def _this_run(self) -> str:
        return os.urandom(8).hex()


class FiledTableInput(TableInput):
    """A table whose metadata lists its files. Each is a segment, so only new ones are read."""

    def __init__(self, warehouse: Warehouse, relation: Relation, info: TableInfo, files: TableFiles) -> None:
        super().__init__(warehouse, relation, info)
        self._files = files

    def segments(self) -> Mapping[str, str | None]:
        return self._files.versions()

    def table(self, segments: Collection[str] | None = None) -> str:
        return f"({self._files.select(segments)})"

    def _labelled(self, segments: Collection[str]) -> tuple[str, Sequence[Term]]:
        return f"({self._files.select(segments, _FILE_COLUMN)})", [Term(_FILE_COLUMN, DataType(Kind.STRING))]

    def _segment_named(self, labels: Partition) -> str:
        return str(labels[0])


class ViewInput(TableInput):
    """A model's view whose rows follow from its SQL and the inputs `below` it alone."""

    def __init__(self, warehouse: Warehouse, relation: Relation, receipt: Receipt, below: Sequence[Input]) -> None:
        super().__init__(warehouse, relation, TableInfo(receipt.columns, is_view=True))
        self._below = below
        versions = [each.version for each in below]
        self.version = digest([receipt.version, versions]) if all(versions) else None

    def moved(self) -> bool:
        return any(each.moved() for each in self._below)

    def feed(self) -> None:
        return None


def shape_of(rows: Input) -> str:
    """It changes when a view over this input has to be made anew."""
    place = str(rows.relation) if isinstance(rows, TableInput) else None
    return digest([place, typed_names(rows.columns)])


class ModelInput(TableInput):
    """A model's table. With `keys`, each listed partition is a segment, versioned by the publish that wrote it."""

    #: False for a table of production's that an environment reads, which must not be given an index.
    is_own = True

    def __init__(
        self,
        warehouse: Warehouse,
        relation: Relation,
        receipt: Receipt,
        keys: Callable[[], Sequence[PartitionKey]],
        ledger: Callable[[], Ledger | None],
        version_now: Callable[[], str | None],
    ) -> None:
        super().__init__(warehouse, relation, TableInfo(receipt.columns, marker=receipt.version))
        self._find_keys = keys
        self._find_ledger = ledger
        self._version_now = version_now

    @cached_property
    def _partitions(self) -> tuple[Sequence[PartitionKey], dict[str, str | None]]:
        keys = self._find_keys()
        ledger = self._find_ledger() if keys else None
        if ledger is None or not ledger.lists_all:
            return (), {WHOLE: self.version}
        return keys, {json.dumps(partition): record.version for partition, record in ledger.partitions.items()}

    def segments(self) -> Mapping[str, str | None]:
        return self._partitions[1]

    def table(self, segments: Collection[str] | None = None) -> str:
        """Of a table that is a list of files, only those that hold the partitions, since each may be a download."""
        if segments is None or WHOLE in segments or (files := self.files()) is None:
            return super().table()
        wanted = files.holding(self._partitions[0], _partitions_named(segments)) if segments else ()
        return f"({files.select(wanted)})"

    def moved(self) -> bool:
        return self._version_now() != self.version

    def _labelled(self, segments: Collection[str]) -> tuple[str, Sequence[Term]]:
        keys, every = terms_of(self._partitions[0], self._warehouse.dialect), self._partitions[1]
        if not keys or len(segments) >= len(every):
            return self.table(), keys
        table, where = self.table(segments), listed(self._warehouse.dialect, keys, _partitions_named(segments))
        return f"(SELECT * FROM {table} AS strata_p WHERE {where})" if where else table, keys

    def _segment_named(self, labels: Partition) -> str:
        return json.dumps(labels) if labels else WHOLE


def _partitions_named(segments: Collection[str]) -> list[Partition]:
    return [tuple(json.loads(name)) for name in segments]
