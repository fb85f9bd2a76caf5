"""Counts and sums from a change alone: the old groups, plus the rows that came, less those that went."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from math import prod

from strata_adapters.analysis.grain import Sums
from strata_adapters.changes.row_changes import RowChange
from strata_adapters.dialect import listed_columns
from strata_adapters.execution.key_sets import KeyWork
from strata_adapters.tables import Column
from strata_adapters.warehouse import Warehouse


def delta_terms(
    count: int, table_of: Callable[[int], str], changes: Mapping[int, RowChange]
) -> Iterator[tuple[int, list[str]]]:
    """Tables for the occurrences, each choice with a sign. The results over them add up to the result's change.

    The occurrences change one after the other. Those still to change have their old rows: the present ones, and those
    that went, less those that came.
    """
    order = sorted(changes)
    for step, changing in enumerate(order):
        choices = [[] if at == changing else [(1, table_of(at))] for at in range(count)]
        choices[changing] = [(weight, changes[changing].of_weight(weight)) for weight in (1, -1)]
        for later in order[step + 1 :]:
            came, went, listed = changes[later].of_weight(1), changes[later].of_weight(-1), changes[later].listed
            both = " UNION ALL ".join(f"SELECT {listed} FROM {each} AS strata_o" for each in (table_of(later), went))
            choices[later] = [(1, f"({both})"), (-1, came)]
        for chosen in product(*choices):
            yield prod(sign for sign, _ in chosen), [table for _, table in chosen]


def summed(
    warehouse: Warehouse, work: KeyWork, sums: Sums, columns: Sequence[Column], parts: Sequence[tuple[int, str]]
) -> str | None:
    """A table of the new groups. `parts` are tables of the old groups and of the change, each with its sign.

    None where the numbers leave open whether a group still has rows, or a sum any values that are not NULL.
    """
    dialect, quote = warehouse.dialect, warehouse.dialect.quote
    keys, totals = list(map(quote, sums.keys)), [each for each in columns if each.name not in sums.keys]
    values = [
        f"{dialect.cast(f'SUM(CASE WHEN strata_went = 1 THEN -{name} ELSE {name} END)', each.type)} AS {name}"
        for each, name in ((each, quote(each.name)) for each in totals)
    ]
    taken = [f"COUNT(CASE WHEN strata_went = 1 THEN {quote(c.name)} END) AS strata_t{n}" for n, c in enumerate(totals)]
    names = listed_columns(dialect, columns)
    sides = (f"SELECT {names}, {int(sign < 0)} AS strata_went FROM {part} AS strata_s" for sign, part in parts)
    table, _ = work.kept(
        f"SELECT {', '.join([*keys, *values, *taken, 'MAX(strata_went) AS strata_lost'])}"
        f" FROM ({' UNION ALL '.join(sides)}) AS strata_q{' GROUP BY ' if keys else ''}{', '.join(keys)}"
    )
    remains = f"{quote(sums.row_count)} > 0" if sums.row_count and keys else "1 = 1"
    doubts = [f"({quote(c.name)} = 0 AND strata_t{n} > 0)" for n, c in enumerate(totals) if c.name not in sums.counts]
    if keys and not sums.row_count:
        doubts.append(f"(strata_lost = 1 AND {' AND '.join(f'COALESCE({quote(c.name)}, 0) = 0' for c in totals)})")
    if doubts and warehouse.execute(
        f"SELECT 1 AS one FROM {table} WHERE {remains} AND ({' OR '.join(doubts)}) LIMIT 1"
    ):
        return None
    return f"(SELECT {names} FROM {table} WHERE {remains})"
