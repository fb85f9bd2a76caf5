"""Which columns of each input can affect a query. It goes by names alone, so it errs towards too many."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping

from sqlglot import exp

from strata_adapters.analysis.parsing import cte_named, from_items
from strata_adapters.analysis.query import Reads

_SEE_EVERY_COLUMN = (exp.Columns, exp.PositionalColumn, exp.Pivot, exp.Summarize, exp.Describe, exp.MatchRecognize)
_ALL = Reads(star=True)
# In PostgreSQL, `t.f` is also a way to write `f(t)`.
_OF_A_ROW = frozenset({"row_to_json", "to_json", "to_jsonb", "json_agg", "jsonb_agg", "array_agg", "concat"})


def columns_read(tree: exp.Expr, numbers: Mapping[int, int]) -> tuple[Reads, ...]:
    """What is read of each reference. `numbers` maps the `id` of each input's table node to its reference."""
    count = len(set(numbers.values()))
    nodes = list(tree.walk())
    if any(_sees_every_column(node) for node in nodes):
        return (_ALL,) * count
    by_alias: dict[str, list[exp.Expr]] = defaultdict(list)
    for node in nodes:
        if isinstance(node, exp.Table | exp.Subquery):
            by_alias[node.alias_or_name.lower()].append(node)

    shared: set[str] = set()
    own: list[set[str]] = [set() for _ in range(count)]
    for node in filter(_may_name_a_column, nodes):
        qualifier = node.parent.table.lower() if isinstance(node.parent, exp.Column) and node.arg_key == "this" else ""
        owners = [numbers.get(id(item)) for item in by_alias.get(qualifier, ())] if qualifier else []
        for owner in owners or [None]:
            (shared if owner is None else own[owner]).add(node.name.lower())

    reads = [Reads(frozenset(shared | names)) for names in own]
    seen: set[int] = set()
    for whole in [tree, *_seen_whole(nodes, by_alias)]:
        for table, excluded in _under_stars(whole, frozenset(), seen):
            if id(table) in numbers:
                reads[numbers[id(table)]] |= Reads(star=True, excluded=excluded)
    return tuple(reads)


def _sees_every_column(node: exp.Expr) -> bool:
    if isinstance(node, exp.Star):
        holder = node.parent if isinstance(node.parent, exp.Column) else node
        projected = isinstance(holder.parent, exp.Select) and holder.arg_key == "expressions"
        return not (projected or isinstance(node.parent, exp.Count))
    if isinstance(node, exp.Join):
        return node.method == "NATURAL" or isinstance(node.parent, exp.Table | exp.Subquery)
    return isinstance(node, _SEE_EVERY_COLUMN)


def _may_name_a_column(node: exp.Expr) -> bool:
    """Any word may be one, since a parser can take a column for a lambda's parameter or a unit of time."""
    if not isinstance(node, exp.Identifier | exp.Var) or isinstance(node.parent, exp.Table | exp.TableAlias):
        return False
    return node.arg_key != "alias" and not (node.parent and node.parent.arg_key == "except_")


def _seen_whole(nodes: list[exp.Expr], by_alias: Mapping[str, list[exp.Expr]]) -> Iterator[exp.Expr]:
    """The relations whose columns matter though nothing names them: used by position, or as whole rows."""
    for node in nodes:
        if isinstance(node, exp.SetOperation) or (isinstance(node, exp.Select) and _uses_whole_rows(node)):
            yield node
        elif isinstance(node, exp.TableAlias) and node.columns and node.parent:
            yield node.parent
        elif isinstance(node, exp.Column) and not node.table:
            yield from by_alias.get(node.name.lower(), ())
        elif isinstance(node, exp.Column) and node.name.lower() in _OF_A_ROW:
            yield from by_alias.get(node.table.lower(), ())


def _uses_whole_rows(select: exp.Select) -> bool:
    holder: exp.Expr = select
    while isinstance(holder.parent, exp.Subquery):
        holder = holder.parent
        if holder.args.get("order"):
            return True
    in_from = isinstance(holder.parent, exp.From | exp.Join | exp.CTE | exp.Exists) and holder.arg_key == "this"
    order = select.args.get("order")
    by_position = order and any(isinstance(term.this, exp.Literal | exp.Var) for term in order.expressions)
    return not in_from or bool(by_position or select.args.get("distinct") or select.args.get("group"))


def _under_stars(
    relation: exp.Expr, excluded: frozenset[str], seen: set[int]
) -> Iterator[tuple[exp.Table, frozenset[str]]]:
    """The tables whose columns all reach the output of `relation`, each with those that its `*` leaves out."""
    if isinstance(relation, exp.Table) and (cte := cte_named(relation)) is None:
        yield relation, excluded
        return
    if id(relation) in seen:
        return
    seen.add(id(relation))
    if isinstance(relation, exp.Select):
        for projection in relation.expressions:
            star = projection.this if isinstance(projection, exp.Column) else projection
            if isinstance(star, exp.Star):
                left_out = frozenset(c.name.lower() for c in star.args.get("except_") or () if not c.text("table"))
                items = from_items(relation)
                named = [item for item in items if item.alias_or_name.lower() == projection.text("table").lower()]
                for item in named if projection.text("table") and named else items:
                    yield from _under_stars(item, left_out, seen)
    elif isinstance(relation, exp.Table):
        assert cte is not None
        yield from _under_stars(cte, frozenset(), seen)
    else:
        for child in relation.iter_expressions():
            if not isinstance(child, exp.With):
                yield from _under_stars(child, frozenset(), seen)
