"""`strata report`: the dashboard as one file."""

from __future__ import annotations

import os
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from strata_adapters.api import load_project
from strata_adapters.cli.arguments import parse_variables
from strata_adapters.cli.output import print_report
from strata_adapters.errors import ProjectError
from strata_adapters.server.dashboard.page import page
from strata_adapters.server.dashboard.report import gather_report


def run_report_command(arguments: Namespace) -> int:
    file = Path(arguments.output)
    if file.suffix.lower() not in (".html", ".htm"):  # so that a slip replaces no model and no warehouse
        raise ProjectError(f"'{arguments.output}' is not the name of an HTML file", hint="Write -o report.html.")
    where = {"warehouse": arguments.warehouse, "target": arguments.target}
    project = load_project(arguments.path or ".", **where, variables=parse_variables(arguments.var))
    _replace(file, page(gather_report(project, arguments.now)))
    print_report(arguments, {"ok": True, "file": str(file)}, [[(f"Wrote {file}", "")]])
    return 0


def _replace(file: Path, text: str) -> None:
    """All at once, since a web server may read the file at any moment."""
    draft = file.with_name(f".strata-report-{os.urandom(4).hex()}")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(text, encoding="utf-8", newline="\n")
        draft.replace(file)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise ProjectError(f"cannot write {file}: {error.strerror}", hint="Give -o another file.") from None
