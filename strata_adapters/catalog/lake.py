"""One workspace of a lake, as one caller may use it. Names are coordinates as people type them, or ids."""

from __future__ import annotations

import os
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from types import EllipsisType
from typing import IO, Any, Self

from strata_adapters.catalog.access import volumes
from strata_adapters.catalog.access.describing import describe, plan_query
from strata_adapters.catalog.access.labelling import Delivery, labelled
from strata_adapters.catalog.access.managing import Access
from strata_adapters.catalog.access.opening import DEFAULT_INDEX, scope_for
from strata_adapters.catalog.index.database import Database
from strata_adapters.catalog.objects.address import Address
from strata_adapters.catalog.objects.names import check_comment, check_name, check_tier, name_key, split_coordinate
from strata_adapters.catalog.objects.vocabulary import (
    Description,
    Entry,
    History,
    Migrated,
    ObjectKind,
    PlannedQuery,
    Settled,
    Written,
)
from strata_adapters.catalog.writes import arranging, creating, importing, legacy, lineage, snapshots
from strata_adapters.catalog.writes.door import Door
from strata_adapters.catalog.writes.writing import Request
from strata_adapters.errors import StrataError
from strata_adapters.provenance import Labels, read_provenance
from strata_adapters.receipts import digest
from strata_adapters.store import TableStore, Vacuumed


class Lake:
    """It connects on first use, and then settles what writers that died have left open. Threads may share it."""

    def __init__(self, store: TableStore, address: Address) -> None:
        self.store = store
        self.address = address
        self._door: Door | None = None
        self._opening = threading.Lock()
        self._settled: list[Settled] = []
        self._borrowed = False

    @property
    def door(self) -> Door:
        with self._opening:
            self._door = self._door or self._open()
            return self._door

    @property
    def access(self) -> Access:
        return Access(self.door)

    def acting_as(self, token: str) -> Lake:
        """The same connections, for the principal of a token and in its workspace. Raises Unauthenticated."""
        other = Lake(self.store, replace(self.address, token=token))
        scope = scope_for(self.door.scope.database, self.address.workspace, token)
        other._door, other._borrowed = Door(self.store, scope, other.address), True
        return other

    def as_operator(self) -> Lake:
        """The same connections and workspace, with no grant in the way. Show the caller only what it may see."""
        other = Lake(self.store, replace(self.address, token=None))
        other._door, other._borrowed = Door(self.store, self.door.scope, other.address), True
        return other

    def close(self) -> None:
        if not self._borrowed:
            door, self._door = self._door, None
            if door:
                door.scope.database.close()
            self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    # Objects

    def ls(self, name: str | None = None) -> list[Entry]:
        with self._request("list", name, writes=False) as door:
            children = door.entries.children(door.find(name, None) if name else door.workspace)
            seen: dict[str, Entry] = {}
            return [labelled(door.directory, entry, seen) for entry in children if door.sees(entry)]

    def show(self, name: str) -> Description:
        with self._request("show", name, writes=False) as door:
            return describe(door, door.find(name, None))

    def create(
        self,
        kind: ObjectKind,
        name: str,
        *,
        comment: str | None = None,
        tier: str | None = None,
        provenance: object = (),
        sql: str | None = None,
        columns: Sequence[tuple[str, str]] | None = None,
        primary_key: Sequence[str] = (),
        partition_by: Sequence[str] = (),
        operation: str | None = None,
    ) -> Entry:
        """A view takes `sql`. A table takes `sql` for its rows, or `columns` with DuckDB's types."""
        with self._request("create", name) as door:
            labels = Labels(check_tier(tier), read_provenance(provenance))
            shape = creating.Shape(sql, columns or (), primary_key, partition_by)
            return creating.create(door, kind, name, check_comment(comment), labels, shape, operation)

    def update(
        self,
        name: str,
        *,
        comment: str | EllipsisType | None = ...,
        tier: str | EllipsisType | None = ...,
        provenance: object = ...,
    ) -> Entry:
        """What is not given stays; None clears. Inherited labels cannot be changed here."""
        with self._request("update", name) as door:
            values: dict[str, Any] = {} if comment is ... else {"comment": check_comment(comment)}
            if tier is not ...:
                values["tier"] = check_tier(tier)
            if provenance is not ...:
                values["provenance"] = Labels(None, read_provenance(provenance or ())).to_json()["provenance"]
            return arranging.update(door, door.find(name, "write"), values)

    def rename(self, name: str, new_name: str) -> Entry:
        with self._request("rename", name) as door:
            return arranging.rearrange(door, door.find(name, "write"), name=check_name(new_name))

    def move(self, name: str, schema: str) -> Entry:
        """It changes who may read the object, so it takes the right to delete it."""
        with self._request("move", name) as door:
            return arranging.rearrange(door, door.find(name, "delete"), schema=door.find(schema, "create", ["schema"]))

    def drop(self, name: str) -> Entry:
        """A table's or a volume's files go with it."""
        with self._request("drop", name) as door:
            return arranging.drop(door, door.find(name, "delete"))

    # Rows

    def import_file(
        self,
        path: str | os.PathLike[str],
        name: str | None = None,
        *,
        mode: str = "create",
        format: str | None = None,
        reading: Sequence[str] = (),
        primary_key: Sequence[str] = (),
        partition_by: Sequence[str] = (),
        tier: str | None = None,
        comment: str | None = None,
        provenance: object = (),
        operation: str | None = None,
    ) -> Written:
        with self._request("import", name or Path(path).name) as door:
            target = list(map(name_key, door.directory.full_path(split_coordinate(name)))) if name else None
            sets = {"comment": check_comment(comment)} if comment is not None else {}
            sets |= {"tier": check_tier(tier)} if tier is not None else {}
            delivery = Delivery(read_provenance(provenance), replaces=mode != "append")
            record = lineage.of_import(Path(path), Labels(check_tier(tier), delivery.given), replaces=delivery.replaces)
            request = Request("import", operation, digest([mode, target]), sets, delivery, record)
            asked = importing.Import(Path(path), name, mode, format, primary_key, partition_by, request, reading)
            return door.once(operation, request.digest, lambda: importing.import_file(door, asked))

    def plan_query(self, sql: str, dialect: str = "duckdb", *, sealed: bool = False) -> PlannedQuery:
        """A `sealed` query may name the catalog's objects, and no file or setting. A principal's always is."""
        with self._request("query", None, writes=False) as door:
            return plan_query(door, sql, dialect, sealed=sealed)

    def history(self, name: str) -> History:
        with self._request("history", name, writes=False) as door:
            return snapshots.history(door, door.find(name, "browse", ["table"]))

    def rollback(self, name: str, snapshot_id: int, *, operation: str | None = None) -> Written:
        with self._request("rollback", name) as door:
            entry = door.find(name, "write", ["table"])
            request = Request("rollback", operation, digest(["rollback", entry.id, snapshot_id]))
            return door.once(operation, request.digest, lambda: snapshots.roll_back(door, entry, snapshot_id, request))

    # Files

    def put(self, volume: str, path: str, content: IO[bytes]) -> None:
        with self._request("put", volume) as door:
            volumes.put(door, door.find(volume, "write", ["volume"]), path, content)

    def get(self, volume: str, path: str) -> IO[bytes]:
        with self._request("get", volume, writes=False) as door:
            return volumes.get(door, door.find(volume, "read", ["volume"]), path)

    def files(self, volume: str, folder: str = "") -> dict[str, int]:
        with self._request("list", volume, writes=False) as door:
            return volumes.files(door, door.find(volume, "browse", ["volume"]), folder)

    def remove(self, volume: str, path: str) -> None:
        with self._request("remove", volume) as door:
            volumes.remove(door, door.find(volume, "delete", ["volume"]), path)

    # Upkeep

    def vacuum(
        self, name: str | None = None, *, older_than: timedelta = timedelta(days=7), keep: int = 1, apply: bool = True
    ) -> dict[str, Vacuumed]:
        """Of one table, or of all those in a schema, a catalog or the workspace."""
        with self._request("vacuum", name) as door:
            top = door.find(name, "delete") if name else door.require("delete", door.workspace)
            tables = [top] if top.kind == "table" else [e for e in door.entries.of_kind("table") if top.id in e.above]
            return {entry.coordinate: snapshots.vacuum(door, entry, older_than, keep, apply) for entry in tables}

    def reconcile(self) -> list[Settled]:
        """Includes what opening the lake settled."""
        with self._request("reconcile", None) as door:
            door.require("write", door.workspace)
            earlier, self._settled = self._settled, []
            return earlier + door.reconciler.reconcile()

    def migrate(
        self, *, apply: bool = False, limit: int | None = None, datasets: Collection[str] = ()
    ) -> list[Migrated]:
        with self._request("migrate", None) as door:
            door.require("delete", door.workspace)
            return legacy.migrate(door, apply, limit, datasets)

    @contextmanager
    def _request(self, action: str, subject: str | None, *, writes: bool = True) -> Iterator[Door]:
        with self.door.request(action, subject, writes=writes):
            yield self.door

    def _open(self) -> Door:
        settings, address = self.store.settings, self.address
        url = address.index or self.store.default_index or DEFAULT_INDEX
        database = Database(url, settings.folder, create=not settings.read_only)
        try:
            door = Door(self.store, scope_for(database, address.workspace, address.token), address)
            _ = door.workspace  # raises if there is none
            with suppress(*[StrataError] * settings.read_only):  # a reader may lack the right to mend
                self._settled = [each for each in door.reconciler.reconcile() if each.outcome != "running"]
        except BaseException:
            database.close()
            raise
        return door
