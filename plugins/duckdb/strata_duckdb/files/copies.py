"""Temporary copies, as CSV in UTF-8, of the files that DuckDB cannot read as they are."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TextIO, TypeVar, cast

from strata_adapters.receipts import digest
from strata_duckdb.files.format import file_error

if TYPE_CHECKING:
    from tempfile import TemporaryDirectory

T = TypeVar("T")


class Copies:
    """A copy's path is a folder followed by the whole path of its file. All are deleted with this object."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._made: dict[Path, tuple[tuple[int, ...], object]] = {}

    def folder(self, recipe: object) -> str:
        """Where the copies lie that were made in one way."""
        with self._lock:
            return str(Path(self._home.name, digest(recipe)))

    def make(self, folder: str, path: str, write: Callable[[TextIO], T]) -> T:
        """Have `write` fill the copy, unless it has done so for the file as it is now. Gives what it gave."""
        copy = Path(folder + path)
        with self._lock:
            try:
                status = Path(path).stat()
                version = status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
                if copy not in self._made or self._made[copy][0] != version:
                    self._made.pop(copy, None)
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    # Another thread may be reading the old copy.
                    unfinished = Path(self._home.name, "unfinished")
                    with unfinished.open("w", encoding="utf-8", newline="") as out:
                        result = write(out)
                    unfinished.replace(copy)
                    self._made[copy] = version, result
            except OSError as error:
                hint = "Check that the file is still there, and that the folder for temporary files (TMPDIR) has room."
                raise file_error(path, f"cannot be converted: {error.strerror}", hint) from error
            return cast(T, self._made[copy][1])

    @cached_property
    def _home(self) -> TemporaryDirectory[str]:
        from tempfile import TemporaryDirectory

        return TemporaryDirectory(prefix="strata-")
