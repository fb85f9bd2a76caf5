"""Holds what sqlglot writes against the exact translation: for partition keys, and for tables built from its SQL."""

from __future__ import annotations

import re
from collections.abc import Sequence

from sqlglot import exp, parse_one
from sqlglot.errors import SqlglotError

from strata_adapters.analysis.exact.values import Unlisted
from strata_adapters.analysis.exact.writing import Describe, refusal, write
from strata_adapters.analysis.query import NOW, TODAY, Foreign, slot
from strata_adapters.analysis.volatility import clock_slot
from strata_adapters.dialect import Dialect
from strata_adapters.errors import ProjectError
from strata_adapters.keys import KEY_DIALECT, key_sql
from strata_adapters.language.declarations import Text
from strata_adapters.partitioning import PartitionKey
from strata_adapters.rewrites import from_the_leaves
from strata_adapters.tables import Column

# `keys.py` gives these one meaning on every warehouse.
_KEY_NODES = (
    *(exp.Column, exp.Identifier, exp.Literal, exp.Var, exp.Paren, exp.Add, exp.Sub, exp.Mul, exp.Mod, exp.Coalesce),
    *(exp.DateTrunc, exp.TimestampTrunc, exp.Year, exp.Quarter, exp.Month, exp.Day, exp.Hour, exp.DataType),
)
_KEY_PARTS = ("year", "quarter", "month", "day", "hour")


def check_key(
    expression: str, foreign: Foreign, origin: Text, columns: Sequence[Column], dialect: Dialect, describe: Describe
) -> None:
    """Refuse a key that the warehouse would not evaluate as `foreign` means it."""
    if all(map(_is_key_form, parse_one(expression, read=KEY_DIALECT).walk())):
        return
    exact = write(foreign, (), origin, dialect, (), columns, describe)
    sent = key_sql(PartitionKey(expression, columns=tuple(columns)), dialect)
    if _outline(exact, dialect) != _outline(sent, dialect):
        error = refusal(Unlisted(f"the partition key {origin.value}", exp.Null()), foreign, origin, dialect)
        error.hint = f"Make it a column of the model, and partition by that. {error.hint}"
        raise error


def is_sqlglots(template: str, foreign: Foreign, dialect: Dialect) -> bool:
    """Whether sqlglot alone, by which earlier releases translated, gives the same query as this template."""
    clocks = {slot(NOW): "CURRENT_TIMESTAMP", slot(TODAY): "CURRENT_DATE"}
    exact = re.sub("\0@\\w+\0", lambda found: clocks.get(found[0], "t"), template)
    try:
        former = dialect.adapt(parse_one(foreign.sql, read=foreign.dialect)).sql(dialect.sqlglot_name, identify=True)
        return _outline(former, dialect) == _outline(exact, dialect)
    except (SqlglotError, ProjectError):
        return False


def _is_key_form(node: exp.Expr) -> bool:
    match node:
        case exp.Anonymous():
            return node.name.lower() == "to_date"
        case exp.Cast():
            return node.to.is_type("date") and not isinstance(node, exp.TryCast)
        case exp.Extract():
            return node.name.lower() in _KEY_PARTS
        case exp.Substring():
            bounds = filter(None, [node.args.get("start"), node.args.get("length")])
            return all(isinstance(each, exp.Literal) and each.is_int and int(each.name) > 0 for each in bounds)
        case exp.TimeToStr():
            return re.fullmatch(r"(?:%[Ymd]|[-/_. ])+", node.text("format")) is not None
    return isinstance(node, _KEY_NODES) or (isinstance(node, exp.Date) and not node.args.get("zone"))


def _outline(sql: str, dialect: Dialect) -> exp.Expr:
    """The tree, without the brackets and the ways of naming in which two writers differ."""
    return from_the_leaves(parse_one(sql, read=dialect.sqlglot_name), _plain)


def _plain(node: exp.Expr) -> exp.Expr:
    if clock := clock_slot(node):
        return exp.var(clock)
    match node:
        case exp.Paren():
            return node.unnest()
        case exp.Table():
            return exp.table_("t")
        case exp.Column():
            return exp.column(node.name.lower())
        case exp.Identifier():
            return exp.to_identifier(node.name.lower(), quoted=False)
        case exp.Alias() if isinstance(node.this, exp.Column) and node.this.name == node.alias:
            return node.this
        case exp.Subquery():
            node.set("alias", None)
        case exp.Select():
            _name_by_place(node)
    return node


def _name_by_place(select: exp.Select) -> None:
    group, order = select.args.get("group"), select.args.get("order")
    for key in [*(group.expressions if group else ()), *(each.this for each in (order.expressions if order else ()))]:
        for place, column in enumerate(select.expressions, 1):
            if key == column.unalias() or (isinstance(key, exp.Column) and key.name == column.alias):
                key.replace(exp.Literal.number(place))
                break
