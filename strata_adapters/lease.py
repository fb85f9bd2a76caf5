"""The interface of locks, and leases for warehouses that have none: claims in a table, which lapse unless renewed.

A run writes its claims and then reads everyone's, so of two that race at least one sees the other and withdraws.
"""

from __future__ import annotations

import os
import socket
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, Protocol

from strata_adapters.dialect import Dialect
from strata_adapters.errors import ConnectionFailed, Locked, StrataError
from strata_adapters.tables import DataType, Kind, Relation

#: How long a claim lasts. Machines' clocks must agree to well within it.
LEASE_SECONDS = 300
_SEPARATOR = "\x1f"
_NAMES_PER_ROW = 100
#: The holders of this process that have not ended.
_running: set[str] = set()


class Locks(ABC):
    """Keeps two runs off one table."""

    @abstractmethod
    def hold(self, targets: Sequence[Relation]) -> AbstractContextManager[None]:
        """Raises Locked if another run holds one of them."""

    def confirm(self) -> None:  # noqa: B027  (not every lock can be lost)
        """Called before each publish. Raises ConnectionFailed if the locks may have been lost."""


class _Warehouse(Protocol):
    dialect: Dialect

    def execute(self, sql: str) -> Sequence[Sequence[Any]]: ...

    def state_relation(self, name: str) -> Relation: ...

    def create_schemas(self) -> None: ...


class Lease(Locks):
    def __init__(self, warehouse: _Warehouse) -> None:
        self._warehouse = warehouse
        self._dialect = warehouse.dialect
        self._table = self._dialect.relation(warehouse.state_relation("leases"))
        self._holder = ""
        self._expires: float | None = None

    @contextmanager
    def hold(self, targets: Sequence[Relation]) -> Iterator[None]:
        names = sorted({str(target).lower() for target in targets})
        self._holder = f"{_machine()} {os.getpid()} {os.urandom(16).hex()}"
        text, number = (self._dialect.type_sql(DataType(kind)) for kind in (Kind.STRING, Kind.INTEGER))
        self._warehouse.create_schemas()
        self._warehouse.execute(
            f"CREATE TABLE IF NOT EXISTS {self._table} (holder {text}, models {text}, expires {number})"
        )
        released = threading.Event()
        renewer = threading.Thread(target=self._renew_until, args=(released, names), daemon=True)
        try:
            _running.add(self._holder)
            self._expires = self._claim(names)
            self._refuse_if_held(names)
            renewer.start()
            yield
        finally:
            released.set()
            if renewer.is_alive():
                renewer.join()
            self._expires = None
            _running.discard(self._holder)
            with suppress(StrataError):  # a claim that cannot be withdrawn lapses
                own = f"holder = {self._dialect.literal(self._holder)}"
                self._warehouse.execute(f"DELETE FROM {self._table} WHERE {own} OR expires < {int(time.time())}")

    def confirm(self) -> None:
        if self._expires is not None and time.time() > self._expires - LEASE_SECONDS / 5:
            raise ConnectionFailed("this run could not renew its lease, so another may have begun", hint="Run again.")

    def _claim(self, names: Sequence[str]) -> int:
        expires, literal = int(time.time()) + LEASE_SECONDS, self._dialect.literal
        groups = [names[start : start + _NAMES_PER_ROW] for start in range(0, len(names) or 1, _NAMES_PER_ROW)]
        rows = ", ".join(f"({literal(self._holder)}, {literal(_SEPARATOR.join(g))}, {expires})" for g in groups)
        self._warehouse.execute(f"INSERT INTO {self._table} (holder, models, expires) VALUES {rows}")
        return expires

    def _refuse_if_held(self, names: Sequence[str]) -> None:
        live = f"SELECT holder, models, expires FROM {self._table} WHERE expires >= {int(time.time())}"
        for holder, models, expires in self._warehouse.execute(live):
            shared = sorted(set(names) & set(models.split(_SEPARATOR)))
            if shared and holder != self._holder and not _has_died(holder):
                host, _, process, _ = holder.rsplit(" ", 3)
                raise Locked(
                    f"another run is working on {shared[0]} (process {process} on {host})",
                    hint=f"Wait for it. If it was killed, its lease lapses in {int(expires) - int(time.time())} s.",
                )

    def _renew_until(self, released: threading.Event, names: Sequence[str]) -> None:
        while not released.wait(LEASE_SECONDS / 5):
            with suppress(StrataError):  # `confirm` stops the run if this goes on failing
                self.confirm()
                self._expires = self._claim(names)


def _machine() -> str:
    """The host, and its space of process ids: containers can share a host name and nothing else."""
    try:
        space = str(os.stat("/proc/self/ns/pid").st_ino)  # noqa: PTH116
    except OSError:
        space = "0"
    return f"{socket.gethostname()} {space}"


def _has_died(holder: str) -> bool:
    """Whether the claim is that of a run on this machine that has ended."""
    machine, process, _ = holder.rsplit(" ", 2)
    if machine != _machine() or os.name != "posix":
        return False
    if int(process) == os.getpid():
        return holder not in _running
    try:
        os.kill(int(process), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
