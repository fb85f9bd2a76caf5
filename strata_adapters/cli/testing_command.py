"""`strata test`."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from strata_adapters.cli.arguments import parse_variables
from strata_adapters.cli.locating import take_project_from_selection
from strata_adapters.cli.output import print_report
from strata_adapters.report.console import open_console
from strata_adapters.report.text import Line
from strata_adapters.testing.playing import Outcome, run_tests

_STYLES = {"- ": "red", "+ ": "green"}


def run_test_command(arguments: Namespace) -> int:
    take_project_from_selection(arguments)
    outcomes = []
    for each in run_tests(
        Path(arguments.path or "."), arguments.select, arguments.target, parse_variables(arguments.var)
    ):
        outcomes.append(each)
        if not arguments.json:
            open_console(sys.stdout).show(_lines(each))
    failed = sum(bool(each.failures) for each in outcomes)
    document = {"ok": not failed, "tests": [each.to_json() for each in outcomes]}
    print_report(arguments, document, [[(f"{len(outcomes) - failed} passed, {failed} failed", "")]])
    return int(bool(failed))


def _lines(outcome: Outcome) -> Iterator[Line]:
    word = ("failed  ", "bold red") if outcome.failures else ("passed  ", "green")
    yield [word, (outcome.file, ""), (f"  ({outcome.seconds:.2f} s)", "dim")]
    for failure in outcome.failures:
        first, *rest = failure.message.split("\n")
        yield [(f"  {outcome.file}:{failure.line}: {failure.model}: {first}", "")]
        yield from ([(f"    {line}", _STYLES.get(line[:2], ""))] for line in rest)
