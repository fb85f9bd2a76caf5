"""A dbt project's folder, and the YAML files that `strata dbt init` edits."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from strata_adapters.errors import Position, ProjectError
from strata_adapters.project.text_files import read_text, shown_path

INSTALL_DBT = "Install dbt-core and your adapter into this environment, as in: pip install dbt-core dbt-duckdb"


def project_folder(path: Path) -> Path:
    if not (path / "dbt_project.yml").is_file():
        raise ProjectError(f"there is no dbt_project.yml in {path}", hint="Name the dbt project's folder.")
    return path.resolve()


def read_yaml(file: Path) -> dict[str, Any]:
    return parse_yaml(read_text(file, shown_path(file)), shown_path(file))


def parse_yaml(text: str, shown: str) -> dict[str, Any]:
    try:
        import yaml
    except ImportError:
        raise ProjectError("`strata dbt` needs dbt, which is not installed", hint=INSTALL_DBT) from None
    try:
        found = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)) or {}
    except yaml.YAMLError as error:
        # The line itself is not shown, since it may hold a password.
        mark = getattr(error, "problem_mark", None)
        position = Position(shown, mark.line + 1, mark.column + 1, "") if mark else None
        problem = f"not valid YAML: {getattr(error, 'problem', None) or 'it cannot be read'}"
        raise ProjectError(problem, hint="Check the indentation and the quotes.", position=position) from None
    if not isinstance(found, dict):
        raise ProjectError(f"{shown} must be a YAML mapping", hint="Write it as `name: value`.")
    return found
