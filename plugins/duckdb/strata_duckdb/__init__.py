"""DuckDB for Strata. The driver is imported only when a connection is needed."""

from __future__ import annotations

from strata_adapters.dialect import Dialect
from strata_adapters.hookspecs import hookimpl
from strata_adapters.warehouse import Warehouse
from strata_adapters.warehouse.privileges import Lack
from strata_duckdb.dialect import DuckDBDialect
from strata_duckdb.warehouse import DuckDBWarehouse

STRATA_API = 1


@hookimpl
def strata_dialects() -> list[Dialect]:
    return [DuckDBDialect()]


@hookimpl
def strata_warehouses() -> list[type[Warehouse]]:
    return [DuckDBWarehouse]


@hookimpl
def strata_grant(warehouse: Warehouse, lack: Lack) -> str | None:
    """DuckDB has no grants: whoever can write to the file can do everything."""
    return None
