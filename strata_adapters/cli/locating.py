"""Tells which word of a command is the project, since people put it on either side of the others."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

from strata_adapters.api import Project, load_project_or_warehouse
from strata_adapters.cli.arguments import parse_variables
from strata_adapters.commands.configured import ConfiguredWarehouse
from strata_adapters.errors import ProjectError
from strata_adapters.project.config import CONFIG_FILE


def project_of(arguments: Namespace) -> Project:
    take_project_from_selection(arguments)
    return Project(Path(arguments.path or "."), arguments.warehouse, arguments.target, parse_variables(arguments.var))


def project_or_warehouse(arguments: Namespace) -> ConfiguredWarehouse:
    variables = parse_variables(arguments.var)
    return load_project_or_warehouse(arguments.project, arguments.warehouse, arguments.target, variables)


def settle_project(arguments: Namespace, subject: str) -> None:
    """The project may also be given as the other commands take it: as a PATH, on either side of the subject."""
    if arguments.path is None:
        return
    if arguments.project is not None:
        raise ProjectError(f"unexpected argument '{arguments.path}'", hint="Put text that has spaces in quotes.")
    if is_project(getattr(arguments, subject)) and not is_project(arguments.path):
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
    """`--select a b PATH` hands the path to --select."""
    selected = getattr(arguments, "select", [])
    if arguments.path is None and len(selected) > 1 and is_project(selected[-1]):
        arguments.path = selected.pop()
