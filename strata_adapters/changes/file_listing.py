"""The files of a source at one moment."""

from __future__ import annotations

import glob
import os
import re
import stat
from dataclasses import dataclass
from pathlib import Path

from strata_adapters.errors import ModelError
from strata_adapters.project.graph import Source

_WILDCARD = re.compile(r"[*?\[]")
_EXTENSION = re.compile(r"(\.[A-Za-z][A-Za-z0-9]*)+$")


@dataclass(frozen=True)
class ListedFile:
    path: str
    size: int
    modified_ns: int
    #: Tools such as tar and `cp -p` set the time of modification, but none can set these two.
    changed_ns: int
    inode: int

    @property
    def version(self) -> str:
        return f"{self.size}:{self.modified_ns}:{self.changed_ns}:{self.inode}"

    @property
    def moved(self) -> bool:
        return stat_file(self.path) != self


def stat_file(path: str) -> ListedFile | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    if not stat.S_ISREG(status.st_mode):
        return None
    return ListedFile(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


def list_files(source: Source, folder: Path) -> dict[str, ListedFile]:
    """Files by the name that the pattern gives them, so that a project can move. A folder means all below it."""
    position = source.declared.path.position() if source.declared and source.declared.path else None
    files: dict[str, ListedFile] = {}
    for written in source.patterns:
        if "://" in written:
            hint = "Copy the files to a local folder, or load them into the warehouse and use `table:`."
            raise ModelError(f"source {source.name} is not a local path", hint=hint, position=position)
        matched = {
            name: file
            for name in _names(source, os.path.expanduser(written), folder)
            if (file := stat_file(os.path.abspath(os.path.join(folder, name))))
        }
        if not matched:
            raise ModelError(
                f"source {source.name}: no file {'matches' if _WILDCARD.search(written) else 'is at'} {written}",
                hint=f"Relative paths start at {folder}. The tables that read it were left as they are.",
                position=position,
            )
        files |= matched
    return files


def hive_base(source: Source, folder: Path) -> str:
    """Below this folder, `name=value` folders are columns: the project's own, or else the pattern's fixed part."""
    pattern = Path(os.path.normpath(folder / Path(source.patterns[0]).expanduser()))
    if pattern.is_relative_to(folder):
        return str(folder)
    return str(next(parent for parent in [pattern, *pattern.parents] if os.path.isdir(parent)))


def _names(source: Source, pattern: str, folder: Path) -> list[str]:
    literal = os.path.join(folder, pattern)
    if os.path.isdir(literal):
        if os.path.isdir(os.path.join(literal, "_delta_log")):
            problem = f"source {source.name}: {pattern} is a Delta table, whose files also hold rows that were deleted"
            raise ModelError(problem, hint="Export its rows to Parquet, or use `table:` on a warehouse that reads it.")
        below = glob.glob("**", root_dir=literal, recursive=True)
        return sorted(os.path.join(pattern, name) for name in below if not any(map(_is_marker, name.split(os.sep))))
    if os.path.exists(literal):
        return [pattern]
    if source.declared is None:
        # A call in SQL reads what it would read in the engine.
        return sorted(glob.glob(pattern, root_dir=folder, recursive=True, include_hidden=True))
    in_any_case = _EXTENSION.sub(lambda end: "".join(f"[{c.lower()}{c.upper()}]" for c in end[0]), pattern)
    names = glob.glob(in_any_case if _WILDCARD.search(pattern) else pattern, root_dir=folder, recursive=True)
    written = set(pattern.split(os.sep))
    return sorted(name for name in names if not any(_is_scratch(p) and p not in written for p in name.split(os.sep)))


def _is_marker(part: str) -> bool:
    """Writers leave such as _SUCCESS and _spark_metadata beside the data. `_day=1` is a column."""
    return (part.startswith("_") and "=" not in part) or _is_scratch(part)


def _is_scratch(part: str) -> bool:
    """The unfinished work of Spark or Hive, or the lock of a workbook that is open."""
    return part == "_temporary" or part.startswith(("_tmp.", "_task_tmp.", "~$"))
