"""The models' states: worked out for everyone at once, and then cut down to what each caller may know."""

from __future__ import annotations

import threading
import time
from collections.abc import Sequence

from strata_adapters.catalog.sight import seen_by
from strata_adapters.errors import ProjectError, StrataError
from strata_adapters.execution.results import Json, ModelStatus
from strata_adapters.project.graph import Graph
from strata_adapters.server.backend import Backend, Caller
from strata_adapters.server.dashboard.overview import Sight
from strata_adapters.server.project import Loaded
from strata_adapters.server.scrubbing import without_paths

KEPT_SECONDS = 3.0


class BrokenProject(StrataError):
    """The project's files hold a mistake, which is not the caller's."""


class StatusCache:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._lock = threading.Lock()
        self._kept: tuple[Loaded, Sequence[ModelStatus]] | None = None
        self._until = 0.0

    def of(self, loaded: Loaded) -> Sequence[ModelStatus]:
        """Callers that come while it is worked out share the answer."""
        with self._lock:
            if self._kept is None or self._kept[0] is not loaded or time.monotonic() >= self._until:
                project = loaded.without_alerts
                self._kept = (loaded, project.status().models if project else ())
                self._until = time.monotonic() + KEPT_SECONDS
            return self._kept[1]

    def visible_to(self, caller: Caller) -> list[Json]:
        if caller.own_lake is None:
            caller.require("browse", "status")
        if not self._backend.shares_workspace(caller):
            return []
        try:
            loaded = self._backend.project.current()
            graph, states = loaded.graph, self.of(loaded)
        except ProjectError as error:
            raise broken_project(error, caller) from None
        sight = sight_of(caller, graph)
        return [sight.status(each) for each in states if each.name in sight.visible]


def broken_project(error: ProjectError, caller: Caller) -> BrokenProject:
    """The mistake may name anything in the project."""
    place = f" in {error.position.path}, line {error.position.line}" if error.position else ""
    told = f"{place}: {error.message}" if caller.gate.may("browse", caller.gate.workspace) else ""
    return BrokenProject(f"the project has a mistake{told}", hint="`strata status` on the server shows where.")


def may_compare(caller: Caller, graph: Graph, sight: Sight) -> bool:
    """A diff holds rows of every model and of the environment's own schemas, and may name any input."""
    above_all = caller.gate.nearest(caller.own_lake.address.home[:1] if caller.own_lake else ())
    return caller.gate.may("read", above_all) and all(name in sight.whole for name in graph.models)


def sight_of(caller: Caller, graph: Graph) -> Sight:
    seen = seen_by(caller.gate, caller.own_lake, graph)
    return Sight(seen.visible, seen.whole, without_paths)
