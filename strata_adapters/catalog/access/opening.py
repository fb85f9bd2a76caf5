"""Opens the Index, and finds the workspace that a URL or a token means."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from strata_adapters.catalog.access.gate import Gate, operator_name
from strata_adapters.catalog.access.managing import Access
from strata_adapters.catalog.index.database import Database
from strata_adapters.catalog.index.entries import Entries
from strata_adapters.catalog.index.principals import workspace_of
from strata_adapters.catalog.index.scope import Scope, workspace_id
from strata_adapters.catalog.objects.vocabulary import DEFAULT_WORKSPACE

DEFAULT_INDEX = ".strata/index.sqlite"


def scope_for(database: Database, workspace: str | None, token: str | None) -> Scope:
    """A token is for one workspace. If the URL names another, the token is simply not found there."""
    if token is not None and not workspace and (own := workspace_of(token)):
        return Scope(database, own)
    scope = Scope(database, workspace_id(workspace or DEFAULT_WORKSPACE))
    if token is None and scope.workspace == workspace_id(DEFAULT_WORKSPACE):
        Entries(scope).ensure_workspace(DEFAULT_WORKSPACE, operator_name())
    return scope


class Keys:
    """The principals of a warehouse that is no lake. They matter only to `strata serve`."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def access(self, token: str | None) -> Access:
        return Access(Gate(scope_for(self._database, DEFAULT_WORKSPACE, token), token))


@contextmanager
def open_keys(index: str | None, folder: Path) -> Iterator[Keys]:
    with closing(Database(index or DEFAULT_INDEX, folder, create=True)) as database:
        yield Keys(database)
