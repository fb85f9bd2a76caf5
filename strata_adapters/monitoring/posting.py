"""Sends JSON to a URL that the user named."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from time import time
from urllib.error import HTTPError
from urllib.request import HTTPRedirectHandler, Request, build_opener


@dataclass(frozen=True)
class Refused:
    status: int
    #: The seconds that the server asks to be left alone for, if it says.
    retry_after: float | None


class _NoRedirects(HTTPRedirectHandler):
    """A redirect would take a key elsewhere, and turn the POST into a GET that passes for a delivery."""

    def redirect_request(self, *arguments: object, **options: object) -> None:
        return None


def post_json(url: str, body: bytes, headers: Mapping[str, str], seconds: float) -> Refused | None:
    """None if it was taken. A server that cannot be reached raises what urllib does."""
    request = Request(url, body, {"Content-Type": "application/json", "User-Agent": "strata", **headers})
    try:
        build_opener(_NoRedirects).open(request, timeout=seconds).close()
    except HTTPError as error:
        error.close()
        return Refused(error.code, _seconds(error.headers.get("Retry-After", "").strip()))
    return None


def _seconds(retry_after: str) -> float | None:
    """It is a number or a date: https://www.rfc-editor.org/rfc/rfc9110#field.retry-after"""
    with suppress(ValueError, OverflowError):
        is_number = retry_after.isdecimal()
        return float(retry_after) if is_number else max(0, parsedate_to_datetime(retry_after).timestamp() - time())
    return None
