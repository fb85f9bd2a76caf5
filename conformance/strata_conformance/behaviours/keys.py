"""Refresh by key, which the plain SQL of the base classes gives to every warehouse."""

from __future__ import annotations

from strata_conformance.behaviours.registry import behaviours, start
from strata_conformance.lab import Lab


@behaviours(
    keys_are_replaced_over_a_join=(
        "select r.id, r.g, r.n, d.label from $raw r left join $dim d on d.g = r.g",
        "select g, max(label) as label, max(n) as top from $m group by g",
    ),
    sums_follow_a_change=(
        "select g, count(*) as events, sum(n) as total from $raw group by g",
        "select count(*) as kinds, sum(events) as events from $m",
    ),
)
def _by_key(lab: Lab, sql: str, below: str) -> None:
    lab.table("dim", "g string, label string", ("a", "first"))
    start(lab, sql, "")
    # A table's feed may begin only with its next write, and the step from a mirror to a feed takes a whole build.
    lab.insert("dim", ("b", "second"))
    lab.insert("raw", (7, None, "a", 7))
    lab.model("below", below)
    lab.refresh(partial="always", full_refresh=True)
    lab.update("raw", {"g": None}, id=1)
    lab.delete("raw", id=4)
    lab.insert("raw", (2, "2025-01-31", "b", 2), (6, None, "c", None))
    lab.update("dim", {"label": "other"}, g="b")
    result = lab.refresh(partial="always")
    assert result.keys is not None, result.notes
    assert lab.refresh(partial="never").action == "skipped"
