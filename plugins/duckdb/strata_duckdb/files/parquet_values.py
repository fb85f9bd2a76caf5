"""A Parquet column as a value of the source's type. A value that the type would change is an error."""

from __future__ import annotations

from strata_adapters.files import FileOptions
from strata_adapters.tables import TEMPORAL, Column, DataType, Kind, find_column
from strata_duckdb.dialect import DIALECT
from strata_duckdb.files import spelling
from strata_duckdb.files.format import PATH_COLUMN, refusal
from strata_duckdb.files.shape import Field, Trait
from strata_duckdb.files.widening import UNTYPED

_DIGITS_IN_A_FLOAT = 15


def value(field: Field, column: Column, options: FileOptions) -> str:
    name, own, wanted = DIALECT.quote(field.name), DIALECT.parse_type(field.type), column.type
    # A bare column lets filters on it reach the scan.
    if field.type == DIALECT.type_sql(wanted):
        return name
    if field.trait is Trait.EMPTY or field.type == UNTYPED:
        return DIALECT.cast("NULL", wanted)
    is_declared = find_column(options.columns, column.name) is not None
    result, hint = DIALECT.cast(name, wanted), "Choose another type for it in the source's `columns`."
    if field.type == "BLOB" and wanted.kind in (Kind.STRING, Kind.JSON):
        result = DIALECT.cast(f"decode({name})", wanted)
        fits, hint = f"TRY({result}) IS NOT NULL", "Bytes are read as text only if they are in UTF-8."
    elif _holds_all(wanted, own) or (is_declared and wanted.kind is Kind.FLOAT):
        return result
    elif own.kind is Kind.STRING:
        fits = spelling.fits(spelling.trimmed(name), wanted, options)
        result = spelling.value(name, wanted, options)
    else:
        result = _try_cast(name, own, wanted)
        fits = f"{_try_cast(result, wanted, own)} IS NOT DISTINCT FROM {name}"
    failure = refusal(PATH_COLUMN, field.name, name, f"which {wanted} cannot hold. {hint}")
    return f"CASE WHEN {name} IS NULL OR {fits} THEN {result} ELSE {failure} END"


def _holds_all(wanted: DataType, own: DataType) -> bool:
    """Whether a cast keeps every value, or else fails."""
    if wanted.kind in (Kind.STRING, Kind.JSON):
        return True
    if own.kind in (Kind.INTEGER, Kind.DECIMAL) and wanted.kind in (Kind.INTEGER, Kind.DECIMAL):
        return (wanted.scale or 0) >= (own.scale or 0)
    if own.kind in (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT) and wanted.kind is Kind.FLOAT:
        return (own.precision or 0) <= _DIGITS_IN_A_FLOAT
    if own.kind in TEMPORAL and wanted.kind is Kind.TIMESTAMPTZ:
        return wanted.native.endswith("_NS") or not own.native.endswith("_NS")
    return own.kind is Kind.DATE and wanted.kind is Kind.TIMESTAMP


def _try_cast(sql: str, own: DataType, wanted: DataType) -> str:
    # By way of its digits, or 1.1 would become 1.100000000000000128.
    via_text = {own.kind, wanted.kind} == {Kind.FLOAT, Kind.DECIMAL}
    return f"TRY_CAST({f'CAST({sql} AS VARCHAR)' if via_text else sql} AS {DIALECT.type_sql(wanted)})"
