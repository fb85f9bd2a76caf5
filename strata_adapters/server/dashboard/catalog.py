"""The catalog as one tree, of all that the lake's caller may see."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from strata_adapters.errors import StrataError
from strata_adapters.execution.results import Json
from strata_adapters.redaction import redact, redact_document
from strata_adapters.report import catalog_json

if TYPE_CHECKING:
    from strata_adapters.catalog.lake import Lake

_MOST_DESCRIBED = 200
_SNAPSHOTS_KEPT = 20
_FACTS = ("columns", "rows", "files", "committed_at", "status")


def tree(lake: Lake, parent: str | None = None) -> list[Json]:
    return [
        {"id": entry.id or entry.coordinate, "name": entry.name, "path": entry.path, "coordinate": entry.coordinate}
        | {"kind": entry.kind, "tier": entry.tier, "comment": entry.comment and redact(entry.comment)}
        | ({"objects": tree(lake, entry.id or entry.coordinate)} if entry.kind in ("catalog", "schema") else {})
        for entry in lake.ls(parent)
    ]


def descriptions(lake: Lake, objects: Sequence[Json]) -> list[tuple[str, Json]]:
    """By id, for a report, which has no server to ask. It holds no rows."""
    found = []
    for each in list(_leaves(objects))[:_MOST_DESCRIBED]:
        with suppress(StrataError):
            about = catalog_json.described(lake.show(each["id"]))["object"]
            snapshots = catalog_json.history(lake.history(each["id"]))["snapshots"] if each["kind"] == "table" else None
            told = {"about": {name: about[name] for name in _FACTS}}
            found.append((each["id"], redact_document(told | {"history": snapshots and snapshots[-_SNAPSHOTS_KEPT:]})))
    return found


def _leaves(objects: Sequence[Json]) -> Iterator[Json]:
    for each in objects:
        yield from _leaves(each["objects"]) if "objects" in each else [each]
