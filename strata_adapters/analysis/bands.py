"""Join conditions that keep one side's date within some days of the other's."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from math import inf

from sqlglot import exp

from strata_adapters.analysis.distances import Shifted, key_unit, kind_of, reach_of, shifted, whole_number
from strata_adapters.analysis.edges import Reach
from strata_adapters.analysis.row_expressions import TypeOf, items_in, rebuild
from strata_adapters.tables import TEMPORAL, Kind

#: The first is no later than the second; and, if the flag is set, earlier.
Order = tuple[Shifted, Shifted, bool]


def banded_key(
    key: exp.Expr, conditions: Iterable[exp.Expr], is_other: Callable[[int], bool], type_of: TypeOf
) -> tuple[exp.Expr, Reach] | None:
    """A key over the other side's FROM items, and how far from `key` it can be in rows that meet the conditions."""
    bounds: dict[tuple[exp.Expr, exp.Expr], list[float]] = {}
    for early, late, strictly in (order for condition in conditions for order in _orders(condition, type_of)):
        kinds = {kind_of(side.base, type_of) for side in (early, late)}
        # early.base - late.base is at most this many days
        gap = late.most - early.least
        gap -= strictly and kinds == {Kind.DATE} and gap % 1 == 0
        for own, other, end, days in ((late.base, early.base, 1, gap), (early.base, late.base, 0, -gap)):
            on_other_side = items_in(other) and all(map(is_other, items_in(other)))
            if kinds <= TEMPORAL and on_other_side and key_unit(key, own, type_of):
                found = bounds.setdefault((own, other), [-inf, inf])
                found[end] = min(found[1], days) if end else max(found[0], days)
    for (own, other), (least, most) in sorted(bounds.items(), key=lambda each: each[1][1] - each[1][0]):
        unit = key_unit(key, own, type_of)
        assert unit is not None
        if (
            least <= most
            and (theirs := _same_key(key, unit, own, other, type_of))
            and all(map(is_other, items_in(theirs)))
        ):
            zoned = Kind.TIMESTAMPTZ in (kind_of(own, type_of), kind_of(other, type_of))
            return theirs, reach_of(key, unit, least, most, zoned=zoned, type_of=type_of)
    return None


def _same_key(key: exp.Expr, unit: str, own: exp.Expr, other: exp.Expr, type_of: TypeOf) -> exp.Expr | None:
    """The key as it would be made from the other instant."""
    if unit == "day" and kind_of(key, type_of) is Kind.DATE:
        return other if kind_of(other, type_of) is Kind.DATE else exp.cast(other, "date")
    if kind_of(own, type_of) is not kind_of(other, type_of):
        return None
    return rebuild(key, lambda node: other if node == own else None)


def _orders(condition: exp.Expr, type_of: TypeOf) -> Iterator[Order]:
    pairs: list[tuple[exp.Expr, exp.Expr]] = []
    if isinstance(condition, exp.Between) and not condition.args.get("symmetric"):
        pairs = [(condition.args["low"], condition.this), (condition.this, condition.args["high"])]
    if isinstance(condition, exp.LT | exp.LTE | exp.EQ):
        pairs.append((condition.left, condition.right))
    if isinstance(condition, exp.GT | exp.GTE | exp.EQ):
        pairs.append((condition.right, condition.left))
    strictly = isinstance(condition, exp.LT | exp.GT)
    for small, large in pairs:
        if (days := whole_number(large)) is not None and (dates := _subtracted(small, type_of)):
            yield dates[0], _moved(dates[1], days), strictly
        elif (days := whole_number(small)) is not None and (dates := _subtracted(large, type_of)):
            yield _moved(dates[1], days), dates[0], strictly
        else:
            yield shifted(small, type_of), shifted(large, type_of), strictly


def _subtracted(node: exp.Expr, type_of: TypeOf) -> tuple[Shifted, Shifted] | None:
    """For the number of days from one date to another: the later and the earlier."""
    if isinstance(node, exp.Sub) or (isinstance(node, exp.DateDiff) and node.text("unit").lower() in ("day", "")):
        dates = (node.this, node.expression)
        if all(kind_of(each, type_of) is Kind.DATE for each in dates):
            return shifted(dates[0], type_of), shifted(dates[1], type_of)
    return None


def _moved(date: Shifted, days: int) -> Shifted:
    return Shifted(date.base, date.least + days, date.most + days)
