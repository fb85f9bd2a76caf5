"""Carries a key across the joins of one SELECT, to each FROM item on which a filter by that key is safe."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import eq, gt

from sqlglot import exp

from strata_adapters.analysis.bands import banded_key
from strata_adapters.analysis.edges import Reach
from strata_adapters.analysis.relations import Join, Selection
from strata_adapters.analysis.row_expressions import TypeOf, items_in, rebuild, rewrite

Pairs = Sequence[tuple[exp.Expr, exp.Expr]]


@dataclass(frozen=True)
class Carried:
    """The key over some FROM items' own cells, and how far that can be from the key of the joined row."""

    key: exp.Expr
    reach: Reach = Reach()


@dataclass(frozen=True)
class Lost:
    """The key did not get across the join that adds item `join`. `kept` is what its other side has of it."""

    join: int
    kept: Carried | None


def keys_by_item(
    selection: Selection, key: exp.Expr, type_of: TypeOf, count: int | None = None
) -> list[Carried | Lost]:
    """For each FROM item, or each of the first `count`, what becomes of the key.

    In `a left join b on a.ds = b.ds`, the key `a.ds` reaches both; the key `b.ds` reaches neither, since a row of `a`
    moves to the NULL partition when its match disappears.
    """
    count = len(selection.items) if count is None else count
    pairs = [matched_pairs(selection, number, type_of) for number in range(1, count)]
    found: list[Carried | Lost] = []
    carried = Carried(key)
    for number in range(count - 1, 0, -1):
        implied = _with_implied(pairs[number - 1], selection.joins[: number - 1], pairs)
        sides = _split(carried.key, number, selection.joins[number - 1].side, implied, type_of)
        left, right = (None if side is None else Carried(side, carried.reach) for side in sides)
        if left and not right:
            right = _banded(selection, number, left, partial(eq, number), type_of)
        elif right and not left:
            left = _banded(selection, number, right, partial(gt, number), type_of)
        found.insert(0, right or Lost(number, left))
        if left is None:
            return [Lost(number, right)] * number + found
        carried = left
    return [carried, *found] if count else []


def matched_pairs(selection: Selection, number: int, type_of: TypeOf) -> Pairs:
    """The equalities between earlier items and item `number`, in types where equal means identical."""
    equalities = [*selection.joins[number - 1].equalities, *selection.equalities(_joining_where(selection, number))]
    pairs = []
    for left, right in (pair for one, other in equalities for pair in ((one, other), (other, one))):
        if items_in(right) == {number} and items_in(left) and max(items_in(left)) < number:
            left_type, right_type = type_of(left), type_of(right)
            if left_type and right_type and left_type.is_exact and left_type.is_like(right_type):
                pairs.append((left, right))
    return pairs


def _joining_where(selection: Selection, number: int) -> exp.Expr | None:
    """The WHERE clause, if it is as good as part of this join's ON."""
    inner = not selection.joins[number - 1].side and not any(j.side in ("RIGHT", "FULL") for j in selection.joins)
    return selection.node.args.get("where") if inner else None


def _banded(
    selection: Selection, number: int, known: Carried, is_other: Callable[[int], bool], type_of: TypeOf
) -> Carried | None:
    conditions = [*selection.joins[number - 1].conditions, *selection.conditions(_joining_where(selection, number))]
    found = banded_key(known.key, conditions, is_other, type_of)
    return Carried(found[0], known.reach + found[1]) if found else None


def _with_implied(own: Pairs, earlier: Sequence[Join], pairs: Sequence[Pairs]) -> Pairs:
    """With `a.ds = b.ds` from an earlier join, `b.ds = c.ds` also gives `a.ds = c.ds`."""
    only_inner = not any(join.side for join in earlier)
    # A value that matches is not NULL. So, if it is a plain column, its row is no padding, and did match earlier.
    follows = [
        (value, other)
        for join, matched in zip(earlier, pairs, strict=False)
        for left, right in matched
        for value, other, sides in ((right, left, ("", "LEFT")), (left, right, ("", "RIGHT")))
        if join.side in sides and (only_inner or isinstance(value, exp.Column))
    ]
    implied = list(own)
    for left, right in implied:
        implied += [(other, right) for value, other in follows if value == left and (other, right) not in implied]
    return implied


def _split(key: exp.Expr, number: int, side: str, pairs: Pairs, type_of: TypeOf) -> tuple[exp.Expr | None, ...]:
    """The key over the items before `number`, and over item `number`."""
    flipped = [(right, left) for left, right in pairs]
    as_left, as_right = _without_coalesce(key, pairs), _without_coalesce(key, flipped)
    only_left, only_right = number not in items_in(as_left), items_in(as_right) <= {number}
    if side == "FULL":
        return (as_left, as_right) if only_left and only_right else (None, None)
    if (side == "LEFT" and not only_left) or (side == "RIGHT" and not only_right):
        return None, None
    kept = as_right if side == "RIGHT" else as_left
    return (
        kept if number not in items_in(kept) else rewrite(kept, flipped, type_of, lambda item: item < number),
        kept if items_in(kept) <= {number} else rewrite(kept, pairs, type_of, lambda item: item == number),
    )


def _without_coalesce(key: exp.Expr, pairs: Pairs) -> exp.Expr:
    """`coalesce(a.ds, b.ds)`, joined on those two, is `a.ds` in every row that has a side `a`."""

    def swap(node: exp.Expr) -> exp.Expr | None:
        if isinstance(node, exp.Coalesce) and all(isinstance(n, _NULL_WHEN_PADDED) for n in node.walk()):
            for kept, other in pairs:
                if [node.this, *node.expressions] in ([kept, other], [other, kept]):
                    return kept
        return node if isinstance(node, exp.Column) else None

    return rebuild(key, swap) or key


_NULL_WHEN_PADDED = (exp.Coalesce, exp.Column, exp.Identifier)
