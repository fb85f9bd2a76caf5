"""When a model is refreshed by key. A wrong choice here costs time, and never correctness."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from strata_adapters.analysis.grain import Grain
from strata_adapters.planning.decision import FEW, Differences, Plan, count_touched
from strata_adapters.planning.facts import Facts
from strata_adapters.planning.judgement import Judgement, Need, date_moved
from strata_adapters.planning.policy import Policy
from strata_adapters.planning.reasons import Action
from strata_adapters.project.graph import Model
from strata_adapters.receipts import Cost, Receipt

#: A model that is built faster, or from fewer rows, is not worth any copies.
COSTLY_SECONDS, COSTLY_ROWS = 0.15, 100_000
#: Past this share of an input's rows, or of a table's rows or partitions, a whole build is about as cheap.
_LARGE_CHANGE, _LARGE_SCOPE, _MANY_PARTITIONS = 0.1, 0.25, 0.1
_LARGE_GROUP = 50
#: Up to this many rows, a whole build is compared with the old table, so that the models below can go by key.
_CHEAP_TO_COMPARE = 250_000
#: After so many misses in a row, a model follows no input for so many refreshes, which spares the upkeep of copies.
_TRIES, _PAUSE = 3, 7


@dataclass(frozen=True)
class ChangeSize:
    """`rows` came or went, of an input that has `of`. `unknown` says why it is not known which."""

    rows: int = 0
    of: int = 0
    unknown: str | None = None


def may_follow(model: Model, policy: Policy) -> bool:
    """Whether knowing its inputs' changes row by row can be of any use to the model."""
    return not (policy.partial == "never" or model.handed or model.declared.batch_size)


def prefers_keys(model: Model, policy: Policy) -> bool:
    """Whether nobody asked for its partitions, so that it may go by key without finding out which of them are due."""
    return policy.partial == "auto" and may_follow(model, policy) and not (policy.strict or policy.backfill)


def follows_from_the_start(model: Model, rows_read: int, policy: Policy) -> bool:
    """Any other waits until it has seen an input change. The inputs of an scd2 model are known to."""
    keeps_versions = model.declared.merge is not None and model.declared.merge.strategy == "scd2"
    return policy.partial == "always" or (keeps_versions and rows_read >= COSTLY_ROWS)


def is_pausing(facts: Facts, policy: Policy) -> bool:
    cost = facts.receipt.cost if facts.receipt else None
    return policy.partial == "auto" and cost is not None and cost.misses % (_TRIES + _PAUSE) >= _TRIES


def suits(
    model: Model, facts: Facts, judgement: Judgement, found: Differences, plan: Plan, policy: Policy, *, is_handy: bool
) -> bool:
    """Whether changed rows are all that is due, and the plan does enough work on them for keys to be worth a try.

    A change `is_handy` if it comes from models that go by key. It then needs no mirror, and spares their fingerprints.
    """
    receipt = facts.receipt
    if receipt is None or judgement.need > Need.RECHECK or plan.action in (Action.SKIPPED, Action.VERIFIED):
        return False
    unfinished = found.unsettled or found.edited or plan.takes_frozen or facts.target_change
    clock = date_moved(model, receipt, policy) or (plan.frozen and plan.frozen.thawed_since(receipt.frozen_before))
    if policy.backfill or unfinished or clock or receipt.volatile or any(c.retyped for c in found.changes.values()):
        return False
    cost = receipt.cost
    is_costly = cost and (is_handy or cost.whole_seconds >= COSTLY_SECONDS) and cost.rows_read >= COSTLY_ROWS
    if policy.partial != "always" and not is_costly:
        return False
    many = max(FEW, (len(found.partitions) + found.unlisted) * _MANY_PARTITIONS)
    return plan.slices is None or count_touched(plan.slices, found) > many


def by_key(plan: Plan, grain: Grain, changes: Mapping[str, ChangeSize], policy: Policy) -> Plan:
    """For a plan that `suits`: the same work by key, or else the plan with the reason."""
    adds_up = grain.adds_up(*changes)
    causes = [f"in {name}, {why}" for name in changes if not adds_up and (why := grain.why_broadcast(name))]
    causes += [f"the changed rows of {name} are not known: {c.unknown}" for name, c in changes.items() if c.unknown]
    causes += [f"much of {name} changed" for name, c in changes.items() if not is_small(policy, c.rows, c.of)]
    if causes or not changes:
        return not_by_key(plan, causes[0]) if causes else plan
    notes = tuple(note for note in plan.notes if note not in plan.why_whole)
    return Plan(Action.REFRESHED, plan.reasons, notes, merges=plan.merges, frozen=plan.frozen, otherwise=plan)


def is_small(policy: Policy, changed: int, rows: int) -> bool:
    return policy.partial != "auto" or changed <= rows * _LARGE_CHANGE


def not_by_key(plan: Plan, cause: str) -> Plan:
    plan = plan.otherwise or plan
    return replace(plan, notes=(*plan.notes, f"not refreshed by key, since {cause}"), misses_keys=True)


def has_large_groups(receipt: Receipt, policy: Policy) -> bool:
    """Whether adding a change up beats computing its groups again, even in several steps or through hidden sums."""
    return policy.partial == "always" or bool(receipt.cost and receipt.cost.rows_read >= receipt.rows * _LARGE_GROUP)


def is_too_wide(rows_in_scope: int, rows: int, policy: Policy) -> bool:
    return policy.partial == "auto" and not policy.strict and rows_in_scope > max(rows * _LARGE_SCOPE, FEW)


def is_worth_comparing(rows: int, policy: Policy) -> bool:
    return policy.partial == "always" or rows <= _CHEAP_TO_COMPARE


def cost_after(before: Cost | None, plan: Plan, rows_read: int, seconds: float) -> Cost | None:
    has_missed = before and (seconds > max(before.whole_seconds, COSTLY_SECONDS) if plan.by_key else plan.misses_keys)
    misses = before.misses + 1 if before and has_missed else 0
    if plan.by_key or plan.slices is not None:
        return before and replace(before, misses=misses)
    return Cost(rows_read, round(seconds, 3), misses)
