"""Which principal has which role on which object."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime

import sqlalchemy as sa
from sqlalchemy.exc import IntegrityError

from strata_adapters.catalog.index.entries import Entries
from strata_adapters.catalog.index.schema import grants, objects, principals
from strata_adapters.catalog.index.scope import Scope
from strata_adapters.catalog.objects.vocabulary import Entry, Taken

_parent = objects.alias("parent")


@dataclass(frozen=True)
class Grant:
    principal: str
    role: str
    entry: Entry
    granted_by: str
    granted_at: datetime


@dataclass(frozen=True)
class Holdings:
    """One principal's role on each object, and the objects that lie above those."""

    roles: dict[str, str]
    above: frozenset[str]


class Grants:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def holdings(self, principal_id: str) -> Holdings:
        joined = grants.join(objects).outerjoin(_parent, _parent.c.id == objects.c.parent_id)
        select = sa.select(grants.c.object_id, grants.c.role, objects.c.parent_id, _parent.c.parent_id)
        rows = self._scope.rows(grants, select.select_from(joined).where(grants.c.principal_id == principal_id))
        return Holdings({row[0]: row[1] for row in rows}, frozenset(id for row in rows for id in row[2:] if id))

    def give(self, principal_id: str, object_id: str, role: str, granted_by: str) -> None:
        """A principal has one role on an object, so this replaces an earlier one."""
        row = {"principal_id": principal_id, "object_id": object_id, "role": role, "granted_by": granted_by}
        try:
            with self._scope.writing():
                self.take(principal_id, object_id)
                self._scope.insert(grants, row | {"granted_at": datetime.now(UTC)})
        except IntegrityError:
            raise Taken("the grant, its object or its principal was changed meanwhile", hint="Try again.") from None

    def take(self, principal_id: str, object_id: str) -> None:
        self._scope.delete(grants, (grants.c.principal_id == principal_id) & (grants.c.object_id == object_id))

    def listed(self, object_ids: Collection[str] | None = None, principal_id: str | None = None) -> list[Grant]:
        select = sa.select(grants, principals.c.name).join(principals)
        if object_ids is not None:
            select = select.where(grants.c.object_id.in_(object_ids))
        if principal_id is not None:
            select = select.where(grants.c.principal_id == principal_id)
        rows = self._scope.rows(grants, select)
        entries = Entries(self._scope).by_ids({row.object_id for row in rows})
        found = [
            Grant(row.name, row.role, entries[row.object_id], row.granted_by, row.granted_at)
            for row in rows
            if row.object_id in entries
        ]
        return sorted(found, key=lambda grant: (grant.entry.path, grant.principal))
