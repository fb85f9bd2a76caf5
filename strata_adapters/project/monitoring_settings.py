"""The tables `[history]`, `[metrics]` and `[[alerts]]` of `strata.toml`."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import timedelta
from fnmatch import fnmatchcase

from strata_adapters.errors import ProjectError
from strata_adapters.language.freshness import parse_duration
from strata_adapters.language.scanner import SMART_QUOTES, STRAIGHTEN, one_of
from strata_adapters.project.settings_file import Setting, by_key
from strata_adapters.receipts import digest
from strata_adapters.redaction import remember_secret, remember_url_secrets

MONITORING_KEYS = ("history", "metrics", "alerts")
EVENTS = ("stale", "late", "failed", "recovered")
_LONGEST_COMMAND = 10_000


@dataclass(frozen=True)
class Alert:
    """Where to send which changes. `destination` is rendered only to send, since it may need a secret."""

    is_webhook: bool
    destination: Setting = field(repr=False)
    events: tuple[str, ...] = EVENTS
    models: tuple[str, ...] = ("*",)
    targets: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        """Tells it from other alerts, and gives away nothing."""
        return digest([self.destination.value, self.events, self.models])

    @property
    def name(self) -> str:
        position = self.destination.position()
        return f"the {'webhook' if self.is_webhook else 'command'} at {position.path}:{position.line}"

    def covers(self, model: str) -> bool:
        return any(fnmatchcase(model.lower(), pattern.lower()) for pattern in self.models)

    def url(self) -> str:
        url = str(self.destination.rendered()).strip()
        remember_secret(url)  # whoever has a Slack webhook's URL can post to it
        remember_url_secrets(url)
        if not re.match(r"https?://[^/\s]\S*$", url, re.IGNORECASE):
            raise self.destination.wrong("an http or https URL", 'webhook = "https://hooks.example.com/…"')
        return url

    def command(self) -> list[str]:
        """No shell is involved. A line is split into words first, so that a variable's value stays one word."""
        value = self.destination.value
        words = _split(value) if isinstance(value, str) else value
        rendered = replace(self.destination, value=words).rendered()
        assert isinstance(rendered, list)
        return list(map(str, rendered))


@dataclass(frozen=True)
class MonitoringSettings:
    history_file: str = ".strata/history.sqlite"
    keep: timedelta = timedelta(days=90)
    max_records: int = 2000
    metrics_file: str | None = None
    alerts: tuple[Alert, ...] = ()


def read_monitoring(settings: Mapping[str, Setting]) -> MonitoringSettings:
    history = _table(settings, "history", "file", "keep", "max_records")
    metrics, default = _table(settings, "metrics", "file"), MonitoringSettings()
    return MonitoringSettings(
        history["file"].typed_path("history.sqlite") if "file" in history else default.history_file,
        _span(history["keep"]) if "keep" in history else default.keep,
        history["max_records"].count("max_records = 2000") if "max_records" in history else default.max_records,
        metrics["file"].typed_path("strata.prom") if "file" in metrics else None,
        tuple(map(_alert, settings["alerts"].tables())) if "alerts" in settings else (),
    )


def _table(settings: Mapping[str, Setting], name: str, *keys: str) -> dict[str, Setting]:
    return by_key(settings[name].table(f"[{name}]").values(), keys) if name in settings else {}


def _span(setting: Setting) -> timedelta:
    try:
        return parse_duration(setting.text("90d"))
    except ProjectError as error:
        raise setting.error(error.message, 'For example: keep = "90d"') from None


def _alert(table: Setting) -> Alert:
    keys = by_key(table.table("[[alerts]]").values(), ("webhook", "command", "on", "models", "targets"))
    if ("webhook" in keys) == ("command" in keys):
        raise table.error("an alert needs either 'webhook' or 'command'", "Give each its own [[alerts]] table.")
    events = keys["on"].texts('on = ["failed", "recovered"]') if "on" in keys else EVENTS
    for event in set(events) - set(EVENTS):
        raise keys["on"].error(f"'{event}' is nothing to alert on", one_of(event, EVENTS))
    models = _names(keys["models"], 'models = ["daily_*", "orders"]') if "models" in keys else Alert.models
    targets = _names(keys["targets"], 'targets = ["prod", "dev"]') if "targets" in keys else ()
    alert = Alert("webhook" in keys, keys.get("webhook") or keys["command"], events, models, targets)
    if not alert.is_webhook:
        _check_command(alert.destination)
    elif "{{" not in alert.destination.text("https://hooks.example.com/…"):
        alert.url()
    return alert


def _names(setting: Setting, example: str) -> tuple[str, ...]:
    """`"a, b"` would match nothing, and the alert would never be sent."""
    if isinstance(setting.value, str) and "," in setting.value:
        raise setting.wrong("a list, with each name in its own quotes", example)
    return setting.texts(example)


def _check_command(command: Setting) -> None:
    line = command.texts('command = ["notify", "--urgent"]')[0]
    if not isinstance(command.value, str):
        return
    if len(line) > _LONGEST_COMMAND:
        raise command.error(f"the command is longer than {_LONGEST_COMMAND:,} characters", "Put it in a script.")
    try:
        words = _split(line)
    except ValueError:
        raise command.error("the command has a quote that is not closed", "Write it as a list.") from None
    if any(word.startswith(tuple(SMART_QUOTES)) for word in words):
        raise command.error("the command holds a smart quote, which does not join words", STRAIGHTEN)
    if re.match(r"""\s*[^\s'"{\\]*\\\w""", line):
        raise command.error("the command's path would lose its backslashes", "Write the command as a list, or use /.")


def _split(line: str) -> list[str]:
    templates = re.findall(r"\{\{.*?\}\}", line)
    words = shlex.split(re.sub(r"\{\{.*?\}\}", "\0", line))
    return [re.sub("\0", lambda _: templates.pop(0) if templates else "", word) for word in words]
