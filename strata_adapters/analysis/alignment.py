"""Proves, key by key, which rows of each input a partition depends on. Without proof the edge is broadcast.

Aligned: filtering the output by a key equals filtering the input first. Ranged: the same, with the filter on the input
some days wider. Keyed: the input's rows matter only where the other side of a join brings their join key.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from operator import or_

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from strata_adapters.analysis import advice
from strata_adapters.analysis.edges import CLOCK, INPUT_SCHEMA, Cause, Edge, KeyQuery, Reach
from strata_adapters.analysis.key_queries import Unwritable, key_query_sql
from strata_adapters.analysis.relations import Resolver
from strata_adapters.analysis.row_expressions import to_sql
from strata_adapters.analysis.tracing import KeyJoin, Reached, Tracer
from strata_adapters.tables import Column, DataType

Key = tuple[str, DataType]
#: For each key join, by its place, what one key is there and its reach from there.
KeyJoins = dict[tuple[int, int | None, range], tuple[KeyJoin, Reach]]


def find_edges(
    sql: str,
    keys: Sequence[Key],
    schemas: Mapping[str, Sequence[Column]],
    dialect: str,
    describe: Callable[[str], DataType | None],
    *,
    of_clock: bool = False,
) -> dict[str, Edge]:
    """The edge of each input, or else of CLOCK. `sql` and `keys` are in `dialect`, with inputs in INPUT_SCHEMA."""
    names = [CLOCK] if of_clock else list(schemas)
    try:
        resolver = Resolver(schemas, lambda closed: describe(to_sql(closed, dialect)))
        tracer = Tracer(resolver, dialect)
        root = resolver.relation(_parse(sql, dialect))
        traced = [tracer.from_output(root, sqlglot.parse_one(key, read=dialect)) for key, _ in keys]
        return {
            name: _edge([[r for r in each if r.input == name] for each in traced], keys, resolver, dialect)
            for name in names
        }
    except (SqlglotError, RecursionError):
        return {name: Edge.broadcast(len(keys), "the SQL is beyond the analysis") for name in names}


def _parse(sql: str, dialect: str) -> exp.Expr:
    tree = sqlglot.parse_one(sql, read=dialect)
    # BigQuery's parser splits even a quoted name at its dots.
    for table in [table for table in tree.find_all(exp.Table) if table.catalog.lower() == INPUT_SCHEMA]:
        schema, *name = table.parts
        table.set("this", exp.to_identifier(".".join(part.name for part in name), quoted=True))
        table.set("db", schema)
        table.set("catalog", None)
    return tree


def _edge(by_key: Sequence[Sequence[Reached]], keys: Sequence[Key], resolver: Resolver, dialect: str) -> Edge:
    verdicts = [_agree(occurrences, key) for occurrences, key in zip(by_key, keys, strict=True)]
    ranged = [position for position, verdict in enumerate(verdicts) if verdict.reach]
    for position in ranged[1:]:
        verdicts[position] = Reached("", cause=Cause("only one key can have a reach"))
    edge = Edge(tuple(each.key for each in verdicts), next((each.cause for each in verdicts if each.cause), None))
    if ranged:
        return replace(edge, ranged=ranged[0], reach=verdicts[ranged[0]].reach)
    if any(edge.keys):
        return edge
    key_joins = [_key_joins(each, key, resolver) for each, key in zip(by_key, keys, strict=True)]
    try:
        return _keyed(key_joins, dialect) or edge
    except Unwritable as refusal:
        assert edge.cause is not None
        return replace(edge, cause=replace(edge.cause, why=f"{edge.why}, and {refusal}", advice=advice.UNSTEADY))


def _agree(occurrences: Sequence[Reached], key: Key) -> Reached:
    sql, key_type = key
    if not key_type.is_exact:
        why = f"the key {sql} has the type {key_type}, whose values cannot be named exactly"
        return Reached("", cause=Cause(why, None, advice.TYPE))
    for occurrence in sorted(occurrences, key=lambda each: each.key_join is not None):
        if occurrence.cause:
            return Reached("", cause=occurrence.cause)
        if occurrence.type is None or not occurrence.type.is_like(key_type):
            return Reached("", cause=Cause(f"the key {sql} changes its type on the way"))
    ways = sorted({occurrence.key.sql for occurrence in occurrences if occurrence.key})
    if len(ways) > 1:
        occurrences = [
            replace(each, key=each.unshifted[0], reach=each.reach + each.unshifted[1]) if each.unshifted else each
            for each in occurrences
        ]
    if len({occurrence.key for occurrence in occurrences}) != 1:
        why = f"it is read more than once, by different keys: {' and '.join(ways)}"
        return Reached("", cause=Cause(why if ways else "it is read only in a CTE that nothing uses"))
    reach = reduce(or_, (occurrence.reach for occurrence in occurrences))
    if (reach.low, reach.high) == (float("-inf"), float("inf")):
        return Reached("", cause=Cause("each partition can see both all earlier and all later days"))
    return replace(occurrences[0], reach=reach)


def _key_joins(occurrences: Sequence[Reached], key: Key, resolver: Resolver) -> KeyJoins:
    """Empty unless every occurrence meets the key, and in one way at each place."""
    found: KeyJoins = {}
    for occurrence in occurrences:
        key_join = occurrence.key_join
        there = key_join and resolver.type_of(key_join.selection.items, key_join.key)
        if key_join is None or not (there and key[1].is_exact and there.is_like(key[1])):
            return {}
        place = (id(key_join.selection), key_join.join, key_join.items)
        if found.setdefault(place, (key_join, occurrence.reach)) != (key_join, occurrence.reach):
            return {}
    return found


def _keyed(by_key: Sequence[KeyJoins], dialect: str) -> Edge | None:
    first = next(filter(None, by_key), None)
    if first is None:
        return None
    # The input is fingerprinted in one way, so only the join keys that every key join has can count.
    offers = [{key.sql: key for key in key_join.join_keys} for key_join, _ in first.values()]
    shared = sorted(set(offers[0]).intersection(*offers))
    is_clock = all(key_join.join is None for key_join, _ in first.values())
    if not shared and not is_clock:
        return None
    key_queries = []
    for (place, (key_join, _)), offer in zip(first.items(), offers, strict=True):
        there = {at: found[place] for at, found in enumerate(by_key) if found.keys() == first.keys()}
        ranged = [at for at, (_, reach) in there.items() if reach]
        there = {at: each for at, each in there.items() if at not in ranged[1:]}
        values = {f"strata_k{at}": each.key for at, (each, _) in there.items()}
        values |= {f"strata_j{number}": offer[sql].carried for number, sql in enumerate(shared)}
        sql = key_query_sql(key_join.selection, key_join.items, values, dialect, where_date_matters=is_clock)
        key_queries.append(KeyQuery(sql, tuple(there), *((ranged[0], there[ranged[0]][1]) if ranged else (0, Reach()))))
    join_keys = tuple((sql, offers[0][sql].type) for sql in shared)
    return Edge((None,) * len(by_key), join_keys=join_keys, key_queries=tuple(key_queries))
