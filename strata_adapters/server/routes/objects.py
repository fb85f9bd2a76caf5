"""The catalog's objects. `name` is a coordinate or an id."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Annotated

from anyio.to_thread import run_sync
from fastapi import APIRouter, Header

from strata_adapters.catalog.access.describing import describe
from strata_adapters.catalog.objects.names import name_key
from strata_adapters.catalog.objects.vocabulary import Description
from strata_adapters.errors import ProjectError
from strata_adapters.execution.results import Json
from strata_adapters.report import catalog_json
from strata_adapters.server import bodies, documents, tasks
from strata_adapters.server.backend import Caller
from strata_adapters.server.paging import Paging
from strata_adapters.server.service import Calling, Serving

router = APIRouter(prefix="/objects", tags=["objects"])
Operation = Annotated[str | None, Header(alias="Idempotency-Key", description="A repeated key writes once.")]


@router.get("", response_model=documents.Objects)
def list_objects(caller: Calling, page: Paging, parent: str | None = None) -> Json:
    """What a catalog or a schema holds. By default, the catalogs."""
    return page.of(
        "objects", caller.lake.ls(parent), lambda e: f"{name_key(e.name)}\0{e.name}", catalog_json.entry_json
    )


@router.post("", response_model=documents.Changed, status_code=201)
async def create_object(caller: Calling, service: Serving, new: bodies.NewObject, operation: Operation = None) -> Json:
    lake, about = caller.lake, new.model_dump(exclude={"kind", "name"})
    about |= {"columns": [(column.name, column.type) for column in new.columns], "operation": operation}
    if new.kind == "view":
        return catalog_json.changed(await service.pool.run(caller, tasks.create_view, new.name, about))
    if new.kind == "table" and new.sql:
        await run_sync(_refuse_table_from_sql, caller, new.name)
    return catalog_json.changed(await run_sync(partial(lake.create, new.kind, new.name, **about)))


@router.get("/{name}", response_model=documents.Described)
async def show_object(caller: Calling, service: Serving, name: str) -> Json:
    """Only an owner is told where the object is stored."""
    found = await run_sync(_show_unless_view, caller, name)
    if found.entry.kind == "view":
        found = await service.pool.run(caller, tasks.show, found.entry.id)
    owns = caller.gate.may("grant", found.entry)
    return catalog_json.described(found if owns else replace(found, place=None, location=None))


@router.patch("/{name}", response_model=documents.Changed)
def update_object(caller: Calling, name: str, changes: bodies.Changes) -> Json:
    return catalog_json.changed(caller.lake.update(name, **changes.model_dump(exclude_unset=True)))


@router.delete("/{name}", response_model=documents.Changed)
def drop_object(caller: Calling, name: str) -> Json:
    """Its files go with it."""
    return catalog_json.changed(caller.lake.drop(name))


@router.post("/{name}/rename", response_model=documents.Changed)
def rename_object(caller: Calling, name: str, new: bodies.NewName) -> Json:
    return catalog_json.changed(caller.lake.rename(name, new.name))


@router.post("/{name}/move", response_model=documents.Changed)
def move_object(caller: Calling, name: str, new: bodies.NewSchema) -> Json:
    return catalog_json.changed(caller.lake.move(name, new.to))


@router.get("/{name}/history", response_model=documents.History)
def list_snapshots(caller: Calling, name: str, page: Paging) -> Json:
    """Oldest first."""
    found = caller.lake.history(name)
    document = catalog_json.history(found)
    order = {str(each.id): f"{each.committed_at.timestamp():020.3f} {each.id}" for each in found.snapshots}
    return document | page.of("snapshots", document["snapshots"], lambda each: order[each["id"]], dict)


@router.post("/{name}/rollback", response_model=documents.Written)
def roll_back(caller: Calling, name: str, to: bodies.Rollback, operation: Operation = None) -> Json:
    return catalog_json.written(caller.lake.rollback(name, int(to.snapshot), operation=operation))


def _show_unless_view(caller: Caller, name: str) -> Description:
    door = caller.lake.door
    with door.request("show", name, writes=False):
        entry = door.find(name, None)
        return Description(entry) if entry.kind == "view" else describe(door, entry)


def _refuse_table_from_sql(caller: Caller, name: str) -> None:
    """The SQL would run outside the sandbox."""
    with caller.gate.request("create", name, writes=True):
        raise ProjectError(
            "a table cannot be made from SQL over HTTP", hint="Make a view or a model, or import a file."
        )
