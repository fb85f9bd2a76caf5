"""Turns every failure into one shape of JSON."""

from __future__ import annotations

import json
import logging
import traceback
from collections.abc import Mapping
from http import HTTPStatus

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from strata_adapters.catalog.objects.vocabulary import BrokenKey, Forbidden, NotFound, Taken, Unauthenticated
from strata_adapters.errors import Conflict, ConnectionFailed, ProjectError, StrataError
from strata_adapters.redaction import redact
from strata_adapters.report.printable import printable
from strata_adapters.server.backend import NoCatalog
from strata_adapters.server.limits import Busy, OverLimit
from strata_adapters.server.scrubbing import without_paths
from strata_adapters.server.status import BrokenProject

_log = logging.getLogger("uvicorn.error")
_LONGEST_MESSAGE = 2000
#: The first that fits.
_KINDS: tuple[tuple[type[StrataError], int, str], ...] = (
    (Unauthenticated, 401, "unauthenticated"),
    (Forbidden, 403, "forbidden"),
    (NotFound, 404, "not_found"),
    (NoCatalog, 404, "no_catalog"),
    (Taken, 409, "conflict"),
    (Conflict, 409, "conflict"),
    (BrokenKey, 409, "broken_key"),
    (BrokenProject, 409, "broken_project"),
    (OverLimit, 422, "over_limit"),
    (Busy, 429, "busy"),
    (ProjectError, 400, "bad_request"),
    (StrataError, 422, "refused"),
)
_CODES = {404: "not_found", 405: "wrong_method", 408: "timeout", 413: "too_large"}
_RETRY = {"Retry-After": "2"}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: _RETRY, 503: _RETRY}


def failure_response(error: Exception) -> Response:
    if isinstance(error, ConnectionFailed):
        _log.warning("%s", printable(redact(error.message)))
        return _response(503, "unavailable", "the warehouse is locked by a run, or cannot be reached", "Try again.")
    if isinstance(error, StrataError):
        status, code = next((status, code) for kind, status, code in _KINDS if isinstance(error, kind))
        place = f" (line {error.position.line}, column {error.position.column})" if error.position else ""
        return _response(status, code, error.message + place, error.hint)
    if isinstance(error, RequestValidationError):
        faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:5])
        return _response(400, "bad_request", "; ".join(faults), "/openapi.json describes each route.")
    if isinstance(error, HTTPException):
        return _response(
            error.status_code, _CODES.get(error.status_code, "bad_request"), error.detail, None, error.headers
        )
    if isinstance(error, ClientDisconnect):
        return _response(400, "bad_request", "the body was cut off", None)
    _log.error("%s", printable(redact("".join(traceback.format_exception(error)))))
    return _response(500, "fault", HTTPStatus(500).phrase, "This is a fault in Strata. The server's log has the cause.")


def _response(
    status: int, code: str, message: str, hint: str | None, headers: Mapping[str, str] | None = None
) -> Response:
    told = {"code": code, "message": _told(message), "hint": hint and _told(hint)}
    return Response(json.dumps({"error": told}), status, headers or _HEADERS.get(status), "application/json")


def _told(text: str) -> str:
    return without_paths(redact(text)[:_LONGEST_MESSAGE])
