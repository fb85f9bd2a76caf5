"""A PostgreSQL database as a warehouse."""

from __future__ import annotations

import re
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from strata_adapters.drivers import Connections, is_read, retrying
from strata_adapters.errors import Conflict, ConnectionFailed, WarehouseError
from strata_adapters.files import LocalRows
from strata_adapters.lease import Locks
from strata_adapters.partitioning import PartitionKey
from strata_adapters.receipts import digest
from strata_adapters.tables import Column, DataType, Kind, Relation, TableInfo
from strata_adapters.user_objects import UserObject
from strata_adapters.warehouse import Blocks, Row, Settings, Staged, StagedView, Warehouse
from strata_postgres import indexes, loose_views, storage, views
from strata_postgres.access import allow_deletes, is_under_policy, make_private, regclass, run_all
from strata_postgres.borrowed import SETTINGS, BorrowedConnections
from strata_postgres.children import add_children
from strata_postgres.dialect import DIALECT
from strata_postgres.locking import savepoint, when_free
from strata_postgres.locks import AdvisoryLocks
from strata_postgres.replacement import Replacement, create_target
from strata_postgres.session import lifted_timeouts, local_settings, open_connection, split_url, translated
from strata_postgres.user_objects import user_objects

if TYPE_CHECKING:
    from psycopg import Cursor

_COLUMNS = """
SELECT n.nspname, c.relname, coalesce(md5(pg_get_viewdef(c.oid)), c.oid::text), c.relkind, a.attname,
       format_type(a.atttypid, a.atttypmod),
       coalesce(l.collisdeterministic, true), l.oid::regcollation::text
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
LEFT JOIN pg_collation l ON l.oid = a.attcollation
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND c.relname IN ({}) ORDER BY a.attnum
"""
_DESCRIBED = """
SELECT attname, format_type(atttypid, atttypmod), l.oid::regcollation::text, coalesce(l.collisdeterministic, true)
FROM pg_attribute LEFT JOIN pg_collation l ON l.oid = attcollation
WHERE attrelid = 'pg_temp.strata_described'::regclass AND attnum > 0 ORDER BY attnum
"""
# information_schema withholds other owners' definitions, and lacks materialized views. With the search path emptied
# for the moment, a definition names every table's schema.
_VIEWS = """
WITH before AS MATERIALIZED (SELECT current_setting('search_path') AS path)
SELECT NULL, n.nspname, c.relname, (ARRAY[
  set_config('search_path', '', true), pg_get_viewdef(c.oid), set_config('search_path', before.path, true)
])[2]
FROM before, pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('v', 'm') AND n.nspname NOT IN ('information_schema', 'pg_catalog')
"""
# STABLE also covers what merely follows the zone, such as date_trunc, so it counts only where sqlglot knows nothing.
_FUNCTIONS = """
SELECT proname, bool_or(provolatile = 'v'), bool_or(provolatile <> 'i')
FROM pg_proc WHERE proname IN ({}) AND oid < 16384 GROUP BY 1
"""
# What a DELETE from the table would also change.
_REACHED = """
SELECT pg_describe_object(tableoid, oid, 0) FROM pg_constraint
WHERE confrelid = {0} AND conparentid = 0 AND confdeltype NOT IN ('a', 'r')
UNION ALL SELECT 'the inheriting table ' || inhrelid::regclass FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid
WHERE inhparent = {0} AND NOT relispartition
"""
_RELATIONS = """
SELECT relname, relkind = 'v' FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE nspname = {} AND relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition
"""
_BEGINS = re.compile(r"\s*(BEGIN|START\s+TRANSACTION)\b", re.IGNORECASE)
_CREATES_IF_MISSING = re.compile(r"CREATE (SCHEMA|TABLE) IF NOT EXISTS ")
_ANALYZE_ROUGHLY = (
    "SET LOCAL default_statistics_target = 10; ANALYZE {}; SET LOCAL default_statistics_target TO DEFAULT"
)
_COPY_BYTES = 1 << 20
# The planner takes a scan for cheaper than a few thousand lookups, and compiles statements that end in milliseconds.
# A subquery that outgrows work_mem is no longer hashed, but scanned again for each row.
_FOR_LOOKUPS = """
SET LOCAL random_page_cost = 1; SET LOCAL jit = off;
SELECT set_config('work_mem', greatest(setting::int, 65536)::text, true) FROM pg_settings WHERE name = 'work_mem'
"""


class PostgresWarehouse(Warehouse):
    """No marker is offered: the statistics views lag behind commits, so a table is always scanned."""

    schemes = ("postgresql", "postgres")
    dialect = DIALECT
    views_sql = _VIEWS
    keeps_copies_private = True
    borrows_connections = True
    most_keys = 500_000
    misjudges_lookups = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._url, schema = split_url(settings.url)
        self.schema = DIALECT.fold(schema) if schema else self.schema
        self._connections = Connections(lambda: open_connection(self._url))
        self._database = ""
        if loan := settings.loan:
            self.schema, self._database, self._connections = loan.schema, str(loan.database), BorrowedConnections(loan)
        self._local_settings = local_settings(settings)
        self._lifted: str | None = "" if settings.loan else None
        self._stages: set[Relation] = set()
        self._type_names: dict[tuple[int, int], str] = {}
        self._indexing: dict[Relation, threading.Lock] = {}

    def default_timezone(self) -> str:
        return str(self.execute("SHOW TimeZone")[0][0])

    def session_settings(self) -> Sequence[Row]:
        found = self.execute(SETTINGS)
        given = {row[0]: row[1] for row in found}
        if int(given["extra_float_digits"]) < 1 or given["standard_conforming_strings"] != "on":
            raise WarehouseError("the connection rounds floats, or has standard_conforming_strings off")
        return found

    def locate(self, parts: Sequence[str]) -> Relation | None:
        if len(parts) > 1:
            return Relation.of(parts, None)
        table = f"to_regclass({DIALECT.literal(DIALECT.quote(parts[0]))})"
        found = self.execute(
            f"SELECT nspname FROM pg_namespace WHERE oid = (SELECT relnamespace FROM pg_class WHERE oid = {table})"
        )
        return Relation(parts[0], found[0][0]) if found else None

    def execute(self, sql: str) -> list[Row]:
        cursor = self._run(sql)
        return list(cursor.fetchall()) if cursor.description else []

    def describe(self, select: str) -> tuple[Column, ...]:
        if self.settings.loan:
            return self._describe_lent(select)
        empty = f"SELECT * FROM (\n{select}\n) AS q LIMIT 0"
        cursor = self._run(empty)
        assert cursor.description is not None and cursor.pgresult is not None
        types = [(each.type_code, cursor.pgresult.fmod(at)) for at, each in enumerate(cursor.description)]
        if unnamed := [each for each in set(types) if each not in self._type_names]:
            [names] = self.execute("SELECT " + ", ".join(f"format_type({oid}, {size})" for oid, size in unnamed))
            self._type_names |= zip(unnamed, names, strict=True)
        named = zip(cursor.description, types, strict=True)
        columns = [Column(each.name, DIALECT.parse_type(self._type_names[found])) for each, found in named]
        if not any(column.type.kind is Kind.STRING for column in columns):
            return tuple(columns)
        asked = (f"pg_collation_for({DIALECT.quote(c.name)})" if c.type.kind is Kind.STRING else "''" for c in columns)
        [found] = self.execute(f"SELECT {', '.join(asked)} FROM (SELECT) AS one LEFT JOIN ({empty}) AS q ON true")
        return tuple(_collated(c, n, n not in self._loose_collations) for c, n in zip(columns, found, strict=True))

    def tables(self, relations: Collection[Relation]) -> dict[Relation, TableInfo]:
        columns, about = defaultdict(list), {}
        names = ", ".join(DIALECT.literal(relation.name) for relation in relations)
        for schema, name, oid, kind, column, native, strict, collation in self.execute(_COLUMNS.format(names or "''")):
            about[Relation(name, schema)] = (kind == "v", str(oid))
            columns[Relation(name, schema)].append(
                _collated(Column(column, DIALECT.parse_type(native)), collation, strict)
            )
        places = {relation: replace(relation, catalog=None) for relation in relations}
        return {relation: TableInfo(tuple(columns[at]), *about[at]) for relation, at in places.items() if at in about}

    def close(self) -> None:
        self._connections.close()

    def cancel(self) -> None:
        for connection in self._connections.all():
            with suppress(WarehouseError, ConnectionFailed), translated(connection):
                connection.cancel_safe()

    @property
    def hash_version(self) -> str:
        return f"{DIALECT.hash_recipe}/{self._connections.current().info.server_version // 10_000}"

    def database(self) -> str:
        self._database = self._database or str(self.execute("SELECT current_database()")[0][0])
        return self._database

    def reach(self, credentials: Any) -> str:
        if credentials.database != self.database():
            hint = "Use two targets that are schemas of one database."
            raise WarehouseError("they are in two databases, and PostgreSQL cannot query across those", hint=hint)
        return self.database()

    def identify(self, relation: Relation) -> Relation:
        """The URL mostly tells, which spares a connection."""
        in_url = relation.catalog == unquote(self._url.partition("?")[0].rpartition("/")[2])
        return replace(relation, catalog=None) if in_url else super().identify(relation)

    def is_under_policy(self, relations: Collection[Relation]) -> bool:
        return is_under_policy(self, relations)

    def blocks(self, relation: Relation, columns: Sequence[Column]) -> Blocks | None:
        self.expect_lookups()
        return storage.blocks(self, relation, columns)

    def seals(self, relations: Sequence[Relation], where: str = "1 = 1") -> dict[Relation, int]:
        with self._atomic():
            self.execute("SET LOCAL jit = off")
            return storage.seals(self, relations, where)

    def index(self, relation: Relation, lookups: Collection[Sequence[str]]) -> None:
        self._change_indexes(relation, partial(indexes.creations, self, relation, lookups))

    def drop_indexes(self, relation: Relation) -> None:
        self._change_indexes(relation, partial(indexes.removals, self, relation))

    def expect_lookups(self) -> None:
        self.execute(_FOR_LOOKUPS)

    def user_objects(self) -> Sequence[UserObject]:
        return user_objects(self)

    def unstable_functions(self, known: Collection[str], unknown: Collection[str]) -> set[str]:
        names = ", ".join(map(DIALECT.literal, sorted({*known, *unknown})))
        found = self.execute(_FUNCTIONS.format(names)) if names else []
        return {name for name, volatile, mutable in found if volatile or (mutable and name in unknown)}

    @cached_property
    def locks(self) -> Locks:
        return AdvisoryLocks(self._connections.connect, self._local_settings)

    def has_schema(self, schema: str) -> bool:
        """IF NOT EXISTS still needs the right to create schemas, which a careful administrator withholds."""
        return bool(self.execute(f"SELECT 1 FROM pg_namespace WHERE nspname = {DIALECT.literal(schema)}"))

    def schema_names(self) -> list[str]:
        return [name for (name,) in self.execute("SELECT nspname FROM pg_namespace")]

    def relations_in(self, schema: str) -> dict[Relation, bool]:
        rows = self.execute(_RELATIONS.format(DIALECT.literal(schema)))
        return {Relation(name, schema): is_view for name, is_view in rows}

    def create_view(self, view: Relation, table: Relation, columns: Sequence[Column]) -> None:
        self.execute(loose_views.creation(view, DIALECT.relation(table), columns))

    def replace_view(self, staged: StagedView) -> None:
        if not self.production_schema:
            with self._atomic():
                views.replace_view(self, staged)
            return
        # An environment's view may read production's tables.
        (self.drop_table if staged.existing and not staged.existing.is_view else self.drop_view)(staged.target)
        self.execute(loose_views.creation(staged.target, f"(\n{staged.select}\n)", staged.columns))

    def rename_table(self, table: Relation, to: Relation) -> None:
        """By way of a name that is free in both schemas."""
        passing = replace(to, name=f"strata_moving_{digest(to.name)}")
        schema = DIALECT.quote(str(to.schema))
        steps = (
            f"ALTER TABLE {DIALECT.relation(table)} RENAME TO {passing.name}",
            f"ALTER TABLE {DIALECT.relation(replace(passing, schema=table.schema))} SET SCHEMA {schema}",
            f"ALTER TABLE {DIALECT.relation(passing)} RENAME TO {DIALECT.quote(to.name)}",
        )
        with self._atomic():
            when_free(self, table, partial(run_all, self, list(steps)))

    def drop_view(self, view: Relation) -> None:
        self.execute(loose_views.removal(view))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with super().transaction():
            self.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            yield

    @contextmanager
    def staging(self, target: Relation) -> Iterator[Relation]:
        with super().staging(target) as stage:
            self._stages.add(stage)
            yield stage

    def delete_rows(self, relation: Relation, where: str) -> None:
        with self._atomic():
            allow_deletes(self, relation)
            super().delete_rows(relation, where)

    def load(self, relation: Relation, rows: LocalRows) -> None:
        table, connection = DIALECT.relation(relation), self._connections.current()
        columns = ", ".join(f"{DIALECT.quote(column.name)} {DIALECT.type_sql(column.type)}" for column in rows.columns)
        with self._atomic():
            self.execute(f"CREATE UNLOGGED TABLE {table} ({columns})")
            make_private(self, relation)
            with translated(connection), connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                for row in rows.texts():
                    copy.write_row(row)

    def create_table(self, relation: Relation, select: str, keys: Sequence[PartitionKey] = ()) -> None:
        """Staged rows are copied into the target, which alone has the layout. A new table has no statistics yet."""
        table = DIALECT.relation(relation)
        # No one else ever sees a stage, and being unlogged keeps it out of publications.
        is_stage = any(relation.name.startswith(stage.name) for stage in tuple(self._stages))
        with self._atomic():
            self.execute(f"CREATE {'UNLOGGED ' if is_stage else ''}TABLE {table} AS\n{select}")
            if not is_stage and relation.schema == self.state_schema:
                make_private(self, relation)
                self.execute(f"ALTER TABLE {table} REPLICA IDENTITY FULL")  # in case the database is published
            self.execute(_ANALYZE_ROUGHLY.format(table) if is_stage else f"ANALYZE {table}")

    def replace_table(self, staged: Staged) -> str:
        with self._atomic():
            if staged.existing:
                Replacement(self, staged, self._freeze_rows).run()
            else:
                create_target(self, staged)
            self.execute(f"ANALYZE {DIALECT.relation(staged.target)}")
            return str(self.execute(f"SELECT {regclass(staged.target)}::oid")[0][0])

    def replace_rows(self, staged: Staged, where: str) -> None:
        with self._atomic():
            if reached := self.execute(_REACHED.format(regclass(staged.target))):
                raise WarehouseError(
                    f"replacing rows of {staged.target} would change rows of another table, through {reached[0][0]}",
                    hint="Both are unchanged. Remove that link between them, and run again.",
                )
            add_children(self, staged, staged.target.name)
            allow_deletes(self, staged.target)
            # A policy that binds this role then stops the DELETE, rather than hiding rows from it.
            self.execute("SET LOCAL row_security = off")
            super().replace_rows(staged, where)
            self.execute("SET LOCAL row_security TO DEFAULT")

    def _views_among(self, relations: Collection[Relation] | None) -> str:
        """Asking for a view's definition locks its tables, which others may be replacing."""
        names = ", ".join(DIALECT.literal(relation.name) for relation in relations or ())
        return _VIEWS if relations is None else f"{_VIEWS} AND c.relname IN ({names or 'NULL'})"

    def _change_indexes(self, relation: Relation, statements: Callable[[], list[str]]) -> None:
        """They only save time, so a table that is in use, or is another role's, stays as it is."""
        turn = self._indexing.setdefault(relation, threading.Lock())
        with turn, suppress(WarehouseError), self._atomic(), savepoint(self):
            if due := statements():
                when_free(self, relation, partial(run_all, self, due), waits=False)

    def _describe_lent(self, select: str) -> tuple[Column, ...]:
        try:
            return self._describe_as_view(select)
        except WarehouseError:
            if self._in_transaction():
                raise
        # A query may give two columns one name, which a view cannot.
        names = [each.name for each in self._run(f"SELECT * FROM (\n{select}\n) AS q LIMIT 0").description or ()]
        numbered = ", ".join(f"c{number}" for number in range(len(names)))
        columns = self._describe_as_view(f"SELECT * FROM (\n{select}\n) AS q ({numbered})")
        return tuple(replace(column, name=name) for column, name in zip(columns, names, strict=True))

    def _describe_as_view(self, select: str) -> tuple[Column, ...]:
        """psycopg2 does not tell all of a result's types."""
        with self._atomic():
            rows = self.execute(
                f"CREATE TEMPORARY VIEW strata_described AS SELECT * FROM (\n{select}\n) AS q; {_DESCRIBED}"
            )
            self.execute("DROP VIEW pg_temp.strata_described")
        return tuple(
            _collated(Column(name, DIALECT.parse_type(native)), *collation) for name, native, *collation in rows
        )

    def _freeze_rows(self, table: str) -> None:
        """Make a new table's rows visible to every snapshot, which only COPY can do.

        https://www.postgresql.org/docs/current/sql-copy.html
        """
        connection = self._connections.current()
        with tempfile.TemporaryFile() as rows, translated(connection), connection.cursor() as cursor:
            with cursor.copy(f"COPY {table} TO STDOUT".encode()) as copy:
                rows.writelines(copy)
            rows.seek(0)
            self.execute(f"TRUNCATE {table}")
            with cursor.copy(f"COPY {table} FROM STDIN (FREEZE)".encode()) as copy:
                while block := rows.read(_COPY_BYTES):
                    copy.write(block)

    @cached_property
    def _loose_collations(self) -> set[str]:
        """Those under which different strings can be equal."""
        return {
            n for (n,) in self.execute("SELECT oid::regcollation::text FROM pg_collation WHERE NOT collisdeterministic")
        }

    def _atomic(self) -> AbstractContextManager[None]:
        return nullcontext() if self._in_transaction() else self.transaction()

    def _in_transaction(self) -> bool:
        return self._connections.current().info.transaction_status.name != "IDLE"

    def _run(self, sql: str) -> Cursor[Any]:
        if self._in_transaction():
            with translated(self._connections.current()):
                return self._connections.current().execute(sql.encode())

        def may_repeat(error: Exception) -> bool:
            if isinstance(error, ConnectionFailed):
                return is_read(sql)
            # IF NOT EXISTS does not see what another run is creating at that moment.
            return _CREATES_IF_MISSING.match(sql) is not None and (
                isinstance(error, Conflict) or "already exists" in str(error)
            )

        return retrying(lambda: self._run_alone(sql), may_repeat)

    def _run_alone(self, sql: str) -> Cursor[Any]:
        """In a transaction of its own, for the sake of the settings."""
        from psycopg.errors import ActiveSqlTransaction

        if _BEGINS.match(sql):
            return self._begin(sql)
        self._begin(f"BEGIN{' READ ONLY' * self.settings.read_only}")
        connection = self._connections.current()
        try:
            with translated(connection):
                try:
                    cursor = connection.execute(sql.encode())
                    connection.execute("COMMIT")
                except BaseException as error:
                    if not connection.closed:
                        connection.rollback()
                    if self.settings.read_only or not isinstance(error, ActiveSqlTransaction):
                        raise
                    return connection.execute(sql.encode())  # VACUUM and its like refuse a transaction
                return cursor
        except ConnectionFailed:
            if is_read(sql):
                self._connections.discard()
            raise

    def _begin(self, sql: str, *, again: bool = True) -> Cursor[Any]:
        """The server may have closed the connection while it was idle. Nothing is lost by then, so another will do."""
        connection = self._connections.current()
        try:
            self._lifted = lifted_timeouts(connection) if self._lifted is None else self._lifted
            with translated(connection):
                return connection.execute(f"{sql}\n; {self._local_settings}{self._lifted}".encode())
        except ConnectionFailed:
            self._connections.discard()
            if not again or self.settings.loan:
                raise
        except BaseException:
            connection.rollback()
            raise
        return self._begin(sql, again=False)


def _collated(column: Column, collation: str | None, strict: bool) -> Column:
    named = "" if collation in (None, '"default"') else str(collation)
    return Column(
        column.name, replace(column.type if strict else DataType(Kind.OTHER, column.type.native), collation=named)
    )
