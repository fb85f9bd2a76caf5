"""Finds objects by what people call them, and tables where they are kept."""

from __future__ import annotations

import re
import uuid
from collections.abc import Collection, Iterator, Sequence

from strata_adapters.catalog.index.entries import Entries
from strata_adapters.catalog.index.operations import Operations
from strata_adapters.catalog.index.scope import Scope, workspace_id
from strata_adapters.catalog.objects import stored
from strata_adapters.catalog.objects.address import Address
from strata_adapters.catalog.objects.names import split_coordinate
from strata_adapters.catalog.objects.vocabulary import (
    DEFAULT_CATALOG,
    DEFAULT_SCHEMA,
    DEFAULT_WORKSPACE,
    KINDS,
    LEAVES,
    LEGACY_NAMESPACE,
    Entry,
    NotFound,
    ObjectKind,
    coordinate,
)
from strata_adapters.store import Place, StoredTable, TableStore

_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Directory:
    """It checks no grant: that is the door's job."""

    def __init__(self, store: TableStore, scope: Scope, address: Address) -> None:
        self._store = store
        self._address = address
        self._entries = Entries(scope)
        self._operations = Operations(scope)
        # Workspaces share namespaces, so only one of them can own plain names and tables that others made.
        self.is_default = scope.workspace == workspace_id(DEFAULT_WORKSPACE)

    def full_path(self, parts: Sequence[str], depth: int = 3, home: Sequence[str] = ()) -> tuple[str, ...]:
        """A name with what it leaves out taken from `home`, or else from the URL."""
        return (*(home or self._address.home)[: max(depth - len(parts), 0)], *parts)

    def named(self, name: str, kinds: Collection[ObjectKind] = KINDS) -> Iterator[Entry]:
        """What a typed name or an id can mean, best first."""
        if _ID.fullmatch(name) and (entry := self._entries.by_id(name)):
            yield entry
        parts = split_coordinate(name)
        depths = [len(parts)] * ("catalog" in kinds) + [3] * any(kind in LEAVES for kind in kinds)
        for depth in dict.fromkeys(depths + [2] * ("schema" in kinds)):
            if len(parts) <= depth and (entry := self.at(parts, depth)):
                yield entry

    def at(self, parts: Sequence[str], depth: int = 3, home: Sequence[str] = ()) -> Entry | None:
        path = self.full_path(parts, depth, home)
        if len(path) > 3:
            return None
        return self._entries.by_path(path) or (self._outside(parts, path) if len(path) == 3 else None)

    def load(self, entry: Entry) -> StoredTable | None:
        """The table as it is now, wherever a migration or a move has left it."""
        assert entry.place is not None
        table = self._store.load(entry.place)
        if table is None and not entry.outside:
            loaded = map(self._store.load, self._other_places(entry, entry.place))
            table = next((each for each in loaded if each and belongs_to(each, entry)), None)
        if table is None or table.properties.get(stored.OBJECT_ID, entry.id) != entry.id:
            return None
        stored.check_format(table, entry.coordinate)
        return table

    def require(self, entry: Entry) -> StoredTable:
        if table := self.load(entry):
            return table
        hint = "It was dropped behind Strata's back. `strata catalog drop` forgets it."
        raise NotFound(f"the table of {entry.coordinate} is not in its catalog", hint=hint)

    def place_for(self, entry: Entry) -> Place:
        """Where a table of this id, name and schema belongs."""
        plain = self._address.plain_names and self.is_default
        return Place(entry.namespace, entry.name if plain else id_name(entry))

    def _other_places(self, entry: Entry, place: Place) -> Iterator[Place]:
        yield Place(LEGACY_NAMESPACE, place.name)
        for operation in self._operations.open(entry.id):
            if operation.kind == "relocate":
                yield operation.destination
        if (now := self._entries.by_id(entry.id, ready=False)) and now.place and now.place != place:
            yield now.place

    def _outside(self, parts: Sequence[str], path: Sequence[str]) -> Entry | None:
        """A table that another tool made: in the schema's namespace, in the legacy one, or in the one written."""
        if not self.is_default:
            return None
        name, schema = path[-1], self._entries.by_path(path[:2])
        namespaces = [schema.namespace] if schema else []
        if schema and schema.namespace == (DEFAULT_CATALOG, DEFAULT_SCHEMA):
            namespaces.append(LEGACY_NAMESPACE)
        for namespace in dict.fromkeys(filter(None, [*namespaces, tuple(parts[:-1])])):
            place = Place(namespace, name)
            table = self._store.load(place)
            if table is None or stored.OBJECT_ID in table.properties:
                continue
            if any(entry.place == place for entry in self._entries.by_physical_name(name)):
                continue
            if schema and namespace in namespaces:
                above = (*schema.above, schema.id)
                return Entry("", "table", name, (*schema.path, name), above, place=place, namespace=schema.namespace)
            return Entry("", "table", name, (*namespace, name), place=place)
        return None


def id_name(entry: Entry) -> str:
    return f"ds_{uuid.UUID(entry.id).hex}"


def belongs_to(table: StoredTable, entry: Entry) -> bool:
    """Whether a table that is not at the entry's place is its table all the same. An adopted one bears no id."""
    owner = table.properties.get(stored.OBJECT_ID)
    return owner == entry.id or (owner is None and entry.place is not None and table.place.name == entry.place.name)


def not_found(name: str | Sequence[str], what: str = "object", hidden: Entry | None = None) -> NotFound:
    """The same words for what is not there and for what is `hidden` from the caller."""
    typed = name if isinstance(name, str) else coordinate(name)
    hint = "`strata catalog ls` lists what you may see."
    return NotFound(f"there is no {what} {typed[:400]}", hint=hint, object_id=hidden.id if hidden else None)
