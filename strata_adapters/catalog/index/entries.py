"""The objects in the Index. The database itself refuses a second use of a name, and an orphan."""

from __future__ import annotations

import uuid
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import IntegrityError

from strata_adapters.catalog.index.schema import objects
from strata_adapters.catalog.index.scope import Scope
from strata_adapters.catalog.objects.names import name_key, slugs
from strata_adapters.catalog.objects.vocabulary import DEFAULT_CATALOG, DEFAULT_SCHEMA, LEAVES, Entry, ObjectKind, Taken
from strata_adapters.provenance import Labels
from strata_adapters.store import Place

_parent, _grandparent = objects.alias("parent"), objects.alias("grandparent")
_SELECT = sa.select(
    objects,
    *(_parent.c[name].label(f"parent_{name}") for name in ("name", "slug")),
    *(_grandparent.c[name].label(f"grandparent_{name}") for name in ("id", "name", "slug")),
).select_from(
    objects.outerjoin(_parent, _parent.c.id == objects.c.parent_id).outerjoin(
        _grandparent, _grandparent.c.id == _parent.c.parent_id
    )
)
_MOST_VALUES = 900
_DEPTHS: dict[str, int] = {"workspace": 0, "catalog": 1, "schema": 2} | dict.fromkeys(LEAVES, 3)


def draft(parent: Entry, kind: ObjectKind, name: str, creator: str, **more: Any) -> Entry:
    """A new object, not yet in the Index."""
    slug = more.get("slug")
    namespace = (*parent.namespace, slug) if slug and kind not in LEAVES else parent.namespace
    path, above = (*parent.path, name), (*parent.above, parent.id)
    known: dict[str, Any] = {"creator": creator, "created_at": datetime.now(UTC), "namespace": namespace}
    return Entry(str(uuid.uuid4()), kind, name, path, above, **known, **more)


class Entries:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def by_id(self, id: str, *, ready: bool = True) -> Entry | None:
        return next(iter(self._where(objects.c.id == id, ready=ready)), None)

    def by_ids(self, ids: Collection[str]) -> dict[str, Entry]:
        # Databases limit the values in one statement.
        found = self._where(objects.c.id.in_(ids) if len(ids) < _MOST_VALUES else sa.true())
        return {entry.id: entry for entry in found if entry.id in ids}

    def by_path(self, path: Sequence[str], *, ready: bool = True) -> Entry | None:
        kinds = [kind for kind, depth in _DEPTHS.items() if depth == len(path)]
        levels = zip((objects, _parent, _grandparent), reversed(path), strict=False)
        named = (level.c.name_key == name_key(name) for level, name in levels)
        return next(iter(self._where(objects.c.kind.in_(kinds), *named, ready=ready)), None)

    def by_physical_name(self, name: str) -> list[Entry]:
        return self._where(objects.c.physical_name == name, ready=False)

    def children(self, parent: Entry) -> list[Entry]:
        return self._where(objects.c.parent_id == parent.id)

    def of_kind(self, *kinds: ObjectKind) -> list[Entry]:
        return self._where(objects.c.kind.in_(kinds))

    def free_slug(self, parent: Entry, kind: ObjectKind, name: str) -> str:
        used = self._scope.rows(objects, sa.select(objects.c.slug).where(objects.c.parent_id == parent.id))
        taken = {row.slug for row in used}
        return next(slug for slug in slugs(name, kind) if slug not in taken)

    def add(self, entry: Entry, *, ready: bool = True) -> None:
        row = {name: getattr(entry, name) for name in ("id", "kind", "slug", "comment", "creator", "created_at")}
        row |= {"tier": entry.declared.tier, "sql": entry.sql, "primary_key": list(entry.primary_key), "ready": ready}
        row |= name_values(entry.name) | place_values(entry.place) | label_values(entry)
        try:
            self._scope.insert(objects, row | {"parent_id": entry.above[-1] if entry.above else None})
        except IntegrityError:
            raise name_taken(entry.coordinate) from None

    def found_workspace(self, name: str, creator: str, comment: str | None = None) -> Entry:
        """Make this scope's workspace, with its first catalog and schema."""
        about: dict[str, Any] = {"comment": comment, "creator": creator, "created_at": datetime.now(UTC)}
        workspace = Entry(self._scope.workspace, "workspace", name, (), **about)
        catalog = draft(workspace, "catalog", DEFAULT_CATALOG, creator, slug=DEFAULT_CATALOG)
        with self._scope.writing():
            for entry in (workspace, catalog, draft(catalog, "schema", DEFAULT_SCHEMA, creator, slug=DEFAULT_SCHEMA)):
                self.add(entry)
        return workspace

    def ensure_workspace(self, name: str, creator: str) -> None:
        if self.by_id(self._scope.workspace) is None:
            with suppress(Taken):  # another process was first
                self.found_workspace(name, creator)

    def change(self, entry: Entry, values: dict[str, Any]) -> None:
        try:
            self._scope.update(objects, objects.c.id == entry.id, values)
        except IntegrityError:
            raise name_taken(values.get("name", entry.name)) from None

    def remove(self, entry: Entry) -> None:
        try:
            self._scope.delete(objects, objects.c.id == entry.id)
        except IntegrityError:
            hint = "Drop or move what it holds first; `strata catalog ls` lists that."
            raise Taken(f"the {entry.kind} {entry.coordinate} is not empty", hint=hint) from None

    def _where(self, *conditions: sa.ColumnElement[bool], ready: bool = True) -> list[Entry]:
        select = _SELECT.where(*conditions, objects.c.ready if ready else sa.true())
        found = map(_entry, self._scope.rows(objects, select))
        return sorted(found, key=lambda entry: [name_key(name) for name in entry.path])


def name_values(name: str) -> dict[str, Any]:
    return {"name": name, "name_key": name_key(name)}


def place_values(place: Place | None) -> dict[str, Any]:
    return {"namespace": place and list(place.namespace), "physical_name": place and place.name}


def label_values(entry: Entry) -> dict[str, Any]:
    """The labels that writes change. The declared tier is not among them."""
    inherited = entry.inherited and entry.inherited.to_json()
    return {"provenance": entry.declared.to_json()["provenance"], "inherited": inherited}


def name_taken(name: str) -> Taken:
    hint = "Choose another name. Case does not set names apart, and tables, views and volumes share theirs."
    return Taken(f"{name} already exists", hint=hint)


def _entry(row: Any) -> Entry:
    start = 3 - _DEPTHS[row.kind]
    return Entry(
        row.id,
        row.kind,
        row.name,
        path=(row.grandparent_name, row.parent_name, row.name)[start:],
        above=(row.workspace_id, row.grandparent_id, row.parent_id)[start:],
        slug=row.slug,
        comment=row.comment,
        creator=row.creator,
        created_at=row.created_at,
        declared=Labels.from_json({"tier": row.tier, "provenance": row.provenance or []}),
        inherited=Labels.from_json(row.inherited) if row.inherited else None,
        primary_key=tuple(row.primary_key or ()),
        sql=row.sql,
        place=Place(tuple(row.namespace), row.physical_name) if row.physical_name else None,
        namespace=(row.grandparent_slug, row.parent_slug, row.slug)[start:][:2],
    )
