"""Snowflake for Strata. The driver is imported only when a connection is needed."""

from __future__ import annotations

from strata_adapters.dialect import Dialect
from strata_adapters.hookspecs import hookimpl
from strata_adapters.warehouse import Warehouse
from strata_adapters.warehouse.privileges import Lack
from strata_snowflake.dialect import SnowflakeDialect
from strata_snowflake.grants import grant
from strata_snowflake.warehouse import SnowflakeWarehouse

STRATA_API = 1


@hookimpl
def strata_dialects() -> list[Dialect]:
    return [SnowflakeDialect()]


@hookimpl
def strata_warehouses() -> list[type[Warehouse]]:
    return [SnowflakeWarehouse]


@hookimpl
def strata_grant(warehouse: Warehouse, lack: Lack) -> str | None:
    return grant(warehouse, lack)
