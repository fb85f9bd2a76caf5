"""Connections through redshift_connector, and its errors as Strata's."""

from __future__ import annotations

import os
import re
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from strata_adapters.drivers import needs_driver
from strata_adapters.errors import Conflict, ConnectionFailed, ProjectError, WarehouseError
from strata_adapters.redaction import remember_secret
from strata_adapters.warehouse import Settings
from strata_redshift.dialect import DIALECT

_URL_FORM = "Write redshift://USER@HOST:5439/DATABASE?schema=NAME, with special characters percent-encoded."
_DEFAULTS: dict[str, Any] = {"application_name": "strata", "max_prepared_statements": 0}
_FLAGS: dict[str, Any] = {"true": True, "false": False}
# These bear on speed, on limits or on one session alone. Any other setting may change a result.
_IDLE = re.compile(r"timeout|cache|query_group|application_name|^(wlm|analyze|transaction)_|^timezone$")
_NUMBERS = ("timeout", "login_timeout", "client_protocol_version")


def parse_url(url: str) -> dict[str, Any]:
    """The driver's own arguments, and `schema`. Any of them, such as `iam=true&profile=etl`, can be a parameter."""
    try:
        parts = urlsplit(url)
        given: dict[str, Any] = {"host": parts.hostname, "port": parts.port}
        for name, text in parse_qsl(parts.query):
            given[name] = int(text) if name in _NUMBERS else _FLAGS.get(text.lower(), text)
    except ValueError:
        raise ProjectError("the Redshift URL is not valid", hint=_URL_FORM) from None
    password = unquote(parts.password or "") or os.environ.get("REDSHIFT_PASSWORD") or os.environ.get("PGPASSWORD")
    remember_secret(password or "")
    named = {"user": unquote(parts.username or ""), "password": password, "database": unquote(parts.path.strip("/"))}
    return {name: value for name, value in (named | given).items() if value not in (None, "")}


def open_connection(arguments: dict[str, Any]) -> Any:
    with needs_driver("redshift-connector"):
        import redshift_connector
    try:
        connection = redshift_connector.connect(**_DEFAULTS | arguments)
    except TypeError as error:
        raise ProjectError(f"the Redshift URL has a parameter that the driver lacks: {error}", hint=_URL_FORM) from None
    except Exception as error:  # the driver passes on whatever its sockets, boto3 and identity providers raise
        hint = "Check the URL and the credentials (REDSHIFT_PASSWORD, or iam=true), and that the cluster is reachable."
        raise ConnectionFailed(f"cannot connect to Redshift: {_cause(error)}", hint=hint) from None
    connection.autocommit = True
    return connection


def local_settings(settings: Settings) -> list[str]:
    """What starts each transaction. A setting of the session would pass to the next client of a pooler."""
    if settings.loan:  # a model's SQL must mean what it means in dbt's own build
        return []
    # Fingerprints are made of values' text, which follows these. 2 is the most that Redshift takes:
    # https://docs.aws.amazon.com/redshift/latest/dg/r_extra_float_digits.html
    pinned = {"timezone": settings.timezone, "datestyle": "ISO, YMD", "extra_float_digits": "2"}
    return [f"SET LOCAL {name} TO {DIALECT.literal(value)}" for name, value in pinned.items()]


def settings_that_matter(found: Mapping[str, str]) -> list[tuple[str, str]]:
    """Of dbt's session, by their names in lower case."""
    if not found.get("datestyle", "ISO").upper().startswith("ISO") or int(found.get("extra_float_digits", 0)) < 0:
        raise WarehouseError("the connection's datestyle is not ISO, or its extra_float_digits is below 0")
    return sorted((name, value) for name, value in found.items() if not _IDLE.search(name))


class RefusesTransaction(WarehouseError):
    """The statement, such as VACUUM, runs only outside a transaction."""


@contextmanager
def translated() -> Iterator[None]:
    from redshift_connector.error import Error

    try:
        yield
    except (Error, OSError, struct.error) as error:
        fields = _fields(error)
        if not fields or fields.get("S") in ("FATAL", "PANIC"):
            hint = "Every table is whole, at its old or its new version. Run again to carry on."
            raise ConnectionFailed(f"the connection to Redshift was lost: {_cause(error)}", hint=hint) from None
        if fields.get("C") == "25001":
            raise RefusesTransaction(_cause(error)) from None
        # 1023 is a serialization failure: https://docs.aws.amazon.com/redshift/latest/dg/c_serial_isolation.html
        conflict = fields.get("M") == "1023" or fields.get("C") in ("40001", "40P01")
        raise (Conflict if conflict else WarehouseError)(_cause(error), hint=fields.get("H")) from None


def _fields(error: Exception) -> dict[str, str]:
    """The server's own report, if the error is one."""
    return error.args[0] if error.args and isinstance(error.args[0], dict) else {}


def _cause(error: Exception) -> str:
    fields = _fields(error)
    return "; ".join(filter(None, [fields.get("M"), fields.get("D")])) or ": ".join(map(str, error.args))
