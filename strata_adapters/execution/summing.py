"""Counts and sums from a change alone: the old groups, plus the rows that came, less those that went."""

from __future__ import annotations

from collections.abc import Sequence

from strata_adapters.analysis.grain import Sums
from strata_adapters.dialect import listed_columns
from strata_adapters.execution.key_sets import KeyWork
from strata_adapters.tables import Column
from strata_adapters.warehouse import Warehouse


def summed(
    warehouse: Warehouse, work: KeyWork, sums: Sums, columns: Sequence[Column], old: str, came: str, went: str
) -> str | None:
    """A table of the new groups. `came` and `went` hold the model's SQL over those rows.

    None where the numbers leave open whether a group still has rows, or a sum any values that are not NULL.
    """
    dialect, quote = warehouse.dialect, warehouse.dialect.quote
    keys, totals = list(map(quote, sums.keys)), [each for each in columns if each.name not in sums.keys]
    values = [
        f"{dialect.cast(f'SUM(CASE WHEN strata_went = 1 THEN -{name} ELSE {name} END)', each.type)} AS {name}"
        for each, name in ((each, quote(each.name)) for each in totals)
    ]
    taken = [f"COUNT(CASE WHEN strata_went = 1 THEN {quote(c.name)} END) AS strata_t{n}" for n, c in enumerate(totals)]
    sides = (
        f"SELECT strata_s.*, {flag} AS strata_went FROM {t} AS strata_s" for t, flag in ((old, 0), (came, 0), (went, 1))
    )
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
    return f"(SELECT {listed_columns(dialect, columns)} FROM {table} WHERE {remains})"
