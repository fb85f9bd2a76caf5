"""Freshness thresholds: how they are written and when they are exceeded."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import timedelta

from strata_adapters.errors import ProjectError, did_you_mean

INCREMENTAL = "incremental"
_NAMED = {"daily": timedelta(days=1), "weekly": timedelta(days=7), "monthly": timedelta(days=30)}
_UNIT_SECONDS = {"m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_DURATION = re.compile(r"([0-9]{1,12})([mhdw])")
# Far enough back for any promise, near enough for date arithmetic.
_LONGEST = timedelta(days=365 * 500)
_FORMS = "Write incremental, daily, weekly, monthly, a span such as 30m, 2h, 3d or 1w, or a quoted SQL expression."


@dataclass(frozen=True)
class Cutoff:
    """A SQL expression that the warehouse evaluates to the oldest instant that is still fresh."""

    sql: str


Threshold = timedelta | Cutoff


@dataclass(frozen=True)
class Freshness:
    """A promise about age. With no thresholds it is `incremental`."""

    thresholds: tuple[Threshold, ...] = ()
    column: str | None = None


def parse_duration(word: str) -> timedelta:
    """A span such as `90m`, `2h` or `weekly`."""
    folded = word.lower()
    if folded in _NAMED:
        return _NAMED[folded]
    match = _DURATION.fullmatch(folded)
    if match is None:
        raise ProjectError(f"'{word}' is not a span of time", hint=did_you_mean(word, [*_NAMED, INCREMENTAL]) or _FORMS)
    if word.endswith("M"):
        raise ProjectError(
            f"'{word}' could mean minutes or months", hint=f"Write {folded} for minutes, or {int(match[1]) * 30}d."
        )
    seconds = int(match[1]) * _UNIT_SECONDS[match[2]]
    if seconds > _LONGEST.total_seconds():
        raise ProjectError(f"'{word}' is longer than 500 years", hint="Write a shorter span.")
    return timedelta(seconds=seconds)


def parse_thresholds(spec: str) -> tuple[Threshold, ...]:
    """Thresholds given outside a file, as in `--freshness 1h,daily`. Text with a bracket or a quote is one cutoff."""
    text = spec.strip()
    if len(text) > 1 and text[0] == text[-1] == '"':
        text = text[1:-1]
    if re.search(r"[(']|current_", text, re.IGNORECASE):
        return (Cutoff(text),)
    words = [word.strip() for word in text.split(",")]
    return tuple(parse_duration(word) for word in words if word.lower() != INCREMENTAL)


def describe_span(span: timedelta) -> str:
    """A span for people, in at most two units: `3 h`, `1 h 1 s`, `2 d 5 h`."""
    seconds = max(0, int(span.total_seconds()))
    parts = []
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60), ("s", 1)):
        count, seconds = divmod(seconds, size)
        if count:
            parts.append(f"{count} {unit}")
    return " ".join(parts[:2]) or "0 s"
