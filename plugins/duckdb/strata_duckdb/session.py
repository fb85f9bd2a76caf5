"""Runs statements on one database, with a cursor for each thread, and turns DuckDB's errors into Strata's."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from strata_adapters.errors import LEFT_OUT, ConnectionFailed, Locked, StrataError, WarehouseError
from strata_adapters.warehouse import Row, Settings
from strata_duckdb.database import database_path, open_database
from strata_duckdb.dialect import DIALECT
from strata_duckdb.revision import HeldFile

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_POLL_SECONDS = 0.05
_ROWS_PER_FETCH = 10_000
_QUOTE_NO_ROWS = ("Binder", "Catalog", "Dependency", "OutOfMemory", "Parser", "Permission")
_STATEMENT_ECHO = re.compile(r"\s*\nLINE \d+: .*\n *\^+\s*")


class Session:
    def __init__(self, settings: Settings) -> None:
        self.path = None if settings.loan else database_path(settings)
        self._settings = settings
        self._database: DuckDBPyConnection | None = None
        self._cursors: list[DuckDBPyConnection] = []
        self._thread = threading.local()
        self._opening = threading.Lock()
        self._file = HeldFile(self.path) if self.path and settings.alone else None
        self._revision_unopened: str | None = None

    def revision(self) -> str | None:
        if self._file is None:
            return None
        if self._database is None:
            self._revision_unopened = self._file.revision()
            return self._revision_unopened
        with suppress(WarehouseError):  # the log then stays, and there is no revision
            self.execute("CHECKPOINT")
        return self._file.revision()

    def execute(self, sql: str) -> list[Row]:
        cursor = self._cursor()
        if threading.current_thread() is threading.main_thread():
            return self._run_aside(cursor, sql)
        return self._run(cursor, sql)

    def stream(self, sql: str) -> Iterator[Row]:
        """This thread can run nothing else until the rows are used up."""
        import duckdb

        cursor = self._cursor()
        try:
            cursor.execute(sql)
            while rows := cursor.fetchmany(_ROWS_PER_FETCH):
                yield from rows
        except duckdb.Error as error:
            raise self._translate(error) from error

    def interrupt(self) -> None:
        for cursor in list(self._cursors):
            cursor.interrupt()

    def close(self) -> None:
        with self._opening:
            cursors, self._cursors, self._thread = self._cursors, [], threading.local()
            for cursor in cursors:
                cursor.close()
            if self._database is not None:
                self._database.close()
                self._database = None
            if self._file is not None:
                self._file.close()
                self._revision_unopened = None

    def _open(self) -> DuckDBPyConnection:
        database = open_database(self.path, read_only=self._settings.read_only)
        # DuckDB looks into the file before it locks it, which lets go of the lock for a moment.
        if self._file and self._revision_unopened and self._file.revision() != self._revision_unopened:
            database.close()
            raise Locked(f"another process wrote to the warehouse {self.path} as this run began", hint="Run again.")
        self._run(database, "SET autoinstall_known_extensions = false")
        return database

    def _cursor(self) -> DuckDBPyConnection:
        return getattr(self._thread, "cursor", None) or self._new_cursor()

    def _new_cursor(self) -> DuckDBPyConnection:
        with self._opening:
            if self._database is None:
                self._database = self._open()
            cursor = self._database.cursor()
            self._cursors.append(cursor)
        # The calendar, like the zone, would otherwise follow the machine.
        self._run(
            cursor,
            f"SET SESSION TimeZone = {DIALECT.literal(self._settings.timezone)}; SET SESSION Calendar = 'gregorian';"
            " SET enable_progress_bar = false; SET python_enable_replacements = false",
        )
        self._thread.cursor = cursor
        return cursor

    def _run_aside(self, cursor: DuckDBPyConnection, sql: str) -> list[Row]:
        """Run on another thread, so that this one hears Ctrl-C: the driver listens only between tasks."""
        outcome: list[list[Row] | BaseException] = []
        done = threading.Event()

        def run() -> None:
            try:
                outcome.append(self._run(cursor, sql))
            except BaseException as error:
                outcome.append(error)
            done.set()

        runner = threading.Thread(target=run, daemon=True)
        try:
            runner.start()
            while not done.wait(_POLL_SECONDS):
                pass
        except BaseException:
            # Repeated, since an interrupt that comes before the statement starts is lost.
            while not done.wait(_POLL_SECONDS) and runner.is_alive():
                cursor.interrupt()
            raise
        if isinstance(outcome[0], BaseException):
            raise outcome[0]
        return outcome[0]

    def _run(self, cursor: DuckDBPyConnection, sql: str) -> list[Row]:
        import duckdb

        try:
            return list(cursor.execute(sql).fetchall())
        except (duckdb.Error, RuntimeError, UnicodeDecodeError) as error:
            # The driver wraps Ctrl-C in an error of its own, and leaves the statement running.
            if isinstance(error, RuntimeError) and str(error) == "Query interrupted":
                cursor.interrupt()
                raise KeyboardInterrupt from None
            raise self._translate(error) from error

    def _translate(self, error: Exception) -> StrataError:
        import duckdb

        # A message that quotes bytes of a damaged file cannot be decoded by the driver.
        text = error.object.decode(errors="replace") if isinstance(error, UnicodeDecodeError) else str(error)
        cause = _STATEMENT_ECHO.sub("\n", text).strip()
        if isinstance(error, duckdb.FatalException | duckdb.ConnectionException):
            return ConnectionFailed(f"the warehouse {self.path or 'in memory'} stopped working: {cause}")
        if "Ambiguous reference to catalog or schema" in cause:
            return WarehouseError(cause, hint=f"DuckDB names the catalog after the file. Rename {self.path}.")
        first, kind = cause.partition("\n")[0], type(error).__name__.removesuffix("Exception")
        return WarehouseError(cause, outline=first if kind in _QUOTE_NO_ROWS else f"{kind} error ({LEFT_OUT})")
