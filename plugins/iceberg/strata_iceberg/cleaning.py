"""Finds the files that no snapshot needs. pyiceberg deletes none by itself."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime

from pyiceberg.table import TableProperties
from pyiceberg.table.snapshots import Snapshot

from strata_iceberg import attachments
from strata_iceberg.locations import Listed, canonical, listing
from strata_iceberg.table import IcebergTable, summary_of


def named_by(table: IcebergTable, snapshots: Iterable[Snapshot]) -> set[str]:
    """The files that these snapshots need."""
    io, names, manifests = table.iceberg.io, set(), set()
    for snapshot in snapshots:
        names |= {snapshot.manifest_list, *attachments.files_of(table.location, summary_of(snapshot))}
        manifests.update(snapshot.manifests(io))
    for manifest in manifests:
        names.add(manifest.manifest_path)
        names.update(entry.data_file.file_path for entry in table.reader.entries(io, manifest))
    return {canonical(name) for name in names if name}


def superseded_metadata(before: IcebergTable, after: IcebergTable) -> set[str]:
    """The metadata files that a commit took out of the log, if the table asks for them to be deleted."""
    if after.properties.get(TableProperties.METADATA_DELETE_AFTER_COMMIT_ENABLED, "").lower() != "true":
        return set()
    old, new = ({entry.metadata_file for entry in each.iceberg.metadata.metadata_log} for each in (before, after))
    return {file for file in old - new if canonical(file).startswith(f"{canonical(after.location)}/")}


def unneeded(
    table: IcebergTable, kept: Iterable[Snapshot], released: set[str], older_than: datetime | None
) -> list[Listed]:
    """Files in the table's folder that `kept` do not need: those `released`, and any written before `older_than`.

    A file outside the folder was only lent to the table, by `add_files`, and is left alone.
    """
    metadata = table.iceberg.metadata
    if metadata.properties.get("gc.enabled", "true").lower() != "true":
        return []
    own = [table.iceberg.metadata_location, *(entry.metadata_file for entry in metadata.metadata_log)]
    own += [each.statistics_path for each in (*metadata.statistics, *metadata.partition_statistics)]
    own.append(f"{table.location}/metadata/version-hint.text")
    own += attachments.files_of(table.location, summary_of(table.lasting)) if table.lasting else []
    needed = named_by(table, kept) | set(map(canonical, own))
    return [
        file
        for file in listing(table.iceberg.io, table.location)
        if (name := canonical(file.location)) not in needed
        and (name in released or (older_than is not None and file.written_at < older_than.timestamp()))
    ]
