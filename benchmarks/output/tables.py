"""A part's figures as a Markdown table."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Mapping

from benchmarks.comparison.contenders import ByHand, Strata
from benchmarks.figures import Figure, Part, Rows
from benchmarks.history import SNAPSHOT
from benchmarks.partitioning import WITH_KEY, WITHOUT_KEY
from benchmarks.shop import REBUILD

TIMES = "\N{MULTIPLICATION SIGN}"


def markdown(part: Part) -> str:
    rows = part["rows"]
    first = next(iter(rows.values()))
    has_memory = all("peak_mb" in figure for figure in first.values())
    has_disk = all("disk_mb" in figure for figure in first.values())
    header = ["", *first, *["Peak memory"] * has_memory, *["Most on disk"] * has_disk]
    lines = [_line(header), "|---" * len(header) + "|"]
    baseline = next((label for label in (REBUILD, SNAPSHOT) if label in rows), ByHand.label)
    for label, row in rows.items():
        bare = {} if label == baseline else rows.get(baseline, {})
        if label == Strata.label and any("built" in figure for figure in row.values()):
            bare = _fastest_peers(rows)
        cells = [_cell(row[each], bare.get(each) or _plain(each, row)) if each in row else "" for each in first]
        if has_memory:
            cells.append(f"{max(figure['peak_mb'] for figure in row.values()):,.0f} MB")
        if has_disk:
            cells.append(f"{max(figure['disk_mb'] for figure in row.values()):,.0f} MB")
        lines.append(_line([label, *cells]))
    paragraphs = [
        textwrap.fill(f"{part['workload']}.", 120),
        "\n".join(lines),
        textwrap.fill(f"{part['setting']}.", 120),
    ]
    return "\n\n".join(paragraphs)


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.1f} ms" if seconds < 0.1 else f"{seconds:.2f} s"


def _fastest_peers(rows: Rows) -> dict[str, Figure]:
    """For each scenario, the least time in which another tool got it right."""
    others = [each for label, row in rows.items() if label != Strata.label for each in row.items() if each[1]["right"]]
    return dict(sorted(others, key=lambda each: -each[1]["seconds"]))


def _plain(scenario: str, row: Mapping[str, Figure]) -> Figure | None:
    return row[scenario.replace(WITH_KEY, WITHOUT_KEY)] if scenario.endswith(WITH_KEY) else None


def _cell(figure: Figure, baseline: Figure | None) -> str:
    text = duration(figure["seconds"])
    if not figure["right"]:
        text += " **wrong**"
    elif baseline is not None:
        ratio = figure["seconds"] / baseline["seconds"]
        text += f" ({ratio:.{2 if ratio < 10 else 0}f} {TIMES})"
    if "fetched" in figure:
        text += f", {figure['fetched']:,} fetched"
    return f"{text}, {figure['built']} built" if "built" in figure else text


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"
