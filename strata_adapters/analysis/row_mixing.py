"""GROUP BY and DISTINCT, which combine several rows. Each rule names its clause if it can mix partitions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from sqlglot import exp

from strata_adapters.analysis.relations import Selection
from strata_adapters.analysis.row_expressions import TypeOf, cells, is_function_of


def mixing_clause(selection: Selection, key: exp.Expr, type_of: TypeOf) -> exp.Expr | None:
    """The first clause that can combine rows with different values of `key`, which is over the FROM items."""
    rules = (_mixing_group, _mixing_distinct)
    return next((clause for rule in rules if (clause := rule(selection, key, type_of)) is not None), None)


def own_nodes(select: exp.Expr) -> Iterator[exp.Expr]:
    """The nodes of a SELECT's own expressions. A subquery is yielded, but not entered."""
    clauses = [child for child in select.iter_expressions() if child.arg_key not in ("with_", "from_", "joins")]
    clauses += [join.args["on"] for join in select.args.get("joins") or () if join.args.get("on")]
    for clause in clauses:
        yield from clause.walk(prune=lambda node: isinstance(node, exp.Query))


def _mixing_group(selection: Selection, key: exp.Expr, type_of: TypeOf) -> exp.Expr | None:
    """`group by ds, rollup (country)` keeps days apart; `group by rollup (ds)` does not."""
    group: exp.Expr | None = selection.node.args.get("group")
    if group is None:
        aggregates = (node for node in own_nodes(selection.node) if isinstance(node, exp.AggFunc))
        over_all_rows = (
            each for each in aggregates if not isinstance(each.find_ancestor(exp.Window, exp.Select), exp.Window)
        )
        return next(over_all_rows, None) if cells(key) else None
    if group.args.get("all") and not group.expressions:
        return None if is_function_of(key, _known(selection.values), type_of) else group
    if any(value for clause, value in group.args.items() if clause != "expressions"):
        return group
    sets = [_sets(term) for term in group.expressions]
    always = [term for choices in sets for term in choices[0] if all(term in choice for choice in choices)]
    # A term that some set lacks is NULL there, even if its value could be worked out from the others.
    for term in (term for choices in sets for choice in choices for term in choice if term not in always):
        aliased = selection.meanings(term.name)[1] if isinstance(term, exp.Column) else []
        readings = _known([_term(selection, term, type_of) if term.is_int else selection.resolve(term), *aliased])
        if not readings or not cells(key) or any(cells(each) & cells(key) for each in readings):
            return group
    return None if is_function_of(key, _known([_term(selection, t, type_of) for t in always]), type_of) else group


def grouping_terms(selection: Selection, type_of: TypeOf) -> list[exp.Expr] | None:
    """The values in which no two of a SELECT's rows all agree; None if it has no plain GROUP BY to say so."""
    group: exp.Expr | None = selection.node.args.get("group")
    if group is None or any(value for clause, value in group.args.items() if clause not in ("expressions", "all")):
        return None
    if not group.expressions:
        plain = [each for each in selection.node.expressions if not each.find(exp.AggFunc, exp.Window)]
        terms = [selection.resolve(each.unalias()) for each in plain]
    else:
        terms = [
            _term(selection, term, type_of)
            if term.is_int
            else name_or_value(selection, term, type_of, columns_win=True, exactly=True)
            for term in group.expressions
        ]
    return _known(terms) if all(term is not None for term in terms) else None


def _sets(term: exp.Expr) -> list[list[exp.Expr]]:
    """The grouping sets of one GROUP BY entry. For ROLLUP and CUBE, the fullest and the empty one tell enough."""
    if isinstance(term, exp.GroupingSets):
        return [choice for each in term.expressions for choice in _sets(each)] or [[]]
    if isinstance(term, exp.Rollup | exp.Cube):
        return [[member for each in term.expressions for member in _sets(each)[0]], []]
    return [[each.unnest() for each in term.expressions]] if isinstance(term, exp.Tuple) else [[term.unnest()]]


def _mixing_distinct(selection: Selection, key: exp.Expr, type_of: TypeOf) -> exp.Expr | None:
    distinct: exp.Expr | None = selection.node.args.get("distinct")
    if distinct is None:
        return None
    on = distinct.args.get("on")
    terms = [_term(selection, t, type_of, columns_win=False) for t in _sets(on)[0]] if on else selection.values
    return None if is_function_of(key, _known(terms), type_of) else distinct


def _term(selection: Selection, term: exp.Expr, type_of: TypeOf, *, columns_win: bool = True) -> exp.Expr | None:
    """An entry of GROUP BY or DISTINCT ON, where a number is a position."""
    if term.is_int:
        position = int(term.name) - 1
        return selection.values[position] if selection.ordered and 0 <= position < len(selection.values) else None
    return name_or_value(selection, term, type_of, columns_win=columns_win)


def name_or_value(
    selection: Selection, term: exp.Expr, type_of: TypeOf, *, columns_win: bool, exactly: bool = False
) -> exp.Expr | None:
    """Engines differ on a name that is both a column and an alias. If the alias is the coarser, it holds for both.

    That tells which rows are equal, and no more: `exactly` asks for the value itself.
    """
    if isinstance(term, exp.Column) and not term.table:
        columns, outputs = selection.meanings(term.name)
        if len(columns) == len(outputs) == 1 and columns != outputs and not exactly:
            return outputs[0] if outputs[0] and is_function_of(outputs[0], _known(columns), type_of) else None
        return selection.resolve(term, columns_win=False)
    return selection.resolve(term, columns_win=columns_win)


def _known(terms: Sequence[exp.Expr | None]) -> list[exp.Expr]:
    """Leaving out a term that cannot be resolved only makes the test harder to pass."""
    return [term for term in terms if term is not None]
