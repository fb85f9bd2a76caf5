"""Reads one construct as an entry, given its translated arguments, and spells that entry for the warehouse."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from sqlglot import exp

from strata_adapters.analysis.exact.constants import CONSTANTS, read_constant, write_constant
from strata_adapters.analysis.exact.engines.duckdb import DUCKDB
from strata_adapters.analysis.exact.engines.engine import HOLE, OVER, Engine
from strata_adapters.analysis.exact.entries import AGGREGATES, ENTRIES, WINDOWS
from strata_adapters.analysis.exact.patterns import Reading, hole_at, readings_of, shape_of
from strata_adapters.analysis.exact.values import HOLES, PENDING, TIMES, UNIFIED, Value, made_of, widest
from strata_adapters.dialect import Dialect

#: The translated arguments in each hole.
Arguments = dict[str, list[Value]]

_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d(?P<clock>[ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(?P<offset>Z|[+-]\d\d(:\d\d)?)?)?")
_TYPE_OF = {"date": "date", "midnight": "timestamp", "ts": "timestamp", "tz": "timestamptz"}
_CALL = re.compile(r"\w*\(\)|CASE .* END", re.DOTALL)
_MOST_DIGITS = 38
# A spelling may repeat an argument, so nested ones grow fast.
_LONGEST = 2_000_000


@dataclass(frozen=True)
class Over:
    """The window and the FILTER that go with an aggregate."""

    window: str = ""
    only: Value | None = None


@dataclass(frozen=True)
class Speller:
    target: Engine
    dialect: Dialect

    def construct(
        self, node: exp.Expr, engine: Engine, value_of: Callable[[exp.Expr], Value], over: Over
    ) -> Value | None:
        """`node` is in the engine's dialect, and `value_of` translates its arguments. None if it is not listed."""
        for reading, filling in readings_of(node, engine):
            arguments = self._fitted({hole: list(map(value_of, nodes)) for hole, nodes in filling.items()}, engine)
            if arguments is not None and (value := self.meant(reading, arguments, over)):
                is_sure = value.kind in ("bool", "text") or reading.meaning.startswith("cast(")
                is_guess = any(each.kind == PENDING for values in arguments.values() for each in values)
                return replace(value, kind=PENDING) if is_guess and not is_sure else value
        return None

    def literal(self, node: exp.Literal, engine: Engine) -> Value:
        text = node.name
        if node.is_string:
            return Value(self.dialect.literal(text), "text", constant=text)
        if text.lstrip("-").isdecimal() and abs(int(text)) < 2**63:
            return Value(str(int(text)), "int" if abs(int(text)) < 2**31 else "bigint", text[0] != "-", str(int(text)))
        is_float = "float exponents" if "e" in text.lower() else "float fractions"
        number = Decimal(text)
        if is_float in engine.traits or max(abs(number.adjusted()), len(number.as_tuple().digits)) >= _MOST_DIGITS:
            as_text = Value(self.dialect.literal(text), "text")
            return replace(self.cast(as_text, "double") or as_text, constant=text if "e" not in text.lower() else None)
        text = format(number, "f")
        return Value(self.target.decimal_constant.format(text), "dec", text[0] != "-", text)

    def cast(self, value: Value, to: str) -> Value | None:
        return self.expression(f"cast($value as {to})", {"value": [value]}, Over())

    def unified(self, values: Sequence[Value]) -> list[Value] | None:
        """The values, with the casts that bring them to one kind. A string in ISO form can stand for a time."""
        times = [value.kind for value in values if value.kind in TIMES]
        if times:
            values = [self._as_time(value, str(widest(times))) for value in values]
        kind = widest(value.kind for value in values)
        if kind not in ("ts", "tz"):
            return list(values) if kind else None
        cast = [value if value.kind in (kind, "null") else self.cast(value, _TYPE_OF[kind]) for value in values]
        return [value for value in cast if value] if all(cast) else None

    def settled(self, value: Value) -> Value:
        """The value in the type that a column of it must have."""
        if value.kind != "midnight":
            return value
        return (
            replace(value, kind="ts")
            if "timestamp midnights" in self.target.traits
            else self.cast(value, "timestamp") or value
        )

    def expression(self, meaning: str, arguments: Arguments, over: Over) -> Value | None:
        """An expression over entries, in DuckDB's dialect. It may end in `-> kind`."""
        pattern, _, kind = meaning.partition(" -> ")
        root = exp.Paren(this=shape_of(pattern, DUCKDB.dialect).copy())
        known: dict[int, Value] = {}
        for node in [each for each in root.walk() if hole_at(each)]:
            values = arguments[str(hole_at(node))]
            nodes = [
                exp.Literal.string(v.constant)
                if v.kind == "text" and v.constant is not None
                else exp.Placeholder(this=v.sql)
                for v in values
            ]
            known |= {id(each): value for each, value in zip(nodes, values, strict=True)}
            node.replace(nodes if len(nodes) > 1 else nodes[0])

        def value_of(node: exp.Expr) -> Value:
            node = (node.expressions[0].this if isinstance(node, exp.Order) else node).unnest()
            if id(node) not in known:
                value = (
                    self.literal(node, DUCKDB)
                    if isinstance(node, exp.Literal)
                    else self.construct(node, DUCKDB, value_of, over)
                )
                if value is None:
                    raise _NoSpelling
                known[id(node)] = value
            return known[id(node)]

        try:
            value = value_of(root)
        except _NoSpelling:
            return None
        return replace(value, kind=kind) if kind else value

    def _as_time(self, value: Value, kind: str) -> Value:
        found = _ISO_TIME.fullmatch(value.constant or "") if value.kind == "text" else None
        # Engines differ on whether the time of day, or the offset, is dropped.
        if not found or (found["clock"] and kind == "date") or (found["offset"] and kind != "tz"):
            return value
        return self.cast(value, _TYPE_OF[kind] if found["clock"] or kind != "midnight" else "date") or value

    def _fitted(self, arguments: Arguments, engine: Engine) -> Arguments | None:
        """The arguments as the holes take them; None if one does not fit."""
        if "shown" in arguments and all(value.kind in ("text", "null", PENDING) for value in arguments["shown"]):
            return None  # with nothing to cast, the reading would mean itself
        shared = [hole for hole in arguments if _sort(hole) in UNIFIED]
        unified = self.unified([value for hole in shared for value in arguments[hole]])
        if unified is None:
            return None
        remaining = iter(unified)
        arguments = arguments | {hole: [next(remaining) for _ in arguments[hole]] for hole in shared}
        fitted = {
            hole: [self._fit(_sort(hole), value, engine) for value in values] for hole, values in arguments.items()
        }
        return (
            {hole: list(filter(None, values)) for hole, values in fitted.items()}
            if all(map(all, fitted.values()))
            else None
        )

    def _fit(self, hole: str, value: Value, engine: Engine) -> Value | None:
        if hole in CONSTANTS:
            text = read_constant(hole, value, engine.formats, engine.is_reference)
            return None if text is None else replace(value, constant=text)
        if value.kind in (*HOLES[hole], "null", PENDING):
            return value
        if hole == "shown":
            return self.cast(value, "varchar")
        if hole == "ts" and (value.kind == "midnight" or (value.kind == "date" and engine.is_reference)):
            return self.settled(value) if value.kind == "midnight" else self.cast(value, "timestamp")
        return None

    def meant(self, reading: Reading, arguments: Arguments, over: Over) -> Value | None:
        """The reading's meaning, over arguments that fit it."""
        if not reading.is_entry:
            return self.expression(reading.meaning, arguments, over)
        entry = reading.meaning
        if entry in AGGREGATES and over.only:
            if not arguments:
                entry, arguments = "count($value)", {"value": [Value("1", "int")]}
            first = HOLE.findall(entry)[0]
            [value] = arguments[first]
            arguments |= {
                first: [made_of([value, over.only], f"CASE WHEN {over.only.sql} THEN {value.sql} END", value.kind)]
            }
        spelling = self.target.spellings.get(entry)
        written = {hole: [self._written(_sort(hole), value) for value in values] for hole, values in arguments.items()}
        if spelling is None or not all(map(all, written.values())):
            return None
        values = {hole: list(filter(None, each)) for hole, each in written.items()}
        parts, result = [value for each in values.values() for value in each], ENTRIES[entry]
        if result == "common":
            result = (
                widest(v.kind for hole, each in values.items() for v in each if _sort(hole) not in CONSTANTS) or "other"
            )
        kind = values[result[1:]][0].kind if result.startswith("$") else result
        if entry.startswith("nullif") and kind in HOLES["number"]:
            kind = _kept_by_nullif(parts)
        if HOLE.fullmatch(spelling):
            return replace(parts[0], kind=kind, constant=None)
        is_grouping = entry in AGGREGATES or entry in WINDOWS
        value = made_of(
            parts,
            _filled(spelling + OVER * (is_grouping and OVER not in spelling), values, over.window),
            kind,
            is_atom=_is_atom(spelling),
        )
        if is_grouping:
            return replace(value, aggregates=value.aggregates or not over.window, reads_rows=True)
        return value

    def _written(self, hole: str, value: Value) -> Value | None:
        if hole not in CONSTANTS or value.kind != "text" or self.target.is_reference:
            return (
                replace(value, sql=self.dialect.literal(str(value.constant)))
                if hole in CONSTANTS and value.kind == "text"
                else value
            )
        text = write_constant(hole, str(value.constant), self.target.formats, self.target.regex_end)
        return None if text is None else replace(value, sql=self.dialect.literal(text))


class _NoSpelling(Exception):
    pass


def _kept_by_nullif(values: Sequence[Value]) -> str:
    """Some engines give it the wider of the two types, and some the first. Only a whole number tells them apart."""
    first, wider = values[0].kind, widest(value.kind for value in values) or "other"
    families = [HOLES["integer"], HOLES["dec"], HOLES["float"]]
    return wider if wider == PENDING or any(first in each and wider in each for each in families) else "other"


def _sort(hole: str) -> str:
    return hole.rstrip("23")


def _filled(spelling: str, arguments: Arguments, window: str) -> str:
    def argument(hole: re.Match[str]) -> str:
        if hole[0] == OVER:
            return window
        before, after = spelling[: hole.start()], spelling[hole.end() :]
        is_apart = before.endswith("'") or (
            before.endswith(("(", ", ", "ORDER BY ")) and after.startswith((")", ",", " AS "))
        )
        return ", ".join(value.sql if is_apart else value.operand for value in arguments[hole[1].lstrip("*")])

    sql = HOLE.sub(argument, spelling)
    if len(sql) > _LONGEST:
        raise RecursionError
    return sql


def _is_atom(spelling: str) -> bool:
    outline, count = spelling.replace(OVER, ""), 1
    while count:
        outline, count = re.subn(r"\([^()]*\)", "\0", outline)
    outline = outline.replace("\0", "()")
    return bool(_CALL.fullmatch(outline)) and outline.count(" END") <= 1
