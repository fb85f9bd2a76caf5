"""Databricks as a warehouse."""

from __future__ import annotations

import re
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from strata_adapters.errors import WarehouseError, would_lose
from strata_adapters.files import LocalRows
from strata_adapters.tables import Relation, TableInfo
from strata_adapters.warehouse import Feed, Row, Settings, Staged, StagedView
from strata_databricks.address import Address
from strata_databricks.databricks.dialect import DatabricksDialect
from strata_databricks.databricks.feed import DeltaFeed
from strata_databricks.databricks.session import URL_FORM, Session
from strata_databricks.warehouse import STAMP, SparkSQLWarehouse

_STAMPED = re.compile(rf"{re.escape(STAMP)}=(\w+)")
_POLICY = re.compile(r"row filter|column mask", re.IGNORECASE)
# A cluster lists hundreds of settings for speed, some of which change each time that it starts.
_BEARS_ON_RESULTS = re.compile(
    r"ansi|legacy|policy|casesensitive|collation|timestamp|datetime|decimal|parser", re.IGNORECASE
)
_CHARACTERS_PER_INSERT = 1_000_000
#: What the identity of a clone starts with.
_CLONE = "clone"
_STAYS_CLUSTERED = "DELTA_CLUSTERING_REPLACE_TABLE_WITH_PARTITIONED_TABLE"


class DatabricksWarehouse(SparkSQLWarehouse):
    schemes = ("databricks",)
    dialect: DatabricksDialect = DatabricksDialect()
    borrows_connections = True
    has_clones = True

    def __init__(self, settings: Settings) -> None:
        if loan := settings.loan:
            address = Address(loan.credentials.host, None, loan.database, loan.schema, None, {})
        else:
            address = Address.parse(settings.url, URL_FORM)
        super().__init__(settings, address)
        self._session = Session(address, settings.timezone, loan)

    def default_timezone(self) -> str:
        return str(self.execute("SELECT CURRENT_TIMEZONE()")[0][0])

    def session_settings(self) -> Sequence[Row]:
        found = sorted((name, value) for name, value, *_ in self.execute("SET -v") if _BEARS_ON_RESULTS.search(name))
        return [*found, *self.execute("SELECT CURRENT_USER()")]

    def locate(self, parts: Sequence[str]) -> Relation | None:
        """A bare name may be a temporary view of one session."""
        return Relation.of(parts, None) if len(parts) > 1 else None

    def execute(self, sql: str) -> list[Row]:
        return self._session.execute(sql)

    def cancel(self) -> None:
        self._session.cancel()

    def close(self) -> None:
        self._session.close()

    def _versions(self, relation: Relation, details: Mapping[str, str]) -> tuple[str | None, str | None]:
        # The table's id would not do as its identity: it outlives CREATE OR REPLACE.
        stamp = _STAMPED.search(details.get("Table Properties") or "")
        stored = details.get("Type") in ("MANAGED", "EXTERNAL") and details.get("Provider", "").lower() == "delta"
        # A filter or a mask changes what is read without a commit.
        guarded = any(map(_POLICY.search, details))
        return stamp[1] if stamp else None, self._last_commit(relation) if stored and not guarded else None

    def _last_commit(self, relation: Relation) -> str | None:
        """With the id, since a table made anew counts from 0. https://docs.databricks.com/gcp/en/tables/history"""
        name = self.dialect.relation(relation)
        try:
            [(_, table_id, *_)] = self.execute(f"DESCRIBE DETAIL {name}")
            [(version, *_)] = self.execute(f"DESCRIBE HISTORY {name} LIMIT 1")
        except WarehouseError:
            return None  # such as a table shared without its history, which is then scanned
        return f"{table_id}/{version}"

    def replace_table(self, staged: Staged) -> str:
        existing, stamp = staged.existing, uuid.uuid4().hex
        if existing and existing.identity and staged.same_keys and existing.columns == staged.columns:
            self.replace_rows(staged, "TRUE")  # the table keeps its properties, comments and tags
            return existing.identity
        if existing and (lost := self._at_risk(staged, existing)):
            raise would_lose(staged.target, lost)
        if existing and (existing.identity or "").startswith(_CLONE):
            self.drop_table(staged.target)  # Unity Catalog cannot replace one
        try:
            self._publish(staged, self.dialect.partition_clause(staged.keys), {STAMP: stamp})
        except WarehouseError as error:
            if _STAYS_CLUSTERED not in error.message:
                raise
            self._publish(staged, self.dialect.clustered(staged.keys, error.message).clause, {STAMP: stamp})
        return stamp

    def clone_table(self, table: Relation, clone: Relation) -> None:
        """https://docs.databricks.com/aws/en/delta/clone-unity-catalog"""
        relation, literal = self.dialect.relation, self.dialect.literal
        stamp = f"TBLPROPERTIES ({literal(STAMP)} = {literal(_CLONE + uuid.uuid4().hex)})"
        self.execute(f"CREATE TABLE {relation(clone)} SHALLOW CLONE {relation(table)} {stamp}")

    def replace_view(self, staged: StagedView) -> None:
        """CREATE OR REPLACE would lose its grants.

        https://docs.databricks.com/aws/en/sql/language-manual/sql-ref-syntax-ddl-create-view
        """
        if staged.existing and not staged.existing.is_view and self.is_under_policy([staged.target]):
            raise would_lose(staged.target, ["row filter or column masks"])
        try:
            self.execute(f"ALTER VIEW {self.dialect.relation(staged.target)} AS\n{staged.select}")
        except WarehouseError:
            if staged.existing and staged.existing.is_view:
                raise
            super().replace_view(staged)

    def _grantee(self, role: str) -> str:
        return self.dialect.quote(role)

    def _at_risk(self, staged: Staged, existing: TableInfo) -> list[str]:
        """REPLACE keeps grants and row filters, and masks by their columns' names. Of tags it promises nothing."""
        target, literal = staged.target, self.dialect.literal
        has_gone = {column.name for column in existing.columns} - {column.name for column in staged.columns}
        lost = ["row filter or column masks"] if has_gone and self.is_under_policy([target]) else []
        catalog = target.catalog or self.database()
        if catalog != "hive_metastore":  # it has neither tags nor an information schema
            named = (
                f"schema_name = {literal(str(target.schema).lower())} AND table_name = {literal(target.name.lower())}"
            )
            views = (f"{self.dialect.quote(catalog)}.information_schema.{of}_tags" for of in ("table", "column"))
            tags = " UNION ALL ".join(f"SELECT tag_name FROM {view} WHERE {named}" for view in views)
            lost += ["tags"] if self.execute(tags) else []
        return lost

    def is_under_policy(self, relations: Collection[Relation]) -> bool:
        return any(_POLICY.search(label) for relation in relations for label in self._details(relation))

    def feed(self, relation: Relation, table: TableInfo) -> Feed:
        return DeltaFeed(self.execute, self.dialect, relation, str(table.marker))

    def how_to_feed(self, relation: Relation) -> str:
        return f"ALTER TABLE {self.dialect.relation(relation)} SET TBLPROPERTIES (delta.enableChangeDataFeed = true)"

    def has_schema(self, schema: str) -> bool:
        return schema.lower() in map(str.lower, self.schema_names())

    def replace_rows(self, staged: Staged, where: str) -> None:
        from strata_databricks.replacement import Replacement

        replacement = Replacement(self.dialect, staged, where)
        self.execute(replacement.by_merge() if replacement.has_subquery else replacement.by_predicate())

    def load(self, relation: Relation, rows: LocalRows) -> None:
        """In large statements, since each is a commit. Uploading a file would need a volume to put it in."""
        dialect, columns = self.dialect, rows.columns
        nulls = ", ".join(f"{dialect.cast('NULL', column.type)} AS {dialect.quote(column.name)}" for column in columns)
        self.create_table(relation, f"SELECT * FROM (SELECT {nulls}) AS q WHERE 1 = 0")
        names = [f"c{number}" for number in range(len(columns))]
        casts = ", ".join(dialect.cast(name, column.type) for name, column in zip(names, columns, strict=True))
        tuples = (", ".join("NULL" if text is None else dialect.literal(text) for text in row) for row in rows.texts())
        for batch in _batches(tuples):
            values = f"VALUES ({'), ('.join(batch)}) AS v ({', '.join(names)})"
            self.execute(f"INSERT INTO {dialect.relation(relation)} SELECT {casts} FROM {values}")


def _batches(texts: Iterable[str]) -> Iterator[list[str]]:
    batch, size = [], 0
    for text in texts:
        batch.append(text)
        size += len(text)
        if size >= _CHARACTERS_PER_INSERT:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
