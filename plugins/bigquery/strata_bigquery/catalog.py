"""Reads BigQuery's table resources: https://docs.cloud.google.com/bigquery/docs/reference/rest/v2/tables"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from strata_adapters.tables import Column, Kind, TableInfo, find_column
from strata_bigquery.dialect import COLLATED, BigQueryDialect
from strata_bigquery.layout import Spec
from strata_bigquery.service import Resource

_DIALECT = BigQueryDialect()
_SPELLINGS = {"INTEGER": "INT64", "FLOAT": "FLOAT64", "BOOLEAN": "BOOL", "RECORD": "STRUCT"}


@dataclass(frozen=True)
class BigQueryTable(TableInfo):
    """`spec` is None for all but ordinary tables."""

    spec: Spec | None = None
    #: For how many milliseconds its partitions are kept, if not for good.
    expiry: str | None = None


def columns_of(fields: Sequence[Resource]) -> tuple[Column, ...]:
    return tuple(Column(field["name"], _DIALECT.parse_type(_native(field))) for field in fields)


def table_of(resource: Resource, trust_metadata: bool) -> BigQueryTable:
    columns = columns_of(resource.get("schema", {}).get("fields", ()))
    is_ordinary = resource.get("type") == "TABLE" and "biglakeConfiguration" not in resource
    return BigQueryTable(
        columns,
        is_view="VIEW" in resource.get("type", ""),
        identity=resource.get("creationTime"),
        marker=_marker(resource) if is_ordinary and trust_metadata else None,
        spec=_spec(resource, columns) if is_ordinary else None,
        expiry=resource.get("timePartitioning", {}).get("expirationMs"),
    )


def guards_columns(fields: Sequence[Resource]) -> bool:
    """Whether a policy tag or a data policy masks or withholds one of them."""
    return any(
        field.get("policyTags", {}).get("names")
        or field.get("dataPolicies")
        or field.get("dataPolicyList")
        or guards_columns(field.get("fields", ()))
        for field in fields
    )


def _marker(resource: Resource) -> str | None:
    """None where rows can come or go unrecorded: by streaming, by change capture on a primary key, or by expiry."""
    parts = [resource.get(name) for name in ("creationTime", "lastModifiedTime", "numRows", "numBytes")]
    unrecorded = (
        "streamingBuffer" in resource
        or "primaryKey" in resource.get("tableConstraints", {})
        or "expirationMs" in resource.get("timePartitioning", {})
    )
    return None if unrecorded or None in parts else "/".join(map(str, parts))


def _spec(resource: Resource, columns: Sequence[Column]) -> Spec:
    clustering = tuple(resource.get("clustering", {}).get("fields", ()))
    if ranges := resource.get("rangePartitioning"):
        grain = ", ".join(str(ranges["range"][name]) for name in ("start", "end", "interval"))
        return Spec(ranges["field"], Kind.INTEGER, grain, clustering)
    if times := resource.get("timePartitioning"):
        name = times.get("field", "_PARTITIONTIME")
        column = find_column(columns, name)
        return Spec(name, column.type.kind if column else Kind.TIMESTAMPTZ, times.get("type"), clustering)
    return Spec(clustering=clustering)


def _native(field: Resource) -> str:
    native: str = _SPELLINGS.get(field["type"]) or field["type"]
    if native == "STRUCT":
        members = (f"{_DIALECT.quote(each['name'])} {_native(each)}" for each in field["fields"])
        native += f"<{', '.join(members)}>"
    elif native == "RANGE":
        native += f"<{field['rangeElementType']['type']}>"
    if field.get("mode") == "REPEATED":
        return f"ARRAY<{native}>"
    return f"{COLLATED} {_DIALECT.literal(field['collation'])}" if field.get("collation") else native
