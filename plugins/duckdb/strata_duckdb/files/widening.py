"""The narrowest type that holds the values of two others. Types are in DuckDB's spelling."""

from __future__ import annotations

from strata_adapters.tables import TEMPORAL, DataType, Kind
from strata_duckdb.dialect import DIALECT

#: The type of a Parquet column that its writer knew only as NULL.
UNTYPED = '"NULL"'

_SIGNED = ["TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT"]
_UNSIGNED = [f"U{name}" for name in _SIGNED]
_NUMBERS = {Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT}
_MOST_DECIMAL_DIGITS = 38


def widen(left: str, right: str) -> str | None:
    """None if the two have no common type."""
    if left == right or UNTYPED in (left, right):
        return right if left == UNTYPED else left
    if left.endswith("[]") and right.endswith("[]"):
        element = widen(left[:-2], right[:-2])
        return element and f"{element}[]"
    if all(each.startswith(("STRUCT(", "MAP(")) and each.endswith(")") for each in (left, right)):
        return _widen_members(left, right)
    if {left, right} <= {"VARCHAR", "JSON", "UUID"}:
        return "VARCHAR"
    types = DIALECT.parse_type(left), DIALECT.parse_type(right)
    kinds = {each.kind for each in types}
    if kinds <= _NUMBERS:
        return _widen_numbers(*types)
    if kinds <= TEMPORAL:
        nanoseconds = left.endswith("_NS") or right.endswith("_NS")
        if Kind.TIMESTAMPTZ in kinds:
            return "TIMESTAMPTZ_NS" if nanoseconds else "TIMESTAMP WITH TIME ZONE"
        return "TIMESTAMP_NS" if nanoseconds else "TIMESTAMP"
    return None


def _widen_numbers(left: DataType, right: DataType) -> str | None:
    kinds = {left.kind, right.kind}
    if Kind.FLOAT in kinds:
        return "DOUBLE"
    if kinds == {Kind.INTEGER}:
        natives = left.native, right.native
        if all(each in _UNSIGNED for each in natives):
            return max(natives, key=_UNSIGNED.index)
        rank = max(_SIGNED.index(each) if each in _SIGNED else _UNSIGNED.index(each) + 1 for each in natives)
        return _SIGNED[rank] if rank < len(_SIGNED) else None
    scale = max(each.scale or 0 for each in (left, right))
    digits = scale + max((each.precision or 0) - (each.scale or 0) for each in (left, right))
    return f"DECIMAL({digits},{scale})" if digits <= _MOST_DECIMAL_DIGITS else None


def _widen_members(left: str, right: str) -> str | None:
    """Members of structs or maps are matched by name, as DuckDB's cast matches them; it needs one in common."""
    import duckdb

    first, second = duckdb.sqltype(left), duckdb.sqltype(right)
    names = {name.lower(): name for name, _ in first.children}
    if first.id != second.id or names.keys().isdisjoint(name.lower() for name, _ in second.children):
        return None
    members = {name: str(native) for name, native in first.children}
    for written, native in second.children:
        name = names.get(written.lower(), written)
        if (common := widen(members.get(name, UNTYPED), str(native))) is None:
            return None
        members[name] = common
    if first.id == "map":
        return f"MAP({members['key']}, {members['value']})"
    return str(duckdb.struct_type({name: duckdb.sqltype(native) for name, native in members.items()}))
