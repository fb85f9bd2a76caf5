"""Writes the manifests of one snapshot.

pyiceberg's own producers retry, and split an overwrite into two snapshots, so only its file writers are used.
"""

# pyiceberg's models take their fields by name, and mypy knows only their aliases.
# mypy: disable-error-code="call-arg"

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from math import isqrt
from uuid import uuid4

from pyiceberg.manifest import (
    DataFile,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestFile,
    write_manifest,
    write_manifest_list,
)
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table.snapshots import Operation, Snapshot, Summary

from strata_iceberg.table import IcebergTable

# To remove a file is to write its manifest again, and each snapshot lists every manifest. So their size follows the
# root of the number of files, and they are merged when many are tiny.
_LEAST_ENTRIES = 100
_MOST_TINY = 16


class SnapshotWriter:
    def __init__(self, base: IcebergTable, schema: Schema, spec: PartitionSpec, written: list[str]) -> None:
        self._base = base
        self._metadata = base.iceberg.metadata
        self._schema = schema
        self._spec = spec
        self._written = written
        self._id = self._metadata.new_snapshot_id()
        self._entries = max(_LEAST_ENTRIES, 4 * isqrt((base.current and base.current.files) or 0))

    def write(
        self, added: Sequence[DataFile], removed: Collection[DataFile], replaces_all: bool, notes: Mapping[str, str]
    ) -> Snapshot:
        kept, entries = self._without(removed, replaces_all)
        entries[self._spec.spec_id] += [
            ManifestEntry.from_args(status=ManifestEntryStatus.ADDED, snapshot_id=self._id, data_file=file)
            for file in added
        ]
        manifests = [
            self._manifest(spec_id, listed[start : start + self._entries])
            for spec_id, listed in entries.items()
            for start in range(0, len(listed), self._entries)
        ]
        metadata, io = self._metadata, self._base.iceberg.io
        parent = self._base.current.id if self._base.current else None
        sequence = metadata.next_sequence_number()
        location = self._new_file(f"snap-{self._id}-1-{uuid4()}.avro")
        with write_manifest_list(
            metadata.format_version, io.new_output(location), self._id, parent, sequence, "deflate"
        ) as writer:
            writer.add_manifests([*manifests, *kept])
        operation = Operation.APPEND if not removed else Operation.OVERWRITE if added else Operation.DELETE
        return Snapshot(
            snapshot_id=self._id,
            parent_snapshot_id=parent,
            sequence_number=sequence,
            # Iceberg refuses a history that runs backwards, as it would after a writer with a fast clock.
            timestamp_ms=max(time.time_ns() // 1_000_000, metadata.last_updated_ms + 1),
            manifest_list=location,
            summary=Summary(operation, **{**notes, **self._counts(added, removed, kept)}),
            schema_id=self._schema.schema_id,
        )

    def _without(
        self, removed: Collection[DataFile], replaces_all: bool
    ) -> tuple[list[ManifestFile], dict[int, list[ManifestEntry]]]:
        """The manifests that stay as they are, and the entries of the others by partition spec."""
        base, gone = self._base, set(removed)
        live = [each for each in base.manifests if each.has_added_files() or each.has_existing_files()]
        data = [each for each in live if each.content == ManifestContent.DATA]
        tiny = {each for each in data if _files_in(each) < self._entries / 4}
        kept = [] if replaces_all else [each for each in live if each.content != ManifestContent.DATA]
        entries = defaultdict(list)
        for manifest in data:
            merges = len(tiny) > _MOST_TINY and manifest in tiny
            listed = base.reader.entries(base.iceberg.io, manifest) if gone or merges else []
            if not merges and gone.isdisjoint(entry.data_file for entry in listed):
                kept.append(manifest)
                continue
            for entry in listed:
                is_gone = entry.data_file in gone
                entries[manifest.partition_spec_id].append(
                    ManifestEntry.from_args(
                        status=ManifestEntryStatus.DELETED if is_gone else ManifestEntryStatus.EXISTING,
                        snapshot_id=self._id if is_gone else entry.snapshot_id,
                        sequence_number=entry.sequence_number,
                        file_sequence_number=entry.file_sequence_number,
                        data_file=entry.data_file,
                    )
                )
        return kept, entries

    def _manifest(self, spec_id: int, entries: Sequence[ManifestEntry]) -> ManifestFile:
        spec = self._spec if spec_id == self._spec.spec_id else self._metadata.specs()[spec_id]
        # An old spec may read a column that is gone.
        sources = {field.source_id for field in spec.fields}
        schemas = [self._schema, *reversed(self._metadata.schemas)]
        schema = next((each for each in schemas if sources <= each.field_ids), self._schema)
        output = self._base.iceberg.io.new_output(self._new_file(f"{uuid4()}-m0.avro"))
        with write_manifest(self._metadata.format_version, spec, schema, output, self._id, "deflate") as writer:
            for entry in entries:
                writer.add_entry(entry)
        return writer.to_manifest_file()

    def _new_file(self, name: str) -> str:
        self._written.append(f"{self._base.location}/metadata/{name}")
        return self._written[-1]

    def _counts(
        self, added: Sequence[DataFile], removed: Collection[DataFile], kept: Sequence[ManifestFile]
    ) -> dict[str, str]:
        base = self._base
        before = (0, 0, 0)
        if base.current:
            known = (base.current.files, base.current.rows, base.current.size)
            if known[0] is not None and known[1] is not None and known[2] is not None:
                before = (known[0], known[1], known[2])
            else:
                before = _totals([file.data for file in base.live.values()])
        more, fewer = _totals(added), _totals(removed)
        after = [old + new - gone for old, new, gone in zip(before, more, fewer, strict=True)]
        counts = dict(zip(("added-data-files", "added-records", "added-files-size"), more, strict=True))
        counts |= zip(("deleted-data-files", "deleted-records", "removed-files-size"), fewer, strict=True)
        counts = {name: count for name, count in counts.items() if count}
        counts |= zip(("total-data-files", "total-records", "total-files-size"), after, strict=True)
        of_deletes = [manifest for manifest in kept if manifest.content != ManifestContent.DATA]
        deletes = [entry.data_file for entry in base.reader.all_entries(base.iceberg.io, of_deletes)]
        counts["total-delete-files"] = len(deletes)
        counts["total-position-deletes"] = sum(file.record_count for file in deletes if not file.equality_ids)
        counts["total-equality-deletes"] = sum(file.record_count for file in deletes if file.equality_ids)
        return {name: str(count) for name, count in counts.items()}


def _files_in(manifest: ManifestFile) -> int:
    return (manifest.added_files_count or 0) + (manifest.existing_files_count or 0)


def _totals(files: Collection[DataFile]) -> tuple[int, int, int]:
    return len(files), sum(file.record_count for file in files), sum(file.file_size_in_bytes for file in files)
