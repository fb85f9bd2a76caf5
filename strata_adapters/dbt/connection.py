"""dbt's connection, as Strata's warehouse; and what templates send through it."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from strata_adapters.errors import ConnectionFailed, ProjectError, StrataError
from strata_adapters.project.plugins import warehouse_class
from strata_adapters.receipts import digest
from strata_adapters.redaction import remember_url_secrets
from strata_adapters.warehouse import Loan, Settings, Warehouse

_UTC = ("Etc/UTC", "GMT", "Etc/GMT", "UCT", "Etc/UCT")
_COMMENTS_AND_STRINGS = re.compile(r"--[^\n]*|/\*.*?\*/|'[^']*'|\"[^\"]*\"", re.DOTALL)
_READ = re.compile(r"[\s(]*(?:select|with|from|values|show|describe|desc)\b[^;]*[;\s]*", re.IGNORECASE)
_WRITE = re.compile(r"\b(?:insert|update|delete|merge|into|set_config|setval)\b", re.IGNORECASE)


class NoPlugin(ProjectError):
    """Strata cannot work with this adapter."""


class WouldWrite(Exception):
    """A template was rendered only to be looked at, and tried to write."""


@dataclass
class Traffic:
    """What one thread's templates have sent."""

    forbids_writes: bool = False
    has_read: bool = False
    has_written: bool = False


def state_schema_of(warehouse: Warehouse, schema: str) -> str | None:
    """Of the target with this schema. A plugin from before loans may make the schemas, and then only the dialect's."""
    kind = type(warehouse)
    is_older = not kind.borrows_connections and kind.create_schemas is not Warehouse.create_schemas
    return None if is_older else f"{warehouse.dialect.state_schema}_{schema}"


class DbtConnection:
    def __init__(self, config: Any) -> None:
        from dbt.adapters.factory import get_adapter

        self.adapter = get_adapter(config)
        self._credentials = config.credentials
        self._manager = self.adapter.connections
        self._thread = threading.local()

    def open(self, *, writes: bool) -> tuple[Warehouse, str]:
        """The warehouse, and a digest of those of the connection's settings that can change a result."""
        try:
            kind = warehouse_class(self._credentials.type)
            settings = replace(self._settings(kind), read_only=not writes, folder=Path.cwd())
        except ProjectError as error:
            hint = f"{error.hint}\nThe macros still work under plain dbt, and `strata plugins new` starts a plugin."
            raise NoPlugin(f"the profile's adapter has no Strata plugin here: {error.message}", hint=hint) from None
        with kind(settings) as asked:
            zone, session = asked.default_timezone() or settings.timezone, digest(asked.session_settings())
        state_schema = state_schema_of(asked, self._credentials.schema)
        try:
            ZoneInfo(zone)
        except (KeyError, ValueError, OSError):
            hint = "Give the role, the database or the profile an IANA zone, such as Europe/Paris."
            raise StrataError(f"dbt's connection works in the unknown time zone '{zone}'", hint=hint) from None
        return kind(replace(settings, timezone="UTC" if zone in _UTC else zone, state_schema=state_schema)), session

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Every statement of a template passes through here."""
        execute = self._manager.execute

        def watched(sql: str, *arguments: Any, **options: Any) -> Any:
            if traffic := getattr(self._thread, "traffic", None):
                plain = _COMMENTS_AND_STRINGS.sub(" ", str(sql))
                reads = bool(_READ.fullmatch(plain)) and not _WRITE.search(plain)
                traffic.has_read, traffic.has_written = traffic.has_read or reads, traffic.has_written or not reads
                if traffic.forbids_writes and not reads:
                    raise WouldWrite("its template writes to the warehouse")
            return execute(sql, *arguments, **options)

        self._manager.execute = watched
        try:
            yield
        finally:
            del self._manager.execute

    @contextmanager
    def traffic(self, *, forbids_writes: bool = False) -> Iterator[Traffic]:
        outer, self._thread.traffic = getattr(self._thread, "traffic", None), Traffic(forbids_writes)
        try:
            yield self._thread.traffic
        finally:
            self._thread.traffic = outer

    def end_transaction(self, *, commit: bool) -> None:
        """Strata's statements come between dbt's transactions."""
        if (connection := self._manager.get_if_exists()) and connection.transaction_open:
            self._manager.commit() if commit else self._manager.rollback_if_open()

    @contextmanager
    def in_stratas_transaction(self) -> Iterator[None]:
        """So that dbt's statements begin no transaction of their own."""
        connection = self._manager.get_thread_connection()
        connection.transaction_open = True
        try:
            yield
        finally:
            connection.transaction_open = False

    def _settings(self, kind: type[Warehouse]) -> Settings:
        credentials = self._credentials
        if kind.borrows_connections:
            loan = Loan(self._current, self._another, credentials.database, credentials.schema, credentials)
            return Settings(f"{credentials.type}://", loan=loan)
        settings = kind.from_dbt_profile({**credentials.to_dict(omit_none=True), "type": credentials.type})
        remember_url_secrets(settings.url)
        return settings

    def _current(self) -> Any:
        connection = self._manager.get_if_exists()
        if connection is None or connection.state in ("closed", "fail"):
            connection = self._manager.set_connection_name(connection.name if connection else "strata")
        try:
            return connection.handle
        except Exception as error:  # adapters pass on whatever their drivers raise
            raise ConnectionFailed(f"dbt cannot connect: {' '.join(str(error).split())}") from None

    def _another(self) -> Any:
        from dbt.adapters.contracts.connection import Connection

        return self._manager.open(Connection(self._manager.TYPE, "strata", self._credentials)).handle
