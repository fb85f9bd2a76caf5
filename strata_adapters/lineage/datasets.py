"""Names tables and files as OpenLineage does. Of a URL it takes the host, the port and the database, and no more."""

from __future__ import annotations

from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from strata_adapters.files import bucket_and_key, is_on_s3
from strata_adapters.project.graph import Source
from strata_adapters.redaction import redact
from strata_adapters.tables import Relation
from strata_adapters.warehouse import Warehouse

_SCHEMES = {"postgresql": "postgres", "databricks": "unitycatalog"}
_PORTS = {"postgres": 5432, "redshift": 5439}
_HTTPS_PORT = 443


class Datasets:
    def __init__(self, warehouse: Warehouse, folder: Path) -> None:
        self._folder = folder
        self._namespace, database = _place(warehouse.settings.url, warehouse.settings.folder, warehouse.dialect.name)
        # A Databricks URL may leave the catalog to the workspace.
        asks = self._namespace.startswith("unitycatalog:") and not database
        self._database = warehouse.catalog or (warehouse.database() if asks else database)

    def table(self, relation: Relation) -> dict[str, str]:
        parts = (relation.catalog or self._database, relation.schema, relation.name)
        return {"namespace": self._namespace, "name": ".".join(filter(None, parts))}

    def source(self, source: Source) -> dict[str, str]:
        if source.relation:
            return self.table(source.relation)
        if is_on_s3(source.patterns[0]):
            bucket, key = bucket_and_key(source.patterns[0])
            return {"namespace": redact(f"s3://{bucket}"), "name": redact(key or "/")}
        return {"namespace": "file", "name": redact(", ".join(str(self._folder / each) for each in source.patterns))}


def _place(url: str, folder: Path, dialect: str) -> tuple[str, str | None]:
    """The namespace, and the database."""
    scheme, _, rest = url.partition("://")
    scheme = _SCHEMES.get(scheme, scheme) or dialect
    if scheme in ("duckdb", "iceberg", "sqlite") and "@" not in rest:
        path = (folder / rest.partition("?")[0]).resolve()
        return f"{scheme}://{path.as_posix()}", path.stem if scheme == "duckdb" else None
    try:
        parts = urlsplit(url)
        port = parts.port or _PORTS.get(scheme)
    except ValueError:
        return scheme, None
    if "@" in parts.path + parts.fragment or ("@" in parts.query and "@" not in parts.netloc and parts.port):
        return scheme, None  # a password that was not escaped may have been taken for the host
    if scheme == "bigquery":
        return scheme, parts.hostname
    host, database = parts.hostname or "localhost", unquote(parts.path.strip("/").partition("/")[0])
    if scheme == "redshift" and host.endswith(".redshift.amazonaws.com") and host.count(".") == 5:
        host = ".".join(host.split(".")[0:3:2])  # the cluster and its region
    if scheme.startswith("iceberg") and database:
        return f"{scheme}://{host}{f':{port}' if port else ''}/{database}", None
    if scheme == "unitycatalog" and port == _HTTPS_PORT:
        port = None
    named = parse_qs(parts.query).get("dbname", [database])[0]
    host = f"[{host}]" if ":" in host else host.removesuffix(".snowflakecomputing.com")
    return f"{scheme}://{host}{f':{port}' if port else ''}", named if scheme != "spark" else None
