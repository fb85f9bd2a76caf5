"""Recognises a result that is made of counts and exact sums, to which a change can simply be added."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial

from sqlglot import exp

from strata_adapters.analysis.grain import Sums
from strata_adapters.analysis.hidden_sums import ROW_COUNT, Terms, hide_sums
from strata_adapters.analysis.parsing import cte_named
from strata_adapters.analysis.relations import Combination, InputRows, Resolver, Rowset, Selection
from strata_adapters.analysis.row_expressions import TypeOf, cells, rebuild
from strata_adapters.analysis.row_mixing import grouping_terms, own_nodes
from strata_adapters.dialect import Dialect
from strata_adapters.tables import Column, DataType, Kind

_LOOKS_AT_OTHER_ROWS = ("distinct", "having", "qualify", "windows")


def find_sums(root: Rowset, sql: str, columns: Sequence[Column], resolver: Resolver, dialect: Dialect) -> Sums | None:
    """`root` was parsed from `sql`, and `columns` are those of the table."""
    if not isinstance(root, Selection) or not root.ordered or _compares_rows(root):
        return None
    type_of, outputs = partial(resolver.type_of, root.items), root.node.expressions
    groups = grouping_terms(root, type_of) if root.node.args.get("group") else []
    if groups is None or not len(outputs) == len(root.values) == len(columns):
        return None
    if groups and not any(map(cells, groups)):  # engines differ on whether no rows then give one group
        return None
    keys, totals = [], {}
    for number, (output, value, column) in enumerate(zip(outputs, root.values, columns, strict=True)):
        if value is not None and value in groups and column.type.is_exact and _is_like(column.type, type_of(value)):
            keys.append(column.name)
        elif (terms := _aggregates(root, output.unalias(), type_of)) is None:
            return None
        else:
            totals[number] = terms
    reads = _reads(root.node, {})
    linear = tuple(sorted(int(name) for name in _linear_items(root) if reads[name] == 1))
    if not linear or not any(totals.values()) or not all(term in root.values for term in groups):
        return None
    if all(_is_held(outputs[at].unalias(), terms, columns[at].type, type_of) for at, terms in totals.items()):
        counts = _counts({columns[at].name: terms[0][0] for at, terms in totals.items()})
        return Sums(tuple(keys), next((name for name in counts if counts[name]), None), tuple(counts), linear)
    hidden = hide_sums(sql, outputs, columns, totals, dialect)
    return hidden and Sums(tuple(keys), ROW_COUNT, hidden[1], linear, hidden[0])


def _counts(aggregates: Mapping[str, exp.Expr]) -> dict[str, bool]:
    """The columns that count, and whether each counts all rows."""
    return {
        name: isinstance(each.this, exp.Star) and not isinstance(each.parent, exp.Filter)
        for name, each in aggregates.items()
        if isinstance(each, exp.Count)
    }


def _aggregates(root: Selection, output: exp.Expr, type_of: TypeOf) -> Terms | None:
    """Each COUNT, SUM and AVG, if they are exact and the output is made of nothing else but constants."""
    found: list[tuple[exp.Expr, DataType]] = []

    def swap(node: exp.Expr) -> exp.Expr | None:
        call = node.this if isinstance(node, exp.Filter) else node
        if not isinstance(call, exp.Count | exp.Sum | exp.Avg) or call.expressions or call.find(exp.Distinct):
            return None
        term = None if isinstance(call, exp.Count) else root.resolve(call.this)
        term_type = DataType(Kind.INTEGER) if isinstance(call, exp.Count) else None if term is None else type_of(term)
        if term_type is None or _scale(term_type) is None:
            return None
        found.append((call, term_type))
        return exp.Null()

    return None if rebuild(output, swap) is None else found


def _is_held(output: exp.Expr, terms: Terms, stored: DataType, type_of: TypeOf) -> bool:
    """Whether the column holds one COUNT or SUM, without rounding."""
    node, types = output.unnest(), [stored]
    if type(node) is exp.Cast:
        node, types = node.this.unnest(), [stored, type_of(exp.cast(exp.Null(), node.args["to"])) or stored]
    if not isinstance(node.this if isinstance(node, exp.Filter) else node, exp.Count | exp.Sum):
        return False
    scale = _scale(terms[0][1]) or 0
    # A decimal of no fixed scale keeps every digit.
    return all(each.kind is Kind.DECIMAL if (own := _scale(each)) is None else own >= scale for each in types)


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
