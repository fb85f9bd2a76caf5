"""Results of parsing and analysis, keyed by all that went into them. The file is always safe to delete."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from strata_adapters.receipts import digest

_FOLDER = ".strata"
T = TypeVar("T")


class Cache:
    """Values are what msgspec can store. With no folder, nothing is kept between processes."""

    def __init__(self, folder: Path | None) -> None:
        self._file = folder / _FOLDER / "cache.json" if folder else None
        self._stored = self._read()
        self._used: dict[str, Any] = {}
        self._grew = False

    def get(self, key: object, kind: type[T], compute: Callable[[], T], *, secret: bool = False) -> T:
        """The value for `key`, computed if it is not known. A secret one is never kept."""
        if secret:
            return compute()
        if (value := self.peek(key, kind)) is None:
            self.put(key, value := compute())
        return value

    def peek(self, key: object, kind: type[T]) -> T | None:
        name = digest(key)
        return (
            msgspec.convert(self._used.setdefault(name, self._stored[name]), kind, str_keys=True)
            if name in self._stored
            else None
        )

    def put(self, key: object, value: object) -> None:
        self._stored[digest(key)] = self._used[digest(key)] = msgspec.to_builtins(value, str_keys=True)
        self._grew = True

    def save(self) -> None:
        """Write what was used, and as much again of what was not. A read-only project goes without a cache."""
        if self._file is None or not self._grew:
            return
        idle = [item for item in self._stored.items() if item[0] not in self._used][-len(self._used) - 50 :]
        body = json.dumps(dict(idle) | self._used, separators=(",", ":"))
        draft = self._file.with_suffix(f".{os.getpid()}")
        with suppress(OSError):
            self._file.parent.mkdir(exist_ok=True)
            (self._file.parent / ".gitignore").write_text("*\n")
            draft.write_text(f"{_seal(body)}\n{body}")
            draft.replace(self._file)
        self._grew = False

    def _read(self) -> dict[str, Any]:
        if self._file is not None:
            with suppress(OSError, ValueError):
                seal, _, body = self._file.read_text().partition("\n")
                if seal == _seal(body):
                    return dict(json.loads(body))
        return {}


def _seal(body: str) -> str:
    """Ties a cache to its content and to the code that made it, so that damage or an upgrade empties it."""
    root, sqlglot = Path(__file__).parent.parent, find_spec("sqlglot")
    code = [
        root / "receipts.py",
        root / "tables.py",
        root / "changes" / "inventory.py",
        *sorted((root / "analysis").rglob("*.py")),
        Path((sqlglot and sqlglot.origin) or __file__),
    ]
    return digest([sha256(body.encode()).hexdigest(), [file_stamp(file) for file in code]])


def file_stamp(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_size, status.st_mtime_ns
