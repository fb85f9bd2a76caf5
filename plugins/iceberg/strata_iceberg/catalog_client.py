"""What a store does with its catalog. Importing this imports pyiceberg."""

from __future__ import annotations

import re
import shutil
import threading
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from uuid import uuid4

from pyiceberg import exceptions as ice
from pyiceberg.catalog import Catalog
from pyiceberg.io import FileIO, load_file_io
from pyiceberg.table import Table
from pyiceberg.table.update import AddSnapshotUpdate, SetPropertiesUpdate, TableUpdate
from sqlalchemy.exc import IntegrityError

from strata_adapters.drivers import retrying
from strata_adapters.errors import Conflict, StrataError, WarehouseError
from strata_adapters.partitioning import PartitionKey
from strata_adapters.store import Change, Place, Snapshot, StoredTable, Vacuumed
from strata_adapters.tables import Column
from strata_iceberg import changes, cleaning, layouts, locations
from strata_iceberg.address import Address
from strata_iceberg.catalogs import open_catalog
from strata_iceberg.column_types import to_column
from strata_iceberg.contents import Manifests
from strata_iceberg.failures import translated
from strata_iceberg.scratch import Scratch
from strata_iceberg.shapes import transforms
from strata_iceberg.swapping import lost_race, swap
from strata_iceberg.table import IcebergTable

# Each metadata file repeats every snapshot, so keeping them all would take the square of their number.
_FEW_METADATA_FILES = {
    "write.metadata.delete-after-commit.enabled": "true",
    "write.metadata.previous-versions-max": "5",
}
_DEFAULTS = {"format-version": "2", **_FEW_METADATA_FILES}
_MADE_HERE = "strata-created"
_PLAIN_NAME = re.compile(r"[a-z0-9][a-z0-9_]*")
_UNIQUE_FOLDER = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}$")


class CatalogClient:
    def __init__(self, address: Address, scratch: Scratch, read_only: bool) -> None:
        self._address = address
        self._scratch = scratch
        self._read_only = read_only
        self._manifests = Manifests()
        self._catalog: Catalog | None = None
        self._opening = threading.Lock()
        #: The folders of dropped tables that a REST catalog chose, with the credentials that it gave for them.
        self._dropped: dict[str, FileIO] = {}

    def load(self, place: Place) -> IcebergTable | None:
        catalog, name = self._open(), (*place.namespace, place.name)
        if catalog is None:
            return None
        with translated(f"load {place}"), suppress(ice.NoSuchTableError, ice.NoSuchNamespaceError):
            try:
                # Quick writers may delete the metadata file between the catalog naming it and its being read.
                table = retrying(lambda: catalog.load_table(name), lambda error: isinstance(error, FileNotFoundError))
                return self._table(place, table)
            except (ice.ServerError, ice.BadRequestError):
                # Some REST catalogs fail on a name that they would not have let a table take.
                if _PLAIN_NAME.fullmatch(place.name) or place.name in self.names(place.namespace):
                    raise
        return None

    def names(self, namespace: tuple[str, ...]) -> list[str]:
        catalog = self._open()
        with translated(f"list {'.'.join(namespace)}"), suppress(ice.NoSuchNamespaceError):
            return sorted(identifier[-1] for identifier in catalog.list_tables(namespace)) if catalog else []
        return []

    def create_namespace(self, namespace: tuple[str, ...]) -> None:
        catalog = self._writable()
        with translated(f"create the namespace {'.'.join(namespace)}"):
            for depth in range(1, len(namespace) + 1):
                if not catalog.namespace_exists(namespace[:depth]):
                    with suppress(ice.NamespaceAlreadyExistsError, IntegrityError):
                        catalog.create_namespace(namespace[:depth])

    def create(
        self, place: Place, columns: Sequence[Column], keys: Sequence[PartitionKey], properties: Mapping[str, str]
    ) -> IcebergTable:
        catalog, schema = self._writable(), layouts.schema_for(columns)
        keys = layouts.over([to_column(field) for field in schema.fields], keys)
        shapes = transforms(keys, self._scratch.timezone)
        spec = layouts.spec_for([shape for shape in shapes if shape], schema)
        noted = {**_DEFAULTS, **properties, _MADE_HERE: "1"}
        if splits := [key.expression for key, shape in zip(keys, shapes, strict=True) if shape is None]:
            noted[layouts.SPLIT_PROPERTY] = layouts.write_splits(splits)
        location = self._address.tables and f"{self._address.tables}/{uuid4().hex}"
        # Some REST catalogs answer as if they had made the table, though the place is taken.
        if not (self._address.endpoint and self.load(place)):
            with translated(f"create {place}"), suppress(ice.TableAlreadyExistsError):
                if not catalog.namespace_exists(place.namespace):
                    self.create_namespace(place.namespace)
                made = catalog.create_table((*place.namespace, place.name), schema, location, spec, properties=noted)
                table = self._table(place, made)
                if not self._address.endpoint or self._is_in_place(table):
                    return table
        if location:
            self.purge(location)
        raise Conflict(f"the table {place} already exists")

    def commit(self, base: StoredTable, change: Change) -> IcebergTable:
        self._writable()
        table, written, is_sent = _own(base), list[str](), False
        try:
            with translated(f"write to {base.place}"):
                updates = changes.prepare(table, change, written)
            if _MADE_HERE in table.properties and not table.properties.keys() >= _FEW_METADATA_FILES.keys():
                updates.append(SetPropertiesUpdate(updates=_FEW_METADATA_FILES))
            is_sent = True
            return self._swap(table, updates)
        except BaseException as error:
            # A commit that may have landed needs its files.
            if not is_sent or isinstance(error, Conflict):
                with suppress(OSError):
                    locations.delete(table.iceberg.io, written)
            if not is_sent and isinstance(error, WarehouseError) and self._has_moved_on(table):
                raise lost_race(table) from None  # a vacuum may have taken the files that were being read
            raise

    def rollback(self, base: StoredTable, snapshot: Snapshot, properties: Mapping[str, str]) -> IcebergTable:
        with translated(f"roll {base.place} back"):
            updates = changes.prepare_rollback(_own(base), snapshot, properties)
        return self._swap(_own(base), updates)

    def rename(self, table: StoredTable, to: Place) -> None:
        catalog = self._writable()
        self.create_namespace(to.namespace)
        if not self._is_in_place(table):
            raise Conflict(f"the table {table.place} was renamed or dropped meanwhile")
        with translated(f"rename {table.place} to {to}"):
            try:
                catalog.rename_table(_own(table).iceberg.name(), (*to.namespace, to.name))
            except ice.TableAlreadyExistsError:
                raise Conflict(f"the table {to} already exists") from None
            except (ice.NoSuchTableError, NotImplementedError):
                if self._is_in_place(table):
                    raise WarehouseError(f"the catalog {self._address.label} cannot rename tables") from None
                raise Conflict(f"the table {table.place} was renamed or dropped meanwhile") from None

    def drop(self, table: StoredTable) -> None:
        catalog, own = self._writable(), _own(table)
        if self._is_in_place(table):
            with translated(f"drop {table.place}"), suppress(ice.NoSuchTableError):
                catalog.drop_table(own.iceberg.name())
            if self._owns_folder(own):
                self._dropped[own.location] = own.iceberg.io

    def purge(self, location: str) -> None:
        self._writable()
        if location not in self._dropped and not self._chose(location):
            return
        with translated(f"delete {location}"), suppress(FileNotFoundError):
            if path := locations.local_path(location):
                shutil.rmtree(path)
            else:
                io = self._dropped.get(location) or load_file_io(self._address.properties, location)
                locations.delete(io, [file.location for file in locations.listing(io, location)])

    def vacuum(self, base: StoredTable, expired: Collection[int], older_than: datetime, apply: bool) -> Vacuumed:
        # What was committed, tagged or rolled back to since `base` is needed too.
        table = self.load(base.place)
        if table is None or table.uuid != base.uuid:
            raise lost_race(base)
        metadata = table.iceberg.metadata
        ids = set(expired) - {ref.snapshot_id for ref in metadata.refs.values()} - {metadata.current_snapshot_id}
        going = [snapshot for snapshot in metadata.snapshots if snapshot.snapshot_id in ids]
        with translated(f"vacuum {base.place}"):
            released = cleaning.named_by(table, going)
            if apply and going:
                table = self._swap(table, [changes.expiring([each.snapshot_id for each in going])])
            kept = [each for each in table.iceberg.metadata.snapshots if apply or each.snapshot_id not in ids]
            files = cleaning.unneeded(table, kept, released, older_than if self._owns_folder(table) else None)
            if apply:
                self._writable()
                locations.delete(table.iceberg.io, [file.location for file in files])
        count = len(metadata.snapshots) - len(kept)
        return Vacuumed(min(max(count, 0), len(going)), len(files), sum(file.size for file in files))

    def close(self) -> None:
        with self._opening:
            catalog, self._catalog = self._catalog, None
        if catalog:
            catalog.close()

    def _swap(self, base: IcebergTable, updates: Sequence[TableUpdate]) -> IcebergTable:
        catalog = self._writable()
        try:
            table = self._table(base.place, swap(catalog, base, updates))
        except Conflict:
            # A proxy that repeats a request makes a commit lose the race against itself.
            added = {update.snapshot.snapshot_id for update in updates if isinstance(update, AddSnapshotUpdate)}
            now = self.load(base.place) if added and self._address.endpoint else None
            if now and added <= {snapshot.id for snapshot in now.snapshots}:
                return now
            raise
        with suppress(OSError):  # the commit has landed, and a vacuum finds what is left
            locations.delete(table.iceberg.io, cleaning.superseded_metadata(base, table))
        return table

    def _has_moved_on(self, table: IcebergTable) -> bool:
        """Whether the table's snapshot has expired since it was loaded."""
        with suppress(StrataError):
            now = self.load(table.place)
            return bool(now and table.current and all(each.id != table.current.id for each in now.snapshots))
        return False

    def _is_in_place(self, table: StoredTable) -> bool:
        now = self.load(table.place)
        return now is not None and now.uuid == table.uuid

    def _chose(self, location: str) -> bool:
        above, _, name = location.rpartition("/")
        return above == self._address.tables and re.fullmatch(r"[0-9a-f]{32}", name) is not None

    def _owns_folder(self, table: IcebergTable) -> bool:
        """A folder that a REST catalog named after a plain table name may be shared with an earlier table's files."""
        if self._address.tables:
            return self._chose(table.location)
        return _MADE_HERE in table.properties and _UNIQUE_FOLDER.search(table.location) is not None

    def _table(self, place: Place, table: Table) -> IcebergTable:
        return IcebergTable(place, table, self._manifests, self._scratch)

    def _open(self) -> Catalog | None:
        with self._opening:
            if self._catalog is None:
                with translated(f"open the catalog of {self._address.label}"):
                    self._catalog = open_catalog(self._address, read_only=self._read_only)
            return self._catalog

    def _writable(self) -> Catalog:
        catalog = None if self._read_only else self._open()
        if catalog is None:
            raise WarehouseError(f"the lake {self._address.label} is open for reading only")
        return catalog


def _own(table: StoredTable) -> IcebergTable:
    if not isinstance(table, IcebergTable):
        raise TypeError(f"{table.place} was not loaded by an Iceberg store")
    return table
