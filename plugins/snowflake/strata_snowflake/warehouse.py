"""A Snowflake database as a warehouse."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TypeVar

from strata_adapters.drivers import is_read, retrying
from strata_adapters.errors import StrataError, WarehouseError, would_lose
from strata_adapters.files import LocalRows
from strata_adapters.partitioning import PartitionKey
from strata_adapters.tables import Column, Relation, TableInfo
from strata_adapters.user_objects import UserObject, functions_listed
from strata_adapters.warehouse import Feed, Row, Settings, Staged, StagedView, Warehouse
from strata_snowflake import loading
from strata_snowflake.address import Address
from strata_snowflake.catalog import Catalog, SnowflakeTable, described_column
from strata_snowflake.dialect import DIALECT
from strata_snowflake.feed import SnowflakeFeed
from strata_snowflake.sessions import SessionLost, Sessions, parameters_that_matter

ResultT = TypeVar("ResultT")


class _Transaction(threading.local):
    is_open = False


class SnowflakeWarehouse(Warehouse):
    schemes = ("snowflake",)
    dialect = DIALECT
    # DDL commits the open transaction: https://docs.snowflake.com/en/sql-reference/transactions
    transactional_ddl = False
    borrows_connections = True
    stages_apart = True
    has_clones = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        address = Address.of(settings.loan) if settings.loan else Address.parse(settings.url, settings.folder)
        self.schema = address.schema
        self._database = address.database
        self._sessions = Sessions(address, settings.timezone, settings.loan)
        self._catalog = Catalog(self.execute, address.database, address.trust_metadata)
        self._transaction = _Transaction()

    def default_timezone(self) -> str:
        return self._parameters["TIMEZONE"]

    def session_settings(self) -> Sequence[Row]:
        return [
            *parameters_that_matter(self._parameters),
            *self.execute("SELECT 'role' AS name, CURRENT_ROLE() AS role"),
        ]

    def locate(self, parts: Sequence[str]) -> Relation | None:
        """A bare name goes by the session's search path."""
        return Relation.of(parts, None) if len(parts) > 1 else None

    def execute(self, sql: str) -> list[Row]:
        if self.settings.read_only and not is_read(sql) and not sql.lstrip().upper().startswith(("WITH", "(")):
            raise WarehouseError("this connection to Snowflake is read-only")
        return self.send(sql)

    def send(self, sql: str) -> list[Row]:
        """Hand one statement to the driver."""
        return self._read(lambda: self._sessions.run(sql)) if is_read(sql) else self._sessions.run(sql)

    def describe(self, select: str) -> tuple[Column, ...]:
        described = self._read(lambda: self._sessions.describe(select))
        return self._catalog.with_collations(select, list(map(described_column, described)))

    def tables(self, relations: Collection[Relation]) -> dict[Relation, TableInfo]:
        return self._catalog.tables(relations)

    def feed(self, relation: Relation, table: TableInfo) -> Feed:
        return SnowflakeFeed(self.execute, self.dialect.relation(relation), str(table.marker))

    def how_to_feed(self, relation: Relation) -> str:
        return f"ALTER TABLE {self.dialect.relation(relation)} SET CHANGE_TRACKING = TRUE"

    def is_under_policy(self, relations: Collection[Relation]) -> bool:
        """A tag counts, since it may bring a masking policy."""
        return any(map(self._catalog.attached_to, relations))

    def database(self) -> str:
        return self._database

    def user_objects(self) -> Sequence[UserObject]:
        """A function that is replaced gets a new time of creation.

        https://docs.snowflake.com/en/sql-reference/sql/show-user-functions
        """
        return functions_listed((name, created) for created, name, *_ in self.execute("SHOW USER FUNCTIONS"))

    def close(self) -> None:
        self._sessions.close()

    def cancel(self) -> None:
        self._sessions.cancel()

    def load(self, relation: Relation, rows: LocalRows) -> None:
        # A lone NULL would be a blank line, which COPY refuses.
        if len(rows.columns) == 1 and sum(text is None for (text,) in rows.texts()):
            super().load(relation, rows)
        else:
            loading.load(self.execute, relation, rows)

    def create_schemas(self) -> None:
        """Making a schema also makes it the session's own, so the models' comes last."""
        for schema in reversed(self.own_schemas()):
            self.create_schema(schema)

    def create_schema(self, schema: str) -> None:
        is_elsewhere = self.production_schema or not (self.settings.loan or schema in self.own_schemas())
        if is_elsewhere and self.has_schema(schema):
            return
        making = f"CREATE SCHEMA IF NOT EXISTS {self.dialect.quote(schema)}"
        try:
            if not self.settings.loan:
                self.execute(making)
            elif not self.has_schema(schema):
                self._sessions.run_apart(making)  # dbt's session must stay in its schema
        except WarehouseError:  # a role that may not make schemas can still use those it was given
            if not self.has_schema(schema):
                raise
        if is_elsewhere:
            self._sessions.discard()  # a new one looks for users' functions in the URL's schema again

    def has_schema(self, schema: str) -> bool:
        named = f"SCHEMA_NAME = {self.dialect.literal(schema)}"
        return bool(self.execute(f"SELECT 1 AS found FROM INFORMATION_SCHEMA.SCHEMATA WHERE {named}"))

    def clone_table(self, table: Relation, clone: Relation) -> None:
        """Any table can be cloned to a transient one. https://docs.snowflake.com/en/sql-reference/sql/create-clone"""
        self.execute(f"CREATE TRANSIENT TABLE {self.dialect.relation(clone)} CLONE {self.dialect.relation(table)}")

    def replace_view(self, staged: StagedView) -> None:
        """https://docs.snowflake.com/en/sql-reference/sql/create-view"""
        if staged.existing and (lost := self._catalog.attached_to(staged.target)):
            raise would_lose(staged.target, lost)
        if staged.existing and not staged.existing.is_view:
            self.drop_table(staged.target)
        self.execute(f"CREATE OR REPLACE VIEW {self.dialect.relation(staged.target)} COPY GRANTS AS\n{staged.select}")

    def rename_table(self, table: Relation, to: Relation) -> None:
        """A bare name would move it to the session's schema."""
        self.execute(f"ALTER TABLE {self.dialect.relation(table)} RENAME TO {self.dialect.relation(to)}")

    def comment_on_columns(self, relation: Relation, comments: Mapping[str, str], *, is_view: bool) -> None:
        """https://docs.snowflake.com/en/sql-reference/sql/alter-table-column"""
        quote, literal = self.dialect.quote, self.dialect.literal
        changes = ", ".join(f"COLUMN {quote(name)} COMMENT {literal(text)}" for name, text in comments.items())
        self.execute(f"ALTER {'VIEW' if is_view else 'TABLE'} {self.dialect.relation(relation)} ALTER {changes}")

    def _right_to_read(self, relation: Relation, is_view: bool) -> str:
        return f"SELECT ON {'VIEW' if is_view else 'TABLE'} {self.dialect.relation(relation)}"

    def _grantee(self, role: str) -> str:
        return f"ROLE {super()._grantee(role)}"

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._transaction.is_open = True
        try:
            self.execute("BEGIN TRANSACTION")
            yield
            self.execute("COMMIT")
        except SessionLost:
            raise
        except BaseException:
            try:
                self.execute("ROLLBACK")
            except StrataError:
                # The session's next DDL, such as dropping the staging table, would commit the half that was done.
                self._sessions.discard()
            raise
        finally:
            self._transaction.is_open = False

    def create_table(self, relation: Relation, select: str, keys: Sequence[PartitionKey] = ()) -> None:
        """These are Strata's own. Clustering them would cost credits, and so would keeping them once dropped.

        https://docs.snowflake.com/user-guide/data-cdp-storage-costs
        """
        name = self.dialect.relation(relation)
        self.execute(f"CREATE TRANSIENT TABLE {name} DATA_RETENTION_TIME_IN_DAYS = 0 AS\n{select}")

    def replace_table(self, staged: Staged) -> str | None:
        target, existing = self.dialect.relation(staged.target), staged.existing
        rows = f"SELECT * FROM {self.dialect.relation(staged.relation)}"
        layout = self.dialect.partition_clause(staged.keys)
        if isinstance(existing, SnowflakeTable) and existing.is_ordinary and existing.columns == staged.columns:
            # The table itself stays, and with it its policies, tags, comments and history.
            if layout or existing.is_clustered:
                self.execute(f"ALTER TABLE {target} {layout or 'DROP CLUSTERING KEY'}")
            self.execute(f"INSERT OVERWRITE INTO {target} {rows}")
            return existing.identity
        if existing and (lost := self._catalog.attached_to(staged.target)):
            raise would_lose(staged.target, lost)
        if existing and existing.is_view:
            self.execute(f"DROP VIEW {target}")
        self.execute(f"CREATE OR REPLACE TABLE {target} COPY GRANTS AS {rows}")
        if layout:
            self.execute(f"ALTER TABLE {target} {layout}")
        return self.tables([staged.target])[staged.target].identity

    @cached_property
    def _parameters(self) -> dict[str, str]:
        """https://docs.snowflake.com/en/sql-reference/sql/show-parameters"""
        return {str(name): str(value) for name, value, *_ in self.execute("SHOW PARAMETERS IN SESSION")}

    def _read(self, attempt: Callable[[], ResultT]) -> ResultT:
        """A read is repeated in a new session, unless a transaction was lost with the old one."""
        return retrying(attempt, lambda error: isinstance(error, SessionLost) and not self._transaction.is_open)
