"""The columns and types that a model's clauses ask of its result."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from strata_adapters.dialect import Dialect
from strata_adapters.errors import ModelError, did_you_mean
from strata_adapters.keys import key_columns
from strata_adapters.language.declarations import Text
from strata_adapters.project.graph import Model
from strata_adapters.redaction import reveals_secret
from strata_adapters.tables import TEMPORAL, Column, DataType, Kind, find_column

KEPT = "The previous version, if there is one, stays."
#: A float64 holds every number of this many decimal digits.
_FLOAT_DIGITS = 15
_VERSION_COLUMNS = ("valid_from", "valid_to")


def require_column(columns: Sequence[Column], text: Text, clause: str, name: str | None = None) -> Column:
    """The column that a clause names."""
    name = name or text.value
    if column := find_column(columns, name):
        return column
    names = [column.name for column in columns]
    hint = did_you_mean(name, names) or f"The columns are: {', '.join(names)}."
    raise ModelError(f"{clause} names the column '{name}', which the result lacks", hint=hint, position=text.position())


def require_instant(columns: Sequence[Column], text: Text) -> Column:
    column = require_column(columns, text, "freshness_column")
    if column.type.kind not in TEMPORAL:
        raise ModelError(
            f"freshness_column '{column.name}' is {column.type}, not a date or a timestamp",
            hint="Cast it, or name another column.",
            position=text.position(),
        )
    return column


def version_columns(model: Model, columns: Sequence[Column], dialect: Dialect) -> tuple[Column, ...]:
    """Those that scd2 adds to a result."""
    merge = model.declared.merge
    if merge is None or merge.strategy != "scd2":
        return ()
    if taken := next((name for name in _VERSION_COLUMNS if find_column(columns, name)), None):
        problem = f"the result has a column {taken}, which scd2 adds itself"
        raise ModelError(problem, hint="Give yours another name.", position=model.locate(taken))
    instant = dialect.parse_type(dialect.type_sql(DataType(Kind.TIMESTAMPTZ)))
    time = require_column(columns, merge.cdc_column, "cdc_column").type if merge.cdc_column else instant
    return tuple(Column(dialect.fold(name), time) for name in _VERSION_COLUMNS)


def contract_casts(model: Model, columns: Sequence[Column], dialect: Dialect) -> dict[str, DataType]:
    """The columns that must be widened to meet the contract. Raises if that would not do."""
    casts, versions = {}, version_columns(model, columns, dialect)
    for promised in model.contract:
        column = require_column((*columns, *versions), promised.name, "the contract")
        # Where queries have only one decimal type, as on BigQuery, that type is what the contract names.
        is_that_type = column.type == dialect.parse_type(dialect.type_sql(promised.type))
        if not is_that_type and not widens(column.type, promised.type):
            where = "code" if model.code else "SQL"
            raise ModelError(
                f"the contract says {promised.name.value} is {promised.type}, but the result has {column.type}",
                hint=f"That could lose data, so cast it in the {where}, or change the contract. {KEPT}",
                position=promised.name.position(),
            )
        if promised.type.kind in (Kind.INTEGER, Kind.FLOAT, Kind.DECIMAL) and column not in versions:
            casts[column.name] = promised.type
    return casts


def with_casts(dialect: Dialect, select: str, columns: Sequence[Column], casts: Mapping[str, DataType]) -> str:
    quoted = {column.name: dialect.quote(column.name) for column in columns}
    listed = (
        f"{_cast(dialect, column, casts[column.name])} AS {quoted[column.name]}"
        if column.name in casts
        else quoted[column.name]
        for column in columns
    )
    return f"SELECT {', '.join(listed)} FROM (\n{select}\n) AS strata_q"


def _cast(dialect: Dialect, column: Column, wanted: DataType) -> str:
    """A decimal of no fixed scale, as PostgreSQL's SUM gives, is judged by value: one that would be rounded fails."""
    name = dialect.quote(column.name)
    cast = dialect.cast(name, wanted)
    if column.type.kind is not Kind.DECIMAL or column.type.scale is not None or wanted.kind is Kind.FLOAT:
        return cast
    complaint = (
        f"{dialect.literal(f'the contract would round {column.name} = ')} || {dialect.to_text(name, column.type)}"
    )
    return f"CASE WHEN {cast} = {name} THEN {cast} ELSE {dialect.cast(complaint, wanted)} END"


def check_clause_columns(model: Model, columns: Sequence[Column]) -> None:
    declared = model.declared
    for number, column in enumerate(columns if model.holds_secret else (), 1):
        if any(reveals_secret(t, model.query.template, model.text.value) for t in (column.name, column.type.native)):
            problem = f"the name of the result's column {number} holds a secret, which all who see the table could read"
            raise ModelError(problem, hint="Give that column a name, with AS.", position=model.locate(""))
    for text, key in zip(declared.partition_by, model.partition_by, strict=True):
        for name in key_columns(key):
            require_column(columns, text, "partition_by", name)
    for text in declared.primary_key:
        require_column(columns, text, "primary_key")
    for text, _ in declared.column_descriptions:
        require_column(columns, text, "a description")
    if declared.freshness.column:
        require_instant(columns, declared.freshness.column)


def widens(found: DataType, wanted: DataType) -> bool:
    """Whether a cast keeps every value. One to int64 may overflow, and then fails rather than round."""
    if found.kind is Kind.DECIMAL and found.scale is None:
        return wanted.kind in (Kind.INTEGER, Kind.FLOAT, Kind.DECIMAL)
    scale = 0 if found.kind is Kind.INTEGER else found.scale if found.kind is Kind.DECIMAL else None
    if wanted.kind is Kind.INTEGER:
        return scale == 0
    if wanted.kind not in (Kind.FLOAT, Kind.DECIMAL) or scale is None or found.precision is None:
        return found.kind is wanted.kind and wanted.kind is not Kind.DECIMAL
    if wanted.kind is Kind.FLOAT:
        return found.precision <= _FLOAT_DIGITS
    assert wanted.precision is not None and wanted.scale is not None
    # SUM gives the widest precision, whatever it adds; too large a value fails in the cast.
    whole_digits_fit = found.precision - scale <= wanted.precision - wanted.scale or found.precision >= 38
    return scale <= wanted.scale and whole_digits_fit
