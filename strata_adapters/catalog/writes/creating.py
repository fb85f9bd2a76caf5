"""Makes new objects of every kind."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from strata_adapters.catalog.access.describing import plan_query
from strata_adapters.catalog.access.labelling import Delivery, labelled
from strata_adapters.catalog.index.audit import AuditLog
from strata_adapters.catalog.index.entries import Entries, draft
from strata_adapters.catalog.index.scope import Scope, workspace_id
from strata_adapters.catalog.objects.names import check_name, check_sql, name_key, shown, split_coordinate
from strata_adapters.catalog.objects.vocabulary import (
    DEFAULT_CATALOG,
    DEFAULT_SCHEMA,
    KINDS,
    Entry,
    Forbidden,
    ObjectKind,
    Taken,
    Written,
    coordinate,
)
from strata_adapters.catalog.writes import lineage
from strata_adapters.catalog.writes.arranging import refuse_taken
from strata_adapters.catalog.writes.door import Door
from strata_adapters.catalog.writes.importing import shaped
from strata_adapters.catalog.writes.writing import Request, create_table
from strata_adapters.errors import ProjectError
from strata_adapters.provenance import Labels
from strata_adapters.receipts import digest

_DEPTHS = {"catalog": 1, "schema": 2}


@dataclass(frozen=True)
class Shape:
    """What a table or a view is made from."""

    sql: str | None
    columns: Sequence[tuple[str, str]]
    primary_key: Sequence[str]
    partition_by: Sequence[str]


def create(
    door: Door, kind: ObjectKind, name: str, comment: str | None, labels: Labels, shape: Shape, operation: str | None
) -> Entry:
    _check_shape(kind, shape)
    if kind == "workspace":
        return _create_workspace(door, name, comment)
    parts, depth = split_coordinate(name), _DEPTHS.get(kind, 3)
    if len(parts) > depth:
        hint = "Put double quotes around a name that holds a dot."
        raise ProjectError(f"{shown(name)} has too many parts for a {kind}", hint=hint)
    path = door.directory.full_path(parts, depth)
    own, parent = check_name(path[-1]), door.parent_for(path)
    if kind == "view":
        return create_view(door, parent, own, shape.sql or "", comment=comment, declared=labels)
    if kind != "table":
        return _create_entry(door, parent, kind, own, comment=comment, declared=labels)
    asked = digest(["create", list(map(name_key, path))])

    def write() -> Written:
        planned = plan_query(door, shape.sql) if shape.sql else None
        select = planned.sql if planned else _empty_select(door, shape.columns)
        delivery = Delivery(labels.provenance, planned.labels if planned else None, replaces=True)
        request = Request("create", operation, asked, {"comment": comment, "tier": labels.tier}, delivery)
        door.reconciler.reconcile()
        refuse_taken(door, parent, own)
        rows, request = shaped(door, select, shape.primary_key, shape.partition_by, request)
        record = lineage.of_query(door, shape.sql, planned, rows.columns) if shape.sql and planned else None
        return create_table(door, parent, own, rows, replace(request, lineage=record))[0]

    return door.once(operation, asked, write).entry


def create_view(door: Door, schema: Entry, name: str, sql: str, **about: Any) -> Entry:
    check_view(door, schema.path, sql)
    return labelled(door.directory, _create_entry(door, schema, "view", name, sql=sql, **about))


def check_view(door: Door, schema: Sequence[str], sql: str) -> None:
    from strata_adapters.catalog.access.queries import QueryPlanner

    planner = QueryPlanner(door)
    planner.columns(planner.plan(check_sql(sql), home=schema, sealed=True))


def ensure_schema(door: Door, path: Sequence[str]) -> None:
    """Make the schema at `path`, and its catalog, where they are missing."""
    for depth, kind in enumerate(KINDS[1:3], 1):
        if door.entries.by_path(path[:depth]) is None:
            try:
                _create_entry(door, door.parent_for(path[:depth]), kind, check_name(path[depth - 1]))
            except Taken:
                if door.entries.by_path(path[:depth]) is None:
                    raise Taken(f"{coordinate(path[:depth])} was dropped meanwhile", hint="Run again.") from None


def _create_workspace(door: Door, name: str, comment: str | None) -> Entry:
    if door.principal:
        raise Forbidden("a token is for one workspace, and cannot make another", hint="Ask the lake's operator.")
    scope = Scope(door.scope.database, workspace_id(check_name(name)))
    door.store.create_namespace((DEFAULT_CATALOG, DEFAULT_SCHEMA))
    with scope.writing():
        workspace = Entries(scope).found_workspace(name, door.actor, comment)
        AuditLog(scope).add(door.actor, "create", "done", name, object_id=workspace.id)
    return workspace


def _create_entry(door: Door, parent: Entry, kind: ObjectKind, name: str, **about: Any) -> Entry:
    """Anything but a table: the Index is all that it needs."""
    door.reconciler.reconcile()  # a writer that died may still hold the name
    while True:
        refuse_taken(door, parent, name)
        slug = None if kind == "view" else door.entries.free_slug(parent, kind, name)
        entry = draft(parent, kind, name, door.actor, slug=slug, **about)
        if kind == "schema":
            door.store.create_namespace(entry.namespace)
        try:
            with door.scope.writing():
                door.entries.add(entry)
                door.adopt_as_owner(entry)
                door.record("create", entry)
        except Taken:
            # If only the slug was taken meanwhile, there is another.
            if slug is None or door.entries.free_slug(parent, kind, name) == slug:
                raise
        else:
            return entry


def _empty_select(door: Door, columns: Sequence[tuple[str, str]]) -> str:
    from sqlglot import exp, parse_one
    from sqlglot.errors import SqlglotError

    values = []
    for name, written in columns:
        try:
            native = parse_one(written, read="duckdb", into=exp.DataType).sql("duckdb", comments=False)
        except (SqlglotError, ValueError, RecursionError):
            hint = "Write one of DuckDB's, such as BIGINT."
            raise ProjectError(f"{shown(written)} is not a type", hint=hint) from None
        values.append(f"CAST(NULL AS {native}) AS {door.dialect.quote(check_name(name))}")
    if len({name_key(name) for name, _ in columns}) < len(columns):
        raise ProjectError("two columns have the same name", hint="Case does not set them apart.")
    return f"SELECT {', '.join(values)} WHERE false"


def _check_shape(kind: str, shape: Shape) -> None:
    if kind not in KINDS:
        raise ProjectError(f"{shown(kind)} is not a kind of object", hint=f"Choose one of: {', '.join(KINDS)}.")
    if kind == "table" and bool(shape.sql) == bool(shape.columns):
        raise ProjectError("a table takes either columns or SQL", hint="Give one of them, or import a file.")
    if kind == "view" and not shape.sql:
        raise ProjectError("a view needs its SQL", hint="Give one SELECT.")
    if kind != "table" and (shape.columns or shape.primary_key or shape.partition_by or (shape.sql and kind != "view")):
        raise ProjectError(f"a {kind} takes no {'columns or keys' if kind == 'view' else 'SQL, columns or keys'}")
