"""Keeps two runs off one model. A lease lasts as long as its holder's lock, and so ends with its process."""

from __future__ import annotations

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import sqlalchemy as sa
from sqlalchemy.exc import IntegrityError

from strata_adapters.catalog.index.schema import leases
from strata_adapters.catalog.lake import Lake
from strata_adapters.catalog.objects.names import name_key
from strata_adapters.catalog.objects.vocabulary import coordinate
from strata_adapters.errors import ConnectionFailed, Locked
from strata_adapters.lease import Locks
from strata_adapters.tables import Relation


class LakeLocks(Locks):
    """Each commit is a compare-and-swap against the version that the run read, so a lost lock does no harm."""

    def __init__(self, lake: Lake) -> None:
        self._lake = lake

    @contextmanager
    def hold(self, targets: Sequence[Relation]) -> Iterator[None]:
        door = self._lake.door
        scope, holder = door.scope, f"run-{uuid.uuid4().hex}"
        wanted = {name_key(coordinate(door.directory.full_path(target.parts))) for target in targets}
        locks = scope.database.locks
        try:
            with locks.hold(holder, "a run"):
                rows = scope.rows(leases, sa.select(leases))
                for other, subject in {row.holder: row.subject for row in rows if row.subject in wanted}.items():
                    with locks.attempt(other) as gone:
                        if not gone:
                            raise _busy(subject)
                        scope.delete(leases, leases.c.holder == other)
                    locks.forget(other)
                try:
                    scope.insert(leases, *({"subject": subject, "holder": holder} for subject in sorted(wanted)))
                except IntegrityError:
                    raise _busy("one of these models") from None
                try:
                    yield
                finally:
                    with suppress(ConnectionFailed):  # the next run sees that the holder is gone
                        scope.delete(leases, leases.c.holder == holder)
        finally:
            locks.forget(holder)


def _busy(what: str) -> Locked:
    return Locked(f"another run is working on {what}", hint="Wait for it to end.")
