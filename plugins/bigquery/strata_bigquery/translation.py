"""Mends what would change a partition key's meaning, or be refused, on the way from DuckDB's SQL to BigQuery's."""

from __future__ import annotations

from sqlglot import exp

from strata_adapters.errors import ProjectError
from strata_adapters.rewrites import from_the_leaves
from strata_bigquery.decimals import decimal_type

_CALENDAR_UNITS = ("DAY", "MONTH", "QUARTER", "YEAR")


def mend(tree: exp.Expr) -> exp.Expr:
    return from_the_leaves(tree, _mended)


def _mended(node: exp.Expr) -> exp.Expr:
    if isinstance(node, exp.Cast):
        return _cast(node)
    if isinstance(node, exp.TimestampTrunc):
        return _truncation(node)
    if isinstance(node, exp.Week):
        return exp.Extract(this=exp.var("ISOWEEK"), expression=node.this)
    if isinstance(node, exp.Extract) and node.name.upper() == "WEEK":
        node.set("this", exp.var("ISOWEEK"))
    if isinstance(node, exp.DateDiff) and node.text("unit").upper() in _CALENDAR_UNITS:
        # Between instants, BigQuery counts spans of 24 hours rather than midnights.
        for side in ("this", "expression"):
            node.set(side, exp.cast(node.args[side], "date"))
    if isinstance(node, exp.Greatest | exp.Least) and node.args.get("ignore_nulls") and node.expressions:
        # One NULL would make the result NULL.
        values = [node.this, *node.expressions]
        filled = [exp.func("COALESCE", *values[start:], *values[:start]) for start in range(len(values))]
        return type(node)(this=filled[0], expressions=filled[1:], ignore_nulls=False)
    if isinstance(node, exp.Log) and not node.expression:
        return exp.Log(this=exp.Literal.number(10), expression=node.this)
    if isinstance(node, exp.Like | exp.ILike) and node.expression.is_string and not isinstance(node.parent, exp.Escape):
        # In BigQuery's patterns a backslash escapes.
        node.set("expression", exp.Literal.string(node.expression.name.replace("\\", "\\\\")))
    if isinstance(node, exp.RegexpReplace):
        return _replacement(node)
    return node


def _cast(node: exp.Cast) -> exp.Expr:
    if node.to.is_type("json"):
        return exp.ParseJSON(this=exp.cast(node.this, "text"), safe=isinstance(node, exp.TryCast))
    if node.to.this in (exp.DType.INT128, exp.DType.UBIGINT):
        precision, scale = 38, 0
    elif node.to.this is exp.DType.DECIMAL and node.to.expressions:
        precision, scale, *_ = [*(int(size.name) for size in node.to.expressions), 0]
    else:
        return node
    # A cast takes no precision or scale, so it would not round.
    to = exp.DataType.build(decimal_type(precision, scale), dialect="bigquery")
    return exp.Round(this=type(node)(this=node.this, to=to), decimals=exp.Literal.number(scale))


def _truncation(node: exp.TimestampTrunc) -> exp.Expr:
    """sqlglot writes TIMESTAMP_TRUNC whatever the value's type. DATE_TRUNC takes timestamps too.

    https://docs.cloud.google.com/bigquery/docs/reference/standard-sql/date_functions
    """
    unit = node.args["unit"]
    if node.this.is_type("datetime", "timestampntz"):
        return exp.DatetimeTrunc(this=node.this, unit=unit)
    if not node.this.is_type("timestamptz") and unit.name.upper() in (*_CALENDAR_UNITS, "WEEK"):
        return exp.DateTrunc(this=node.this, unit=unit)  # type: ignore[no-untyped-call]
    return node


def _replacement(node: exp.RegexpReplace) -> exp.Expr:
    if node.text("modifiers") == "g":
        node.set("modifiers", None)
    elif node.args.get("single_replace"):
        pattern = node.expression.name if node.expression.is_string else ""
        if not pattern.startswith("^") or "|" in pattern:
            raise ProjectError(
                f"{node.sql('duckdb')} cannot be translated to bigquery, which replaces every match, not the first",
                hint="Add the option 'g', or anchor the pattern with ^.",
            )
    return node
