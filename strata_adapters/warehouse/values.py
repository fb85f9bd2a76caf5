"""The values that pass between Strata and a warehouse's plugin."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from strata_adapters.partitioning import PartitionKey, Slice
from strata_adapters.provenance import Labels
from strata_adapters.tables import Column, Relation, TableInfo
from strata_adapters.tracing import Traced

Row = Sequence[Any]


@dataclass(frozen=True)
class Loan:
    """dbt's connections, as its adapter holds them, and the database and schema of its target."""

    #: This thread's. It stays dbt's, so leave it open and as you found it.
    connection: Callable[[], Any]
    #: A new one, which you close.
    another: Callable[[], Any]
    database: str | None
    schema: str
    #: The adapter's own object for the target.
    credentials: Any = field(repr=False)


@dataclass(frozen=True)
class Settings:
    """How to connect. Relative paths in the URL start at `folder`. A read-only connection creates nothing."""

    url: str
    timezone: str = "UTC"
    read_only: bool = False
    folder: Path = Path()
    #: Statements for each new connection, where the plugin's own `from_dbt_profile` asked for some.
    setup: tuple[str, ...] = ()
    #: Set inside dbt, for a plugin that `borrows_connections`. The URL then has only its scheme.
    loan: Loan | None = None
    #: Where receipts go, if not to the dialect's usual schema.
    state_schema: str | None = None
    #: Whether nothing else in this process uses the warehouse, as in `strata run`.
    alone: bool = False


@dataclass(frozen=True)
class Origin:
    """An input of a model: its table, unless it is made of files, and the labels that the project gives it."""

    name: str
    relation: Relation | None
    labels: Labels


@dataclass(frozen=True)
class About:
    """What a project says of a model, for a warehouse that keeps a catalog."""

    description: str | None
    labels: Labels
    primary_key: tuple[str, ...]
    inputs: tuple[Origin, ...]
    #: Whether the table may hold rows from what its inputs were before.
    keeps_history: bool
    #: Works out what each column is made from, with inputs named as in `inputs`.
    trace: Callable[[], Sequence[Traced]] | None = field(default=None, compare=False)
    #: The project's views that read it. Strata makes them anew when its columns change, so they must not hold that up.
    own_views: tuple[Relation, ...] = ()


@dataclass(frozen=True)
class Staged:
    """Checked rows in a staging table, ready to go into `target`.

    `existing` is the target as it is now, and `same_keys` says that Strata built it with these keys. In a partial
    refresh, every row that is replaced lies in one of `slices`.
    """

    relation: Relation
    target: Relation
    columns: tuple[Column, ...]
    keys: tuple[PartitionKey, ...] = ()
    existing: TableInfo | None = None
    same_keys: bool = False
    slices: frozenset[Slice] | None = None
    about: About | None = None
    #: Of a target that is a list of files, those that may hold a replaced row, if there are no `slices` to tell.
    files: Collection[str] | None = None


@dataclass(frozen=True)
class StagedView:
    """A checked query, which has these `columns`. `existing` is the table or view that now has the name."""

    target: Relation
    select: str
    columns: tuple[Column, ...]
    existing: TableInfo | None
    about: About


class Blocks(ABC):
    """A table's rows in small groups, by where they are stored. It holds for the transaction that asked for it."""

    #: Whether a block's sum is that of its rows' hashes.
    sums_hashes: bool = False

    @abstractmethod
    def sums(self, row_hash: str) -> str:
        """A query of `strata_block`, `strata_rows` and a `strata_sum` that changes whenever the block's rows do."""

    @abstractmethod
    def rows(self, listed: str, among: str) -> str:
        """A query of the `listed` columns and `strata_block`, over the blocks that the table `among` lists once."""


class Feed(ABC):
    """The warehouse's own record of a table's changes, up to one `position` in the table's history."""

    position: str
    #: Changes when the table is replaced, or when DDL may have changed values without a record of it.
    origin: str

    @abstractmethod
    def pinned(self) -> str:
        """What follows FROM to read the table as it was at `position`."""

    @abstractmethod
    def changes(self, since: str, listed: str) -> str:
        """A query of the rows that came and went after an earlier position of the same `origin`.

        It has the `listed` columns and `strata_weight`, which is 1 or -1. An update is one row of each.
        """


class TableFiles(ABC):
    """One version of a table that is kept as a list of files."""

    @abstractmethod
    def versions(self) -> Mapping[str, str]:
        """Each file's name, and a version that changes whenever its rows may."""

    @abstractmethod
    def select(self, files: Collection[str] | None, file_column: str | None = None) -> str:
        """The rows of these files, or else of all. With `file_column`, a last column holds each row's file."""

    def holding(self, keys: Sequence[PartitionKey], slices: Collection[Slice]) -> Collection[str]:
        """At least every file that has a row in these slices. Opens none of them."""
        return self.versions().keys()

    @property
    def cursor(self) -> str | None:
        """A name for this version, if `as_of` can find it later."""
        return None

    def as_of(self, cursor: str) -> TableFiles | None:
        """An earlier version of the table; None if it is no longer kept."""
        return None
