"""How one warehouse spells SQL. A dialect is pure: text in, text out, no connection."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from strata_adapters.files import FileOptions
from strata_adapters.keys import as_keys
from strata_adapters.partitioning import Layout, PartitionKey
from strata_adapters.tables import Column, DataType, Kind, Relation, standard_type

if TYPE_CHECKING:
    from sqlglot import exp

#: A SQL expression, and the type of its value.
Typed = tuple[str, DataType]


class Dialect:
    """Standard SQL. A plugin sets `name`, and overrides only what its warehouse spells differently.

    Every name and value that Strata puts in a statement goes through `quote` or `literal`.
    """

    name: str
    supports_partitioning: bool = False
    #: Where models go when the URL names no schema.
    default_schema: str | None = None
    #: Where receipts and staging tables go.
    state_schema: str = "_strata"
    #: The spelling of each contract type.
    type_names: ClassVar[Mapping[Kind, str]] = {
        Kind.INTEGER: "BIGINT",
        Kind.FLOAT: "DOUBLE PRECISION",
        Kind.DECIMAL: "DECIMAL",
        Kind.STRING: "VARCHAR",
        Kind.BOOL: "BOOLEAN",
        Kind.DATE: "DATE",
        Kind.TIMESTAMP: "TIMESTAMP",
        Kind.TIMESTAMPTZ: "TIMESTAMPTZ",
        Kind.JSON: "JSON",
    }
    #: A dbt package with this dialect's `<adapter>__partition_clause` and `__partition_config`, for `strata dbt init`.
    dbt_package: Path | None = None
    #: Names the recipe of `row_hash`. Fingerprints made by different recipes are never compared.
    hash_recipe: str = "md5-1"
    #: How this warehouse writes what standard SQL lacks, by entry; None for what it lacks. See docs/translation.md.
    spellings: ClassVar[Mapping[str, str | None]] = {}

    @property
    def sqlglot_name(self) -> str:
        """The sqlglot dialect that parses and writes this SQL."""
        return self.name

    # Names and values

    def fold(self, name: str) -> str:
        """How a name from a project is stored, so that a client finds it without quotes where it can."""
        return name

    def table_key(self, relation: Relation) -> str:
        """Equal for two spellings of one name. Where bare names are folded, a name in another case is another table."""
        name = self.relation(relation)
        return name.lower() if self.fold("Aa") == "Aa" else name

    def quote(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def literal(self, text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    def relation(self, relation: Relation) -> str:
        return ".".join(self.quote(part) for part in relation.parts)

    def instant(self, moment: datetime) -> str:
        """A constant for a moment in time."""
        return self.from_text(moment.astimezone(UTC).isoformat(sep=" "), DataType(Kind.TIMESTAMPTZ))

    def adapt(self, tree: exp.Expr) -> exp.Expr:
        """Mend what sqlglot mistranslates in a partition key, or in a query if there are no `spellings`."""
        return tree

    # Types

    def parse_type(self, native: str) -> DataType:
        """The type that the warehouse calls `native`."""
        return standard_type(native)

    def type_sql(self, data_type: DataType) -> str:
        if data_type.native:
            return data_type.native
        size = f"({data_type.precision},{data_type.scale})" if data_type.kind is Kind.DECIMAL else ""
        return self.type_names[data_type.kind] + size

    def cast(self, sql: str, data_type: DataType) -> str:
        return f"CAST({sql} AS {self.type_sql(data_type)})"

    def to_text(self, sql: str, data_type: DataType) -> str:
        """The value as text that tells it from every other. Dates and times are in ISO order; NULL stays NULL."""
        return self.cast(sql, DataType(Kind.STRING))

    def from_text(self, text: str, data_type: DataType) -> str:
        """A constant for the value that `to_text` gives as `text`."""
        return self.literal(text) if data_type.kind is Kind.STRING else self.cast(self.literal(text), data_type)

    def comparable(self, sql: str, data_type: DataType) -> str:
        """The value in a form that can be grouped, and is equal only to the same value."""
        return sql if data_type.is_exact else self.to_text(sql, data_type)

    def key_operand(self, sql: str, data_type: DataType) -> str:
        """A partition key as it is compared with constants, for an optimizer that would get that comparison wrong."""
        return sql

    def mean(self, total: str, count: str, data_type: DataType) -> str | None:
        """What AVG gives for values of this exact type that have this sum and count."""
        return None

    # Fingerprints

    def row_text(self, values: Sequence[Typed]) -> str:
        """Text that tells rows apart: each value is prefixed with its length, and NULL has a mark of its own."""
        texts = (self.to_text(sql, data_type) for sql, data_type in values)
        string = DataType(Kind.STRING)
        return " || ".join(f"COALESCE({self.cast(f'LENGTH({text})', string)} || ':' || {text}, 'n')" for text in texts)

    def row_hash(self, values: Sequence[Typed]) -> str:
        """An integer hash, of 60 bits or more, of one or more values, in a type that SUM adds exactly."""
        return f"CAST(CAST('0x' || SUBSTRING(MD5({self.row_text(values)}), 1, 15) AS BIGINT) AS DECIMAL(38,0))"

    def remainder(self, sql: str, divisor: int) -> str:
        """What is left of a `row_hash` after dividing it. It may be negative."""
        return f"MOD({sql}, {divisor})"

    # Tables

    def layout(self, keys: Sequence[PartitionKey]) -> Layout:
        """The best valid physical layout for one or more keys."""
        return Layout("", f"{self.name} has no physical partitions")

    def partition_clause(self, columns: Sequence[str | PartitionKey]) -> str:
        """The DDL clause for these keys. A bare string is taken for a date column, or an expression over one."""
        return self.layout(as_keys(columns)).clause if columns else ""

    def create_table(self, relation: Relation, select: str, keys: Sequence[PartitionKey] = ()) -> list[str]:
        """The statements that make a new table from a query."""
        clause = self.partition_clause(keys)
        return [f"CREATE TABLE {self.relation(relation)} {clause + ' ' if clause else ''}AS\n{select}"]

    def read_files(self, pattern: str, options: FileOptions) -> str | None:
        """A table expression over the files that match, for `strata compile`; None if files must be loaded first."""
        return None


def no_rows(dialect: Dialect, columns: Sequence[Column]) -> str:
    """A query that has these columns, and no rows."""
    nulls = (f"{dialect.cast('NULL', column.type)} AS {dialect.quote(column.name)}" for column in columns)
    return f"SELECT * FROM (SELECT {', '.join(nulls)}) AS strata_q WHERE 1 = 0"


def listed_columns(dialect: Dialect, columns: Sequence[Column]) -> str:
    return ", ".join(dialect.quote(column.name) for column in columns)
