"""Chooses a model's grain: the outputs from which routes lead to the most occurrences of its inputs."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from strata_adapters.analysis.edges import INPUT_SCHEMA
from strata_adapters.analysis.grain import Grain, Route, is_uuid
from strata_adapters.analysis.relations import Opaque, Resolver, Rowset
from strata_adapters.analysis.routing import Demand, Found, Router, Unrouted
from strata_adapters.analysis.row_expressions import cell, to_sql
from strata_adapters.analysis.row_mixing import own_nodes
from strata_adapters.analysis.sums import find_sums
from strata_adapters.dialect import Dialect
from strata_adapters.tables import Column, DataType, Kind

_MOST_TRIED, _MOST_COLUMNS, _SHOWN = 40, 3, 90
_NAMES_AN_ENTITY = re.compile(r"(?:^|_)(?:id|key|uuid|sk)$|key$", re.IGNORECASE)
_OCCURRENCE = re.compile(rf"{INPUT_SCHEMA}\.\W(\d+)\W(?: AS (\w+))?")


def find_grain(
    sql: str,
    inputs: tuple[str, ...],
    schemas: Mapping[str, Sequence[Column]],
    columns: Sequence[Column],
    eligible: Sequence[str],
    primary_key: Sequence[str],
    spelling: Dialect,
    describe: Callable[[str], DataType | None],
) -> Grain:
    """In `sql`, each occurrence is a table in INPUT_SCHEMA that is named by its place in `inputs`.

    `columns` are the result's, and `eligible` names those that the table holds just as the SQL gives them.
    """
    by_occurrence = {str(number): list(map(_keyable, schemas[name])) for number, name in enumerate(inputs)}
    type_of, dialect = cache(describe), spelling.sqlglot_name
    resolver = Resolver(by_occurrence, lambda closed: type_of(to_sql(closed.transform(_not_constant), dialect)))
    try:
        root = resolver.relation(sqlglot.parse_one(sql, read=dialect))
        keys = [each for each in map(_keyable, columns) if each.type.is_exact and each.name in eligible]
        chosen, found = _Chooser(Router(resolver, dialect), root, primary_key).choose(keys)
        sums = find_sums(root, sql, columns, resolver, spelling) if len(eligible) == len(columns) else None
    except (SqlglotError, RecursionError):
        return Grain.none(inputs, "the SQL is beyond the analysis")
    unrouted = {each.occurrence: _why(each, inputs, dialect) for each in reversed(found) if isinstance(each, Unrouted)}
    if not _routed(found):
        has_cause = any(isinstance(each, Unrouted) and each.node for each in found) and not isinstance(root, Opaque)
        why = next(iter(unrouted.values())) if has_cause else _why_none(root, dialect)
        return replace(Grain.none(inputs, why), sums=sums)
    routes = tuple(each for each in found if isinstance(each, Route))
    return Grain(inputs, tuple(column.name for column in chosen), routes, unrouted, sums)


class _Chooser:
    def __init__(self, router: Router, root: Rowset, primary_key: Sequence[str]) -> None:
        self._router = router
        self._root = root
        self._primary_key = {name.lower() for name in primary_key}

    def choose(self, columns: Sequence[Column]) -> tuple[list[Column], Found]:
        """The best single output, and with it others that make the keys finer at no loss."""
        named = [each for each in columns if (self._root.names or []).count(each.name.lower()) == 1]
        tried = sorted(named, key=self._tells_rows_apart, reverse=True)[:_MOST_TRIED]
        ranked = sorted(tried, key=self._merit, reverse=True)
        if not ranked:
            return [], []
        chosen = ranked[:1]
        reached = _routed(self._routes(chosen))
        for column in ranked[1:]:
            is_unique = self._primary_key and self._primary_key <= {each.name.lower() for each in chosen}
            helps = any(self._tells_rows_apart(column)) or not any(self._tells_rows_apart(chosen[0]))
            if helps and not is_unique and len(chosen) < _MOST_COLUMNS:
                chosen += [column] if _routed(self._routes([*chosen, column])) >= reached else []
        chosen.sort(key=columns.index)
        return chosen, self._routes(chosen)

    def _merit(self, column: Column) -> tuple[int, tuple[bool, bool], int]:
        found = self._routes([column])
        direct = sum(isinstance(each, Route) and not each.via for each in found)
        return len(_routed(found)), self._tells_rows_apart(column), direct

    def _tells_rows_apart(self, column: Column) -> tuple[bool, bool]:
        """A guess, which decides only how many rows a key has."""
        return column.name.lower() in self._primary_key, bool(_NAMES_AN_ENTITY.search(column.name))

    def _routes(self, columns: Sequence[Column]) -> Found:
        values = tuple(cell(0, self._root.position(each.name) or 0) for each in columns)
        demand = Demand(values, tuple(each.type for each in columns), tuple(range(len(columns))))
        return self._router.routes(self._root, demand)


def _not_constant(node: exp.Expr) -> exp.Expr:
    """DuckDB gives some functions of a constant NULL another type than it gives them of a column."""
    return (
        exp.select(node.copy()).subquery() if isinstance(node, exp.Cast) and isinstance(node.this, exp.Null) else node
    )


def _why_none(root: Rowset, dialect: str) -> str:
    if isinstance(root, Opaque):
        return f"{root.why} hides which rows reach which key"
    if not root.node.args.get("group") and (
        total := next((n for n in own_nodes(root.node) if isinstance(n, exp.AggFunc)), None)
    ):
        return f"{total.sql(dialect, comments=False)[:_SHOWN]} takes in all rows"
    return "no output is a row's own value in a type that compares exactly"


def _routed(found: Found) -> set[int]:
    lost = {each.occurrence for each in found if isinstance(each, Unrouted) or each.is_constant}
    return {each.occurrence for each in found} - lost


def _keyable(column: Column) -> Column:
    """To the proof, a UUID is a number of a scale of its own: exact, and like no other type."""
    return (
        replace(column, type=DataType(Kind.DECIMAL, column.type.native, scale=-1)) if is_uuid(column.type) else column
    )


def _why(found: Unrouted, inputs: Sequence[str], dialect: str) -> str:
    if found.node is None:
        return found.why

    def named(match: re.Match[str]) -> str:
        name = inputs[int(match[1])]
        return name if match[2] in (None, name.rpartition(".")[2]) else f"{name} AS {match[2]}"

    sql = _OCCURRENCE.sub(named, found.node.sql(dialect, comments=False)).strip().removeprefix(", ")
    return found.why.format(sql if len(sql) <= _SHOWN else sql[: _SHOWN - 1] + "…")
