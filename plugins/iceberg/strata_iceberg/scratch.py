"""What a store keeps on this machine while it is open: the engine, and a temporary folder."""

from __future__ import annotations

import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path

from strata_adapters.errors import ConnectionFailed
from strata_adapters.warehouse import Settings, Warehouse
from strata_duckdb.dialect import DIALECT
from strata_duckdb.warehouse import DuckDBWarehouse

_FRUGAL_MEMORY = "600MB"
# Each thread holds row groups of its own.
_FRUGAL_THREADS = 4


class Scratch:
    def __init__(self, settings: Settings, frugal: bool) -> None:
        self.timezone = settings.timezone
        self._frugal = frugal
        self._engine = DuckDBWarehouse(Settings("duckdb://:memory:", settings.timezone, folder=settings.folder))
        self._is_ready = False
        self._folder: Path | None = None
        self._remove_folder: Callable[[], object] = lambda: None
        self._lock = threading.RLock()

    @property
    def engine(self) -> Warehouse:
        with self._lock:
            if not self._is_ready:
                statements = [f"SET temp_directory = {DIALECT.literal(str(self.folder / 'spill'))}"]
                if self._frugal:
                    threads = min(_FRUGAL_THREADS, os.cpu_count() or 1)
                    statements += [f"SET memory_limit = '{_FRUGAL_MEMORY}'", f"SET threads = {threads}"]
                self._engine.execute("; ".join(statements))
                self._is_ready = True
        return self._engine

    @property
    def folder(self) -> Path:
        with self._lock:
            if self._folder is None:
                try:
                    self._folder = Path(tempfile.mkdtemp(prefix="strata-iceberg-")).resolve()
                except OSError as error:
                    hint = "Set TMPDIR to a folder with room."
                    raise ConnectionFailed(f"cannot make a temporary folder: {error}", hint=hint) from None
                self._remove_folder = weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
            return self._folder

    def cached(self, key: str, make: Callable[[Path], object]) -> Path:
        """The local file that stands for `key`. If there is none yet, `make` writes it."""
        path = self.folder / f"{sha256(key.encode()).hexdigest()[:32]}.parquet"
        if not path.exists():
            draft = self.folder / f"{os.urandom(8).hex()}.tmp"
            try:
                make(draft)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
        return path

    def close(self) -> None:
        with self._lock:
            self._engine.close()
            self._remove_folder()
            self._is_ready, self._folder = False, None
