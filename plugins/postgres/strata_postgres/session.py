"""Connections through psycopg, and its errors as Strata's."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from strata_adapters.drivers import needs_driver, retrying
from strata_adapters.errors import LEFT_OUT, Conflict, ConnectionFailed, ProjectError, StrataError, WarehouseError
from strata_adapters.redaction import remember_secret
from strata_adapters.warehouse import Settings
from strata_postgres.dialect import DIALECT
from strata_postgres.locking import TableInUse

if TYPE_CHECKING:
    from psycopg import Connection

_SCHEMA_PARAMETER = re.compile(r"(?<=[?&])schema=([^&]*)&?")
_PASSING = re.compile(r"is starting up|is shutting down|in recovery mode")
# The server's three limits, and those of PgBouncer and Supavisor.
_FULL = re.compile(
    r"too many (clients|connections)|remaining connection slots|no more connections allowed"
    r"|max client(s| connections) reached",
    re.IGNORECASE,
)
# A limit that was set for this role, or by the client, is meant for Strata. One for everybody is not.
_INHERITED_TIMEOUTS = """
SELECT name FROM pg_settings
WHERE name IN ('statement_timeout', 'idle_in_transaction_session_timeout', 'transaction_timeout')
  AND setting <> '0' AND source NOT IN ('user', 'database user', 'client', 'session')
"""
_KINDS = {"40001": Conflict, "40P01": Conflict, "55P03": TableInUse}
# Classes of errors that keep values out of their first line:
# https://www.postgresql.org/docs/current/errcodes-appendix.html
_QUOTE_NO_ROWS = ("23", "25", "2B", "3F", "40", "42", "53", "55", "57")
_UNIQUE_VIOLATION = "23505"


def split_url(url: str) -> tuple[str, str | None]:
    """libpq's own URL, and the `schema` parameter that Strata adds to it."""
    schema = _SCHEMA_PARAMETER.search(url)
    own = "postgresql://" + _SCHEMA_PARAMETER.sub("", url).rstrip("?&").partition("://")[2]
    return own, unquote(schema[1]) if schema else None


def open_connection(url: str) -> Connection[Any]:
    """What the URL leaves out comes from libpq's usual places: PG* variables, ~/.pgpass and service files."""
    with needs_driver("psycopg[binary]"):
        import psycopg

        from strata_postgres.loaders import keep_values
    remember_secret(os.environ.get("PGPASSWORD", ""))
    try:
        given = psycopg.conninfo.conninfo_to_dict(url)
    except psycopg.Error:
        # libpq's message quotes the URL, or a part of the password in it.
        hint = "Write postgresql://USER@HOST:PORT/DATABASE?schema=NAME, with special characters percent-encoded."
        raise ProjectError("the PostgreSQL URL is not valid", hint=hint) from None
    timeout = given.get("connect_timeout") or os.environ.get("PGCONNECT_TIMEOUT") or 15
    options: dict[str, Any] = {
        "fallback_application_name": "strata",
        "connect_timeout": timeout,
        "client_encoding": "UTF8",
        # The connection that holds the locks is silent for a whole build, and gateways drop silent connections.
        "keepalives_idle": given.get("keepalives_idle") or 60,
    }
    try:
        connection = retrying(
            lambda: psycopg.connect(url, autocommit=True, prepare_threshold=None, **options),
            lambda error: bool(_PASSING.search(str(error)) or _FULL.search(str(error))),
        )
    except psycopg.Error as error:
        hint = "Check the URL and the password (PGPASSWORD or ~/.pgpass), and that the server is up."
        if _FULL.search(str(error)):
            hint = "Lower the target's `threads`, or raise the limit on connections."
        raise ConnectionFailed(f"cannot connect to PostgreSQL: {str(error).splitlines()[0]}", hint=hint) from None
    keep_values(connection)
    return connection


def local_settings(settings: Settings) -> str:
    """What starts each transaction. A setting of the session would pass to the next client of a pooler."""
    if settings.loan:  # a model's SQL must mean what it means in dbt's own build
        return ""
    # Fingerprints and keys are made of values' text, which follows these.
    pinned = {"TimeZone": settings.timezone, "DateStyle": "ISO, YMD", "IntervalStyle": "postgres"}
    pinned |= {"extra_float_digits": "3", "bytea_output": "hex", "standard_conforming_strings": "on"}
    pinned |= {"transaction_read_only": "on"} if settings.read_only else {}
    return "; ".join(f"SET LOCAL {name} = {DIALECT.literal(value)}" for name, value in pinned.items())


def lifted_timeouts(connection: Connection[Any]) -> str:
    """What else starts each transaction: a build takes as long as it takes."""
    with translated(connection):
        return "".join(f"; SET LOCAL {name} = 0" for (name,) in connection.execute(_INHERITED_TIMEOUTS))


@contextmanager
def translated(connection: Connection[Any]) -> Iterator[None]:
    import psycopg

    try:
        yield
    except psycopg.Error as error:
        raise translate(error, is_lost=connection.broken or connection.closed) from None


def translate(error: Any, *, is_lost: bool) -> StrataError:
    """An error of psycopg, or of psycopg2."""
    cause, state = error.diag.message_primary or str(error).partition("\n")[0], error.diag.sqlstate or ""
    if is_lost:
        hint = "Every table is whole, at its old or its new version. Run again to carry on."
        return ConnectionFailed(f"the connection to PostgreSQL was lost: {cause}", hint=hint)
    # Two transactions that create one name at once collide in the catalog's own index.
    raced = state == _UNIQUE_VIOLATION and error.diag.schema_name == "pg_catalog"
    kind = Conflict if raced else _KINDS.get(state, WarehouseError)
    outline = cause if state.startswith(_QUOTE_NO_ROWS) else f"{type(error).__name__} ({LEFT_OUT})"
    message = "; ".join(filter(None, [cause, error.diag.message_detail]))
    return kind(message, hint=error.diag.message_hint, outline=outline)
