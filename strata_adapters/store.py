"""A place for open tables: their catalog, their files, and a local engine that reads them.

A store knows nothing of names, grants or the Index. The door in `catalog/` adds those, and makes a `Warehouse` of it.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import IO, ClassVar

from strata_adapters.dialect import Dialect
from strata_adapters.partitioning import PartitionKey, Slice
from strata_adapters.tables import Column, Relation
from strata_adapters.warehouse import Settings, Warehouse

#: Starts the name of each engine schema that stands for a schema of the lake.
ENGINE_PREFIX = "lake:"


def engine_relation(relation: Relation) -> Relation:
    """A table's name in the engine, which has one catalog where the lake has many."""
    above = (part.replace("%", "%25").replace(".", "%2E") for part in relation.parts[:-1])
    return Relation(relation.name, ENGINE_PREFIX + ".".join(above))


@dataclass(frozen=True)
class Place:
    """Where the store's catalog keeps a table."""

    namespace: tuple[str, ...]
    name: str

    def __str__(self) -> str:
        return ".".join((*self.namespace, self.name))


@dataclass(frozen=True)
class Snapshot:
    """One commit. `notes` are those of its `Change`. A count is None where the writer left it out."""

    id: int
    parent: int | None
    committed_at: datetime
    #: append, overwrite, delete, or replace: the last moves rows between files and changes none.
    operation: str
    notes: Mapping[str, str] = field(default_factory=dict)
    rows: int | None = None
    files: int | None = None
    size: int | None = None
    added_rows: int = 0
    removed_rows: int = 0
    added_files: int = 0
    removed_files: int = 0
    #: The table's `schema_version` when this was committed.
    schema_version: str = ""


@dataclass(frozen=True)
class Scan:
    """A SELECT for the engine, and every local file that it opens."""

    sql: str
    paths: tuple[str, ...] = ()


@dataclass(frozen=True)
class Change:
    """What one snapshot does. With no `select` and nothing removed, it carries only its notes.

    `select` gives the rows to add. Unless the change `replaces_all`, they have exactly the table's columns, and follow
    its layout. If it does, the table takes their columns, and the layout for `keys`; None keeps the layout it has.
    """

    select: str | None = None
    removed: Collection[str] = ()
    replaces_all: bool = False
    keys: Sequence[PartitionKey] | None = None
    #: Short text. The names start with `strata.`.
    notes: Mapping[str, str] = field(default_factory=dict)
    #: Too long for a note. It lives as long as a snapshot that has it.
    attachment: bytes | None = None
    #: Whether, with no `attachment`, the snapshot has that of the last one that has any.
    keeps_attachment: bool = False
    #: Whether `ancestry` should reach it even after another engine has expired it, until a later one lasts.
    lasts: bool = False


@dataclass(frozen=True)
class Vacuumed:
    snapshots: int = 0
    files: int = 0
    size: int = 0


class StoredTable(ABC):
    """One version of a table. It never changes: later commits do not show in it."""

    place: Place
    #: Stays through renames and commits, and is never used again.
    uuid: str
    #: The folder of its files.
    location: str
    #: In the engine's types: those that were written, even where the format has to store them as others.
    columns: tuple[Column, ...]
    properties: Mapping[str, str]
    #: The physical partitioning, in words such as `day(ts), region`; empty if there is none.
    layout: str
    #: Oldest first, those left behind by a rollback included.
    snapshots: Sequence[Snapshot]
    current: Snapshot | None
    #: Changes when the same files come to give other values, as when a column is dropped and added again.
    schema_version: str = ""

    def ancestry(self) -> Iterator[Snapshot]:
        """The current snapshot, and those before it that have not expired."""
        by_id, snapshot = {each.id: each for each in self.snapshots}, self.current
        while snapshot is not None:
            yield snapshot
            snapshot = None if snapshot.parent is None else by_id.get(snapshot.parent)

    @abstractmethod
    def files(self) -> Mapping[str, str]:
        """The name of each data file, and a short version that changes whenever its rows may. Opens none of them."""

    @abstractmethod
    def scan(self, files: Collection[str] | None = None, file_column: str | None = None) -> Scan:
        """Exactly `columns`, from these files (perhaps none), or else from all.

        With `file_column`, a last column of that name holds each row's file, as `files` names it.
        """

    @abstractmethod
    def count(self) -> int:
        """The exact number of rows, from metadata where that can tell."""

    def files_holding(self, keys: Sequence[PartitionKey], slices: Collection[Slice]) -> Collection[str]:
        """At least every file that has a row in these slices. Opens none of them."""
        return self.files().keys()

    @abstractmethod
    def attachment(self, snapshot: Snapshot) -> bytes | None:
        """None if the snapshot has none, or its file is gone."""

    def as_of(self, version: int | datetime) -> StoredTable | None:
        """The table, to be read, at the snapshot of this id or of this moment. None if that is not kept."""
        return None


class Storage(ABC):
    """Plain files, for volumes. A path is relative and has `/` between its parts. No link is ever followed."""

    @abstractmethod
    def put(self, path: str, content: IO[bytes]) -> None:
        """Write all of the file, or nothing."""

    @abstractmethod
    def open(self, path: str) -> IO[bytes] | None:
        """None if there is no such file."""

    @abstractmethod
    def list(self, folder: str) -> dict[str, int]:
        """The size of each file at any depth, by its path below the folder."""

    @abstractmethod
    def delete(self, path: str) -> None:
        """Deleting a file that is not there does nothing."""


class TableStore(ABC):
    """The constructor only reads the URL. Threads may share a store. A read-only one creates nothing.

    A catalog or storage that cannot be reached raises ConnectionFailed, and one that refuses raises WarehouseError.
    """

    schemes: ClassVar[tuple[str, ...]]
    #: The engine's SQL, with tables named by `engine_relation`.
    dialect: Dialect

    def __init__(self, settings: Settings, *, frugal: bool = False) -> None:
        """A `frugal` store only moves rows about, so its engine is given little memory."""
        self.settings = settings
        self.frugal = frugal

    @property
    @abstractmethod
    def engine(self) -> Warehouse:
        """A private, empty database that reads local files, and spills to disk what memory cannot hold."""

    @property
    @abstractmethod
    def storage(self) -> Storage: ...

    @property
    def default_index(self) -> str | None:
        """The URL of the database that suits the Index of this store, where the user names none."""
        return None

    @abstractmethod
    def load(self, place: Place) -> StoredTable | None:
        """The table as it is now; None if it, or its namespace, does not exist."""

    @abstractmethod
    def names(self, namespace: tuple[str, ...]) -> list[str]:
        """The tables in a namespace; none if it does not exist."""

    @abstractmethod
    def create_namespace(self, namespace: tuple[str, ...]) -> None:
        """With those above it, where they are missing."""

    @abstractmethod
    def create(
        self, place: Place, columns: Sequence[Column], keys: Sequence[PartitionKey], properties: Mapping[str, str]
    ) -> StoredTable:
        """An empty table with no snapshot, in a folder of its own. Raises Conflict if the place is taken."""

    @abstractmethod
    def commit(self, base: StoredTable, change: Change) -> StoredTable:
        """Add exactly one snapshot, by compare-and-swap, and never retry.

        Raises Conflict, with nothing changed, if the table's snapshot or columns are no longer those of `base`. After
        ConnectionFailed the commit may or may not have landed.
        """

    @abstractmethod
    def rollback(self, base: StoredTable, snapshot: Snapshot, properties: Mapping[str, str]) -> StoredTable:
        """Make a snapshot current, with its columns and layout, and set properties: in one compare-and-swap."""

    @abstractmethod
    def rename(self, table: StoredTable, to: Place) -> None:
        """In the catalog alone: no file moves. Raises Conflict if the place is taken."""

    @abstractmethod
    def drop(self, table: StoredTable) -> None:
        """Take the table out of the catalog. Its files stay."""

    @abstractmethod
    def purge(self, location: str) -> None:
        """Delete the folder of a dropped table, if `create` chose it. Any other may hold the files of others."""

    @abstractmethod
    def vacuum(self, base: StoredTable, expired: Collection[int], older_than: datetime, *, apply: bool) -> Vacuumed:
        """Expire these snapshots, but none that a tag or a branch names, and delete the files that only they needed.

        In a folder that `create` chose, also delete what no snapshot names, if it was written before `older_than`.
        """

    @abstractmethod
    def close(self) -> None:
        """Also removes the engine's temporary files. Later use connects again."""
