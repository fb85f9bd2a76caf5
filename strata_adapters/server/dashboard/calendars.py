"""Lays a model's partitions out as days or months, where their keys are such, and else as a list."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from datetime import date

from strata_adapters.execution.results import Json
from strata_adapters.partitioning import Partition
from strata_adapters.receipts import PartitionRecord
from strata_adapters.redaction import redact

MOST_LISTED = 200
MOST_YEARS = 12
_DATE = re.compile(r"(\d{4})-(\d\d)(?:-(\d\d)(?:[ T].*)?)?")
_UNITS = ("year", "month", "day")


def arrange(keys: Sequence[str], partitions: Mapping[Partition, PartitionRecord], version: str) -> Json:
    """A cell is [label, rows, whether the last refresh wrote it]. Partitions of one day share a cell."""
    dated = _dated(keys, list(partitions))
    years = set(sorted({day.year for day in dated.values()})[-MOST_YEARS:])
    # One lone first of a month is a day, unless something says that it is a month.
    said = any("month" in key.lower() for key in keys) and not any("day" in key.lower() for key in keys)
    monthly = all(day.day == 1 for day in dated.values()) and (said or len(set(dated.values())) > 1)
    cells: dict[str, tuple[int, bool]] = {}
    listed = []
    for partition, record in partitions.items():
        rebuilt, day = record.version == version, dated.get(partition)
        if day and day.year in years:
            label = day.isoformat()[: 7 if monthly else 10]
            rows, marked = cells.get(label, (0, False))
            cells[label] = (rows + record.rows, marked or rebuilt)
        else:
            listed.append((", ".join("NULL" if value is None else value for value in partition), record.rows, rebuilt))
    listed.sort(key=lambda cell: (not cell[2], len(cell[0]) if cell[0].isdecimal() else 0, cell[0]))
    return {
        "count": len(partitions),
        "rebuilt": sum(record.version == version for record in partitions.values()),
        "unit": "month" if monthly else "day",
        "calendar": [[label, *cell] for label, cell in sorted(cells.items())],
        "list": [[redact(label), rows, rebuilt] for label, rows, rebuilt in listed[:MOST_LISTED]],
        "unlisted": max(0, len(listed) - MOST_LISTED),
    }


def _dated(keys: Sequence[str], partitions: Sequence[Partition]) -> dict[Partition, date]:
    """By keys for the year, the month and perhaps the day; or by the first key whose values are mostly dates."""
    # The table may still be partitioned by keys that the model no longer has.
    partitions = [each for each in partitions if len(each) == len(keys)]
    year, month, day = (next((at for at, key in enumerate(keys) if unit in key.lower()), None) for unit in _UNITS)
    if year is not None and month is not None and year != month:
        found = {p: d for p in partitions if (d := _day(p[year], p[month], "1" if day is None else p[day]))}
        if found:
            return found
    for at in range(len(keys)):
        matches = ((each, _DATE.fullmatch(each[at] or "")) for each in partitions)
        found = {p: d for p, match in matches if match and (d := _day(match[1], match[2], match[3] or "1"))}
        if found and 2 * len(found) >= len(partitions):
            return found
    return {}


def _day(year: str | None, month: str | None, day: str | None) -> date | None:
    try:
        return date(int(year or ""), int(month or ""), int(day or ""))
    except (ValueError, OverflowError):
        return None
