"""The part of a lake's URL that is for the catalog, and not for the store."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from urllib.parse import unquote

from strata_adapters.catalog.objects.names import shown, split_coordinate
from strata_adapters.catalog.objects.vocabulary import DEFAULT_CATALOG, DEFAULT_SCHEMA
from strata_adapters.errors import ProjectError
from strata_adapters.redaction import remember_secret, remember_url_secrets

_PARAMETERS = ("index", "workspace", "schema", "names")


@dataclass(frozen=True)
class Address:
    """`home` is the catalog and schema where models go, and where a name that has neither is looked for."""

    store_url: str
    index: str | None
    workspace: str | None
    home: tuple[str, str]
    plain_names: bool
    token: str | None = field(default=None, repr=False)


def parse_address(url: str) -> Address:
    base, _, query = url.partition("?")
    pairs = [pair.partition("=") for pair in query.split("&") if pair]
    own = {name: unquote(value) for name, _, value in pairs if name in _PARAMETERS}
    rest = "&".join("".join(pair) for pair in pairs if pair[0] not in _PARAMETERS)
    if own.get("names", "ids") not in ("ids", "plain"):
        raise ProjectError(f"the URL has names={shown(own['names'])}", hint="Write names=plain or names=ids.")
    *above, schema = split_coordinate(own.get("schema", DEFAULT_SCHEMA))
    if len(above) > 1:
        raise ProjectError(f"the URL has schema={shown(own['schema'])}", hint="Write schema=CATALOG.SCHEMA.")
    index = own.get("index") or index_from_environment()
    remember_url_secrets(index or "")
    home = (above[0] if above else DEFAULT_CATALOG, schema)
    store_url, plain = f"{base}?{rest}" if rest else base, own.get("names") == "plain"
    return Address(store_url, index, own.get("workspace"), home, plain, token_from_environment())


def index_from_environment() -> str | None:
    index = os.environ.get("STRATA_INDEX") or None
    remember_url_secrets(index or "")
    return index


def token_from_environment() -> str | None:
    """A variable that is set and empty is a bad token: a secret that failed to load must not make one the operator."""
    token = os.environ.get("STRATA_TOKEN")
    remember_secret((token or "").strip())
    return token and token.strip()
