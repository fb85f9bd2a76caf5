"""Turns a model's staged rows into one write through the door."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from strata_adapters.catalog.access.labelling import Delivery, labelled
from strata_adapters.catalog.index.entries import label_values
from strata_adapters.catalog.models.binding import Binder, Found
from strata_adapters.catalog.objects import stored
from strata_adapters.catalog.objects.names import LONGEST_NAME
from strata_adapters.catalog.objects.vocabulary import Entry
from strata_adapters.catalog.writes import arranging, creating
from strata_adapters.catalog.writes.door import Door
from strata_adapters.catalog.writes.writing import Request, Rows, create_table, scratch_table, write_table
from strata_adapters.errors import WarehouseError
from strata_adapters.provenance import Labels, combine
from strata_adapters.store import StoredTable
from strata_adapters.warehouse import About, Staged

_FILE = "strata_file"


def whole(door: Door, staged: Staged) -> Rows:
    return Rows(f"SELECT * FROM {door.dialect.relation(staged.relation)}", staged.columns, True, staged.keys)


def partial(door: Door, staged: Staged, where: str, table: StoredTable, scratch: ExitStack) -> Rows:
    """Only files that hold a replaced row go. What else they hold is written anew, with its reserved values."""
    engine, dialect = door.store.engine, door.dialect
    candidates = table.files_holding(staged.keys, staged.slices) if staged.slices is not None else table.files()
    goes = f"COALESCE({where}, false)"
    counts = engine.execute(
        f"SELECT {_FILE}, BOOL_AND({goes}) FROM ({table.scan(candidates, _FILE).sql}) GROUP BY 1 HAVING BOOL_OR({goes})"
    )
    kept = None
    if mixed := [name for name, all_go in counts if not all_go]:
        # Copied now, since `where` may read tables that are gone by the time of the commit.
        staying = f"SELECT {stored.listed(table.columns, dialect)} FROM ({table.scan(mixed).sql}) WHERE NOT {goes}"
        kept = f"SELECT * FROM {scratch.enter_context(scratch_table(engine, staying))}"
    select = f"SELECT * FROM {dialect.relation(staged.relation)}"
    return Rows(select, staged.columns, keys=staged.keys, removed=[name for name, _ in counts], kept=kept)


def publish(door: Door, path: tuple[str, ...], found: Found | None, rows: Rows, request: Request) -> Found:
    """`found` is what the rows were worked out from. If it has changed since, nothing is written."""
    if found and found.table:
        written, table = write_table(door, found.entry, lambda base: rows, request, found.table)
        return Found(written.entry, table)
    if found and found.entry.kind == "volume":
        raise WarehouseError(f"{found.entry.coordinate} is a volume", hint="Give the model another name.")
    if len(path[-1]) > LONGEST_NAME:
        raise WarehouseError(f"a table's name has at most {LONGEST_NAME} characters", hint="Shorten it.")
    if found:
        arranging.drop(door, found.entry)
    creating.ensure_schema(door, path[:2])
    written, table = create_table(door, door.parent_for(path), path[-1], rows, request)
    return Found(written.entry, table)


def model_request(door: Door, binder: Binder, about: About) -> Request:
    inputs = []
    for origin in about.inputs:
        found = binder.find(origin.relation) if origin.relation else None
        inputs.append(origin.labels.over(labelled(door.directory, found.entry).labels if found else Labels()))
    delivery = Delivery(about.labels.provenance, combine(inputs), replaces=not about.keeps_history)
    sets: dict[str, Any] = {"tier": about.labels.tier, "primary_key": list(about.primary_key)}
    if about.description is not None:
        sets["comment"] = about.description
    return Request("refresh", sets=sets, delivery=delivery)


def relabel(door: Door, entry: Entry, request: Request) -> Entry:
    """Give a model that was not rebuilt the labels that a rebuild would."""
    assert request.delivery is not None
    wanted = request.delivery.onto(entry)
    comment, tier = request.sets.get("comment", entry.comment), request.sets["tier"]
    if replace(wanted, comment=comment, declared=replace(wanted.declared, tier=tier)) == entry:
        return entry
    return arranging.update(
        door, door.require("write", entry), label_values(wanted) | {"comment": comment, "tier": tier}
    )
