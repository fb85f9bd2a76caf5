"""What only some warehouses can do. Each class is one ability; a plugin has it by overriding that class's methods."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, ClassVar

from strata_adapters.errors import ProjectError
from strata_adapters.files import FileReader, LocalRows
from strata_adapters.tables import Column, Relation, TableInfo
from strata_adapters.warehouse.required import Required
from strata_adapters.warehouse.values import About, Blocks, Feed, Settings, TableFiles

_ROWS_PER_INSERT = 500


class FileSources(Required):
    """Reads local files itself, or has a bulk loader. With neither, their rows are inserted."""

    #: Set it to refuse file sources, rather than `load` them: a sentence on how users get files into this warehouse.
    how_to_load: str | None = None

    @property
    def files(self) -> FileReader | None:
        """The reader of file sources, if the warehouse can read local files."""
        return None

    def load(self, relation: Relation, rows: LocalRows) -> None:
        """Make a new table that holds the rows of a file source. Override it with the warehouse's bulk loader."""
        dialect, table, texts = self.dialect, self.dialect.relation(relation), rows.texts()
        columns = ", ".join(f"{dialect.quote(column.name)} {dialect.type_sql(column.type)}" for column in rows.columns)
        self.execute(f"CREATE TABLE {table} ({columns})")
        while batch := list(islice(texts, _ROWS_PER_INSERT)):
            values = (
                ", ".join(
                    "NULL" if t is None else dialect.from_text(t, c.type)
                    for t, c in zip(row, rows.columns, strict=True)
                )
                for row in batch
            )
            self.execute(f"INSERT INTO {table} VALUES ({'), ('.join(values)})")


class FileLists(Required):
    """Keeps a table as a list of files."""

    def table_files(self, relation: Relation) -> TableFiles | None:
        """The table's files, if its metadata lists them. Its changes are then found by reading only new ones."""
        return None


class ChangeFeeds(Required):
    """Records the changes of a table whose owner has asked for that, and can read the table as it was."""

    def feed(self, relation: Relation, table: TableInfo) -> Feed | None:
        """Of a table that has a marker, at a position no older than that. May raise WarehouseError if there is none."""
        return None

    def how_to_feed(self, relation: Relation) -> str | None:
        """The statement with which the table's owner switches its feed on. Strata only ever shows it."""
        return None


class Billing(Required):
    """Charges for the bytes that a query reads."""

    bills_for_bytes: bool = False

    def bytes_read(self, select: str) -> int | None:
        """What the query would read, if the warehouse tells that without running it."""
        return None


class Embedded(Required):
    """Runs inside Strata's process."""

    def revision(self) -> str | None:
        """A text that changes whenever anything in the warehouse does, if nobody else can write until `close`.

        A run that finds it as the last run left it does not ask for tables, row counts or receipts.
        """
        return None

    def holds_still(self, relation: Relation) -> bool:
        """Whether nobody else can write to this table until `close`, so that it need not be checked after a build."""
        return False

    def upkeep(self) -> Callable[[], None] | None:
        """Work that is due, and needs the warehouse to itself. A run lets its open models finish, and then calls it."""
        return None


class PrivateCopies(Required):
    """Can keep copies of rows from everyone but Strata's role. Without that, only `partial = "always"` makes any."""

    keeps_copies_private: bool = False
    #: The most keys that one statement can look rows up in without slowing to a crawl.
    most_keys: int = 2_000_000

    def is_under_policy(self, relations: Collection[Relation]) -> bool:
        """Whether a row or masking policy guards any of these tables, which a copy would escape."""
        return False


class RowStorage(Required):
    """Shows where rows are stored, or which transaction wrote them. Changes are then found with less work."""

    def blocks(self, relation: Relation, columns: Sequence[Column]) -> Blocks | None:
        """The blocks of a source, as far as these columns go. Asked inside a transaction."""
        return None

    def seals(self, relations: Sequence[Relation], where: str = "1 = 1") -> dict[Relation, int]:
        """For tables that Strata wrote: a sum over the rows that any later write changes, and that is quick to take."""
        return {}


class Indexes(Required):
    """Finds a few keys faster with an index. None of this may fail a run, and it is never asked of a source."""

    #: Whether the planner underrates joins of rows that were looked up, so that those are put in tables first.
    misjudges_lookups: bool = False

    def index(self, relation: Relation, lookups: Collection[Sequence[str]]) -> None:
        """Rows of this table will be looked up by each of these lists of expressions. A bare column is quoted."""

    def drop_indexes(self, relation: Relation) -> None:
        """Those that `index` made, before all rows are replaced."""

    def expect_lookups(self) -> None:
        """The rest of this transaction looks rows up by tables of keys."""


class ArrowBatches(Required):
    """Gives the server's clients their rows without passing them through Python."""

    def arrow(self, select: str) -> Iterator[Any] | None:
        """A query's rows as Arrow record batches, at least one, if the engine makes them itself."""
        return None


class Labelling(Required):
    """Has a catalog that holds a model's description, tier and provenance."""

    def annotate(self, relation: Relation, about: About) -> None:
        """Called for a model that a run did not rebuild, since labels can change while rows do not."""


class DbtProfiles(Required):
    """Has a dbt adapter, whose `type` is one of `schemes`. Either it borrows dbt's connections, or it opens its own."""

    #: Whether it sends its statements through `settings.loan`, when there is one.
    borrows_connections: ClassVar[bool] = False

    @classmethod
    def from_dbt_profile(cls, output: Mapping[str, Any]) -> Settings:
        """For a plugin that borrows nothing: how to reach what a target of a dbt profile reaches."""
        hint = "Its Warehouse must borrow dbt's connections, or have the method from_dbt_profile."
        raise ProjectError(f"the plugin for {cls.schemes[0]} cannot reach what dbt reaches", hint=hint)

    def default_timezone(self) -> str | None:
        """The zone in which dbt's connection works, if that need not be the one in `settings`."""
        return None

    def session_settings(self) -> Sequence[Sequence[object]]:
        """The names and values of the connection's other settings that can change a query's result."""
        return ()

    def locate(self, parts: Sequence[str]) -> Relation | None:
        """The table that a name of one to three parts means on dbt's connection; None if that cannot be told."""
        return Relation.of(parts, self.schema)

    def reach(self, credentials: Any) -> str | None:
        """The catalog in which this connection reads another target of the same server. Raise if it cannot."""
        return str(credentials.database) if credentials.database else None
