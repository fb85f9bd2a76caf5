"""Each thread's session with Snowflake, through the vendor's connector."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any, TypeVar

from strata_adapters.drivers import Connections, LentConnections, needs_driver
from strata_adapters.errors import ConnectionFailed, ProjectError, WarehouseError
from strata_adapters.warehouse import Loan
from strata_snowflake.address import Address

if TYPE_CHECKING:
    from snowflake.connector import SnowflakeConnection
    from snowflake.connector.cursor import ResultMetadata, SnowflakeCursor

ResultT = TypeVar("ResultT")

# An account may change any of these, and with them what a statement means.
_PINNED = {
    "DATE_INPUT_FORMAT": "AUTO",
    "DATE_OUTPUT_FORMAT": "YYYY-MM-DD",
    "TIMESTAMP_INPUT_FORMAT": "AUTO",
    "QUOTED_IDENTIFIERS_IGNORE_CASE": False,
    "WEEK_START": 0,
    "WEEK_OF_YEAR_POLICY": 0,
    # The statement of a killed run must not outlive its lease.
    "ABORT_DETACHED_QUERY": True,
}
# What Strata's own statements need of a session that is dbt's. ROWS_PER_RESULTSET would cut their answers short.
_NEEDED = {
    "DATE_INPUT_FORMAT": ("AUTO", "YYYY-MM-DD"),
    "DATE_OUTPUT_FORMAT": ("YYYY-MM-DD",),
    "TIMESTAMP_INPUT_FORMAT": ("AUTO",),
    "ROWS_PER_RESULTSET": ("0",),
}
# These bear on clients, logs or speed. Any other parameter may change a result.
_IDLE = re.compile(r"^(CLIENT|JDBC|ODBC|PYTHON|JS|GO|S3|LOG|TRACE|METRIC|ABORT)_|QUERY_TAG|TIMEOUT|CACHE|^TIMEZONE$")
_DEFAULTS = {"application": "strata", "login_timeout": 60, "client_session_keep_alive": True}
_LONGEST_PAUSE = 16
# From this version on, the connector ignores `backoff_policy`, and by default repeats a request without end.
_REWRITTEN_IN = 5
_SESSION_GONE = (390111, 390112, 390114)


class SessionLost(ConnectionFailed):
    """A session that was open broke. A new one may work."""


class Sessions:
    """The connector itself repeats a request that got no answer, under the same id, so that it runs only once."""

    def __init__(self, address: Address, timezone: str, loan: Loan | None = None) -> None:
        self._address = address
        self._timezone = timezone
        self._connections = LentConnections(loan.connection, loan.another) if loan else Connections(self._connect)
        # One login at a time, so that a prompt for single sign-on or a second factor can be cached.
        self._logging_in = threading.Lock()

    def run(self, sql: str) -> list[Sequence[Any]]:
        def fetch(cursor: SnowflakeCursor) -> list[Sequence[Any]]:
            cursor.execute(sql)
            return [tuple(row) for row in cursor.fetchall()]

        return self._with_cursor(fetch)

    def run_apart(self, sql: str) -> None:
        """In a session that ends with it."""
        apart = Sessions(self._address, self._timezone)
        apart._connections = Connections(self._connections.connect)
        with closing(apart):
            apart.run(sql)

    def describe(self, select: str) -> Sequence[ResultMetadata]:
        return self._with_cursor(lambda cursor: cursor.describe(select) or ())

    def cancel(self) -> None:
        for connection in self._connections.all():
            with suppress(Exception), connection.cursor() as cursor:  # the run is ending whatever comes of it
                cursor.execute(f"SELECT SYSTEM$CANCEL_ALL_QUERIES({connection.session_id})")

    def discard(self) -> None:
        self._connections.discard()

    def close(self) -> None:
        self._connections.close()

    def _with_cursor(self, use: Callable[[SnowflakeCursor], ResultT]) -> ResultT:
        connection = self._connections.current()
        from snowflake.connector import errors

        try:
            with connection.cursor() as cursor:
                return use(cursor)
        except (errors.Error, OSError) as error:
            refused = isinstance(error, errors.DatabaseError) and not isinstance(error, errors.OperationalError)
            state, number = getattr(error, "sqlstate", None) or "", error.errno
            if refused and not state.startswith("08") and number not in _SESSION_GONE:
                raise WarehouseError(_said(error)) from None
            self.discard()
            raise SessionLost(f"the connection to Snowflake was lost: {_said(error)}", hint="Run again.") from None

    def _connect(self) -> SnowflakeConnection:
        with needs_driver("snowflake-connector-python"):
            import snowflake.connector

        options: dict[str, Any] = _DEFAULTS | self._address.login(self._saved())
        if int(snowflake.connector.__version__.partition(".")[0]) >= _REWRITTEN_IN:
            options["retry_max_attempts"] = self._address.attempts
            options["enable_server_session_keep_alive_auto_detection"] = False  # it warns on each login if unset
        else:
            options["backoff_policy"] = self._pauses
        own = {"TIMEZONE": self._timezone, "QUERY_TAG": self._address.query_tag}
        options |= {"autocommit": True, "session_parameters": options.get("session_parameters", {}) | _PINNED | own}
        try:
            with self._logging_in:
                return snowflake.connector.connect(**options)
        except (snowflake.connector.Error, OSError, ValueError, TypeError) as error:  # the last three: a bad key file
            raise ConnectionFailed(
                f"cannot connect to Snowflake account {options.get('account')}: {_said(error)}",
                hint="Check the account, the user, and the password or key.",
            ) from None

    def _pauses(self) -> Iterator[int]:
        """The waits after each failed request. `network_timeout` would bound them too, but cancels long statements."""
        yield from (min(2**number, _LONGEST_PAUSE) for number in range(self._address.attempts - 1))
        yield 0
        raise ConnectionError(f"no answer, or only an error, to {self._address.attempts} requests")

    def _saved(self) -> dict[str, Any]:
        """The entry of connections.toml that the URL names."""
        from snowflake.connector import Error
        from snowflake.connector.config_manager import CONFIG_MANAGER

        name = self._address.connection_name
        if name is None:
            return {}
        try:
            CONFIG_MANAGER.read_config()
            saved: Any = CONFIG_MANAGER["connections"]
        except Error as error:
            raise ProjectError(f"Snowflake's connections.toml cannot be read: {_said(error)}") from None
        if name not in saved:
            raise ProjectError(
                f"Snowflake's connections.toml has no connection '{name}'",
                hint="Add it, or name the account in the URL: snowflake://user@account/database/schema.",
            )
        return dict(saved[name].unwrap())


def parameters_that_matter(parameters: Mapping[str, str]) -> list[tuple[str, str]]:
    for name, allowed in _NEEDED.items():
        if parameters.get(name, allowed[0]).upper() not in allowed:
            raise WarehouseError(f"the session's {name} is {parameters[name]}, and Strata needs {allowed[0]}")
    return sorted((name, value) for name, value in parameters.items() if not _IDLE.search(name))


def _said(error: Exception) -> str:
    return " ".join(str(getattr(error, "raw_msg", None) or error).split())
