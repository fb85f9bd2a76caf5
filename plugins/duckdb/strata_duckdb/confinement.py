"""A DuckDB of its own for a stranger's SQL. It reaches its database, read-only, and the files that it was given."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Any

from strata_adapters.errors import ConnectionFailed, WarehouseError
from strata_adapters.warehouse import Row, Settings
from strata_duckdb.database import LOCK_POLL_SECONDS, LOCK_WAIT_SECONDS
from strata_duckdb.dialect import DIALECT
from strata_duckdb.session import Session

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_MOST_THREADS = 4
_ROWS_PER_BATCH = 8192
_CLOSED = (
    *("autoinstall_known_extensions", "autoload_known_extensions", "allow_community_extensions"),
    *("allow_persistent_secrets", "python_enable_replacements"),
)
# A PIVOT becomes several statements, which create a temporary type.
_HARMLESS = frozenset({"SELECT", "CREATE", "TRANSACTION", "SET", "MULTI"})


class ConfinedSession(Session):
    def __init__(self, settings: Settings, paths: Collection[str], memory: int | None) -> None:
        super().__init__(settings)
        self._paths, self._memory = paths, memory
        self._macros: list[str] = []

    def execute(self, sql: str) -> list[Row]:
        return self._run(self._admit(sql), sql)

    def stream(self, sql: str) -> Iterator[Row]:
        self._admit(sql)
        yield from super().stream(sql)

    def batches(self, sql: str) -> Iterator[Any]:
        import duckdb
        import pyarrow as pa  # type: ignore[import-untyped]

        try:
            reader = self._admit(sql).sql(sql).to_arrow_reader(_ROWS_PER_BATCH)
            yield pa.RecordBatch.from_pylist([], reader.schema)
            yield from reader
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            raise self._translate(error) from error

    def _admit(self, sql: str) -> DuckDBPyConnection:
        """By DuckDB's own parser, since a file that may be read may also be written."""
        import duckdb

        connection = self._new_cursor()
        try:
            kinds = {statement.type.name for statement in connection.extract_statements(sql)}
        except duckdb.Error as error:
            raise self._translate(error) from error
        if kinds - _HARMLESS:
            raise WarehouseError("only a read-only query can be run here")
        for name in self._macros:
            if re.search(rf'(?<![a-z0-9_]){re.escape(name)}"?[^!-~]*(\(|/\*|--)', sql, re.IGNORECASE):
                raise WarehouseError(f"{name} is not allowed here", hint="A macro could read anything in the database.")
        return connection

    def _new_cursor(self) -> DuckDBPyConnection:
        import duckdb

        with self._opening:
            if self._database is None:
                config: dict[str, Any] = dict.fromkeys(_CLOSED, False)
                config |= {"temp_directory": "", "threads": min(_MOST_THREADS, os.cpu_count() or 1)}
                config |= {"memory_limit": f"{self._memory}B"} if self._memory else {}
                connection = duckdb.connect(":memory:", config=config)
                try:
                    self._confine(connection)
                except BaseException:
                    connection.close()
                    raise
                self._database, self._cursors = connection, [connection]
            return self._database

    def _confine(self, connection: DuckDBPyConnection) -> None:
        if self.path and self.path.exists():
            self._attach(connection)
            own = "SELECT DISTINCT function_name FROM duckdb_functions() WHERE NOT internal"
            self._macros = [name.replace('"', '""') for (name,) in self._run(connection, own)]
        settings = (
            f"TimeZone = {DIALECT.literal(self._settings.timezone)}",
            *("Calendar = 'gregorian'", "enable_progress_bar = false"),
            f"allowed_paths = [{', '.join(map(DIALECT.literal, self._paths))}]",
            *("enable_external_access = false", "lock_configuration = true"),
        )
        self._run(connection, "; ".join(f"SET {setting}" for setting in settings))

    def _attach(self, connection: DuckDBPyConnection) -> None:
        assert self.path is not None
        name = DIALECT.quote(self.path.name.lstrip(".").partition(".")[0])
        attach = f"ATTACH {DIALECT.literal(str(self.path))} AS {name} (TYPE duckdb, READ_ONLY)"
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        if name.lower() in ('"memory"', '"main"', '"system"', '"temp"'):
            attach, name = attach.replace(f" AS {name} (", " AS warehouse ("), "warehouse"
        while True:
            try:
                self._run(connection, f"{attach}; USE {name}")
                return
            except WarehouseError as error:
                if "lock" not in error.message or time.monotonic() >= deadline:
                    raise ConnectionFailed(f"cannot open the warehouse {self.path}: {error.message}") from None
            time.sleep(LOCK_POLL_SECONDS)
