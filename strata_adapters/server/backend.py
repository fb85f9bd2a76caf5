"""The connections that a process of the server keeps, and each caller's view of them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from strata_adapters.catalog.access.gate import Gate, Permission
from strata_adapters.catalog.access.managing import Access
from strata_adapters.catalog.access.opening import Keys, open_keys, scope_for
from strata_adapters.catalog.index.scope import Scope
from strata_adapters.catalog.lake import Lake
from strata_adapters.catalog.objects.address import index_from_environment
from strata_adapters.catalog.objects.vocabulary import DEFAULT_WORKSPACE
from strata_adapters.commands.connection import open_lake
from strata_adapters.errors import ProjectError
from strata_adapters.server.project import Choice, WatchedProject


class NoCatalog(ProjectError):
    """The route is for a lake, and the warehouse is none."""


@dataclass(frozen=True)
class Caller:
    """The principal of one request."""

    token: str = field(repr=False)
    access: Access
    own_lake: Lake | None

    @property
    def gate(self) -> Gate:
        return self.access.gate

    @property
    def lake(self) -> Lake:
        if self.own_lake is None:
            raise NoCatalog("this warehouse has no catalog of Strata's", hint="Objects and imports need a lake.")
        return self.own_lake

    def require(self, permission: Permission, action: str) -> None:
        """On the whole workspace."""
        with self.gate.request(action, None, writes=False):
            self.gate.require(permission, self.gate.workspace)


class Backend:
    def __init__(self, project: WatchedProject, keeper: Lake | Keys) -> None:
        self.project = project
        self._keeper = keeper
        #: The server's own, for its start and for recording refusals. No request is served with it.
        self.own_access = keeper.access if isinstance(keeper, Lake) else keeper.access(None)

    def scope_of(self, token: str) -> Scope:
        workspace = self._keeper.address.workspace if isinstance(self._keeper, Lake) else DEFAULT_WORKSPACE
        return scope_for(self.own_access.gate.scope.database, workspace, token)

    def caller(self, token: str) -> Caller:
        if isinstance(self._keeper, Keys):
            return Caller(token, self._keeper.access(token), None)
        lake = self._keeper.acting_as(token)
        return Caller(token, lake.access, lake)

    def shares_workspace(self, caller: Caller) -> bool:
        """Whether the caller is in the workspace where the project's models are."""
        return caller.gate.scope.workspace == self.own_access.gate.scope.workspace


@contextmanager
def open_backend(choice: Choice) -> Iterator[Backend]:
    project = WatchedProject(choice)
    url, folder = project.first.address
    if project.first.configured.is_lake:
        with open_lake(url, folder=folder, timezone=project.first.timezone, frugal=True) as lake:
            yield Backend(project, lake)
        return
    if project.first.project is None:
        raise ProjectError("there is no project here, and the warehouse is no lake", hint="Name a project, or a lake.")
    with open_keys(index_from_environment(), project.first.configured.folder) as keys:
        yield Backend(project, keys)
