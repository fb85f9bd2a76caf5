"""Partition key expressions: one meaning on every warehouse. A bare column needs no parser."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Protocol

from strata_adapters.partitioning import PartitionKey
from strata_adapters.tables import TEMPORAL, Column, DataType, Kind, find_column, standard_type

if TYPE_CHECKING:
    from sqlglot import exp

#: The sqlglot dialect in which `PartitionKey.expression` is written.
KEY_DIALECT = "duckdb"
_WHOLE_DAYS = ("day", "week", "month", "quarter", "year")
_BARE = re.compile(r'([^\W\d]\w*)|"((?:[^"]|"")+)"')


class Spelling(Protocol):
    """What keys need of a `Dialect`."""

    @property
    def sqlglot_name(self) -> str: ...

    def fold(self, name: str) -> str: ...

    def quote(self, name: str) -> str: ...

    def adapt(self, tree: exp.Expr) -> exp.Expr: ...


def as_keys(keys: Sequence[str | PartitionKey]) -> list[PartitionKey]:
    return [guess_key(as_expression(key)) if isinstance(key, str) else key for key in keys]


def as_expression(text: str) -> str:
    """A key that a program gave as a string. Words with nothing but spaces between them are one column's name."""
    is_name = re.fullmatch(r"\w+( \w+)+", text) and not text.lower().startswith("case ")
    return f'"{text}"' if is_name else text


def guess_key(expression: str, columns: Sequence[Column] = ()) -> PartitionKey:
    """A key typed with no warehouse to ask. A column that is not among `columns` is taken for a date."""
    if name := bare_column(expression):
        column = find_column(columns, name)
        return PartitionKey(expression, column.type if column else DataType(Kind.DATE), tuple(columns))
    from sqlglot import exp
    from sqlglot.optimizer.annotate_types import annotate_types

    tree = _typed_tree(PartitionKey(expression, columns=tuple(columns)), str)
    if isinstance(tree, exp.TimestampTrunc) and isinstance(tree.this, exp.Column):
        return PartitionKey(expression, guess_key(tree.this.sql(KEY_DIALECT), columns).type, tuple(columns))
    found = annotate_types(tree, dialect=KEY_DIALECT).type
    kind = standard_type(found.sql(KEY_DIALECT)).kind if found else Kind.OTHER
    return PartitionKey(expression, DataType(kind), tuple(columns))


def bare_column(expression: str) -> str | None:
    """The column's name, if the expression is nothing but a column."""
    match = _BARE.fullmatch(expression.strip())
    return None if match is None else match[1] or match[2].replace('""', '"')


def key_columns(expression: str) -> list[str]:
    """The names of the columns that a key reads."""
    if name := bare_column(expression):
        return [name]
    from sqlglot import exp, parse_one

    return list(dict.fromkeys(node.name for node in parse_one(expression, read=KEY_DIALECT).find_all(exp.Column)))


def key_column(key: PartitionKey, name: str, dialect: Spelling) -> Column:
    """A column that the key reads. One of unknown type has the key's own type if it is the key, else it is a date."""
    guess = key.type if bare_column(key.expression) else DataType(Kind.DATE)
    return find_column(key.columns, name) or Column(dialect.fold(name), guess)


def key_tree(key: PartitionKey, dialect: Spelling) -> exp.Expr:
    """The key as a typed tree: `to_date` is a cast, `substring` takes text, and a truncated date stays a date."""
    from sqlglot import exp

    if name := bare_column(key.expression):
        return exp.column(key_column(key, name, dialect).name, quoted=True)
    return _typed_tree(key, dialect.fold)


def _typed_tree(key: PartitionKey, fold: Callable[[str], str]) -> exp.Expr:
    from sqlglot import exp, parse_one

    root = exp.Paren(this=parse_one(key.expression, read=KEY_DIALECT))
    for node in reversed(list(root.this.dfs())):
        node.replace(_settle(node, key, fold))
    tree: exp.Expr = root.this.pop()
    return tree


def _settle(node: exp.Expr, key: PartitionKey, fold: Callable[[str], str]) -> exp.Expr:
    from sqlglot import exp

    if isinstance(node, exp.Column):
        column = find_column(key.columns, node.name) or Column(fold(node.name), DataType(Kind.DATE))
        settled = exp.column(column.name, quoted=True)
        names = {Kind.DATE: "date", Kind.TIMESTAMP: "datetime", Kind.TIMESTAMPTZ: "timestamptz", Kind.STRING: "text"}
        settled.type = exp.DataType.build(names.get(column.type.kind, "unknown"))
        settled.meta["native"] = column.type.native
        return settled
    if isinstance(node, exp.Anonymous) and node.name.lower() == "to_date" and len(node.expressions) == 1:
        return exp.cast(node.expressions[0], "date")
    if isinstance(node, exp.Substring) and not node.this.is_type("text"):
        node.set("this", exp.cast(node.this, "text"))
    if isinstance(node, exp.DateTrunc | exp.TimestampTrunc) and node.this.is_type("date"):
        truncated = exp.func("date_trunc", exp.Literal.string(node.text("unit")), exp.cast(node.this, "date"))
        truncated.set("this", node.this.copy())
        return exp.cast(truncated, "date")
    return node


def truncated_column(key: PartitionKey, dialect: Spelling) -> tuple[Column, str] | None:
    """For `to_date(c)` or `date_trunc(unit, c)` over a date or an instant: that column, and the unit in lower case."""
    if bare_column(key.expression):
        return None
    from sqlglot import exp

    node, unit = key_tree(key, dialect), None
    if isinstance(node, exp.Cast) and node.to.is_type("date"):
        node, unit = node.this, "day"
    if isinstance(node, exp.DateTrunc | exp.TimestampTrunc) and node.text("unit").lower() in _WHOLE_DAYS:
        node, unit = node.this, node.text("unit").lower()
    column = key_column(key, node.name, dialect) if isinstance(node, exp.Column) else None
    return (column, unit) if column and unit and column.type.kind in TEMPORAL else None


def key_sql(key: PartitionKey, dialect: Spelling) -> str:
    """The key in the warehouse's SQL, over unqualified columns, and safe to put beside any operator."""
    if name := bare_column(key.expression):
        return dialect.quote(key_column(key, name, dialect).name)
    from sqlglot import exp

    tree = dialect.adapt(key_tree(key, dialect))
    sql = tree.sql(dialect.sqlglot_name)
    return sql if isinstance(tree, exp.Func) and not isinstance(tree, exp.Binary) else f"({sql})"
