"""A DuckDB database as a warehouse."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

from strata_adapters.errors import ProjectError, WarehouseError
from strata_adapters.files import FileReader
from strata_adapters.lease import Locks
from strata_adapters.partitioning import PartitionKey
from strata_adapters.tables import Column, Relation, TableInfo
from strata_adapters.user_objects import UserObject
from strata_adapters.warehouse import Blocks, Row, Settings, Staged, Warehouse
from strata_duckdb.attachments import Attachments, refusal
from strata_duckdb.blocks import RowIdBlocks
from strata_duckdb.borrowed import BorrowedSession, own_file, settings_that_matter
from strata_duckdb.catalog import STAMP_PREFIX, Catalog, described
from strata_duckdb.confinement import ConfinedSession
from strata_duckdb.dialect import DIALECT
from strata_duckdb.functions import Functions, survey_functions, users_types
from strata_duckdb.large_tables import LargeTables
from strata_duckdb.locks import ProcessLocks
from strata_duckdb.other_targets import attach_target
from strata_duckdb.session import Session

_TABLES_KEPT = 500


class _Publishing(threading.local):
    """What one thread's open transaction has done."""

    def __init__(self) -> None:
        self.renamed_stage: Relation | None = None
        self.replaced: Staged | None = None


class DuckDBWarehouse(Warehouse):
    schemes = ("duckdb",)
    dialect = DIALECT
    # Each statement already uses every core; more models at once only overlap commits, and share the same memory.
    default_threads = 4
    # Whoever can open the file can read all of it.
    keeps_copies_private = True
    borrows_connections = True
    has_roles = False
    views_sql = "SELECT database_name, schema_name, view_name, sql FROM duckdb_views() WHERE NOT internal"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._session = BorrowedSession(settings, settings.loan) if settings.loan else Session(settings)
        self.schema = settings.loan.schema if settings.loan else self.schema
        self._catalog = Catalog(self._session)
        self._attachments = Attachments(self._session)
        self._large_tables = LargeTables(self._session)
        self._publishing = _Publishing()
        self._surveying = threading.Lock()
        self._unstable: frozenset[str] | None = None
        self._tables_written = 0
        path = self._session.path
        if self.database().lower() == self.dialect.state_schema:
            raise ProjectError(
                f"the warehouse {path} is named like the schema {self.dialect.state_schema}, which holds the receipts",
                hint="DuckDB could not tell the two apart. Give the file another name.",
            )

    def default_timezone(self) -> str:
        return str(self.execute("SELECT current_setting('TimeZone')")[0][0])

    def session_settings(self) -> Sequence[Row]:
        return settings_that_matter(self._session)

    def locate(self, parts: Sequence[str]) -> Relation | None:
        if len(parts) < 3 and self.execute("SELECT current_setting('search_path')")[0][0]:
            return None
        return Relation.of(parts, "main")

    def reach(self, credentials: Any) -> str | None:
        loan = self.settings.loan
        return attach_target(self._session, loan.credentials, credentials) if loan else super().reach(credentials)

    def execute(self, sql: str) -> list[Row]:
        self._catalog.notice(sql)
        return self._session.execute(sql)

    def describe(self, select: str) -> tuple[Column, ...]:
        return self._catalog.describe(select)

    def tables(self, relations: Collection[Relation]) -> dict[Relation, TableInfo]:
        self._attachments.forget()
        return self._catalog.tables(relations)

    def close(self) -> None:
        self._session.close()
        self._attachments.forget()
        self._unstable = None

    def revision(self) -> str | None:
        return self._session.revision()

    def holds_still(self, relation: Relation) -> bool:
        """DuckDB's lock on the file keeps other processes out."""
        return self.settings.alone and self._catalog.is_stored_here(relation)

    def blocks(self, relation: Relation, columns: Sequence[Column]) -> Blocks | None:
        if not self._catalog.is_stored_here(relation):
            return None
        names = [name.lower() for name, *_ in self.execute(f"DESCRIBE {self.dialect.relation(relation)}")]
        return None if "rowid" in names else RowIdBlocks(relation)

    def upkeep(self) -> Callable[[], None] | None:
        return self._free_blocks if self.settings.alone and self._tables_written >= _TABLES_KEPT else None

    def _free_blocks(self) -> None:
        """Each table, however small, keeps a block of 256 kB in memory until the limit is near."""
        self._tables_written = 0
        with suppress(WarehouseError):
            self.execute("CHECKPOINT")
            try:
                self.execute("SET memory_limit = '32MB'")
            finally:
                self.execute("RESET memory_limit")

    def cancel(self) -> None:
        self._session.interrupt()

    def confined(self, paths: Collection[str] = (), memory: int | None = None) -> Warehouse:
        loan = self.settings.loan
        return ConfinedWarehouse(own_file(self.settings, loan) if loan else self.settings, paths, memory)

    @cached_property
    def files(self) -> FileReader:
        from strata_duckdb.files.reader import DuckDBFileReader

        return DuckDBFileReader(self._session)

    @property
    def hash_version(self) -> str:
        import duckdb

        return f"{self.dialect.hash_recipe}/{duckdb.__version__}"

    def database(self) -> str:
        """DuckDB names a database after its file."""
        if self.settings.loan:
            return str(self.settings.loan.database)
        name = self._session.path.name.lstrip(".").partition(".")[0] if self._session.path else "memory"
        return f"{name}_db" if name.lower() in ("main", "temp", "system") else name

    def identify(self, relation: Relation) -> Relation:
        """The first of two parts may be the database. So a schema that is named like it needs all three."""
        if (relation.schema or "").lower() == self.database().lower():
            return relation if relation.catalog else Relation(relation.name, "main")
        return super().identify(relation)

    def unstable_functions(self, known: Collection[str], unknown: Collection[str]) -> set[str]:
        if not known and not unknown:
            return set()
        with self._surveying:
            return {*known, *unknown} & (self._unstable or self._survey().unstable)

    def user_objects(self) -> Sequence[UserObject]:
        with self._surveying:
            return [*self._survey().users_macros, *users_types(self._session)]

    def _survey(self) -> Functions:
        functions = survey_functions(self._session)
        self._catalog.notice(functions.macro_definitions)
        self._unstable = functions.unstable
        return functions

    @contextmanager
    def transaction(self) -> Iterator[None]:
        try:
            with super().transaction():
                yield
        except WarehouseError as error:
            # A new index meets the transaction's own rows only at the commit.
            if self._publishing.replaced and re.search("Failed to commit: .*constraint", error.message):
                raise refusal(self._publishing.replaced, error) from None
            raise
        finally:
            self._publishing.replaced = None
            self._publishing.renamed_stage = None

    @cached_property
    def locks(self) -> Locks:
        return ProcessLocks(self._session.path or id(self))

    def create_table(self, relation: Relation, select: str, keys: Sequence[PartitionKey] = ()) -> None:
        self._catalog.notice(select)
        self._tables_written += 1
        if not self._large_tables.create(relation, select, keys):
            super().create_table(relation, select, keys)

    def drop_table(self, relation: Relation) -> None:
        if relation != self._publishing.renamed_stage:
            super().drop_table(relation)

    def replace_table(self, staged: Staged) -> str:
        target = self.dialect.relation(staged.target)
        stamp = STAMP_PREFIX + os.urandom(12).hex()
        carried = self._attachments.statements(staged, stamp)
        if staged.existing:
            self.execute(f"DROP {'VIEW' if staged.existing.is_view else 'TABLE'} {target}")
        self.execute(
            f"ALTER TABLE {self.dialect.relation(staged.relation)} RENAME TO {self.dialect.quote(staged.target.name)}"
        )
        self._publishing.renamed_stage, self._publishing.replaced = staged.relation, staged
        try:
            self.execute("; ".join(carried))
        except WarehouseError as error:
            raise refusal(staged, error) from None
        return stamp


class ConfinedWarehouse(DuckDBWarehouse):
    """One query at a time."""

    def __init__(self, settings: Settings, paths: Collection[str], memory: int | None) -> None:
        super().__init__(settings)
        self._session = self._confined = ConfinedSession(settings, paths, memory)

    def describe(self, select: str) -> tuple[Column, ...]:
        return described(self._session, select)

    def arrow(self, select: str) -> Iterator[Any]:
        return self._confined.batches(select)
