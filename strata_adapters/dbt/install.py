"""`strata dbt init`: copies the macro packages into a dbt project, and lists them in its files."""

from __future__ import annotations

import json
import re
import shutil
from pathlib import Path
from typing import Any

from strata_adapters.dbt.settings import parse_yaml, project_folder, read_yaml
from strata_adapters.errors import ProjectError
from strata_adapters.project.plugins import installed_plugins
from strata_adapters.project.text_files import read_text, shown_path

# A copy, not a link into this environment, so that the project works for those who have only dbt.
_HOME = "local_packages"


def install_package(path: Path) -> list[Path]:
    """Returns what was written. Running it again updates the copies and changes nothing else."""
    folder = project_folder(path)
    brought = [each.dbt_package for plugin in installed_plugins() for each in plugin.dialects if each.dbt_package]
    packages = {
        str(read_yaml(each / "dbt_project.yml")["name"]): each
        for each in [*brought, Path(__file__).with_name("package")]
    }

    dependencies, project = folder / "dependencies.yml", folder / "dbt_project.yml"
    listing = (
        dependencies if dependencies.exists() and "packages" in read_yaml(dependencies) else folder / "packages.yml"
    )
    listed = (read_yaml(listing).get("packages") if listing.exists() else None) or []
    wanted = [{"local": f"{_HOME}/{name}"} for name in packages]
    edits = {listing: _with_entries(listing, "packages", [entry for entry in wanted if entry not in listed])}
    settings = read_yaml(project)
    order = [settings.get("name"), *packages]
    existing = [entry for entry in settings.get("dispatch") or () if entry.get("macro_namespace") == "strata"]
    if existing and not set(packages) <= set(existing[0].get("search_order") or ()):
        hint = f"Set its search_order to {json.dumps(order)}, and run this again."
        raise ProjectError(f"the dispatch entry for strata in {shown_path(project)} lacks a package", hint=hint)
    edits[project] = _with_entries(
        project, "dispatch", [] if existing else [{"macro_namespace": "strata", "search_order": order}]
    )

    for name, source in packages.items():
        shutil.copytree(source, folder / _HOME / name, dirs_exist_ok=True)
    for file, text in edits.items():
        if text is not None:
            line_end = "\r\n" if file.exists() and b"\r\n" in file.read_bytes() else "\n"
            file.write_text(text, encoding="utf-8", newline=line_end)
    return [*(folder / _HOME / name for name in packages), *(file for file, text in edits.items() if text is not None)]


def _with_entries(file: Path, key: str, entries: list[dict[str, Any]]) -> str | None:
    """The text with these entries first in a top-level list, and its comments kept; None if there are none."""
    if not entries:
        return None
    text = read_text(file, shown_path(file)) if file.exists() else ""
    before = parse_yaml(text, shown_path(file))
    heading = re.search(rf"^{key}:[ \t]*(\[\s*\])?[ \t]*(#.*)?(\n|\Z)", text, re.MULTILINE)
    head, tail = (text[: heading.start()], text[heading.end() :]) if heading else (f"{text.rstrip()}\n\n".lstrip(), "")
    first_item = re.search(r"^([ \t]*)- ", tail, re.MULTILINE) if before.get(key) else None
    indent = first_item[1] if first_item else "  "
    items = "".join(
        f"{indent}- " + f"\n{indent}  ".join(f"{k}: {json.dumps(v)}" for k, v in e.items()) + "\n" for e in entries
    )
    edited = f"{head}{key}:{f' {heading[2]}' if heading and heading[2] else ''}\n{items}{tail}"
    if (key in before and not heading) or parse_yaml(edited, shown_path(file)) != before | {
        key: [*entries, *(before.get(key) or ())]
    }:
        raise ProjectError(f"cannot add to `{key}` in {shown_path(file)} safely", hint=f"Add this yourself:\n{items}")
    return edited
