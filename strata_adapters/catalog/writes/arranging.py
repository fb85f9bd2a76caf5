"""Changes, renames, moves and drops objects."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

from strata_adapters.catalog.access import volumes
from strata_adapters.catalog.access.directory import id_name
from strata_adapters.catalog.access.labelling import labelled
from strata_adapters.catalog.index.entries import name_taken, name_values
from strata_adapters.catalog.objects.vocabulary import (
    LEAVES,
    Entry,
    Taken,
    coordinate,
)
from strata_adapters.catalog.writes.door import Door
from strata_adapters.errors import Conflict, ProjectError
from strata_adapters.store import Place, StoredTable


def refuse_taken(door: Door, parent: Entry, name: str, but: Entry | None = None) -> None:
    """For a clear message, and for outside tables. Among the Index's own objects, the database has the last word."""
    path = (*parent.path, name)
    other = door.entries.by_path(path, ready=False) or door.directory.at(path, len(path))
    if other and (but is None or other.id != but.id):
        raise name_taken(other.coordinate)


def update(door: Door, entry: Entry, values: dict[str, Any]) -> Entry:
    with door.holding(door.own(entry)) as held, door.scope.writing():
        if values:
            door.entries.change(held, values)
            door.record("update", held, json.dumps(values, ensure_ascii=False))
        return labelled(door.directory, door.entries.by_id(held.id) or held)


def rearrange(door: Door, entry: Entry, name: str | None = None, schema: Entry | None = None) -> Entry:
    """Rename or move. No data file is touched."""
    if entry.kind == "workspace" or (schema and entry.kind not in LEAVES):
        hint = "A workspace keeps its name, and only tables, views and volumes move."
        raise ProjectError(
            f"the {entry.kind} {entry.coordinate} cannot be {'moved' if schema else 'renamed'}", hint=hint
        )
    with door.holding(door.own(entry)) as held:
        name, parent = name or held.name, schema or door.parent_for(held.path)
        refuse_taken(door, parent, name, but=held)
        sets = name_values(name) | {"parent_id": parent.id}
        action, detail = "move" if schema else "rename", f"to {coordinate((*parent.path, name))}"
        table = door.directory.require(held) if held.kind == "table" else None
        wanted = table and _new_place(door, replace(held, name=name, namespace=parent.namespace), table, bool(schema))
        if table and wanted and wanted != table.place:
            relocate(door, held, table, wanted, {"action": action, "detail": detail, "sets": sets})
        else:
            with door.scope.writing():
                door.entries.change(held, sets)
                door.record(action, held, detail)
    return door.entries.by_id(held.id) or held


def _new_place(door: Door, entry: Entry, table: StoredTable, moves: bool) -> Place:
    """A name made from the id stays. A plain one follows the object's, if the URL asks for plain names."""
    follows = door.address.plain_names and table.place.name != id_name(entry)
    name = door.directory.place_for(entry).name if follows else table.place.name
    return Place(entry.namespace if moves else table.place.namespace, name)


def relocate(door: Door, entry: Entry, table: StoredTable, to: Place, intent: dict[str, Any]) -> None:
    def act(operation_id: str) -> None:
        door.store.create_namespace(to.namespace)
        try:
            door.store.rename(table, to)
        except Conflict:
            raise Taken(f"another table is at {to}", hint="Rename one of them first.") from None

    door.operate("relocate", entry, act, {"namespace": list(to.namespace), "name": to.name, **intent})


def drop(door: Door, entry: Entry) -> Entry:
    if entry.kind == "workspace":
        raise ProjectError(f"the workspace {entry.name} cannot be dropped", hint="Drop its catalogs to empty it.")
    door.reconciler.reconcile()
    with door.holding(door.own(door.require("delete", entry))) as held:
        if held.kind == "table":
            table = door.directory.load(held)
            intent = {"location": table.location} if table else {}
            door.operate("drop", held, lambda operation_id: door.store.drop(table) if table else None, intent)
        else:
            if held.kind == "volume":
                volumes.clear(door, held)
            with door.scope.writing():
                door.entries.remove(held)
                door.record("drop", held)
    door.scope.database.locks.forget(held.id)
    return held
