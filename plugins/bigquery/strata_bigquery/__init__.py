"""BigQuery for Strata. The driver is imported only when a connection is needed."""

from __future__ import annotations

from strata_adapters.dialect import Dialect
from strata_adapters.hookspecs import hookimpl
from strata_adapters.warehouse import Warehouse
from strata_adapters.warehouse.privileges import Lack
from strata_bigquery.dialect import BigQueryDialect
from strata_bigquery.grants import grant
from strata_bigquery.warehouse import BigQueryWarehouse

STRATA_API = 1


@hookimpl
def strata_dialects() -> list[Dialect]:
    return [BigQueryDialect()]


@hookimpl
def strata_warehouses() -> list[type[Warehouse]]:
    return [BigQueryWarehouse]


@hookimpl
def strata_grant(warehouse: Warehouse, lack: Lack) -> str | None:
    return grant(warehouse, lack)
