"""Local copies of objects. Each is named for its object's version, so it never changes and needs no index."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import quote

from strata_adapters.changes.objects.client import StoredObject
from strata_adapters.errors import ModelError
from strata_adapters.receipts import digest

_FOLDER = Path(".strata", "objects")
# What a file system, or an engine that takes every path for a pattern, would not take as it is.
_UNSAFE = re.compile(r"[\x00-\x1f\\*?\[]")
_ENDING = re.compile(r"(\.[A-Za-z0-9]{1,10}){1,2}$")
_LONGEST_NAME, _KEPT_CHARACTERS = 255, 60


class Copies:
    """One folder for each source's path. Commands share a lock on them all, and the last to leave clears out."""

    def __init__(self, project: Path) -> None:
        import fcntl

        self._held = ExitStack()
        self._listed: dict[Path, set[str]] = {}
        self._root = _in_project(project) or Path(self._held.enter_context(tempfile.TemporaryDirectory("-strata")))
        self._lock = os.open(self._root, os.O_RDONLY)
        self._held.callback(os.close, self._lock)
        with suppress(OSError):  # where there are no locks, nothing is cleared out either
            fcntl.flock(self._lock, fcntl.LOCK_SH)

    @staticmethod
    def exist(project: Path) -> bool:
        return os.access(project / _FOLDER, os.W_OK)

    def folder(self, path: str) -> Path:
        return self._root / digest(path)

    def place(self, path: str, name: str, listed: StoredObject) -> str:
        """Where the copy goes. It keeps the `name=value` folders, the order and the extension of its `name`."""
        *folders, last = name.split("/")
        parts = [*(_folder_name(each, listed) for each in folders), _plain_name(last)]
        ending = _ENDING.search(last)
        own = digest([listed.url, listed.version]) + (ending[0] if ending else "")
        return "/".join([str(self.folder(path)), *parts, own])

    def keep_only(self, path: str, places: Iterable[str]) -> None:
        """The other copies of this path are of objects that have changed or gone."""
        self._listed[self.folder(path)] = {place.rpartition("/")[2] for place in places}

    def make(self, place: str, listed: StoredObject, fetch: Callable[[StoredObject, Path], None]) -> None:
        copy = Path(place)
        with suppress(OSError):
            if copy.stat().st_size == listed.size:
                return
        draft = copy.with_name(f"{os.urandom(8).hex()}.part")
        try:
            copy.parent.mkdir(parents=True, exist_ok=True)
            draft.touch(0o600)
            fetch(listed, draft)
            draft.replace(copy)
        except OSError as error:
            hint = f"Check that {self._root} has room. It is safe to delete."
            raise ModelError(f"{listed.url} cannot be copied to this machine: {error.strerror}", hint=hint) from None
        finally:
            with suppress(OSError):
                draft.unlink()

    def close(self, paths: Collection[str] | None) -> None:
        """`paths` are those of all the project's sources, if they are known."""
        import fcntl

        with self._held, suppress(OSError):
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for folder, names in self._listed.items():
                _clear_out(folder, names)
            for folder in set() if paths is None else {*self._root.iterdir()} - {*map(self.folder, paths)}:
                shutil.rmtree(folder, ignore_errors=True)


def _in_project(project: Path) -> Path | None:
    """None for a project that is read-only, or whose copies are another user's."""
    root = project.absolute() / _FOLDER
    with suppress(OSError):
        root.parent.mkdir(exist_ok=True)
        if not (ignored := root.parent / ".gitignore").exists():
            ignored.write_text("*\n")
        root.mkdir(0o700, exist_ok=True)
        # What is not a known copy is deleted from it, so it must not lead elsewhere.
        if not root.is_symlink() and os.access(root, os.W_OK):
            root.chmod(0o700)
            return root
    return None


def _folder_name(part: str, listed: StoredObject) -> str:
    if "=" not in part[1:]:
        return _plain_name(part)
    # The reader decodes these escapes.
    name = _UNSAFE.sub(lambda found: quote(found[0]), part)
    if len(name.encode()) > _LONGEST_NAME:
        problem = f"{listed.url}: a name=value folder has more than {_LONGEST_NAME} bytes"
        raise ModelError(problem, hint="Shorten it, or move the object out of the source's path.")
    return name


def _plain_name(part: str) -> str:
    """Two may get the same one, since the copy's own name tells them apart."""
    name = _UNSAFE.sub("_", part[:_KEPT_CHARACTERS]).replace("=", "_")
    return name if name.strip(".") else f"_{name}"


def _clear_out(folder: Path, kept: Collection[str]) -> None:
    for above, _, names in os.walk(folder, topdown=False):
        for name in names:
            if name not in kept:
                Path(above, name).unlink()
        if not any(name in kept for name in names):
            with suppress(OSError):  # it has folders
                Path(above).rmdir()
