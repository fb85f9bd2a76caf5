"""A connection to one warehouse. A plugin writes the four abstract methods; the rest has SQL defaults."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar, Self

from strata_adapters.dialect import Dialect
from strata_adapters.errors import ProjectError, StrataError, WarehouseError
from strata_adapters.files import FileReader, LocalRows
from strata_adapters.keys import as_expression, key_sql
from strata_adapters.lease import Lease
from strata_adapters.partitioning import PartitionKey, Slice
from strata_adapters.provenance import Labels
from strata_adapters.receipts import digest
from strata_adapters.state.receipt_table import ReceiptStore
from strata_adapters.tables import Column, Relation, TableInfo
from strata_adapters.tracing import Traced
from strata_adapters.user_objects import UserObject

Row = Sequence[Any]
_ROWS_PER_INSERT = 500


@dataclass(frozen=True)
class Settings:
    """How to connect. Relative paths in the URL start at `folder`. A read-only connection creates nothing."""

    url: str
    timezone: str = "UTC"
    read_only: bool = False
    folder: Path = Path()
    #: Statements for each new connection, where the plugin's own `from_dbt_profile` asked for some.
    setup: tuple[str, ...] = ()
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


class TableFiles(ABC):
    """One version of a table that is kept as a list of files."""

    @abstractmethod
    def versions(self) -> Mapping[str, str]:
        """Each file's name, and a version that changes whenever its rows may."""

    @abstractmethod
    def select(self, files: Collection[str] | None, file_column: str | None = None) -> str:
        """The rows of these files, or else of all. With `file_column`, a last column holds each row's file."""


class Warehouse(ABC):
    """The constructor only reads the URL; connect on first use.

    Models build in parallel, so each thread needs a connection, and so a transaction, of its own.
    """

    schemes: ClassVar[tuple[str, ...]]
    dialect: Dialect
    #: Whether CREATE, DROP and ALTER roll back with their transaction, and whether changes to rows of several tables
    #: do. Where they do not, Strata records its intent first, so that a publish that is cut off is noticed.
    transactional_ddl: bool = True
    transactional_dml: bool = True
    #: How many models build at once unless `--threads` says otherwise.
    default_threads: int = 4
    #: How many tables one statement may count or measure.
    tables_per_statement: int = 200
    #: Set it to refuse file sources, rather than `load` them: a sentence on how users get files into this warehouse.
    how_to_load: str | None = None
    #: For `view_definitions`: the catalog, schema, name and definition of each view.
    views_sql: str = (
        "SELECT table_catalog, table_schema, table_name, view_definition FROM information_schema.views"
        " WHERE LOWER(table_schema) NOT IN ('information_schema', 'pg_catalog')"
    )

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        #: Where models go.
        self.schema: str | None = self.dialect.default_schema
        #: The catalog of `schema`, if a model may also be named through it.
        self.catalog: str | None = None

    @abstractmethod
    def execute(self, sql: str) -> list[Row]:
        """Run one statement, in the zone of `settings`, and return its rows. Outside `transaction` it commits.

        Raises WarehouseError when the statement is refused, and ConnectionFailed when no statement could run.
        """

    @abstractmethod
    def describe(self, select: str) -> tuple[Column, ...]:
        """The columns of a query, without running it."""

    @abstractmethod
    def tables(self, relations: Collection[Relation]) -> dict[Relation, TableInfo]:
        """What the catalog says of those that exist, in a number of statements that does not grow with them."""

    @abstractmethod
    def close(self) -> None:
        """Close every thread's connection. A later statement connects again."""

    @classmethod
    def from_dbt_profile(cls, output: Mapping[str, Any]) -> Settings:
        """How to reach what a target of a dbt profile reaches. The adapter's `type` is one of `schemes`."""
        hint = "Its Warehouse needs the method from_dbt_profile. The macros still work under plain dbt."
        raise ProjectError(f"the plugin for {cls.schemes[0]} cannot read a dbt profile", hint=hint)

    def default_timezone(self) -> str | None:
        """The zone in which dbt's connection works, if that need not be the one that `from_dbt_profile` gave."""
        return None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def materialize(self, name: str, sql: str, partition_by: Sequence[str] | None = None) -> None:
        """Make or replace the table `name` from a query. No receipt is written, so it is not a model."""
        target = self.model_relation(name)
        select = f"SELECT * FROM (\n{sql.strip().rstrip(';')}\n) AS strata_q"
        keys = self.typed_keys(list(map(as_expression, partition_by or ())), select, self.describe(select))
        self.create_schemas()
        existing = self.tables([target]).get(target)
        with self.staging(target) as stage:
            self.create_table(stage, select, keys)
            columns = self.describe(f"SELECT * FROM {self.dialect.relation(stage)}")
            self.replace_table(Staged(stage, target, columns, keys, existing))

    # Reading

    @property
    def files(self) -> FileReader | None:
        """The reader of file sources, if the warehouse can read local files."""
        return None

    @property
    def hash_version(self) -> str:
        """Changes whenever `row_hash` might give other values; add the engine's version if its hash is not stable."""
        return self.dialect.hash_recipe

    def model_relation(self, name: str) -> Relation:
        return Relation(self.dialect.fold(name), self.schema)

    def database(self) -> str | None:
        """The catalog or database that is connected to, in which a name without one is looked for."""
        return self.catalog

    def identify(self, relation: Relation) -> Relation:
        """The relation without its catalog, if that is the one connected to. Two spellings of one table then agree."""
        at_home = relation.catalog and relation.catalog.lower() == (self.database() or "").lower()
        return replace(relation, catalog=None) if at_home else relation

    def state_relation(self, name: str) -> Relation:
        return Relation(self.dialect.fold(name), self.dialect.fold(self.dialect.state_schema))

    def receipt_store(self) -> ReceiptStore:
        """Where one command finds and keeps receipts."""
        return ReceiptStore(self)

    def revision(self) -> str | None:
        """A text that changes whenever anything in the warehouse does, if nobody else can write until `close`.

        A run that finds it as the last run left it does not ask for tables, row counts or receipts.
        """
        return None

    def table_files(self, relation: Relation) -> TableFiles | None:
        """The table's files, if its metadata lists them. Its changes are then found by reading only new ones."""
        return None

    def view_definitions(self, relations: Collection[Relation] | None = None) -> dict[Relation, str | None]:
        """The SELECT or CREATE VIEW of those that are views, or else of all users' views. None where it is withheld."""
        try:
            rows = self.execute(self.views_sql)
        except WarehouseError:
            return {}
        views = {Relation(name, schema, catalog): sql for catalog, schema, name, sql in rows}
        if relations is None:
            return views
        key, told_apart = self.dialect.table_key, any(view.catalog for view in views) and self.database()

        def place(relation: Relation) -> str:
            local = self.identify(relation)
            return key(local if told_apart else replace(local, catalog=None))

        known = {place(view): sql for view, sql in views.items()}
        return {relation: known[place(relation)] for relation in relations if place(relation) in known}

    def typed_keys(
        self, expressions: Sequence[str], select: str, columns: Sequence[Column]
    ) -> tuple[PartitionKey, ...]:
        """Keys over a query that has these columns, with the types that the warehouse gives them."""
        if not expressions:
            return ()
        untyped = [PartitionKey(expression, columns=tuple(columns)) for expression in expressions]
        listed = ", ".join(f"{key_sql(key, self.dialect)} AS k{number}" for number, key in enumerate(untyped))
        described = self.describe(f"SELECT {listed} FROM (\n{select}\n) AS strata_q")
        return tuple(
            PartitionKey(key.expression, column.type, key.columns)
            for key, column in zip(untyped, described, strict=True)
        )

    def count_rows(self, relations: Sequence[Relation]) -> dict[Relation, int]:
        """Exact row counts, which tell when someone else added to or emptied a table."""
        counts: dict[Relation, int] = {}
        for start in range(0, len(relations), self.tables_per_statement):
            selects = (
                f"SELECT {number} AS t, COUNT(*) AS n FROM {self.dialect.relation(relation)}"
                for number, relation in enumerate(relations[start : start + self.tables_per_statement], start)
            )
            counts |= {relations[int(number)]: int(rows) for number, rows in self.execute(" UNION ALL ".join(selects))}
        return counts

    def unstable_functions(self, known: Collection[str], unknown: Collection[str]) -> set[str]:
        """Which of these functions may answer differently for the same arguments. A user's function may.

        Names are in lower case. `known` are those that sqlglot knows as deterministic; `unknown` the others.
        """
        return set(unknown)

    def user_objects(self) -> Sequence[UserObject]:
        """What users have added to the engine's SQL. A command asks once, so take one or two statements for all."""
        return ()

    def confined(self, paths: Collection[str] = (), memory: int | None = None) -> Warehouse | None:
        """A new, read-only connection for a stranger's SQL, if the engine can be made safe for it. Close it.

        It opens no file but `paths`, loads nothing, cannot be configured, and holds at most `memory` bytes.
        """
        return None

    def arrow(self, select: str) -> Iterator[Any] | None:
        """A query's rows as Arrow record batches, at least one, if the engine makes them itself."""
        return None

    # Writing

    def cancel(self) -> None:  # noqa: B027  (optional)
        """Stop the statements that other threads are running, after Ctrl-C."""

    def upkeep(self) -> Callable[[], None] | None:
        """Work that is due, and needs the warehouse to itself. A run lets its open models finish, and then calls it."""
        return None

    def annotate(self, relation: Relation, about: About) -> None:  # noqa: B027  (optional)
        """Called for a model that a run did not rebuild, since labels can change while rows do not."""

    def lock(self, targets: Sequence[Relation]) -> AbstractContextManager[None]:
        """Keep other runs off these tables, or raise ConnectionFailed. By default, with a lease kept in a table."""
        return self._default_lease.hold(targets)

    def confirm_lock(self) -> None:
        """Called before each publish. Raise ConnectionFailed if the lock may have been lost."""
        self._default_lease.confirm()

    @cached_property
    def _default_lease(self) -> Lease:
        return Lease(self)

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

    def create_schemas(self) -> None:
        """Make the schemas of models and of receipts, where they are missing."""
        for schema in (self.schema, self.dialect.fold(self.dialect.state_schema)):
            if schema is not None:
                self.execute(f"CREATE SCHEMA IF NOT EXISTS {self.dialect.quote(schema)}")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit this thread's statements together, reading from one snapshot where the warehouse can. Never nested."""
        self.execute("BEGIN TRANSACTION")
        try:
            yield
            self.execute("COMMIT")
        except BaseException:
            with suppress(StrataError):
                self.execute("ROLLBACK")
            raise

    @contextmanager
    def staging(self, target: Relation) -> Iterator[Relation]:
        """A name for a staging table beside the target. With transactional DDL, all that is done inside is atomic."""
        # The same name each time, so that what a killed run left behind is cleared by the next.
        stage = Relation(self.dialect.fold(f"strata_stage_{digest(target.name)}"), target.schema, target.catalog)
        if self.transactional_ddl:
            with self.transaction():
                yield stage
                self.drop_table(stage)
        else:
            self.drop_table(stage)
            try:
                yield stage
            except BaseException:
                with suppress(StrataError):
                    self.drop_table(stage)
                raise
            self.drop_table(stage)

    def create_table(self, relation: Relation, select: str, keys: Sequence[PartitionKey] = ()) -> None:
        for statement in self.dialect.create_table(relation, select, keys):
            self.execute(statement)

    def drop_table(self, relation: Relation) -> None:
        self.execute(f"DROP TABLE IF EXISTS {self.dialect.relation(relation)}")

    def replace_table(self, staged: Staged) -> str | None:
        """Make the staged rows the whole target, and return the `identity` that `tables` will give for it."""
        if staged.existing:
            kind = "VIEW" if staged.existing.is_view else "TABLE"
            self.execute(f"DROP {kind} {self.dialect.relation(staged.target)}")
        new_name = self.dialect.quote(staged.target.name)
        self.execute(f"ALTER TABLE {self.dialect.relation(staged.relation)} RENAME TO {new_name}")
        return None

    def replace_rows(self, staged: Staged, where: str) -> None:
        """Replace the target's rows for which `where` is true with the staged ones, for all of which it is true."""
        target = self.dialect.relation(staged.target)
        names = ", ".join(self.dialect.quote(column.name) for column in staged.columns)
        self.execute(f"DELETE FROM {target} WHERE {where}")
        self.execute(f"INSERT INTO {target} ({names}) SELECT {names} FROM {self.dialect.relation(staged.relation)}")
