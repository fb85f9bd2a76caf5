"""SQL conditions that pick the rows of some slices, in forms that engines prune by."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import groupby

from strata_adapters.dialect import Dialect
from strata_adapters.keys import key_sql, truncated_column
from strata_adapters.partitioning import PartitionKey, Slice, fixed_positions, ordered_value
from strata_adapters.tables import Column, DataType, Kind

#: The most values or ranges that one condition spells out.
MOST_TERMS = 400
_MOST_HINTS = 24
_LONGEST = {"second": 1, "minute": 1, "hour": 1, "day": 1, "week": 7, "month": 31, "quarter": 92, "year": 366}

#: An inclusive range of values of one key; both ends are None for NULL.
Run = tuple[str | None, str | None]


@dataclass(frozen=True)
class Term:
    """A key as SQL over some table. If it truncates a column in time, `column` and `unit` say how."""

    sql: str
    type: DataType
    column: Column | None = None
    unit: str | None = None


Terms = Sequence[Term | None]


def terms_of(keys: Sequence[PartitionKey], dialect: Dialect) -> list[Term]:
    return [Term(key_sql(key, dialect), key.type, *(truncated_column(key, dialect) or ())) for key in keys]


def project(slices: Collection[Slice], terms: Terms) -> set[Slice]:
    """The slices, with any value allowed for each key that has no term."""
    return {tuple(value if term else ... for value, term in zip(part, terms, strict=True)) for part in slices}


def listed(dialect: Dialect, terms: Terms, slices: Collection[Slice]) -> str | None:
    """A condition that is true for exactly the rows in these slices; None if it would be too long."""
    by_prefix: dict[tuple[int, Slice], set[str | None]] = {}
    for part in project(slices, terms):
        fixed = fixed_positions(part)
        if not fixed:
            return "1 = 1"
        value = part[fixed[-1]]
        assert value is not ...
        by_prefix.setdefault((fixed[-1], part[: fixed[-1]]), set()).add(value)
    conditions, size = [], 0
    for (last, prefix), values in sorted(by_prefix.items(), key=repr):
        before = [(term, value) for term, value in zip(terms, prefix, strict=False) if term and value is not ...]
        term = terms[last]
        assert term is not None
        runs = _runs(values, term.type.kind)
        size += len(runs)
        if size > MOST_TERMS:
            return None
        parts = [_in_runs(dialect, own, [(value, value)]) for own, value in before]
        conditions.append(" AND ".join([*parts, _in_runs(dialect, term, runs)]))
    return any_of(conditions) if conditions else "1 = 0"


def bounds(dialect: Dialect, terms: Terms, slices: Collection[Slice]) -> list[str]:
    """Conditions on the stored columns that every row of the slices meets. They only help the engine to skip data."""
    hints = []
    for position, term in enumerate(terms):
        texts = {part[position] for part in slices}
        values = [ordered_value(text, term.type.kind) if term and isinstance(text, str) else None for text in texts]
        if term and values and None not in values:
            order = [text for _, text in sorted(zip(values, map(str, texts), strict=True))]
            if term.column and term.unit:
                hints += _days_around(dialect, dialect.quote(term.column.name), term.column.type, term.unit, order)
            elif dialect.key_operand(term.sql, term.type) != term.sql:
                hints += _days_around(dialect, term.sql, term.type, "day", order)
            elif len(order) > 1:
                hints.append(_in_runs(dialect, term, [(order[0], order[-1])]))
    return hints


def any_of(conditions: Sequence[str]) -> str:
    """OR, as a balanced tree: a chain of hundreds overflows some parsers."""
    if len(conditions) <= 8:
        return f"({' OR '.join(conditions)})"
    half = len(conditions) // 2
    return f"({any_of(conditions[:half])} OR {any_of(conditions[half:])})"


def _runs(values: Collection[str | None], kind: Kind) -> list[Run]:
    """Consecutive days or integers as ranges, and every other value by itself."""
    numbered, runs = [], []
    for text in values:
        value = ordered_value(text, kind) if text is not None and kind in (Kind.DATE, Kind.INTEGER) else None
        if text is None or value is None:
            runs.append((text, text))
        else:
            numbered.append((value.toordinal() if isinstance(value, date) else int(value), text))
    runs.sort(key=repr)
    for _, members in groupby(enumerate(sorted(numbered)), lambda each: each[1][0] - each[0]):
        texts = [text for _, (_, text) in members]
        runs.append((texts[0], texts[-1]))
    return runs


def _in_runs(dialect: Dialect, term: Term, runs: Sequence[Run]) -> str:
    key = dialect.key_operand(term.sql, term.type)
    singles = [dialect.from_text(first, term.type) for first, last in runs if first is not None and first == last]
    conditions = [f"{term.sql} IS NULL" for first, _ in runs if first is None]
    conditions += [
        f"{key} BETWEEN {dialect.from_text(first, term.type)} AND {dialect.from_text(last, term.type)}"
        for first, last in runs
        if first is not None and last is not None and first != last
    ]
    if singles:
        conditions.append(f"{key} = {singles[0]}" if len(singles) == 1 else f"{key} IN ({', '.join(singles)})")
    return conditions[0] if len(conditions) == 1 else any_of(conditions)


def _days_around(dialect: Dialect, sql: str, data_type: DataType, unit: str, order: Sequence[str]) -> list[str]:
    """Whole days around each value. A zoned one gets a spare day on each side, whatever zone truncated it."""
    spare = timedelta(days=data_type.kind is Kind.TIMESTAMPTZ)
    spans: list[list[date]] = []
    try:
        for day in (datetime.fromisoformat(text).date() for text in order):
            first, end = day - spare, day + timedelta(days=_LONGEST[unit]) + spare
            if spans and first <= spans[-1][1]:
                spans[-1][1] = end
            else:
                spans.append([first, end])
    except OverflowError:
        return []
    clock = "" if data_type.kind is Kind.DATE else " 00:00:00"
    conditions = [
        f"{sql} >= {dialect.from_text(f'{first}{clock}', data_type)}"
        f" AND {sql} < {dialect.from_text(f'{end}{clock}', data_type)}"
        for first, end in (spans if len(spans) <= _MOST_HINTS else [[spans[0][0], spans[-1][1]]])
    ]
    return [any_of(conditions)]
