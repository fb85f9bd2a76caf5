"""Reads `strata.toml`: the project's settings, variables and targets."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, TypeVar

from msgspec import Meta, Struct

from strata_adapters.errors import ProjectError, did_you_mean
from strata_adapters.language.scanner import one_of
from strata_adapters.project.folders import FolderDefaults, read_folders
from strata_adapters.project.monitoring_settings import MonitoringSettings, read_monitoring
from strata_adapters.project.settings_file import Count, PathText, Table, Tables, Text, located, parse_toml, typed
from strata_adapters.project.templating import render_value
from strata_adapters.project.text_files import read_text, shown_path
from strata_adapters.redaction import remember_url_secrets

T = TypeVar("T")

CONFIG_FILE = "strata.toml"
PARTIAL_MODES = ("auto", "always", "never")
_SYNONYMS = {"url": "warehouse", "target": "default_target"}


class _TargetKeys(Struct):
    warehouse: PathText = ""
    threads: Count = 0
    vars: Table = {}


class _ProjectKeys(_TargetKeys):
    name: Text = ""
    dialect: Text = ""
    timezone: Text = ""
    functions: Annotated[list[Text], Meta(description='a list of names, such as ["my_udf"]')] = []
    default_target: Text = ""
    partial: Annotated[
        str, Meta(pattern=rf"\A({'|'.join(PARTIAL_MODES)})\Z", description='"auto", "always" or "never"')
    ] = "auto"
    targets: Table = {}
    folders: Table = {}
    history: Table = {}
    metrics: Table = {}
    alerts: Tables = []
    #: May hold any of the others.
    project: Table = {}


@dataclass(frozen=True)
class Target:
    """A warehouse to run against. Its variables include the project's."""

    name: str | None = None
    threads: int | None = None
    variables: Mapping[str, object] = field(default_factory=dict, repr=False)
    _warehouse: str = field(default="", repr=False)

    def url(self) -> str | None:
        """Rendered only now, so that a command that does not connect needs no credentials."""
        if not self._warehouse:
            return None
        with located(self._place("warehouse")):
            url: str = render_value(self._warehouse).strip()
            if not url:
                raise ProjectError("the warehouse is empty", hint="Check the environment variable that it reads.")
        remember_url_secrets(url)
        return url

    def rendered(self) -> Target:
        variables = {}
        for key, value in self.variables.items():
            with located(self._place(f"vars.{key}")):
                variables[key] = render_value(value)
        return replace(self, variables=variables)

    def _place(self, key: str) -> str:
        return f"{CONFIG_FILE}: {key}" + (f" of the target {self.name}" if self.name else "")


@dataclass(frozen=True)
class Config:
    """The settings. `targets` are as written; `target()` renders the one that is used."""

    #: Whose the receipts are.
    name: str = ""
    is_named: bool = False
    dialect: str = "duckdb"
    dialect_is_set: bool = False
    timezone: str = "UTC"
    functions: frozenset[str] = frozenset()
    default_target: str | None = None
    partial: str = "auto"
    monitoring: MonitoringSettings = field(default_factory=MonitoringSettings)
    targets: Mapping[str, Target] = field(default_factory=dict)
    folders: Mapping[PurePosixPath, FolderDefaults] = field(default_factory=dict)
    #: What the project sets for all its targets.
    _shared: Target = field(default_factory=Target)

    def target(self, name: str | None = None, *, needs_warehouse: bool = True) -> Target:
        """The named target, else the default, else the only one, else what the project itself sets."""
        name = self.default_target if name is None else name
        if name is None and (needs_warehouse or len(self.targets) == 1):
            if len(self.targets) > 1:
                hint = f"Choose one of {', '.join(self.targets)} with --target, or set default_target."
                raise ProjectError(f"{CONFIG_FILE} has several targets and no default", hint=hint)
            name = next(iter(self.targets), None)
        if name is None:
            return self._shared.rendered()
        return self.targets[_known_target(name, self.targets)].rendered()


def load_config(folder: Path) -> Config:
    """The settings of the project in this folder; the defaults if it has no `strata.toml`."""
    path = folder / CONFIG_FILE
    if not os.path.lexists(path):
        return Config(folder.resolve().name)
    shown = shown_path(path)
    document = parse_toml(read_text(path, shown), shown)
    with located(shown):
        section = document.pop("project") if isinstance(document.get("project"), dict) else {}
        keys = _keys(_ProjectKeys, document, section)
        if keys.project:
            raise ProjectError("[project] holds another 'project'", hint="Put its keys right under [project].")
        shared = Target(None, keys.threads or None, keys.vars, keys.warehouse.strip())
        targets = {name: _target(name, table, shared) for name, table in keys.targets.items()}
        return Config(
            name=keys.name.strip() or folder.resolve().name,
            is_named=bool(keys.name),
            dialect=keys.dialect.strip().lower() or Config.dialect,
            dialect_is_set=bool(keys.dialect),
            timezone=_timezone(keys.timezone.strip()) if keys.timezone else Config.timezone,
            functions=frozenset(name.strip().lower() for name in keys.functions),
            default_target=_known_target(keys.default_target.strip(), targets) if keys.default_target else None,
            partial=keys.partial,
            monitoring=read_monitoring(keys.history, keys.metrics, keys.alerts, shown),
            targets=targets,
            folders=read_folders(keys.folders, folder),
            _shared=shared,
        )


def _keys(shape: type[T], *tables: Mapping[str, Any]) -> T:
    """Tables that together set each key once, under any of its names."""
    found = {}
    for written, value in (item for table in tables for item in table.items()):
        if written == "target" and isinstance(value, dict):
            raise ProjectError("unknown table 'target'", hint="Did you mean 'targets'?")
        if (key := _SYNONYMS.get(written, written)) in found:
            raise ProjectError(f"'{key}' is set twice", hint="Keep one.")
        if shape is _TargetKeys and key in set(_ProjectKeys.__struct_fields__) - set(_TargetKeys.__struct_fields__):
            hint = "It is a setting of the project: move it above the first [table]."
            raise ProjectError(f"unknown key '{written}'", hint=hint)
        found[key] = value
    return typed(found, shape, strict=False)


def _target(name: str, table: object, shared: Target) -> Target:
    with located(f"targets.{name}"):
        if not isinstance(table, dict):
            raise ProjectError("a target must be a table", hint="For example: [targets.dev]")
        own = _keys(_TargetKeys, table)
    variables = {**shared.variables, **own.vars}
    return Target(name, own.threads or shared.threads, variables, own.warehouse.strip() or shared._warehouse)


def _timezone(name: str) -> str:
    from zoneinfo import ZoneInfo, available_timezones

    example = 'Write an IANA name, such as "UTC" or "Europe/Paris".'
    if name == "localtime":
        raise ProjectError("timezone: the time zone cannot depend on the machine", hint=example)
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError, RecursionError, TypeError):
        hint = did_you_mean(name[:80], available_timezones()) or example
        raise ProjectError(f"timezone: unknown time zone '{name[:80]}'", hint=hint) from None
    return name


def _known_target(name: str, targets: Collection[str]) -> str:
    if name not in targets:
        hint = one_of(name, targets) if targets else f"Add [targets.{name}] to {CONFIG_FILE}."
        raise ProjectError(f"there is no target named '{name}'", hint=hint)
    return name
