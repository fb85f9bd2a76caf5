"""Finds what changed in a model's inputs: the difference between their fingerprints and those in its ledger."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from strata_adapters.analysis.edges import Edge
from strata_adapters.changes.bound_model import BoundModel
from strata_adapters.changes.coarsening import as_recorded
from strata_adapters.changes.fingerprints import Probe, list_partitions
from strata_adapters.changes.following import Follower, Trail
from strata_adapters.changes.inputs import WHOLE
from strata_adapters.changes.spreading import ReachFinder
from strata_adapters.errors import WarehouseError
from strata_adapters.partitioning import Partition, Slice, SliceSet, everything, is_everything
from strata_adapters.planning.by_key import prefers_keys
from strata_adapters.planning.decision import Change, Differences
from strata_adapters.planning.facts import TableFacts
from strata_adapters.planning.policy import Policy
from strata_adapters.planning.reach import seeing
from strata_adapters.planning.skipping import Search
from strata_adapters.receipts import MOST_LISTED, Fingerprints, InputRecord, Ledger, PartitionRecord, Receipt, Tally
from strata_adapters.tables import Column, typed_names
from strata_adapters.warehouse import Warehouse

Partitions = Mapping[Partition, PartitionRecord]


@dataclass(frozen=True)
class Detection:
    """`ledger` has the table's partitions and the inputs as they are now; it is None if nothing was looked at.

    `edges` are those by which the inputs were fingerprinted: as proved, unless a key failed on the rows.
    """

    differences: Differences = field(default_factory=Differences)
    ledger: Ledger | None = None
    edges: Mapping[str, Edge] = field(default_factory=dict)
    trail: Trail = field(default_factory=Trail)


class Detector:
    """With `keeps_content`, a table's partitions are hashed as well as counted."""

    def __init__(
        self, warehouse: Warehouse, policy: Policy, follower: Follower, *, writes: bool, keeps_content: bool
    ) -> None:
        self._follower = follower
        self._warehouse = warehouse
        self._policy = policy
        self._writes = writes
        self._keeps_content = keeps_content

    def detect(
        self, bound: BoundModel, facts: TableFacts, stored: Ledger | None, search: Search, names: Collection[str]
    ) -> Detection:
        """`names` are the inputs to look at. The others are about to be refreshed."""
        whole, receipt = everything(len(bound.model.partition_by)), facts.receipt
        before = stored or Ledger(unsettled=whole)
        partitions, edited = before.partitions if search.same_partitions else {}, frozenset[Slice]()
        unlisted = before.unlisted if search.same_partitions else Tally()

        def every_partition() -> Partitions:
            return self._partitions(bound, receipt, {}) if receipt and unlisted.partitions else partitions

        finder = ReachFinder(bound, self._warehouse.dialect, every_partition)
        edges, records, changes = {}, {}, {}
        for name in names:
            old, edge, advanced = before.inputs.get(name), bound.edges[name], None
            trusted = None if search.distrusts else old
            if trusted and receipt and name in receipt.cursors and name in search.compared:
                advanced = self._advanced(bound, name, trusted, receipt.cursors[name])
            edges[name], records[name] = (edge, advanced) if advanced else _record(bound, name, edge, trusted)
            if name in search.compared:
                by_key = advanced is not None and prefers_keys(bound.model, self._policy)
                changes[name] = _change(bound, finder, name, edges[name], old, records[name], by_key=by_key)
        if receipt and search.follows_date:
            changes["current_date"] = finder.of_date(receipt.today, self._policy.today)
        if (
            finder.has_read
            and self._writes
            and moved_since(bound, Detection(ledger=Ledger({}, records), edges=edges), whole)
        ):
            why = "an input changed while the partitions that it reaches were being looked up"
            changes = {
                name: replace(c or Change(whole, "rows changed"), slices=whole, why_broadcast=why)
                for name, c in changes.items()
            }

        unmeasured = search.measures_table or stored is None
        picks = unlisted.partitions and (self._policy.backfill or bound.model.declared.batch_size)
        if receipt and search.finds_edits:
            partitions, edited = _with_edits(bound, partitions, self._partitions(bound, receipt, partitions))
            edited, unlisted = whole if unlisted.partitions else edited, Tally()
        elif receipt and search.same_partitions and (unmeasured or picks) and not facts.target_change:
            partitions, unlisted = self._partitions(bound, receipt, partitions), Tally()
        elif before.owed:
            partitions, unlisted = every_partition(), Tally()
        differences = Differences(
            {name: change for name, change in changes.items() if change and change.slices},
            bound.key_types,
            partitions.keys(),
            {part for name, record in records.items() if not edges[name].key_queries for part in record.totals()},
            before.unsettled if search.resumes else frozenset(),
            edited,
            before.owed,
            unlisted.partitions,
        )
        return Detection(differences, Ledger(partitions, records, unlisted=unlisted), edges)

    def _advanced(self, bound: BoundModel, name: str, old: InputRecord, cursor: str) -> InputRecord | None:
        """The record as the input's change leaves it, by the keys that it had, unless it then has too many slices."""
        probe = bound.probe(name, bound.edges[name])
        if probe.by_bucket:
            return self._follower.advanced(name, bound.inputs[name], probe, old, cursor)
        if old.probe != probe.name or (used := as_recorded(probe, old)) is None:
            return None
        new = self._follower.advanced(name, bound.inputs[name], used, replace(old, probe=used.name), cursor)
        return replace(new, probe=probe.name) if new and len(new.totals()) <= MOST_LISTED else None

    def _partitions(self, bound: BoundModel, receipt: Receipt, recorded: Partitions) -> Partitions:
        """The table's partitions as they are, with the versions that were recorded for them."""
        table = self._warehouse.dialect.relation(bound.model.relation)
        hashed = receipt.columns if self._keeps_content else ()
        found = list_partitions(self._warehouse, table, bound.partition_terms, hashed, receipt.version)
        return {at: replace(now, version=recorded[at].version) if at in recorded else now for at, now in found.items()}


def moved_since(
    bound: BoundModel,
    detection: Detection,
    rebuilt: frozenset[Slice],
    filters: Mapping[str, str] | None = None,
    mirrored: Collection[str] = (),
) -> frozenset[Slice]:
    """The rebuilt slices whose inputs may have moved between being fingerprinted and being read, if not `mirrored`."""
    assert detection.ledger is not None
    unsettled = frozenset[Slice]()
    for name, rows in bound.inputs.items():
        if name in mirrored or rows.holds_still:
            continue
        if rows.version is not None:
            unsettled |= rebuilt if rows.moved() else frozenset()
            continue
        edge, before = detection.edges[name], detection.ledger.inputs[name]
        probe = bound.probe(name, edge)
        if probe.by_bucket:
            unsettled |= rebuilt if rows.scan_buckets(probe, again=True) != before.segments else frozenset()
            continue
        used = as_recorded(probe, before) or probe
        # A filter may cut through a slice whose key is left open, so all is read.
        where = (filters or {}).get(name) if used.name == probe.name else None
        moved = _differing(before.totals(), rows.read(used, [WHOLE], where).get(WHOLE, {}))
        if edge.reach:
            unsettled |= seeing(rebuilt, moved, edge.ranged, edge.reach)
            continue
        moved = frozenset(filter(SliceSet(rebuilt).overlaps, moved))
        unsettled |= rebuilt if is_everything(moved) else moved
    return unsettled


def _differing(before: Fingerprints, after: Fingerprints) -> frozenset[Slice]:
    return frozenset(part for part in {*before, *after} if before.get(part) != after.get(part))


def _record(bound: BoundModel, name: str, edge: Edge, old: InputRecord | None) -> tuple[Edge, InputRecord]:
    """The input's fingerprints now. Only segments that `old` does not vouch for are read."""
    rows, probe = bound.inputs[name], bound.probe(name, edge)
    known = old.segments if old and old.probe == probe.name else {}
    versions = dict.fromkeys(known, rows.version) if probe.by_bucket else rows.segments()
    kept = {at: segment for at, segment in known.items() if segment.version and segment.version == versions.get(at)}
    try:
        if probe.by_bucket:
            scanned = {} if kept else rows.scan_buckets(probe)
        else:
            scanned = rows.scan(_as_before(probe, old, versions), [at for at in versions if at not in kept])
    except WarehouseError as error:
        if not any(probe.keys):
            raise
        # The model may filter out the very rows on which its key cannot be computed.
        why = f"its key cannot be computed for every row ({error.message.splitlines()[0]})"
        return _record(bound, name, Edge.broadcast(len(probe.keys), why), old)
    return edge, InputRecord(probe.name, probe.columns, kept | scanned)


def _as_before(probe: Probe, old: InputRecord | None, segments: Collection[str]) -> Probe:
    """A table that had too many partitions is not read by all keys again, only to find that once more."""
    if old is None or old.probe != probe.name or not {*segments, *old.segments} <= {WHOLE}:
        return probe
    return (old.total[0] > MOST_LISTED and as_recorded(probe, old)) or probe


def _change(
    bound: BoundModel,
    finder: ReachFinder,
    name: str,
    edge: Edge,
    old: InputRecord | None,
    new: InputRecord,
    *,
    by_key: bool,
) -> Change | None:
    whole = everything(len(bound.partition_terms))
    if old and typed_names(old.columns) != typed_names(new.columns):
        return Change(whole, _column_change(old.columns, new.columns), retyped=True)
    if old is None or old.probe != new.probe:
        return Change(whole, "it may have changed, and its earlier fingerprints cannot be compared")
    if edge.key_queries:
        return finder.of_join_keys(edge, old, new, by_key=by_key)
    slices = _differing(old.totals(), new.totals())
    if is_everything(slices) and any(edge.keys):
        edge = Edge.broadcast(len(edge.keys), f"it has rows for over {MOST_LISTED:,} partitions, too many to list")
    return finder.of_slices(edge, slices, bound.inputs[name].explain_change(old.segments)) if slices else None


def _column_change(before: Collection[Column], after: Collection[Column]) -> str:
    old, new = dict(typed_names(before)), dict(typed_names(after))
    changes = [f"column {name} is new" for name in new if name not in old]
    changes += [f"column {name} is gone" for name in old if name not in new]
    changes += [f"column {n} was {old[n]}, is {new[n]}" for n in new if n in old and old[n] != new[n]]
    return ", ".join(changes) or "its columns are in another order"


def _with_edits(bound: BoundModel, recorded: Partitions, found: Partitions) -> tuple[Partitions, frozenset[Slice]]:
    """The partitions that were found, and those that are not provably as Strata wrote them."""
    edited = frozenset[Slice](at for at in {*found, *recorded} if found.get(at) != recorded.get(at))
    if edited and not all(key_type.is_exact for key_type in bound.key_types):
        edited = everything(len(bound.key_types))
    # A backfill may leave some as they are, and no version vouches for those.
    return {at: replace(each, version="") if at in edited else each for at, each in found.items()}, edited
