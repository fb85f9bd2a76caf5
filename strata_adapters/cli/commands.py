"""One function for each command: call the API, print the result, and return the exit code."""

from __future__ import annotations

import time
from argparse import Namespace
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from strata_adapters.cli import output
from strata_adapters.cli.locating import is_project, project_of
from strata_adapters.project.plugins import installed_plugins
from strata_adapters.report import text


def run(arguments: Namespace) -> int:
    if arguments.watch:
        from strata_adapters.cli.watch_command import watch

        return watch(arguments)
    start = time.perf_counter()
    project = project_of(arguments)
    project.alone = arguments.alone
    options = _refresh_options(arguments) | {"threads": arguments.threads, "openlineage": arguments.openlineage}
    with output.progress(arguments, text.name_width(project.model_names)) as listener:
        report = project.run(arguments.select, **options, on_progress=listener)
    return output.print_run(arguments, report, report.models, start)


def plan(arguments: Namespace) -> int:
    report = project_of(arguments).plan(arguments.select, **_refresh_options(arguments))
    return output.print_outcome(arguments, report, text.plan_lines)


def status(arguments: Namespace) -> int:
    report = project_of(arguments).status(arguments.select, freshness=arguments.freshness, now=arguments.now)
    return output.print_status(arguments, report)


def verify(arguments: Namespace) -> int:
    report = project_of(arguments).verify(arguments.select, now=arguments.now)
    return output.print_outcome(arguments, report, text.verify_lines)


def explain(arguments: Namespace) -> int:
    # The other commands take PATH first, so `strata explain PATH MODEL` is understood too.
    if arguments.path and is_project(arguments.model) and not is_project(arguments.path):
        arguments.model, arguments.path = arguments.path, arguments.model
    return output.print_explanation(arguments, project_of(arguments).explain(arguments.model))


def compile_(arguments: Namespace) -> int:
    report = project_of(arguments).compile(arguments.dialect, arguments.select, now=arguments.now)
    output.print_report(arguments, report.to_json(), text.compile_lines(report))
    return 0


def prune(arguments: Namespace) -> int:
    report = project_of(arguments).prune(apply=arguments.apply, allow_removal=arguments.allow_removal)
    return output.print_outcome(arguments, report, text.prune_lines)


def init(arguments: Namespace) -> int:
    from strata_adapters.cli.starter import write_starter

    folder = Path(arguments.path or ".")
    return output.print_files(arguments, folder, write_starter(folder), "Created", f"strata run {arguments.path or ''}")


def plugins(arguments: Namespace) -> int:
    if arguments.new:
        from strata_adapters.cli.plugin_template import write_plugin

        folder, files = write_plugin(arguments.new)
        return output.print_files(arguments, folder, files, "Created", f"read {folder / 'README.md'}")
    found = list(installed_plugins())
    described = [
        {name: getattr(plugin, name) for name in ("name", "distribution", "version", "schemes", "error")}
        | {"dialects": [dialect.name for dialect in plugin.dialects]}
        for plugin in found
    ]
    output.print_report(arguments, {"plugins": described}, text.plugin_lines(found))
    return 0


def _imported_on_use(module: str, function: str) -> Callable[[Namespace], int]:
    return lambda arguments: getattr(import_module(f"strata_adapters.cli.{module}"), function)(arguments)


COMMANDS: dict[str, Callable[[Namespace], int]] = {
    **{
        each.__name__.rstrip("_"): each for each in (init, run, plan, status, explain, verify, compile_, prune, plugins)
    },
    "catalog": _imported_on_use("catalog_commands", "run_catalog_command"),
    "check-connection": _imported_on_use("connection_command", "run_connection_command"),
    "diff": _imported_on_use("environment_commands", "run_diff_command"),
    "env": _imported_on_use("environment_commands", "run_env_command"),
    "promote": _imported_on_use("environment_commands", "run_promote_command"),
    "history": _imported_on_use("history_command", "run_history_command"),
    "query": _imported_on_use("query_command", "run_query_command"),
    "report": _imported_on_use("report_command", "run_report_command"),
    "serve": _imported_on_use("serve_command", "run_serve_command"),
    "test": _imported_on_use("testing_command", "run_test_command"),
}


def _refresh_options(arguments: Namespace) -> dict[str, Any]:
    names = ("full_refresh", "freshness", "allow_removal", "strict", "partial", "keep_history", "now")
    named = {name: getattr(arguments, name) for name in names}
    return named | {"partitions": arguments.partition}
