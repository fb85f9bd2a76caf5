"""`strata report`: the dashboard as one file."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

from strata_adapters.cli.locating import dbt_project_of, project_of
from strata_adapters.cli.output import print_report, replacing
from strata_adapters.errors import ProjectError
from strata_adapters.server.dashboard.page import page
from strata_adapters.server.dashboard.report import gather_report


def run_report_command(arguments: Namespace) -> int:
    file = Path(arguments.output)
    if file.suffix.lower() not in (".html", ".htm"):  # so that a slip replaces no model and no warehouse
        raise ProjectError(f"'{arguments.output}' is not the name of an HTML file", hint="Write -o report.html.")
    project = dbt_project_of(arguments, arguments.path) or project_of(arguments)
    html = page(gather_report(project, arguments.now))
    with replacing(file, make_folder=True) as stream:
        stream.write(html.encode())
    print_report(arguments, {"ok": True, "file": str(file)}, [[(f"Wrote {file}", "")]])
    return 0
