"""Fingerprints by fewer keys, where an input has too many partitions to keep one for each."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from strata_adapters.changes.fingerprints import Probe
from strata_adapters.partitioning import fixed_positions
from strata_adapters.receipts import MOST_LISTED, Fingerprints, InputRecord, summed
from strata_adapters.tables import TEMPORAL


def coarsened(probe: Probe, found: Mapping[str, Fingerprints]) -> Mapping[str, Fingerprints]:
    """Keys are left open one by one, times last, until few slices remain. A segment may have one of its own."""
    order = sorted(((key.type.kind not in TEMPORAL, at) for at, key in enumerate(probe.keys) if key), reverse=True)
    for _, at in order:
        if len({part for each in found.values() for part in each}) <= MOST_LISTED + len(found):
            break
        found = {name: _opened(each, at) for name, each in found.items()}
    return found


def as_recorded(probe: Probe, record: InputRecord) -> Probe | None:
    """The probe without the keys that the record leaves open; None if its slices do not agree on those."""
    shapes = {fixed_positions(part) for part in record.totals()}
    if len(shapes) != 1:
        return None if shapes else probe
    [fixed] = shapes
    return replace(probe, keys=[key if at in fixed else None for at, key in enumerate(probe.keys)])


def _opened(fingerprints: Fingerprints, position: int) -> Fingerprints:
    return summed(((*part[:position], ..., *part[position + 1 :]), sums) for part, sums in fingerprints.items())
