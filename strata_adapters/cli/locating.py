"""Tells which word of a command is the project, since people put it on either side of the others."""

from __future__ import annotations

import json
import os
from argparse import Namespace
from pathlib import Path

from strata_adapters.api import Project, load_project_or_warehouse
from strata_adapters.cli.arguments import parse_variables
from strata_adapters.commands.configured import AnyProject, ConfiguredWarehouse, selection
from strata_adapters.errors import ProjectError
from strata_adapters.project.config import CONFIG_FILE


def project_of(arguments: Namespace) -> Project:
    take_project_from_selection(arguments)
    path, variables = Path(arguments.path or "."), parse_variables(arguments.var)
    return Project(path, arguments.warehouse, arguments.target, variables, getattr(arguments, "env", None))


def project_or_warehouse(arguments: Namespace) -> ConfiguredWarehouse:
    variables = parse_variables(arguments.var)
    if (env := getattr(arguments, "env", None)) is not None:
        return Project(Path(arguments.project or "."), arguments.warehouse, arguments.target, variables, env)
    return load_project_or_warehouse(arguments.project, arguments.warehouse, arguments.target, variables)


def dbt_project_of(arguments: Namespace, path: str | None) -> AnyProject | None:
    if (flags := dbt_flags(arguments, path)) is None:
        return None
    from strata_adapters.dbt.serving import ServedDbtProject

    return ServedDbtProject(Path(path or "."), flags)


def dbt_flags(arguments: Namespace, path: str | None, *, is_known: bool = False) -> list[str] | None:
    """The options as dbt takes them; None unless the command is for a dbt project."""
    # The current folder may be any when a warehouse is named.
    if not is_known and not (is_dbt_project(path or ".") and (path or not arguments.warehouse)):
        if arguments.profiles_dir or arguments.vars:
            raise ProjectError("--profiles-dir and --vars are for a dbt project", hint="Give its folder.")
        return None
    from strata_adapters.dbt.settings import parse_yaml

    if getattr(arguments, "env", None) is not None:
        raise ProjectError("a dbt project has targets, not environments", hint="Choose one with --target.")
    if arguments.warehouse:
        raise ProjectError("a dbt project's warehouse is in its profile", hint="Choose one with --target.")
    variables = {**parse_yaml(arguments.vars or "", "--vars"), **parse_variables(arguments.var)}
    given = {"--target": arguments.target, "--profiles-dir": arguments.profiles_dir}
    given["--vars"] = variables and json.dumps(variables, default=str)
    return [word for flag, value in given.items() if value for word in (flag, value)]


def is_dbt_project(word: str) -> bool:
    return os.path.isfile(Path(word, "dbt_project.yml"))  # noqa: PTH113  (Path's raises on a name that is too long)


def settle_project(arguments: Namespace, subject: str) -> None:
    """The project may also be given as the other commands take it: as a PATH, on either side of the subject."""
    if arguments.path is None:
        return
    if arguments.project is not None:
        raise ProjectError(f"unexpected argument '{arguments.path}'", hint="Put text that has spaces in quotes.")
    first, second = (is_project(word) or is_dbt_project(word) for word in (getattr(arguments, subject), arguments.path))
    if first and not second:
        arguments.project = getattr(arguments, subject)
        setattr(arguments, subject, arguments.path)
    else:
        arguments.project = arguments.path


def is_path(word: str) -> bool:
    """Whether a word that could be a model's name is a project. A folder of models may be named like one of them."""
    return is_project(word) and not (word.isidentifier() and (Path() / CONFIG_FILE).exists())


def is_project(word: str) -> bool:
    path = Path(word)
    try:
        return path.is_file() if path.suffix == ".strata" else path.is_dir() and any(path.rglob("?*.strata"))
    except OSError:  # SQL is often too long for a file's name.
        return False


def take_project_from_selection(arguments: Namespace) -> None:
    """`--select a b PATH` hands the path to --select. Afterwards `select` holds what is excluded too."""
    selected, excluded = getattr(arguments, "select", []), getattr(arguments, "exclude", [])
    for words in (selected, excluded):
        if arguments.path is None and len(words) > 1 and is_project(words[-1]):
            arguments.path = words.pop()
    if excluded:
        arguments.select, arguments.exclude = selection(selected, excluded), []
