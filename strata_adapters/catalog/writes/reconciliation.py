"""Ends operations. The catalog alone says whether one landed, so anyone can end one that its writer left open."""

from __future__ import annotations

from typing import Literal

from strata_adapters.catalog.access.directory import Directory
from strata_adapters.catalog.access.labelling import Delivery, abridged
from strata_adapters.catalog.index.audit import AuditLog
from strata_adapters.catalog.index.entries import Entries, label_values, place_values
from strata_adapters.catalog.index.lineage import Records
from strata_adapters.catalog.index.operations import Operation, Operations
from strata_adapters.catalog.index.scope import Scope
from strata_adapters.catalog.objects import stored
from strata_adapters.catalog.objects.vocabulary import Entry, Settled, Taken
from strata_adapters.store import StoredTable, TableStore


class Reconciler:
    def __init__(self, store: TableStore, scope: Scope, directory: Directory) -> None:
        self._store = store
        self._scope = scope
        self._directory = directory
        self._entries = Entries(scope)
        self._operations = Operations(scope)
        self._audit = AuditLog(scope)

    def reconcile(self) -> list[Settled]:
        """Settle every open operation whose writer is gone. A writer holds its object's lock."""
        settled = []
        for object_id, operation in {each.object_id: each for each in self._operations.open()}.items():
            with self._scope.database.locks.attempt(object_id) as writer_is_gone:
                settled += self.settle_object(object_id) if writer_is_gone else [_settled(operation, "running")]
        return settled

    def settle_object(self, object_id: str) -> list[Settled]:
        """The caller holds the object's lock."""
        return [self._settle(operation) for operation in self._operations.open(object_id)]

    def finish(self, operation: Operation, entry: Entry, snapshot_id: int | None = None) -> None:
        """Make the Index say what the catalog now does, and mark the operation done, in one transaction."""
        intent = operation.intent
        values = dict(intent.get("sets", {}))
        if "delivery" in intent:
            values |= label_values(Delivery.from_json(intent["delivery"]).onto(entry))
            operation = abridged(operation, entry, lambda: self._operations.last_done(entry.id))
        if operation.kind == "drop" and intent.get("location"):
            self._store.purge(intent["location"])
        if operation.kind == "create":
            values["ready"] = True
        if operation.kind == "relocate":
            # First and apart: the table has moved, even if its new name turns out to have been taken meanwhile.
            self._entries.change(entry, place_values(operation.destination))
        try:
            with self._scope.writing():
                if operation.kind == "drop":
                    self._entries.remove(entry)
                elif values:
                    self._entries.change(entry, values)
                if "lineage" in intent:
                    Records(self._scope).write(entry.id, intent["lineage"])
                self._end(operation, "done", snapshot_id)
        except Taken:
            self._end(operation, "aborted")
            raise

    def _end(self, operation: Operation, state: Literal["done", "aborted"], snapshot_id: int | None = None) -> None:
        action, detail = operation.intent.get("action", operation.kind), operation.intent.get("detail")
        about = {"object_id": operation.object_id, "operation_id": operation.id, "detail": detail}
        with self._scope.writing():
            self._operations.end(operation, state, snapshot_id)
            self._audit.add(operation.actor, action, state, operation.coordinate, **about)

    def _settle(self, operation: Operation) -> Settled:
        entry = self._entries.by_id(operation.object_id, ready=False)
        table = self._directory.load(entry) if entry else None
        if entry and _landed(operation, table):
            snapshot = stored.snapshot_of(table, operation.id)
            try:
                self.finish(operation, entry, snapshot.id if snapshot else operation.intent.get("snapshot"))
            except Taken:
                return _settled(operation, "aborted")
            return _settled(operation, "done")
        unborn = entry if operation.kind == "create" else None
        if unborn and table and table.properties.get(stored.OBJECT_ID) == unborn.id:
            self._store.drop(table)
            self._store.purge(table.location)
        with self._scope.writing():
            if unborn:
                self._entries.remove(unborn)
            self._end(operation, "aborted")
        return _settled(operation, "aborted")


def _landed(operation: Operation, table: StoredTable | None) -> bool:
    if table is None or operation.kind == "drop":
        return table is None and operation.kind == "drop"
    if operation.kind == "relocate":
        return table.place == operation.destination
    if operation.kind == "rollback":
        return table.properties.get(stored.LAST_ROLLBACK) == operation.id
    if operation.kind == "vacuum":
        return not any(snapshot.id in operation.intent["expired"] for snapshot in table.snapshots)
    return stored.snapshot_of(table, operation.id) is not None


def _settled(operation: Operation, outcome: Literal["done", "aborted", "running"]) -> Settled:
    return Settled(operation.id, operation.kind, operation.coordinate, outcome)
