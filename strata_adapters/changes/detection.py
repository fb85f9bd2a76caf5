"""Finds what changed in a model's inputs: the difference between their fingerprints and those in its ledger."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from strata_adapters.analysis.edges import Edge
from strata_adapters.changes.bound_model import Blueprint
from strata_adapters.changes.fingerprints import list_partitions
from strata_adapters.changes.inputs import WHOLE
from strata_adapters.changes.spreading import Spreading
from strata_adapters.errors import WarehouseError
from strata_adapters.partitioning import Partition, Slice, SliceSet, everything, is_everything
from strata_adapters.planning.decision import Change, Differences
from strata_adapters.planning.judgement import Facts, Need, changed_aspects, date_moved
from strata_adapters.planning.reach import seeing
from strata_adapters.receipts import Fingerprints, InputRecord, Ledger, PartitionRecord
from strata_adapters.tables import Column


@dataclass(frozen=True)
class Survey:
    """`ledger` has the table's partitions and the inputs as they are now; it is None if no version moved."""

    differences: Differences = field(default_factory=Differences)
    ledger: Ledger | None = None


def survey(blueprint: Blueprint, facts: Facts, need: Need, waiting: Collection[str] = ()) -> Survey:
    """`waiting` names inputs that are about to be refreshed, and so are not looked at."""
    context, model, receipt = blueprint.context, blueprint.model, facts.receipt
    if need is Need.NOTHING or (need is Need.START_OVER and not context.writes and not context.policy.backfill):
        return Survey()
    inputs = {name: each for name, each in blueprint.inputs.items() if name not in waiting}
    # An earlier release kept no content, so it is taken from the table as it stands.
    unmeasured = receipt and context.writes and not (receipt.content or model.handed or context.store.is_on_tables)
    if receipt and need is Need.COMPARE and not receipt.unsettled and not context.policy.backfill and not unmeasured:
        unmoved = all(each.version and each.version == receipt.inputs.get(name) for name, each in inputs.items())
        if unmoved and not _may_thaw(blueprint, facts) and not date_moved(model, receipt, context.policy):
            return Survey(Differences(key_types=receipt.key_types))

    stored = context.ledger(model) if facts.table else None
    before = stored or Ledger(unsettled=everything(len(model.keys)))
    distrust = need is Need.RECHECK or context.policy.full_refresh
    comparable = receipt and facts.rows and "partition_by" not in changed_aspects(model, receipt)
    partitions, edited = before.partitions if comparable else {}, frozenset[Slice]()
    spreading, records, changes = Spreading(blueprint, partitions), {}, {}
    for name, each in inputs.items():
        old = before.inputs.get(name)
        records[name] = _record(blueprint, name, None if distrust else old)
        vouched_for = receipt and each.version and each.version == receipt.inputs.get(name) and not distrust
        if need is not Need.START_OVER and not vouched_for:
            changes[name] = _change(blueprint, spreading, name, old, records[name])
    if receipt and need < Need.EVALUATE and date_moved(model, receipt, context.policy):
        changes["current_date"] = spreading.of_date(receipt.today)
    whole = everything(len(model.keys))
    if spreading.has_read and context.writes and moved_since(blueprint, Ledger({}, records), whole, {}):
        why = "an input changed while the partitions that it reaches were being looked up"
        changes = {
            name: replace(c or Change(whole, "rows changed"), slices=whole, why_broadcast=why)
            for name, c in changes.items()
        }

    if need is Need.RECHECK and facts.is_edited:
        partitions, edited = _recheck_table(blueprint, facts, partitions)
        # A backfill may leave some as they are, and no version vouches for those.
        partitions = {at: replace(each, version="") if at in edited else each for at, each in partitions.items()}
    elif comparable and (unmeasured or stored is None) and not facts.target_change and not model.handed:
        partitions, _ = _recheck_table(blueprint, facts, partitions)
    differences = Differences(
        {name: change for name, change in changes.items() if change and change.slices},
        tuple(key.type for key in blueprint.keys),
        partitions.keys(),
        {part for name, record in records.items() if not blueprint.edges[name].carriers for part in record.totals()},
        frozenset() if need is Need.START_OVER else before.unsettled,
        edited,
        before.owed,
    )
    return Survey(differences, Ledger(partitions, records))


def moved_since(
    blueprint: Blueprint, surveyed: Ledger, rebuilt: frozenset[Slice], filters: Mapping[str, str]
) -> frozenset[Slice]:
    """The rebuilt slices whose inputs may have moved between being fingerprinted and being read."""
    unsettled = frozenset[Slice]()
    for name, rows in blueprint.inputs.items():
        if rows.version is not None:
            unsettled |= rebuilt if rows.moved() else frozenset()
            continue
        probe, edge, before = blueprint.probe(name), blueprint.edges[name], surveyed.inputs[name]
        if probe.by_bucket:
            unsettled |= rebuilt if rows.scan_buckets(probe, again=True) != before.segments else frozenset()
            continue
        moved = _differing(before.totals(), rows.read(probe, [WHOLE], filters.get(name)).get(WHOLE, {}))
        if edge.reach:
            unsettled |= seeing(rebuilt, moved, edge.ranged, edge.reach)
            continue
        moved = frozenset(filter(SliceSet(rebuilt).overlaps, moved))
        unsettled |= rebuilt if is_everything(moved) else moved
    return unsettled


def _differing(before: Fingerprints, after: Fingerprints) -> frozenset[Slice]:
    return frozenset(part for part in {*before, *after} if before.get(part) != after.get(part))


def _may_thaw(blueprint: Blueprint, facts: Facts) -> bool:
    span, edge = blueprint.model.declared.frozen_after, facts.receipt.frozen_before if facts.receipt else None
    return span is not None and edge is not None and blueprint.context.policy.now - span < edge


def _record(blueprint: Blueprint, name: str, old: InputRecord | None) -> InputRecord:
    """The input's fingerprints now. Only segments that `old` does not vouch for are read."""
    rows, probe = blueprint.inputs[name], blueprint.probe(name)
    known = old.segments if old and old.probe == probe.name else {}
    versions = dict.fromkeys(known, rows.version) if probe.by_bucket else rows.segments()
    kept = {at: segment for at, segment in known.items() if segment.version and segment.version == versions.get(at)}
    try:
        if probe.by_bucket:
            scanned = {} if kept else rows.scan_buckets(probe)
        else:
            scanned = rows.scan(probe, [at for at in versions if at not in kept])
    except WarehouseError as error:
        if not any(probe.keys):
            raise
        # The model may filter out the very rows on which its key cannot be computed.
        why = f"its key cannot be computed for every row ({error.message.splitlines()[0]})"
        blueprint.edges[name] = Edge.broadcast(len(probe.keys), why)
        return _record(blueprint, name, old)
    return InputRecord(probe.name, probe.columns, kept | scanned)


def _change(
    blueprint: Blueprint, spreading: Spreading, name: str, old: InputRecord | None, new: InputRecord
) -> Change | None:
    whole = everything(len(blueprint.keys))
    if old and _typed(old.columns) != _typed(new.columns):
        return Change(whole, _column_change(old.columns, new.columns), retyped=True)
    if old is None or old.probe != new.probe:
        return Change(whole, "it may have changed, and its earlier fingerprints cannot be compared")
    if blueprint.edges[name].carriers:
        return spreading.of_join_keys(name, old, new)
    slices = _differing(old.totals(), new.totals())
    return spreading.of_slices(name, slices, blueprint.inputs[name].explain_change(old.segments)) if slices else None


def _typed(columns: Collection[Column]) -> list[tuple[str, str]]:
    return [(column.name, str(column.type)) for column in columns]


def _column_change(before: Collection[Column], after: Collection[Column]) -> str:
    old, new = dict(_typed(before)), dict(_typed(after))
    changes = [f"column {name} is new" for name in new if name not in old]
    changes += [f"column {name} is gone" for name in old if name not in new]
    changes += [f"column {n} was {old[n]}, is {new[n]}" for n in new if n in old and old[n] != new[n]]
    return ", ".join(changes) or "its columns are in another order"


def _recheck_table(
    blueprint: Blueprint, facts: Facts, recorded: Mapping[Partition, PartitionRecord]
) -> tuple[dict[Partition, PartitionRecord], frozenset[Slice]]:
    """The table's partitions as they are, and those that are not provably as Strata wrote them."""
    assert facts.receipt is not None
    context = blueprint.context
    table = context.dialect.relation(blueprint.model.relation)
    hashed = () if context.store.is_on_tables else facts.receipt.columns
    found = list_partitions(context.warehouse, table, blueprint.terms, hashed, facts.receipt.version)
    found = {at: replace(now, version=recorded[at].version) if at in recorded else now for at, now in found.items()}
    edited = frozenset[Slice](at for at in {*found, *recorded} if found.get(at) != recorded.get(at))
    exact = all(key.type.is_exact for key in blueprint.keys)
    return found, edited if exact or not edited else everything(len(blueprint.keys))
