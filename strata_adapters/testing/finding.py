"""Finds a project's test files, and a test file's project."""

from __future__ import annotations

from pathlib import Path

from strata_adapters.errors import ProjectError
from strata_adapters.project.config import CONFIG_FILE
from strata_adapters.project.discovery import SUFFIX, files_below


def files_of_tests(folder: Path) -> list[Path]:
    """Each `.toml` below `tests/`, and each `.test.toml` anywhere."""
    return sorted(
        file
        for file in files_below(folder, ".toml")
        if file.name != CONFIG_FILE and (file.is_relative_to(folder / "tests") or file.name.endswith(".test.toml"))
    )


def project_above(file: Path) -> Path:
    """The nearest folder with a `strata.toml`; or else the nearest with `.strata` files, in it or one level down."""
    above = file.resolve().parents
    for pattern in ([CONFIG_FILE], [f"?*{SUFFIX}", f"*/?*{SUFFIX}"]):
        for folder in above if pattern == [CONFIG_FILE] else above[:2]:
            if any(any(folder.glob(each)) for each in pattern):
                return folder
    raise ProjectError(
        f"{file} is in no project", hint=f"Put a {CONFIG_FILE}, even an empty one, in the project's folder."
    )
