"""One function for each command: call the API, print the result, and return the exit code."""

from __future__ import annotations

import sys
import time
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from strata_adapters.api import Project, load_project
from strata_adapters.cli.arguments import parse_variables
from strata_adapters.cli.locating import is_path, is_project, settle_project, take_project_from_selection
from strata_adapters.cli.output import print_report
from strata_adapters.project.plugins import installed_plugins
from strata_adapters.report import text
from strata_adapters.report.console import open_console


def run(arguments: Namespace) -> int:
    if arguments.watch:
        from strata_adapters.cli.watch_command import watch

        return watch(arguments, lambda: _project(arguments))
    start = time.perf_counter()
    project = _project(arguments)
    project.alone = arguments.alone
    options = _refresh_options(arguments) | {"threads": arguments.threads, "openlineage": arguments.openlineage}
    if arguments.json:
        report = project.run(arguments.select, **options)
    else:
        with open_console(sys.stdout).progress(text.name_width(project.model_names)) as listener:
            report = project.run(arguments.select, **options, on_progress=listener)
    summary = [*text.tally(model.action for model in report.models), (f" in {time.perf_counter() - start:.1f} s", "")]
    print_report(arguments, report.to_json() if arguments.json else {}, [summary])
    return 0 if report.ok else 1


def plan(arguments: Namespace) -> int:
    report = _project(arguments).plan(arguments.select, **_refresh_options(arguments))
    print_report(arguments, report.to_json(), text.plan_lines(report))
    return 0 if report.ok else 1


def status(arguments: Namespace) -> int:
    report = _project(arguments).status(arguments.select, freshness=arguments.freshness, now=arguments.now)
    print_report(arguments, report.to_json(), text.status_lines(report))
    return 1 if (arguments.check and not report.ok) or any(model.error for model in report.models) else 0


def verify(arguments: Namespace) -> int:
    report = _project(arguments).verify(arguments.select, now=arguments.now)
    print_report(arguments, report.to_json(), text.verify_lines(report))
    return 0 if report.ok else 1


def explain(arguments: Namespace) -> int:
    # The other commands take PATH first, so `strata explain PATH MODEL` is understood too.
    if arguments.path and is_project(arguments.model) and not is_project(arguments.path):
        arguments.model, arguments.path = arguments.path, arguments.model
    explained = _project(arguments).explain(arguments.model)
    print_report(arguments, explained.to_json(), text.explain_lines(explained))
    return 0


def compile_(arguments: Namespace) -> int:
    report = _project(arguments).compile(arguments.dialect, arguments.select, now=arguments.now)
    print_report(arguments, report.to_json(), text.compile_lines(report))
    return 0


def init(arguments: Namespace) -> int:
    from strata_adapters.cli.starter import write_starter

    folder = Path(arguments.path or ".")
    return _created(arguments, folder, write_starter(folder), f"strata run {arguments.path or ''}")


def plugins(arguments: Namespace) -> int:
    if arguments.new:
        from strata_adapters.cli.plugin_template import write_plugin

        folder, files = write_plugin(arguments.new)
        return _created(arguments, folder, files, f"read {folder / 'README.md'}")
    found = list(installed_plugins())
    described = [
        {
            "name": plugin.name,
            "distribution": plugin.distribution,
            "version": plugin.version,
            "dialects": [dialect.name for dialect in plugin.dialects],
            "schemes": plugin.schemes,
            "error": plugin.error,
        }
        for plugin in found
    ]
    print_report(arguments, {"plugins": described}, text.plugin_lines(found))
    return 0


def query(arguments: Namespace) -> int:
    from strata_adapters.cli.query_command import run_query_command

    settle_project(arguments, "sql")
    return run_query_command(arguments)


def history(arguments: Namespace) -> int:
    from strata_adapters.cli.history_command import run_history_command

    if arguments.name and arguments.path is None and arguments.project is None and is_path(arguments.name):
        arguments.name, arguments.path = None, arguments.name
    if arguments.name:
        settle_project(arguments, "name")
    else:
        arguments.project = arguments.project or arguments.path
    return run_history_command(arguments)


def test(arguments: Namespace) -> int:
    from strata_adapters.cli.testing_command import run_test_command

    take_project_from_selection(arguments)
    return run_test_command(arguments)


def catalog(arguments: Namespace) -> int:
    from strata_adapters.cli.catalog_commands import run_catalog_command

    return run_catalog_command(arguments.verb, arguments)


def serve(arguments: Namespace) -> int:
    from strata_adapters.cli.serve_command import run_serve_command

    return run_serve_command(arguments)


def report(arguments: Namespace) -> int:
    from strata_adapters.cli.report_command import run_report_command

    return run_report_command(arguments)


COMMANDS: dict[str, Callable[[Namespace], int]] = {
    command.__name__.rstrip("_"): command
    for command in (
        init,
        run,
        plan,
        status,
        explain,
        verify,
        test,
        compile_,
        plugins,
        query,
        history,
        report,
        catalog,
        serve,
    )
}


def _created(arguments: Namespace, folder: Path, files: list[Path], next_step: str) -> int:
    lines = [*(f"Created {file}" for file in files), f"Next: {next_step}"]
    document = {"ok": True, "path": str(folder), "files": list(map(str, files))}
    print_report(arguments, document, ([(line, "")] for line in lines))
    return 0


def _project(arguments: Namespace) -> Project:
    take_project_from_selection(arguments)
    variables = parse_variables(arguments.var)
    return load_project(
        arguments.path or ".", warehouse=arguments.warehouse, target=arguments.target, variables=variables
    )


def _refresh_options(arguments: Namespace) -> dict[str, Any]:
    named = {name: getattr(arguments, name) for name in ("full_refresh", "freshness", "allow_removal", "strict", "now")}
    return named | {"partitions": arguments.partition}
