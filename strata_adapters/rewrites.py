"""Rewrites that several dialects need in `Dialect.adapt`. Import it there: it loads sqlglot."""

from __future__ import annotations

from collections.abc import Callable

from sqlglot import exp

_PARTS: dict[type[exp.Expr], str] = {exp.Year: "YEAR", exp.Quarter: "QUARTER", exp.Month: "MONTH", exp.Day: "DAY"}
_PARTS[exp.Hour] = "HOUR"


def from_the_leaves(tree: exp.Expr, rule: Callable[[exp.Expr], exp.Expr]) -> exp.Expr:
    """The tree with each node replaced by what the rule makes of it. Unlike `transform`, it reaches nested matches."""
    root = exp.Paren(this=tree)
    for node in reversed(list(tree.dfs())):
        parent, key, index = node.parent, node.arg_key, node.index  # first, since the rule may wrap the node
        if (rewritten := rule(node)) is not node:
            assert parent is not None and key is not None
            parent.set(key, rewritten, index)
    result: exp.Expr = root.this.pop()
    return result


def integer_date_parts(tree: exp.Expr) -> exp.Expr:
    """`year(ds)` and its kin as `CAST(EXTRACT(YEAR FROM ds) AS BIGINT)`."""
    return from_the_leaves(tree, _integer_date_part)


def _integer_date_part(node: exp.Expr) -> exp.Expr:
    unit = node.name.upper() if isinstance(node, exp.Extract) else _PARTS.get(type(node), "")
    if unit not in _PARTS.values():
        return node
    instant = node.expression if isinstance(node, exp.Extract) else node.this
    return exp.cast(exp.Extract(this=exp.var(unit), expression=instant.copy()), "bigint")
