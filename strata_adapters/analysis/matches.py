"""The equalities along which some rows of one table pick out the rows that matter in another."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from strata_adapters.analysis.relations import Selection, conjuncts
from strata_adapters.analysis.row_expressions import items_in

_NULL_IF_ANY_IS = (
    *(exp.Column, exp.Identifier, exp.Literal, exp.Var, exp.DataType, exp.DataTypeParam, exp.Interval, exp.Cast),
    *(exp.Add, exp.Sub, exp.Mul, exp.Neg, exp.Lower, exp.Upper, exp.Trim, exp.Date, exp.DateTrunc, exp.TimestampTrunc),
)


@dataclass(frozen=True)
class Match:
    """`known` is over the cells of the side whose rows are known, and `other` over those of the side that is sought."""

    known: exp.Expr
    other: exp.Expr
    null_safe: bool = False


def join_matches(selection: Selection, known: int, other: int) -> list[Match]:
    """What a row of the FROM item `other` must meet to make a difference to a joined row that holds one of `known`."""
    last_padding_left = max((n for n, j in enumerate(selection.joins, 1) if j.side in ("RIGHT", "FULL")), default=0)
    if last_padding_left or (other and selection.joins[other - 1].side):
        joins = [selection.joins[other - 1]] if other > max(known, last_padding_left) else []
        conditions = []
    else:
        joins = [join for join in selection.joins if not join.side]
        conditions = selection.conditions(selection.node.args.get("where"))
    conditions += [each for join in joins for each in join.conditions]
    found = [*_equalities(conditions)]
    found += [Match(*pair) for join in joins for one, two in join.equalities for pair in ((one, two), (two, one))]
    return [m for m in dict.fromkeys(found) if items_in(m.known) == {known} and items_in(m.other) == {other}]


def correlations(outer: Selection, inner: Selection) -> Iterator[Match]:
    """The equalities by which a subquery's WHERE ties its rows to the outer row."""
    for each in _equalities(conjuncts(inner.node.args.get("where"))):
        known, other = over_columns(outer, each.known), over_columns(inner, each.other)
        if known and other and items_in(other) and _is_foreign(inner, each.known):
            yield Match(known, other, each.null_safe)


def over_columns(selection: Selection, expression: exp.Expr) -> exp.Expr | None:
    """The expression over cells, if every name in it can only be a column of the FROM items."""
    named = all(column.table or selection.meanings(column.name)[0] for column in expression.find_all(exp.Column))
    return selection.resolve(expression, columns_win=False) if named else None


def may_confuse_names(outer: Selection, subquery: exp.Expr) -> bool:
    """Whether a name in the subquery is both one of its aliases and an outer column. Engines differ on which wins."""
    aliases = {each.alias.lower() for each in subquery.find_all(exp.Alias)}
    for column in subquery.find_all(exp.Column):
        name, holder = column.name.lower(), column.find_ancestor(exp.Alias, exp.Select)
        defines_it = isinstance(holder, exp.Alias) and holder.alias.lower() == name
        if not column.table and name in aliases and not defines_it and outer.meanings(name)[0]:
            return True
    return False


def survives_padding(selection: Selection, values: Sequence[exp.Expr], *, null_safe: bool, grouped: bool) -> bool:
    """Whether each value is that of a real row, or else a NULL that matches nothing.

    An outer join pads rows with NULL, and so, above the `grouped` rows, do ROLLUP and its kin.
    """
    items = {item for value in values for item in items_in(value)}
    padded = any(
        (join.side in ("LEFT", "FULL") and number in items) or (join.side in ("RIGHT", "FULL") and min(items) < number)
        for number, join in enumerate(selection.joins, 1)
    )
    group = selection.node.args.get("group") if grouped else None
    has_sets = group and (group.args.get("totals") or group.find(exp.Rollup, exp.Cube, exp.GroupingSets))
    if not padded and not has_sets:
        return True
    return not null_safe and all(isinstance(node, _NULL_IF_ANY_IS) for value in values for node in value.walk())


def unpadded(selection: Selection, values: Sequence[exp.Expr]) -> Selection:
    """As it is for the rows in which none of these values is NULL: a LEFT JOIN that gives one of them is inner."""
    if any(join.side in ("RIGHT", "FULL") for join in selection.joins):
        return selection
    strict = (value for value in values if all(isinstance(node, _NULL_IF_ANY_IS) for node in value.walk()))
    real = {item for value in strict for item in items_in(value)} - selection.filter_items
    joins = [replace(join, side="") if number in real else join for number, join in enumerate(selection.joins, 1)]
    return replace(selection, joins=joins)


def _equalities(conditions: Sequence[exp.Expr]) -> Iterator[Match]:
    for each in conditions:
        if isinstance(each, exp.EQ | exp.NullSafeEQ):
            null_safe = isinstance(each, exp.NullSafeEQ)
            yield from (Match(each.left, each.right, null_safe), Match(each.right, each.left, null_safe))


def _is_foreign(inner: Selection, expression: exp.Expr) -> bool:
    """Whether no name in it can mean anything in the subquery itself."""
    all_named = all(item.names is not None and None not in item.names for item in inner.items)
    names = [column.table or column.name for column in expression.find_all(exp.Column)]
    return all_named and not any(name.lower() in inner.aliases or any(inner.meanings(name)) for name in names)
