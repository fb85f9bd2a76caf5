"""Imports, and the files of volumes. A body goes to a temporary file as it comes, so a slow client holds no thread."""

from __future__ import annotations

import json
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import IO, Annotated, Literal

import anyio
from anyio.to_thread import run_sync
from fastapi import APIRouter, Query, Request
from fastapi.responses import StreamingResponse
from pydantic import Field

from strata_adapters.catalog.lake import Lake
from strata_adapters.catalog.objects.names import split_coordinate
from strata_adapters.errors import ConnectionFailed, ProjectError
from strata_adapters.execution.results import Json
from strata_adapters.report import catalog_json
from strata_adapters.server import bodies, documents
from strata_adapters.server.paging import Paging
from strata_adapters.server.routes.objects import Operation
from strata_adapters.server.scrubbing import UPLOAD_PREFIX
from strata_adapters.server.service import Calling

router = APIRouter(tags=["files"])
_CHUNK = 1 << 18
_BINARY = "application/octet-stream"
_CONTENT = {"content": {_BINARY: {"schema": {"type": "string", "format": "binary"}}}}
_UPLOAD = {"requestBody": {"required": True, **_CONTENT}}


class Import(bodies.Body):
    name: str
    mode: Literal["create", "append", "replace"] = "create"
    format: Literal["csv", "parquet", "json", "xlsx"] = "csv"
    tier: str | None = None
    comment: str | None = None
    #: As JSON.
    provenance: str | None = None
    primary_key: list[str] = Field([], max_length=100)
    partition_by: list[bodies.PartitionKey] = Field([], max_length=100)
    #: Clauses that say how the file is read.
    read: list[str] = Field([], max_length=100)


@router.post("/imports", response_model=documents.Written, openapi_extra=_UPLOAD)
async def import_file(
    request: Request, caller: Calling, asked: Annotated[Import, Query()], operation: Operation = None
) -> Json:
    """The body is the file, and `name` is the table."""
    name, provenance = await run_sync(_check_import, caller.lake, asked)
    options = asked.model_dump(exclude={"name", "provenance", "read"})
    options |= {"provenance": provenance, "reading": asked.read, "operation": operation}
    async with _received(request, f"upload.{asked.format}") as file:
        return catalog_json.written(await run_sync(partial(caller.lake.import_file, file, name, **options)))


@router.get("/volumes/{name}/files", response_model=documents.Files)
def list_files(caller: Calling, name: str, page: Paging, folder: str = "") -> Json:
    sizes = caller.lake.files(name, folder)
    return page.of("files", sizes, str, lambda path: {"path": path, "size": sizes[path]})


@router.put("/volumes/{name}/files/{path:path}", response_model=documents.File, openapi_extra=_UPLOAD)
async def put_file(request: Request, caller: Calling, name: str, path: str) -> Json:
    await run_sync(_check_put, caller.lake, name)
    async with _received(request, "upload") as file:
        with file.open("rb") as content:
            await run_sync(caller.lake.put, name, path, content)
        return {"path": path, "size": file.stat().st_size}


@router.get("/volumes/{name}/files/{path:path}", response_class=StreamingResponse, responses={200: _CONTENT})
def get_file(caller: Calling, name: str, path: str) -> StreamingResponse:
    """Always as a download, so that no browser runs it."""
    content = caller.lake.get(name, path)
    headers = {"Content-Length": str(content.seek(0, 2)), "Content-Disposition": "attachment"}
    content.seek(0)
    return StreamingResponse(_chunks(content), headers=headers, media_type=_BINARY)


@router.delete("/volumes/{name}/files/{path:path}", status_code=204)
def delete_file(caller: Calling, name: str, path: str) -> None:
    caller.lake.remove(name, path)


def _check_import(lake: Lake, asked: Import) -> tuple[str, object]:
    """Before the body is read, so that only a writer can fill the disk. Gives the table's name, and the provenance."""
    door = lake.door
    with door.request("import", asked.name, writes=True):
        if asked.mode == "create":
            path = door.directory.full_path(split_coordinate(asked.name))
            door.parent_for(path)
            name = ".".join('"' + part.replace('"', '""') + '"' for part in path)
        else:
            door.find(name := asked.name, "write", ["table"])
        try:
            return name, json.loads(asked.provenance) if asked.provenance else ()
        except (ValueError, RecursionError):
            raise ProjectError("the provenance is not JSON", hint='Write it as {"counterparty": "acme"}.') from None


def _check_put(lake: Lake, volume: str) -> None:
    with lake.door.request("put", volume, writes=True):
        lake.door.find(volume, "write", ["volume"])


@asynccontextmanager
async def _received(request: Request, name: str) -> AsyncIterator[Path]:
    with tempfile.TemporaryDirectory(prefix=UPLOAD_PREFIX) as folder:
        file = Path(folder, name)
        try:
            async with await anyio.open_file(file, "wb") as writing:
                async for chunk in request.stream():
                    await writing.write(chunk)
        except OSError as error:
            raise ConnectionFailed(f"cannot keep an upload in {folder}: {error.strerror}") from None
        yield file


def _chunks(content: IO[bytes]) -> Iterator[bytes]:
    with content:
        while chunk := content.read(_CHUNK):
            yield chunk
