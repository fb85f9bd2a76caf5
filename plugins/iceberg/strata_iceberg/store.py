"""A lake of Iceberg tables as a store. It is cheap to import; `catalog_client` does the work."""

from __future__ import annotations

import threading
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING

from strata_adapters.partitioning import PartitionKey
from strata_adapters.store import Change, Place, Snapshot, Storage, StoredTable, TableStore, Vacuumed
from strata_adapters.tables import Column
from strata_adapters.warehouse import Settings, Warehouse
from strata_iceberg.dialect import IcebergDialect

if TYPE_CHECKING:
    from strata_iceberg.catalog_client import CatalogClient


class IcebergStore(TableStore):
    schemes = ("iceberg", "iceberg+postgresql", "iceberg+http", "iceberg+https")
    dialect = IcebergDialect()

    def __init__(self, settings: Settings, *, frugal: bool = False) -> None:
        from strata_iceberg.address import parse_address
        from strata_iceberg.scratch import Scratch

        super().__init__(settings, frugal=frugal)
        self.dialect = IcebergDialect(settings.timezone)
        self._address = parse_address(settings)
        self._scratch = Scratch(settings, self.frugal)
        self._opened: CatalogClient | None = None
        self._opening = threading.Lock()

    @property
    def engine(self) -> Warehouse:
        return self._scratch.engine

    @cached_property
    def storage(self) -> Storage:
        from strata_iceberg.storage import open_storage

        return open_storage(self._address, self.settings.read_only)

    @property
    def default_index(self) -> str | None:
        if self._address.folder is None:
            return self._address.database
        from sqlalchemy import URL

        return URL.create("sqlite", database=str(self._address.folder / ".strata" / "index.sqlite")).render_as_string()

    def load(self, place: Place) -> StoredTable | None:
        return self._client.load(place)

    def names(self, namespace: tuple[str, ...]) -> list[str]:
        return self._client.names(namespace)

    def create_namespace(self, namespace: tuple[str, ...]) -> None:
        self._client.create_namespace(namespace)

    def create(
        self, place: Place, columns: Sequence[Column], keys: Sequence[PartitionKey], properties: Mapping[str, str]
    ) -> StoredTable:
        return self._client.create(place, columns, keys, properties)

    def commit(self, base: StoredTable, change: Change) -> StoredTable:
        return self._client.commit(base, change)

    def rollback(self, base: StoredTable, snapshot: Snapshot, properties: Mapping[str, str]) -> StoredTable:
        return self._client.rollback(base, snapshot, properties)

    def rename(self, table: StoredTable, to: Place) -> None:
        self._client.rename(table, to)

    def drop(self, table: StoredTable) -> None:
        self._client.drop(table)

    def purge(self, location: str) -> None:
        self._client.purge(location)

    def vacuum(self, base: StoredTable, expired: Collection[int], older_than: datetime, *, apply: bool) -> Vacuumed:
        return self._client.vacuum(base, expired, older_than, apply)

    def close(self) -> None:
        if self._opened:
            self._opened.close()
        self._scratch.close()

    @property
    def _client(self) -> CatalogClient:
        with self._opening:
            if self._opened is None:
                from strata_iceberg.catalog_client import CatalogClient

                self._opened = CatalogClient(self._address, self._scratch, self.settings.read_only)
            return self._opened
