"""SQLite for Strata: `--warehouse sqlite://path.db`. It works in UTC, and has no decimals, intervals or date parts."""

import hashlib
import sqlite3
from collections.abc import Collection, Sequence
from typing import ClassVar

import sqlglot
from sqlglot import exp
from sqlglot.optimizer import annotate_types, qualify

from strata_adapters import Dialect, PartitionKey, ProjectError, Warehouse, WarehouseError, hookimpl
from strata_adapters.drivers import Connections
from strata_adapters.tables import TEMPORAL, Column, DataType, Kind, Relation, TableInfo
from strata_adapters.warehouse import Row, Settings, StagedView

STRATA_API = 1


class SQLiteDialect(Dialect):
    name = "sqlite"
    # Dates and instants are ISO text, and a type name with TEXT in it keeps them so.
    type_names: ClassVar[dict[Kind, str]] = {**Dialect.type_names, **{kind: f"{kind.name}_TEXT" for kind in TEMPORAL}}

    def adapt(self, tree: exp.Expr) -> exp.Expr:
        if tree.find(exp.Interval):  # SQLite would do arithmetic on the text
            raise ProjectError("SQLite has no intervals")
        return tree

    def parse_type(self, native: str) -> DataType:
        kind = super().parse_type(native.removesuffix("_TEXT")).kind
        return DataType(kind, self.type_names.get(kind, native) if kind is not Kind.DECIMAL else "DECIMAL")

    def to_text(self, sql: str, data_type: DataType) -> str:
        if data_type.kind is Kind.BOOL:
            return f"CASE WHEN {sql} THEN 'true' WHEN NOT {sql} THEN 'false' END"
        return f"NULLIF(QUOTE({sql}), 'NULL')" if data_type.kind is Kind.FLOAT else super().to_text(sql, data_type)

    def from_text(self, text: str, data_type: DataType) -> str:
        if data_type.kind is Kind.DECIMAL:
            raise WarehouseError("SQLite has no exact decimals")
        return text.upper() if data_type.kind is Kind.BOOL else super().from_text(text, data_type)

    def row_hash(self, values: Sequence[tuple[str, DataType]]) -> str:
        return f"strata_hash({', '.join(sql for sql, _ in values)})"


class SQLiteWarehouse(Warehouse):
    schemes = ("sqlite",)
    views_sql = "SELECT NULL, NULL, name, sql FROM sqlite_master WHERE type = 'view'"
    dialect = SQLiteDialect()
    default_threads = 1

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._connections = Connections(self._connect)

    def _connect(self) -> sqlite3.Connection:
        if self.settings.timezone != "UTC":
            raise WarehouseError("SQLite knows no time zones")
        path = self.settings.folder / self.settings.url.removeprefix("sqlite://")
        absent = self.settings.read_only and not path.exists()
        connection = sqlite3.connect(":memory:" if absent else path, 60, isolation_level=None, check_same_thread=False)
        connection.execute("PRAGMA legacy_alter_table = ON")  # else a view blocks the rename of a new table
        connection.create_function("least", -1, lambda *row: None if None in row else min(row))
        # 48 signed bits, where other warehouses have 60 or more: SUM fails beyond 64.
        connection.create_function(
            "strata_hash", -1, lambda *row: int.from_bytes(hashlib.md5(repr(row).encode()).digest()[:6], signed=True)
        )
        return connection

    def _run(self, sql: str) -> tuple[list[Row], list[str]]:
        try:
            cursor = self._connections.current().execute("BEGIN IMMEDIATE" if sql == "BEGIN TRANSACTION" else sql)
            return cursor.fetchall(), [each[0] for each in cursor.description or ()]
        except sqlite3.Error as error:
            raise WarehouseError(str(error)) from None

    def execute(self, sql: str) -> list[Row]:
        return self._run(sql)[0]

    def describe(self, select: str) -> tuple[Column, ...]:
        """SQLite gives expressions no types, so sqlglot works them out from those that the tables declare."""
        names = self._run(f"SELECT * FROM ({select}) LIMIT 0")[1]
        tree = sqlglot.parse_one(select.replace("_TEXT)", ")"), read="sqlite")
        quote = self.dialect.quote
        read = self.tables([Relation(table.name) for table in tree.find_all(exp.Table)])
        schema: dict[str, object] = {
            quote(at.name): {quote(c.name): c.type.native.removesuffix("_TEXT") or "UNKNOWN" for c in info.columns}
            for at, info in read.items()
        }
        try:
            qualified = qualify.qualify(tree, dialect="sqlite", schema=schema)
        except sqlglot.errors.OptimizeError as error:  # SQLite itself takes an unknown "name" for text
            raise WarehouseError(str(error)) from None
        typed = annotate_types.annotate_types(qualified, schema, dialect="sqlite").selects  # type: ignore[attr-defined]
        return tuple(
            Column(name, self.dialect.parse_type(each.type.sql())) for name, each in zip(names, typed, strict=True)
        )

    def tables(self, relations: Collection[Relation]) -> dict[Relation, TableInfo]:
        rows = self.execute("SELECT m.name, m.type, c.name, c.type FROM sqlite_master m, pragma_table_info(m.name) c")
        own = {at: [row for row in rows if row[0].lower() == at.name.lower()] for at in relations}
        return {
            at: TableInfo(tuple(Column(row[2], self.dialect.parse_type(row[3])) for row in rows), rows[0][1] == "view")
            for at, rows in own.items()
            if rows
        }

    def close(self) -> None:
        self._connections.close()

    def state_relation(self, name: str) -> Relation:
        return Relation(f"_strata_{name}")

    def create_schemas(self) -> None:
        """There are none."""

    def create_table(self, relation: Relation, select: str, keys: Sequence[PartitionKey] = ()) -> None:
        """CREATE TABLE AS would forget the types."""
        columns = ", ".join(f"{self.dialect.quote(c.name)} {c.type.native}" for c in self.describe(select))
        self.execute(f"CREATE TABLE {self.dialect.relation(relation)} ({columns})")
        self.execute(f"INSERT INTO {self.dialect.relation(relation)} {select}")

    def replace_view(self, staged: StagedView) -> None:
        """There is no CREATE OR REPLACE."""
        if staged.existing:
            (self.drop_view if staged.existing.is_view else self.drop_table)(staged.target)
        self.execute(f"CREATE VIEW {self.dialect.relation(staged.target)} AS {staged.select}")


@hookimpl
def strata_dialects() -> list[Dialect]:
    return [SQLiteWarehouse.dialect]


@hookimpl
def strata_warehouses() -> list[type[Warehouse]]:
    return [SQLiteWarehouse]
