"""Opens pyiceberg's catalog for an address."""

from __future__ import annotations

import json
import os
import sqlite3
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sqlalchemy
from pyiceberg.catalog import Catalog
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.io import FileIO
from pyiceberg.table.metadata import TableMetadata
from sqlalchemy.exc import DBAPIError

from strata_adapters.drivers import needs_driver
from strata_adapters.errors import ConnectionFailed, ProjectError
from strata_iceberg import locations
from strata_iceberg.address import Address

if TYPE_CHECKING:
    from requests import Session

CATALOG_FILE = "catalog.sqlite"
_HOME_FILE = "lake.json"
_BUSY_SECONDS = 60
_CONNECT_SECONDS = 10
_ANSWER_SECONDS = 120
_CREATION_ATTEMPTS = 5
_TREES = ("auth", "ssl")
_TYPED: dict[str, Callable[[str], object]] = {"refresh_margin": int, "expires_in": int, "scopes": str.split}


class _SqlCatalog(SqlCatalog):
    def __init__(self, address: Address, engine: sqlalchemy.Engine) -> None:
        self._own_engine = engine
        super().__init__(address.catalog_name, **{**address.properties, "uri": "sqlite://"})

    def _init_catalog(self) -> None:
        self.engine = self._own_engine
        for attempts_left in reversed(range(_CREATION_ATTEMPTS)):
            try:
                return super()._init_catalog()
            except DBAPIError:  # another process may be creating the same tables
                if not attempts_left:
                    raise
        return None

    @staticmethod
    def _write_metadata(metadata: TableMetadata, io: FileIO, metadata_path: str) -> None:
        SqlCatalog._write_metadata(metadata, io, metadata_path)
        locations.flush([metadata_path])


def open_catalog(address: Address, *, read_only: bool) -> Catalog | None:
    """None if it is only to be read, and does not exist yet."""
    if address.endpoint:
        return _rest_catalog(address)
    if address.folder:
        if read_only and not (address.folder / CATALOG_FILE).exists():
            return None
        _check_home(address.folder, read_only)
        engine = _sqlite(address.folder / CATALOG_FILE)
    else:
        engine = _postgresql(address.database or "")
    try:
        tables = set(sqlalchemy.inspect(engine).get_table_names())
        if not read_only or tables >= {"iceberg_tables", "iceberg_namespace_properties"}:
            return _SqlCatalog(address, engine)
    except BaseException:
        engine.dispose()
        raise
    engine.dispose()
    return None


def _sqlite(path: Path) -> sqlalchemy.Engine:
    connect = partial(sqlite3.connect, path, timeout=_BUSY_SECONDS, check_same_thread=False)
    return sqlalchemy.create_engine("sqlite://", creator=connect, poolclass=sqlalchemy.QueuePool, max_overflow=-1)


def _postgresql(url: str) -> sqlalchemy.Engine:
    with needs_driver("strata-iceberg[postgres]"):
        import psycopg  # noqa: F401

    timeout = {} if "connect_timeout=" in url else {"connect_timeout": _CONNECT_SECONDS}
    return sqlalchemy.create_engine(url, pool_pre_ping=True, connect_args=timeout, hide_parameters=True)


def _rest_catalog(address: Address) -> Catalog:
    from pyiceberg.catalog.rest import RestCatalog

    class PatientCatalog(RestCatalog):
        def _create_session(self) -> Session:
            session = super()._create_session()
            session.request = partial(session.request, timeout=(_CONNECT_SECONDS, _ANSWER_SECONDS))  # type: ignore[method-assign]
            return session

    try:
        return PatientCatalog(address.catalog_name, **{**_nested(address.properties), "uri": address.endpoint or ""})
    except TypeError as error:
        if "auth.type" not in address.properties:
            raise
        raise ProjectError(f"the `auth.` parameters of the warehouse URL do not fit its type: {error}") from None


def _nested(properties: Mapping[str, str]) -> dict[str, Any]:
    """pyiceberg takes `auth` and `ssl` as the trees of its YAML file. A URL writes their paths, with dots."""
    tree: dict[str, Any] = {}
    for name, text in properties.items():
        *above, last = name.split(".") if name.partition(".")[0] in _TREES else [name]
        branch = tree
        for part in above:
            branch = branch.setdefault(part, {}) if isinstance(branch, dict) else branch
        if name in _TREES or not isinstance(branch, dict) or last in branch:
            hint = "Write each setting's whole path, as in auth.type=oauth2&auth.oauth2.client_id=ID."
            raise ProjectError(f"the parameter {name} of the warehouse URL is both a value and a group", hint=hint)
        branch[last] = _TYPED.get(last, str)(text) if above else text
    return tree


def _check_home(folder: Path, read_only: bool) -> None:
    """Iceberg names files by absolute path, so the copy of a lake would write to, and vacuum, the original."""
    record = folder / _HOME_FILE
    if not record.exists():
        if not read_only:
            folder.mkdir(parents=True, exist_ok=True)
            draft = folder / f".{os.urandom(8).hex()}.tmp"
            draft.write_text(json.dumps({"version": 1, "folder": str(folder)}) + "\n")
            locations.flush([str(draft)])
            draft.replace(record)
        return
    written = json.loads(record.read_text())
    if not isinstance(written, dict) or written.get("version") != 1 or not isinstance(written.get("folder"), str):
        raise ConnectionFailed(f"{record} is damaged, or from a later Strata", hint="Upgrade Strata, or restore it.")
    home = Path(written["folder"])
    if not (home.exists() and home.samefile(folder)):
        raise ConnectionFailed(
            f"the lake {folder} was made at {home}, and its tables name their files by that path",
            hint="Move it back, or leave a link to it there. For a lake of its own, name an empty folder.",
        )
