"""Keeps a table's seal current from the rows that are written, so that nobody else's edit can get into it."""

from __future__ import annotations

from collections.abc import Callable

from strata_adapters.tables import Relation
from strata_adapters.warehouse import Warehouse


def resealed(
    warehouse: Warehouse, table: Relation, seal: str | None, where: str, write: Callable[[], object]
) -> str | None:
    """Call `write`, which replaces rows for which `where` is true, and give the new seal if there was an old one."""
    went = warehouse.seals([table], where).get(table) if seal else None
    write()
    came = None if went is None else warehouse.seals([table], where).get(table)
    return None if seal is None or went is None or came is None else str(int(seal) - went + came)
