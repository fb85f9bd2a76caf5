"""Stands before every route: no token, no entry. It also bounds the body, and catches every failure."""

from __future__ import annotations

import threading
import time
from collections import Counter

import anyio
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from strata_adapters.catalog.index.audit import AuditLog
from strata_adapters.catalog.index.principals import Principals
from strata_adapters.catalog.objects.vocabulary import Unauthenticated
from strata_adapters.server.backend import Backend, Caller
from strata_adapters.server.failures import failure_response
from strata_adapters.server.limits import LARGEST_JSON, MB
from strata_adapters.server.service import Service

OPEN_PATHS = frozenset({"/", "/health", "/openapi.json"})
#: Failed sign-ins that are audited one by one, for each actor in each hour.
AUDITED_PER_HOUR = 30
_SILENT_SECONDS = 60
_SIGN_IN_THREADS = 4
_HEADERS = [(b"x-content-type-options", b"nosniff"), (b"cache-control", b"no-store")]


class Guard:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app = app
        self._largest_upload = service.limits.max_upload_mb * MB
        self._doorman = _Doorman(service.backend)
        # Threads of its own, so that writers that wait for a table keep nobody from signing in.
        self._threads = anyio.CapacityLimiter(_SIGN_IN_THREADS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send) if scope["type"] == "lifespan" else None
        started = False

        async def answer(message: Message) -> None:
            nonlocal started
            if message["type"] == "http.response.start":
                started, message["headers"] = True, [*message["headers"], *_HEADERS]
            await send(message)

        try:
            headers = Headers(scope=scope)
            if scope["path"] not in OPEN_PATHS:
                caller = await anyio.to_thread.run_sync(self._doorman.admit, _bearer(headers), limiter=self._threads)
                scope.setdefault("state", {})["caller"] = caller
            largest = self._largest_upload if _is_upload(scope) else LARGEST_JSON
            _check_size(int(headers.get("content-length", 0)), largest)
            await self._app(scope, _bounded(receive, largest), answer)
        except Exception as error:
            if started:
                raise
            await failure_response(error)(scope, receive, answer)
        return None


class _Doorman:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._lock = threading.Lock()
        self._hour = 0
        self._refused: Counter[tuple[str, str]] = Counter()

    def admit(self, secret: str) -> Caller:
        """The gate would audit every bad token, so they are turned away before it."""
        scope = self._backend.scope_of(secret)
        token = Principals(scope).token_of(secret)
        if token and token.state == "valid":
            return self._backend.caller(secret)
        cause = f"the token is {token.state if token else 'not valid'}" if secret else "there is no token"
        scope, actor = (scope, token.principal.name) if token else (self._backend.own_access.gate.scope, "(unknown)")
        count = self._count(scope.workspace, actor)
        # Past the allowance, a line is written each time the count doubles.
        if count <= AUDITED_PER_HOUR or count.bit_count() == 1:
            detail = cause if count <= AUDITED_PER_HOUR else f"{cause}; {count} refusals in this hour"
            AuditLog(scope).add(actor, "sign in", "refused", "", detail=detail)
        raise Unauthenticated(cause, hint="Send `Authorization: Bearer TOKEN`. An owner of the workspace gives tokens.")

    def _count(self, workspace: str, actor: str) -> int:
        with self._lock:
            if (hour := int(time.time() // 3600)) != self._hour:
                self._hour, self._refused = hour, Counter()
            self._refused[workspace, actor] += 1
            return self._refused[workspace, actor]


def _bearer(headers: Headers) -> str:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def _is_upload(scope: Scope) -> bool:
    path: str = scope["path"]
    return path == "/v1/imports" or (scope["method"] == "PUT" and path.startswith("/v1/volumes/"))


def _check_size(size: int, largest: int) -> None:
    if size > largest:
        raise HTTPException(413, f"the body is larger than the limit of {largest // MB} MB")


def _bounded(receive: Receive, largest: int) -> Receive:
    """A chunked body declares no length, so it is counted as it comes."""
    size, ended = 0, False

    async def bounded() -> Message:
        nonlocal size, ended
        with anyio.move_on_after(None if ended else _SILENT_SECONDS):
            message = await receive()
            size, ended = size + len(message.get("body", b"")), not message.get("more_body")
            _check_size(size, largest)
            return message
        raise HTTPException(408, f"no part of the body came for {_SILENT_SECONDS} s")

    return bounded
