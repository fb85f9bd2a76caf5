"""Writes the query that finds which partitions a join key, or the date, can change."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from sqlglot import exp

from strata_adapters.analysis.edges import EARLIER_MARK, INPUT_SCHEMA, input_slot
from strata_adapters.analysis.parsing import cte_named, from_items
from strata_adapters.analysis.relations import InputRows, Selection, conjuncts, is_today, nodes_under
from strata_adapters.analysis.row_expressions import bracketed, items_in
from strata_adapters.analysis.windows import ORDERLESS


class Unwritable(Exception):
    """Why no such query can be trusted."""


def key_query_sql(
    selection: Selection, items: range, values: Mapping[str, exp.Expr], dialect: str, *, where_date_matters: bool
) -> str:
    """`values`, which are over these FROM items, for each of their rows.

    With `where_date_matters`, only for the rows that the WHERE clause takes on one of two dates and not on the other.
    """
    node = selection.node
    sources, joins = from_items(node)[items.start : items.stop], (node.args.get("joins") or [])[: items.stop - 1]
    joins = [] if items.start else joins
    filters = _joining_filters(selection, items)
    dated = [
        each for each in conjuncts(node.args.get("where")) if where_date_matters and any(map(is_today, each.walk()))
    ]
    read = [each for part in (sources[0], *joins, *dated) for each in nodes_under(part)]
    _require_steady(read)

    select = exp.Select(expressions=[exp.alias_(_named(selection, value), name) for name, value in values.items()])
    select.set("from_", exp.From(this=sources[0].copy()))
    select.set("joins", [join.copy() for join in joins])
    if ctes := _ctes(read):
        select.set("with_", exp.With(expressions=ctes))
    if dated:
        today = exp.and_(*dated)
        earlier = today.transform(lambda each: exp.Literal.string(EARLIER_MARK) if is_today(each) else each)
        filters.append(exp.NEQ(this=_taken(today), expression=_taken(earlier)))
    select = select.where(*filters) if filters else select
    for table in [table for table in select.find_all(exp.Table) if table.db.lower() == INPUT_SCHEMA]:
        table.set("this", exp.Var(this=input_slot(table.name)))
        table.set("db", None)
        table.meta.clear()  # BigQuery's notes there that the whole name was in quotes
    return select.sql(dialect, comments=False)


def _joining_filters(selection: Selection, items: range) -> list[exp.Expr]:
    """The WHERE clause's equalities between these items. Without them, a comma would be a cross join."""
    if any(join.side in ("RIGHT", "FULL") for join in selection.joins):
        return []
    filters: list[exp.Expr] = []
    for left, right in selection.equalities(selection.node.args.get("where")):
        sides, undated = (items_in(left), items_in(right)), not any(map(is_today, [*left.walk(), *right.walk()]))
        inner = not any(item and selection.joins[item - 1].side for side in sides for item in side)
        if all(sides) and sides[0] != sides[1] and sides[0] | sides[1] <= set(items) and undated and inner:
            filters.append(exp.EQ(this=_named(selection, left), expression=_named(selection, right)))
    return filters


def _taken(condition: exp.Expr) -> exp.Expr:
    return exp.case().when(condition, "1").else_("0")


def _require_steady(nodes: Sequence[exp.Expr]) -> None:
    """The rows must come out as they did for the table: another choice among equals could carry another key."""
    for node in nodes:
        picks = isinstance(node, exp.Limit | exp.Offset | exp.TableSample) or (
            isinstance(node, exp.Distinct) and node.args.get("on")
        )
        select = node.parent_select if isinstance(node, exp.Anonymous) else None
        may_aggregate = isinstance(node, exp.AggFunc) or (select is not None and select.args.get("group"))
        in_order = isinstance(node, exp.Window) and (
            not isinstance(node.this, (*ORDERLESS, exp.Rank, exp.DenseRank, exp.Identifier))
            or (node.args.get("spec") and node.args["spec"].text("kind").lower() == "rows")
        )
        if picks or in_order or (may_aggregate and not isinstance(node, (*ORDERLESS, exp.Rank, exp.DenseRank))):
            raise Unwritable("the other side may choose among equal rows")


def _ctes(nodes: Sequence[exp.Expr]) -> list[exp.Expr]:
    """Copies of the CTEs that these nodes read from outside themselves, each after those that it reads."""
    inside = {id(node) for node in nodes}
    found = {id(cte): cte for node in nodes if isinstance(node, exp.Table) and (cte := cte_named(node))}
    outer = [cte for cte in found.values() if cte.parent and id(cte.parent.parent) not in inside]
    if len({cte.alias.lower() for cte in outer}) < len(outer) or any(
        cte.parent and cte.parent.args.get("recursive") for cte in outer
    ):
        raise Unwritable("its CTEs are recursive, or share a name")
    return [cte.copy() for cte in sorted(outer, key=lambda cte: (cte.depth, cte.index or 0))]


def _named(selection: Selection, value: exp.Expr) -> exp.Expr:
    """An expression over cells, as one over the FROM items' own names."""
    sources = from_items(selection.node)

    def name(node: exp.Expr) -> exp.Expr:
        if not isinstance(node, exp.Column):
            return node
        number, position = int(node.table), int(node.name)
        item, alias = selection.items[number], sources[number].args.get("alias")
        column = item.names[position] if item.names else None
        table = alias.this if alias else sources[number].this
        if column is None or item.names is None or item.names.count(column) != 1:
            raise Unwritable("a column has no name of its own")
        stored = item.columns[position].name if isinstance(item, InputRows) else None
        spelt = exp.to_identifier(stored, quoted=True) if stored else _spelling(selection, column)
        if isinstance(table, exp.Identifier) and selection.aliases.count(table.name.lower()) == 1:
            return exp.Column(this=spelt, table=table.copy())
        return exp.Column(this=spelt)

    return bracketed(value).transform(name)


def _spelling(selection: Selection, column: str) -> exp.Expr:
    """As the SQL spells it. If only a `*` brings it, the engine's folding has to find it."""
    written = (each for each in selection.node.root().find_all(exp.Identifier) if each.name.lower() == column)
    return next(written, exp.to_identifier(column)).copy()
