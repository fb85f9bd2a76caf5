"""The lineage of a table or a column."""

from __future__ import annotations

from typing import Annotated, Literal

from fastapi import APIRouter, Query

from strata_adapters.execution.results import Json
from strata_adapters.redaction import redact_document
from strata_adapters.server import documents, tasks
from strata_adapters.server.scrubbing import without_paths
from strata_adapters.server.service import Calling, Serving

router = APIRouter(tags=["lineage"])


@router.get("/lineage", response_model=documents.Lineage)
async def show_lineage(
    caller: Calling,
    service: Serving,
    name: Annotated[str, Query(max_length=400)],
    column: Annotated[str | None, Query(max_length=400)] = None,
    direction: Literal["both", "upstream", "downstream"] = "both",
) -> Json:
    """The node 0 is the one asked about. What the caller may not browse is one node of the kind `hidden`."""
    found = await service.pool.run(caller, tasks.lineage, name, column, direction)
    nodes = [
        node | {"name": without_paths(node["name"])} if node["kind"] == "file" else node for node in found["nodes"]
    ]
    return found | {"nodes": redact_document(nodes)}
