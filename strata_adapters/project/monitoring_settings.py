"""The tables `[history]`, `[metrics]` and `[[alerts]]` of `strata.toml`."""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass, field
from datetime import timedelta
from fnmatch import fnmatchcase

from msgspec import Struct

from strata_adapters.errors import ProjectError
from strata_adapters.language.freshness import parse_duration
from strata_adapters.language.scanner import SMART_QUOTES, STRAIGHTEN, one_of
from strata_adapters.project.settings_file import Count, PathText, Table, Tables, Text, Texts, listed, located, typed
from strata_adapters.project.templating import render_value
from strata_adapters.receipts import digest
from strata_adapters.redaction import remember_secret, remember_url_secrets

EVENTS = ("stale", "late", "failed", "recovered")
_LONGEST_COMMAND = 10_000


@dataclass(frozen=True)
class Alert:
    """Where to send which changes. `destination` is rendered only to send, since it may need a secret."""

    name: str
    is_webhook: bool
    destination: str | list[str] = field(repr=False)
    events: tuple[str, ...]
    models: tuple[str, ...]
    targets: tuple[str, ...]

    @property
    def key(self) -> str:
        """Tells it from other alerts, and gives away nothing."""
        return digest([self.destination, self.events, self.models])

    def covers(self, model: str) -> bool:
        return any(fnmatchcase(model.lower(), pattern.lower()) for pattern in self.models)

    def url(self) -> str:
        url: str = render_value(self.destination).strip()
        remember_secret(url)  # whoever has a Slack webhook's URL can post to it
        remember_url_secrets(url)
        if not re.match(r"https?://[^/\s]\S*$", url, re.IGNORECASE):
            hint = 'For example: webhook = "https://hooks.example.com/…"'
            raise ProjectError("'webhook' must be an http or https URL", hint=hint)
        return url

    def command(self) -> list[str]:
        """No shell is involved. A line is split into words first, so that a variable's value stays one word."""
        words = _split(self.destination) if isinstance(self.destination, str) else self.destination
        return list(map(render_value, words))


@dataclass(frozen=True)
class MonitoringSettings:
    history_file: str = ".strata/history.sqlite"
    keep: timedelta = timedelta(days=90)
    max_records: int = 2000
    metrics_file: str | None = None
    alerts: tuple[Alert, ...] = ()


class _HistoryKeys(Struct):
    file: PathText = MonitoringSettings.history_file
    keep: Text = ""
    max_records: Count = MonitoringSettings.max_records


class _MetricsKeys(Struct):
    file: PathText = ""


class _AlertKeys(Struct):
    webhook: Text = ""
    command: Texts = ""
    on: Texts = ""
    models: Texts = "*"
    targets: Texts = []


def read_monitoring(history: Table, metrics: Table, alerts: Tables, shown: str) -> MonitoringSettings:
    """`shown` is the name of their file."""
    with located("history"):
        kept = typed(history, _HistoryKeys, strict=False)
    with located("history.keep"):
        span = _span(kept.keep.strip()) if kept.keep else MonitoringSettings.keep
    with located("metrics"):
        metrics_file = typed(metrics, _MetricsKeys).file.strip() or None
    read = []
    for number, table in enumerate(listed(alerts), 1):
        with located(f"alert {number}"):
            read.append(_alert(typed(table, _AlertKeys), f"alert {number} in {shown}"))
    return MonitoringSettings(kept.file.strip(), span, kept.max_records, metrics_file, tuple(read))


def _span(text: str) -> timedelta:
    try:
        return parse_duration(text)
    except ProjectError as error:
        raise ProjectError(error.message, hint='For example: keep = "90d"') from None


def _alert(keys: _AlertKeys, place: str) -> Alert:
    if bool(keys.webhook) == bool(keys.command):
        raise ProjectError("an alert needs either 'webhook' or 'command'", hint="Give each its own [[alerts]] table.")
    events = tuple(listed(keys.on)) if keys.on else EVENTS
    for event in set(events) - set(EVENTS):
        raise ProjectError(f"'{event}' is nothing to alert on", hint=one_of(event, EVENTS))
    name = f"the {'webhook' if keys.webhook else 'command'} of {place}"
    models, targets = _names("models", keys.models), _names("targets", keys.targets)
    alert = Alert(name, bool(keys.webhook), keys.webhook or keys.command, events, models, targets)
    if keys.webhook and "{{" not in keys.webhook:
        alert.url()
    elif isinstance(keys.command, str):
        _check_command(keys.command)
    return alert


def _names(key: str, names: Texts) -> tuple[str, ...]:
    """`"a, b"` would match nothing, and the alert would never be sent."""
    if isinstance(names, str) and "," in names:
        raise ProjectError(f"'{key}' must be a list, with each name in its own quotes", hint='For example: ["a", "b"]')
    return tuple(listed(names))


def _check_command(line: str) -> None:
    if len(line) > _LONGEST_COMMAND:
        raise ProjectError(f"the command is longer than {_LONGEST_COMMAND:,} characters", hint="Put it in a script.")
    try:
        words = _split(line)
    except ValueError:
        raise ProjectError("the command has a quote that is not closed", hint="Write it as a list.") from None
    if any(word.startswith(tuple(SMART_QUOTES)) for word in words):
        raise ProjectError("the command holds a smart quote, which does not join words", hint=STRAIGHTEN)
    if re.match(r"""\s*[^\s'"{\\]*\\\w""", line):
        raise ProjectError("the command's path would lose its backslashes", hint="Write it as a list, or use /.")


def _split(line: str) -> list[str]:
    templates = re.findall(r"\{\{.*?\}\}", line)
    words = shlex.split(re.sub(r"\{\{.*?\}\}", "\0", line))
    return [re.sub("\0", lambda _: templates.pop(0) if templates else "", word) for word in words]
