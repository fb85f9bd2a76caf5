"""Makes the lake's tables and views readable in the engine, under the names that the store's dialect writes."""

from __future__ import annotations

import re
import threading
from dataclasses import dataclass
from urllib.parse import unquote

from strata_adapters.catalog.objects import stored
from strata_adapters.catalog.objects.names import name_key
from strata_adapters.catalog.objects.vocabulary import Entry
from strata_adapters.catalog.writes.door import Door
from strata_adapters.store import ENGINE_PREFIX, StoredTable, engine_relation
from strata_adapters.tables import Relation

_MENTION = re.compile(rf'"{ENGINE_PREFIX}((?:[^"]|"")*)"\."((?:[^"]|"")+)"')


@dataclass(frozen=True)
class Found:
    """A view has no `table`, and nor has an entry whose table was dropped behind Strata's back."""

    entry: Entry
    table: StoredTable | None


def relation_of(schema: str, name: str) -> Relation:
    """The inverse of `engine_relation`."""
    return Relation.of([*map(unquote, filter(None, schema.removeprefix(ENGINE_PREFIX).split("."))), name], None)


class Binder:
    """Once `pin` is called, each table is read as it was when first seen, but for this connection's own writes."""

    def __init__(self, door: Door) -> None:
        self._door = door
        self._pinned: dict[tuple[str, ...], Found | None] | None = None
        self._bound: dict[Relation, object] = {}
        self._binding = threading.RLock()

    def pin(self) -> None:
        self._pinned = {}

    def path(self, relation: Relation) -> tuple[str, ...]:
        return self._door.directory.full_path(relation.parts)

    def find(self, relation: Relation) -> Found | None:
        key = tuple(map(name_key, self.path(relation)))
        if self._pinned is not None and key in self._pinned:
            return self._pinned[key]
        entry = self._door.directory.at(relation.parts)
        if entry and not self._door.may("read", entry):
            self._door.record_refusal("read", entry.coordinate, "no read permission", entry.id)
            entry = None
        found = Found(entry, self._door.directory.load(entry) if entry.kind == "table" else None) if entry else None
        return found if self._pinned is None else self._pinned.setdefault(key, found)

    def entry(self, relation: Relation) -> Entry | None:
        found = self.find(relation)
        return found.entry if found else None

    def table(self, relation: Relation) -> StoredTable | None:
        found = self.find(relation)
        return found.table if found else None

    def note(self, relation: Relation, found: Found | None) -> None:
        """After a write."""
        if self._pinned is not None:
            self._pinned[tuple(map(name_key, self.path(relation)))] = found

    def forget(self, relation: Relation) -> None:
        if self._pinned is not None:
            self._pinned.pop(tuple(map(name_key, self.path(relation))), None)

    def as_people_write(self, sql: str) -> str:
        """With each object named by its full path."""

        def named(match: re.Match[str]) -> str:
            relation = relation_of(*(part.replace('""', '"') for part in match.groups()))
            return ".".join(map(self._door.dialect.quote, self.path(relation)))

        return _MENTION.sub(named, sql)

    def bind(self, sql: str) -> list[Entry]:
        """Returns the objects that the SQL names."""
        named = []
        for schema, name in dict.fromkeys(_MENTION.findall(sql)):
            relation = relation_of(schema.replace('""', '"'), name.replace('""', '"'))
            with self._binding:
                self._bind(relation, found := self.find(relation))
            named += [found.entry] if found else []
        return named

    def _bind(self, relation: Relation, found: Found | None) -> None:
        engine = self._door.store.engine
        table, view = found and found.table, self._view_sql(found.entry) if found and found.entry.sql else None
        state = view or (table and stored.state_of(table))
        # The engine ignores case in names.
        inside = engine_relation(relation)
        key = Relation(inside.name.lower(), (inside.schema or "").lower())
        if self._bound.get(key) == state:
            return
        name = engine.dialect.relation(inside)
        if select := view or (table and stored.scan_visible(table, self._door.dialect).sql):
            schema = engine.dialect.quote(inside.schema or "")
            engine.execute(f"CREATE SCHEMA IF NOT EXISTS {schema}; CREATE OR REPLACE VIEW {name} AS {select}")
        else:
            engine.execute(f"DROP VIEW IF EXISTS {name}")
        self._bound[key] = state

    def _view_sql(self, view: Entry) -> str:
        from strata_adapters.catalog.access.queries import QueryPlanner

        def load(entry: Entry) -> StoredTable:
            found = self.find(Relation.of(entry.path, None))
            return found.table if found and found.table else self._door.directory.require(entry)

        return QueryPlanner(self._door, load).plan_object(view)
