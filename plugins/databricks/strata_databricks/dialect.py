"""The SQL that Databricks and Spark share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar

from strata_adapters.dialect import Dialect, Typed
from strata_adapters.partitioning import PartitionKey
from strata_adapters.tables import DataType, Kind, Relation

if TYPE_CHECKING:
    from sqlglot import exp

_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'", "\0": "\\u0000"})
_NESTED = ("array<", "map<", "struct<")
# `xxxxx` keeps the seconds of an old zone's offset.
_INSTANT = "yyyy-MM-dd HH:mm:ss.SSSSSSxxxxx"
# By default, JSON cuts timestamps to milliseconds.
_JSON_OPTIONS = f"MAP('timestampFormat', '{_INSTANT}', 'timestampNTZFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSS')"


class SparkSQL(Dialect):
    supports_partitioning = True
    default_schema = "default"
    type_names: ClassVar[Mapping[Kind, str]] = {
        **Dialect.type_names,
        Kind.FLOAT: "DOUBLE",
        Kind.STRING: "STRING",
        Kind.TIMESTAMP: "TIMESTAMP_NTZ",
        Kind.TIMESTAMPTZ: "TIMESTAMP",
        Kind.JSON: "STRING",
    }
    hash_recipe = "xxhash64-1"
    table_format: ClassVar[str]
    #: The properties of every table that Strata makes.
    table_properties: ClassVar[Mapping[str, str]]

    def quote(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def literal(self, text: str) -> str:
        # The server substitutes `${name}` before it parses, even inside quotes.
        return "'" + text.translate(_ESCAPES).replace("${", "\\u0024{") + "'"

    def adapt(self, tree: exp.Expr) -> exp.Expr:
        from strata_databricks.translation import mend

        return mend(tree, self.name)

    def parse_type(self, native: str) -> DataType:
        name = native.lower()
        if name.startswith(_NESTED):
            return DataType(Kind.OTHER, native)
        kinds = {"timestamp": Kind.TIMESTAMPTZ, "variant": Kind.JSON, "string collate utf8_binary": Kind.STRING}
        return DataType(kinds[name], native) if name in kinds else super().parse_type(native)

    def to_text(self, sql: str, data_type: DataType) -> str:
        native = data_type.native.lower()
        if data_type.kind is Kind.TIMESTAMPTZ:
            return f"DATE_FORMAT({sql}, '{_INSTANT}')"
        if native.startswith(_NESTED) or native == "variant":
            return f"TO_JSON({sql}, {_JSON_OPTIONS})"
        if native == "binary":
            return f"HEX({sql})"
        if native.startswith("string collate"):
            return f"CAST(CAST({sql} AS BINARY) AS STRING)"  # a plain cast would keep the collation
        return super().to_text(sql, data_type)

    def from_text(self, text: str, data_type: DataType) -> str:
        native = data_type.native.lower()
        if native.startswith(_NESTED):
            return f"FROM_JSON({self.literal(text)}, {self.literal(data_type.native)}, {_JSON_OPTIONS})"
        if native in ("binary", "variant"):
            return f"{'UNHEX' if native == 'binary' else 'PARSE_JSON'}({self.literal(text)})"
        return super().from_text(text, data_type)

    def row_hash(self, values: Sequence[Typed]) -> str:
        """`xxhash64` skips NULLs, so each value comes with a flag."""
        parts = (f"({sql}) IS NULL, {self._hashable(sql, data_type)}" for sql, data_type in values)
        return f"CAST(XXHASH64({', '.join(parts)}) AS DECIMAL(38,0))"

    def _hashable(self, sql: str, data_type: DataType) -> str:
        """`xxhash64` goes by a number's width, takes -0.0 for 0.0, and refuses maps."""
        if data_type.kind is Kind.INTEGER:
            return f"CAST({sql} AS BIGINT)"
        return sql if data_type.is_exact and data_type.kind is not Kind.DECIMAL else self.to_text(sql, data_type)

    def create_table(self, relation: Relation, select: str, keys: Sequence[PartitionKey] = ()) -> list[str]:
        return [f"CREATE TABLE {self._definition(relation, select, self.partition_clause(keys), {})}"]

    def replace_table(self, relation: Relation, select: str, layout: str, properties: Mapping[str, str]) -> str:
        """One commit, which keeps the table's grants and history.

        https://docs.databricks.com/aws/en/tables/operations/drop-table
        """
        return f"CREATE OR REPLACE TABLE {self._definition(relation, select, layout, properties)}"

    def _definition(self, relation: Relation, select: str, layout: str, properties: Mapping[str, str]) -> str:
        pairs = {**self.table_properties, **properties}.items()
        listed = ", ".join(f"{self.literal(name)} = {self.literal(value)}" for name, value in pairs)
        clauses = [f"USING {self.table_format}", layout, f"TBLPROPERTIES ({listed})"]
        return f"{self.relation(relation)} {' '.join(filter(None, clauses))} AS\n{select}"
