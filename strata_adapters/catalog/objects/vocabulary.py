"""The catalog's vocabulary: objects, and what the lake answers about them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from strata_adapters.errors import ProjectError, WarehouseError
from strata_adapters.provenance import Labels, Provenance
from strata_adapters.store import Place, Snapshot
from strata_adapters.tables import Column

ObjectKind = Literal["workspace", "catalog", "schema", "table", "view", "volume"]
#: What a schema holds.
LEAVES: tuple[ObjectKind, ...] = ("table", "view", "volume")
KINDS: tuple[ObjectKind, ...] = ("workspace", "catalog", "schema", *LEAVES)

DEFAULT_WORKSPACE, DEFAULT_CATALOG, DEFAULT_SCHEMA = "default", "main", "default"
LEGACY_NAMESPACE = ("datasets",)


class Refusal(ProjectError):
    """`object_id` is for the audit log alone."""

    def __init__(self, message: str, *, hint: str | None = None, object_id: str | None = None) -> None:
        super().__init__(message, hint=hint)
        self.object_id = object_id


class NotFound(Refusal):
    """No such object, as far as the caller may know."""


class Forbidden(Refusal):
    """The caller may know of the object, and may not do this to it."""


class Unauthenticated(ProjectError):
    """The token is unknown, revoked or expired."""


class Taken(ProjectError):
    """A name is in use, or an object is in no state to allow this."""


class BrokenKey(WarehouseError):
    """A write would break a primary key. Nothing was written."""


@dataclass(frozen=True)
class Entry:
    """One object. An `outside` table is in the tables' catalog and not in the Index, so it has no id."""

    id: str
    kind: ObjectKind
    name: str
    #: The names from its catalog down to itself.
    path: tuple[str, ...]
    #: The ids from its workspace down to its parent.
    above: tuple[str, ...] = ()
    slug: str | None = None
    comment: str | None = None
    creator: str | None = None
    created_at: datetime | None = None
    declared: Labels = field(default_factory=Labels)
    #: From what it was made of; None if that was nothing in the catalog or in a project.
    inherited: Labels | None = None
    primary_key: tuple[str, ...] = ()
    sql: str | None = None
    #: Where the table is kept.
    place: Place | None = None
    #: The slugs of its catalog and schema.
    namespace: tuple[str, ...] = ()

    @property
    def coordinate(self) -> str:
        return coordinate(self.path) or self.name

    @property
    def labels(self) -> Labels:
        return self.declared.over(self.inherited or Labels())

    @property
    def tier(self) -> str | None:
        return self.labels.tier

    @property
    def provenance(self) -> tuple[Provenance, ...]:
        return self.labels.provenance

    @property
    def outside(self) -> bool:
        return not self.id


def coordinate(path: Sequence[str]) -> str:
    return ".".join('"' + part.replace('"', '""') + '"' if "." in part or '"' in part else part for part in path)


@dataclass(frozen=True)
class Description:
    """An object, with what its catalog says now. `status` is ready, writing, missing, or (for a view) broken."""

    entry: Entry
    columns: tuple[Column, ...] = ()
    rows: int | None = None
    files: int | None = None
    size: int | None = None
    committed_at: datetime | None = None
    layout: str | None = None
    place: Place | None = None
    location: str | None = None
    status: str = "ready"


@dataclass(frozen=True)
class Written:
    """`rows` were added. A `repeated` operation had been done before, and wrote nothing now."""

    entry: Entry
    rows: int
    snapshot: int | None
    operation: str
    repeated: bool = False


@dataclass(frozen=True)
class History:
    """`ancestors` are the snapshots that led to `current`; the others were left behind by a rollback."""

    entry: Entry
    snapshots: Sequence[Snapshot]
    current: int | None
    ancestors: frozenset[int]


@dataclass(frozen=True)
class Settled:
    operation: str
    kind: str
    coordinate: str
    outcome: Literal["done", "aborted", "running"]


@dataclass(frozen=True)
class Migrated:
    table: str
    coordinate: str | None
    source: Place
    destination: Place | None
    outcome: Literal["would move", "moved", "skipped"]
    why: str | None = None


@dataclass(frozen=True)
class PlannedQuery:
    """SQL for the engine, the local files that it opens, and every table and view that it reads."""

    sql: str
    paths: tuple[str, ...]
    reads: tuple[Description, ...]
    #: What its result inherits.
    labels: Labels
