"""Writes rows through the door: checks the primary key, fills the reserved columns, and commits one snapshot."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from strata_adapters.catalog.access.labelling import Delivery
from strata_adapters.catalog.index.entries import draft
from strata_adapters.catalog.index.lineage import Record
from strata_adapters.catalog.objects import stored
from strata_adapters.catalog.objects.vocabulary import BrokenKey, Entry, Taken, Written
from strata_adapters.catalog.writes.door import Door
from strata_adapters.dialect import listed_columns
from strata_adapters.drivers import retrying
from strata_adapters.errors import Conflict, ProjectError, StrataError, WarehouseError, did_you_mean
from strata_adapters.partitioning import PartitionKey
from strata_adapters.store import Change, StoredTable
from strata_adapters.tables import Column, find_column
from strata_adapters.warehouse import Warehouse

#: Starts the name of each table that lives in the engine alone.
SCRATCH = "strata_scratch"
_EXAMPLES = 5


@dataclass(frozen=True)
class Rows:
    """What one write does to a table. `select` has `columns`, none of them reserved.

    `kept` selects rows that only move to new files, and so has all the table's columns. `notes` is given the table
    and the version that its rows will have.
    """

    select: str | None = None
    columns: tuple[Column, ...] = ()
    replaces_all: bool = False
    keys: Sequence[PartitionKey] | None = None
    removed: Collection[str] = ()
    kept: str | None = None
    notes: Callable[[StoredTable, str], Mapping[str, str]] = lambda table, version: {}
    attachment: bytes | None = None
    #: Whether the caller has already checked the primary key.
    checked: bool = False


@dataclass(frozen=True)
class Request:
    """What the Index records of a write. `sets` are values that the object takes once the write has landed."""

    #: As the audit log names it.
    action: str
    operation: str | None = None
    digest: str = ""
    sets: Mapping[str, Any] = field(default_factory=dict)
    delivery: Delivery | None = None
    lineage: Record | None = None

    @property
    def intent(self) -> dict[str, Any]:
        delivery = {"delivery": self.delivery.to_json()} if self.delivery else {}
        lineage = {"lineage": self.lineage.to_json()} if self.lineage else {}
        return {"action": self.action, "request": self.digest, "sets": dict(self.sets), **delivery, **lineage}


def create_table(door: Door, schema: Entry, name: str, rows: Rows, request: Request) -> tuple[Written, StoredTable]:
    """The table exists, for everyone, once its first snapshot does."""
    entry = draft(door.require("create", schema), "table", name, door.actor)
    place = door.directory.place_for(entry)
    entry = replace(entry, place=place, primary_key=tuple(request.sets.get("primary_key", ())))
    columns = stored.with_reserved(rows.columns, door.dialect)
    request = replace(request, delivery=request.delivery and replace(request.delivery, replaces=True))

    def commit(operation_id: str) -> StoredTable:
        door.store.create_namespace(place.namespace)
        try:
            base = door.store.create(place, columns, rows.keys or (), {stored.OBJECT_ID: entry.id})
        except Conflict:
            raise Taken(f"another tool's table is at {place}", hint="Choose another name.") from None
        return _commit(door, entry, base, replace(rows, replaces_all=True), operation_id)

    door.reconciler.reconcile()  # a writer that died may still hold the name
    with door.holding(entry, new=True):
        return _through_door(door, entry, commit, request, new=True)


def write_table(
    door: Door,
    entry: Entry,
    prepare: Callable[[StoredTable], Rows],
    request: Request,
    seen: StoredTable | None = None,
) -> tuple[Written, StoredTable]:
    """A race lost to another tool is run again, unless the rows were worked out from the version that was `seen`."""
    with door.holding(door.own(door.require("write", entry))) as held:
        held = replace(held, primary_key=tuple(request.sets.get("primary_key", held.primary_key)))

        def attempt(operation_id: str) -> StoredTable:
            base = door.directory.require(held)
            # A client that lost the answer may have sent its commit twice, and been refused the second time.
            if stored.snapshot_of(base, operation_id):
                return base
            if seen and stored.state_of(base) != stored.state_of(seen):
                hint = "Nothing was written. Run again to start from what is there now."
                problem = f"someone else changed {held.coordinate} meanwhile"
                raise WarehouseError(problem, hint=hint, outline=problem)
            return _commit(door, held, base, prepare(base), operation_id)

        def commit(operation_id: str) -> StoredTable:
            return retrying(lambda: attempt(operation_id), lambda error: isinstance(error, Conflict))

        return _through_door(door, held, commit, request, new=False)


@contextmanager
def scratch_table(engine: Warehouse, select: str, name: str | None = None) -> Iterator[str]:
    name = name or scratch_name()
    engine.execute(f"CREATE TABLE {name} AS {select}")
    try:
        yield name
    finally:
        with suppress(StrataError):
            engine.execute(f"DROP TABLE {name}")


def scratch_name() -> str:
    return f"{SCRATCH}_{uuid.uuid4().hex}"


def key_columns(columns: Sequence[Column], names: Sequence[str]) -> list[Column]:
    key = []
    for name in names:
        if (column := find_column(columns, name)) is None:
            known = [each.name for each in columns]
            hint = did_you_mean(name, known) or f"The columns are: {', '.join(known)}."
            raise ProjectError(f"the primary key names the column '{name}', which the rows lack", hint=hint)
        key.append(column)
    return key


def _through_door(
    door: Door, entry: Entry, commit: Callable[[str], StoredTable], request: Request, *, new: bool
) -> tuple[Written, StoredTable]:
    results: list[StoredTable] = []

    def act(operation_id: str) -> int | None:
        results.append(commit(operation_id))
        snapshot = stored.snapshot_of(results[0], operation_id)
        return snapshot.id if snapshot else None

    operation_id = door.operate("create" if new else "write", entry, act, request.intent, request.operation)
    snapshot = stored.snapshot_of(results[0], operation_id)
    assert snapshot is not None
    return Written(door.entries.by_id(entry.id) or entry, snapshot.added_rows, snapshot.id, operation_id), results[0]


def _commit(door: Door, entry: Entry, base: StoredTable, rows: Rows, operation_id: str) -> StoredTable:
    dialect, select = door.dialect, rows.select
    changes_rows = bool(select or rows.removed or rows.replaces_all)
    version = uuid.uuid4().hex[:16] if changes_rows else stored.rows_version(base)
    first_row = 0 if rows.replaces_all and not rows.kept else stored.next_row(base)
    notes = {stored.FORMAT: str(stored.FORMAT_VERSION), stored.OPERATION_ID: operation_id}
    notes |= {stored.FIRST_ROW: str(first_row), stored.ROWS_VERSION: version, **rows.notes(base, version)}
    with ExitStack() as scratch:
        if select and entry.primary_key and not rows.checked:
            # Held still, so that the rows that are checked are the rows that are written.
            select = f"SELECT * FROM {scratch.enter_context(scratch_table(door.store.engine, select))}"
            _check_key(door, entry, base, replace(rows, select=select))
        if select:
            columns = stored.with_reserved(rows.columns, dialect) if rows.replaces_all else base.columns
            select = stored.stamped(select, columns, first_row, version, dialect)
        select = " UNION ALL ".join(filter(None, [select, rows.kept])) or None
        change = Change(select, rows.removed, rows.replaces_all, rows.keys, notes, rows.attachment, True)
        return door.store.commit(base, replace(change, lasts=stored.RECEIPT in notes))


def _check_key(door: Door, entry: Entry, base: StoredTable, rows: Rows) -> None:
    engine, dialect = door.store.engine, door.dialect
    key = key_columns(rows.columns, entry.primary_key)
    names, new = listed_columns(dialect, key), f"({rows.select})"
    null = " OR ".join(f"{dialect.quote(column.name)} IS NULL" for column in key)
    faults = {
        "is NULL": f"SELECT DISTINCT {names} FROM {new} WHERE {null}",
        "is repeated in the new rows": f"SELECT {names} FROM {new} GROUP BY ALL HAVING COUNT(*) > 1",
    }
    if not rows.replaces_all:
        staying = base.scan([name for name in base.files() if name not in rows.removed]).sql
        faults["is in the table already"] = f"SELECT {names} FROM {new} SEMI JOIN ({staying}) USING ({names})"
    texts = ", ".join(f"COALESCE({dialect.to_text(dialect.quote(c.name), c.type)}, 'NULL')" for c in key)
    for fault, select in faults.items():
        if found := engine.execute(f"SELECT {texts} FROM ({select}) ORDER BY ALL LIMIT {_EXAMPLES}"):
            examples = "; ".join(", ".join(f"{c.name} = {v}" for c, v in zip(key, row, strict=True)) for row in found)
            problem = f"the primary key of {entry.coordinate} {fault}"
            raise BrokenKey(f"{problem}: {examples}", hint="Nothing was written.", outline=problem)
