"""What a warehouse URL says: where the catalog is, and where the files go."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from strata_adapters.errors import ProjectError
from strata_adapters.redaction import looks_secret, remember_secret, remember_url_secrets
from strata_adapters.warehouse import Settings

_FOR_POSTGRESQL = ("application_name", "connect_timeout", "host", "options", "passfile", "password", "port", "user")
_FILE_SCHEMES = ("s3", "s3a", "s3n", "file")


@dataclass(frozen=True)
class Address:
    """Exactly one of `folder`, `database` and `endpoint` is set."""

    #: The lake in a message. It holds no secret.
    label: str
    catalog_name: str
    #: Where new tables go; None where the catalog chooses.
    tables: str | None
    volumes: str | None
    properties: dict[str, str] = field(repr=False)
    folder: Path | None = None
    database: str | None = field(default=None, repr=False)
    endpoint: str | None = None


def parse_address(settings: Settings) -> Address:
    remember_url_secrets(settings.url)
    scheme, _, rest = settings.url.partition("://")
    scheme = scheme.lower()
    where, _, query = rest.partition("?")
    if not where:
        raise ProjectError(f"'{scheme}://{where}' names no lake", hint="Write iceberg://./lake, for example.")
    properties = _properties(query)
    name = properties.pop("catalog_name", "strata")
    volumes = _location(properties.pop("volumes"), settings) if "volumes" in properties else None
    if scheme == "iceberg":
        folder = _absolute(where, settings)
        root = _location(properties.pop("warehouse", str(folder)), settings)
        return Address(str(folder), name, f"{root}/tables", volumes or f"{root}/files", properties, folder=folder)
    label = _server(scheme, where)
    if scheme == "iceberg+postgresql":
        if not properties.get("warehouse"):
            hint = "Add ?warehouse=s3://bucket/prefix, or a folder that every user of the catalog reaches."
            raise ProjectError(f"the URL of {label} does not say where the files go", hint=hint)
        root = _location(properties.pop("warehouse"), settings)
        own = [pair for pair in query.split("&") if _is_for_postgresql(pair.partition("=")[0])]
        database = f"postgresql+psycopg://{where}{'?' if own else ''}{'&'.join(own)}"
        properties = {key: value for key, value in properties.items() if not _is_for_postgresql(key)}
        return Address(label, name, f"{root}/tables", volumes or f"{root}/files", properties, database=database)
    if "@" in where:
        hint = "Use ?credential=CLIENT_ID:SECRET or ?token=TOKEN."
        raise ProjectError(f"the REST catalog {label} takes no user or password before its host", hint=hint)
    if volumes is None and properties.get("warehouse", "").partition("://")[0] in _FILE_SCHEMES:
        volumes = f"{properties['warehouse'].rstrip('/')}/files"
    return Address(label, name, None, volumes, properties, endpoint=f"{scheme.removeprefix('iceberg+')}://{where}")


def _properties(query: str) -> dict[str, str]:
    # A plus stays a plus: keys and tokens are full of them.
    pairs = (pair.partition("=") for pair in query.split("&") if pair)
    properties = {unquote(name): unquote(value) for name, _, value in pairs}
    for name, value in properties.items():
        if not value:
            raise ProjectError("a parameter of the warehouse URL has no value", hint="In a value, write & as %26.")
        if looks_secret(name) or name.lower() == "header.authorization":
            remember_secret(value)
            remember_secret(value.rpartition(":")[2])
    environment = os.environ.get
    for name in ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
        remember_secret(environment(name, ""))
    # With no region, pyiceberg asks AWS for the bucket's, even where the storage is somebody else's.
    region = properties.get("client.region") or environment("AWS_REGION") or environment("AWS_DEFAULT_REGION")
    properties["s3.region"] = properties.get("s3.region", region or "us-east-1")
    if endpoint := environment("AWS_ENDPOINT_URL_S3") or environment("AWS_ENDPOINT_URL"):
        properties.setdefault("s3.endpoint", endpoint)
    properties["py-io-impl"] = "strata_iceberg.file_io.open_io"
    return properties


def _is_for_postgresql(name: str) -> bool:
    return name in _FOR_POSTGRESQL or (name.startswith("ssl") and "." not in name and name != "ssl")


def _server(scheme: str, where: str) -> str:
    label = f"{scheme}://{where.rpartition('@')[2]}"
    try:
        urlsplit(f"//{where}").port  # noqa: B018  (raises if it is no number)
    except ValueError:
        hint = "Check the host and the port. In a password, write / as %2F, ? as %3F and # as %23."
        raise ProjectError(f"the {scheme}:// URL cannot be read", hint=hint) from None
    return label


def _absolute(written: str, settings: Settings) -> Path:
    return (settings.folder / os.path.expanduser(written)).resolve()  # noqa: PTH111  (Path's raises on `~name`)


def _location(written: str, settings: Settings) -> str:
    scheme, is_url, rest = written.partition("://")
    if is_url and (scheme not in _FILE_SCHEMES or not rest.strip("/")):
        raise ProjectError(f"Strata cannot keep files at '{written}'", hint="Name a folder, or s3://bucket/prefix.")
    if is_url and scheme != "file":
        return written.rstrip("/")
    path = str(_absolute(rest if is_url else written, settings))
    # Iceberg's locations have no escapes, and a URL would end at one of these.
    return path if set(path) & set("?#\t\r\n") else f"file://{path}"
