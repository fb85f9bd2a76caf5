"""Connections to a SQL warehouse or a cluster, through databricks-sql-connector."""

from __future__ import annotations

import logging
import os
import re
import threading
import time
from contextlib import suppress
from functools import cached_property
from typing import Any

from strata_adapters.drivers import Connections, LentConnections, is_read, needs_driver, retrying, url_options
from strata_adapters.errors import ConnectionFailed, ProjectError, StrataError, WarehouseError
from strata_adapters.warehouse import Loan, Row
from strata_databricks.address import Address
from strata_databricks.databricks.credentials import credentials
from strata_databricks.errors import cause_of, lost_a_race

URL_FORM = "databricks://HOST/CATALOG/SCHEMA?http_path=/sql/1.0/warehouses/ID"
_OPTIONS = ("http_path", "auth_type", "client_id", "client_secret", "ca_file", "attempts")
# About a minute. The connector's own default keeps trying a mistyped host for fifteen.
_ATTEMPTS = 6
# Compute that is starting answers 503, or opens a session and then refuses its statements:
# https://github.com/lightdash/lightdash/pull/28654
_UNAVAILABLE = re.compile(r"too many 503 |TEMPORARILY_UNAVAILABLE")
_HALF_UP = re.compile(r"has not been initialized or had already closed|Couldn't create directory /local_disk")
_START_SECONDS, _START_PAUSE = 900, 10


class _Starting(ConnectionFailed):
    """The warehouse or the cluster is not up yet."""


class Session:
    def __init__(self, address: Address, timezone: str, loan: Loan | None = None) -> None:
        self._attempts = url_options("Databricks", address.options, _OPTIONS, ["attempts"]).get("attempts", _ATTEMPTS)
        self._address = address
        self._timezone = timezone
        host = address.host or os.environ.get("DATABRICKS_SERVER_HOSTNAME") or os.environ.get("DATABRICKS_HOST", "")
        self._host = host.removeprefix("https://").partition("/")[0]
        self._connections: Connections[Any] = Connections(self._connect)
        if loan:
            # dbt's handle wraps the connector's connection, and would close dbt's own cursor at each statement.
            self._connections = LentConnections(lambda: loan.connection()._conn, loan.another)
        self._connecting = threading.Lock()
        self._cursors: set[Any] = set()

    def execute(self, sql: str) -> list[Row]:
        connected = False

        def attempt() -> list[Row]:
            nonlocal connected
            connected = False
            connection = self._connections.current()
            connected = True
            return self._run(connection, sql)

        def may_repeat(error: Exception) -> bool:
            # A write whose answer was lost may have been committed.
            return (connected and is_read(sql)) if isinstance(error, ConnectionFailed) else lost_a_race(error)

        deadline = time.monotonic() + _START_SECONDS
        while True:
            try:
                return retrying(attempt, may_repeat)
            except _Starting:
                if (connected and not is_read(sql)) or time.monotonic() > deadline:
                    raise
                time.sleep(_START_PAUSE)

    def cancel(self) -> None:
        for cursor in list(self._cursors):
            with suppress(Exception):  # it may just have finished
                cursor.cancel()

    def close(self) -> None:
        self._connections.close()

    def _run(self, connection: Any, sql: str) -> list[Row]:
        from databricks.sql.exc import DatabaseError, Error, OperationalError
        from urllib3.exceptions import HTTPError

        cursor = connection.cursor()
        self._cursors.add(cursor)
        try:
            cursor.execute(sql)
            return [tuple(row) for row in cursor.fetchall()] if cursor.description else []
        except (Error, HTTPError, OSError) as error:
            refused = isinstance(error, DatabaseError) and not isinstance(error, OperationalError)
            if refused and "Invalid SessionHandle" not in str(error) and not _HALF_UP.search(str(error)):
                raise WarehouseError(cause_of(str(error))) from None
            self._connections.discard()
            raise _failure(error)(
                f"the connection to Databricks at {self._host} was lost: {_reason(error)}", hint="Run again."
            ) from None
        finally:
            self._cursors.discard(cursor)
            with suppress(Exception):  # the statement's own outcome is what matters
                cursor.close()

    def _connect(self) -> Any:
        # Without a handler, Python prints the connector's warnings, which repeat what is raised.
        logger = logging.getLogger("databricks.sql")
        if not logger.handlers:
            logger.addHandler(logging.NullHandler())
        with needs_driver("databricks-sql-connector"):
            from databricks.sql import connect

        with self._connecting:  # one browser login serves every thread
            try:
                return _without_resending(connect(**self._arguments))
            except StrataError:
                raise
            except Exception as error:
                raise _failure(error)(
                    f"cannot connect to Databricks at {self._host}: {_reason(error)}",
                    hint="Check the host, http_path and the credentials.",
                ) from None

    @cached_property
    def _arguments(self) -> dict[str, Any]:
        address, options = self._address, self._address.options
        http_path = options.get("http_path") or os.environ.get("DATABRICKS_HTTP_PATH")
        if not self._host or not http_path:
            missing, variable = ("http_path", "HTTP_PATH") if self._host else ("host", "HOST")
            hint = f"Write it as {URL_FORM}, or set DATABRICKS_{variable}."
            raise ProjectError(f"the Databricks URL has no {missing}", hint=hint)
        port = address.port or 443
        # A cluster takes Spark's settings, and a SQL warehouse only its own.
        # https://docs.databricks.com/aws/en/sql/language-manual/sql-ref-parameters.md
        on_cluster = "protocolv1" in http_path
        zone, ansi = (
            ("spark.sql.session.timeZone", "spark.sql.ansi.enabled") if on_cluster else ("TIMEZONE", "ANSI_MODE")
        )
        return {
            "server_hostname": self._host,
            "http_path": http_path,
            "catalog": address.catalog,
            "session_configuration": {zone: self._timezone, ansi: "true"},
            "query_tags": None if on_cluster else {"application": "strata"},
            "user_agent_entry": "strata",
            "enable_telemetry": False,
            "use_cloud_fetch": False,
            "_port": port,
            "_tls_trusted_ca_file": options.get("ca_file"),
            "_retry_stop_after_attempts_count": self._attempts,
            **credentials(address, f"https://{self._host}:{port}"),
        }


def _without_resending(connection: Any) -> Any:
    """The connector sends a request again when its answer is lost, which would insert rows twice. It has no switch."""
    if policy := getattr(connection.session.backend, "retry_policy", None):
        policy.read = policy.other = 0
    return connection


def _failure(error: Exception) -> type[ConnectionFailed]:
    is_starting = getattr(error, "context", {}).get("http-code") == 503 or _UNAVAILABLE.search(str(error))
    return _Starting if is_starting or _HALF_UP.search(str(error)) else ConnectionFailed


def _reason(error: Exception) -> str:
    context = getattr(error, "context", {})
    if context.get("http-code") in (401, 403):
        return f"the credentials were refused (HTTP {context['http-code']})"
    return cause_of(str(error)) or type(error).__name__
