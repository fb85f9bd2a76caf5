"""The one way in. A write records its intent, commits by compare-and-swap with its id, and is marked done."""

from __future__ import annotations

import re
import uuid
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from strata_adapters.catalog.access.directory import not_found
from strata_adapters.catalog.access.reader import Reader
from strata_adapters.catalog.index.operations import Operation, OperationKind
from strata_adapters.catalog.index.scope import Scope
from strata_adapters.catalog.objects import stored
from strata_adapters.catalog.objects.address import Address
from strata_adapters.catalog.objects.names import shown
from strata_adapters.catalog.objects.vocabulary import Entry, Taken, Written
from strata_adapters.catalog.writes.reconciliation import Reconciler
from strata_adapters.errors import ProjectError, StrataError
from strata_adapters.store import TableStore

_OPERATION_ID = re.compile(r"[!-~]{1,128}")
# Ids share locks, so that a lock's file is not left behind for each.
_OPERATION_LOCKS = 1024


class Door(Reader):
    def __init__(self, store: TableStore, scope: Scope, address: Address) -> None:
        super().__init__(store, scope, address)
        self.reconciler = Reconciler(store, scope, self.directory)

    def parent_for(self, path: Sequence[str]) -> Entry:
        """Where a new object of this full path goes, if the caller may put one there."""
        parent = self.entries.by_path(path[:-1]) if len(path) in (2, 3) else self.workspace if len(path) == 1 else None
        if parent is None or not self.sees(parent):
            raise not_found(path[:-1], "catalog" if len(path) == 2 else "schema", parent)
        return self.require("create", parent)

    def own(self, entry: Entry) -> Entry:
        """The entry, after taking an outside table into the Index."""
        if not entry.outside:
            return entry
        if not entry.above:
            hint = "Strata only reads it. Make a table of your own from it: strata catalog create table NAME --sql …"
            raise ProjectError(f"{entry.coordinate} is in a namespace that is no schema of this catalog", hint=hint)
        adopted = replace(entry, id=str(uuid.uuid4()), creator=self.actor, created_at=datetime.now(UTC))
        try:
            with self.scope.writing():
                self.entries.add(adopted)
                self.record("adopt", adopted, f"from {entry.place}")
        except Taken:
            first = self.entries.by_path(entry.path)
            if first is None or first.place is None or first.place.name != entry.name:
                raise
            return first
        return adopted

    @contextmanager
    def holding(self, entry: Entry, *, new: bool = False) -> Iterator[Entry]:
        """Be the object's only writer, and give it as it is now."""
        with self.scope.database.locks.hold(entry.id, entry.coordinate):
            if not new:
                self.reconciler.settle_object(entry.id)
            now = entry if new else self.entries.by_id(entry.id)
            if now is None:
                raise not_found(entry.path)
            yield now

    def operate(
        self,
        kind: OperationKind,
        entry: Entry,
        act: Callable[[str], int | None],
        intent: dict[str, Any],
        operation_id: str | None = None,
    ) -> str:
        """Call it while `holding` the entry. `act` is given the operation's id, and returns its snapshot's."""
        operation = Operation(operation_id or uuid.uuid4().hex, kind, entry.id, entry.coordinate, self.actor, intent)
        with self.scope.writing():
            if kind == "create":
                self.entries.add(entry, ready=False)
                self.adopt_as_owner(entry)
            self.operations.begin(operation)
        try:
            snapshot_id = act(operation.id)
        except BaseException:
            with suppress(StrataError):  # with the catalog down it stays open, for reconciliation
                self.reconciler.settle_object(entry.id)
            raise
        self.reconciler.finish(operation, entry, snapshot_id)
        return operation.id

    def once(self, operation_id: str | None, request: str, write: Callable[[], Written]) -> Written:
        """Write, unless an operation of this id was done. `request` is in its intent, to tell a retry from a misuse."""
        if operation_id is None:
            return write()
        if not _OPERATION_ID.fullmatch(operation_id):
            hint = "Use 1 to 128 letters, digits and marks of ASCII, with no space."
            raise ProjectError(f"{shown(operation_id)} is not an operation id", hint=hint)
        locks = self.scope.database.locks
        with locks.hold(f"operation-{zlib.crc32(operation_id.encode()) % _OPERATION_LOCKS}", "this operation id"):
            earlier = self.operations.find(operation_id)
            if earlier and earlier.state == "open":
                with locks.hold(earlier.object_id, earlier.coordinate):
                    self.reconciler.settle_object(earlier.object_id)
                earlier = self.operations.find(operation_id)
            return self._repeated(earlier, request) if earlier and earlier.state == "done" else write()

    def _repeated(self, earlier: Operation, request: str) -> Written:
        entry = self.entries.by_id(earlier.object_id)
        if earlier.actor != self.actor and self.principal:
            raise Taken(f"the operation id {earlier.id} was used before", hint="Give each write its own id.")
        if entry and not self.sees(entry):
            entry = None
        if entry is None or earlier.intent.get("request") != request:
            cause = (
                "its table has since been dropped" if earlier.intent.get("request") == request else "for another write"
            )
            raise Taken(f"the operation id {earlier.id} was used before: {cause}", hint="Give each write its own id.")
        snapshot = stored.snapshot_of(self.directory.load(entry), earlier.id)
        return Written(entry, snapshot.added_rows if snapshot else 0, earlier.snapshot_id, earlier.id, repeated=True)
