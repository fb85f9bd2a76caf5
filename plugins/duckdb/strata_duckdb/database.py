"""Opens a DuckDB database, or says why it cannot be opened."""

from __future__ import annotations

import os
import re
import time
from pathlib import Path
from typing import TYPE_CHECKING

from strata_adapters.errors import ConnectionFailed, Locked, ProjectError
from strata_adapters.warehouse import Settings

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

LOCK_WAIT_SECONDS = 2.0
#: A writer waits longer for a process that only reads, such as `strata serve` during a check.
READER_WAIT_SECONDS = 60.0
_HELD_BY_READER = "able to open this database in read-only mode"
LOCK_POLL_SECONDS = 0.1
_MEMORY = ":memory:"
# A `?` in the file's own name, or right after it. A folder's name may hold one.
_PARAMETERS = re.compile(r"\?[^/]*$|(\.(duck|d)?db|:memory:)\?", re.IGNORECASE)
LOCKED = re.compile(r"Could not set lock|Conflicting lock|used by another process|already open in")
_HOLDER = re.compile(r"(?:held|open) in\s+(.*?\(PID \d+\))")


def database_path(settings: Settings) -> Path | None:
    """The file that the URL names; None for a database in memory. Nothing in the path is an escape."""
    written = settings.url.partition("://")[2]
    if not written:
        raise ProjectError(f"'{settings.url}' names no file", hint="Write duckdb://warehouse.duckdb, for example.")
    if written == _MEMORY:
        return None
    path = (settings.folder / os.path.expanduser(written)).absolute()  # noqa: PTH111  (Path's raises on `~name`)
    if _PARAMETERS.search(written) and not path.is_file():
        hint = "Remove the `?` and all after it. Models go in the schema main."
        raise ProjectError(f"a DuckDB URL takes no parameters: duckdb://{written.partition('?')[0]}?…", hint=hint)
    return path


def open_database(path: Path | None, *, read_only: bool) -> DuckDBPyConnection:
    """A connection with DuckDB's default configuration, which other connections of this process can share."""
    import duckdb

    try:
        if path is None or (read_only and not path.exists()):
            return duckdb.connect(_MEMORY)
        _prepare(path)
        if not read_only:
            _make_log_folder(path)
        return _connect_when_free(path, read_only)
    except OSError as error:
        raise ConnectionFailed(f"cannot open the warehouse {path}: {error.strerror}: {error.filename}") from error
    except duckdb.Error as error:
        raise _explain(path, str(error)) from error


def _prepare(path: Path) -> None:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
    elif path.is_dir():
        raise ConnectionFailed(f"the warehouse {path} is a folder", hint=f"Name a file, such as {path / 'w.duckdb'}.")
    elif path.stat().st_size == 0:
        hint = "Delete it, and Strata will make a new one."
        raise ConnectionFailed(f"the warehouse {path} is an empty file, not a DuckDB database", hint=hint)


def _make_log_folder(path: Path) -> None:
    """DuckDB takes a `?` for the start of a URL's query, and so keeps the log of `a?b/w.duckdb` in `a.wal?b`."""
    folder = str(path.resolve().parent)
    if "?" in folder:
        Path(folder.replace("?", ".wal?", 1)).mkdir(parents=True, exist_ok=True)


def _connect_when_free(path: Path, read_only: bool) -> DuckDBPyConnection:
    import duckdb

    start = time.monotonic()
    patience = LOCK_WAIT_SECONDS
    while True:
        try:
            if path.suffix != ".duckdb" and path.exists():
                _refuse_other_formats(path)
            return _connect(path, read_only)
        except duckdb.IOException as error:
            if _HELD_BY_READER in str(error):
                patience = READER_WAIT_SECONDS
            if not LOCKED.search(str(error)) or time.monotonic() >= start + patience:
                raise
        time.sleep(LOCK_POLL_SECONDS)


def _connect(path: Path, read_only: bool) -> DuckDBPyConnection:
    import duckdb

    try:
        return duckdb.connect(str(path), read_only=read_only)
    except duckdb.ConnectionException:
        if not read_only:
            raise
        # This process has the file open for writing, and DuckDB shares only a like connection.
        return duckdb.connect(str(path))


def _refuse_other_formats(path: Path) -> None:
    """DuckDB would open a CSV file as a database in memory, and fetch an extension for a SQLite one.

    Reading the file's header here instead would drop the locks that this process holds on it.
    """
    import duckdb

    try:
        with duckdb.connect(str(path), config={"autoinstall_known_extensions": False}) as probe:
            stored = probe.execute("FROM duckdb_databases() WHERE type = 'duckdb' AND path IS NOT NULL").fetchall()
    except duckdb.ConnectionException:
        return
    except duckdb.Error as error:
        if "extension" not in str(error).lower():
            return
        stored = []
    if not stored:
        raise _not_a_database(path)


def _not_a_database(path: Path | None) -> ConnectionFailed:
    return ConnectionFailed(f"{path} is not a DuckDB database", hint="Name another file as the warehouse.")


def _explain(path: Path | None, cause: str) -> ConnectionFailed:
    if LOCKED.search(cause):
        holder = _HOLDER.search(cause)
        return Locked(
            f"the warehouse {path} is locked by another process" + (f": {holder[1]}" if holder else ""),
            hint="DuckDB lets one process write to a file at a time. Close that one or let it finish, then try again.",
        )
    if "different configuration" in cause:
        return Locked(
            f"the warehouse {path} is already open in this process, read-only or with another configuration",
            hint="Close that connection, or open it with a plain duckdb.connect(path) and use SET for its settings.",
        )
    if "not a valid DuckDB database" in cause:
        return _not_a_database(path)
    hint = "Check the permissions of the file and of its folder." if "Permission denied" in cause else None
    return ConnectionFailed(f"cannot open the warehouse {path}: {cause}", hint=hint)
