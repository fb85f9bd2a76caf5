"""Finds, for some of a query's rows, the rows of each occurrence of an input that they depend on.

A *demand* names rows of a relation by some of their values. It is passed down only where this holds: if every part
below is right in the rows demanded of it, whatever else it holds, then so is the relation. So the demanded rows of the
result come out right from narrowed inputs, and stay the same unless a demanded row of an input changes.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from sqlglot import exp

from strata_adapters.analysis.edges import Reach
from strata_adapters.analysis.grain import Feed, Route
from strata_adapters.analysis.joins import Carried, keys_by_item
from strata_adapters.analysis.matches import (
    Match,
    correlations,
    join_matches,
    may_confuse_names,
    over_columns,
    survives_padding,
    unpadded,
)
from strata_adapters.analysis.relations import (
    Combination,
    InputRows,
    Opaque,
    Resolver,
    Rowset,
    Selection,
    conjuncts,
    inputs_under,
)
from strata_adapters.analysis.row_expressions import cell, cells, items_in, to_sql, with_cells
from strata_adapters.analysis.row_mixing import mixing_clause, own_nodes
from strata_adapters.analysis.windows import window_reach
from strata_adapters.tables import DataType


@dataclass(frozen=True)
class Demand:
    """The rows whose `values` are those of a key or, with `via`, are in these `columns` of what the feeds give."""

    values: tuple[exp.Expr, ...]
    types: tuple[DataType, ...]
    columns: tuple[int, ...]
    via: tuple[Feed, ...] = ()
    #: Whether rows in which a value is NULL are left out, as they are by `=`.
    rejects_null: bool = False

    def over(self, values: Sequence[exp.Expr | None]) -> Demand | None:
        """The same in other terms. Fewer values only add rows, but a changed row must name its whole key."""
        kept = [(value, self.types[at], self.columns[at]) for at, value in enumerate(values) if value is not None]
        if not kept or (len(kept) < len(values) and not self.via):
            return None
        new_values, types, columns = zip(*kept, strict=True)
        return Demand(new_values, types, columns, self.via, self.rejects_null)


@dataclass(frozen=True)
class Unrouted:
    """An occurrence of which any row may be needed, because of the SQL at `node`."""

    occurrence: int
    node: exp.Expr | None
    why: str


Found = list[Route | Unrouted]


class Router:
    """Each occurrence of an input must be named by its number."""

    def __init__(self, resolver: Resolver, dialect: str) -> None:
        self._resolver = resolver
        self._dialect = dialect
        self._routes: dict[tuple[int, Demand], Found] = {}
        self._item_demands: dict[tuple[int, Demand], dict[int, Demand]] = {}

    def routes(self, relation: Rowset, demand: Demand) -> Found:
        """Of every occurrence that the relation reads. `demand` is over its columns, whatever item its cells name."""
        if (id(relation), demand) not in self._routes:
            self._routes[id(relation), demand] = list(dict.fromkeys(self._find(relation, demand)))
        return self._routes[id(relation), demand]

    def _find(self, relation: Rowset, demand: Demand) -> Found:
        if isinstance(relation, InputRows):
            route = self._route(relation, demand)
            return [route] if route else _unrouted(relation.node, "the key changes its type on the way")
        if isinstance(relation, Combination):
            branches = self._in_branches(relation, demand.values)
            if branches is None:
                return _unrouted(
                    relation.node, f"the branches of a {relation.node.key.upper()} differ in the key's type"
                )
            return [each for branch, values in branches for each in self.routes(branch, replace(demand, values=values))]
        if isinstance(relation, Selection):
            if below := self._below(relation, demand):
                return self._from_items(relation, below)
            if clause := next(filter(None, (self._mixing(relation, value) for value in demand.values)), None):
                return _unrouted(relation.node, "{} can combine rows of different keys", clause)
            return _unrouted(
                relation.node, "the key comes from an aggregate, a window or a function that is not traced"
            )
        why = relation.why if isinstance(relation, Opaque) else "the SQL"
        return _unrouted(relation.node, f"{why} hides which rows reach which key")

    def _route(self, rows: InputRows, demand: Demand) -> Route | None:
        values = self._written(rows, demand.values, demand.types)
        is_constant = not any(map(cells, demand.values))
        return Route(int(rows.input), values, demand.types, demand.columns, demand.via, is_constant) if values else None

    def _written(self, rows: InputRows, values: Sequence[exp.Expr], types: Sequence[DataType]) -> tuple[str, ...]:
        """As SQL over the input's row; nothing unless they have these types there."""
        written = []
        for value, wanted in zip(values, types, strict=True):
            own = with_cells(value, lambda _, at: cell(0, at))
            named = with_cells(value, lambda _, at: exp.column(rows.columns[at].name, quoted=True))
            if own is None or named is None or not _alike(wanted, self._resolver.type_of([rows], own)):
                return ()
            written.append(to_sql(named, self._dialect))
        return tuple(written)

    def _in_branches(
        self, relation: Combination, values: Sequence[exp.Expr]
    ) -> list[tuple[Rowset, tuple[exp.Expr, ...]]] | None:
        types = [self._resolver.column_type(relation, at) for value in values for _, at in cells(value)]
        if len(relation.branches) > 1 and not all(each and each.is_exact for each in types):
            return None
        found = []
        for branch, positions in relation.branches:
            moved = [with_cells(value, lambda _, at: cell(0, positions[at] or 0)) for value in values]  # noqa: B023
            found.append((branch, tuple(value for value in moved if value is not None)))
        return found

    def _below(self, selection: Selection, demand: Demand) -> Demand | None:
        """The demand on a SELECT's joined rows."""
        return demand.over([None if self._mixing(selection, v) else _lowered(selection, v) for v in demand.values])

    def _mixing(self, selection: Selection, value: exp.Expr) -> exp.Expr | None:
        """The clause that can combine rows that differ in this output."""
        if (key := _lowered(selection, value)) is None:
            return None
        type_of = partial(self._resolver.type_of, selection.items)
        found = mixing_clause(selection, key, type_of) or window_reach(selection, key, type_of)
        if isinstance(found, Reach):
            return next(each for each in own_nodes(selection.node) if isinstance(each, exp.Window)) if found else None
        return found

    def _from_items(self, selection: Selection, demand: Demand) -> Found:
        demands, found = self._of_items(selection, demand), Found()
        for number, item in enumerate(selection.items):
            if number in demands:
                found += self.routes(item, demands[number])
            elif selection.joins:
                found += _unrouted(item.node, "{} leads to no key", selection.joins[max(number - 1, 0)].node)
            else:
                found += _unrouted(item.node, "it leads to no key")
        for node in own_nodes(selection.node):
            if isinstance(node, exp.Query):
                routed = self._subquery(selection, demands, node)
                found += _unrouted(node, "the subquery {} can read any row", node) if routed is None else routed
        return found

    def _of_items(self, selection: Selection, demand: Demand) -> dict[int, Demand]:
        """The demand on each FROM item that holds the values, and then on each that is joined to one with a demand."""
        if (id(selection), demand) in self._item_demands:
            return self._item_demands[id(selection), demand]
        key, selection = (id(selection), demand), unpadded(selection, demand.values if demand.rejects_null else ())
        type_of, numbers = partial(self._resolver.type_of, selection.items), range(len(selection.items))
        carried = [keys_by_item(selection, value, type_of) for value in demand.values]
        demands = {}
        for number in numbers:
            own = (each[number] for each in carried)
            if found := demand.over([c.key if isinstance(c, Carried) and not c.reach else None for c in own]):
                demands[number] = found
        reached = list(demands)
        for known in reached:
            for other in (number for number in numbers if number not in demands):
                matches = [(m, type_of(m.other)) for m in join_matches(selection, known, other)]
                if found := self._hop(selection, known, demands[known], matches, grouped=False):
                    demands[other] = found
                    reached.append(other)
        return self._item_demands.setdefault(key, demands)

    def _subquery(self, outer: Selection, demands: dict[int, Demand], node: exp.Query) -> Found | None:
        if isinstance(node.find_ancestor(exp.Join, exp.Select), exp.Join) or may_confuse_names(outer, node):
            return None

        def hop(matches: Sequence[tuple[Match, DataType | None]]) -> Demand | None:
            by_item = {known: [each for each in matches if items_in(each[0].known) == {known}] for known in demands}
            hops = (self._hop(outer, known, demands[known], own, grouped=True) for known, own in by_item.items())
            return next(filter(None, hops), None)

        inner = self._resolver.relation(node)
        # WHERE comes before LIMIT, so for one outer row the subquery sees only the rows that match it.
        body = inner.unpicked if isinstance(inner, Opaque) and inner.why in ("LIMIT", "OFFSET") else inner
        if isinstance(body, Selection) and not body.node.args.get("sample"):
            typed = [(each, self._resolver.type_of(body.items, each.other)) for each in correlations(outer, body)]
            if demand := hop(typed):
                return self._from_items(body, demand)
        # Anywhere but as a condition of WHERE, one NULL in the subquery tells on every row.
        test = node.parent
        is_condition = isinstance(test, exp.In) and any(test is c for c in conjuncts(outer.node.args.get("where")))
        if test and is_condition and node.arg_key == "query" and len(inner.names or ()) == 1:
            value = over_columns(outer, test.this)
            if value and (demand := hop([(Match(value, cell(0, 0)), self._resolver.column_type(inner, 0))])):
                return self.routes(inner, demand)
        return None

    def _hop(
        self,
        selection: Selection,
        known: int,
        demand: Demand,
        matches: Sequence[tuple[Match, DataType | None]],
        *,
        grouped: bool,
    ) -> Demand | None:
        """The demand for the rows that match those demanded of the item `known`. Each match has its other's type."""
        usable = [
            (match, other_type)
            for match, other_type in matches
            if other_type
            and _alike(other_type, self._resolver.type_of(selection.items, match.known))
            and survives_padding(selection, [match.known], null_safe=match.null_safe, grouped=grouped)
        ]
        for chosen in _all_then_each(usable):
            values, types = tuple(match.known for match, _ in chosen), tuple(each for _, each in chosen)
            null_safe = any(match.null_safe for match, _ in chosen)
            if feeds := self._feeds(selection.items[known], demand, values, types, null_safe):
                others = tuple(match.other for match, _ in chosen)
                return _shortened(Demand(others, types, tuple(range(len(types))), feeds, not null_safe))
        return None

    def _feeds(
        self, relation: Rowset, demand: Demand, values: Sequence[exp.Expr], types: Sequence[DataType], null_safe: bool
    ) -> tuple[Feed, ...]:
        """Inputs' rows among whose values are all that the demanded rows of the relation have; none if unproved."""
        if isinstance(relation, InputRows):
            route, written = self._route(relation, demand), self._written(relation, values, types)
            return (Feed(route, written),) if route and written else ()
        if isinstance(relation, Combination):
            count = len(demand.values)
            found = [
                self._feeds(branch, replace(demand, values=moved[:count]), moved[count:], types, null_safe)
                for branch, moved in self._in_branches(relation, [*demand.values, *values]) or ()
            ]
            return tuple(feed for feeds in found for feed in feeds) if all(found) else ()
        if not isinstance(relation, Selection) or not (below := self._below(relation, demand)):
            return ()
        lowered = [each for each in (_lowered(relation, value) for value in values) if each is not None and cells(each)]
        items, demands = {item for each in lowered for item in items_in(each)}, self._of_items(relation, below)
        if len(lowered) < len(values) or len(items) != 1 or (item := min(items)) not in demands:
            return ()
        if not survives_padding(relation, lowered, null_safe=null_safe, grouped=True):
            return ()
        return self._feeds(relation.items[item], demands[item], lowered, types, null_safe)


def _lowered(selection: Selection, value: exp.Expr) -> exp.Expr | None:
    return with_cells(value, lambda _, position: selection.values[position])


def _alike(one: DataType, other: DataType | None) -> bool:
    return other is not None and one.is_exact and one.is_like(other)


def _all_then_each(matches: list[tuple[Match, DataType]]) -> Iterator[list[tuple[Match, DataType]]]:
    if len(matches) > 1:
        yield matches
    yield from ([each] for each in matches)


def _shortened(hop: Demand) -> Demand:
    """Where the join is on the very values by which its other side is demanded, that side need not be looked up."""
    ways = set()
    for feed in hop.via:
        if not set(feed.route.values) <= set(feed.values):
            return hop
        values = tuple(hop.values[feed.values.index(value)] for value in feed.route.values)
        ways.add(Demand(values, feed.route.types, feed.route.columns, feed.route.via, hop.rejects_null))
    return ways.pop() if len(ways) == 1 else hop


def _unrouted(part: exp.Expr, why: str, node: exp.Expr | None = None) -> Found:
    return [Unrouted(int(name), node, why) for name in sorted(inputs_under(part)) if name.isdecimal()]
