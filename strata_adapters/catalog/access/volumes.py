"""The files of a volume."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from strata_adapters.catalog.access.reader import Reader
from strata_adapters.catalog.objects.names import is_storable, shown
from strata_adapters.catalog.objects.vocabulary import Entry, NotFound
from strata_adapters.errors import ProjectError, StrataError

_LONGEST_PATH = 800
_LONGEST_PART = 200


def prefix(volume: Entry) -> str:
    """By id, so that no file moves when the volume does."""
    return f"volumes/{volume.id}"


def put(reader: Reader, volume: Entry, path: str, content: IO[bytes]) -> None:
    inside = _inside(volume, path)
    with _audited(reader, "put", volume, path):
        reader.store.storage.put(inside, content)


def get(reader: Reader, volume: Entry, path: str) -> IO[bytes]:
    content = reader.store.storage.open(_inside(volume, path))
    if content is None:
        raise NotFound(f"{volume.coordinate} has no file {shown(path)}", hint="`strata catalog ls` lists its files.")
    return content


def files(reader: Reader, volume: Entry, folder: str) -> dict[str, int]:
    """Sizes, by path from the top of the volume."""
    folder = folder.rstrip("/")
    found = reader.store.storage.list(_inside(volume, folder) if folder else prefix(volume))
    return {f"{folder}/{path}" if folder else path: size for path, size in sorted(found.items())}


def remove(reader: Reader, volume: Entry, path: str) -> None:
    get(reader, volume, path).close()
    with _audited(reader, "remove", volume, path):
        reader.store.storage.delete(_inside(volume, path))


def clear(reader: Reader, volume: Entry) -> None:
    for path in reader.store.storage.list(prefix(volume)):
        reader.store.storage.delete(f"{prefix(volume)}/{path}")


@contextmanager
def _audited(reader: Reader, action: str, volume: Entry, path: str) -> Iterator[None]:
    """Storage has no transactions, so the log is written first: a crash may leave a line too many, never too few."""
    reader.record(action, volume, path)
    try:
        yield
    except BaseException:
        with suppress(StrataError):
            reader.audit.add(reader.actor, action, "aborted", volume.coordinate, object_id=volume.id, detail=path)
        raise


def _inside(volume: Entry, path: str) -> str:
    parts = path.split("/")
    if re.search(r"[\\\x00-\x1f\x7f]|^[A-Za-z]:", path) or not is_storable(path) or {"", ".", ".."} & set(parts):
        hint = "Give a relative path, such as reports/2025.pdf, with / between its parts and no `..`."
        raise ProjectError(f"{shown(path)} is not a path inside a volume", hint=hint)
    if len(path.encode()) > _LONGEST_PATH or any(len(part.encode()) > _LONGEST_PART for part in parts):
        hint = f"A path has at most {_LONGEST_PATH} bytes, and each of its parts at most {_LONGEST_PART}."
        raise ProjectError(f"the path {shown(path)} is too long", hint=hint)
    return f"{prefix(volume)}/{path}"
