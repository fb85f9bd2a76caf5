"""Opens what a URL names: a plugin's warehouse, or a plugin's store with the catalog in front of it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from strata_adapters.errors import ProjectError
from strata_adapters.project.plugins import resolve_url
from strata_adapters.warehouse import Settings, Warehouse

if TYPE_CHECKING:
    from strata_adapters.catalog.access.managing import Access
    from strata_adapters.catalog.lake import Lake
    from strata_adapters.store import TableStore


def connect(
    url: str | os.PathLike[str], *, timezone: str = "UTC", read_only: bool = False, folder: Path | None = None
) -> Warehouse:
    """The warehouse at a URL, or in a `.duckdb` file. It connects on first use; close it, or use `with`."""
    return open_warehouse(Settings(os.fspath(url), timezone, read_only, folder or Path.cwd()), for_people=True)


def open_warehouse(asked: Settings, *, for_people: bool = False) -> Warehouse:
    url, kind = resolve_url(asked.url)
    settings = replace(asked, url=url)
    if issubclass(kind, Warehouse):
        return kind(settings)
    if for_people:  # their SQL needs the parser, which is slow to load
        from strata_adapters.catalog.models.connection import LakeConnection

        return LakeConnection(_lake(kind, settings, frugal=False))
    from strata_adapters.catalog.models.warehouse import LakeWarehouse

    return LakeWarehouse(_lake(kind, settings, frugal=False))


def open_lake(
    url: str, *, folder: Path | None = None, timezone: str = "UTC", read_only: bool = False, frugal: bool = False
) -> Lake:
    """The catalog of a lake. A `frugal` one only moves rows about, so its engine is given little memory."""
    url, kind = resolve_url(url)
    if issubclass(kind, Warehouse):
        hint = "Give a lake, such as --warehouse iceberg://./lake (from the plugin strata-iceberg)."
        raise ProjectError(f"a {kind.schemes[0]} warehouse has no catalog of Strata's", hint=hint)
    return _lake(kind, Settings(url, timezone, read_only, folder or Path.cwd()), frugal)


@contextmanager
def open_access(url: str, folder: Path, project: Path) -> Iterator[Access]:
    """A lake's principals are in its Index. Those of any other warehouse are in an Index of the project's."""
    if is_lake(url):
        with open_lake(url, folder=folder) as lake:
            yield lake.access
        return
    require_catalog_extra()
    from strata_adapters.catalog.access.opening import open_keys
    from strata_adapters.catalog.objects.address import index_from_environment, token_from_environment

    with open_keys(index_from_environment(), project) as keys:
        yield keys.access(token_from_environment())


def require_catalog_extra() -> None:
    if not all(map(find_spec, ("sqlalchemy", "alembic", "filelock"))):
        hint = "Install the extra `catalog` of strata-adapters from its checkout: pip install '.[catalog]'"
        raise ProjectError("principals and grants need SQLAlchemy, Alembic and filelock", hint=hint)


def is_lake(url: str) -> bool:
    return not issubclass(resolve_url(url)[1], Warehouse)


def _lake(kind: type[TableStore], settings: Settings, frugal: bool) -> Lake:
    from strata_adapters.catalog.lake import Lake
    from strata_adapters.catalog.objects.address import parse_address

    address = parse_address(settings.url)
    return Lake(kind(replace(settings, url=address.store_url), frugal=frugal), address)
