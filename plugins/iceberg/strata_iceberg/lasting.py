"""Keeps a copy of one snapshot's entry among the table's properties, where other engines' maintenance leaves it.

Compaction makes a snapshot without Strata's notes, and expiry then removes the one that had them.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress

from pyiceberg.table.snapshots import Snapshot

_PROPERTY = "strata-lasting-snapshot"


def as_properties(snapshot: Snapshot) -> dict[str, str]:
    return {_PROPERTY: json.dumps({"version": 1, "snapshot": json.loads(snapshot.model_dump_json())})}


def read(properties: Mapping[str, str]) -> Snapshot | None:
    with suppress(ValueError, KeyError, TypeError):  # anyone may edit a property
        noted = json.loads(properties[_PROPERTY])
        return Snapshot.model_validate(noted["snapshot"]) if noted["version"] == 1 else None
    return None
