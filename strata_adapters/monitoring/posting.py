"""Sends JSON to a URL that the user named."""

from __future__ import annotations

from collections.abc import Mapping
from urllib.error import HTTPError
from urllib.request import HTTPRedirectHandler, Request, build_opener


class _NoRedirects(HTTPRedirectHandler):
    """A redirect would take a key elsewhere, and turn the POST into a GET that passes for a delivery."""

    def redirect_request(self, *arguments: object, **options: object) -> None:
        return None


def post_json(url: str, body: bytes, headers: Mapping[str, str], seconds: float) -> int | None:
    """The HTTP status if it was refused. A server that cannot be reached raises what urllib does."""
    request = Request(url, body, {"Content-Type": "application/json", "User-Agent": "strata", **headers})
    try:
        build_opener(_NoRedirects).open(request, timeout=seconds).close()
    except HTTPError as error:
        error.close()
        return error.code
    return None
