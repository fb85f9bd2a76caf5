"""How to mend a failure where no plugin says."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING

from strata_adapters.catalog.objects.vocabulary import coordinate
from strata_adapters.warehouse import Warehouse
from strata_adapters.warehouse.privileges import Lack, Privilege

if TYPE_CHECKING:
    from strata_adapters.catalog.lake import Lake


def standard_grant(warehouse: Warehouse, lack: Lack) -> str | None:
    """In standard SQL, which the engine may spell otherwise."""
    dialect = warehouse.dialect
    if lack.table:
        rights = "SELECT" if lack.privilege is Privilege.READ else "SELECT, INSERT, DELETE"
        return f"GRANT {rights} ON {dialect.relation(lack.table)} TO <user>;"
    if lack.privilege is Privilege.CREATE_SCHEMAS:
        return f"CREATE SCHEMA {dialect.quote(lack.schema)} AUTHORIZATION <user>;"
    return f"GRANT USAGE, CREATE ON SCHEMA {dialect.quote(lack.schema)} TO <user>;" if lack.schema else None


def lake_grant(lake: Lake, lack: Lack) -> str | None:
    """Only a principal can lack a role. The operator's failures are the storage's or the catalog's, and say so."""
    if lack.privilege in (Privilege.SIGN_IN, Privilege.QUERY) or not lake.door.principal:
        return None
    door, home = lake.door, lake.address.home
    role, path = ("viewer", door.directory.full_path(lack.table.parts)) if lack.table else ("owner", home)
    grant = shlex.join(["strata", "catalog", "grant", door.actor, role, coordinate(path)])
    if lack.privilege is Privilege.CREATE_SCHEMAS:
        return f"{shlex.join(['strata', 'catalog', 'create', 'schema', coordinate(home)])}  # if it is missing\n{grant}"
    return grant
