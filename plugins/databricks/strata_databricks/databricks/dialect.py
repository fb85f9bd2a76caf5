"""Databricks SQL, and the layout of a Delta table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar

from strata_adapters.keys import bare_column, key_column, key_columns
from strata_adapters.partitioning import Layout, PartitionKey
from strata_adapters.tables import Column, Kind
from strata_databricks.dialect import SparkSQL

# Not strings: an empty one comes back as NULL. https://github.com/delta-io/delta/pull/7091
_PARTITION_KINDS = (Kind.DATE, Kind.INTEGER, Kind.BOOL)
# https://docs.databricks.com/delta/clustering
_UNCLUSTERED_KINDS = (Kind.BOOL, Kind.JSON, Kind.OTHER)
_MOST_CLUSTERING_COLUMNS = 4
_COLUMNS_WITH_STATISTICS = 32


class DatabricksDialect(SparkSQL):
    name = "databricks"
    table_format = "DELTA"
    # Without it, a column's name cannot hold a space, a comma or a bracket.
    # https://docs.databricks.com/aws/en/tables/features/column-mapping.md
    table_properties: ClassVar[Mapping[str, str]] = {"delta.columnMapping.mode": "name"}

    def layout(self, keys: Sequence[PartitionKey]) -> Layout:
        """A table is partitioned or clustered, never both. https://docs.databricks.com/aws/en/tables/partitions"""
        columns = self._columns(keys)
        if obstacle := _obstacle_to_partitions(keys, columns):
            return self.clustered(keys, obstacle)
        return Layout(f"PARTITIONED BY ({self._listed(columns)})", "each partition is a Delta partition")

    def clustered(self, keys: Sequence[PartitionKey], obstacle: str) -> Layout:
        columns = self._columns(keys)
        usable = [column for column in columns if _can_cluster(column, keys[0].columns)][:_MOST_CLUSTERING_COLUMNS]
        why = f"{obstacle}, so the table is {'clustered' if usable else 'not partitioned'}"
        if left_out := [column.name for column in columns if column not in usable]:
            why += (
                f"; {', '.join(left_out)} left out, since clustering takes {_MOST_CLUSTERING_COLUMNS} columns at most,"
                f" of numbers, text or times, among the table's first {_COLUMNS_WITH_STATISTICS}"
            )
        return Layout(f"CLUSTER BY ({self._listed(usable)})" if usable else "", why)

    def _columns(self, keys: Sequence[PartitionKey]) -> list[Column]:
        return list(dict.fromkeys(key_column(key, name, self) for key in keys for name in key_columns(key.expression)))

    def _listed(self, columns: Sequence[Column]) -> str:
        return ", ".join(self.quote(column.name) for column in columns)


def _obstacle_to_partitions(keys: Sequence[PartitionKey], columns: Sequence[Column]) -> str | None:
    for key in keys:
        if not bare_column(key.expression):
            return f"Delta partitions by columns, and {key.expression} is an expression"
        if key.type.kind is Kind.STRING:
            return f"a Delta partition would turn an empty {key.expression} into NULL"
        if key.type.kind not in _PARTITION_KINDS:
            return f"{key.expression} is {key.type}, which could give a partition for each row"
    return "Delta needs a column that is not a partition column" if len(columns) == len(keys[0].columns) else None


def _can_cluster(column: Column, table: Sequence[Column]) -> bool:
    """Only the first columns have statistics, and each field of a struct counts as one."""
    before = table[: table.index(column)] if column in table else ()
    position = sum(1 + each.type.native.count(":") for each in before)
    return column.type.kind not in _UNCLUSTERED_KINDS and position < _COLUMNS_WITH_STATISTICS
