"""Finds output columns that are a bare `now()`, where the clock reaches nothing else."""

from __future__ import annotations

from sqlglot import exp

from strata_adapters.analysis.parsing import cte_named, from_items
from strata_adapters.analysis.query import NOW
from strata_adapters.analysis.volatility import clock_slot


class _Spreads(Exception):
    """The clock may decide which rows there are, or go into a value other than itself."""


def audit_columns(tree: exp.Expr) -> tuple[str, ...] | None:
    """The outputs that the time of the run reaches, in lower case; None unless it provably reaches nothing more."""
    try:
        return tuple(sorted(_Tainting().outputs(tree)))
    except (_Spreads, RecursionError):
        return None


class _Tainting:
    def __init__(self) -> None:
        self._known: dict[int, set[str]] = {}

    def outputs(self, node: exp.Expr) -> set[str]:
        if id(node) not in self._known:
            self._known[id(node)] = self._outputs(node)
        return self._known[id(node)]

    def _outputs(self, node: exp.Expr) -> set[str]:
        if not _reads_clock(node, set()):
            return set()
        if isinstance(node, exp.Select):
            return self._of_select(node)
        if node.alias_column_names or any(node.args.get(key) for key in ("pivots", "joins", "limit", "offset")):
            raise _Spreads
        if isinstance(node, exp.Subquery | exp.CTE):
            return self.outputs(node.this)
        if isinstance(node, exp.Table) and (cte := cte_named(node)):
            return self.outputs(cte)
        if isinstance(node, exp.Union) and not node.args.get("distinct"):
            return self._of_union(node)
        raise _Spreads

    def _of_union(self, node: exp.Union) -> set[str]:
        left, right = self.outputs(node.left), self.outputs(node.right)
        # A column that is the time in some rows and data in others is an open interval's end.
        if node.args.get("by_name"):
            if left != right:
                raise _Spreads
            return left
        names = [[each.alias_or_name.lower() for each in side.selects] for side in (node.left, node.right)]
        if node.left.is_star or node.right.is_star or len(names[0]) != len(names[1]) or "" in names[0]:
            raise _Spreads
        if any((own in left) != (other in right) for own, other in zip(*names, strict=True)):
            raise _Spreads
        return left

    def _of_select(self, select: exp.Select) -> set[str]:
        items = {item.alias_or_name.lower(): self.outputs(item) for item in from_items(select)}
        incoming = {name for item in from_items(select) for name in self.outputs(item)}
        # A table's own name stands for its whole row.
        tainted, outputs = incoming | {alias for alias, names in items.items() if names}, set[str]()
        only_constants = True
        for projection in select.expressions:
            star = projection.this if isinstance(projection, exp.Column) else projection
            if isinstance(star, exp.Star):
                passed = items.get(projection.text("table").lower(), incoming)
                if (passed and star.args.get("rename")) or any(
                    _touches(e, tainted) for e in star.args.get("replace") or ()
                ):
                    raise _Spreads
                outputs |= passed
                only_constants &= not passed
            elif _touches(projection, tainted):
                value = projection.unalias().unnest()
                passed_on = isinstance(value, exp.Column) and value.name.lower() in incoming | outputs
                if not passed_on and not (isinstance(projection, exp.Alias) and clock_slot(value) == NOW):
                    raise _Spreads
                outputs.add(projection.alias_or_name.lower())
                tainted.add(projection.alias_or_name.lower())
                only_constants &= not projection.find(exp.Column, exp.Query)
        clauses = [each for each in select.iter_expressions() if each.arg_key not in ("with_", "expressions", "from_")]
        for clause in clauses:
            if isinstance(clause, exp.Join):
                using = {name.name.lower() for name in clause.args.get("using") or ()}
                spreads = using & tainted or (incoming and clause.method) or _touches(clause.args.get("on"), tainted)
                # A function in FROM can read the items before it.
                spreads = spreads or (not isinstance(clause.this, exp.Subquery) and _names(clause.this, tainted))
                spreads = spreads or (
                    incoming and isinstance(clause.this, exp.Subquery) and _names(clause.this, incoming)
                )
            else:
                spreads = _touches(clause, tainted) or (not only_constants and _reads_outputs(clause, select))
            if spreads:
                raise _Spreads
        return outputs


def _reads_outputs(clause: exp.Expr, select: exp.Select) -> bool:
    """Whether a clause can use an output without naming it: as all of them, or by its position."""
    if isinstance(clause, exp.Order) and not (
        select.args.get("limit") or select.args.get("offset") or select.args.get("distinct")
    ):
        return False
    return isinstance(clause, exp.Distinct | exp.Group | exp.Order)


def _touches(node: exp.Expr | None, tainted: set[str]) -> bool:
    return node is not None and (_names(node, tainted) or _reads_clock(node, set()))


def _names(node: exp.Expr, tainted: set[str]) -> bool:
    for each in node.walk() if tainted else ():
        every_column = isinstance(each, exp.Columns) or (
            isinstance(each, exp.Star) and not isinstance(each.parent, exp.Count)
        )
        if every_column or (isinstance(each, exp.Column) and each.name.lower() in tainted):
            return True
    return False


def _reads_clock(node: exp.Expr, seen: set[int]) -> bool:
    for each in node.walk(prune=lambda inner: isinstance(inner, exp.With)):
        cte = cte_named(each) if isinstance(each, exp.Table) else None
        if clock_slot(each) == NOW:
            return True
        if cte is not None and id(cte) not in seen:
            seen.add(id(cte))
            if _reads_clock(cte, seen):
                return True
    return False
