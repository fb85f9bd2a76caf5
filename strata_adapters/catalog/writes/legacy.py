"""Moves tables from the flat namespace `datasets` to the namespace of their schema, one catalog entry at a time."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from strata_adapters.catalog.access.directory import belongs_to, not_found
from strata_adapters.catalog.objects import stored
from strata_adapters.catalog.objects.names import name_key
from strata_adapters.catalog.objects.vocabulary import (
    DEFAULT_CATALOG,
    DEFAULT_SCHEMA,
    LEGACY_NAMESPACE,
    Entry,
    Migrated,
    Taken,
)
from strata_adapters.catalog.writes.arranging import relocate
from strata_adapters.catalog.writes.door import Door
from strata_adapters.store import Place, StoredTable

_IN_FLIGHT = "a write is in flight"


def migrate(door: Door, apply: bool, limit: int | None, datasets: Collection[str]) -> list[Migrated]:
    """`limit` counts the tables that move. Each of `datasets` is a physical name, an id, a name or a coordinate."""
    door.reconciler.reconcile()
    loaded = (door.store.load(Place(LEGACY_NAMESPACE, name)) for name in sorted(door.store.names(LEGACY_NAMESPACE)))
    tables = [(table, _entry_of(door, table)) for table in loaded if table]
    # A table that bears an id which this workspace does not know is another workspace's.
    tables = [(t, e) for t, e in tables if e or (door.directory.is_default and stored.OBJECT_ID not in t.properties)]
    if datasets:
        wanted = {name_key(name) for name in datasets}
        tables = [(table, entry) for table, entry in tables if wanted & _spellings(table, entry)]
        for name in datasets:
            listed = any(name_key(name) in _spellings(*pair) for pair in tables)
            if not (listed or door.entries.by_physical_name(name) or any(door.directory.named(name, ["table"]))):
                raise not_found(name, "dataset")
    results: list[Migrated] = []
    for table, entry in tables:
        if limit is not None and sum(result.outcome != "skipped" for result in results) >= limit:
            break
        results.append(_migrate_one(door, table, entry, apply))
    return results


def _entry_of(door: Door, table: StoredTable) -> Entry | None:
    for entry in door.entries.by_physical_name(table.place.name):
        found = door.directory.load(entry) if belongs_to(table, entry) else None
        if found and found.uuid == table.uuid:
            return entry
    stray = door.directory.at((DEFAULT_CATALOG, DEFAULT_SCHEMA, table.place.name))
    return stray if stray and stray.outside and stray.place == table.place else None


def _spellings(table: StoredTable, entry: Entry | None) -> set[str]:
    return set(map(name_key, [table.place.name, *((entry.id, entry.name, entry.coordinate) if entry else ())]))


def _migrate_one(door: Door, table: StoredTable, entry: Entry | None, apply: bool) -> Migrated:
    name = table.place.name
    if entry is None:
        why = f"its name is not free in {DEFAULT_CATALOG}.{DEFAULT_SCHEMA}"
        return Migrated(name, None, table.place, None, "skipped", why)
    to = Place(entry.namespace, name)
    skipped = Migrated(name, entry.coordinate, table.place, to, "skipped", _IN_FLIGHT)
    if not apply:
        busy = not entry.outside and door.operations.open(entry.id)
        return skipped if busy else replace(skipped, outcome="would move", why=None)
    entry = door.own(entry)
    with door.scope.database.locks.attempt(entry.id) as free:
        if not free:
            return skipped
        door.reconciler.settle_object(entry.id)
        now = door.directory.load(entry)
        if now is None or now.place != table.place:
            return replace(skipped, why="it was moved or dropped meanwhile")
        try:
            relocate(door, entry, now, to, {"action": "migrate", "detail": f"to {to}"})
        except Taken as error:
            return replace(skipped, why=error.message)
    return replace(skipped, outcome="moved", why=None)
