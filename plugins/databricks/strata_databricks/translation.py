"""Mends what sqlglot would write for a partition key as Spark SQL that fails, or that means something else."""

from __future__ import annotations

import re

from sqlglot import exp

from strata_adapters.errors import ProjectError
from strata_adapters.rewrites import from_the_leaves

_Type = exp.DataType.Type
_WIDER = {
    _Type.UTINYINT: "smallint",
    _Type.USMALLINT: "int",
    _Type.UINT: "bigint",
    _Type.UBIGINT: "decimal(20,0)",
    _Type.INT128: "decimal(38,0)",
    _Type.UINT128: "decimal(38,0)",
}
_CALENDAR_UNITS = ("DAY", "WEEK", "MONTH", "QUARTER", "YEAR")
_MIDNIGHT = "0000-00-00 00:00:00"
_CLOCK_UNIT_ENDS = {"HOUR": 13, "MINUTE": 16, "SECOND": 19}


def mend(tree: exp.Expr, dialect: str) -> exp.Expr:
    def rule(node: exp.Expr) -> exp.Expr:
        if problem := _untranslatable(node):
            raise ProjectError(
                f"{node.sql('duckdb')[:80]} cannot be translated to {dialect}: {problem}",
                hint=f"Rewrite that part, or write the project in {dialect} SQL and set `dialect` in strata.toml.",
            )
        return _mended(node)

    return from_the_leaves(tree, rule)


def _untranslatable(node: exp.Expr) -> str | None:
    if isinstance(node, exp.AtTimeZone):
        return "its meaning depends on whether the value has a zone"
    if isinstance(node, exp.RegexpReplace) and node.args.get("single_replace") and "g" not in node.text("modifiers"):
        pattern = node.expression.name if node.expression.is_string else ""
        if not pattern.startswith("^") or "|" in pattern:
            return "Spark replaces every match, as the option 'g' does"
    return None


def _mended(node: exp.Expr) -> exp.Expr:
    match node:
        case exp.DataType() if node.this in _WIDER:
            return exp.DataType.build(_WIDER[node.this])
        case exp.Cast() if node.to.is_type(*exp.DataType.INTEGER_TYPES):
            node.set("this", _rounded(node.this))
        case exp.DateTrunc() | exp.TimestampTrunc():
            return _truncated(node)
        case exp.DateDiff() if node.text("unit").upper() in {*_CALENDAR_UNITS, *_CLOCK_UNIT_ENDS} - {"WEEK"}:
            # DuckDB counts the boundaries crossed, and Spark the whole units.
            for side in ("this", "expression"):
                node.set(side, _date_trunc(node.text("unit"), node.args[side]))
        case exp.Log() if not node.expression:
            return exp.Log(this=exp.Literal.number(10), expression=node.this)
        case exp.Week():
            return exp.WeekOfYear(this=node.this)
        case exp.UnixToTime() if not node.args.get("scale"):
            return exp.Anonymous(this="TIMESTAMP_SECONDS", expressions=[node.this])
        case exp.RegexpReplace() if (replacement := node.args.get("replacement")) and replacement.is_string:
            replacement.set("this", re.sub(r"\\(\d)", r"$\1", replacement.name.replace("$", r"\$")))
        case exp.Like() | exp.ILike() if node.expression.is_string and not isinstance(node.parent, exp.Escape):
            node.expression.set("this", node.expression.name.replace("\\", "\\\\"))  # Spark's default escape
        case exp.Literal() if node.is_string and "${" in node.name:
            # Cut in two, so that the server sees no variable.
            pieces = [exp.Literal.string(piece) for piece in re.split(r"(?<=\$)(?=\{)", node.name)]
            return exp.Anonymous(this="CONCAT", expressions=pieces)
    return node


def _rounded(value: exp.Expr) -> exp.Expr:
    """A cast to an integer rounds in DuckDB and cuts in Spark. Only an evident fraction can be told without types."""
    bare = value.unnest()
    if isinstance(bare, exp.Div | exp.Avg):
        return exp.Anonymous(this="BROUND", expressions=[value])
    return exp.Round(this=value) if bare.is_number and not bare.is_int else value


def _truncated(node: exp.Expr) -> exp.Expr:
    """TRUNC gives NULL for a day, and DATE_TRUNC takes a timestamp without a zone through the session's zone."""
    unit, value = node.text("unit").upper(), node.this
    if value.is_type("datetime", "timestampntz") and unit in _CLOCK_UNIT_ENDS:
        end = _CLOCK_UNIT_ENDS[unit]
        start = exp.Substring(this=exp.cast(value, "text"), start=exp.convert(1), length=exp.convert(end))
        return exp.cast(exp.DPipe(this=start, expression=exp.Literal.string(_MIDNIGHT[end:])), "timestampntz")
    if value.is_type("datetime", "timestampntz") and unit in _CALENDAR_UNITS:
        return exp.cast(exp.cast(_date_trunc(unit, exp.cast(value, "date")), "date"), "timestampntz")
    return exp.cast(_date_trunc(unit, value), "date") if isinstance(node, exp.DateTrunc) else node


def _date_trunc(unit: str, value: exp.Expr) -> exp.Expr:
    return exp.TimestampTrunc(this=value, unit=exp.var(unit.upper()))
