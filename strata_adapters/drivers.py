"""What most plugins need around a driver: importing it, a connection for each thread, and retries."""

from __future__ import annotations

import re
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Generic, Protocol, TypeVar
from urllib.parse import quote, urlencode

from strata_adapters.errors import ProjectError, did_you_mean

_PAUSES = (0.2, 1.0, 3.0)
_READ = re.compile(r"\s*(SELECT|SHOW|DESCRIBE)\b", re.IGNORECASE)


class Closeable(Protocol):
    def close(self) -> object: ...


ConnectionT = TypeVar("ConnectionT", bound=Closeable)
ResultT = TypeVar("ResultT")


@contextmanager
def needs_driver(requirement: str) -> Iterator[None]:
    """Put the driver's import in here, so that its absence is one clear message."""
    try:
        yield
    except ImportError as error:
        raise ProjectError(
            f"the driver {requirement} cannot be imported: {error}", hint=f"Install it: pip install '{requirement}'"
        ) from None


class Connections(Generic[ConnectionT]):
    """One connection for each thread, opened on first use."""

    def __init__(self, connect: Callable[[], ConnectionT]) -> None:
        self.connect = connect
        self._by_thread: dict[threading.Thread, ConnectionT] = {}

    def current(self) -> ConnectionT:
        thread = threading.current_thread()
        if thread not in self._by_thread:
            self._by_thread[thread] = self.connect()
        return self._by_thread[thread]

    def all(self) -> list[ConnectionT]:
        return list(self._by_thread.values())

    def discard(self) -> None:
        """Forget this thread's connection, after it broke."""
        _close(self._by_thread.pop(threading.current_thread(), None))

    def close(self) -> None:
        while self._by_thread:
            _close(self._by_thread.popitem()[1])


class LentConnections(Connections[ConnectionT]):
    """dbt's, which it opens and closes. `connect` gives a new one, which is the caller's to close."""

    def __init__(self, lent: Callable[[], ConnectionT], another: Callable[[], ConnectionT]) -> None:
        super().__init__(another)
        self._lent = lent

    def current(self) -> ConnectionT:
        connection = self._by_thread[threading.current_thread()] = self._lent()
        return connection

    def close(self) -> None:
        self._by_thread.clear()


def _close(connection: Closeable | None) -> None:
    if connection is not None:
        with suppress(Exception):  # it may already be broken, and drivers disagree on what they raise then
            connection.close()


def build_url(scheme: str, place: Sequence[object], path: Sequence[object], parameters: Mapping[str, object]) -> str:
    """For `from_dbt_profile`: an escaped URL. `place` is the user, password, host and port; None is left out."""
    user, password, host, port = (quote(str(part or ""), safe="") for part in place)
    signed = f"{user}{password and ':'}{password}@" if user or password else ""
    given = {name: str(v).lower() if isinstance(v, bool) else v for name, v in parameters.items() if v is not None}
    below = "/".join(quote(str(part or ""), safe="") for part in path)
    return f"{scheme}://{signed}{host}{port and ':'}{port}/{below}?{urlencode(given, quote_via=quote)}"


def url_options(
    warehouse: str, options: Mapping[str, str], known: Collection[str], numbers: Collection[str] = ()
) -> dict[str, Any]:
    """A URL's parameters, which must all be `known`. `numbers` become integers, and `trust_metadata` a boolean."""
    typed: dict[str, Any] = dict(options)
    for name, text in options.items():
        if name not in known:
            hint = did_you_mean(name, known) or f"It takes: {', '.join(sorted(known))}."
            raise ProjectError(f"the {warehouse} URL has an unknown parameter '{name}'", hint=hint)
        if name in numbers:
            if not text.isdecimal():
                raise ProjectError(f"{name} in the {warehouse} URL must be a whole number")
            typed[name] = int(text)
        elif name == "trust_metadata":
            if text.lower() not in ("true", "false"):
                raise ProjectError(f"{name} in the {warehouse} URL must be true or false")
            typed[name] = text.lower() == "true"
    return typed


def is_read(sql: str) -> bool:
    """Whether one of Strata's statements only reads, and so is safe to repeat outside a transaction."""
    return _READ.match(sql) is not None


def retrying(attempt: Callable[[], ResultT], may_repeat: Callable[[Exception], bool]) -> ResultT:
    """Try up to four times. `may_repeat` says whether a failure is transient, and the attempt safe to repeat."""
    for pause in _PAUSES:
        try:
            return attempt()
        except Exception as error:
            if not may_repeat(error):
                raise
            time.sleep(pause)
    return attempt()
