"""The hooks that a plugin implements. A plugin is a module named by an entry point in the group `strata`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from strata_adapters.dialect import Dialect
    from strata_adapters.store import TableStore
    from strata_adapters.warehouse import Warehouse
    from strata_adapters.warehouse.privileges import Lack

#: A plugin module states the version it was written for as `STRATA_API`. Additions do not raise it.
API_VERSION = 1

hookspec = pluggy.HookspecMarker("strata")
hookimpl = pluggy.HookimplMarker("strata")


@hookspec
def strata_dialects() -> Sequence[Dialect]:  # type: ignore[empty-body]
    """The dialects that this plugin brings. They must work with no driver installed."""


@hookspec
def strata_warehouses() -> Sequence[type[Warehouse]]:  # type: ignore[empty-body]
    """The warehouse classes that this plugin brings. Each is chosen by one of its URL `schemes`."""


@hookspec
def strata_stores() -> Sequence[type[TableStore]]:  # type: ignore[empty-body]
    """Stores of open tables, chosen by URL scheme too. Strata puts its catalog before each, to make a warehouse."""


@hookspec(firstresult=True)
def strata_grant(warehouse: Warehouse, lack: Lack) -> str | None:
    """For `check-connection`: what an administrator runs to mend a failure on one of this plugin's warehouses."""
