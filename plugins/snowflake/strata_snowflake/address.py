"""Reads a `snowflake://` URL, and the variables that fill its gaps."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from strata_adapters.drivers import url_options
from strata_adapters.errors import ProjectError
from strata_adapters.redaction import looks_secret, remember_secret
from strata_adapters.warehouse import Loan
from strata_snowflake.dialect import DIALECT

_FORM = "Write snowflake://user@account/database/schema?warehouse=NAME&role=NAME."
_NUMBERS = ("port", "login_timeout", "attempts")
_FILES = ("private_key_file", "token_file_path")
_FROM_VARIABLES = ("account", "user", "password", "warehouse", "role", "authenticator", "token", "private_key_file")
_VARIABLES = {name: f"SNOWFLAKE_{name.upper()}" for name in (*_FROM_VARIABLES, "private_key_file_pwd")}
_PARAMETERS = {*_VARIABLES, *_NUMBERS, *_FILES, "host", "protocol", "workload_identity_provider"}
_PARAMETERS |= {"connection_name", "query_tag", "trust_metadata"}


@dataclass(frozen=True)
class Address:
    database: str
    schema: str
    connection_name: str | None
    query_tag: str
    trust_metadata: bool
    #: How often a request that gets no answer is sent.
    attempts: int
    _options: Mapping[str, Any] = field(repr=False)

    @classmethod
    def parse(cls, url: str, folder: Path) -> Address:
        try:
            parts = urlsplit(url)
        except ValueError:
            raise ProjectError("the Snowflake URL cannot be read", hint=_FORM) from None
        names = [unquote(name) for name in parts.path.split("/") if name]
        account = parts.netloc.rpartition("@")[2].removesuffix(".snowflakecomputing.com")
        # An unescaped character in a password moves part of it elsewhere, so nothing of the URL is shown.
        if len(names) > 2 or ":" in account or parts.fragment or "@" in parts.path:
            raise ProjectError("the Snowflake URL cannot be read", hint=f"{_FORM} Percent-encode the password.")
        options = url_options("Snowflake", dict(parse_qsl(parts.query)), _PARAMETERS, _NUMBERS)
        for name in options.keys() & _FILES:
            options[name] = str(folder / Path(options[name]).expanduser())
        login = {"account": account, "user": parts.username, "password": parts.password}
        options |= {name: unquote(value) for name, value in login.items() if value}

        connection_name = options.pop("connection_name", None)
        if not connection_name and "account" not in options and "SNOWFLAKE_ACCOUNT" not in os.environ:
            connection_name = os.environ.get("SNOWFLAKE_DEFAULT_CONNECTION_NAME", "default")
        database = names[0] if names else os.environ.get("SNOWFLAKE_DATABASE")
        # A named connection may have a schema of its own, so PUBLIC would be a guess.
        schema = names[1] if names[1:] else os.environ.get("SNOWFLAKE_SCHEMA", "" if connection_name else "PUBLIC")
        if not database or not schema:
            raise ProjectError(f"the Snowflake URL names no {'schema' if database else 'database'}", hint=_FORM)
        trust = options.pop("trust_metadata", True)
        tag, attempts = options.pop("query_tag", "strata"), options.pop("attempts", 8)
        return cls(_stored(database), _stored(schema), connection_name, tag, trust, attempts, options)

    @classmethod
    def of(cls, loan: Loan) -> Address:
        """dbt signs in, so this is only a place."""
        return cls(_stored(str(loan.database)), _stored(loan.schema), None, "", True, 1, {})

    def login(self, saved: Mapping[str, Any]) -> dict[str, Any]:
        """The driver's arguments: from the URL, else from the saved connection, else from variables."""
        options: dict[str, Any] = {name: value for name, key in _VARIABLES.items() if (value := os.environ.get(key))}
        options |= {**saved, **self._options}
        options |= {"database": DIALECT.spell(self.database), "schema": DIALECT.spell(self.schema)}
        for name, value in options.items():
            if looks_secret(name) and name not in _FILES and isinstance(value, str):
                remember_secret(value)
        return options


def _stored(name: str) -> str:
    return name[1:-1] if len(name) > 2 and name[0] == name[-1] == '"' else DIALECT.fold(name)
