"""Amazon Redshift for Strata."""

from __future__ import annotations

from strata_adapters import Dialect, Warehouse, hookimpl
from strata_adapters.warehouse.privileges import Lack
from strata_redshift.dialect import DIALECT
from strata_redshift.grants import grant
from strata_redshift.warehouse import RedshiftWarehouse

STRATA_API = 1


@hookimpl
def strata_dialects() -> list[Dialect]:
    return [DIALECT]


@hookimpl
def strata_warehouses() -> list[type[Warehouse]]:
    return [RedshiftWarehouse]


@hookimpl
def strata_grant(warehouse: Warehouse, lack: Lack) -> str | None:
    return grant(warehouse, lack)
