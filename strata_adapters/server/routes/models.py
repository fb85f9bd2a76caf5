"""The state of the project's models."""

from __future__ import annotations

from fastapi import APIRouter

from strata_adapters.catalog.objects.names import shown
from strata_adapters.catalog.objects.vocabulary import NotFound
from strata_adapters.execution.results import Json
from strata_adapters.server import documents
from strata_adapters.server.paging import Paging
from strata_adapters.server.service import Calling, Serving

router = APIRouter(tags=["models"])


@router.get("/models", response_model=documents.Models)
def list_models(caller: Calling, service: Serving, page: Paging) -> Json:
    """Those that the caller may browse, as they were at most a few seconds ago."""
    return page.of("models", service.status.visible_to(caller), lambda model: model["name"].lower(), dict)


@router.get("/models/{name}", response_model=documents.Model)
def show_model(caller: Calling, service: Serving, name: str) -> Json:
    for model in service.status.visible_to(caller):
        if model["name"].lower() == name.lower():
            return model
    with caller.gate.request("status", name, writes=False):
        raise NotFound(f"there is no model {shown(name)}", hint="/v1/models lists those that you may see.")
