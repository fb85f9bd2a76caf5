"""Finds which of a dialect's patterns a piece of SQL has the shape of."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from sqlglot import exp
from sqlglot.errors import SqlglotError

from strata_adapters.analysis.exact.engines.engine import HOLE, OVER, Engine
from strata_adapters.analysis.exact.entries import ENTRIES
from strata_adapters.analysis.exact.syntax import given, read_tree

_PREFIX = "strata_hole_"
_MANY = "many_"
_ESCAPE = f"{_PREFIX}escape"
# What sqlglot notes of the dialect on a node.
_NOTES = frozenset({"typed", "safe"})

#: The arguments in each hole.
Filling = dict[str, list[exp.Expr]]


@dataclass(frozen=True)
class Reading:
    """SQL of this shape means the entry `meaning`, or else that expression over entries."""

    pattern: str
    shape: exp.Expr
    meaning: str
    is_entry: bool


def readings_of(node: exp.Expr, engine: Engine) -> Iterator[tuple[Reading, Filling]]:
    """Those whose shape the node has, the most specific first."""
    for reading in _by_head(engine).get(_head(node), ()):
        filling: Filling = {}
        if _matches(reading.shape, node, filling, engine):
            yield reading, filling


@cache
def shape_of(pattern: str, dialect: str) -> exp.Expr:
    marked = HOLE.sub(lambda hole: _PREFIX + hole[1].replace("*", _MANY), pattern.replace(OVER, ""))
    # The parser takes only a string after ESCAPE.
    select = read_tree("SELECT " + marked.replace(_ESCAPE, f"'{_ESCAPE}'"), dialect)
    for escape in select.find_all(exp.Escape):
        if escape.expression.name == _ESCAPE:
            escape.set("expression", exp.column(_ESCAPE))
    shape: exp.Expr = select.expressions[0].pop().unnest()
    return shape


def hole_at(node: exp.Expr) -> str | None:
    is_hole = isinstance(node, exp.Column) and node.name.startswith(_PREFIX)
    return node.name.removeprefix(_PREFIX).removeprefix(_MANY) if is_hole else None


def readings(engine: Engine) -> list[Reading]:
    """A spelling can be read backwards, since it means the same as its entry."""
    own = [Reading(p, shape_of(p, engine.dialect), meaning, False) for p, meaning in engine.readings.items()]
    backwards = []
    for entry, kind in ENTRIES.items():
        # The warehouse's type for a midnight may be another than DuckDB's.
        if entry in engine.spellings and (kind != "midnight" or engine.is_reference):
            with suppress(SqlglotError):
                pattern = entry if engine.is_reference else engine.spellings[entry]
                shape = shape_of(pattern, engine.dialect)
                if {hole_at(node) for node in shape.walk()} - {None} == {n.lstrip("*") for n in HOLE.findall(entry)}:
                    backwards.append(Reading(pattern, shape, entry, True))
    ordered = sorted(backwards + own if engine.is_reference else own + backwards, key=_vagueness)
    return [reading for reading in ordered if not hole_at(reading.shape)]


@cache
def _by_head(engine: Engine) -> dict[str, list[Reading]]:
    found: dict[str, list[Reading]] = {}
    for reading in readings(engine):
        found.setdefault(_head(reading.shape), []).append(reading)
    return found


def _vagueness(reading: Reading) -> int:
    nodes = reading.shape.walk(prune=lambda node: bool(hole_at(node)))
    return -sum(not hole_at(node) for node in nodes)


def _head(node: exp.Expr) -> str:
    return node.name.lower() if isinstance(node, exp.Anonymous) else type(node).__name__


def _matches(shape: object, node: object, filling: Filling, engine: Engine) -> bool:
    if isinstance(shape, list) and isinstance(node, list):
        return _all_match(shape, node, filling, engine)
    if not isinstance(shape, exp.Expr) or not isinstance(node, exp.Expr):
        return isinstance(shape, str | bool) and str(shape).lower() == str(node).lower()
    return _is_like(shape.unnest(), node, filling, engine)


def _is_like(shape: exp.Expr, node: exp.Expr, filling: Filling, engine: Engine) -> bool:
    if hole := hole_at(shape):
        return filling.setdefault(hole, [node]) == [node]
    while isinstance(node, exp.Paren):
        node = node.this
    if word := _word(shape, True):
        return word == _word(node, "bare units" in engine.traits)
    if isinstance(shape, exp.Literal):
        return shape == node
    parts = given(shape) - _NOTES
    return (
        type(shape) is type(node)
        and parts == given(node) - _NOTES
        and all(
            _matches(shape.args[part], node.args[part], filling, engine) for part in shape.arg_types if part in parts
        )
    )


def _all_match(shapes: list[exp.Expr], nodes: list[exp.Expr], filling: Filling, engine: Engine) -> bool:
    last = shapes[-1]
    if isinstance(last, exp.Ordered) and hole_at(last.this) == "order":
        filling["order"] = [nodes[0].parent or nodes[0]]
        return True
    if (hole := hole_at(last)) and _MANY in last.name and len(nodes) >= len(shapes):
        filling[hole] = nodes[len(shapes) - 1 :]
        shapes, nodes = shapes[:-1], nodes[: len(shapes) - 1]
    pairs = zip(shapes, nodes, strict=False)
    return len(shapes) == len(nodes) and all(_matches(shape, node, filling, engine) for shape, node in pairs)


def _word(node: exp.Expr, takes_bare: bool) -> str | None:
    """The name of a unit, or an option."""
    is_word = (
        isinstance(node, exp.Var) or node.is_string or (takes_bare and isinstance(node, exp.Column) and not node.table)
    )
    return node.name.lower() if is_word and re.fullmatch("[A-Za-z]+", node.name) else None
