"""`strata diff`, `strata promote` and `strata env`."""

from __future__ import annotations

import time
from argparse import Namespace
from typing import TYPE_CHECKING

from strata_adapters.cli import output
from strata_adapters.cli.locating import is_project, project_of
from strata_adapters.errors import ProjectError, did_you_mean
from strata_adapters.planning.reasons import counted
from strata_adapters.report import text
from strata_adapters.report.diff import diff_lines, diff_markdown
from strata_adapters.report.printable import printable

if TYPE_CHECKING:
    from strata_adapters.commands.diff.results import Diff


def run_diff_command(arguments: Namespace) -> int:
    if arguments.env is None:
        raise ProjectError("diff needs an environment", hint="Write: strata diff --env NAME")
    return print_diff(arguments, project_of(arguments).diff(arguments.select))


def print_diff(arguments: Namespace, diff: Diff) -> int:
    if arguments.format == "markdown" and not arguments.json:
        print(printable(diff_markdown(diff, with_sample=arguments.sample)), flush=True)
    else:
        output.print_report(arguments, diff.to_json(), diff_lines(diff))
    return int(not diff.ok)


def run_promote_command(arguments: Namespace) -> int:
    start = time.perf_counter()
    _take_name(arguments, arguments.environment)
    project = project_of(arguments)
    project.alone = arguments.alone
    with output.progress(arguments, text.name_width(project.model_names)) as listener:
        report = project.promote(allow_removal=arguments.allow_removal, on_progress=listener)
    return output.print_run(arguments, report, report.models, start)


def run_env_command(arguments: Namespace) -> int:
    if arguments.action not in ("list", "drop"):
        hint = did_you_mean(arguments.action, ["list", "drop"]) or "Write `strata env list` or `strata env drop NAME`."
        raise ProjectError(f"'{arguments.action}' is neither list nor drop", hint=hint)
    return _list(arguments) if arguments.action == "list" else _drop(arguments)


def _list(arguments: Namespace) -> int:
    if arguments.path is not None:
        raise ProjectError(f"unexpected argument '{arguments.path}'", hint="Write: strata env list [PATH]")
    arguments.path = arguments.environment
    found = project_of(arguments).environments()
    width = text.name_width(each.name for each in found)
    lines = [
        [
            (f"{each.name:<{width}}  ", "bold"),
            (f"{each.schema}: {counted(each.tables, 'table')}, {counted(each.views, 'view')}", ""),
        ]
        for each in found
    ]
    document = {"ok": True, "environments": [each.to_json() for each in found]}
    output.print_report(arguments, document, lines or [[("There is no environment.", "")]])
    return 0


def _drop(arguments: Namespace) -> int:
    if arguments.environment is None:
        raise ProjectError("drop needs the environment's name", hint="`strata env list` shows them.")
    _take_name(arguments, arguments.environment)
    project_of(arguments).drop_environment()
    name = arguments.env.lower()
    output.print_report(arguments, {"ok": True, "dropped": name}, [[(f"Dropped the environment {name}.", "")]])
    return 0


def _take_name(arguments: Namespace, first: str) -> None:
    """The other commands take PATH first, so that order is understood too."""
    arguments.env = first
    if arguments.path and is_project(first) and not is_project(arguments.path):
        arguments.env, arguments.path = arguments.path, first
