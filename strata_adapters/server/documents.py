"""What clients are sent. A field that is not named here does not leave the server."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel, ConfigDict, Field


class Problem(BaseModel):
    code: str
    message: str
    hint: str | None


class Failure(BaseModel):
    error: Problem


class Paged(BaseModel):
    next: str | None


class Provenance(BaseModel):
    counterparty: str | None
    transfer_id: str | None
    agreement_id: str | None


class Labelled(BaseModel):
    tier: str | None
    provenance: list[Provenance]


class Column(BaseModel):
    name: str
    type: str


class Object(Labelled):
    id: str | None
    kind: str
    name: str
    slug: str | None
    coordinate: str
    comment: str | None
    creator: str | None
    created_at: str | None
    declared_tier: str | None
    primary_key: list[str]
    sql: str | None


class Details(Object):
    columns: list[Column]
    rows: int | None
    files: int | None
    size: int | None
    committed_at: str | None
    layout: str | None
    place: str | None
    location: str | None
    status: str


class Objects(Paged):
    objects: list[Object]


class Described(BaseModel):
    object: Details


class Changed(BaseModel):
    object: Object


class Written(Changed):
    rows: int
    snapshot: str | None
    operation: str
    repeated: bool


class TableSnapshot(BaseModel):
    # Its name in the OpenAPI document, from which clients are generated.
    __qualname__ = "Snapshot"
    model_config = ConfigDict(title="Snapshot")

    id: str
    parent: str | None
    committed_at: str
    action: str
    operation: str | None
    rows: int | None
    files: int | None
    size: int | None
    added_rows: int
    removed_rows: int
    added_files: int
    removed_files: int
    current: bool
    undone: bool


class History(Changed, Paged):
    snapshots: list[TableSnapshot]


class File(BaseModel):
    path: str
    size: int


class Files(Paged):
    files: list[File]


class Freshness(BaseModel):
    committed_at: str | None
    state: str | None
    age_seconds: int | None


class Read(Labelled):
    id: str | None
    kind: str
    name: str
    coordinate: str | None
    columns: list[Column]
    rows: int | None
    freshness: Freshness


class Result(Labelled):
    columns: list[Column]
    rows: list[list[Any]]
    reads: list[Read]
    warnings: list[str]


class Reason(BaseModel):
    code: str
    detail: str | None


class Model(BaseModel):
    name: str
    state: str
    reasons: list[Reason]
    age_seconds: int | None
    built_at: str | None
    notes: list[str]
    error: str | None


class Models(Paged):
    models: list[Model]


class Node(Labelled):
    id: int
    name: str
    kind: str
    table: str | None
    column: str | None
    approximate: bool
    note: str | None


class Edge(BaseModel):
    source: int = Field(alias="from")
    to: int


class Lineage(BaseModel):
    name: str
    column: str | None
    direction: str
    nodes: list[Node]
    edges: list[Edge]


class Token(BaseModel):
    id: str
    principal: str
    state: str
    created_at: str
    expires_at: str | None
    revoked_at: str | None


class IssuedToken(Token):
    token: str


class Principal(BaseModel):
    id: str
    name: str
    creator: str
    created_at: str
    tokens: list[Token]


class Principals(Paged):
    principals: list[Principal]


class Target(BaseModel):
    id: str
    kind: str
    coordinate: str


class Grant(BaseModel):
    principal: str
    role: str
    on: Target
    granted_by: str
    granted_at: str


class Grants(Paged):
    grants: list[Grant]


class Event(BaseModel):
    id: int
    at: str
    actor: str
    action: str
    outcome: str
    subject: str
    object_id: str | None
    operation_id: str | None
    detail: str | None


class Events(Paged):
    events: list[Event]


class Identity(BaseModel):
    principal: str
    workspace: str
    has_catalog: bool
