"""A Redshift database as a warehouse."""

from __future__ import annotations

import os
import re
import threading
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from strata_adapters.drivers import Connections, LentConnections, is_read, retrying
from strata_adapters.errors import ConnectionFailed, WarehouseError
from strata_adapters.partitioning import PartitionKey
from strata_adapters.tables import Column, DataType, Kind, Relation, TableInfo
from strata_adapters.user_objects import UserObject, functions_listed
from strata_adapters.warehouse import Row, Settings, Staged, StagedView, Warehouse
from strata_redshift.access import Access
from strata_redshift.dialect import DIALECT, RoundingDialect
from strata_redshift.session import (
    RefusesTransaction,
    local_settings,
    open_connection,
    parse_url,
    settings_that_matter,
    translated,
)

# format_type and pg_get_viewdef are not officially supported, but the vendor's own admin views rely on them:
# https://github.com/awslabs/amazon-redshift-utils/tree/master/src/AdminViews
_COLUMNS = """SELECT n.nspname, c.relname, c.oid, c.relkind = 'v', a.attname, format_type(a.atttypid, a.atttypmod)
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
WHERE c.relkind IN ('r', 'v') AND c.relname IN ({}) ORDER BY a.attnum"""
_RELATIONS = """SELECT c.relname, c.relkind = 'v' FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'v') AND n.nspname = {}"""
_VIEWS = """SELECT DISTINCT n.nspname, v.relname, pg_get_viewdef(v.oid)
FROM pg_depend d JOIN pg_rewrite r ON r.oid = d.objid JOIN pg_class v ON v.oid = r.ev_class
JOIN pg_namespace n ON n.oid = v.relnamespace WHERE d.refobjid = {0} AND v.oid <> {0}"""
_CASE_BLIND = """SELECT table_schema, table_name, column_name FROM svv_columns
WHERE table_name IN ({}) AND LOWER(collation_name) = 'case_insensitive'"""
_FUNCTIONS = """SELECT proname, prosrc FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
WHERE n.nspname NOT IN ('pg_catalog', 'information_schema')"""
_BEGINS = re.compile(r"\s*(BEGIN|START\s+TRANSACTION)\b", re.IGNORECASE)
_ENDS = re.compile(r"\s*(COMMIT|END|ROLLBACK|ABORT)\b", re.IGNORECASE)


class RedshiftWarehouse(Warehouse):
    """No marker is offered: no system view is known to record every change, so a table is always scanned."""

    schemes = ("redshift",)
    dialect = DIALECT
    borrows_connections = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        arguments = parse_url(settings.url)
        self.schema = DIALECT.fold(str(arguments.pop("schema", self.schema)))
        self._access = Access(self.execute, trusted=arguments.pop("trust_catalog", False) is True)
        # Looking for collations costs a statement for each query, so it waits for a sign of one.
        self._has_collations = False
        self._database = str(arguments.get("database") or "") or None
        self._connections = Connections(lambda: open_connection(arguments))
        if loan := settings.loan:
            self.dialect, self.schema, self._database = RoundingDialect(), DIALECT.fold(loan.schema), loan.database
            self._connections = LentConnections(loan.connection, loan.another)
        self._in_transaction: set[threading.Thread] = set()
        self._type_names: dict[tuple[int, int], str] = {}

    def default_timezone(self) -> str:
        return str(self.execute("SHOW timezone")[0][0])

    def session_settings(self) -> Sequence[Row]:
        found = {str(name).lower(): str(value) for name, value, *_ in self.execute("SHOW ALL")}
        return [*settings_that_matter(found), *self.execute("SELECT current_user")]

    def locate(self, parts: Sequence[str]) -> Relation | None:
        """A bare name goes by the session's search path."""
        return Relation.of(parts, None) if len(parts) > 1 else None

    def execute(self, sql: str) -> list[Row]:
        cursor = self._run(sql)
        return list(cursor.fetchall()) if cursor.description else []

    def describe(self, select: str) -> tuple[Column, ...]:
        cursor = self._run(f"SELECT * FROM (\n{select}\n) AS q LIMIT 0")
        # `description` leaves out a decimal's precision and scale.
        types = [(each["type_oid"], each["type_modifier"]) for each in cursor.ps["row_desc"]]
        if unnamed := [each for each in set(types) if each not in self._type_names]:
            [names] = self.execute("SELECT " + ", ".join(f"format_type({oid}, {size})" for oid, size in unnamed))
            self._type_names |= zip(unnamed, names, strict=True)
        named = zip(cursor.description, types, strict=True)
        columns = tuple(Column(each[0], DIALECT.parse_type(self._type_names[found])) for each, found in named)
        self._has_collations |= "collate" in select.lower()
        return self._with_collations(select, columns) if self._has_collations else columns

    def _with_collations(self, select: str, columns: Sequence[Column]) -> tuple[Column, ...]:
        """The driver leaves them out, so each text column is asked whether it finds `a` equal to `A`."""
        texts = (f"q.{DIALECT.quote(c.name)}" if c.type.kind is Kind.STRING else None for c in columns)
        asked = ", ".join(f"COALESCE({text}, 'a') = 'A'" if text else "FALSE" for text in texts)
        rowless = f"(SELECT 1 AS one) AS o LEFT JOIN (SELECT * FROM (\n{select}\n) AS r LIMIT 0) AS q ON 1 = 1"
        [found] = self.execute(f"SELECT {asked} FROM {rowless}")
        return tuple(map(_collated, columns, found))

    def tables(self, relations: Collection[Relation]) -> dict[Relation, TableInfo]:
        columns, about = defaultdict(list), {}
        names = ", ".join(DIALECT.literal(relation.name) for relation in relations)
        blind = {tuple(row) for row in self.execute(_CASE_BLIND.format(names or "''"))}
        self._has_collations |= bool(blind)
        for schema, name, oid, is_view, column, native in self.execute(_COLUMNS.format(names or "''")):
            about[Relation(name, schema)] = (bool(is_view), str(oid))
            if column is not None:
                columns[Relation(name, schema)].append(
                    _collated(Column(column, DIALECT.parse_type(native)), (schema, name, column) in blind)
                )
        found = {at: TableInfo(tuple(columns[at]), *about[at]) for at in relations if at in columns}
        # Late-binding views, external tables and other databases are not in pg_attribute.
        for relation in relations:
            is_elsewhere = relation.catalog or relation.schema not in self.own_schemas()
            if relation not in found and (relation in about or is_elsewhere):
                with suppress(WarehouseError):
                    found[relation] = TableInfo(self.describe(f"SELECT * FROM {DIALECT.relation(relation)}"), True)
        return found

    def database(self) -> str | None:
        return self._database

    def user_objects(self) -> Sequence[UserObject]:
        return functions_listed(self.execute(_FUNCTIONS))

    def is_under_policy(self, relations: Collection[Relation]) -> bool:
        return any(map(self._access.attached_to, relations))

    def has_schema(self, schema: str) -> bool:
        """`information_schema` lists only the user's own."""
        return bool(self.execute(f"SELECT 1 FROM pg_namespace WHERE nspname = {DIALECT.literal(schema)}"))

    def schema_names(self) -> list[str]:
        return [name for (name,) in self.execute("SELECT nspname FROM pg_namespace")]

    def relations_in(self, schema: str) -> dict[Relation, bool]:
        rows = self.execute(_RELATIONS.format(DIALECT.literal(schema)))
        return {Relation(name, schema): bool(is_view) for name, is_view in rows}

    def create_view(self, view: Relation, table: Relation, columns: Sequence[Column]) -> None:
        """https://docs.aws.amazon.com/redshift/latest/dg/r_CREATE_VIEW.html"""
        select = f"SELECT * FROM {DIALECT.relation(table)}"
        self.execute(f"CREATE VIEW {DIALECT.relation(view)} AS {select} WITH NO SCHEMA BINDING")

    def replace_view(self, staged: StagedView) -> None:
        """A late-binding view can be replaced by one with other columns, and keeps its grants."""
        was_table = staged.existing is not None and not staged.existing.is_view
        grants = self._access.regrants(staged.target) if was_table else []
        super().replace_view(replace(staged, select=f"{staged.select}\nWITH NO SCHEMA BINDING"))
        for statement in grants:
            self.execute(statement)

    def comment_on_columns(self, relation: Relation, comments: Mapping[str, str], *, is_view: bool) -> None:
        """A late-binding view takes none: https://docs.aws.amazon.com/redshift/latest/dg/r_COMMENT.html"""
        super().comment_on_columns(relation, {} if is_view else comments, is_view=is_view)

    def _grantee(self, role: str) -> str:
        """A user, unless it is written `role:name` or `group:name`."""
        kind, _, name = role.partition(":")
        return (
            f"{kind.upper()} {super()._grantee(name)}" if name and kind in ("role", "group") else super()._grantee(role)
        )

    def close(self) -> None:
        self._connections.close()
        self._in_transaction.clear()

    def create_table(self, relation: Relation, select: str, keys: Sequence[PartitionKey] = ()) -> None:
        super().create_table(relation, select, keys)
        if relation.schema == self.state_schema:
            self._access.make_private(relation)

    def replace_table(self, staged: Staged) -> str | None:
        existing = staged.existing
        if existing and staged.same_keys and existing.columns == staged.columns[: len(existing.columns)]:
            # The table itself stays, with its policies and grants.
            for column in staged.columns[len(existing.columns) :]:
                typed = f"{DIALECT.quote(column.name)} {DIALECT.type_sql(column.type)}"
                collation = f" COLLATE {column.type.collation}" if column.type.collation else ""
                self.execute(f"ALTER TABLE {DIALECT.relation(staged.target)} ADD COLUMN {typed}{collation}")
            # TRUNCATE would commit: https://docs.aws.amazon.com/redshift/latest/dg/r_TRUNCATE.html
            self.replace_rows(staged, "1 = 1")
            return existing.identity
        # Other DDL waits for the commit: https://docs.aws.amazon.com/redshift/latest/dg/r_BEGIN.html
        old = replace(staged.relation, name=f"{staged.relation.name}_old")
        carried = self._carried_over(staged.target, existing) if existing else []
        if existing:
            self._access.make_private(staged.relation)
            self.execute(f"ALTER TABLE {DIALECT.relation(staged.target)} RENAME TO {DIALECT.quote(old.name)}")
        super().replace_table(replace(staged, existing=None))
        for statement in carried:
            self.execute(statement)
        if existing:
            self.execute(f"DROP {'VIEW' if existing.is_view else 'TABLE'} {DIALECT.relation(old)}")
        return self.tables([staged.target])[staged.target].identity

    def _carried_over(self, target: Relation, existing: TableInfo) -> list[str]:
        """Statements that point views at the new table, since they follow the old through a rename, and grant it."""
        views = self.execute(_VIEWS.format(DIALECT.literal(existing.identity or "0")))
        statements = [f"CREATE OR REPLACE VIEW {DIALECT.relation(Relation(n, s))} AS {sql}" for s, n, sql in views]
        return statements + self._access.regrants(target)

    def _run(self, sql: str) -> Any:
        self._connections.current()
        thread = threading.current_thread()
        if thread in self._in_transaction or _ENDS.match(sql):
            if _ENDS.match(sql):
                self._in_transaction.discard(thread)
            return self._send(sql)
        if _BEGINS.match(sql):
            cursor = self._begin(sql)
            self._in_transaction.add(thread)
            return cursor
        return retrying(
            lambda: self._run_alone(sql), lambda error: is_read(sql) and isinstance(error, ConnectionFailed)
        )

    def _run_alone(self, sql: str) -> Any:
        """In a transaction of its own, for the sake of the settings."""
        try:
            self._begin("BEGIN")
            cursor = self._send(sql)
            self._send("COMMIT")
        except WarehouseError as error:
            self._send("ROLLBACK")
            if not isinstance(error, RefusesTransaction):
                raise
            return self._send(sql)
        except BaseException:
            self._connections.discard()
            raise
        return cursor

    def _begin(self, sql: str) -> Any:
        cursor = self._send(sql)
        for setting in local_settings(self.settings):
            self._send(setting)
        return cursor

    def _send(self, sql: str) -> Any:
        # dbt's connection keeps the columns of a statement that it has seen, though they may have changed since.
        unique = f"/* {os.urandom(8).hex()} */ " if self.settings.loan else ""
        with translated():
            return self._connections.current().cursor().execute(f"{sql}\n{unique}/* strata */")


def _collated(column: Column, is_case_blind: bool) -> Column:
    blind = DataType(Kind.OTHER, column.type.native, collation="case_insensitive")
    return Column(column.name, blind) if is_case_blind else column
