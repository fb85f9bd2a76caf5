"""The served project, read again when its files change."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from strata_adapters.api import load_project_or_warehouse, project_files
from strata_adapters.changes.file_listing import list_files
from strata_adapters.commands.configured import AnyProject, ConfiguredWarehouse
from strata_adapters.errors import ProjectError, StrataError
from strata_adapters.project.config import CONFIG_FILE
from strata_adapters.project.discovery import Declarations
from strata_adapters.project.graph import Graph
from strata_adapters.provenance import Labels, combine

# A file's clock is coarser than the process's.
_CLOCK_MARGIN_NS = 10**9


@dataclass(frozen=True)
class Choice:
    """What the command line names."""

    path: str | None
    warehouse: str | None = None
    target: str | None = None
    variables: Mapping[str, object] = field(default_factory=dict)
    #: Set for a dbt project.
    dbt_flags: Sequence[str] | None = None

    def load(self) -> ConfiguredWarehouse:
        if self.dbt_flags is not None:
            from strata_adapters.dbt.serving import ServedDbtProject

            return ServedDbtProject(Path(self.path or "."), self.dbt_flags)
        if self.path and Path(self.path).is_dir() and not project_files(Path(self.path)):
            return ConfiguredWarehouse(Path(self.path), self.warehouse, self.target, self.variables)
        return load_project_or_warehouse(self.path, self.warehouse, self.target, self.variables)


class Loaded:
    """A project as it was read once, or a folder that holds none."""

    def __init__(self, configured: ConfiguredWarehouse) -> None:
        self.configured = configured
        self.project = configured if isinstance(configured, AnyProject) else None
        self.declarations = configured._declared() or Declarations({}, {}, {})
        self.address = configured._address()
        self.timezone, self.dialect = configured._config.timezone, configured._config.dialect

    @cached_property
    def without_alerts(self) -> AnyProject | None:
        """For requests, which must not wait for a delivery. The next check in the background finds the same change."""
        if self.project is None:
            return None
        quiet, config = copy(self.project), self.project._config
        quiet._config = replace(config, monitoring=replace(config.monitoring, alerts=()))
        return quiet

    @cached_property
    def graph(self) -> Graph:
        return self.project.graph() if self.project else Graph(self.configured.folder, {}, {}, {})

    @cached_property
    def labels(self) -> dict[str, Labels]:
        """By lower-cased name, as the project declares them. For a warehouse that keeps none of its own."""
        found = {name: source.labels for name, source in self.declarations.sources.items()}
        for model in self.graph.models.values():
            inherited = combine([found.get(name.lower(), Labels()) for name in model.reads])
            found[model.name.lower()] = model.declared.labels.over(inherited)
        return found

    def input_stamps(self) -> object:
        """Differs after a change to a local file that a model reads or imports. Buckets are too slow to list."""
        graph = self.graph
        stamps: list[object] = [_stamps(path for m in graph.models.values() if m.code for path in m.code.files)]
        for source in graph.sources.values():
            if source.patterns and not any("://" in pattern for pattern in source.patterns):
                with suppress(StrataError):
                    stamps.append(list_files(source, graph.folder))
        return stamps


class WatchedProject:
    def __init__(self, choice: Choice) -> None:
        self._choice = choice
        self._lock = threading.Lock()
        before = time.time_ns() - _CLOCK_MARGIN_NS
        self.first = self._loaded = Loaded(choice.load())
        stamps = _stamps(self._files())
        self._stamps = stamps if all(changed < before for changed, _ in stamps.values()) else None

    def current(self) -> Loaded:
        """Raises ProjectError for as long as the files hold a mistake."""
        with self._lock:
            # Taken before reading, so that an edit meanwhile is seen the next time.
            stamps = _stamps(self._files())
            if stamps != self._stamps:
                loaded = Loaded(self._choice.load())
                if (loaded.address, loaded.timezone) != (self.first.address, self.first.timezone):
                    raise ProjectError("the project's warehouse or time zone has changed", hint="Restart the server.")
                self._loaded, self._stamps = loaded, stamps
            return self._loaded

    def _files(self) -> list[Path]:
        folder, project = self._loaded.configured.folder, self._loaded.project
        if project:
            return [folder / CONFIG_FILE, *project._files()]
        return [folder / CONFIG_FILE, *(project_files(folder) if self._choice.path else folder.glob("?*.strata"))]


def _stamps(files: Iterable[Path]) -> dict[Path, tuple[int, int]]:
    stamps = {}
    for file in files:
        with suppress(OSError):
            status = file.stat()
            stamps[file] = (status.st_ctime_ns, status.st_size)
    return stamps
