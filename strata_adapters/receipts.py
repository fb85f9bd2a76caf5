"""What Strata remembers of each model: a small receipt, read on every run, and a ledger, read when something moved."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from functools import cached_property

from strata_adapters.partitioning import Partition, Slice
from strata_adapters.tables import Column, DataType

#: A row count, and the sum of the rows' hashes.
Fingerprint = tuple[int, int]
Fingerprints = Mapping[Slice, Fingerprint]
#: The most partitions that a ledger names, of its table or of one reading of an input.
MOST_LISTED = 10_000


def summed(fingerprints: Iterable[tuple[Slice, Fingerprint]]) -> dict[Slice, Fingerprint]:
    totals: dict[Slice, Fingerprint] = {}
    for part, (rows, hashes) in fingerprints:
        earlier = totals.get(part, (0, 0))
        totals[part] = (earlier[0] + rows, earlier[1] + hashes)
    return totals


def digest(value: object) -> str:
    """A short, stable name for a JSON value."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:24]


@dataclass(frozen=True)
class Cost:
    """How long staging took when the model was last built whole, and from how many rows."""

    rows_read: int
    whole_seconds: float
    #: In how many refreshes in a row keys were worth a try, and then did not pay.
    misses: int = 0


@dataclass(frozen=True)
class Receipt:
    """Published with the table.

    `version` is new whenever the rows are. `inputs` holds the version of each input when it was last compared, or None
    for one that has no version and must be scanned. `unsettled` says that the ledger lists partitions still to be
    rebuilt. `intent` marks a publish that began and has not ended.
    """

    definition: Mapping[str, str]
    built_at: datetime
    checked_at: datetime
    version: str = ""
    identity: str | None = None
    rows: int = 0
    columns: tuple[Column, ...] = ()
    key_types: tuple[DataType, ...] = ()
    inputs: Mapping[str, str | None] = field(default_factory=dict)
    volatile: str | None = None
    today: date | None = None
    frozen_before: datetime | None = None
    late_rows: int = 0
    unsettled: bool = False
    intent: bool = False
    is_view: bool = False
    #: A digest of the checks that all its rows have been through.
    checks: str | None = None
    #: Digests of the other tables that those checks read, as they then were.
    check_inputs: str | None = None
    #: The name of the project that built it.
    project: str | None = None
    #: The hash recipe and the sum of its rows' hashes, and the warehouse's marker when they were last so.
    content: str | None = None
    marker: str | None = None
    #: The warehouse's seal of the rows that have this content, as text.
    seal: str | None = None
    #: A digest of each user's function, operator or type that its SQL may use.
    uses: Mapping[str, str] = field(default_factory=dict)
    #: Partitions before this have been frozen, and stay so whatever the clock and the span become.
    kept_before: datetime | None = None
    #: For each state table that goes with these rows: its number, and that of the last publish in it that counts.
    state_tables: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    #: With `intent`: the content that the publish was to leave, and the state tables that go with that.
    intended_content: str | None = None
    intended_tables: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    #: For each input that is followed row by row, the state of it that the ledger describes.
    cursors: Mapping[str, str] = field(default_factory=dict)
    cost: Cost | None = None
    #: Of a model that dbt adds to: its last run changed it, so another may.
    is_settling: bool = False
    #: Of a model that names its schema: the default schema of the target that built it.
    home: str | None = None
    #: The roles that Strata let read it, the columns that it commented on, and a digest of all that.
    granted: tuple[str, ...] = ()
    commented: tuple[str, ...] = ()
    annotated: str | None = None

    @property
    def accumulated(self) -> bool:
        """Whether the table was built to keep rows that its SQL no longer gives."""
        return "merge" in self.definition

    @property
    def keeps_history(self) -> bool:
        """Whether the table may hold what a rebuild would lose: merged rows, or frozen partitions."""
        return self.accumulated or "frozen_after" in self.definition


@dataclass(frozen=True)
class Segment:
    """A part of an input that changes as one: a file, a partition of a model, or a whole table."""

    version: str | None
    fingerprints: Fingerprints


@dataclass(frozen=True)
class InputRecord:
    """What a model consumed of one input. Fingerprints compare only under one `probe`: recipe, columns and keys."""

    probe: str
    columns: tuple[Column, ...]
    segments: Mapping[str, Segment]

    def totals(self) -> dict[Slice, Fingerprint]:
        """Fingerprints by partition, whichever segments the rows lie in."""
        return summed(each for segment in self.segments.values() for each in segment.fingerprints.items())

    @cached_property
    def total(self) -> Fingerprint:
        sums = [each for segment in self.segments.values() for each in segment.fingerprints.values()]
        return sum(rows for rows, _ in sums), sum(hashes for _, hashes in sums)


@dataclass(frozen=True)
class PartitionRecord:
    """`version` is that of the publish that wrote it. `content` is the sum of its rows' hashes."""

    rows: int
    version: str
    content: str | None = None

    @property
    def hashes(self) -> int:
        """The first release kept a digest instead, which a lake never needs to replace."""
        return int(self.content) if self.content and self.content.lstrip("-").isdecimal() else 0


@dataclass(frozen=True)
class Tally:
    """Some partitions in all: their number, their rows, and the sum of the rows' hashes."""

    partitions: int = 0
    rows: int = 0
    hashes: int = 0

    def plus(self, records: Mapping[Partition, PartitionRecord], sign: int = 1) -> Tally:
        return Tally(
            self.partitions + sign * len(records),
            self.rows + sign * sum(record.rows for record in records.values()),
            self.hashes + sign * sum(record.hashes for record in records.values()),
        )


@dataclass(frozen=True)
class Ledger:
    """The table equals its SQL over inputs with these fingerprints, but for the `unsettled` slices."""

    partitions: Mapping[Partition, PartitionRecord] = field(default_factory=dict)
    inputs: Mapping[str, InputRecord] = field(default_factory=dict)
    unsettled: frozenset[Slice] = frozenset()
    #: What a build that takes frozen partitions too has yet to do.
    owed: frozenset[Slice] = frozenset()
    #: The table's other partitions. Where there are too many to store, they are looked up in the table when needed.
    unlisted: Tally = Tally()

    @property
    def tally(self) -> Tally:
        return self.unlisted.plus(self.partitions)

    @property
    def lists_all(self) -> bool:
        """Whether its stored form names every partition."""
        return not self.unlisted.partitions and len(self.partitions) <= MOST_LISTED

    def listing(self, found: Mapping[Partition, PartitionRecord]) -> Ledger:
        """With these of the table's partitions named."""
        return replace(self, partitions=found, unlisted=self.tally.plus(found, -1))

    def content(self, hash_version: str) -> str:
        return content_of(hash_version, self.tally.hashes)


def content_of(hash_version: str, hashes: int) -> str:
    return f"{hash_version} {hashes}"


def content_with(content: str, hashes: int) -> str:
    hash_version, _, before = content.rpartition(" ")
    return content_of(hash_version, int(before) + hashes)


@dataclass(frozen=True)
class FileNote:
    """What was learnt by opening one file of a source: its shape, and the newest value of the freshness column."""

    version: str
    shape: str
    newest: Mapping[str, str | None] = field(default_factory=dict)
    #: A digest of its bytes, if it is loaded into the warehouse.
    content: str = ""
