"""Advisory locks, in a transaction of their own: the server frees them the moment that a run dies.

It holds no snapshot, and keeps its connection even behind a pooler.
https://www.postgresql.org/docs/current/explicit-locking.html
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING, Any

from strata_adapters.errors import ConnectionFailed, Locked
from strata_adapters.lease import Locks
from strata_adapters.tables import Relation
from strata_postgres.dialect import DIALECT
from strata_postgres.session import translated

if TYPE_CHECKING:
    from psycopg import Connection

_NEVER_TIME_OUT = """
SELECT set_config(name, '0', true) FROM pg_settings
WHERE name IN ('idle_in_transaction_session_timeout', 'transaction_timeout')
"""


class AdvisoryLocks(Locks):
    def __init__(self, connect: Callable[[], Connection[Any]], local_settings: str) -> None:
        self._connect = connect
        self._local_settings = local_settings
        self._holder: Connection[Any] | None = None

    @contextmanager
    def hold(self, targets: Sequence[Relation]) -> Iterator[None]:
        names = ", ".join(DIALECT.literal(str(target)) for target in targets)
        free = "pg_try_advisory_xact_lock(hashtextextended(n, 0))"
        with closing(self._connect()) as self._holder:
            with translated(self._holder):
                self._holder.execute(f"BEGIN ISOLATION LEVEL READ COMMITTED; {self._local_settings}; {_NEVER_TIME_OUT}")
                taken = self._holder.execute(
                    f"SELECT n FROM unnest(ARRAY[{names}]::text[]) n WHERE NOT {free}"
                ).fetchone()
            try:
                if taken:
                    raise Locked(f"another run is working on {taken[0]}", hint="Wait for it to end.")
                yield
            finally:
                # The server notices a closed connection only a moment later.
                with suppress(ConnectionFailed), translated(self._holder):
                    self._holder.execute("ROLLBACK")

    def confirm(self) -> None:
        if self._holder is not None:
            with translated(self._holder):
                self._holder.execute("SELECT 1")
