"""Which partitions can see which days of an input, across a ranged edge."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection
from datetime import date

from strata_adapters.analysis.edges import Reach
from strata_adapters.partitioning import Slice, fixed_positions

_MOST_DAYS_LISTED = 400


def listed_in_reach(changed: Collection[Slice], position: int, reach: Reach) -> frozenset[Slice] | None:
    """Every slice that can see one of these, whether or not it has rows. None if they cannot be listed."""
    if reach.sparse or reach.high - reach.low > _MOST_DAYS_LISTED:
        return None
    found: set[Slice] = set()
    for part in changed:
        day = _day(part[position])
        if day is None or not 1 <= day - reach.high <= day - reach.low <= date.max.toordinal():
            # NULL sees only NULL. A date that Python cannot hold might be seen by any.
            found.add((*part[:position], None if part[position] is None else ..., *part[position + 1 :]))
            continue
        for seeing in range(int(day - reach.high), int(day - reach.low) + 1):
            found.add((*part[:position], date.fromordinal(seeing).isoformat(), *part[position + 1 :]))
    return frozenset(found)


def seeing(partitions: Collection[Slice], inputs: Collection[Slice], position: int, reach: Reach) -> frozenset[Slice]:
    """Those partitions that can see one of these slices of the input."""
    return _near(partitions, inputs, position, reach)


def seen(inputs: Collection[Slice], partitions: Collection[Slice], position: int, reach: Reach) -> frozenset[Slice]:
    """Those slices of the input that one of these partitions can see."""
    return _near(inputs, partitions, position, Reach(-reach.high, -reach.low))


def _near(slices: Collection[Slice], others: Collection[Slice], position: int, reach: Reach) -> frozenset[Slice]:
    """Those slices from which one of the others lies within reach, and agrees on the keys that all of them fix."""
    shapes = [set(shape) for shape in {fixed_positions(part) for part in (*slices, *others)}]
    shared = sorted(set.intersection(*shapes) - {position}) if shapes else []
    days: dict[Slice, list[int]] = defaultdict(list)
    undated: dict[Slice, set[object]] = defaultdict(set)
    for other in others:
        group = tuple(other[at] for at in shared)
        if (day := _day(other[position])) is None:
            undated[group].add(other[position])
        else:
            days[group].append(day)
    for each in days.values():
        each.sort()

    def is_near(part: Slice) -> bool:
        group, value, day = tuple(part[at] for at in shared), part[position], _day(part[position])
        own, odd = days.get(group, []), undated.get(group, set())
        # A frame with no end holds the NULLs, or is theirs, depending on where they sort.
        if odd - {None} or (odd and (value is None or reach.is_endless)):
            return True
        if day is None:
            return bool(own or odd) and (value is not None or reach.is_endless)
        first = bisect_left(own, day + reach.low)
        return first < len(own) and own[first] <= day + reach.high

    return frozenset(filter(is_near, slices))


def _day(value: object) -> int | None:
    try:
        return date.fromisoformat(value[:10]).toordinal() if isinstance(value, str) and "BC" not in value else None
    except ValueError:
        return None
