"""Follows one partition key from a model's output down to each occurrence of each input."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from sqlglot import exp

from strata_adapters.analysis import advice
from strata_adapters.analysis.distances import kind_of, shifted
from strata_adapters.analysis.edges import CLOCK, INPUT_SCHEMA, Cause, InputKey, Reach
from strata_adapters.analysis.joins import Carried, Lost, keys_by_item, matched_pairs
from strata_adapters.analysis.relations import (
    Combination,
    InputRows,
    Opaque,
    Resolver,
    Rowset,
    Selection,
    inputs_under,
    is_today,
)
from strata_adapters.analysis.row_expressions import cell, cells, rebuild, to_sql, truncation, with_cells
from strata_adapters.analysis.row_mixing import mixing_clause, own_nodes
from strata_adapters.analysis.windows import window_reach
from strata_adapters.tables import TEMPORAL, DataType, Kind

_SHOWN = 90


@dataclass(frozen=True)
class JoinKey:
    """A value on which a join matches: over the side that has the partition key, and over an input of the other."""

    carried: exp.Expr
    sql: str
    type: DataType


@dataclass(frozen=True)
class KeyJoin:
    """Where rows that have the key meet an input that lacks it: at a join, or for the date, in WHERE."""

    selection: Selection
    #: The FROM items that `key` is over.
    items: range
    key: exp.Expr
    #: The join's number; None for WHERE.
    join: int | None = None
    join_keys: tuple[JoinKey, ...] = ()


@dataclass(frozen=True)
class Reached:
    """One occurrence of an input: the key over its columns and the type of that, or the `cause` of there being none.

    `unshifted` is the same with a constant shift moved from the key into the reach.
    """

    input: str
    key: InputKey | None = None
    type: DataType | None = None
    cause: Cause | None = None
    reach: Reach = Reach()
    unshifted: tuple[InputKey, Reach] | None = None
    key_join: KeyJoin | None = None


class Tracer:
    def __init__(self, resolver: Resolver, dialect: str) -> None:
        self._resolver = resolver
        self._dialect = dialect
        self._traced: dict[tuple[int, exp.Expr], list[Reached]] = {}

    def from_output(self, root: Rowset, key: exp.Expr) -> list[Reached]:
        def swap(node: exp.Expr) -> exp.Expr | None:
            position = root.position(node.name) if isinstance(node, exp.Column) else None
            return None if position is None else cell(0, position)

        resolved = rebuild(key, swap)
        if resolved is None:
            unknown = Cause(f"the key {self._show(key)} cannot be traced to the columns of the SELECT")
            return _lost(root.node, _opacity(root) or unknown)
        return self._trace(root, resolved)

    def _trace(self, relation: Rowset, key: exp.Expr) -> list[Reached]:
        """`key` is over the relation's own columns, whatever FROM item its cells name."""
        if (id(relation), key) not in self._traced:
            if isinstance(relation, InputRows):
                reached = [self._at_input(relation, key)]
            elif isinstance(relation, Combination):
                reached = self._through_combination(relation, key)
            elif isinstance(relation, Selection):
                reached = self._through_selection(relation, key)
            else:
                reached = _lost(relation.node, _opacity(relation))
            self._traced[id(relation), key] = list(dict.fromkeys(reached))
        return self._traced[id(relation), key]

    def _at_input(self, relation: InputRows, key: exp.Expr) -> Reached:
        own, type_of = (
            with_cells(key, lambda _, position: cell(0, position)),
            partial(self._resolver.type_of, [relation]),
        )
        assert own is not None
        found, moved = Reached(relation.input, self._input_key(relation, own), type_of(own)), shifted(own, type_of)
        if moved.least == moved.most != 0 and kind_of(own, type_of) is kind_of(moved.base, type_of) is Kind.DATE:
            return replace(found, unshifted=(self._input_key(relation, moved.base), Reach(-moved.least, -moved.least)))
        return found

    def _input_key(self, relation: InputRows, key: exp.Expr) -> InputKey:
        named = with_cells(key, lambda _, position: exp.column(relation.columns[position].name, quoted=True))
        assert named is not None
        sql = to_sql(named, self._dialect)
        instant, unit = truncation(key) or (None, None)
        column = relation.columns[int(instant.name)] if isinstance(instant, exp.Column) else None
        return InputKey(sql, column.name, unit) if column and column.type.kind in TEMPORAL else InputKey(sql)

    def _through_combination(self, relation: Combination, key: exp.Expr) -> list[Reached]:
        types = [self._resolver.column_type(relation, position) for _, position in cells(key)]
        if len(relation.branches) > 1 and not all(t and (t.is_exact or not relation.compares_rows) for t in types):
            word = relation.node.key.upper()
            why = f"the branches of a {word} do not all give the key as a row's value of one type"
            return _lost(relation.node, Cause(why, word, advice.BRANCHES))
        reached = []
        for branch, positions in relation.branches:
            moved = with_cells(key, lambda _, position: cell(0, positions[position] or 0))  # noqa: B023
            assert moved is not None
            reached += self._trace(branch, moved)
        return reached

    def _through_selection(self, selection: Selection, output_key: exp.Expr) -> list[Reached]:
        key = with_cells(output_key, lambda _, position: selection.values[position])
        if key is None:
            why = "the key comes from an aggregate, a window, a subquery or a function that is not traced"
            return _lost(
                selection.node, next(filter(None, map(_opacity, selection.items)), Cause(why, None, advice.KEY))
            )
        type_of = partial(self._resolver.type_of, selection.items)
        reach = mixing_clause(selection, key, type_of) or window_reach(selection, key, type_of)
        if not isinstance(reach, Reach):
            sql = self._show(reach)
            return _lost(
                selection.node, Cause(f"{sql} can combine rows of different partitions", sql, advice.on(reach))
            )
        reached = self._own_reads(selection, key)
        for number, found in enumerate(keys_by_item(selection, key, type_of)):
            item = selection.items[number]
            if isinstance(found, Carried):
                reached += _further(self._trace(item, found.key), found.reach)
            else:
                reached += self._across_join(selection, number, found)
        return _further(reached, reach)

    def _own_reads(self, selection: Selection, key: exp.Expr) -> list[Reached]:
        """What a SELECT reads apart from its FROM items: subqueries, and the date."""
        reached, where = [], selection.node.args.get("where")
        filtering = {id(node) for node in where.walk()} if where else set()
        for node in own_nodes(selection.node):
            if isinstance(node, exp.Query):
                sql = self._show(node)
                reached += _lost(node, Cause(f"the subquery {sql} can read any row", sql, advice.SUBQUERY))
            elif is_today(node):
                key_join = KeyJoin(selection, range(len(selection.items)), key)
                cause = Cause("it is used outside WHERE", "current_date", advice.TODAY)
                filters = id(node) in filtering and selection.items
                reached.append(Reached(CLOCK, cause=cause, key_join=key_join if filters else None))
        return reached

    def _across_join(self, selection: Selection, number: int, lost: Lost) -> list[Reached]:
        """An item that the key does not reach. Its inputs may still be matched on something that the other side has."""
        item, join = selection.items[number], selection.joins[lost.join - 1]
        sql = self._show(join.node).removeprefix(", ")
        padded = ", or the key comes from the side that it pads with NULL" if join.side else ""
        cause = Cause(f"{sql} does not match rows on the key{padded}", sql, advice.JOIN if lost.kept else advice.OUTER)
        reached = _lost(item.node, _opacity(item) or cause)
        if lost.kept is None:
            return reached
        type_of, on_right = partial(self._resolver.type_of, selection.items), number == lost.join
        join_keys: dict[str, list[JoinKey]] = {each.input: [] for each in reached}
        for left, right in matched_pairs(selection, lost.join, type_of):
            theirs = Carried(right) if on_right else keys_by_item(selection, left, type_of, lost.join)[number]
            if isinstance(theirs, Carried) and not theirs.reach:
                carried, traced = left if on_right else right, self._trace(item, theirs.key)
                for name, found in join_keys.items():
                    found += _join_key([each for each in traced if each.input == name], carried, type_of(carried))
        items = range(lost.join) if on_right else range(lost.join, lost.join + 1)
        return [
            replace(
                each, reach=lost.kept.reach, key_join=KeyJoin(selection, items, lost.kept.key, lost.join, tuple(found))
            )
            if (found := join_keys[each.input])
            else each
            for each in reached
        ]

    def _show(self, node: exp.Expr) -> str:
        sql = node.sql(self._dialect, comments=False).strip()
        for name in inputs_under(node):
            table = exp.table_(exp.to_identifier(name, quoted=True), INPUT_SCHEMA).sql(self._dialect)
            sql = sql.replace(f"{table} AS {name}", name).replace(table, name)
        return sql if len(sql) <= _SHOWN else sql[: _SHOWN - 1] + "…"


def _join_key(occurrences: Sequence[Reached], carried: exp.Expr, wanted: DataType | None) -> list[JoinKey]:
    """One, if every occurrence of an input is aligned with this value in the same way."""
    ways = {each.key.sql if each.key and not each.reach else None for each in occurrences}
    alike = wanted and all(each.type and each.type.is_like(wanted) for each in occurrences)
    sql = ways.pop() if len(ways) == 1 else None
    return [JoinKey(carried, sql, wanted)] if sql and wanted and alike else []


def _further(reached: list[Reached], reach: Reach) -> list[Reached]:
    return [replace(each, reach=each.reach + reach) for each in reached] if reach else reached


def _opacity(relation: Rowset) -> Cause | None:
    if not isinstance(relation, Opaque):
        return None
    return Cause(f"{relation.why} hides which rows reach which partition", relation.why, advice.on_opaque(relation.why))


def _lost(node: exp.Expr, cause: Cause | None) -> list[Reached]:
    return [Reached(name, cause=cause) for name in sorted(inputs_under(node))]
