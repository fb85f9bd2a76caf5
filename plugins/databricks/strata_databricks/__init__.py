"""Databricks and Apache Spark for Strata. A driver is imported only when a connection is needed."""

from __future__ import annotations

from strata_adapters.dialect import Dialect
from strata_adapters.hookspecs import hookimpl
from strata_adapters.warehouse import Warehouse
from strata_adapters.warehouse.privileges import Lack
from strata_databricks.databricks.dialect import DatabricksDialect
from strata_databricks.databricks.grants import grant
from strata_databricks.databricks.warehouse import DatabricksWarehouse
from strata_databricks.spark.dialect import SparkDialect
from strata_databricks.spark.warehouse import SparkWarehouse

STRATA_API = 1


@hookimpl
def strata_dialects() -> list[Dialect]:
    return [DatabricksDialect(), SparkDialect()]


@hookimpl
def strata_warehouses() -> list[type[Warehouse]]:
    return [DatabricksWarehouse, SparkWarehouse]


@hookimpl
def strata_grant(warehouse: Warehouse, lack: Lack) -> str | None:
    """Spark has no grants of its own."""
    return grant(warehouse, lack) if isinstance(warehouse, DatabricksWarehouse) else None
