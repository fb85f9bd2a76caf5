"""`strata dbt …`: its own arguments, and one call for each command. All other flags are dbt's."""

from __future__ import annotations

import re
import sys
import time
from argparse import Namespace
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from strata_adapters.cli import output
from strata_adapters.cli.arguments import OPTIONS, Parser, parse_command
from strata_adapters.cli.locating import is_dbt_project
from strata_adapters.dbt.project import DbtProject
from strata_adapters.dbt.session import Options
from strata_adapters.errors import ProjectError, did_you_mean
from strata_adapters.report import text
from strata_adapters.report.printable import printable

_OPTIONS: dict[str, dict[str, Any]] = OPTIONS | {
    "path": {"metavar": "PROJECT", "help": "the dbt project's folder (default: as dbt finds it)"},
    "model": {},
    "--against": {"metavar": "TARGET", "required": True, "help": "the target to compare with, such as production's"},
}
_REFRESH = "path? --now --allow-removal --strict --partial"
_RUN = f"{_REFRESH} --openlineage"
_COMMANDS = {
    "init": ("add the strata package to a dbt project", "path?"),
    "plan": ("show what would be built, why, and what goes to dbt", _REFRESH),
    "run": ("dbt run, which refreshes only what is stale", _RUN),
    "build": ("dbt build, likewise", _RUN),
    "test": ("dbt test, which skips what passed and still stands", "path? --now"),
    "status": ("show the state of each node", "path? --now --check"),
    "history": ("show past runs and checks", "model? path? --last --now"),
    "explain": ("show a model's grain, edges and physical layout", "model path?"),
    "verify": ("compare each table with a rebuild from scratch", "path? --now"),
    "diff": ("compare the target's tables with another target's", "path? --against --format:diff --sample"),
    "lineage": ("show what a node or a column is made from, and what is made from it", ""),
}
_NAME_WIDTH = 24
_TAKE_ONE_VALUE = ("-t", "--target", "--profile", "--profiles-dir", "--project-dir", "--vars", "--threads", "--state")
_TAKES_A_FOLDER = re.compile(r"^-(?:[sm]|-select|-exclude|-models?|-[\w-]*(?:dir|path|state))$")


def run_dbt_command(words: Sequence[str]) -> int:
    arguments, flags = _parse(words)
    path = Path(arguments.path) if arguments.path else None
    if arguments.command == "init":
        from strata_adapters.dbt.install import install_package

        return output.print_files(arguments, path or Path(), install_package(path or Path()), "Wrote", "dbt deps")
    options = Options(**{name: v for name, v in vars(arguments).items() if name in Options.__dataclass_fields__})
    project = DbtProject(path, flags, options)
    if arguments.command == "history":
        return _history(project, arguments)
    if arguments.command == "explain":
        return output.print_explanation(arguments, project.explain(arguments.model))
    if arguments.command == "status":
        return output.print_status(arguments, project.status())
    if arguments.command == "verify":
        return output.print_outcome(arguments, project.verify(), text.verify_lines)
    if arguments.command == "diff":
        from strata_adapters.cli.environment_commands import print_diff

        return print_diff(arguments, project.diff(arguments.against))
    if arguments.command == "plan":
        return output.print_outcome(arguments, project.plan(), text.plan_lines)
    start = time.perf_counter()
    with output.progress(arguments, _NAME_WIDTH) as listener:
        report = project.run(arguments.command, listener, getattr(arguments, "openlineage", None))
    for error in report.errors:
        print(printable(f"error: {error}"), file=sys.stderr)
    return output.print_run(arguments, report, (*report.models, *report.tests), start)


def _history(project: DbtProject, arguments: Namespace) -> int:
    from strata_adapters.report.history import history_lines

    name = arguments.model
    history = project.history(name, arguments.last)
    if name and not history.models:
        names = [model.name for model in project.history(None, 1).models]
        hint = did_you_mean(name, names) or "`strata dbt history` lists the nodes that have run on this target."
        raise ProjectError(f"there is no history of a model named '{name}'", hint=hint)
    output.print_report(arguments, {"ok": True, **history.to_json()}, history_lines(history, name))
    return 0


def _parse(words: Sequence[str]) -> tuple[Namespace, list[str]]:
    parser = Parser(prog="strata dbt", description="Runs a dbt project, and rebuilds only what changed.")
    own, flags = _split(words) if words and words[0] in _COMMANDS.keys() - {"init"} else (list(words), [])
    arguments = parse_command(parser, _COMMANDS, _OPTIONS, own)
    model = getattr(arguments, "model", None)
    if model and (arguments.path or words[0] == "history") and is_dbt_project(model):
        arguments.model, arguments.path = arguments.path, arguments.model
    return arguments, flags


def _split(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Strata's words, and dbt's. A word after one of dbt's flags is dbt's, unless it can only be the project."""
    known = {"--json", "-h", "--help", *(name.partition(":")[0] for name in _COMMANDS[words[0]][1].split())}
    own, flags, is_dbts = [words[0]], list[str](), False
    for before, word in pairwise(words):
        if word.startswith("-"):
            is_dbts = word.partition("=")[0] not in known
        is_project = not _TAKES_A_FOLDER.search(before) and not word.startswith("-") and is_dbt_project(word)
        (flags if is_dbts and not is_project else own).append(word)
        is_dbts = is_dbts and before not in _TAKE_ONE_VALUE and not (word.startswith("--") and "=" in word)
    return own, flags
