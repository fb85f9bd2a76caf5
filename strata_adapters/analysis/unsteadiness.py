"""Which columns of a query two correct rebuilds can disagree on. It follows names, so it errs towards too many."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import sqlglot
from sqlglot import exp

from strata_adapters.analysis.parsing import cte_named
from strata_adapters.analysis.references import function_name

_PICKS_BY_ORDER = frozenset(
    """
    any_value arbitrary first last mode array_agg list group_concat string_agg listagg array_unique_agg
    array_concat_agg json_array_agg json_arrayagg json_agg jsonb_agg json_group_array json_group_object
    j_s_o_n_array_agg j_s_o_n_object_agg object_agg arg_max arg_min argmax argmin max_by min_by
    approx_quantile approx_quantiles approx_top_k reservoir_quantile
    """.split()  # noqa: SIM905
)
_EXACT_AGGREGATES = (exp.Count, exp.CountIf, exp.Min, exp.Max, exp.Rank, exp.DenseRank, exp.RowNumber)
_FLOAT_SUMS = frozenset({"fsum", "favg", "kahan_sum", "sumkahan", "mean", "product", "geomean", "sem", "entropy"})
_BREAKS_TIES = (exp.RowNumber, exp.Lag, exp.Lead, exp.FirstValue, exp.LastValue, exp.NthValue, exp.Ntile)


@dataclass
class Unsteadiness:
    """By lower-case output name. If ties decide which *rows* are kept, `row_choice` names the construct."""

    summed: set[str] = field(default_factory=set)
    by_order: dict[str, str] = field(default_factory=dict)
    row_choice: str | None = None


def find_unsteadiness(sql: str, dialect: str, outputs: Sequence[str], has_rows: Callable[[str], bool]) -> Unsteadiness:
    """`has_rows` runs a query that looks for ties; where there are none, an ordering is not in doubt."""
    tree = sqlglot.parse_one(sql, read=dialect)
    found = Unsteadiness()
    summed: dict[str, str] = {}
    for node in list(tree.walk()):
        if (isinstance(node, exp.AggFunc) and not isinstance(node, _EXACT_AGGREGATES)) or _name(node) in _FLOAT_SUMS:
            _spread(tree, node, "", summed, outputs)
        if _depends_on_order(node, lambda select, terms: has_rows(_tie_query(select, terms).sql(dialect))):
            why = f"{node.sql(dialect)[:60].strip()} depends on the order in which rows arrive"
            if _spread(tree, node, why, found.by_order, outputs):
                found.row_choice = why
    found.summed = set(summed)
    return found


def _name(node: exp.Expr) -> str:
    return function_name(node) if isinstance(node, exp.Func) else ""


def _depends_on_order(node: exp.Expr, has_ties: Callable[[exp.Expr, list[exp.Expr]], bool]) -> bool:
    select = node.parent_select or node.parent
    if select is None:
        return False
    if isinstance(node, exp.Window) and node.arg_key != "windows":
        spec = next((w for w in select.args.get("windows") or () if w.name == node.alias), node)
        frame = node.args.get("spec") or spec.args.get("spec")
        if node.this.find(*_BREAKS_TIES) or (frame and frame.text("kind").upper() == "ROWS"):
            return has_ties(select, [*(spec.args.get("partition_by") or ()), *(_order(node) or _order(spec))])
    if isinstance(node, exp.Distinct) and node.args.get("on"):
        return has_ties(select, [*(node.args["on"].expressions or [node.args["on"]]), *_order(select)])
    if isinstance(node, exp.Limit | exp.Fetch) and node.parent and not select.find_ancestor(exp.Exists):
        return has_ties(node.parent, _order(node.parent))
    ordered = node.find(exp.Order) or isinstance(node.parent, exp.WithinGroup)
    return _name(node) in _PICKS_BY_ORDER and not ordered


def _order(node: exp.Expr) -> list[exp.Expr]:
    order = node.args.get("order")
    return [term.this for term in order.expressions] if order else []


def _tie_query(select: exp.Expr, terms: list[exp.Expr]) -> exp.Expr:
    """Has a row if two of the SELECT's rows agree on all the terms. If the warehouse refuses it, ties are assumed."""
    probe = select.copy()
    for clause in ("qualify", "order", "limit", "offset", "distinct", "with_"):
        probe.set(clause, None)
    shown = [each.unalias() for each in select.expressions]
    terms = [shown[int(t.name) - 1] if t.is_int and int(t.name) <= len(shown) else t for t in terms]
    if any(isinstance(term, exp.Var) for term in terms):
        terms = shown
    counter = exp.Window(this=exp.Count(this=exp.Star()), partition_by=[term.copy() for term in terms], over="OVER")
    probe.append("expressions", exp.alias_(counter, "strata_ties"))
    query = exp.select("1").from_(exp.Subquery(this=probe, alias="q")).where("strata_ties > 1").limit(1)
    ctes = _ctes_read(select, {})
    if ctes:
        query.set("with_", exp.With(expressions=[cte.copy() for cte in ctes.values()]))
    return query


def _ctes_read(node: exp.Expr, found: dict[int, exp.CTE]) -> dict[int, exp.CTE]:
    """The CTEs that a part of a query needs, each after those that it needs."""
    for table in node.walk(prune=lambda each: isinstance(each, exp.With)):
        cte = cte_named(table) if isinstance(table, exp.Table) else None
        if cte and id(cte) not in found and not (isinstance(cte.parent, exp.With) and cte.parent.recursive):
            _ctes_read(cte, found)
            found[id(cte)] = cte
    return found


def _spread(tree: exp.Expr, origin: exp.Expr, why: str, names: dict[str, str], outputs: Sequence[str]) -> bool:
    """Add the names that `origin` flows into. True if it also decides which rows are kept."""
    chooses_rows, seen, waiting = False, {id(origin)}, [origin]
    while waiting:
        node = waiting.pop()
        while node.parent and not (isinstance(node.parent, exp.Select | exp.SetOperation)):
            node = node.parent
        if node.arg_key != "expressions" or node.parent is None:
            chooses_rows |= node.arg_key != "order"
            continue
        for name in _output_names(tree, node, outputs):
            names.setdefault(name, why)
            users = [c for c in tree.find_all(exp.Column) if c.name.lower() == name and not _is_inside(c, node)]
            waiting += [user for user in users if id(user) not in seen]
            seen |= set(map(id, users))
    return chooses_rows


def _is_inside(node: exp.Expr, outer: exp.Expr) -> bool:
    return any(each is node for each in outer.walk())


def _output_names(tree: exp.Expr, projection: exp.Expr, outputs: Sequence[str]) -> set[str]:
    """A projection's own name, and the name that its position gives it in a union or in the result."""
    names = {projection.alias_or_name.lower()} if isinstance(projection, exp.Alias | exp.Column) else set()
    query = projection.parent
    while query is not None and isinstance(query.parent, exp.SetOperation):
        query = query.parent
    if isinstance(query, exp.Query) and not query.is_star:
        by_position = outputs if query is tree else query.named_selects
        names |= {name.lower() for name in by_position[projection.index or 0 :][:1]}
    return names
