"""The file's own lock keeps other processes out. These keep out other runs of this one."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from strata_adapters.errors import Locked
from strata_adapters.lease import Locks
from strata_adapters.tables import Relation

_locked: set[tuple[object, str]] = set()
_locking = threading.Lock()


class ProcessLocks(Locks):
    def __init__(self, database: object) -> None:
        self._database = database

    @contextmanager
    def hold(self, targets: Sequence[Relation]) -> Iterator[None]:
        wanted = {(self._database, str(target).lower()) for target in targets}
        with _locking:
            if taken := wanted & _locked:
                name = min(name for _, name in taken)
                raise Locked(f"another run in this process is working on {name}", hint="Wait for it to end.")
            _locked.update(wanted)
        try:
            yield
        finally:
            _locked.difference_update(wanted)
