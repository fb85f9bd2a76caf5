"""Queries, and what a client is told of the data behind each result."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated

from anyio.to_thread import run_sync
from fastapi import APIRouter, Header, Response

from strata_adapters.catalog.objects.names import name_key
from strata_adapters.commands.query.freshness import unknown_state, warnings_about
from strata_adapters.commands.query.results import Read
from strata_adapters.errors import ProjectError, StrataError
from strata_adapters.execution.results import Json, ModelStatus, instant_text
from strata_adapters.provenance import Labels, combine
from strata_adapters.report.values import columns_json
from strata_adapters.server import bodies, documents, tasks
from strata_adapters.server.backend import Caller
from strata_adapters.server.encoding import with_metadata
from strata_adapters.server.service import Calling, Service, Serving
from strata_adapters.server.status import broken_project

router = APIRouter(tags=["queries"])
ARROW = "application/vnd.apache.arrow.stream"


@router.post("/queries", response_model=documents.Result, responses={200: {"content": {ARROW: {}}}})
async def run_query(
    caller: Calling, service: Serving, asked: bodies.Question, accept: Annotated[str, Header()] = ""
) -> Response:
    """One read-only statement. An Arrow stream has all but the rows in its schema's metadata, under `strata`."""
    arrow = asked.format == "arrow" if asked.format else ARROW in accept
    known: Sequence[ModelStatus] = ()
    if asked.refresh or asked.require_fresh:
        known = await service.pool.run(caller, tasks.make_fresh, asked.sql, asked.refresh, asked.require_fresh)
    answer = await service.pool.run(caller, tasks.query, asked.sql, arrow)
    return await run_sync(_response, service, caller, answer, arrow, known)


def _response(
    service: Service, caller: Caller, answer: tasks.Answer, arrow: bool, known: Sequence[ModelStatus]
) -> Response:
    states = _states(service, caller, answer.reads, known)
    if caller.own_lake:
        each, whole = [read.description.entry.labels for read in answer.reads if read.description], answer.labels
    else:
        try:
            declared = service.backend.project.current().labels
        except ProjectError as error:
            raise broken_project(error, caller) from None
        each = [declared.get(read.name.lower(), Labels()) for read in answer.reads]
        whole = combine(each)
    reads = [_read(read, labels, states) for read, labels in zip(answer.reads, each, strict=True)]
    warnings = [] if answer.accepts_staleness else _warnings(states, answer.opaque)
    about = json.dumps(
        {"columns": columns_json(answer.columns), **whole.to_json(), "reads": reads, "warnings": warnings}
    )
    if arrow:
        return Response(with_metadata(answer.rows, {"strata": about}), media_type=ARROW)
    return Response(b'%s, "rows": %s}' % (about[:-1].encode(), answer.rows), media_type="application/json")


def _warnings(states: dict[Read, ModelStatus | None], opaque: Sequence[str]) -> list[str]:
    unknown = [unknown_state([read.name], None) for read, state in states.items() if state is None]
    return [*unknown, *warnings_about(filter(None, states.values()), opaque, in_words=False)]


def _states(
    service: Service, caller: Caller, reads: Sequence[Read], just_told: Sequence[ModelStatus]
) -> dict[Read, ModelStatus | None]:
    """Of the reads that are models. A state that cannot be told does not cost the client its rows."""
    states: dict[Read, ModelStatus | None] = {}
    if reads and service.backend.shares_workspace(caller):
        with suppress(StrataError):
            loaded = service.backend.project.current()
            named = (read for read in reads if read.name.lower() in loaded.declarations.models)
            states = dict.fromkeys(read for read in named if _is_at_home(caller, read))
            known = {each.name.lower(): each for each in just_told or service.status.of(loaded)} if states else {}
            states = {read: known.get(read.name.lower()) for read in states}
    return states


def _is_at_home(caller: Caller, read: Read) -> bool:
    if caller.own_lake is None or read.description is None:
        return read.kind == "model"
    return list(map(name_key, read.description.entry.path[:2])) == list(map(name_key, caller.own_lake.address.home))


def _read(read: Read, labels: Labels, states: dict[Read, ModelStatus | None]) -> Json:
    found, state = read.description, states.get(read)
    assert found is not None
    freshness = {
        "committed_at": instant_text(found.committed_at or (state.built_at if state else None)),
        "state": state and state.state,
        "age_seconds": state and state.age_seconds,
    }
    identity = {"id": found.entry.id or None, "kind": "model" if read in states else read.kind, "name": read.name}
    descriptor = {"coordinate": read.coordinate, "columns": columns_json(found.columns), "rows": found.rows}
    return identity | descriptor | labels.to_json() | {"freshness": freshness}
