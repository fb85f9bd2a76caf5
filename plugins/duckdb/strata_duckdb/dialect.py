"""How DuckDB's SQL differs from the standard."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import ClassVar

from strata_adapters.dialect import Dialect, Typed
from strata_adapters.files import FileOptions
from strata_adapters.keys import key_sql
from strata_adapters.partitioning import Layout, PartitionKey
from strata_adapters.tables import TEMPORAL, DataType, Kind, Relation

_INTEGER_DIGITS = {"UTINYINT": 3, "USMALLINT": 5, "UINTEGER": 10, "UBIGINT": 20, "HUGEINT": 39, "UHUGEINT": 39}
_TIMESTAMPS = dict.fromkeys(["TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"], Kind.TIMESTAMP)
_TIMESTAMPS["TIMESTAMPTZ_NS"] = Kind.TIMESTAMPTZ
_BIGINT_DIGITS = 19


class DuckDBDialect(Dialect):
    name = "duckdb"
    default_schema = "main"
    type_names: ClassVar[Mapping[Kind, str]] = {**Dialect.type_names, Kind.FLOAT: "DOUBLE"}
    hash_recipe = "duckdb-1"

    def literal(self, text: str) -> str:
        # Some of DuckDB's clients end a statement at a NUL.
        parts = [Dialect.literal(self, part) for part in text.split("\0")]
        return parts[0] if len(parts) == 1 else f"({' || chr(0) || '.join(parts)})"

    def literals(self, texts: Iterable[str]) -> str:
        """A constant list of text."""
        return f"[{', '.join(map(self.literal, texts))}]"

    def parse_type(self, native: str) -> DataType:
        return _parse_type(native)

    def to_text(self, sql: str, data_type: DataType) -> str:
        if data_type.kind is Kind.FLOAT:
            return f"replace(CAST({sql} AS VARCHAR), '-nan', 'nan')"
        if data_type.kind is Kind.OTHER:
            # A plain cast would keep the collation.
            return f"decode({_text_bytes(sql, data_type)})"
        return super().to_text(sql, data_type)

    def from_text(self, text: str, data_type: DataType) -> str:
        if _prints_untagged(data_type):
            return self.cast(f"CAST({self.literal(text)} AS JSON)", data_type)
        return super().from_text(text, data_type)

    def key_operand(self, sql: str, data_type: DataType) -> str:
        # The optimizer turns `date_trunc('hour', t) = x` into one hour's range, which misses an hour that comes twice.
        return f"COALESCE({sql}, {sql})" if data_type.kind is Kind.TIMESTAMPTZ else sql

    def mean(self, total: str, count: str, data_type: DataType) -> str | None:
        """Of decimals, AVG's last digit depends on the plan."""
        return None if data_type.scale else f"(CAST({total} AS DOUBLE) / {count})"

    def row_hash(self, values: Sequence[Typed]) -> str:
        """The outer hash mixes the parts: without it, values that trade places between rows can keep the sum."""
        return f"system.hash(system.hash({', '.join(_hash_parts(sql, data_type) for sql, data_type in values)}))"

    def layout(self, keys: Sequence[PartitionKey]) -> Layout:
        return Layout("", "DuckDB has no physical partitions; rows are written in key order, so zone maps prune")

    def create_table(self, relation: Relation, select: str, keys: Sequence[PartitionKey] = ()) -> list[str]:
        return [f"CREATE TABLE {self.relation(relation)} AS\n{self.in_key_order(select, keys)}"]

    def in_key_order(self, select: str, keys: Sequence[PartitionKey]) -> str:
        if not keys:
            return select
        return f"SELECT * FROM (\n{select}\n) AS q ORDER BY {', '.join(key_sql(key, self) for key in keys)}"

    def read_files(self, pattern: str, options: FileOptions) -> str | None:
        if options.format == "xlsx":
            return None
        arguments: dict[str, str | None] = {}
        if options.format != "parquet":
            arguments |= {"dateformat": options.date_format, "timestampformat": options.timestamp_format}
        if options.format == "csv":
            arguments |= {"delim": options.delimiter, "encoding": options.encoding}
            arguments |= {"decimal_separator": options.decimal_separator}
        listed = [self.literal(pattern), "union_by_name = true"]
        listed += [f"{name} = {self.literal(value)}" for name, value in arguments.items() if value is not None]
        if options.format == "csv" and options.skip_rows is not None:
            listed.append(f"skip = {options.skip_rows:d}")
        if options.format == "csv" and options.null_values:
            listed.append(f"nullstr = {self.literals(['', *options.null_values])}")
        if options.format == "csv" and options.columns:
            types = (f"{self.literal(each.name)}: {self.literal(self.type_sql(each.type))}" for each in options.columns)
            listed.append(f"types = {{{', '.join(types)}}}")
        call = f"read_{options.format}({', '.join(listed)})"
        if options.format == "csv" or not options.columns:
            return call
        casts = (
            f"{self.cast(self.quote(each.name), each.type)} AS {self.quote(each.name)}" for each in options.columns
        )
        return f"(SELECT * REPLACE ({', '.join(casts)}) FROM {call})"


@cache
def _parse_type(native: str) -> DataType:
    name = native.upper()
    if name in _INTEGER_DIGITS:
        return DataType(Kind.INTEGER, native, _INTEGER_DIGITS[name])
    if name in _TIMESTAMPS:
        return DataType(_TIMESTAMPS[name], native)
    return Dialect().parse_type(native)


def _prints_untagged(data_type: DataType) -> bool:
    """Whether the type prints the number 1 and the text '1' alike."""
    return "UNION(" in data_type.native or "VARIANT" in data_type.native


def _text_bytes(sql: str, data_type: DataType) -> str:
    return f"encode(CAST({f'to_json({sql})' if _prints_untagged(data_type) else sql} AS VARCHAR))"


def _hash_parts(sql: str, data_type: DataType) -> str:
    """What to hand to `hash`, which on its own confuses ordinary strings, wide numbers, nested values and zeros."""
    if data_type.kind is Kind.INTEGER and (data_type.precision or _BIGINT_DIGITS) <= _BIGINT_DIGITS:
        return f"CAST({sql} AS BIGINT)"
    if data_type.kind is Kind.BOOL or data_type.kind in TEMPORAL or data_type.native == "UBIGINT":
        return sql
    if data_type.kind is Kind.FLOAT:
        return f"{sql}, signbit({sql}) AND NOT isnan({sql})"
    # The shifted copy covers the bytes that the hash of a string mixes weakly.
    text = _text_bytes(sql, data_type)
    return f"{text}, CAST('1234' AS BLOB) || {text}"


DIALECT = DuckDBDialect()
