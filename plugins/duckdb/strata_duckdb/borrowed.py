"""Statements through dbt-duckdb's own connection, with its settings, extensions and attachments."""

from __future__ import annotations

import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, cast

from strata_adapters.errors import ConnectionFailed, ProjectError, StrataError
from strata_adapters.redaction import looks_secret
from strata_adapters.warehouse import Loan, Row, Settings
from strata_duckdb.database import LOCK_POLL_SECONDS, LOCKED
from strata_duckdb.session import Session

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# dbt opens the file for writing even to read, so the processes of one server take turns at it.
_LOCK_WAIT_SECONDS = 10.0
# These bear on speed, on where things are kept or on signing in. Any other setting may change a result.
_IDLE = re.compile(
    r"thread|memory|temp_|director|checkpoint|progress|profil|_log|^log|http|cache|allocator|^s3_|^azure_|user|access_mode"
)


class BorrowedSession(Session):
    def __init__(self, settings: Settings, loan: Loan) -> None:
        super().__init__(settings)
        self._loan = loan
        self._streaming: dict[threading.Thread, DuckDBPyConnection] = {}

    def stream(self, sql: str) -> Iterator[Row]:
        if not self._settings.read_only:
            yield from super().stream(sql)
            return
        cursor = self._streaming[threading.current_thread()] = self._cursor()
        self._run(cursor, "BEGIN TRANSACTION READ ONLY")
        try:
            yield from super().stream(sql)
        finally:
            with suppress(StrataError):
                self._run(cursor, "ROLLBACK")

    def interrupt(self) -> None:
        """dbt stops what runs in its own threads."""
        for cursor in list(self._streaming.values()):
            cursor.interrupt()

    def _cursor(self) -> DuckDBPyConnection:
        deadline = time.monotonic() + _LOCK_WAIT_SECONDS
        while True:
            try:
                return cast("DuckDBPyConnection", self._loan.connection().cursor())
            except ConnectionFailed as error:
                if not LOCKED.search(error.message) or time.monotonic() >= deadline:
                    raise
            time.sleep(LOCK_POLL_SECONDS)


def own_file(settings: Settings, loan: Loan) -> Settings:
    """How to open the profile's file without dbt, and so with none of its attachments, secrets or extensions."""
    if getattr(loan.credentials, "remote", None) or not Path(path := str(loan.credentials.path)).is_file():
        hint = "Use `strata query` on the server, or give the profile a local file as its `path`."
        raise ProjectError("this DuckDB target is no local file, so a client's query cannot be confined", hint=hint)
    return Settings(f"duckdb://{path}", settings.timezone, read_only=True, folder=settings.folder)


def settings_that_matter(session: Session) -> Sequence[Row]:
    found = session.execute("SELECT name, value FROM duckdb_settings() WHERE name <> 'TimeZone' ORDER BY name")
    return [(name, value) for name, value in found if not _IDLE.search(name) and not looks_secret(name)]
