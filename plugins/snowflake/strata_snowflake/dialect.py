"""How Snowflake's SQL differs from the standard."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

from strata_adapters.dialect import Dialect, Typed
from strata_adapters.keys import key_column, key_columns, key_sql
from strata_adapters.partitioning import Layout, PartitionKey
from strata_adapters.tables import DataType, Kind, Relation

if TYPE_CHECKING:
    from sqlglot import exp

# https://docs.snowflake.com/en/sql-reference/identifiers-syntax
_SIMPLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_$]*")
_ESCAPES = str.maketrans({"\\": "\\\\", "'": "''", "\0": "\\x00"})
_KINDS = {"TIMESTAMP_TZ": Kind.TIMESTAMPTZ, "TIMESTAMPLTZ": Kind.TIMESTAMPTZ, "TIMESTAMPNTZ": Kind.TIMESTAMP}
_KINDS["VARIANT"] = Kind.JSON
_CLOCK = "HH24:MI:SS.FF9"
# FM drops the padding after a short exponent: https://docs.snowflake.com/sql-reference/sql-format-models
_SEVENTEEN_DIGITS = "FMS0.0000000000000000EE"
# https://docs.snowflake.com/en/user-guide/tables-clustering-keys
_MOST_CLUSTERING_KEYS = 4


class SnowflakeDialect(Dialect):
    name = "snowflake"
    supports_partitioning = True
    default_schema = "PUBLIC"
    type_names: ClassVar[Mapping[Kind, str]] = {
        **Dialect.type_names,
        Kind.FLOAT: "DOUBLE",
        Kind.DECIMAL: "NUMBER",
        Kind.TIMESTAMP: "TIMESTAMP_NTZ",
        Kind.TIMESTAMPTZ: "TIMESTAMP_LTZ",
        Kind.JSON: "VARIANT",
    }
    hash_recipe = "snowflake-1"

    def fold(self, name: str) -> str:
        return name.upper() if _SIMPLE_NAME.fullmatch(name) else name

    def spell(self, name: str) -> str:
        """A stored name, in quotes only if it needs them. For a login or a stage, where keywords do not matter."""
        return name if _SIMPLE_NAME.fullmatch(name) and name == name.upper() else self.quote(name)

    def literal(self, text: str) -> str:
        return f"'{text.translate(_ESCAPES)}'"

    def adapt(self, tree: exp.Expr) -> exp.Expr:
        from strata_snowflake.translation import mend

        return mend(tree)

    def parse_type(self, native: str) -> DataType:
        if kind := _KINDS.get(_family(native)):
            return DataType(kind, native)
        parsed = super().parse_type(native)
        # Every integer is a NUMBER without a fraction.
        return replace(parsed, kind=Kind.INTEGER, scale=None) if parsed.scale == 0 else parsed

    def to_text(self, sql: str, data_type: DataType) -> str:
        # A plain cast cuts floats and fractions of a second short.
        kind, family = data_type.kind, _family(data_type.native)
        if data_type.collation:
            return f"COLLATE({sql}, 'utf8')"
        if kind is Kind.TIMESTAMP:
            return f"TO_CHAR(CAST({sql} AS TIMESTAMP_NTZ), 'YYYY-MM-DD {_CLOCK}')"
        if kind is Kind.TIMESTAMPTZ:
            in_utc = self.to_text(f"CONVERT_TIMEZONE('UTC', {sql})", DataType(Kind.TIMESTAMP))
            return f"({in_utc} || '+00:00')"
        if kind is Kind.FLOAT:
            # A fixed format overflows on NaN and the infinities.
            value = f"CAST({sql} AS DOUBLE)"
            finite, digits = f"ABS({value}) < CAST('inf' AS DOUBLE)", f"TO_CHAR({value}, '{_SEVENTEEN_DIGITS}')"
            return f"CASE WHEN {finite} THEN {digits} ELSE CAST({value} AS VARCHAR) END"
        if family == "TIME":
            return f"TO_CHAR({sql}, '{_CLOCK}')"
        if family in ("GEOGRAPHY", "GEOMETRY"):
            return f"ST_ASEWKT({sql})"
        if family == "VECTOR":
            return f"TO_JSON(CAST({sql} AS ARRAY))"
        if family in ("ARRAY", "OBJECT", "MAP"):
            return f"TO_JSON(CAST({sql} AS VARIANT))"
        return f"TO_JSON({sql})" if kind is Kind.JSON else super().to_text(sql, data_type)

    def from_text(self, text: str, data_type: DataType) -> str:
        if data_type.kind is Kind.JSON:
            return f"PARSE_JSON({self.literal(text)})"
        return super().from_text(text, data_type)

    def comparable(self, sql: str, data_type: DataType) -> str:
        # Under a collation that a new table takes from its schema, different strings can be equal.
        return f"COLLATE({sql}, 'utf8')" if data_type.kind is Kind.STRING else super().comparable(sql, data_type)

    def create_table(self, relation: Relation, select: str, keys: Sequence[PartitionKey] = ()) -> list[str]:
        """CLUSTER BY is refused beside a query that has no column list: https://github.com/dbt-labs/dbt-core/issues/634"""
        clustering = (
            [f"ALTER TABLE {self.relation(relation)} {clause}"] if (clause := self.partition_clause(keys)) else []
        )
        return [*super().create_table(relation, select), *clustering]

    def row_hash(self, values: Sequence[Typed]) -> str:
        """HASH has 64 bits, and counts NULLs: https://docs.snowflake.com/en/sql-reference/functions/hash"""
        return f"CAST(HASH({', '.join(self._hashed(sql, data_type) for sql, data_type in values)}) AS NUMBER(20,0))"

    def layout(self, keys: Sequence[PartitionKey]) -> Layout:
        usable = {key_sql(key, self): key for key in keys if self._can_cluster(key)}
        chosen = list(usable)[:_MOST_CLUSTERING_KEYS]
        notes = ["Snowflake has no partitions to declare; a clustering key keeps each key's rows together"]
        if refused := [key.expression for key in keys if not self._can_cluster(key)]:
            notes.append(f"left out, since Snowflake cannot cluster on such types: {', '.join(refused)}")
        if extra := [key.expression for sql, key in usable.items() if sql not in chosen]:
            notes.append(f"left out, since more than four keys cost more than they save: {', '.join(extra)}")
        if texts := [usable[sql].expression for sql in chosen if usable[sql].type.kind is Kind.STRING]:
            notes.append(f"only the first five or six bytes count of {', '.join(texts)}")
        return Layout(f"CLUSTER BY ({', '.join(chosen)})" if chosen else "", "; ".join(notes))

    def _can_cluster(self, key: PartitionKey) -> bool:
        if key.type.kind is Kind.OTHER and not key.type.native:  # an expression of unknown type
            columns = (key_column(key, name, self) for name in key_columns(key.expression))
            return all(column.type.kind not in (Kind.JSON, Kind.OTHER) for column in columns)
        return key.type.kind not in (Kind.JSON, Kind.OTHER) or _family(key.type.native) in ("TIME", "BINARY", "VARCHAR")

    def _hashed(self, sql: str, data_type: DataType) -> str:
        """HASH gives one value to all that compare equal, such as 0.0 and -0.0, or one instant at two offsets."""
        if _family(data_type.native) == "TIMESTAMP_TZ":
            return f"{sql}, CAST({sql} AS TIMESTAMP_NTZ)"
        if data_type.kind is Kind.FLOAT:
            return f"{sql}, CAST({sql} AS VARCHAR)"
        return sql if data_type.is_exact else self.to_text(sql, data_type)


def _family(native: str) -> str:
    return native.partition("(")[0].strip().upper()


DIALECT = SnowflakeDialect()
