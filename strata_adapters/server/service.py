"""All that the routes work with."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from strata_adapters.server.backend import Backend, Caller, open_backend
from strata_adapters.server.limits import Limits
from strata_adapters.server.polling import StatusPoller
from strata_adapters.server.pool import Pool
from strata_adapters.server.project import Choice
from strata_adapters.server.status import StatusCache


@dataclass(frozen=True)
class Service:
    backend: Backend
    limits: Limits
    pool: Pool
    status: StatusCache
    poller: StatusPoller


@contextmanager
def open_service(choice: Choice, limits: Limits, check_seconds: float = 0) -> Iterator[Service]:
    with open_backend(choice) as backend, closing(Pool(choice, limits)) as pool:
        poller = StatusPoller(backend.project, check_seconds)
        with poller.running():
            yield Service(backend, limits, pool, StatusCache(backend), poller)


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _caller(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller


Serving = Annotated[Service, Depends(_service)]
Calling = Annotated[Caller, Depends(_caller)]
