"""Bar charts as SVG. There is no background, and every colour shows on both white and near-black."""

from __future__ import annotations

from collections.abc import Mapping
from html import escape

from benchmarks.comparison.contenders import Strata
from benchmarks.figures import Figure, Part, Rows
from benchmarks.output.tables import duration
from benchmarks.partitioning import READ, REFRESH, WITH_KEY, WITHOUT_KEY

_INK, _ACCENT, _MUTED, _WRONG = "#757c85", "#2f81f7", "#8c959f", "#e5484d"
_WIDTH, _LABELS, _VALUES, _LINE = 900, 180, 100, 20
#: A title, and a bar for each label.
Panel = tuple[str, Mapping[str, Figure]]


def svg(parts: Mapping[str, Part]) -> str:
    shapes: list[str] = []
    top = 0
    for name, part in parts.items():
        panels = _panels(name, part["rows"])
        labels = list(panels[0][1])
        width = (_WIDTH - _LABELS) // len(panels)
        shapes.append(_text(0, top + 18, f"{name.capitalize()}: {part['workload']}", 'font-weight="bold"'))
        top += 2 * _LINE + 2
        for line, label in enumerate(labels, 1):
            shapes.append(_text(_LABELS - 10, top + line * _LINE, label, 'text-anchor="end"'))
        for column, panel in enumerate(panels):
            shapes += _bars(panel, _LABELS + column * width, top, width - _VALUES)
        top += (len(labels) + 1) * _LINE
    shapes.append(_text(0, top + 14, "Shorter is faster. Each panel has its own linear scale, from zero."))
    size = f'width="{_WIDTH}" height="{top + _LINE}" viewBox="0 0 {_WIDTH} {top + _LINE}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="{_INK}">'
    return "\n".join([opening, *shapes, "</svg>\n"])


def _panels(name: str, rows: Rows) -> list[Panel]:
    if name != "partitioning":
        scenarios = [each for each in next(iter(rows.values())) if all(each in row for row in rows.values())]
        return [(scenario, {label: row[scenario] for label, row in rows.items()}) for scenario in scenarios]
    variants = [(label, variant) for label in rows for variant in (WITHOUT_KEY, WITH_KEY)]
    return [
        (task, {f"{label}, {variant}": rows[label][f"{task}, {variant}"] for label, variant in variants})
        for task in (READ, REFRESH)
    ]


def _bars(panel: Panel, left: int, top: int, room: int) -> list[str]:
    title, figures = panel
    longest = max(figure["seconds"] for figure in figures.values())
    shapes = [_text(left, top, title)]
    for line, (label, figure) in enumerate(figures.items(), 1):
        base, length = top + line * _LINE, max(1, round(room * figure["seconds"] / longest))
        value, style = duration(figure["seconds"]), ""
        paint = f'fill="{_ACCENT if label == Strata.label or label.endswith(WITH_KEY) else _MUTED}"'
        if not figure["right"]:
            value, style, paint = f"{value}, wrong", f'fill="{_WRONG}"', f'fill="none" stroke="{_WRONG}"'
        shapes.append(f'<rect x="{left}" y="{base - 11}" width="{length}" height="13" {paint}/>')
        shapes.append(_text(left + length + 5, base, value, style))
    return shapes


def _text(x: int, y: int, words: str, style: str = "") -> str:
    return f'<text x="{x}" y="{y}" {style}>{escape(words)}</text>'
