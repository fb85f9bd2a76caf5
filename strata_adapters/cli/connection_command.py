"""`strata check-connection`, which prints each finding as it comes."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from pathlib import Path

from strata_adapters.api import load_project_or_warehouse, project_files
from strata_adapters.cli.arguments import parse_variables
from strata_adapters.cli.output import print_report
from strata_adapters.commands.check_connection.checking import Checker
from strata_adapters.commands.configured import load_warehouse
from strata_adapters.errors import ProjectError
from strata_adapters.report import connection
from strata_adapters.report.console import open_console


def run_connection_command(arguments: Namespace) -> int:
    path, named = arguments.path, (arguments.warehouse, arguments.target)
    if path and os.path.isdir(path) and not project_files(Path(path)):  # noqa: PTH112  (Path's raises on a long name)
        configured = load_warehouse(path, *named)
    else:
        configured = load_project_or_warehouse(path, *named, parse_variables(arguments.var))
    if not arguments.warehouse and (configured.folder / "dbt_project.yml").exists():
        hint = "Run `dbt debug`, or name the warehouse with --warehouse URL."
        raise ProjectError("in a dbt project, Strata uses dbt's connection", hint=hint)
    show = (lambda lines: None) if arguments.json else open_console(sys.stdout).show
    with configured._connect(read_only=False) as warehouse:
        checker = Checker(warehouse, lambda finding: show(connection.finding_lines(finding)))
        show(connection.version_lines(checker.versions))
        checked = checker.check(configured._graph_on)
    print_report(arguments, checked.to_json(), connection.summary_lines(checked))
    return int(not checked.ok)
