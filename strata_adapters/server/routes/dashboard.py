"""The dashboard's page and data, and the metrics. The data's shape is the page's own, and is not promised."""

from __future__ import annotations

import json
from dataclasses import replace
from datetime import UTC, datetime

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse, PlainTextResponse

from strata_adapters.api import Project
from strata_adapters.catalog.objects.names import shown
from strata_adapters.catalog.objects.vocabulary import NotFound
from strata_adapters.errors import ConnectionFailed, ProjectError, StrataError
from strata_adapters.execution.results import Json
from strata_adapters.server import tasks
from strata_adapters.server.backend import Caller
from strata_adapters.server.dashboard.catalog import tree
from strata_adapters.server.dashboard.details import RECORDS_SHOWN, details, read_panels
from strata_adapters.server.dashboard.overview import Sight, history_of, overview
from strata_adapters.server.dashboard.page import page, policy
from strata_adapters.server.polling import Poll
from strata_adapters.server.scrubbing import without_paths
from strata_adapters.server.service import Calling, Service, Serving
from strata_adapters.server.status import broken_project, may_compare, sight_of

router = APIRouter(include_in_schema=False)
_UNAVAILABLE = "A run has the warehouse, or it cannot be reached."


@router.get("/")
def show_page() -> Response:
    """It holds no data, and so needs no token."""
    headers = {"content-security-policy": f"{policy(served=True)}; frame-ancestors 'none'"}
    return HTMLResponse(page(), headers=headers | {"referrer-policy": "no-referrer"})


@router.get("/v1/dashboard")
def show_overview(caller: Calling, service: Serving) -> Response:
    poll, trouble, sight = _seen(caller, service)
    found = overview(poll.checked, poll.history, sight)
    if trouble:
        found["notes"].append(f"{_told(trouble, caller)} This is the last check that worked.")
    compares = isinstance(poll.loaded.project, Project) and service.backend.shares_workspace(caller)
    found["has_environments"] = compares and may_compare(caller, poll.checked.graph, sight)
    return _json(found | {"now": datetime.now(UTC).isoformat(), "check_seconds": service.poller.interval})


@router.post("/v1/dashboard/check")
def check_now(caller: Calling, service: Serving) -> Response:
    """For whoever could have the same work done by asking `/v1/models`."""
    if caller.own_lake is None:
        caller.require("browse", "status")
    if service.backend.shares_workspace(caller):
        service.poller.check_now()
    return show_overview(caller, service)


@router.get("/v1/dashboard/catalog")
def show_catalog(caller: Calling) -> Response:
    return _json({"objects": tree(caller.lake)})


@router.get("/v1/dashboard/environments")
async def list_environments(caller: Calling, service: Serving) -> Response:
    return _json({"environments": await service.pool.run(caller, tasks.environments)})


@router.get("/v1/dashboard/diff")
async def show_diff(caller: Calling, service: Serving, name: str) -> Response:
    return _json(await service.pool.run(caller, tasks.diff, name))


@router.get("/v1/dashboard/model")
def show_details(caller: Calling, service: Serving, name: str) -> Response:
    poll, _, sight = _seen(caller, service)
    model, note = poll.checked.graph.models.get(name), None
    if model is None or name not in sight.visible:
        with caller.gate.request("status", name, writes=False):
            raise NotFound(f"there is no model {shown(name)}", hint="/v1/models lists those that you may see.")
    if name not in poll.partitions:
        try:
            partitions, grains = read_panels(poll.checked, [name])
            poll.grains[name], poll.partitions[name] = grains.get(name), partitions.get(name)
        except StrataError as error:
            note = _told(error, caller)
    history = history_of(poll.checked, name, RECORDS_SHOWN)
    past = history.models[0] if history and history.models else None
    found = details(model, past, poll.partitions.get(name), poll.grains.get(name), sight)
    return _json(found | {"partitions_note": note})


@router.get("/metrics")
def show_metrics(caller: Calling, service: Serving) -> Response:
    poll, _, sight = _seen(caller, service)
    monitor = replace(
        poll.checked.configured._monitor(), models=[n for n in poll.checked.graph.models if n in sight.visible]
    )
    return PlainTextResponse(monitor.metrics(datetime.now(UTC)), media_type="text/plain; version=0.0.4")


def _seen(caller: Caller, service: Service) -> tuple[Poll, StrataError | None, Sight]:
    if caller.own_lake is None:
        caller.require("browse", "status")
    poll, trouble = service.poller.latest()
    if poll is None:
        assert trouble is not None
        raise (
            broken_project(trouble, caller) if isinstance(trouble, ProjectError) else ConnectionFailed(trouble.message)
        )
    if not service.backend.shares_workspace(caller):
        return poll, None, Sight((), (), without_paths)
    return poll, trouble, sight_of(caller, poll.checked.graph)


def _told(trouble: StrataError, caller: Caller) -> str:
    if isinstance(trouble, ProjectError):
        message = without_paths(broken_project(trouble, caller).message)
        return f"{message[0].upper()}{message[1:].rstrip('.')}."
    return _UNAVAILABLE if isinstance(trouble, ConnectionFailed) else "The warehouse refused to be read."


def _json(document: Json) -> Response:
    """FastAPI's own encoder would walk through every one of thousands of models."""
    return Response(json.dumps(document, separators=(",", ":")), media_type="application/json")
