"""Mends what would change a partition key's meaning on the way from DuckDB's SQL to Snowflake's."""

from __future__ import annotations

from sqlglot import exp

from strata_adapters.rewrites import from_the_leaves

_TYPES = {
    # TIMESTAMP_TZ keeps an offset of its own. Only TIMESTAMP_LTZ follows the session's zone.
    exp.DType.TIMESTAMPTZ: "TIMESTAMP_LTZ",
    exp.DType.INT128: "NUMBER(38,0)",
    exp.DType.UBIGINT: "NUMBER(38,0)",
}


def mend(tree: exp.Expr) -> exp.Expr:
    return from_the_leaves(tree, _mended)


def _mended(node: exp.Expr) -> exp.Expr:
    if isinstance(node, exp.DataType) and node.this in _TYPES:
        return exp.DataType.build(_TYPES[node.this], dialect="snowflake")
    if isinstance(node, exp.Column) and node.meta.get("native", "").startswith("TIMESTAMP_TZ"):
        return _cast(node, "timestampltz")
    if isinstance(node, exp.Cast) and node.to.is_type("json"):
        # A cast would make a JSON string of the text.
        return exp.ParseJSON(this=_cast(node.this, "text"), safe=isinstance(node, exp.TryCast))
    if isinstance(node, exp.TryCast) and not node.to.is_type("text"):
        # TRY_CAST takes only text, so sqlglot would write a CAST, which fails.
        return exp.TryCast(this=_cast(node.this, "text"), to=node.to)
    if isinstance(node, exp.Div):
        # Dividing NUMBERs rounds to six decimals.
        node.set("this", _cast(node.this, "double"))
    if isinstance(node, exp.Log) and not node.expression:
        return exp.Log(this=exp.Literal.number(10), expression=node.this)
    if isinstance(node, exp.RegexpLike) and not node.args.get("full_match") and not node.args.get("flag"):
        # REGEXP_LIKE must match the whole string.
        return exp.paren(exp.RegexpCount(this=node.this, expression=node.expression) > 0)
    if isinstance(node, exp.RegexpReplace) and node.text("modifiers") in ("", "g"):
        first_only = node.args.get("single_replace") and not node.text("modifiers")
        node.set("position", exp.Literal.number(1))
        node.set("occurrence", exp.Literal.number(1 if first_only else 0))
        node.set("modifiers", None)
    return node


def _cast(value: exp.Expr, to: str) -> exp.Cast:
    return exp.Cast(this=value.copy(), to=exp.DataType.build(to))
