"""How PostgreSQL's SQL differs from the standard."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

from strata_adapters.dialect import Dialect, Typed
from strata_adapters.keys import bare_column, key_column, truncated_column
from strata_adapters.partitioning import Layout, PartitionKey
from strata_adapters.tables import TEMPORAL, Column, DataType, Kind, Relation

if TYPE_CHECKING:
    from sqlglot import exp

#: One transaction runs out of locks at a few thousand children, and planning slows long before.
MOST_CHILDREN = 240
# https://www.postgresql.org/docs/current/sql-syntax-lexical.html
_NAME_BYTES = 63
_LISTABLE = (Kind.INTEGER, Kind.STRING, Kind.BOOL)


class PostgresDialect(Dialect):
    name = "postgres"
    supports_partitioning = True
    default_schema = "public"
    type_names: ClassVar[Mapping[Kind, str]] = {**Dialect.type_names, Kind.STRING: "TEXT", Kind.JSON: "JSONB"}
    hash_recipe = "postgres-1"

    def fold(self, name: str) -> str:
        """As the server folds a bare name, and cuts any."""
        folded = re.sub("[A-Z]", lambda letter: letter[0].lower(), name) if name.isidentifier() else name
        return folded.encode()[:_NAME_BYTES].decode(errors="ignore")

    def adapt(self, tree: exp.Expr) -> exp.Expr:
        from strata_adapters.rewrites import integer_date_parts

        # EXTRACT gives a NUMERIC of no fixed scale, which cannot name a partition.
        return integer_date_parts(tree)

    def to_text(self, sql: str, data_type: DataType) -> str:
        text = f"CAST({sql} AS TEXT)"
        return f'({text} COLLATE "C")' if data_type.kind is Kind.OTHER else text

    def mean(self, total: str, count: str, data_type: DataType) -> str:
        return f"(CAST({total} AS numeric) / {count})"

    def row_hash(self, values: Sequence[Typed]) -> str:
        # A row's text quotes what is ambiguous, and tells NULL from ''. SUM of BIGINT is an exact NUMERIC.
        return f"""hashtextextended(CAST(ROW({", ".join(sql for sql, _ in values)}) AS TEXT) COLLATE "C", 0)"""

    def split_column(self, keys: Sequence[PartitionKey]) -> Column | None:
        """The first date or instant behind a key, or else the first key whose values can be listed."""
        bare = [key_column(key, name, self) for key in keys if (name := bare_column(key.expression))]
        truncated = [found[0] for key in keys if (found := truncated_column(key, self))]
        temporal = [column for column in (*bare, *truncated) if column.type.kind in TEMPORAL]
        return next(iter(temporal or [column for column in bare if column.type.kind in _LISTABLE]), None)

    def layout(self, keys: Sequence[PartitionKey]) -> Layout:
        # LIST takes one key, and a key's expression must be immutable, which date_trunc and to_date are not.
        column = self.split_column(keys)
        if column is None:
            return Layout("", "no key is a column that PostgreSQL can partition by, so the table is a plain one")
        method, each = ("RANGE", "month") if column.type.kind in TEMPORAL else ("LIST", "value")
        why = (
            f"a child table for each {each} of {column.name}, up to {MOST_CHILDREN}; NULL and the rest share a default"
        )
        others = "; the other keys are logical only, since children are not nested" if len(keys) > 1 else ""
        return Layout(f"PARTITION BY {method} ({self.quote(column.name)})", why + others)

    def create_table(self, relation: Relation, select: str, keys: Sequence[PartitionKey] = ()) -> list[str]:
        """A partitioned table has no CREATE TABLE AS. A run also adds the children that the rows call for."""
        clause = self.partition_clause(keys)
        if not clause:
            return super().create_table(relation, select)
        table, default = self.relation(relation), replace(relation, name=f"{relation.name[:40]}_default")
        return [
            f"CREATE TEMPORARY TABLE strata_rows AS\n{select}",
            f"CREATE TABLE {table} (LIKE strata_rows) {clause}",
            f"CREATE TABLE {self.relation(default)} PARTITION OF {table} DEFAULT",
            f"INSERT INTO {table} SELECT * FROM strata_rows",
            "DROP TABLE strata_rows",
        ]


DIALECT = PostgresDialect()
