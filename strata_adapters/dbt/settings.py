"""Finds a dbt project and its profile. It is read on every run, without dbt, so that no credential is ever cached."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from strata_adapters.errors import Position, ProjectError, did_you_mean
from strata_adapters.project.templating import render_value
from strata_adapters.project.text_files import read_text, shown_path
from strata_adapters.redaction import looks_secret, remember_secret

INSTALL_DBT = "Install dbt-core and your adapter into this environment, as in: pip install dbt-core dbt-duckdb"
# Values are text here; each plugin converts the ones that it needs.
_TYPE_FILTER = re.compile(r"\|\s*as_(?:number|bool|native|text)\b")


@dataclass(frozen=True)
class DbtSettings:
    """`output` is the chosen target of the profile, rendered."""

    folder: Path
    profiles_folder: Path
    target: str
    variables: Mapping[str, Any] = field(repr=False)
    output: Mapping[str, Any] = field(repr=False)

    @property
    def name(self) -> str:
        return str(_rendered(read_yaml(self.folder / "dbt_project.yml").get("name")))

    @property
    def adapter(self) -> str:
        return str(self.output["type"])

    @property
    def public_output(self) -> dict[str, str]:
        """The settings that can shape compiled SQL through `target`."""
        return {name: repr(value) for name, value in self.output.items() if not _holds_secret(name, value)}


def project_folder(path: Path) -> Path:
    if not (path / "dbt_project.yml").is_file():
        raise ProjectError(f"there is no dbt_project.yml in {path}", hint="Name the dbt project's folder.")
    return path.resolve()


def load_settings(
    path: Path, target: str | None, profiles_dir: Path | None, variables: Mapping[str, Any]
) -> DbtSettings:
    folder = project_folder(path)
    name = os.environ.get("DBT_PROFILE") or _rendered(read_yaml(folder / "dbt_project.yml").get("profile"))
    named_folder = profiles_dir or os.environ.get("DBT_PROFILES_DIR")
    places = [Path(named_folder)] if named_folder else [Path.cwd(), folder, Path.home() / ".dbt"]
    file = next((place / "profiles.yml" for place in places if (place / "profiles.yml").is_file()), None)
    if file is None:
        searched = ", ".join(dict.fromkeys(map(str, places)))
        raise ProjectError(f"there is no profiles.yml in {searched}", hint="Name its folder with --profiles-dir.")
    profile = _entry(read_yaml(file), name, "profile", file, "Add it, or correct `profile` in dbt_project.yml.")
    chosen = target or os.environ.get("DBT_TARGET") or _rendered(profile.get("target", "default"))
    output = _rendered(_entry(profile.get("outputs"), chosen, "target", file, "Choose one with --target."))
    if not output.get("type"):
        raise ProjectError(
            f"the target '{chosen}' in {shown_path(file)} has no type", hint="Add `type: duckdb` or its kin."
        )
    for key, value in (*output.items(), *variables.items()):
        if isinstance(value, str | int) and _holds_secret(key, value):
            remember_secret(str(value))
    return DbtSettings(folder, file.parent.resolve(), str(chosen), variables, output)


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


def _entry(entries: object, name: object, what: str, file: Path, advice: str) -> dict[str, Any]:
    known = entries if isinstance(entries, dict) else {}
    if not isinstance(found := known.get(name), dict):
        names = [str(each) for each in known if each != "config"]
        hint = did_you_mean(str(name), names) or f"It has: {', '.join(names) or 'none'}. {advice}"
        raise ProjectError(f"{shown_path(file)} has no {what} named '{name}'", hint=hint)
    return found


def _rendered(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rendered(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_rendered, value))
    return render_value(_TYPE_FILTER.sub("", value)) if isinstance(value, str) else value


def _holds_secret(name: object, value: object) -> bool:
    nested = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return name == "pass" or looks_secret(str(name)) or any(_holds_secret(*each) for each in nested)
