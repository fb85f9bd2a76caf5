"""The second half of planning: from a judgement and the differences found in the inputs, to one plan."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from strata_adapters.errors import ModelError, Refusal
from strata_adapters.partitioning import Partition, Slice, SliceSet, everything, is_everything, partitions_in
from strata_adapters.planning.backfill import backfill_slices
from strata_adapters.planning.facts import Facts
from strata_adapters.planning.freezing import FrozenPartitions, frozen_partitions
from strata_adapters.planning.judgement import CHECKS_CHANGED, Judgement, Need, changed_aspects
from strata_adapters.planning.policy import Policy
from strata_adapters.planning.reasons import Action, Code, Reason, counted
from strata_adapters.project.graph import Model
from strata_adapters.tables import DataType

#: Up to this many partitions are never "most" of a table.
FEW = 10
_CALL_FOR_A_BUILD = (Code.NEVER_BUILT, Code.DEFINITION_CHANGED, Code.TARGET_CHANGED, Code.FORCED)


@dataclass(frozen=True)
class Change:
    """How one input differs from what the model consumed. `retyped` means that the columns read are other ones."""

    slices: frozenset[Slice]
    detail: str
    why_broadcast: str | None = None
    retyped: bool = False


@dataclass(frozen=True)
class Differences:
    """`partitions` are the table's own; `offered` are the slices that its inputs now have rows for."""

    changes: Mapping[str, Change] = field(default_factory=dict)
    key_types: tuple[DataType, ...] = ()
    partitions: Collection[Partition] = ()
    offered: Collection[Slice] = ()
    unsettled: frozenset[Slice] = frozenset()
    edited: frozenset[Slice] = frozenset()
    owed: frozenset[Slice] = frozenset()
    #: How many more partitions the table has.
    unlisted: int = 0


@dataclass(frozen=True)
class Plan:
    """What to do for one model.

    `slices` are what is rebuilt or, when `merges`, merged; None is the whole. `left` stays to be done afterwards.
    Of a plan that `is_batch`, `later` are the next batches, and `doubtful` must be looked at again by the next run.
    A plan that `takes_frozen` builds old partitions too, and what it leaves undone must not freeze meanwhile.
    """

    action: Action
    reasons: tuple[Reason, ...] = ()
    notes: tuple[str, ...] = ()
    slices: frozenset[Slice] | None = None
    left: frozenset[Slice] = frozenset()
    merges: bool = False
    frozen: FrozenPartitions | None = None
    takes_frozen: bool = False
    refusal: ModelError | None = None
    is_batch: bool = False
    later: frozenset[Slice] = frozenset()
    doubtful: frozenset[Slice] = frozenset()
    #: Set for a refresh by key: what to do should that turn out not to work, or not to pay.
    otherwise: Plan | None = None
    #: Whether keys were worth a try, and are not used.
    misses_keys: bool = False
    #: Those of the notes that say why the whole model is built.
    why_whole: tuple[str, ...] = ()

    @property
    def by_key(self) -> bool:
        return self.otherwise is not None

    def whole_because(self, *notes: str) -> Plan:
        return replace(self, notes=(*self.notes, *notes), why_whole=notes)


def decide(model: Model, facts: Facts, judgement: Judgement, found: Differences, policy: Policy) -> Plan:
    if judgement.refusal:
        return Plan(Action.FAILED, judgement.reasons, refusal=judgement.refusal)
    frozen = frozen_partitions(model, found.key_types, policy, facts.history) if found.key_types else None
    # A table with no rows has nothing to keep, so it gets its old partitions too.
    frozen = frozen.but_for(found.owed, found.partitions) if frozen and facts.history else None
    starts = not facts.history or (policy.full_refresh and policy.allow_removal)
    takes_frozen = model.declared.frozen_after is not None and (starts or bool(found.owed))
    reasons, due, notes = _due(model, facts, judgement, found, frozen, policy)
    merges = facts.traits.accumulates and judgement.need < Need.START_OVER
    plan = Plan(Action.BUILT, reasons, notes, merges=merges, frozen=frozen, takes_frozen=takes_frozen)
    if policy.backfill:
        return _backfill(model, facts, judgement, found, plan, due, policy)
    if not due:
        return replace(plan, action=Action.VERIFIED if reasons else Action.SKIPPED)
    if merges:
        return replace(plan, action=Action.REFRESHED)
    if is_everything(due):
        if model.partition_by and judgement.need < Need.EVALUATE:
            broadcast = ((name, change.why_broadcast) for name, change in found.changes.items())
            plan = plan.whole_because(
                *(f"a change in {n} rebuilds the whole model: {why}" for n, why in broadcast if why)
            )
        called_for = not model.partition_by or any(
            each.code in _CALL_FOR_A_BUILD and each != CHECKS_CHANGED for each in reasons
        )
        if policy.strict and not called_for:
            causes = plan.why_whole or [each.detail for each in reasons]
            return replace(plan, action=Action.FAILED, refusal=strict_refusal(model, "; ".join(causes)))
        return plan
    if policy.strict or model.declared.batch_size or policy.partial == "always":
        return replace(plan, action=Action.REFRESHED, slices=due)
    if policy.partial == "never":
        return plan.whole_because("rebuilt whole, since partial is never")
    touched = count_touched(due, found)
    if touched > FEW and touched > max(len({*found.partitions, *due}), found.unlisted) / 2:
        return plan.whole_because(f"rebuilt whole, since most partitions changed ({touched:,})")
    return replace(plan, action=Action.REFRESHED, slices=due)


def count_touched(slices: frozenset[Slice], found: Differences) -> int:
    return max(len(slices), len(partitions_in(slices, found.partitions)))


def strict_refusal(model: Model, cause: str) -> ModelError:
    return Refusal(
        f"--strict forbids rebuilding this model whole: {cause}",
        hint=f"`strata explain {model.name}` points at the SQL. To rebuild it all the same, run without --strict.",
        position=model.declared.name.position(),
    )


def instead_of_partial(model: Model, plan: Plan, cause: str, policy: Policy) -> Plan:
    """What to do when the staged partitions turn out not to fit the table."""
    refusal = backfill_refusal(model) if policy.backfill else strict_refusal(model, cause) if policy.strict else None
    notes = (*plan.notes, f"rebuilt whole, since {cause}")
    return Plan(Action.BUILT, plan.reasons, notes, merges=plan.merges, frozen=plan.frozen, refusal=refusal)


def _due(
    model: Model,
    facts: Facts,
    judgement: Judgement,
    found: Differences,
    frozen: FrozenPartitions | None,
    policy: Policy,
) -> tuple[tuple[Reason, ...], frozenset[Slice], tuple[str, ...]]:
    """All the reasons, the slices that differ from the SQL and may be touched, and remarks on those."""
    whole = everything(len(model.partition_by))
    reasons, notes = list(judgement.reasons), []
    due = set(whole if judgement.need >= Need.EVALUATE else ())
    causes = [
        (Code.DEFINITION_CHANGED if change.retyped else Code.INPUT_CHANGED, f"{name}: {change.detail}", change.slices)
        for name, change in found.changes.items()
    ]
    causes += [
        (Code.INPUT_CHANGED, "an earlier run left changes to be made", found.unsettled),
        (Code.TARGET_CHANGED, f"they differ in {counted(len(found.edited), 'partition')}", found.edited),
    ]
    if frozen and facts.receipt and frozen.thawed_since(facts.receipt.frozen_before):
        causes.append((Code.INPUT_CHANGED, "the clock went back, so frozen partitions thawed", whole))
    untouched: set[Slice] = set()
    for code, detail, slices in causes:
        live = {part for part in slices if not (frozen and frozen.holds(part))}
        untouched |= slices - live
        due |= live
        reasons += [Reason(code, detail)] if live else []
    if untouched:
        notes.append(f"{counted(len(untouched), 'frozen partition')} changed upstream, and stayed as before")
    if due and facts.receipt and facts.receipt.volatile:
        due |= whole
    return tuple(reasons), frozenset(due), tuple(notes)


def _backfill(
    model: Model,
    facts: Facts,
    judgement: Judgement,
    found: Differences,
    plan: Plan,
    due: frozenset[Slice],
    policy: Policy,
) -> Plan:
    """Rebuild the slices asked for, whether or not they changed, and leave all else that is due."""
    respecified = facts.table and facts.receipt and "partition_by" in changed_aspects(model, facts.receipt)
    broken = judgement.has(Code.TARGET_CHANGED) and judgement.need is not Need.RECHECK
    unfit = broken or (facts.traits.accumulates and not plan.merges)
    if respecified or unfit or not all(key_type.is_exact for key_type in found.key_types):
        return Plan(Action.FAILED, plan.reasons, refusal=backfill_refusal(model))
    asked = backfill_slices(model, found.key_types, [*found.partitions, *found.offered], policy)
    slices = frozenset(part for part in asked if not (plan.frozen and plan.frozen.holds(part)))
    notes: tuple[str, ...] = (
        ("frozen partitions were kept; add --allow-removal to rebuild them too",) if slices != asked else ()
    )
    settled = SliceSet(slices)
    left = frozenset(part for part in due if not settled.covers(part))
    notes += ("other partitions are still stale; a run without --partition settles them",) if left else ()
    if not slices:
        return Plan(Action.SKIPPED, plan.reasons, notes or ("no partition lies in that range",), left=left)
    reasons = (*plan.reasons, Reason(Code.FORCED, "--partition"))
    return replace(plan, action=Action.REFRESHED, reasons=reasons, notes=notes, slices=slices, left=left)


def backfill_refusal(model: Model) -> ModelError:
    return ModelError(
        "single partitions of this table cannot be rebuilt now, since all of it has to be",
        hint="Run without --partition.",
        position=model.declared.name.position(),
    )
