"""Level 1: the plugin's own SQL, parsed in its dialect, held to its profile's rules, and run on DuckDB."""

from __future__ import annotations

import re
import uuid
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

import duckdb
import sqlglot
from sqlglot import ErrorLevel, exp
from sqlglot.errors import SqlglotError

from strata_adapters import Dialect, Warehouse, WarehouseError, get_dialect
from strata_adapters.drivers import Connections
from strata_adapters.tables import Column, DataType, Kind, Relation, TableInfo
from strata_adapters.warehouse import Row, Settings, Staged
from strata_conformance.profile import Profile, RuleBroken
from strata_conformance.subject import Subject

_BIGINT_DIGITS = 19


class Generated(Subject):
    """Needs no account and no driver. `url` is only parsed."""

    level = 1

    def __init__(
        self, warehouse: type[Warehouse], url: str, profile: Profile, *, gaps: Mapping[str, str] | None = None
    ) -> None:
        super().__init__("its SQL, transpiled to DuckDB", False, gaps)
        self._warehouse = warehouse
        self._url = url
        self._profile = profile
        self._database = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
        for statement in profile.setup:
            self._database.execute(statement)

    def connect(self, settings: Settings) -> Warehouse:
        original = self._warehouse
        engine: _Engine

        def replace_table(self: Warehouse, staged: Staged) -> str | None:
            original.replace_table(self, staged)
            stamp = uuid.uuid4().hex
            engine.stamp(staged.target, stamp)
            return stamp

        def send(self: Warehouse, sql: str, *_: Any, **__: Any) -> list[Row]:
            return engine.execute(sql)

        def noted(name: str, stand_in: Callable[..., Any]) -> Callable[..., Any]:
            def method(*arguments: Any, **options: Any) -> Any:
                self.stood_in_for.add(name)
                return stand_in(*arguments, **options)

            return method

        stand_ins: dict[str, Callable[..., Any]] = {
            "describe": lambda _, select: engine.describe(select),
            "tables": lambda _, relations: engine.tables(relations),
            "view_definitions": lambda _, relations=None: engine.view_definitions(relations or ()),
            "user_objects": lambda _: (),
            "schema_names": lambda _: engine.schema_names(),
            "relations_in": lambda _, schema: engine.relations_in(schema),
        }
        replaced = {name: noted(name, stand_in) for name, stand_in in stand_ins.items()}
        replaced |= {
            self._profile.sends_through: send,
            "close": lambda _: engine.close(),
            "replace_table": replace_table,
        }
        warehouse: Warehouse = type(f"Generated{original.__name__}", (original,), replaced)(
            replace(settings, url=self._url)
        )
        engine = _Engine(self._database, warehouse.dialect, self._profile, settings, self.stood_in_for)
        return warehouse


class _Session:
    def __init__(self, database: duckdb.DuckDBPyConnection, timezone: str) -> None:
        self.cursor = database.cursor()
        self.cursor.execute(f"SET SESSION TimeZone = {Dialect().literal(timezone)}")
        self.in_transaction = False

    def close(self) -> None:
        self.cursor.close()


class _Engine:
    def __init__(
        self,
        database: duckdb.DuckDBPyConnection,
        dialect: Dialect,
        profile: Profile,
        settings: Settings,
        stood_in_for: set[str],
    ) -> None:
        self._dialect = dialect
        self._local = get_dialect("duckdb")
        self._profile = profile
        self._stood_in_for = stood_in_for
        self._macros = re.findall(r"CREATE MACRO (\w+)", "\n".join(profile.setup), re.I)
        self._read_only = settings.read_only
        self._sessions = Connections(lambda: _Session(database, settings.timezone))

    def execute(self, sql: str) -> list[Row]:
        for name, pattern in self._profile.not_run.items():
            if re.match(pattern, sql.strip(), re.I | re.S):
                self._stood_in_for.add(name)
                return []
        if len(sql) > (self._profile.longest_statement or len(sql)):
            raise RuleBroken(f"a statement of {len(sql):,} characters is too long")
        statements, rows = self._parse(self._profile.parseable(sql)), list[Row]()
        session = self._sessions.current()
        try:
            for statement in statements:
                self._check(statement, session)
                for rewritten in self._profile.rewrite(statement):
                    rows = self._run(self._transpile(rewritten))
        except WarehouseError:
            # A script that fails leaves no transaction open.
            if len(statements) > 1 and session.in_transaction:
                self._run("ROLLBACK")
                session.in_transaction = False
            raise
        return rows

    def describe(self, select: str) -> tuple[Column, ...]:
        [query] = self._profile.rewrite(self._parse(select)[0])
        return self._columns(f"({self._transpile(query)})")

    def tables(self, relations: Collection[Relation]) -> dict[Relation, TableInfo]:
        listed = self._run(
            "SELECT schema_name, table_name, false, comment FROM duckdb_tables()"
            " UNION ALL SELECT schema_name, view_name, true, NULL FROM duckdb_views() WHERE NOT internal"
        )
        known = {(schema, name): rest for schema, name, *rest in listed}
        return {
            relation: TableInfo(self._columns(self._name(relation)), *known[relation.schema or "main", relation.name])
            for relation in relations
            if (relation.schema or "main", relation.name) in known
        }

    def view_definitions(self, relations: Collection[Relation]) -> dict[Relation, str | None]:
        listed = self._run("SELECT schema_name, view_name, sql FROM duckdb_views() WHERE NOT internal")
        known = {(schema, name): sql for schema, name, sql in listed}
        return {
            relation: sqlglot.transpile(sql, "duckdb", self._dialect.sqlglot_name, identify=True)[0]
            for relation in relations
            if (sql := known.get((relation.schema or "main", relation.name)))
        }

    def schema_names(self) -> list[str]:
        return [name for (name,) in self._run("SELECT DISTINCT schema_name FROM duckdb_schemas()")]

    def relations_in(self, schema: str) -> dict[Relation, bool]:
        listed = self._run("SELECT table_schema, table_name, table_type FROM information_schema.tables")
        return {Relation(name, schema): kind == "VIEW" for within, name, kind in listed if within == schema}

    def stamp(self, relation: Relation, identity: str) -> None:
        self._run(f"COMMENT ON TABLE {self._name(relation)} IS {self._local.literal(identity)}")

    def close(self) -> None:
        self._sessions.close()

    def _parse(self, sql: str) -> list[exp.Expr]:
        try:
            statements = [each for each in sqlglot.parse(sql, read=self._dialect.sqlglot_name) if each]
        except SqlglotError as error:
            raise RuleBroken(f"not {self._dialect.name} SQL: {error}") from None
        if any(statement.find(exp.Command) for statement in statements):
            raise RuleBroken(f"sqlglot cannot read this statement, and the profile does not list it: {sql[:200]}")
        return statements

    def _check(self, statement: exp.Expr, session: _Session) -> None:
        if self._read_only and not isinstance(statement, exp.Query | exp.Describe):
            raise RuleBroken(f"a read-only connection sent {statement.key.upper()}")
        if isinstance(statement, exp.Transaction | exp.Commit | exp.Rollback):
            session.in_transaction = isinstance(statement, exp.Transaction)
        is_ddl = isinstance(statement, exp.Create | exp.Drop | exp.Alter | exp.Comment)
        if is_ddl and session.in_transaction and self._profile.ddl_commits:
            raise RuleBroken(f"{statement.key.upper()} inside a transaction")
        if isinstance(statement, exp.Create) and statement.kind == "TABLE":
            query = statement.expression
            columns = self.describe(query.sql(self._dialect.sqlglot_name)) if query else ()
            self._profile.check_layout(statement, columns)

    def _transpile(self, statement: exp.Expr) -> str:
        statement = statement.copy()
        if isinstance(statement, exp.Create):
            statement.set("properties", None)
            statement.set("no_schema_binding", None)
            if clone := statement.args.pop("clone", None):
                statement.set("expression", exp.select("*").from_(clone.this))
        for table in statement.find_all(exp.Table):
            table.set("catalog", None)
        try:
            return statement.sql("duckdb", unsupported_level=ErrorLevel.RAISE)
        except SqlglotError as error:
            raise RuleBroken(f"cannot be transpiled to DuckDB: {error}") from None

    def _name(self, relation: Relation) -> str:
        return self._local.relation(replace(relation, catalog=None))

    def _columns(self, described: str) -> tuple[Column, ...]:
        return tuple(Column(name, self._native(kind)) for name, kind, *_ in self._run(f"DESCRIBE {described}"))

    def _native(self, duckdb_type: str) -> DataType:
        """The type that the warehouse would give to a value of DuckDB's type."""
        found = self._local.parse_type(duckdb_type)
        if found.kind is Kind.OTHER:
            return found
        wide = found.kind is Kind.INTEGER and (found.precision or 0) > _BIGINT_DIGITS
        portable = DataType(Kind.DECIMAL, "", 38, 0) if wide else replace(found, native="")
        return self._dialect.parse_type(self._dialect.type_sql(portable))

    def _run(self, sql: str) -> list[Row]:
        self._stood_in_for.update(name for name in self._macros if f"{name.lower()}(" in sql.lower())
        try:
            return list(self._sessions.current().cursor.execute(sql).fetchall())
        except duckdb.Error as error:
            raise WarehouseError(str(error)) from None
