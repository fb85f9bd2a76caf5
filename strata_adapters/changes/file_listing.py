"""The files of a source at one moment."""

from __future__ import annotations

import glob
import hashlib
import os
import re
import stat
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from strata_adapters.errors import ModelError, Position
from strata_adapters.project.graph import Source

WILDCARD = re.compile(r"[*?\[]")
_EXTENSION = re.compile(r"(\.[A-Za-z][A-Za-z0-9]*)+$")


@dataclass(frozen=True)
class SourceFile(ABC):
    #: Where the engine reads it.
    path: str
    size: int
    modified_ns: int

    @property
    @abstractmethod
    def version(self) -> str: ...

    @property
    @abstractmethod
    def moved(self) -> bool:
        """Whether what is at `path` may no longer be this version."""

    @abstractmethod
    def content(self) -> str:
        """Equal for two versions only if their bytes are."""


@dataclass(frozen=True)
class ListedFile(SourceFile):
    #: Tools such as tar and `cp -p` set the time of modification, but none can set these two.
    changed_ns: int
    inode: int

    @property
    def version(self) -> str:
        return f"{self.size}:{self.modified_ns}:{self.changed_ns}:{self.inode}"

    @property
    def moved(self) -> bool:
        return stat_file(self.path) != self

    def content(self) -> str:
        try:
            with open(self.path, "rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()[:32]
        except OSError as error:
            raise ModelError(f"{self.path}: cannot be opened: {error.strerror}") from error


class Listing:
    """A source's files, by name. Below the folder `base`, `name=value` folders are columns."""

    def __init__(self, files: Mapping[str, SourceFile], base: str) -> None:
        self.files = files
        self.base = base

    def fetch(self, names: Collection[str]) -> None:
        """See that these files are at their paths. Local ones are already."""

    def naming_files(self) -> AbstractContextManager[None]:
        """Errors raised in it call the files what the user calls them."""
        return nullcontext()


def local_listing(source: Source, folder: Path) -> Listing:
    return Listing(list_files(source, folder), _hive_base(source, folder))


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
    files: dict[str, ListedFile] = {}
    for written in source.patterns:
        if "://" in written:
            hint = "Copy the files to a local folder or to S3, or load them into the warehouse and use `table:`."
            problem = f"source {source.name} is not a local path, nor one that starts with s3://"
            raise ModelError(problem, hint=hint, position=path_position(source))
        matched = {
            name: file
            for name in _names(source, os.path.expanduser(written), folder)
            if (file := stat_file(os.path.abspath(os.path.join(folder, name))))
        }
        if not matched:
            raise no_match(source, written, f"Relative paths start at {folder}.")
        files |= matched
    return files


def path_position(source: Source) -> Position | None:
    return source.declared.path.position() if source.declared and source.declared.path else None


def no_match(source: Source, written: str, hint: str) -> ModelError:
    return ModelError(
        f"source {source.name}: no file {'matches' if WILDCARD.search(written) else 'is at'} {written}",
        hint=f"{hint} The tables that read it were left as they are.",
        position=path_position(source),
    )


def delta_refusal(subject: str) -> ModelError:
    problem = f"{subject} is a Delta table, whose files also hold rows that were deleted"
    return ModelError(problem, hint="Export its rows to Parquet, or use `table:` on a warehouse that reads it.")


def in_any_case(pattern: str) -> str:
    """With an extension that matches in any case."""
    return _EXTENSION.sub(lambda end: "".join(f"[{c.lower()}{c.upper()}]" for c in end[0]), pattern)


def _hive_base(source: Source, folder: Path) -> str:
    """Below this folder, `name=value` folders are columns: the project's own, or else the pattern's fixed part."""
    pattern = Path(os.path.normpath(folder / Path(source.patterns[0]).expanduser()))
    if pattern.is_relative_to(folder):
        return str(folder)
    return str(next(parent for parent in [pattern, *pattern.parents] if os.path.isdir(parent)))


def _names(source: Source, pattern: str, folder: Path) -> list[str]:
    literal = os.path.join(folder, pattern)
    if os.path.isdir(literal):
        if os.path.isdir(os.path.join(literal, "_delta_log")):
            raise delta_refusal(f"source {source.name}: {pattern}")
        below = glob.glob("**", root_dir=literal, recursive=True)
        return sorted(os.path.join(pattern, name) for name in below if not any(map(is_marker, name.split(os.sep))))
    if os.path.exists(literal):
        return [pattern]
    if source.declared is None:
        # A call in SQL reads what it would read in the engine.
        return sorted(glob.glob(pattern, root_dir=folder, recursive=True, include_hidden=True))
    names = glob.glob(in_any_case(pattern) if WILDCARD.search(pattern) else pattern, root_dir=folder, recursive=True)
    written = set(pattern.split(os.sep))
    return sorted(name for name in names if not any(is_scratch(p) and p not in written for p in name.split(os.sep)))


def is_marker(part: str) -> bool:
    """Writers leave such as _SUCCESS and _spark_metadata beside the data. `_day=1` is a column."""
    return (part.startswith("_") and "=" not in part) or is_scratch(part)


def is_scratch(part: str) -> bool:
    """The unfinished work of Spark or Hive, or the lock of a workbook that is open."""
    return part == "_temporary" or part.startswith(("_tmp.", "_task_tmp.", "~$"))
