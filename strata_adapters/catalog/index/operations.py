"""Operations: what each write meant to do, recorded before the catalog is touched, and how it ended."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from typing import Any, Literal

import sqlalchemy as sa

from strata_adapters.catalog.index.schema import operations
from strata_adapters.catalog.index.scope import Scope
from strata_adapters.store import Place

#: `create` makes a table and writes to it; `relocate` gives it another place in its catalog.
OperationKind = Literal["create", "write", "rollback", "relocate", "drop", "vacuum"]
State = Literal["open", "done", "aborted"]


@dataclass(frozen=True)
class Operation:
    """`intent` has all that is needed to finish without the writer. Its `sets` are the object's new values."""

    id: str
    kind: OperationKind
    object_id: str
    coordinate: str
    actor: str
    intent: dict[str, Any] = field(default_factory=dict)
    state: State = "open"
    snapshot_id: int | None = None

    @property
    def destination(self) -> Place:
        """Of a `relocate`."""
        return Place(tuple(self.intent["namespace"]), self.intent["name"])


_SELECT = sa.select(*(operations.c[each.name] for each in fields(Operation)))


class Operations:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def find(self, id: str) -> Operation | None:
        return next(iter(self._where(operations.c.id == id)), None)

    def open(self, object_id: str | None = None) -> list[Operation]:
        """Those that have not ended: of one object, or of all."""
        about = operations.c.object_id == object_id if object_id else sa.true()
        return self._where(operations.c.state == "open", about)

    def done_until(self, last: Operation) -> list[Operation]:
        """What was done to an object, oldest first, up to this operation."""
        done = self._where(operations.c.object_id == last.object_id, operations.c.state == "done")
        return done[: done.index(last) + 1] if last in done else done

    def last_done(self, object_id: str) -> Operation | None:
        select = _SELECT.where(operations.c.object_id == object_id, operations.c.state == "done")
        rows = self._scope.rows(operations, select.order_by(operations.c.started_at.desc()).limit(1))
        return Operation(*rows[0]) if rows else None

    def begin(self, operation: Operation) -> None:
        """An id that was aborted may be used again."""
        with self._scope.writing():
            self._scope.delete(operations, (operations.c.id == operation.id) & (operations.c.state == "aborted"))
            self._scope.insert(operations, vars(operation) | {"started_at": datetime.now(UTC)})

    def end(self, operation: Operation, state: State, snapshot_id: int | None = None) -> None:
        values = {"state": state, "snapshot_id": snapshot_id, "ended_at": datetime.now(UTC), "intent": operation.intent}
        self._scope.update(operations, operations.c.id == operation.id, values)

    def _where(self, *conditions: sa.ColumnElement[bool]) -> list[Operation]:
        select = _SELECT.where(*conditions).order_by(operations.c.started_at)
        return [Operation(*row) for row in self._scope.rows(operations, select)]
