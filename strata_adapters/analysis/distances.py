"""Distances in time: how many days apart two keys can be, given how far apart the instants behind them are."""

from __future__ import annotations

import re
from dataclasses import dataclass
from math import ceil, floor, isinf

from sqlglot import exp

from strata_adapters.analysis.edges import Reach
from strata_adapters.analysis.row_expressions import TypeOf, determines, truncation
from strata_adapters.tables import TEMPORAL, Kind

#: The fewest and the most days in each unit.
_DAYS: dict[str, tuple[float, float]] = {
    **{unit: (1 / per_day,) * 2 for unit, per_day in (("second", 86400), ("minute", 1440), ("hour", 24), ("day", 1))},
    "week": (7, 7),
    "month": (28, 31),
    "quarter": (89, 92),
    "year": (365, 366),
}
_NUMBER = re.compile(r"-?[0-9]{1,7}")


@dataclass(frozen=True)
class Shifted:
    """An instant or a date, plus between `least` and `most` days."""

    base: exp.Expr
    least: float = 0
    most: float = 0


def kind_of(expression: exp.Expr, type_of: TypeOf) -> Kind | None:
    found = type_of(expression)
    return found.kind if found else None


def whole_number(node: exp.Expr) -> int | None:
    node = node.unnest()
    if isinstance(node, exp.Neg):
        inner = whole_number(node.this)
        return None if inner is None else -inner
    return int(node.name) if isinstance(node, exp.Literal) and _NUMBER.fullmatch(node.name) else None


def span_of(node: exp.Expr, unit: str | None) -> tuple[float, float] | None:
    """The fewest and the most days in a constant interval. A bare number counts `unit`s, if there is a unit."""
    node = node.unnest()
    if isinstance(node, exp.Interval):
        node, unit = node.this, node.text("unit")
    count, days = whole_number(node), _DAYS.get((unit or "").lower().removesuffix("s"))
    if count is None or days is None:
        return None
    # Rounded, since 24 times a twenty-fourth must be one day and no more.
    least, most = sorted(round(count * each, 9) for each in days)
    return least, most


def shifted(node: exp.Expr, type_of: TypeOf) -> Shifted:
    """A resolved expression as a base and a constant shift; with no shift if it is anything else."""
    if isinstance(node, exp.Cast) and node.to.is_type("date"):
        inner = shifted(node.this, type_of)
        whole_days = kind_of(inner.base, type_of) is Kind.DATE and inner.least % 1 == inner.most % 1 == 0
        return inner if whole_days else Shifted(node)
    if not isinstance(node, exp.Add | exp.Sub | exp.DateAdd | exp.DateSub | exp.TsOrDsAdd):
        return Shifted(node)
    moved, by = node.this, node.expression
    if isinstance(node, exp.Add) and span_of(moved, "day"):
        moved, by = by, moved
    kind = kind_of(moved, type_of)
    is_date, is_operator = kind is Kind.DATE, isinstance(node, exp.Add | exp.Sub)
    span = span_of(by, node.text("unit") or ("day" if is_date else None))
    # Engines differ on whether their functions keep the time of day.
    if span is None or kind not in TEMPORAL or not (is_operator or (is_date and span[0] % 1 == 0)):
        return Shifted(node)
    least, most = (-span[1], -span[0]) if isinstance(node, exp.Sub | exp.DateSub) else span
    inner = shifted(moved, type_of)
    return Shifted(inner.base, inner.least + least, inner.most + most)


def key_unit(key: exp.Expr, instant: exp.Expr, type_of: TypeOf) -> str | None:
    """The unit to which the key truncates this instant, if it does. A date is its own day."""
    if kind_of(key, type_of) not in (Kind.DATE, Kind.TIMESTAMP) or kind_of(instant, type_of) not in TEMPORAL:
        return None
    if key == instant and kind_of(key, type_of) is Kind.DATE:
        return "day"
    coarse, fine = truncation(key), truncation(instant)
    if coarse is None or _DAYS[coarse[1]][0] < 1:
        return None
    follows = coarse[0] == instant or (fine and fine[0] == coarse[0] and determines(fine[1], coarse[1]))
    return coarse[1] if follows else None


def reach_of(key: exp.Expr, unit: str, least: float, most: float, *, zoned: bool, type_of: TypeOf) -> Reach:
    """The reach of a key, where instants lie `least` to `most` days from those of the partition."""
    low = least if isinf(least) else floor(least) - (zoned and least != 0)  # a zone's day may have 23 hours, or 25
    high = most if isinf(most) else ceil(most) + (zoned and most != 0)
    if spare := _DAYS[unit][1] - 1:
        low, high = low - spare if low < 0 else 0, high + spare if high > 0 else 0
    own = truncation(key)
    return Reach(low, high, sparse=kind_of(key, type_of) is not Kind.DATE or bool(own and own[1] != "day"))
