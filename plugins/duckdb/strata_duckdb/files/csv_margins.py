"""Refuses the rows that reports put above, within and below a table, where they would pass for its data."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from math import isclose

from strata_duckdb.files.spelling import MARKERS, TOTAL_WORD

LOOKS_LIKE_DATA = re.compile(r"[+-]?\d[\d.,/: TZ+-]*")
_AMOUNT = re.compile(r"[^\w\s]{0,2} ?\d[\d.,' \xa0\u202f]*[^\w\s]?")
_TOTAL = re.compile(rf"{TOTAL_WORD} ?(?::|\(.*\))?", re.IGNORECASE)
_GROUP_TOTAL = re.compile(rf"{TOTAL_WORD}(?:[ :(]+(?:for |of )?(.*?)\)?)?|(.+) {TOTAL_WORD}:?", re.IGNORECASE)
# What psql, sqlcmd and DOS end their output with.
_LAST_WORDS = re.compile(r"\(\d+ rows?(?: affected)?\)|\x1a")
# Fewer rows than these say too little about a column.
_FEWEST_ROWS, _FEWEST_SUMMED = 2, 3
_MOST_LABELS = 1000

Cells = Sequence[str]


def is_second_header(first: Cells, below: Sequence[Cells], null_values: Sequence[str]) -> bool:
    """Whether the first row of data is words alone, above numbers or dates: the true header, units or a rule."""
    words = [cell.strip() for cell in first]
    if any(_AMOUNT.fullmatch(word) or word[:1].isdigit() or LOOKS_LIKE_DATA.fullmatch(word) for word in words):
        return False
    no_values = {"", "nan", "inf", "-inf", "infinity", "-infinity", *MARKERS, *map(str.lower, null_values)}
    return any(word.lower() not in no_values and _holds_data(below, at) for at, word in enumerate(words))


def footer_cause(last: Cells, above: Sequence[Cells], null_values: Sequence[str]) -> str | None:
    """Why the last row is no data. `above` are the table's first rows."""
    label, *others = (cell.strip(" \t") for cell in last)
    amounts = [cell for cell in others if cell]
    if _TOTAL.fullmatch(label) and amounts and all(map(_AMOUNT.fullmatch, amounts)):
        return f"the last row starts with '{label}', as a row of totals would"
    is_note = others and " " in label and label[0].isalpha() and label not in null_values and _holds_data(above, 0)
    if not amounts and (is_note or _LAST_WORDS.fullmatch(label)):
        return f"the last row holds only {label[:60]!r}, as a footer would"
    return None


def unlabelled_amounts(last: Cells) -> dict[int, float]:
    """The numbers, by position, of a row that has nothing else and whose first field is empty."""
    if last[0].strip():
        return {}
    try:
        return {at: float(cell.replace(",", ".")) for at, cell in enumerate(last) if cell.strip()}
    except ValueError:
        return {}


def are_totals(amounts: Sequence[float], sums: Sequence[float | None], labelled_rows: int) -> bool:
    """`sums` are those of the rows whose first field is not empty."""
    pairs = zip(amounts, sums, strict=True)
    return labelled_rows >= _FEWEST_SUMMED and any(amounts) and all(isclose(a, total or 0) for a, total in pairs)


def find_subtotal(rows: Iterable[tuple[int, Cells]], at: int, point: str) -> tuple[int, str] | None:
    """The line and label of a row that column `at` calls a total, and that holds the sum of the rows next to it.

    A shop may be named Total Wine, so a label that names no group above must come twice.
    """
    sums: dict[int, float] = {}
    labels: set[str] = set()
    count, doubtful = 0, None
    top: tuple[tuple[int, str], dict[int, float]] | None = None
    for line, cells in rows:
        amounts = {place: amount for place, cell in enumerate(cells) if (amount := _amount(cell, point))}
        label = cells[at].strip() if at < len(cells) else ""
        if not (total := _GROUP_TOTAL.fullmatch(label)):
            sums |= {place: sums.get(place, 0) + amount for place, amount in amounts.items()}
            count += any(cells)
            labels |= {label.lower()} if len(labels) < _MOST_LABELS else set()
            continue
        group = (total[1] or total[2] or "").lower()
        if count and _has_sum(amounts, sums):
            if doubtful or group in labels or (not group and count >= _FEWEST_ROWS):
                return doubtful or (line, label)
            doubtful = line, label
        elif top and count >= _FEWEST_ROWS and _has_sum(top[1], sums):
            break
        top = ((line, label), amounts) if not count and not group else None
        sums, labels, count = {}, set(), 0
    return top[0] if top and count >= _FEWEST_ROWS and _has_sum(top[1], sums) else None


def _has_sum(amounts: dict[int, float], sums: dict[int, float]) -> bool:
    return any(isclose(amount, sums.get(place, 0)) for place, amount in amounts.items())


def _amount(cell: str, point: str) -> float | None:
    try:
        return float(re.sub(rf"[^\d{point}-]", "", cell).replace(",", ".")) if _AMOUNT.fullmatch(cell.strip()) else None
    except ValueError:
        return None


def _holds_data(rows: Sequence[Cells], position: int) -> bool:
    cells = [row[position].strip() for row in rows if position < len(row) and row[position].strip()]
    return len(cells) >= _FEWEST_ROWS and all(map(LOOKS_LIKE_DATA.fullmatch, cells))
