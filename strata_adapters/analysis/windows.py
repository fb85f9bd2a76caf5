"""How far a SELECT's windows reach across the values of a key."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf

from sqlglot import exp

from strata_adapters.analysis.distances import key_unit, kind_of, reach_of, span_of
from strata_adapters.analysis.edges import Reach
from strata_adapters.analysis.relations import Selection
from strata_adapters.analysis.row_expressions import TypeOf, cell, is_function_of
from strata_adapters.analysis.row_mixing import grouping_terms, name_or_value, own_nodes
from strata_adapters.tables import Kind

#: Aggregates to which the order of their rows makes no difference.
ORDERLESS = (
    *(exp.Sum, exp.Count, exp.CountIf, exp.Min, exp.Max, exp.Avg, exp.Median, exp.LogicalAnd, exp.LogicalOr),
    *(exp.Stddev, exp.StddevPop, exp.StddevSamp, exp.Variance, exp.VariancePop, exp.Corr, exp.CovarPop, exp.CovarSamp),
)
_COUNTS_EARLIER_ROWS = (exp.RowNumber, exp.Rank, exp.DenseRank)
_READS_ITS_FRAME = (exp.FirstValue, exp.LastValue, exp.NthValue, exp.ArrayAgg, exp.List, exp.GroupConcat, *ORDERLESS)


def window_reach(selection: Selection, key: exp.Expr, type_of: TypeOf) -> Reach | exp.Window:
    """The reach of all its windows together, or the first one that has none. `key` is over the FROM items."""
    reach = Reach()
    for node in own_nodes(selection.node):
        if isinstance(node, exp.Window) and node.arg_key != "windows":
            own = _Window(selection, node, type_of).reach(key)
            if own is None:
                return node
            reach |= own
    return reach


class _Window:
    def __init__(self, selection: Selection, node: exp.Window, type_of: TypeOf) -> None:
        named = {window.name.lower(): window for window in selection.node.args.get("windows") or ()}
        chain = [node]
        while len(chain) <= len(named) and (base := named.get(chain[-1].alias.lower())):
            chain.append(base)
        self._selection = selection
        self._type_of = type_of
        self._projected = any(node is each for projection in selection.node.expressions for each in projection.walk())
        self._partition = self._known([term for window in chain for term in window.args.get("partition_by") or ()])
        self._order: list[exp.Expr] = next((w.args["order"].expressions for w in chain if w.args.get("order")), [])
        self._frame = next((w.args["spec"] for w in chain if w.args.get("spec")), None)
        self._function = node.this
        while isinstance(self._function, exp.Filter | exp.IgnoreNulls | exp.RespectNulls):
            self._function = self._function.this

    def reach(self, key: exp.Expr) -> Reach | None:
        if is_function_of(key, self._partition, self._type_of):
            return Reach()
        first = self._order[0].this if self._order else None
        # BigQuery has no frames of intervals, so there one orders by the number of the day.
        by_number = isinstance(first, exp.UnixDate)
        instant = self._resolved(first.this if first and by_number else first) if first else None
        unit = key_unit(key, instant, self._type_of) if instant else None
        if instant is None or unit is None:
            return None
        kind = kind_of(instant, self._type_of)
        ends = self._ends("day" if kind is Kind.DATE else None)
        if ends is None or ends == (-inf, inf):
            return None
        least, most = (-ends[1], -ends[0]) if self._order[0].args.get("desc") else ends
        return reach_of(key, unit, least, most, zoned=kind is Kind.TIMESTAMPTZ, type_of=self._type_of)

    def _ends(self, bare_unit: str | None) -> tuple[float, float] | None:
        """How many days before and after its own row the function can see, in the window's order."""
        function, frame = self._function, self._frame
        if isinstance(function, _COUNTS_EARLIER_ROWS):
            return -inf, 0
        if isinstance(function, exp.Lag | exp.Lead):
            steps = function.args.get("offset")
            if not self._has_no_ties() or (steps is not None and not (steps.is_int and not steps.find(exp.Neg))):
                return None
            return (-inf, 0) if isinstance(function, exp.Lag) else (0, inf)
        if not isinstance(function, _READS_ITS_FRAME):
            return None
        if frame is None:
            start, end, kind = (-inf, -inf), (0.0, 0.0), "range"
        else:
            kind = frame.text("kind").lower()
            start, end = (_bound(frame, side, kind, bare_unit) for side in ("start", "end"))
        # Which of the tied rows of another day fall in the frame, or come first in it, could differ in each refresh.
        all_of_other_days = kind != "rows" or (start, end) in (((-inf, -inf), (0, 0)), ((0, 0), (inf, inf)))
        if not (isinstance(function, ORDERLESS) and all_of_other_days) and not self._has_no_ties():
            return None
        return min(start[0], 0), max(end[1], 0)

    def _has_no_ties(self) -> bool:
        """Whether GROUP BY, here or in the one query that this reads, leaves one row for each place in the order."""
        terms = [*self._partition, *self._known([each.this for each in self._order])]
        selection = self._selection
        groups = grouping_terms(selection, self._type_of)
        if groups is None and len(selection.items) == 1 and isinstance(inner := selection.items[0], Selection):
            groups = grouping_terms(inner, lambda _: None)
            if groups is None or inner.may_be_shadowed or not all(term in inner.values for term in groups):
                return False
            groups = [cell(0, inner.values.index(term)) for term in groups]
        return groups is not None and all(term in terms for term in groups)

    def _resolved(self, term: exp.Expr) -> exp.Expr | None:
        if self._projected:
            return self._selection.resolve(term)
        return name_or_value(self._selection, term, self._type_of, columns_win=False, exactly=True)

    def _known(self, terms: Sequence[exp.Expr]) -> list[exp.Expr]:
        """Leaving out a term that cannot be resolved only makes the tests harder to pass."""
        if self._projected:
            found = [self._selection.resolve(term) for term in terms]
        else:
            found = [name_or_value(self._selection, term, self._type_of, columns_win=False) for term in terms]
        return [term for term in found if term is not None]


def _bound(frame: exp.Expr, side: str, kind: str, bare_unit: str | None) -> tuple[float, float]:
    """The earliest and the latest day of one end of a frame. Rows and groups can be any number of days apart."""
    value, sign = frame.args.get(side), -1 if frame.text(f"{side}_side").lower() == "preceding" else 1
    if value is None or (isinstance(value, str) and value.upper() == "CURRENT ROW"):
        return 0, 0
    if isinstance(value, str):
        return sign * inf, sign * inf
    span = span_of(value, bare_unit) if kind == "range" else None
    least, most = span if span and span[0] >= 0 else (0, inf)
    return (least, most) if sign > 0 else (-most, -least)
