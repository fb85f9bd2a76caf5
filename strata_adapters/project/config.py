"""Reads `strata.toml`: the project's settings, variables and targets."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from strata_adapters.errors import Position, ProjectError, did_you_mean
from strata_adapters.language.scanner import one_of
from strata_adapters.project.monitoring_settings import MONITORING_KEYS, MonitoringSettings, read_monitoring
from strata_adapters.project.settings_file import Setting, by_key, parse_settings
from strata_adapters.redaction import remember_url_secrets

CONFIG_FILE = "strata.toml"

_TARGET_KEYS = ("warehouse", "url", "threads", "vars")
_PROJECT_KEYS: tuple[str, ...] = (
    "name",
    "dialect",
    "timezone",
    "functions",
    "default_target",
    "target",
    "targets",
    *_TARGET_KEYS,
)
_PROJECT_KEYS += MONITORING_KEYS
_SYNONYMS = {"url": "warehouse", "target": "default_target"}


@dataclass(frozen=True)
class Target:
    """A warehouse to run against. Its variables are rendered and include the project's."""

    name: str | None = None
    threads: int | None = None
    variables: Mapping[str, object] = field(default_factory=dict, repr=False)
    _warehouse: Setting | None = field(default=None, repr=False)

    def url(self) -> str | None:
        """Rendered only now, so that a command that does not connect needs no credentials."""
        if self._warehouse is None:
            return None
        url = str(self._warehouse.rendered()).strip()
        if not url:
            raise self._warehouse.error("the warehouse is empty", "Check the environment variable that it reads.")
        remember_url_secrets(url)
        return url


@dataclass(frozen=True)
class _Connection:
    """The keys that a target, or the project for all its targets, sets."""

    warehouse: Setting | None = None
    threads: int | None = None
    variables: Mapping[str, Setting] = field(default_factory=dict)

    def under(self, own: _Connection) -> _Connection:
        variables = {**self.variables, **own.variables}
        return _Connection(own.warehouse or self.warehouse, own.threads or self.threads, variables)

    def as_written(self, name: str | None) -> Target:
        return Target(name, self.threads, {key: each.value for key, each in self.variables.items()}, self.warehouse)

    def rendered(self, name: str | None) -> Target:
        variables = {key: each.rendered() for key, each in self.variables.items()}
        return Target(name, self.threads, variables, self.warehouse)


@dataclass(frozen=True)
class Config:
    """The settings. `variables` and `targets` are as written; `target()` renders the one that is used."""

    #: Whose the receipts are. `is_named` says that the file gives it, and that it is not just the folder's.
    name: str = ""
    is_named: bool = False
    dialect: str = "duckdb"
    timezone: str = "UTC"
    functions: frozenset[str] = frozenset()
    default_target: str | None = None
    #: Where `dialect` is set, for whoever finds that no such dialect exists.
    dialect_position: Position | None = None
    monitoring: MonitoringSettings = field(default_factory=MonitoringSettings)
    _shared: _Connection = field(default_factory=_Connection, repr=False)
    _targets: Mapping[str, _Connection] = field(default_factory=dict, repr=False)

    @property
    def variables(self) -> Mapping[str, object]:
        return self._shared.as_written(None).variables

    @property
    def targets(self) -> Mapping[str, Target]:
        return {name: connection.as_written(name) for name, connection in self._targets.items()}

    def target(self, name: str | None = None, *, needs_warehouse: bool = True) -> Target:
        """The named target, else the default, else the only one, else what the project itself sets."""
        name = self.default_target if name is None else name
        if name is None and (needs_warehouse or len(self._targets) == 1):
            if len(self._targets) > 1:
                hint = f"Choose one of {', '.join(self._targets)} with --target, or set default_target."
                raise ProjectError(f"{CONFIG_FILE} has several targets and no default", hint=hint)
            name = next(iter(self._targets), None)
        if name is None:
            return self._shared.rendered(None)
        if name not in self._targets:
            raise ProjectError(f"there is no target named '{name}'", hint=_target_hint(name, self._targets))
        return self._targets[name].rendered(name)


def load_config(folder: Path) -> Config:
    """The settings of the project in this folder; the defaults if it has no `strata.toml`."""
    path = folder / CONFIG_FILE
    if not os.path.lexists(path):
        return Config(folder.resolve().name)
    settings = _project_settings(parse_settings(path))
    shared = _connection(settings)
    tables = settings["targets"].table("[targets.dev]") if "targets" in settings else {}
    targets = {name: shared.under(_target(table)) for name, table in tables.items()}
    dialect = settings.get("dialect")
    return Config(
        name=settings["name"].text("analytics") if "name" in settings else folder.resolve().name,
        is_named="name" in settings,
        dialect=dialect.text("duckdb").lower() if dialect else Config.dialect,
        timezone=_timezone(settings["timezone"]) if "timezone" in settings else Config.timezone,
        functions=_functions(settings["functions"]) if "functions" in settings else frozenset(),
        default_target=_default_target(settings["default_target"], targets) if "default_target" in settings else None,
        dialect_position=dialect.position() if dialect else None,
        monitoring=read_monitoring(settings),
        _shared=shared,
        _targets=targets,
    )


def _project_settings(document: Setting) -> dict[str, Setting]:
    top = document.table("")
    section = top.pop("project").table("[project]") if "project" in top else {}
    # Known at the top only so that a misspelling of it gets the suggestion.
    known = _PROJECT_KEYS if section else (*_PROJECT_KEYS, "project")
    return _by_key([*top.values(), *section.values()], known)


def _by_key(settings: Collection[Setting], known: Collection[str]) -> dict[str, Setting]:
    for setting in settings:
        written = setting.keys[-1]
        if written in _PROJECT_KEYS and written not in known:
            hint = "It is a setting of the project: move it above the first [table]."
            raise setting.error(f"unknown key '{written}'", hint)
        if written == "target" and isinstance(setting.value, dict):
            raise setting.error("unknown table 'target'", "Did you mean 'targets'?")
    return by_key(settings, known, _SYNONYMS)


def _target(table: Setting) -> _Connection:
    return _connection(_by_key(table.table("[targets.dev]").values(), _TARGET_KEYS))


def _connection(settings: Mapping[str, Setting]) -> _Connection:
    warehouse = settings.get("warehouse")
    if warehouse:
        warehouse.typed_path("warehouse.duckdb")
    threads = settings["threads"].count("threads = 4") if "threads" in settings else None
    return _Connection(warehouse, threads, settings["vars"].table("[vars]") if "vars" in settings else {})


def _timezone(setting: Setting) -> str:
    from zoneinfo import ZoneInfo, available_timezones

    name = setting.text("Europe/Paris")
    example = 'Write an IANA name, such as "UTC" or "Europe/Paris".'
    if name == "localtime":
        raise setting.error("the time zone cannot depend on the machine", example)
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError, RecursionError, TypeError):
        raise setting.error(
            f"unknown time zone '{name[:80]}'", did_you_mean(name[:80], available_timezones()) or example
        ) from None
    return name


def _functions(setting: Setting) -> frozenset[str]:
    names = setting.value
    if not isinstance(names, list) or not all(isinstance(name, str) and name.strip() for name in names):
        raise setting.wrong("a list of names", 'functions = ["my_udf"]')
    return frozenset(name.strip().lower() for name in names)


def _default_target(setting: Setting, targets: Collection[str]) -> str:
    name = setting.text("dev")
    if name not in targets:
        raise setting.error(f"there is no target named '{name}'", _target_hint(name, targets))
    return name


def _target_hint(name: str, targets: Collection[str]) -> str:
    return one_of(name, targets) if targets else f"Add [targets.{name}] to {CONFIG_FILE}."
