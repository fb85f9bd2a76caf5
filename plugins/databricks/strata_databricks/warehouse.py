"""What Databricks and Spark do alike. Each statement is one commit on one table, and there are no transactions."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from strata_adapters.errors import WarehouseError
from strata_adapters.partitioning import PartitionKey
from strata_adapters.tables import Column, Relation, TableInfo
from strata_adapters.warehouse import Row, Settings, Staged, Warehouse
from strata_databricks.address import Address
from strata_databricks.dialect import SparkSQL
from strata_databricks.errors import says_absent, says_broken_view

#: The table property that tells a table that Strata published from one that someone put in its place.
STAMP = "strata.identity"
_LOOKUPS_AT_ONCE = 8


class SparkSQLWarehouse(Warehouse):
    dialect: SparkSQL
    transactional_ddl = False
    transactional_dml = False
    stages_apart = True

    def __init__(self, settings: Settings, address: Address) -> None:
        super().__init__(settings)
        self.schema = address.schema or self.schema
        self._catalog_name = address.catalog

    @abstractmethod
    def _versions(self, relation: Relation, details: Mapping[str, str]) -> tuple[str | None, str | None]:
        """A table's identity and marker. `details` are what DESCRIBE TABLE EXTENDED says, by label."""

    def describe(self, select: str) -> tuple[Column, ...]:
        rows = self.execute(f"DESCRIBE QUERY {select}")
        return tuple(Column(name, self.dialect.parse_type(native)) for name, native, *_ in rows)

    def tables(self, relations: Collection[Relation]) -> dict[Relation, TableInfo]:
        """Neither format tells the versions of several tables in one statement, so many are asked side by side."""
        with ThreadPoolExecutor(_LOOKUPS_AT_ONCE) as pool:
            # Each thread opens a session, which a few tables do not repay.
            found = (pool.map if len(relations) > _LOOKUPS_AT_ONCE else map)(self._table, relations)
            return {relation: info for relation, info in zip(relations, found, strict=True) if info}

    def _table(self, relation: Relation) -> TableInfo | None:
        name, rows = self.dialect.relation(relation), list[Row]()
        try:
            rows = self.execute(f"DESCRIBE TABLE EXTENDED {name}")
            columns = self.describe(f"SELECT * FROM {name}")
        except WarehouseError as error:
            is_view = says_broken_view(error) or _is_view({label: value for label, value, *_ in rows})
            # A view stops working when its table gets other columns. As elsewhere, it is then left out.
            if says_absent(error) or (is_view and "PERMISSION" not in error.message):
                return None
            raise
        # The vendor may change this report's layout:
        # https://docs.databricks.com/sql/language-manual/sql-ref-syntax-aux-describe-table.html
        details = {label: value for label, value, *_ in rows[len(columns) :]}
        if _is_view(details):
            return TableInfo(columns, is_view=True)
        if relation.schema == self.state_schema:
            return TableInfo(columns)
        identity, marker = self._versions(relation, details)
        return TableInfo(columns, identity=identity, marker=marker)

    def database(self) -> str:
        self._catalog_name = self._catalog_name or str(self.execute("SELECT CURRENT_CATALOG()")[0][0])
        return self._catalog_name

    def view_definitions(self, relations: Collection[Relation] | None = None) -> dict[Relation, str | None]:
        if relations is None:
            return super().view_definitions()
        found: dict[Relation, str | None] = {}
        for relation in relations:
            with suppress(WarehouseError):  # `tables` says what is wrong with it
                name, details = self.dialect.relation(relation), self._details(relation)
                if _is_view(details):
                    found[relation] = details.get("View Text") or self.execute(f"SHOW CREATE TABLE {name}")[0][0]
        return found

    def schema_names(self) -> list[str]:
        return [name for name, *_ in self.execute("SHOW SCHEMAS")]

    def relations_in(self, schema: str) -> dict[Relation, bool]:
        """Some catalogs list views among the tables. Temporary views are in every schema's list."""
        return {
            Relation(name, schema): kind == "VIEWS"
            for kind in ("TABLES", "VIEWS")[: 1 + self.has_views()]
            for _, name, is_temporary, *_ in self.execute(f"SHOW {kind} IN {self.dialect.quote(schema)}")
            if not is_temporary
        }

    def rename_table(self, table: Relation, to: Relation) -> None:
        self.execute(f"ALTER TABLE {self.dialect.relation(table)} RENAME TO {self.dialect.relation(to)}")

    def comment_on_columns(self, relation: Relation, comments: Mapping[str, str], *, is_view: bool) -> None:
        """A view's columns get their comments only when it is made."""
        table, quote, literal = self.dialect.relation(relation), self.dialect.quote, self.dialect.literal
        for column, text in () if is_view else comments.items():
            self.execute(f"ALTER TABLE {table} ALTER COLUMN {quote(column)} COMMENT {literal(text)}")

    def _details(self, relation: Relation) -> dict[str, str]:
        rows = self.execute(f"DESCRIBE TABLE EXTENDED {self.dialect.relation(relation)}")
        return {label: value for label, value, *_ in rows}

    @contextmanager
    def transaction(self) -> Iterator[None]:
        yield

    def create_table(self, relation: Relation, select: str, keys: Sequence[PartitionKey] = ()) -> None:
        """These tables are only ever read whole, so a layout would just cut them into small files."""
        super().create_table(relation, self._without_void(select))

    def _without_void(self, select: str) -> str:
        """A bare NULL has a type that neither format stores. It becomes an integer, as it does in DuckDB."""
        columns = self.describe(select) if "null" in select.lower() else ()
        if all(column.type.native != "void" for column in columns):
            return select
        named = ((self.dialect.quote(column.name), column.type.native) for column in columns)
        listed = (f"CAST(NULL AS INT) AS {name}" if native == "void" else name for name, native in named)
        return f"SELECT {', '.join(listed)} FROM (\n{select}\n) AS q"

    def _publish(self, staged: Staged, layout: str, properties: Mapping[str, str]) -> None:
        if staged.existing and staged.existing.is_view:
            self.execute(f"DROP VIEW {self.dialect.relation(staged.target)}")
        rows = f"SELECT * FROM {self.dialect.relation(staged.relation)}"
        self.execute(self.dialect.replace_table(staged.target, rows, layout, properties))


def _is_view(details: Mapping[str, str]) -> bool:
    return details.get("Type") == "VIEW" or "# Detailed View Information" in details
