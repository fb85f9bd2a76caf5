"""How Redshift's SQL differs from the standard."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar

from strata_adapters.dialect import Dialect, Typed
from strata_adapters.keys import key_column, key_columns
from strata_adapters.partitioning import Layout, PartitionKey
from strata_adapters.tables import DataType, Kind, Relation

if TYPE_CHECKING:
    from sqlglot import exp

_NAME_BYTES = 127
_MOST_SORT_KEYS = 400
_EVEN = "DISTSTYLE EVEN"


class RedshiftDialect(Dialect):
    name = "redshift"
    supports_partitioning = True
    default_schema = "public"
    # A bare VARCHAR holds 256 bytes: https://docs.aws.amazon.com/redshift/latest/dg/r_Character_types.html
    type_names: ClassVar[Mapping[Kind, str]] = {**Dialect.type_names, Kind.STRING: "VARCHAR(65535)", Kind.JSON: "SUPER"}
    hash_recipe = "redshift-1"

    def fold(self, name: str) -> str:
        # Quoted names fold too, in ASCII only: https://docs.aws.amazon.com/redshift/latest/dg/r_names.html
        return name.encode().lower()[:_NAME_BYTES].decode(errors="ignore")

    def literal(self, text: str) -> str:
        # A backslash escapes: https://docs.aws.amazon.com/redshift/latest/dg/r_QUOTE_LITERAL.html
        return super().literal(text.replace("\\", "\\\\"))

    def adapt(self, tree: exp.Expr) -> exp.Expr:
        from strata_adapters.rewrites import integer_date_parts

        return integer_date_parts(tree)

    def parse_type(self, native: str) -> DataType:
        return DataType(Kind.JSON, native) if native.upper() == "SUPER" else super().parse_type(native)

    def to_text(self, sql: str, data_type: DataType) -> str:
        if data_type.collation:
            return f"COLLATE({sql}, 'case_sensitive')"
        if data_type.kind is Kind.BOOL:  # there is no cast from BOOLEAN to text
            return f"CASE WHEN {sql} THEN 'true' WHEN NOT {sql} THEN 'false' END"
        # https://docs.aws.amazon.com/redshift/latest/dg/JSON_SERIALIZE.html
        return f"JSON_SERIALIZE({sql})" if data_type.kind is Kind.JSON else super().to_text(sql, data_type)

    def from_text(self, text: str, data_type: DataType) -> str:
        if data_type.kind is Kind.BOOL:
            return "TRUE" if text == "true" else "FALSE"
        return (
            f"JSON_PARSE({self.literal(text)})" if data_type.kind is Kind.JSON else super().from_text(text, data_type)
        )

    def comparable(self, sql: str, data_type: DataType) -> str:
        # Text is equal whatever its trailing blanks, and may have no room for a mark at its end.
        if data_type.kind is Kind.STRING or data_type.collation:
            return f"MD5({self.to_text(sql, data_type)})"
        return super().comparable(sql, data_type)

    def row_hash(self, values: Sequence[Typed]) -> str:
        """Each value is hashed first, since a whole row's text could pass the limit of 65,535 bytes."""
        parts = " || ".join(f"COALESCE(MD5({self._hashed(sql, data_type)}), 'n')" for sql, data_type in values)
        # 15 digits fit a signed BIGINT: https://docs.aws.amazon.com/redshift/latest/dg/r_STRTOL.html
        return f"CAST(STRTOL(SUBSTRING(MD5({parts}), 1, 15), 16) AS DECIMAL(38,0))"

    def layout(self, keys: Sequence[PartitionKey]) -> Layout:
        # Sort keys are columns, and CTAS picks a distribution key from the plan unless it is told a style:
        # https://docs.aws.amazon.com/redshift/latest/dg/r_CREATE_TABLE_AS.html
        columns = [key_column(key, name, self) for key in keys for name in key_columns(key.expression)]
        names = [*dict.fromkeys(c.name for c in columns if c.type.kind not in (Kind.JSON, Kind.OTHER))][
            :_MOST_SORT_KEYS
        ]
        spread = "rows are spread evenly, since distributing on a partition key would put a refresh on one slice"
        if not names:
            return Layout(_EVEN, f"no column behind the keys can be a sort key; {spread}")
        sorted_by = f"sorted by the columns behind the keys ({', '.join(names)}), so that zone maps prune"
        return Layout(f"{_EVEN} COMPOUND SORTKEY ({', '.join(map(self.quote, names))})", f"{sorted_by}; {spread}")

    def create_table(self, relation: Relation, select: str, keys: Sequence[PartitionKey] = ()) -> list[str]:
        return [f"CREATE TABLE {self.relation(relation)} {self.partition_clause(keys) or _EVEN} AS\n{select}"]

    def _hashed(self, sql: str, data_type: DataType) -> str:
        return self.to_text(sql, data_type)


class RoundingDialect(RedshiftDialect):
    """For dbt's session, which writes only 15 digits of a float. A setting for more would change what models give."""

    hash_recipe = "redshift-rounding-1"

    def _hashed(self, sql: str, data_type: DataType) -> str:
        """The digits, and then those of what they leave out."""
        if data_type.kind is not Kind.FLOAT:
            return self.to_text(sql, data_type)
        value = f"CAST({sql} AS DOUBLE PRECISION)"
        digits = f"CAST({value} AS VARCHAR)"
        return f"{digits} || ' ' || CAST({value} - CAST({digits} AS DOUBLE PRECISION) AS VARCHAR)"


DIALECT = RedshiftDialect()
