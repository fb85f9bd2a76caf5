"""`strata history`, for people."""

from __future__ import annotations

from collections.abc import Iterator
from statistics import median
from typing import TYPE_CHECKING

from strata_adapters.execution.results import instant_text
from strata_adapters.report.catalog_text import table_or
from strata_adapters.report.text import Line, keys_text

if TYPE_CHECKING:
    from strata_adapters.monitoring.history import History, ModelHistory, RunRecord

_NOTHING = "No run or check is on record for this warehouse."


def history_lines(history: History, name: str | None) -> list[Line]:
    """Of the model that was named, or else an overview."""
    return [line for each in history.models for line in _model_lines(each)] if name else list(_overview_lines(history))


def _overview_lines(history: History) -> Iterator[Line]:
    commands = [
        (instant_text(c.at), c.kind, f"{c.seconds:.2f}", _first_line(c.error) or _counts(c.counts))
        for c in history.commands
    ]
    yield from table_or(("at", "command", "seconds", "outcome"), commands, _NOTHING, right={"seconds"})
    if history.models:
        header = ("model", "state", "last refresh", "median seconds", "rows", "within threshold")
        yield []
        yield from table_or(header, list(map(_summary, history.models)), "", right=header[3:])


def _model_lines(model: ModelHistory) -> Iterator[Line]:
    share = f", within its threshold {_share(model)} of the time" if model.within_threshold is not None else ""
    yield [(model.name, "bold"), (f"  {model.state} at {instant_text(model.checked_at)}{share}", "")]
    rows = [
        (instant_text(r.at), r.action, f"{r.seconds:.2f}", r.rows, r.partitions, r.keys and keys_text(r.keys), _why(r))
        for r in model.runs
    ]
    header = ("at", "action", "seconds", "rows", "partitions", "by key", "reasons")
    yield from table_or(header, rows, "No run has worked on it.", right=header[2:5])


def _summary(model: ModelHistory) -> tuple[object, ...]:
    wrote = [run for run in model.runs if run.action in ("built", "refreshed")]
    last = (
        (instant_text(wrote[-1].at), f"{median(r.seconds for r in wrote):.2f}", wrote[-1].rows) if wrote else ("",) * 3
    )
    return (model.name, model.state, *last, _share(model))


def _share(model: ModelHistory) -> str:
    # Rounded down, so that 100% means always.
    return "" if model.within_threshold is None else f"{int(round(model.within_threshold * 1000, 6)) / 10:g}%"


def _why(run: RunRecord) -> str:
    return _first_line(run.error) or "; ".join(f"{each['code']}: {each['detail']}" for each in run.reasons)


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {word}" for word, count in counts.items())


def _first_line(text: str | None) -> str:
    return (text or "").partition("\n")[0]
