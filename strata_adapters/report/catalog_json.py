"""The JSON documents of the catalog's commands."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from strata_adapters.execution.results import Json, instant_text
from strata_adapters.report.values import columns_json

if TYPE_CHECKING:
    from strata_adapters.catalog.objects.vocabulary import Description, Entry, History, Migrated, Settled, Written
    from strata_adapters.store import Snapshot, Vacuumed

_OPERATION_NOTE = "strata.operation-id"


def entry_json(entry: Entry) -> Json:
    return {
        "id": entry.id or None,
        "kind": entry.kind,
        "name": entry.name,
        "slug": entry.slug,
        "coordinate": entry.coordinate,
        "comment": entry.comment,
        "creator": entry.creator,
        "created_at": instant_text(entry.created_at),
        **entry.labels.to_json(),
        "declared_tier": entry.declared.tier,
        "primary_key": list(entry.primary_key),
        "sql": entry.sql,
    }


def listing(entries: Sequence[Entry]) -> Json:
    return {"objects": list(map(entry_json, entries))}


def files(sizes: Mapping[str, int]) -> Json:
    return {"files": [{"path": path, "size": size} for path, size in sorted(sizes.items())]}


def changed(entry: Entry) -> Json:
    return {"object": entry_json(entry)}


def described(description: Description) -> Json:
    facts = {
        "columns": columns_json(description.columns),
        "rows": description.rows,
        "files": description.files,
        "size": description.size,
        "committed_at": instant_text(description.committed_at),
        "layout": description.layout or None,
        "place": description.place and str(description.place),
        "location": description.location,
        "status": description.status,
    }
    return {"object": entry_json(description.entry) | facts}


def written(write: Written) -> Json:
    facts = {"rows": write.rows, "snapshot": _id(write.snapshot), "operation": write.operation}
    return changed(write.entry) | facts | {"repeated": write.repeated}


def history(found: History) -> Json:
    """Oldest first."""
    ancestors = set(found.ancestors)
    snapshots = [
        _snapshot(each) | {"current": each.id == found.current, "undone": each.id not in ancestors}
        for each in found.snapshots
    ]
    return changed(found.entry) | {"snapshots": snapshots}


def vacuumed(tables: Mapping[str, Vacuumed], applied: bool) -> Json:
    return {"applied": applied, "tables": [{"coordinate": name, **vars(freed)} for name, freed in tables.items()]}


def reconciled(settled: Sequence[Settled]) -> Json:
    return {"operations": list(map(vars, settled))}


def migrated(tables: Sequence[Migrated], applied: bool) -> Json:
    # A place is written as its name.
    moves = [vars(t) | {"source": str(t.source), "destination": t.destination and str(t.destination)} for t in tables]
    return {"applied": applied, "tables": moves}


def _snapshot(snapshot: Snapshot) -> Json:
    counts = ("rows", "files", "size", "added_rows", "removed_rows", "added_files", "removed_files")
    return {
        "id": _id(snapshot.id),
        "parent": _id(snapshot.parent),
        "committed_at": instant_text(snapshot.committed_at),
        "action": snapshot.operation,
        "operation": snapshot.notes.get(_OPERATION_NOTE),
        **{name: getattr(snapshot, name) for name in counts},
    }


def _id(snapshot: int | None) -> str | None:
    """As text: JavaScript and jq would round its 63 bits."""
    return None if snapshot is None else str(snapshot)
