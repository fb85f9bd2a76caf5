"""Turns a change, or a rollback, into the updates of one compare-and-swap, and writes the files that they name."""

# pyiceberg's models take their fields by name, and mypy knows only their aliases.
# mypy: disable-error-code="call-arg"

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from contextlib import closing

from pyiceberg.manifest import DataFile
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import update as ice
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.refs import MAIN_BRANCH, SnapshotRefType
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
from pyiceberg.types import FixedType

from strata_adapters.errors import Conflict, WarehouseError
from strata_adapters.store import Change, Snapshot
from strata_adapters.tables import Column
from strata_iceberg import attachments, lasting, layouts, locations
from strata_iceberg.column_types import to_column
from strata_iceberg.data_files import Rows
from strata_iceberg.shapes import transforms
from strata_iceberg.snapshots import SnapshotWriter
from strata_iceberg.table import IcebergTable

#: In a snapshot's summary: the layout that the table had, which Iceberg does not record.
_LAYOUT = "strata-layout"


def prepare(base: IcebergTable, change: Change, written: list[str]) -> list[ice.TableUpdate]:
    """`written` is told of each new file, so that the caller can delete them."""
    metadata = base.iceberg.metadata
    if metadata.format_version > 2:
        raise WarehouseError(
            f"Strata cannot write to {base.place}, which has Iceberg's format {metadata.format_version}"
        )
    removed = base.live if change.replaces_all else base.named(change.removed)
    schema, spec, added = metadata.schema(), metadata.spec(), list[DataFile]()
    splits = layouts.read_splits(base.properties, base.columns)
    if change.select is not None:
        schema = _schema(base, base.scratch.engine.describe(change.select), change.replaces_all)
    with closing(Rows(change.select or "", schema, base.scratch)) as rows:
        if change.replaces_all:
            spec, splits = _layout(base, change, schema, rows)
        if change.select is not None:
            added = rows.write(base.iceberg, spec, splits, written)
    notes = {**change.notes, _LAYOUT: json.dumps({"version": 1, "spec": spec.spec_id, "split": splits})}
    notes |= _attachment(base, change, written)
    gone = [file.data for file in removed.values()]
    snapshot = SnapshotWriter(base, schema, spec, written).write(added, gone, change.replaces_all, notes)
    locations.flush(written)
    return [
        *_reshaping(metadata, schema, spec, splits),
        ice.AddSnapshotUpdate(snapshot=snapshot),
        _pointing(metadata, snapshot.snapshot_id),
        *([ice.SetPropertiesUpdate(updates=lasting.as_properties(snapshot))] if change.lasts else []),
    ]


def prepare_rollback(base: IcebergTable, to: Snapshot, properties: Mapping[str, str]) -> list[ice.TableUpdate]:
    metadata = base.iceberg.metadata
    snapshot = metadata.snapshot_by_id(to.id)
    if snapshot is None:
        raise Conflict(f"the table {base.place} has no snapshot {to.id} any more")
    schema = next((each for each in metadata.schemas if each.schema_id == snapshot.schema_id), metadata.schema())
    noted = json.loads(base.summary(to).get(_LAYOUT, "{}"))
    if noted.get("version") == 1 and noted["spec"] in metadata.specs():
        spec, splits = metadata.specs()[noted["spec"]], noted["split"]
    else:
        # Another writer's snapshot: the newest layout of its files is the best witness.
        used = sorted(snapshot.manifests(base.iceberg.io), key=lambda each: each.sequence_number, reverse=True)
        specs = [*(metadata.specs()[each.partition_spec_id] for each in used), metadata.spec()]
        fitting = (each for each in specs if all(field.source_id in schema.field_ids for field in each.fields))
        spec = next(fitting, layouts.spec_for([], schema, metadata))
        splits = layouts.read_splits(base.properties, [to_column(field) for field in schema.fields])
    updates = [*_reshaping(metadata, schema, spec, splits), _pointing(metadata, to.id)]
    return [*updates, ice.SetPropertiesUpdate(updates=dict(properties))] if properties else updates


def expiring(snapshot_ids: list[int]) -> ice.TableUpdate:
    return ice.RemoveSnapshotsUpdate(snapshot_ids=snapshot_ids)


def _schema(base: IcebergTable, columns: Sequence[Column], replaces_all: bool) -> Schema:
    schema = layouts.schema_for(columns, base.iceberg.metadata) if replaces_all else base.iceberg.schema()
    given, wanted = [column.name for column in columns], [field.name for field in schema.fields]
    if sorted(map(str.lower, given)) != sorted(map(str.lower, wanted)):
        raise WarehouseError(f"{base.place} has the columns {', '.join(wanted)}, and the rows have {', '.join(given)}")
    if any(isinstance(schema.find_type(field_id), FixedType) for field_id in schema.field_ids):
        raise WarehouseError(f"Strata cannot write to {base.place}, which has a column of Iceberg's type fixed")
    return schema


def _layout(base: IcebergTable, change: Change, schema: Schema, rows: Rows) -> tuple[PartitionSpec, list[str]]:
    """The partition spec for all of a table's rows, and the keys that split its files further."""
    metadata, columns = base.iceberg.metadata, [to_column(field) for field in schema.fields]
    if change.keys is None:
        spec = layouts.carried_over(metadata, schema)
        return spec, layouts.read_splits(base.properties, columns)
    keys = layouts.over(columns, change.keys)
    shapes = transforms(keys, base.scratch.timezone)
    # A spec forces a file for each of its partitions, so with too many of them the last keys are left out of it.
    for length in reversed(range(len(keys) + 1)):
        spec = layouts.spec_for([shape for shape in shapes[:length] if shape], schema, metadata)
        if change.select is None or rows.fit(spec):
            break
    return spec, [key.expression for n, key in enumerate(keys) if n >= length or shapes[n] is None]


def _attachment(base: IcebergTable, change: Change, written: list[str]) -> Mapping[str, str]:
    noted = (attachments.notes_in(base.summary(snapshot)) for snapshot in base.ancestry())
    earlier: Mapping[str, str] = next(filter(None, noted), {})
    if change.attachment is None:
        return earlier if change.keeps_attachment else {}
    return attachments.write(base.iceberg.io, base.location, change.attachment, earlier, written)


def _reshaping(
    metadata: TableMetadata, schema: Schema, spec: PartitionSpec, splits: list[str]
) -> list[ice.TableUpdate]:
    updates: list[ice.TableUpdate] = []
    if metadata.schema_by_id(schema.schema_id) is None:
        updates += [ice.AddSchemaUpdate(schema_=schema), ice.SetCurrentSchemaUpdate(schema_id=-1)]
    elif schema.schema_id != metadata.current_schema_id:
        updates.append(ice.SetCurrentSchemaUpdate(schema_id=schema.schema_id))
    if spec.spec_id not in metadata.specs():
        updates += [ice.AddPartitionSpecUpdate(spec=spec), ice.SetDefaultSpecUpdate(spec_id=-1)]
    elif spec.spec_id != metadata.default_spec_id:
        updates.append(ice.SetDefaultSpecUpdate(spec_id=spec.spec_id))
    if any(field.source_id not in schema.field_ids for field in metadata.sort_order().fields):
        if metadata.sort_order_by_id(UNSORTED_SORT_ORDER.order_id) is None:
            updates.append(ice.AddSortOrderUpdate(sort_order=UNSORTED_SORT_ORDER))
        updates.append(ice.SetDefaultSortOrderUpdate(sort_order_id=UNSORTED_SORT_ORDER.order_id))
    noted = metadata.properties.get(layouts.SPLIT_PROPERTY)
    if splits and noted != layouts.write_splits(splits):
        updates.append(ice.SetPropertiesUpdate(updates={layouts.SPLIT_PROPERTY: layouts.write_splits(splits)}))
    elif noted and not splits:
        updates.append(ice.RemovePropertiesUpdate(removals=[layouts.SPLIT_PROPERTY]))
    return updates


def _pointing(metadata: TableMetadata, snapshot_id: int) -> ice.TableUpdate:
    """The branch keeps the retention that others gave it."""
    main = metadata.refs.get(MAIN_BRANCH)
    return ice.SetSnapshotRefUpdate(
        ref_name=MAIN_BRANCH,
        type=SnapshotRefType.BRANCH,
        snapshot_id=snapshot_id,
        max_ref_age_ms=main.max_ref_age_ms if main else None,
        max_snapshot_age_ms=main.max_snapshot_age_ms if main else None,
        min_snapshots_to_keep=main.min_snapshots_to_keep if main else None,
    )
