"""Names, types and columns of tables, in terms that hold on every warehouse."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum


class Kind(StrEnum):
    """The family of a column type. The values are the names that contracts use."""

    INTEGER = "int64"
    FLOAT = "float64"
    DECIMAL = "decimal"
    STRING = "string"
    BOOL = "bool"
    DATE = "date"
    TIMESTAMP = "timestamp"
    TIMESTAMPTZ = "timestamptz"
    JSON = "json"
    OTHER = "other"


TEMPORAL = frozenset({Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMPTZ})
_INTEGER_DIGITS = {"TINYINT": 3, "SMALLINT": 5, "INT2": 5, "INT": 10, "INT4": 10, "INTEGER": 10}
_INTEGER_DIGITS |= {"BIGINT": 19, "INT8": 19, "INT64": 19}
_KINDS = {
    name: kind
    for kind, names in {
        Kind.FLOAT: ["REAL", "FLOAT", "FLOAT4", "FLOAT8", "FLOAT64", "DOUBLE", "DOUBLE PRECISION"],
        Kind.DECIMAL: ["DECIMAL", "NUMERIC", "NUMBER"],
        Kind.STRING: ["TEXT", "VARCHAR", "STRING", "CHARACTER VARYING"],
        Kind.BOOL: ["BOOL", "BOOLEAN"],
        Kind.DATE: ["DATE"],
        Kind.TIMESTAMP: ["TIMESTAMP", "DATETIME", "TIMESTAMP_NTZ", "TIMESTAMP WITHOUT TIME ZONE"],
        Kind.TIMESTAMPTZ: ["TIMESTAMPTZ", "TIMESTAMP_LTZ", "TIMESTAMP WITH TIME ZONE"],
        Kind.JSON: ["JSON", "JSONB"],
    }.items()
    for name in names
}
_TYPE_SIZE = re.compile(r"\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\)")


@dataclass(frozen=True)
class DataType:
    """A column type.

    `native` is the warehouse's spelling, and empty for a type that a project declared. `precision` is the most
    decimal digits that an integer or a decimal holds. Text under a collation that makes different strings equal
    has the kind OTHER.
    """

    kind: Kind
    native: str = ""
    precision: int | None = None
    scale: int | None = None
    #: The name of the text's collation, unless that is the default.
    collation: str = ""

    def __str__(self) -> str:
        if self.native:
            return f"{self.native} COLLATE {self.collation}" if self.collation else self.native
        return f"decimal({self.precision},{self.scale})" if self.kind is Kind.DECIMAL else self.kind.value

    @property
    def is_exact(self) -> bool:
        """Whether equal values are identical. Floats are not: 0.0 equals -0.0."""
        if self.kind is Kind.DECIMAL:
            return self.scale is not None
        return self.kind not in (Kind.FLOAT, Kind.JSON, Kind.OTHER)

    def is_like(self, other: DataType) -> bool:
        """Whether a value reads the same, as text, in both types."""
        return self.kind is other.kind and (self.kind is not Kind.DECIMAL or self.scale == other.scale)


def standard_type(native: str) -> DataType:
    """The type that standard SQL, or a common synonym, calls `native`."""
    size = _TYPE_SIZE.search(native)
    base = " ".join(_TYPE_SIZE.sub("", native).upper().split())
    if base in _INTEGER_DIGITS:
        return DataType(Kind.INTEGER, native, _INTEGER_DIGITS[base])
    kind = _KINDS.get(base, Kind.OTHER)
    if kind is Kind.DECIMAL and size:
        return DataType(kind, native, int(size[1]), int(size[2] or 0))
    return DataType(kind, native)


@dataclass(frozen=True)
class Column:
    name: str
    type: DataType


def find_column(columns: Iterable[Column], name: str) -> Column | None:
    """The column of this name; an exact match wins over one in another case."""
    matches = [column for column in columns if column.name.lower() == name.lower()]
    return next((column for column in matches if column.name == name), matches[0] if matches else None)


def typed_names(columns: Iterable[Column]) -> list[tuple[str, str]]:
    """The name of each, and its type as text."""
    return [(column.name, str(column.type)) for column in columns]


def same_columns(some: Iterable[Column], others: Iterable[Column]) -> bool:
    """By name and kind, since a catalog and a query may spell one type in two ways."""
    return [(c.name, c.type.kind) for c in some] == [(c.name, c.type.kind) for c in others]


@dataclass(frozen=True)
class Relation:
    """A table or view, spelt as the warehouse stores it."""

    name: str
    schema: str | None = None
    catalog: str | None = None

    @classmethod
    def of(cls, parts: Sequence[str], default_schema: str | None) -> Relation:
        """The relation that a dotted name of one to three parts means."""
        *above, name = parts
        return cls(name, above[-1] if above else default_schema, above[-2] if len(above) > 1 else None)

    @property
    def parts(self) -> tuple[str, ...]:
        return tuple(part for part in (self.catalog, self.schema, self.name) if part is not None)

    def __str__(self) -> str:
        return ".".join(self.parts)


@dataclass(frozen=True)
class TableInfo:
    """What a warehouse's catalog says of a table.

    `identity` changes when the table is replaced. `marker` changes whenever its rows do; it is None unless the
    warehouse guarantees that, and always None for a view.
    """

    columns: tuple[Column, ...]
    is_view: bool = False
    identity: str | None = None
    marker: str | None = None
