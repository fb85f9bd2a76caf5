"""`strata dbt …`: its arguments, and one call for each command."""

from __future__ import annotations

import time
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from strata_adapters.cli import output
from strata_adapters.cli.arguments import OPTIONS, Parser, parse_command
from strata_adapters.dbt.project import DbtProject, Request
from strata_adapters.dbt.settings import parse_yaml
from strata_adapters.errors import ProjectError, did_you_mean
from strata_adapters.report import text

_SELECTORS: dict[str, Any] = {"metavar": "SELECTOR", "action": "extend", "nargs": "+", "default": []}
_OPTIONS: dict[str, dict[str, Any]] = OPTIONS | {
    "path": {"metavar": "PROJECT", "help": "the dbt project's folder (default: .)"},
    "model": {},
    "--target": {"metavar": "NAME", "help": "a target of the dbt profile"},
    "--profiles-dir": {"metavar": "FOLDER", "type": Path, "help": "where profiles.yml is"},
    "--vars": {"metavar": "YAML", "default": "", "help": "values for var(), as dbt takes them"},
    "--select": _SELECTORS | {"help": "only these nodes, in dbt's syntax"},
    "--exclude": _SELECTORS | {"help": "not these nodes"},
}
_PROFILE = "path? -t/--target --profiles-dir"
_NODES = f"{_PROFILE} --vars -s/--select --exclude --now"
_REFRESH = f"{_NODES} -f/--full-refresh --allow-removal --threads"
_RUN = f"{_REFRESH} --openlineage"
_COMMANDS = {
    "init": ("add the strata package to a dbt project", "path?"),
    "plan": ("show what would be built, why, and what goes to dbt", _REFRESH),
    "run": ("refresh the stale models", _RUN),
    "build": ("as run, with changed seeds, snapshots and the tests of what changed", _RUN),
    "status": ("show the state of each node", f"{_NODES} --check"),
    "history": ("show past runs and checks", f"model? {_PROFILE} --last --now"),
    "explain": ("show a model's edges and physical layout", f"model {_PROFILE} --vars"),
    "verify": ("compare each table with a rebuild from scratch", _NODES),
    "lineage": ("show what a node or a column is made from, and what is made from it", ""),
}
_NAME_WIDTH = 24


def run_dbt_command(words: Sequence[str]) -> int:
    arguments = _parse(words)
    path = Path(arguments.path or ".")
    if arguments.command == "init":
        from strata_adapters.dbt.install import install_package

        return output.print_files(arguments, path, install_package(path), "Wrote", "dbt deps")
    variables = parse_yaml(getattr(arguments, "vars", ""), "--vars")
    project = DbtProject(path, arguments.target, arguments.profiles_dir, variables)
    if arguments.command == "history":
        return _history(project, arguments)
    if arguments.command == "explain":
        return output.print_explanation(arguments, project.explain(arguments.model))
    request = Request(
        **{name: value for name, value in vars(arguments).items() if name in Request.__dataclass_fields__}
    )
    if arguments.command == "status":
        return output.print_status(arguments, project.status(request))
    if arguments.command == "verify":
        return output.print_outcome(arguments, project.verify(request), text.verify_lines)
    if arguments.command == "plan":
        return output.print_outcome(arguments, project.plan(request), text.plan_lines)
    start, options = time.perf_counter(), {"build": arguments.command == "build", "threads": arguments.threads}
    with output.progress(arguments, _NAME_WIDTH) as listener:
        report = project.run(request, **options, listener=listener)
    return output.print_run(arguments, report, (*report.models, *report.tests), start)


def _history(project: DbtProject, arguments: Namespace) -> int:
    from strata_adapters.report.history import history_lines

    name = arguments.model
    history = project.history(name, arguments.last, arguments.now)
    if name and not history.models:
        names = [model.name for model in project.history(None, 1, None).models]
        hint = did_you_mean(name, names) or "`strata dbt history` lists the nodes that have run on this target."
        raise ProjectError(f"there is no history of a model named '{name}'", hint=hint)
    output.print_report(arguments, {"ok": True, **history.to_json()}, history_lines(history, name))
    return 0


def _parse(words: Sequence[str]) -> Namespace:
    parser = Parser(prog="strata dbt", description="Runs a dbt project, and rebuilds only what changed.")
    arguments = parse_command(parser, _COMMANDS, _OPTIONS, words)
    for selectors in (getattr(arguments, name, []) for name in ("select", "exclude")):
        if arguments.path is None and len(selectors) > 1 and is_dbt_project(selectors[-1]):
            arguments.path = selectors.pop()
    model = getattr(arguments, "model", None)
    if model and (arguments.path or words[0] == "history") and is_dbt_project(model):
        arguments.model, arguments.path = arguments.path, arguments.model
    return arguments


def is_dbt_project(word: str) -> bool:
    return Path(word, "dbt_project.yml").is_file()
