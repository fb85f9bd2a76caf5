"""A translated expression, and the kinds of value that decide which entry applies to it."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from sqlglot import exp

from strata_adapters.tables import DataType, Kind

#: Of a column whose type is not known yet. It fits everywhere, and the SQL is judged again once types are known.
PENDING = "pending"
#: From narrow to wide. `fixed` is a decimal whose scale is known. `ratio` is a decimal quotient, held as a float.
NUMBERS = ("int", "bigint", "fixed", "dec", "ratio", "float")
#: `midnight` is a timestamp made from a date, which the warehouse may still hold as a date.
TIMES = ("date", "midnight", "ts", "tz")
_ORDERED = frozenset({*NUMBERS, *TIMES, "real", "label"})
_ALL = _ORDERED | {"text", "bool", "json", "other"}

#: What each hole of a pattern takes.
HOLES: dict[str, Collection[str]] = {
    **{kind: (kind,) for kind in _ALL},
    "integer": NUMBERS[:2],
    "dec": ("fixed", "dec"),
    "exact": NUMBERS[:4],
    "float": ("ratio", "float"),
    "number": NUMBERS,
    "binary": ("int", "bigint", "float"),
    "measure": (*NUMBERS, "real"),
    "day": TIMES[:2],
    "local": TIMES[:3],
    "time": TIMES,
    "printable": ("text", "label", "int", "bigint", "fixed", "date"),
    "document": ("json", "text"),
    "order": ("order",),
    # For values that are not all text yet. They are cast on their way in.
    "shown": ("text",),
    "value": _ALL,
    "any": _ALL,
    "same": _ORDERED | {"text", "bool"},
    "ordered": _ORDERED,
}
#: The values in these holes are brought to one kind.
UNIFIED = ("any", "same", "ordered")

_KINDS = {Kind.STRING: "text", Kind.BOOL: "bool", Kind.DATE: "date", Kind.JSON: "json"}
_KINDS |= {Kind.TIMESTAMP: "ts", Kind.TIMESTAMPTZ: "tz"}
# Types that are compared as the warehouse compares them, and whose text is plain.
_LABELS = ("UUID", "CHAR", "BPCHAR", "CITEXT", "ENUM", "TEXT", "VARCHAR", "STRING", "NAME")
_INT_DIGITS = 10
_WORDS = {"int": "integer", "fixed": "decimal", "dec": "decimal", "ratio": "decimal quotient", "float": "double"}
_WORDS |= {"midnight": "timestamp", "ts": "timestamp", "tz": "timestamptz", "bool": "boolean"}
_WORDS |= {"label": "uuid or collated text", "other": "a type that is not listed", PENDING: "…"}


@dataclass(frozen=True)
class Value:
    """`sql` is in the warehouse's dialect. A `constant` is the text of a number, or the content of a string."""

    sql: str
    kind: str
    is_atom: bool = True
    constant: str | None = None
    aggregates: bool = False
    reads_rows: bool = False

    @property
    def operand(self) -> str:
        return self.sql if self.is_atom else f"({self.sql})"


class Unlisted(Exception):
    """`function` is the name under which the project could declare the construct, if it is a call."""

    def __init__(self, construct: str, node: exp.Expr, function: str = "") -> None:
        super().__init__(construct)
        self.construct, self.node, self.function = construct, node, function


def made_of(parts: Iterable[Value], sql: str, kind: str, *, is_atom: bool = True) -> Value:
    parts = list(parts)
    return Value(sql, kind, is_atom, None, any(p.aggregates for p in parts), any(p.reads_rows for p in parts))


def kind_of(data_type: DataType, singles: Collection[str]) -> str:
    """`singles` are the warehouse's names for a float of four bytes."""
    native = data_type.native.upper()
    if data_type.kind is Kind.INTEGER:
        return "int" if data_type.precision and data_type.precision <= _INT_DIGITS else "bigint"
    if data_type.kind is Kind.DECIMAL:
        return "fixed" if data_type.scale is not None and (data_type.precision or 0) > data_type.scale else "dec"
    if data_type.kind is Kind.FLOAT:
        return "real" if native in singles else "float"
    is_label = native.startswith(_LABELS) and not native.endswith("]")
    return _KINDS.get(data_type.kind) or ("label" if is_label else "other")


def widest(kinds: Iterable[str]) -> str | None:
    """The kind that every engine brings these to, or can be told to; None if there is none."""
    found = set(kinds) - {"null"}
    if PENDING in found:
        return PENDING
    for family in (NUMBERS, TIMES, ("text", "label"), ("int", "real")):
        if found and found <= set(family):
            return max(found, key=family.index).replace("fixed", "dec")
    return None if len(found) > 1 else next(iter(found), "null")


def in_words(kinds: Iterable[str]) -> str:
    return ", ".join(_WORDS.get(kind, kind) for kind in kinds if kind != "order")
