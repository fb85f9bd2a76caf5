"""One version of an Iceberg table."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from hashlib import sha256

from pyiceberg.manifest import ManifestFile
from pyiceberg.schema import Schema
from pyiceberg.table import Table
from pyiceberg.table.snapshots import Snapshot as IcebergSnapshot

from strata_adapters.errors import WarehouseError
from strata_adapters.partitioning import PartitionKey, Slice
from strata_adapters.store import Place, Scan, Snapshot, StoredTable
from strata_iceberg import attachments, lasting, pruning, scanning
from strata_iceberg.column_types import to_column
from strata_iceberg.contents import LiveFile, Manifests
from strata_iceberg.failures import translated
from strata_iceberg.layouts import spec_in_words
from strata_iceberg.scratch import Scratch


class IcebergTable(StoredTable):
    def __init__(self, place: Place, table: Table, manifests: Manifests, scratch: Scratch) -> None:
        self.iceberg = table
        self.reader = manifests
        self.scratch = scratch
        metadata = table.metadata
        self.place = place
        self.uuid = str(metadata.table_uuid)
        self.location = metadata.location.rstrip("/")
        self.columns = tuple(map(to_column, metadata.schema().fields))
        self.properties = dict(metadata.properties)
        self.layout = spec_in_words(metadata.spec(), metadata.schema())
        in_order = sorted(metadata.snapshots, key=_order)
        schemas: dict[int | None, str] = {each.schema_id: _schema_version(each) for each in metadata.schemas}
        self.schema_version = schemas[metadata.current_schema_id]
        self._schemas = schemas
        self.snapshots = tuple(_snapshot(each, schemas.get(each.schema_id, "")) for each in in_order)
        self.current = next((each for each in self.snapshots if each.id == metadata.current_snapshot_id), None)

    def ancestry(self) -> Iterator[Snapshot]:
        """It ends with the lasting snapshot, if expiry has cut the line short of that."""
        oldest, seen = None, set()
        for oldest in super().ancestry():
            seen.add(oldest.id)
            yield oldest
        kept, end = self.lasting, oldest and self.iceberg.metadata.snapshot_by_id(oldest.id)
        if not (kept and oldest and end) or kept.snapshot_id in seen or _order(kept) > _order(end):
            return
        if oldest.parent != kept.snapshot_id:
            # Whatever came between may have changed rows.
            yield replace(oldest, id=oldest.parent or -oldest.id, parent=None, operation="overwrite", notes={})
        yield _snapshot(kept, self._schemas.get(kept.schema_id, ""))

    @cached_property
    def lasting(self) -> IcebergSnapshot | None:
        return lasting.read(self.properties)

    @cached_property
    def manifests(self) -> list[ManifestFile]:
        snapshot = self.iceberg.current_snapshot()
        return snapshot.manifests(self.iceberg.io) if snapshot else []

    @cached_property
    def live(self) -> dict[str, LiveFile]:
        with translated(f"read the manifests of {self.place}"):
            files = self.reader.live_files(self.iceberg.io, self.manifests)
        named = {file.data.file_path.removeprefix(f"{self.location}/"): file for file in files}
        if len(named) < len(files):
            hint = "Engines disagree on whether its rows count twice. Roll back the commit that added it again."
            raise WarehouseError(f"the table {self.place} lists a data file twice", hint=hint)
        return named

    def files(self) -> Mapping[str, str]:
        # The same file gives other rows once a column is dropped and added again, or two trade names.
        schema = self.iceberg.schema()
        columns: list[object] = [(field.field_id, field.name) for field in schema.fields]
        if len(schema.field_ids) > len(columns):
            columns.append(self.schema_version)  # the same holds for the members of a struct
        meaning = sha256(repr(columns).encode()).hexdigest()
        return {name: _version(file, meaning) for name, file in self.live.items()}

    def scan(self, files: Collection[str] | None = None, file_column: str | None = None) -> Scan:
        chosen = self.live if files is None else self.named(files)
        with translated(f"read {self.place}"):
            return scanning.scan(self.iceberg, chosen, file_column, self.scratch)

    def named(self, names: Collection[str]) -> dict[str, LiveFile]:
        wanted = set(names)
        if not wanted:
            return {}
        if unknown := wanted - self.live.keys():
            raise WarehouseError(f"the table {self.place} has no file {min(unknown)}")
        return {name: file for name, file in self.live.items() if name in wanted}

    def count(self) -> int:
        if self.current and self.current.rows is not None and self.summary(self.current).get("total-delete-files"):
            return self.current.rows
        rows = sum(file.data.record_count for file in self.live.values() if not file.deletes)
        if thinned := [name for name, file in self.live.items() if file.deletes]:
            rows += int(self.scratch.engine.execute(f"SELECT count(*) FROM ({self.scan(thinned).sql})")[0][0])
        return rows

    def files_holding(self, keys: Sequence[PartitionKey], slices: Collection[Slice]) -> Collection[str]:
        return pruning.files_holding(self.iceberg.metadata, self.live, keys, slices, self.scratch)

    def attachment(self, snapshot: Snapshot) -> bytes | None:
        with translated(f"read {self.place}"):
            return attachments.read(self.iceberg.io, self.location, self.summary(snapshot))

    def as_of(self, version: int | datetime) -> IcebergTable | None:
        old, metadata = self.iceberg, self.iceberg.metadata
        snapshot = self._current_at(version) if isinstance(version, datetime) else metadata.snapshot_by_id(version)
        if snapshot is None:
            return None
        schema_id = metadata.current_schema_id if snapshot.schema_id is None else snapshot.schema_id
        then = metadata.model_copy(update={"current_snapshot_id": snapshot.snapshot_id, "current_schema_id": schema_id})
        table = Table(old.name(), then, old.metadata_location, old.io, old.catalog, old.config)
        return IcebergTable(self.place, table, self.reader, self.scratch)

    def _current_at(self, moment: datetime) -> IcebergSnapshot | None:
        metadata = self.iceberg.metadata
        log = [metadata.snapshot_by_id(entry.snapshot_id) for entry in metadata.snapshot_log]
        passed = sum(entry.timestamp_ms <= moment.timestamp() * 1000 for entry in metadata.snapshot_log)
        # Expiry leaves gaps in the log, and the moment may lie in one.
        following = log[passed] if passed < len(log) else None
        parent = following.parent_snapshot_id if following else None
        return log[passed - 1] if passed and (parent is None or metadata.snapshot_by_id(parent)) else None

    def summary(self, snapshot: Snapshot) -> Mapping[str, str]:
        return self._summaries.get(snapshot.id, {})

    @cached_property
    def _summaries(self) -> dict[int, Mapping[str, str]]:
        snapshots = filter(None, [self.lasting, *self.iceberg.metadata.snapshots])
        return {each.snapshot_id: summary_of(each) for each in snapshots}


def summary_of(snapshot: IcebergSnapshot) -> Mapping[str, str]:
    return snapshot.summary.additional_properties if snapshot.summary else {}


def _order(snapshot: IcebergSnapshot) -> tuple[int, int]:
    return snapshot.sequence_number or 0, snapshot.timestamp_ms


def _version(file: LiveFile, meaning: str) -> str:
    parts = [meaning, file.data.file_size_in_bytes, file.data.record_count, *(each.file_path for each in file.deletes)]
    return sha256(repr(parts).encode()).hexdigest()[:12]


def _schema_version(schema: Schema) -> str:
    """Of each field's id, name and type, at any depth. A doc, or whether it is required, changes no value."""
    fields = ((at, schema.find_column_name(at), schema.find_type(at)) for at in sorted(schema.field_ids))
    described = [(at, name, str(kind) if kind.is_primitive else "") for at, name, kind in fields]
    return sha256(repr(described).encode()).hexdigest()[:12]


def _snapshot(snapshot: IcebergSnapshot, schema_version: str) -> Snapshot:
    summary = summary_of(snapshot)

    def number(name: str) -> int | None:
        text = str(summary.get(name))
        return int(text) if text.isdecimal() else None

    return Snapshot(
        id=snapshot.snapshot_id,
        parent=snapshot.parent_snapshot_id,
        committed_at=datetime.fromtimestamp(snapshot.timestamp_ms / 1000, UTC),
        operation=snapshot.summary.operation.value if snapshot.summary else "overwrite",
        notes={name: value for name, value in summary.items() if name.startswith("strata.")},
        # The total counts the rows that delete files take out.
        rows=None if number("total-delete-files") else number("total-records"),
        files=number("total-data-files"),
        size=number("total-files-size"),
        added_rows=number("added-records") or 0,
        removed_rows=number("deleted-records") or 0,
        added_files=number("added-data-files") or 0,
        removed_files=number("deleted-data-files") or 0,
        schema_version=schema_version,
    )
