"""Takes a table's exclusive lock without making its readers queue behind a long one."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from strata_adapters.errors import WarehouseError
from strata_adapters.tables import Relation
from strata_adapters.warehouse import Warehouse

#: How long to go on asking for a table that others are using.
PATIENCE_SECONDS = 30.0
_PAUSE_SECONDS = 0.5


class TableInUse(WarehouseError):
    """A lock was not granted in time."""


@contextmanager
def savepoint(warehouse: Warehouse) -> Iterator[None]:
    """A refusal inside undoes only what was done inside, and frees the locks taken there."""
    warehouse.execute("SAVEPOINT strata")
    try:
        yield
    except WarehouseError:
        warehouse.execute("ROLLBACK TO SAVEPOINT strata; RELEASE SAVEPOINT strata")
        raise
    warehouse.execute("RELEASE SAVEPOINT strata")


def when_free(warehouse: Warehouse, table: Relation, change: Callable[[], object], *, waits: bool = True) -> None:
    """Every later reader waits behind a request for an exclusive lock, so each request is soon withdrawn.

    https://www.postgresql.org/docs/current/explicit-locking.html
    """
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            with savepoint(warehouse):
                warehouse.execute("SET LOCAL lock_timeout = '200ms'")
                change()
                warehouse.execute("SET LOCAL lock_timeout TO DEFAULT")
            return
        except TableInUse:
            if not waits or time.monotonic() >= deadline:
                raise TableInUse(
                    f"{table} has to be altered, and other transactions kept using it for {PATIENCE_SECONDS:.0f} s",
                    hint="It is unchanged. Run again when they have ended; pg_stat_activity lists them.",
                ) from None
        time.sleep(_PAUSE_SECONDS)
