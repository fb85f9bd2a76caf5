"""Reads DuckDB's catalog: which tables exist, and their columns."""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from strata_adapters.errors import WarehouseError
from strata_adapters.tables import Column, DataType, Kind, Relation, TableInfo
from strata_duckdb.attachments import STAMP_PATTERN
from strata_duckdb.dialect import DIALECT
from strata_duckdb.session import Session

#: What an identity starts with.
STAMP_PREFIX = "strata:"
#: Catalog, schema and name, in lower case.
_Place = tuple[str, str, str]

_ENTRIES = f"""
SELECT database_name, schema_name, table_name, 'table', regexp_extract(concat(comment, sql), '{STAMP_PATTERN}'),
  contains(sql, 'COLLATE') FROM duckdb_tables()
UNION ALL
SELECT database_name, schema_name, view_name, 'view', 'strata:' || md5(sql), contains(sql, 'COLLATE')
FROM duckdb_views() WHERE NOT internal
UNION ALL
SELECT current_database(), '', '', 'home', NULL, false
"""


@dataclass(frozen=True)
class _Entry:
    relation: Relation
    is_view: bool
    identity: str | None
    mentions_collation: bool


def described(session: Session, select: str) -> tuple[Column, ...]:
    """A query's columns, without their collations."""
    rows = session.execute(f"DESCRIBE (\n{select}\n)")
    return tuple(Column(name, DIALECT.parse_type(native)) for name, native, *_ in rows)


class Catalog:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._home = ""
        self._last_seen: dict[_Place, _Entry] = {}
        # Looking for collations costs a statement for each query, so it waits for a sign of one.
        self._collations_seen = False

    def notice(self, sql: str) -> None:
        """Take note of a statement or a definition that may bring a collation into the database."""
        if not self._collations_seen and "collate" in sql.lower():
            self._collations_seen = True

    def describe(self, select: str) -> tuple[Column, ...]:
        self.notice(select)
        columns = described(self._session, select)
        if not self._home and any(column.type.kind is Kind.STRING for column in columns):
            self._entries()
        return self._mark_collated(select, columns) if self._collations_seen else columns

    def tables(self, relations: Collection[Relation]) -> dict[Relation, TableInfo]:
        entries = self._entries()
        found = {}
        for relation in relations:
            if place := next((place for place in self._places(relation) if place in entries), None):
                found[relation] = entries[place]
        views = {entry.relation for entry in found.values() if entry.is_view}
        columns = self._view_columns(list(views))
        columns |= self._stored_columns([entry.relation for entry in found.values() if entry.relation not in columns])
        return {
            relation: TableInfo(self._typed(entry, columns[entry.relation]), entry.is_view, entry.identity)
            for relation, entry in found.items()
        }

    def is_stored_here(self, relation: Relation) -> bool:
        """Whether it was last seen as a table of this very database, rather than a view or an attached one's."""
        entries, place = self._last_seen or self._entries(), self._places(relation)[0]
        return place[0] == self._home and place in entries and not entries[place].is_view

    def _places(self, relation: Relation) -> list[_Place]:
        """Where the name may point, best first: the first of two parts is a schema, or else a catalog."""
        name, schema = relation.name.lower(), (relation.schema or "main").lower()
        if relation.catalog is not None:
            return [(relation.catalog.lower(), schema, name)]
        return [(self._home, schema, name), (schema, "main", name)]

    def _entries(self) -> dict[_Place, _Entry]:
        entries = {}
        home = ""
        for catalog, schema, name, kind, text, mentions_collation in self._session.execute(_ENTRIES):
            place = (catalog.lower(), schema.lower(), name.lower())
            if kind == "home":
                home = place[0]
            else:
                identity = text if text and text.startswith(STAMP_PREFIX) else None
                entries[place] = _Entry(Relation(name, schema, catalog), kind == "view", identity, mentions_collation)
                if mentions_collation:
                    self._collations_seen = True
        self._home, self._last_seen = home, entries
        return entries

    def _view_columns(self, views: Sequence[Relation]) -> dict[Relation, tuple[Column, ...]]:
        """The catalog keeps the columns that a view had when it was made. A broken view is left out."""
        if not views:
            return {}
        selects = (
            f"SELECT {number}, list(column_name), list(column_type) FROM (DESCRIBE {DIALECT.relation(view)})"
            for number, view in enumerate(views)
        )
        try:
            rows = self._session.execute(" UNION ALL ".join(selects))
        except WarehouseError:
            half = len(views) // 2
            return self._view_columns(views[:half]) | self._view_columns(views[half:]) if half else {}
        return {
            views[number]: tuple(map(Column, names, map(DIALECT.parse_type, types))) for number, names, types in rows
        }

    def _stored_columns(self, relations: Sequence[Relation]) -> dict[Relation, tuple[Column, ...]]:
        if not relations:
            return {}
        rows = self._session.execute(
            "SELECT table_name, schema_name, database_name, to_json(list((column_index, column_name, data_type)))"
            " FROM duckdb_columns() WHERE NOT internal GROUP BY ALL"
        )
        listed = {Relation(name, schema, catalog): columns for name, schema, catalog, columns in rows}
        return {
            relation: tuple(
                Column(name, DIALECT.parse_type(native)) for _, name, native in sorted(json.loads(listed[relation]))
            )
            for relation in relations
        }

    def _typed(self, entry: _Entry, columns: tuple[Column, ...]) -> tuple[Column, ...]:
        if entry.mentions_collation or (entry.is_view and self._collations_seen):
            return self._mark_collated(f"SELECT * FROM {DIALECT.relation(entry.relation)}", columns)
        return columns

    def _mark_collated(self, select: str, columns: tuple[Column, ...]) -> tuple[Column, ...]:
        """DuckDB reports no collation with a type, but the plan of a query carries it."""
        if not any(column.type.kind is Kind.STRING for column in columns):
            return columns
        query = DIALECT.literal(f"SELECT * FROM (\n{select}\n)")
        [[plan]] = self._session.execute(f"SELECT json_serialize_plan({query}, optimize := false)")
        plans = json.loads(plan).get("plans")
        if plans:
            types = (expression["return_type"] for expression in plans[0]["expressions"])
            names = [(each.get("type_info") or {}).get("collation") or None for each in types]
        else:
            names = [""] * len(columns)  # Not every plan can be serialized, and OTHER is always safe.
        return tuple(
            column if name is None else Column(column.name, DataType(Kind.OTHER, column.type.native, collation=name))
            for column, name in zip(columns, names, strict=True)
        )
