"""`strata run --watch`."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import partial
from pathlib import Path

from strata_adapters.cli.arguments import parse_span
from strata_adapters.cli.locating import project_of
from strata_adapters.cli.output import print_report
from strata_adapters.commands.watch import Watch
from strata_adapters.errors import ProjectError, StrataError
from strata_adapters.execution.results import ModelResult, Report, instant_text
from strata_adapters.planning.reasons import Action
from strata_adapters.project.graph import Graph
from strata_adapters.report import text
from strata_adapters.report.printable import printable

_PASSED_ON = ("freshness", "threads", "strict", "partial", "openlineage")
_IDLE = (Action.SKIPPED, Action.REUSED)
_ONE_OFF = ("now", "full_refresh", "keep_history", "partition", "allow_removal")


def watch(arguments: Namespace) -> int:
    """It ends only when it is interrupted. With --json, each run is one line."""
    for option in _ONE_OFF:
        if getattr(arguments, option):
            raise ProjectError(f"--{option.replace('_', '-')} does not go with --watch", hint="Run it once first.")

    def load() -> tuple[Graph, Sequence[str], Callable[[], Report[ModelResult]]]:
        project = project_of(arguments)
        options = {name: getattr(arguments, name) for name in _PASSED_ON}
        graph = project.graph()
        return graph, graph.select(arguments.select), partial(project.run, arguments.select, **options)

    project_of(arguments)  # it may take PATH from the end of --select
    for outcome, wake in Watch(Path(arguments.path or "."), load, _interval(arguments.interval)):
        if isinstance(outcome, StrataError):
            print(printable(f"error: {outcome}"), file=sys.stderr, flush=True)
            print_report(arguments, {"ok": False, "models": [], "error": {"message": outcome.message}}, ())
            continue
        width = text.name_width(each.name for each in outcome.models)
        worked = [each for each in outcome.models if each.action not in _IDLE or each.due_at]
        until = f"until {instant_text(wake)}, or until" if wake else "until"
        summary = [*text.tally(each.action for each in outcome.models), (f"; waiting {until} a file changes", "dim")]
        lines = [*(line for each in worked for line in text.result_lines(each, width)), summary]
        print_report(arguments, outcome.to_json() | {"next_run_at": instant_text(wake)}, lines)
        sys.stdout.flush()
    return 0


def _interval(written: str) -> timedelta:
    interval = parse_span(f"{written}s" if written.isdecimal() else written)
    if not interval:
        raise ProjectError("--interval cannot be nothing", hint="Write a span such as 30s or 5m.")
    return interval
