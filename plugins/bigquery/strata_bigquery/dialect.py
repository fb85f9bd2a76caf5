"""How BigQuery's SQL differs from the standard."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar

from strata_adapters.dialect import Dialect, Typed
from strata_adapters.partitioning import Layout, PartitionKey
from strata_adapters.tables import DataType, Kind
from strata_bigquery.decimals import decimal_type
from strata_bigquery.layout import choose_layout

if TYPE_CHECKING:
    from sqlglot import exp

_ESCAPES = {"\\": "\\\\", "\n": "\\n", "\r": "\\r", "\0": "\\x00"}
_IN_STRINGS = str.maketrans(_ESCAPES | {"'": "\\'"})
_IN_NAMES = str.maketrans(_ESCAPES | {"`": "\\`"})
_SIZE = re.compile(r"\([\d\s,]+\)")
# A query's values have no length, precision or scale of their own.
_TYPES = {
    "NUMERIC": DataType(Kind.DECIMAL, "NUMERIC", 38, 9),
    "BIGNUMERIC": DataType(Kind.DECIMAL, "BIGNUMERIC", 76, 38),
    "TIMESTAMP": DataType(Kind.TIMESTAMPTZ, "TIMESTAMP"),
}
COLLATED = "STRING COLLATE"


class BigQueryDialect(Dialect):
    name = "bigquery"
    supports_partitioning = True
    # A dataset whose name starts with an underscore is hidden: https://docs.cloud.google.com/bigquery/docs/datasets
    state_schema = "strata_state"
    type_names: ClassVar[Mapping[Kind, str]] = {
        **Dialect.type_names,
        Kind.INTEGER: "INT64",
        Kind.FLOAT: "FLOAT64",
        Kind.STRING: "STRING",
        Kind.BOOL: "BOOL",
        Kind.TIMESTAMP: "DATETIME",
        Kind.TIMESTAMPTZ: "TIMESTAMP",
    }
    hash_recipe = "bigquery-1"

    def quote(self, name: str) -> str:
        return f"`{name.translate(_IN_NAMES)}`"

    def literal(self, text: str) -> str:
        return f"'{text.translate(_IN_STRINGS)}'"

    def adapt(self, tree: exp.Expr) -> exp.Expr:
        from strata_bigquery.translation import mend

        return mend(tree)

    def parse_type(self, native: str) -> DataType:
        bare = _SIZE.sub("", native)
        return _TYPES.get(bare.upper()) or super().parse_type(bare)

    def type_sql(self, data_type: DataType) -> str:
        if data_type.native.startswith(COLLATED):
            return "STRING"
        if data_type.kind is Kind.DECIMAL and not data_type.native:
            return decimal_type(data_type.precision or 38, data_type.scale or 0)
        return super().type_sql(data_type)

    def to_text(self, sql: str, data_type: DataType) -> str:
        if data_type.kind is Kind.TIMESTAMPTZ:
            return f"(CAST(DATETIME({sql}, 'UTC') AS STRING) || '+00:00')"
        if data_type.native.startswith(COLLATED):
            return f"COLLATE({sql}, '')"
        if data_type.native == "BYTES":
            return f"TO_HEX({sql})"
        if data_type.kind in (Kind.JSON, Kind.OTHER) and data_type.native not in ("TIME", "INTERVAL"):
            return f"IF({sql} IS NULL, NULL, TO_JSON_STRING({sql}))"
        return super().to_text(sql, data_type)

    def from_text(self, text: str, data_type: DataType) -> str:
        return self.read_text(self.literal(text), data_type)

    def read_text(self, sql: str, data_type: DataType) -> str:
        """The value of which `sql` is the text."""
        if data_type.kind is Kind.JSON:
            return f"PARSE_JSON({sql})"
        if data_type.native == "BYTES":
            return f"FROM_HEX({sql})"
        return sql if data_type.kind is Kind.STRING else self.cast(sql, data_type)

    def row_hash(self, values: Sequence[Typed]) -> str:
        # JSON goes in as text, or its null would read like SQL's.
        parts = (self.to_text(sql, data_type) if data_type.kind is Kind.JSON else sql for sql, data_type in values)
        fields = ", ".join(f"{sql} AS c{number}" for number, sql in enumerate(parts))
        return f"CAST(FARM_FINGERPRINT(TO_JSON_STRING(STRUCT({fields}))) AS BIGNUMERIC)"

    def layout(self, keys: Sequence[PartitionKey]) -> Layout:
        spec, why = choose_layout(keys, self)
        return Layout(spec.clause(self), why)
