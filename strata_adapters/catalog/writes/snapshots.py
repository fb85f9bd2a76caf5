"""A table's past: listing it, going back to it, and letting it go."""

from __future__ import annotations

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import islice

from strata_adapters.catalog.access.labelling import deliveries_of, with_history
from strata_adapters.catalog.objects import stored
from strata_adapters.catalog.objects.vocabulary import Entry, History, NotFound, Written
from strata_adapters.catalog.writes.door import Door
from strata_adapters.catalog.writes.writing import Request
from strata_adapters.store import StoredTable, Vacuumed


def history(door: Door, entry: Entry) -> History:
    table = door.directory.require(entry)
    ancestors = frozenset(snapshot.id for snapshot in table.ancestry())
    return History(entry, table.snapshots, table.current.id if table.current else None, ancestors)


def roll_back(door: Door, entry: Entry, snapshot_id: int, request: Request) -> Written:
    """A model's receipt is in its snapshot, so it goes back too, and the next run catches up from there."""
    with door.holding(door.own(entry)) as held:
        table = door.directory.require(held)
        snapshot = next((each for each in table.snapshots if each.id == snapshot_id), None)
        if snapshot is None:
            hint = "`strata history` lists those that have not expired."
            raise NotFound(f"{held.coordinate} has no snapshot {snapshot_id}", hint=hint)

        written_by = door.operations.find(snapshot.notes.get(stored.OPERATION_ID, ""))
        deliveries = deliveries_of(door.operations.done_until(written_by) if written_by else ())
        request = replace(request, delivery=with_history(held, deliveries))

        def act(operation_id: str) -> int:
            door.store.rollback(table, snapshot, {stored.LAST_ROLLBACK: operation_id})
            return snapshot_id

        operation_id = door.operate(
            "rollback", held, act, request.intent | {"snapshot": snapshot_id}, request.operation
        )
    return Written(door.entries.by_id(held.id) or held, 0, snapshot_id, operation_id)


def vacuum(door: Door, entry: Entry, older_than: timedelta, keep: int, apply: bool) -> Vacuumed:
    edge = datetime.now(UTC) - older_than
    if not apply:
        table = door.directory.load(entry)
        return door.store.vacuum(table, _expired(table, edge, keep), edge, apply=False) if table else Vacuumed()
    results: list[Vacuumed] = []
    # Held, so that no write of Strata's is in flight whose files would look like strays.
    with door.holding(door.own(entry)) as held:
        if base := door.directory.load(held):
            expired = _expired(base, edge, keep)

            def act(operation_id: str) -> None:
                results.append(door.store.vacuum(base, expired, edge, apply=True))

            door.operate("vacuum", held, act, {"expired": expired})
    return results[0] if results else Vacuumed()


def _expired(table: StoredTable, edge: datetime, keep: int) -> list[int]:
    """A snapshot's age runs from when the next one replaced it, since until then a reader may have begun on it."""
    line = list(table.ancestry())
    # The line back to the last receipt stays, or a model would no longer know its own table.
    noted = next((number for number, each in enumerate(line, 1) if stored.RECEIPT in each.notes), 1)
    kept = {snapshot.id for snapshot in islice(line, max(keep, noted))}
    ends = [*(later.committed_at for later in table.snapshots[1:]), None]
    ended = zip(table.snapshots, ends, strict=False)
    return [each.id for each, end in ended if each.id not in kept and (end or each.committed_at) <= edge]
