"""Takes OpenLineage events to a file or to an HTTP endpoint. Nothing here fails a run."""

from __future__ import annotations

import json
import logging
import os
import queue
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from strata_adapters.errors import ProjectError
from strata_adapters.monitoring.posting import post_json
from strata_adapters.redaction import redact, remember_secret, remember_url_secrets

#: How long a request may take, and how long the end of a run waits for what is still to be sent.
PATIENCE_SECONDS = 5.0
_FAILURES_IN_A_ROW = 3
_DEFAULT_ENDPOINT = "api/v1/lineage"


def warn(message: str) -> None:
    logging.getLogger("strata").warning("warning: %s", ascii(redact(message))[1:-1])


class EventSender:
    """Sends in order, on a thread of its own. `destination` is a URL, or a file to append lines to."""

    def __init__(self, destination: str) -> None:
        self._url = _endpoint(destination) if "://" in destination else None
        self._file = Path(destination).absolute()
        self._key = os.environ.get("OPENLINEAGE_API_KEY", "").strip()
        remember_secret(self._key)
        self._queue: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._taken = self._delivered = 0
        self._cause = "no answer in time"
        self._stopped = False
        self._thread = threading.Thread(target=self._work, name="strata-openlineage", daemon=True)
        self._thread.start()

    def send(self, event: Mapping[str, Any]) -> None:
        self._taken += 1
        self._queue.put(json.dumps(event).encode())

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join(PATIENCE_SECONDS)
        self._stopped = True
        if lost := self._taken - self._delivered:
            warn(f"{lost} of {self._taken} OpenLineage events were not delivered: {self._cause}")

    def _work(self) -> None:
        failures = 0
        while failures < _FAILURES_IN_A_ROW and (body := self._queue.get()) and not self._stopped:
            try:
                refusal = self._deliver(body)
            except Exception as error:
                self._cause, failures = str(getattr(error, "reason", error)), failures + 1
                continue
            if refusal:
                # One event that is refused says nothing of the next.
                self._cause, failures = f"HTTP {refusal}", 0 if refusal in (400, 413, 422) else failures + 1
            else:
                self._delivered, failures = self._delivered + 1, 0

    def _deliver(self, body: bytes) -> int | None:
        if self._url:
            headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
            refused = post_json(self._url, body, headers, PATIENCE_SECONDS)
            return refused.status if refused else None
        with self._file.open("ab", buffering=0) as file:  # one write, so that runs can share the file
            file.write(body + b"\n")
        return None


def _endpoint(url: str) -> str:
    remember_url_secrets(url)
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and "@" not in parts.netloc
    except ValueError:
        valid = False
    if not valid:
        hint = "Give a file, or an http(s) URL with no user in it. A key goes in OPENLINEAGE_API_KEY."
        raise ProjectError("OpenLineage events cannot be sent to that URL", hint=hint)
    path, endpoint = parts.path.rstrip("/"), (os.environ.get("OPENLINEAGE_ENDPOINT") or _DEFAULT_ENDPOINT).strip("/")
    return parts._replace(path=path if path.endswith(f"/{endpoint}") else f"{path}/{endpoint}").geturl()
