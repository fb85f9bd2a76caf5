"""Recognises a result of counts and exact sums, to which a change of one input can simply be added."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import partial

from sqlglot import exp

from strata_adapters.analysis.grain import Sums
from strata_adapters.analysis.parsing import cte_named
from strata_adapters.analysis.relations import Combination, InputRows, Resolver, Rowset, Selection
from strata_adapters.analysis.row_expressions import TypeOf, cells
from strata_adapters.analysis.row_mixing import grouping_terms, own_nodes
from strata_adapters.tables import Column, DataType, Kind

_LOOKS_AT_OTHER_ROWS = ("distinct", "having", "qualify", "windows")


def find_sums(root: Rowset, columns: Sequence[Column], resolver: Resolver) -> Sums | None:
    """`columns` are those of the table."""
    if not isinstance(root, Selection) or not root.ordered or _compares_rows(root):
        return None
    type_of, outputs = partial(resolver.type_of, root.items), root.node.expressions
    groups = grouping_terms(root, type_of) if root.node.args.get("group") else []
    if groups is None or not len(outputs) == len(root.values) == len(columns):
        return None
    if groups and not any(map(cells, groups)):  # engines differ on whether no rows then give one group
        return None
    keys, counts, row_count = [], [], None
    for output, value, column in zip(outputs, root.values, columns, strict=True):
        if value is not None and value in groups and column.type.is_exact and _is_like(column.type, type_of(value)):
            keys.append(column.name)
        elif (aggregate := _additive(root, output.unalias(), column.type, type_of)) is None:
            return None
        elif isinstance(aggregate, exp.Count):
            counts.append(column.name)
            is_plain = isinstance(aggregate.this, exp.Star) and not isinstance(aggregate.parent, exp.Filter)
            row_count = row_count or (column.name if is_plain else None)
    if len(keys) == len(columns) or not all(term in root.values for term in groups):
        return None
    reads = _reads(root.node, {})
    linear = sorted(int(name) for name in _linear_items(root) if reads[name] == 1)
    return Sums(tuple(keys), row_count, tuple(counts), tuple(linear)) if linear else None


def _additive(root: Selection, output: exp.Expr, stored: DataType, type_of: TypeOf) -> exp.Expr | None:
    """The COUNT or SUM, if the column holds it without rounding."""
    node, types = output.unnest(), [stored]
    if type(node) is exp.Cast:
        node, types = node.this.unnest(), [stored, type_of(exp.cast(exp.Null(), node.args["to"])) or stored]
    node = node.this if isinstance(node, exp.Filter) else node
    if not isinstance(node, exp.Count | exp.Sum) or isinstance(node.this, exp.Distinct) or node.expressions:
        return None
    if isinstance(node, exp.Count):
        term_type: DataType | None = DataType(Kind.INTEGER)
    else:
        term = root.resolve(node.this)
        term_type = None if term is None else type_of(term)
    scale = _scale(term_type) if term_type else None
    # A decimal of no fixed scale keeps every digit.
    fits = scale is not None and all(
        (_scale(each) or 0) >= scale if _scale(each) is not None else each.kind is Kind.DECIMAL for each in types
    )
    return node if fits else None


def _scale(data_type: DataType) -> int | None:
    return {Kind.INTEGER: 0, Kind.DECIMAL: data_type.scale}.get(data_type.kind)


def _is_like(one: DataType, other: DataType | None) -> bool:
    return other is not None and one.is_like(other)


def _compares_rows(selection: Selection) -> bool:
    has_window = any(isinstance(node, exp.Window) for node in own_nodes(selection.node))
    return has_window or any(map(selection.node.args.get, _LOOKS_AT_OTHER_ROWS))


def _linear_items(selection: Selection) -> set[str]:
    """The occurrences each of whose rows makes its own joined rows, whatever the others are."""
    if any(join.side in ("RIGHT", "FULL") for join in selection.joins):
        return set()
    kept = (item for number, item in enumerate(selection.items) if not (number and selection.joins[number - 1].side))
    return {name for item in kept for name in _linear(item)}


def _linear(relation: Rowset) -> set[str]:
    if isinstance(relation, InputRows):
        return {relation.input}
    if isinstance(relation, Combination) and len(relation.branches) == 1:
        return _linear(relation.branches[0][0])
    if not isinstance(relation, Selection) or relation.node.args.get("group") or _compares_rows(relation):
        return set()
    aggregates = any(isinstance(node, exp.AggFunc) for node in own_nodes(relation.node))
    return set() if aggregates or any(value is None for value in relation.values) else _linear_items(relation)


def _reads(node: exp.Expr, by_cte: dict[int, Counter[str]]) -> Counter[str]:
    """How often each name is read, where a CTE counts each time that it is used."""
    found: Counter[str] = Counter()
    for table in node.walk(prune=lambda inner: isinstance(inner, exp.With)):
        if isinstance(table, exp.Table) and (cte := cte_named(table)):
            if id(cte) not in by_cte:
                by_cte[id(cte)] = Counter()
                by_cte[id(cte)] = _reads(cte.this, by_cte)
            found += by_cte[id(cte)]
        elif isinstance(table, exp.Table) and table.db:
            found[table.name] += 1
    return found
