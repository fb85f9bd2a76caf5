"""What Snowflake says of tables and of queries' columns."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from strata_adapters.errors import WarehouseError
from strata_adapters.tables import Column, DataType, Kind, Relation, TableInfo
from strata_adapters.warehouse import Row
from strata_snowflake.dialect import DIALECT
from strata_snowflake.policies import attached, reads_as_stored

if TYPE_CHECKING:
    from snowflake.connector.cursor import ResultMetadata

# The length of a VARCHAR that states none is this, or more.
_UNBOUNDED = 16_777_216
_SPELLINGS = {"FIXED": "NUMBER", "REAL": "FLOAT", "TEXT": "VARCHAR"}


@dataclass(frozen=True)
class SnowflakeTable(TableInfo):
    """`is_ordinary` is false for external, Iceberg, dynamic and hybrid tables, and for views."""

    is_ordinary: bool = True
    is_clustered: bool = False


def described_column(described: ResultMetadata) -> Column:
    from snowflake.connector.constants import FIELD_ID_TO_NAME

    family = FIELD_ID_TO_NAME[described.type_code]
    return Column(described.name, _data_type(family, described.precision, described.scale, described.internal_size))


class Catalog:
    def __init__(self, execute: Callable[[str], list[Row]], database: str, trust_metadata: bool) -> None:
        self._execute = execute
        self._database = database
        self._trust_metadata = trust_metadata
        # Looking for collations costs a statement for each query, so it waits for a sign of one.
        self._has_collations = False

    def with_collations(self, select: str, columns: Sequence[Column]) -> tuple[Column, ...]:
        """The connector's description of a query leaves them out."""
        self._has_collations |= "collate" in select.lower()
        if not self._has_collations or all(column.type.kind is not Kind.STRING for column in columns):
            return tuple(columns)
        asked = (
            f"COLLATION(q.{DIALECT.quote(column.name)})" if column.type.kind is Kind.STRING else "NULL"
            for column in columns
        )
        rowless = f"(SELECT 1 AS one) AS o LEFT JOIN (SELECT * FROM (\n{select}\n) LIMIT 0) AS q ON FALSE"
        [found] = self._execute(f"SELECT {', '.join(asked)} FROM {rowless}")
        return tuple(map(_collated, columns, found))

    def attached_to(self, relation: Relation) -> list[str]:
        [(ddl,)] = self._execute(f"SELECT GET_DDL('TABLE', {DIALECT.literal(self._full_name(relation))}) AS ddl")
        return attached(ddl)

    def tables(self, relations: Collection[Relation]) -> dict[Relation, TableInfo]:
        """One statement for each database, and one for all the markers."""
        by_database = defaultdict(list)
        for relation in relations:
            by_database[relation.catalog or self._database].append(relation)
        found: dict[Relation, SnowflakeTable] = {}
        for database, wanted in by_database.items():
            try:
                found |= self._in_database(database, wanted)
            except WarehouseError as error:
                if database == self._database or "does not exist" not in error.message:
                    raise
        tokens = self._commit_tokens([relation for relation, table in found.items() if table.is_ordinary])
        return {
            relation: replace(table, marker=f"{table.marker}/{tokens[relation]}" if relation in tokens else None)
            for relation, table in found.items()
        }

    def _in_database(self, database: str, relations: Sequence[Relation]) -> dict[Relation, SnowflakeTable]:
        """Each table, with the part of its marker that DDL changes.

        https://docs.snowflake.com/en/sql-reference/info-schema/tables
        """
        views = f"{DIALECT.quote(database)}.INFORMATION_SCHEMA"
        schemas = ", ".join(sorted({DIALECT.literal(relation.schema or "") for relation in relations}))
        names = ", ".join(sorted({DIALECT.literal(relation.name) for relation in relations}))
        wanted = f"TABLE_SCHEMA IN ({schemas}) AND TABLE_NAME IN ({names})"
        created, altered = (DIALECT.to_text(name, DataType(Kind.TIMESTAMPTZ)) for name in ("t.CREATED", "t.LAST_DDL"))
        rows = self._execute(
            "SELECT c.TABLE_SCHEMA, c.TABLE_NAME, c.COLUMN_NAME, c.DATA_TYPE, c.NUMERIC_PRECISION, c.NUMERIC_SCALE,"
            f" c.CHARACTER_MAXIMUM_LENGTH, c.COLLATION_NAME, t.TABLE_TYPE, {created} AS CREATED_AT,"
            f" {altered} AS ALTERED_AT, t.CLUSTERING_KEY, t.IS_ICEBERG, t.IS_DYNAMIC, t.IS_HYBRID"
            f" FROM (SELECT * FROM {views}.COLUMNS WHERE {wanted}) AS c"
            f" JOIN (SELECT * FROM {views}.TABLES WHERE {wanted}) AS t"
            " ON t.TABLE_SCHEMA = c.TABLE_SCHEMA AND t.TABLE_NAME = c.TABLE_NAME ORDER BY c.ORDINAL_POSITION"
        )
        columns, facts = defaultdict(list), {}
        for schema, name, column, family, precision, scale, length, collation, *rest in rows:
            plain = Column(column, _data_type(family, precision, scale, length))
            columns[schema, name].append(_collated(plain, collation))
            self._has_collations |= bool(collation)
            facts[schema, name] = rest
        found = {}
        for relation in relations:
            if (at := (relation.schema, relation.name)) in facts:
                kind, created_at, altered_at, clustering_key, *special = facts[at]
                found[relation] = SnowflakeTable(
                    tuple(columns[at]),
                    is_view="VIEW" in kind,
                    identity=created_at,
                    marker=f"{created_at}/{altered_at}",
                    is_ordinary=kind == "BASE TABLE" and "YES" not in special,
                    is_clustered=bool(clustering_key),
                )
        return found

    def _commit_tokens(self, relations: Sequence[Relation]) -> dict[Relation, int]:
        """LAST_ALTERED will not do: it dates from a statement's start, not from its commit.

        A table under a policy gets none, since what it shows can change without a commit.
        https://docs.snowflake.com/en/sql-reference/functions/system_last_change_commit_time
        """
        if not relations or not self._trust_metadata:
            return {}
        calls = (
            f"SYSTEM$LAST_CHANGE_COMMIT_TIME({DIALECT.literal(name)}) AS t{n},"
            f" SYSTEM$EXPLAIN_PLAN_JSON({DIALECT.literal(f'SELECT * FROM {name}')}) AS p{n}"
            for n, name in enumerate(map(self._full_name, relations))
        )
        try:
            [found] = self._execute(f"SELECT {', '.join(calls)}")
        except WarehouseError:  # such as for a table that was dropped just now, which must not cost the others theirs
            half = len(relations) // 2
            return self._commit_tokens(relations[:half]) | self._commit_tokens(relations[half:]) if half else {}
        answers = zip(relations, found[::2], found[1::2], strict=True)
        return {relation: token for relation, token, plan in answers if token is not None and reads_as_stored(plan)}

    def _full_name(self, relation: Relation) -> str:
        return DIALECT.relation(replace(relation, catalog=relation.catalog or self._database))


def _collated(column: Column, collation: str | None) -> Column:
    """Only these two go by a text's bytes: https://docs.snowflake.com/sql-reference/collation"""
    if not collation or collation.lower() in ("utf8", "bin"):
        return column
    return Column(column.name, DataType(Kind.OTHER, column.type.native, collation=collation.lower()))


def _data_type(family: str, precision: int | None, scale: int | None, length: int | None) -> DataType:
    """One spelling, whether the driver or the catalog names the type."""
    native = _SPELLINGS.get(family, family)
    if native == "NUMBER":
        native += f"({precision or 38},{scale or 0})"
    elif native == "VARCHAR" and length and length < _UNBOUNDED:
        native += f"({length})"
    return DIALECT.parse_type(native)
