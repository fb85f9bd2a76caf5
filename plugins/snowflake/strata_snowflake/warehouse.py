"""A Snowflake database as a warehouse."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from strata_adapters.drivers import build_url, is_read, retrying
from strata_adapters.errors import ProjectError, StrataError, WarehouseError
from strata_adapters.files import LocalRows
from strata_adapters.partitioning import PartitionKey
from strata_adapters.tables import Column, Relation, TableInfo
from strata_adapters.user_objects import UserObject, functions_listed
from strata_adapters.warehouse import Row, Settings, Staged, Warehouse
from strata_snowflake import loading
from strata_snowflake.address import Address
from strata_snowflake.catalog import Catalog, SnowflakeTable, described_column
from strata_snowflake.dialect import DIALECT
from strata_snowflake.sessions import SessionLost, Sessions

ResultT = TypeVar("ResultT")


class _Transaction(threading.local):
    is_open = False


class SnowflakeWarehouse(Warehouse):
    schemes = ("snowflake",)
    dialect = DIALECT
    # DDL commits the open transaction: https://docs.snowflake.com/en/sql-reference/transactions
    transactional_ddl = False

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        address = Address.parse(settings.url, settings.folder)
        self.schema = address.schema
        self._database = address.database
        self._sessions = Sessions(address, settings.timezone)
        self._catalog = Catalog(self.execute, address.database, address.trust_metadata)
        self._transaction = _Transaction()

    @classmethod
    def from_dbt_profile(cls, output: Mapping[str, Any]) -> Settings:
        if output.get("private_key") or output.get("oauth_client_id"):
            hint = "Use a target with a password, a token, or `private_key_path`."
            raise ProjectError("Strata cannot sign in with an inline private key or an OAuth client", hint=hint)
        parameters = {name: output.get(name) for name in ("warehouse", "role", "authenticator", "token", "query_tag")}
        parameters["private_key_file"] = output.get("private_key_path")
        parameters["private_key_file_pwd"] = output.get("private_key_passphrase")
        place = [output.get("user"), output.get("password"), output.get("account"), None]
        return Settings(build_url("snowflake", place, [output.get("database"), output.get("schema")], parameters))

    def execute(self, sql: str) -> list[Row]:
        if self.settings.read_only and not is_read(sql) and not sql.lstrip().upper().startswith(("WITH", "(")):
            raise WarehouseError("this connection to Snowflake is read-only")
        return self.send(sql)

    def send(self, sql: str) -> list[Row]:
        """Hand one statement to the driver."""
        return self._read(lambda: self._sessions.run(sql)) if is_read(sql) else self._sessions.run(sql)

    def describe(self, select: str) -> tuple[Column, ...]:
        return tuple(map(described_column, self._read(lambda: self._sessions.describe(select))))

    def tables(self, relations: Collection[Relation]) -> dict[Relation, TableInfo]:
        return self._catalog.tables(relations)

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
        # The models' schema comes last, since making a schema also makes it the session's own.
        for schema in (self.dialect.fold(self.dialect.state_schema), str(self.schema)):
            try:
                self.execute(f"CREATE SCHEMA IF NOT EXISTS {self.dialect.quote(schema)}")
            except WarehouseError:  # a role that may not make schemas can still use those it was given
                named = f"SCHEMA_NAME = {self.dialect.literal(schema)}"
                if not self.execute(f"SELECT 1 AS found FROM INFORMATION_SCHEMA.SCHEMATA WHERE {named}"):
                    raise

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
        """Staged rows are copied once more, so clustering them would only cost credits."""
        super().create_table(relation, select)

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
        if existing and existing.is_view:
            self.execute(f"DROP VIEW {target}")
        # The page's notes ask for a column list beside CLUSTER BY, but its syntax and its example do without:
        # https://docs.snowflake.com/en/sql-reference/sql/create-table
        self.execute(" ".join(filter(None, [f"CREATE OR REPLACE TABLE {target}", layout, f"COPY GRANTS AS {rows}"])))
        return self.tables([staged.target])[staged.target].identity

    def _read(self, attempt: Callable[[], ResultT]) -> ResultT:
        """A read is repeated in a new session, unless a transaction was lost with the old one."""
        return retrying(attempt, lambda error: isinstance(error, SessionLost) and not self._transaction.is_open)
