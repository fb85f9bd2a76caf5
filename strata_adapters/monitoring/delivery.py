"""Sends one alert, to a webhook or to a command."""

from __future__ import annotations

import base64
import json
import os
import re
import subprocess
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from urllib.parse import unquote, urlsplit

from strata_adapters.errors import StrataError
from strata_adapters.execution.results import Json
from strata_adapters.monitoring.posting import post_json
from strata_adapters.project.monitoring_settings import Alert

_WEBHOOK_SECONDS = 10
_COMMAND_SECONDS = 30
_SLACK = re.compile(r"https://hooks\.slack(-gov)?\.com/", re.IGNORECASE)


class TooFast(StrataError):
    """The receiver wants no alert for `seconds`."""

    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds


def is_slack(alert: Alert) -> bool:
    return alert.is_webhook and _SLACK.match(alert.url()) is not None


def send(alert: Alert, body: Json, folder: Path) -> None:
    """Raises StrataError unless it was taken."""
    if alert.is_webhook:
        _post(alert.url(), body)
    else:
        _call(alert.command(), body, folder)


def _post(url: str, body: Json) -> None:
    # The same in every attempt, so that a receiver whose answer was lost can tell a repeat.
    headers = {"Idempotency-Key": body["strata"]["id"]}
    try:
        parts = urlsplit(url)
        signed, _, host = parts.netloc.rpartition("@")
        if signed:
            headers["Authorization"] = f"Basic {base64.b64encode(unquote(signed).encode()).decode()}"
        refusal = post_json(parts._replace(netloc=host).geturl(), json.dumps(body).encode(), headers, _WEBHOOK_SECONDS)
    except (OSError, HTTPException, ValueError) as error:
        raise StrataError(f"it cannot be reached: {getattr(error, 'reason', type(error).__name__)}") from None
    if refusal and (refusal.retry_after is not None or refusal.status == HTTPStatus.TOO_MANY_REQUESTS):
        raise TooFast(f"it answered {refusal.status}", refusal.retry_after or 0)
    if refusal:
        raise StrataError(f"it answered {refusal.status}")


def _call(words: list[str], body: Json, folder: Path) -> None:
    facts = {f"STRATA_ALERT_{name.upper()}": str(body["strata"][name]) for name in ("event", "model", "project")}
    try:
        # Its output is not ours to print: with --json, ours is one document.
        done = subprocess.run(
            words,
            input=json.dumps(body).encode(),
            cwd=folder,
            env=os.environ | facts,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            timeout=_COMMAND_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise StrataError(f"it ran for over {_COMMAND_SECONDS} s") from None
    except (OSError, ValueError) as error:
        raise StrataError(f"it cannot be started: {getattr(error, 'strerror', error)}") from None
    if done.returncode:
        complaint = done.stderr.decode(errors="replace").strip().rpartition("\n")[2][:200]
        raise StrataError(f"it exited with {done.returncode}{complaint and ': '}{complaint}")
