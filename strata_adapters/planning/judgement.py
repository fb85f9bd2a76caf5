"""The first, cheap half of planning: what receipts, the catalog and the clock say, before any input is scanned."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import IntEnum

from strata_adapters.errors import ModelError
from strata_adapters.planning.expiry import exceeded
from strata_adapters.planning.facts import Facts
from strata_adapters.planning.policy import Policy
from strata_adapters.planning.reasons import Code, Reason
from strata_adapters.planning.timing import held_until, missed_deadline
from strata_adapters.project.graph import Model
from strata_adapters.receipts import Receipt

_ASPECTS = {
    "sql": "the SQL",
    "dialect": "the dialect",
    "timezone": "the time zone",
    "sources": "a source's declaration",
    "partition_by": "partition_by",
    "contract": "the contract",
    "primary_key": "primary_key",
    "merge": "the merge clauses",
    "tracking": "track or on_missing",
    "materialized": "materialized",
    "frozen_after": "frozen_after",
    "config": "its configuration",
    "file": "its file",
}
_RETRANSLATED = (Reason(Code.DEFINITION_CHANGED, "the translation of its SQL changed"),)
CHECKS_CHANGED = Reason(Code.DEFINITION_CHANGED, "the checks changed")


class Need(IntEnum):
    """How much work the facts alone call for."""

    NOTHING = 0
    #: Look at the inputs whose versions moved.
    COMPARE = 1
    #: Trust no version: fingerprint every input, and the partitions of a table that was edited.
    RECHECK = 2
    #: Evaluate the whole SQL: a build or, for a merging model, a merge.
    EVALUATE = 3
    #: Build, and keep nothing of a merged table.
    START_OVER = 4


@dataclass(frozen=True)
class Judgement:
    """`late` lists what is too old though no refresh can help. A `refusal` says why a run must not go on.

    Before `held_until`, a run leaves the model as it is, whatever it needs.
    """

    need: Need
    reasons: tuple[Reason, ...] = ()
    late: tuple[Reason, ...] = ()
    refusal: ModelError | None = None
    held_until: datetime | None = None

    def has(self, code: Code) -> bool:
        return any(reason.code is code for reason in self.reasons)


def judge(model: Model, facts: Facts, policy: Policy) -> Judgement:
    forced = (Reason(Code.FORCED, "--full-refresh"),) if policy.full_refresh else ()
    waiting = tuple(Reason(Code.UPSTREAM_STALE, f"reads {name}, which is stale") for name in facts.stale_parents)
    receipt = facts.receipt
    if facts.table is None or receipt is None:
        there = facts.table and (facts.disowned or "a table of this name has no receipt")
        reasons = (Reason(Code.NEVER_BUILT, "the table was dropped" if receipt else there or "no table yet"), *forced)
        refusal = _not_ours(model, facts.disowned) if there and not (forced or model.adopts) else None
        return Judgement(Need.START_OVER, reasons, refusal=refusal)

    redefined = _redefined(model, receipt)
    broken = (Reason(Code.TARGET_CHANGED, facts.target_change),) if facts.target_change else ()
    if redefined or forced:
        holds_history = receipt.accumulated and receipt.version and not forced
        can_merge_on = facts.traits.accumulates and "merge" not in changed_aspects(model, receipt)
        if holds_history and can_merge_on and policy.keep_history:
            return Judgement(Need.EVALUATE, (*redefined, *broken))
        refusal = history_refusal(model, redefined[0].detail, can_merge_on) if holds_history else None
        return Judgement(Need.START_OVER, (*redefined, *broken, *forced), refusal=refusal)
    reworded = _reworded(model, receipt) or _RETRANSLATED * facts.mistranslated
    lags = model.declared.staleness_ok or model.declared.frozen_after is not None
    mendable = facts.is_edited and not lags and not reworded and _renewal(model, facts, receipt) is Need.RECHECK
    if (broken and not mendable) or reworded:
        merges_on = facts.traits.accumulates and receipt.version and (facts.rows or receipt.intent or not broken)
        return Judgement(Need.EVALUATE if merges_on else Need.START_OVER, (*reworded, *broken))

    need, reasons, late = _aged(model, receipt, facts, policy)
    renamed = (Reason(Code.DEFINITION_CHANGED, f"renamed from {model.former}"),) if model.is_renamed else ()
    if model.is_view:
        return Judgement(Need.COMPARE, (*_of_checks(model, facts, receipt), *waiting), late)
    if need is Need.COMPARE and (missed := missed_deadline(model, receipt, policy)):
        need, reasons = _renewal(model, facts, receipt), (Reason(Code.EXPIRED, missed),)
    if model.declared.staleness_ok and not policy.backfill:
        return Judgement(Need.NOTHING)
    newly_volatile = None if receipt.volatile or model.handed else model.query.volatile
    if newly_volatile or (receipt.volatile and not policy.thresholds_of(model)):
        need, reasons = Need.EVALUATE, (*reasons, Reason(Code.VOLATILE, str(newly_volatile or receipt.volatile)))
    elif date_moved(model, receipt, policy) and _renewal(model, facts, receipt) is Need.EVALUATE:
        moved = f"current_date: was {receipt.today}, is {policy.today}"
        need, reasons = Need.EVALUATE, (*reasons, Reason(Code.INPUT_CHANGED, moved))
    reasons += (*_of_checks(model, facts, receipt), *renamed)
    held = None if broken else held_until(model, receipt, policy)
    return Judgement(max(need, Need.RECHECK) if broken else need, (*broken, *reasons, *waiting), late, held_until=held)


def _of_checks(model: Model, facts: Facts, receipt: Receipt) -> tuple[Reason, ...]:
    if model.checks and model.checks_digest != receipt.checks:
        return (CHECKS_CHANGED,)
    if not is_unchecked(model, facts):
        return ()
    names = ", ".join(dict.fromkeys(model.check_reads))
    return (Reason(Code.INPUT_CHANGED, f"{names}: read by its checks, and changed since they ran"),)


def date_moved(model: Model, receipt: Receipt, policy: Policy) -> bool:
    return model.query.reads_today and receipt.today != policy.today


def is_unchecked(model: Model, facts: Facts) -> bool:
    """Whether rows that are in the table have yet to pass the checks as they are now."""
    old = facts.receipt
    if old is None or old.checks != model.checks_digest:
        return bool(model.checks)
    return (old.check_inputs or "").split()[:1] != (facts.check_inputs or "").split()[:1]


def history_refusal(model: Model, change: str, can_merge_on: bool) -> ModelError:
    """A merged table may hold history that its source has dropped, so it is never rebuilt unasked."""
    run = f"strata run --select {model.name}"
    first = f"To keep them, and apply the change from now on: {run} --keep-history\nOr undo" if can_merge_on else "Undo"
    return ModelError(
        f"{change}, and the table was built by merging, so it may hold rows that its source no longer has",
        hint=f"{first} the change, or discard those rows with: {run} --full-refresh",
        position=model.declared.name.position(),
    )


def _not_ours(model: Model, disowned: str | None) -> ModelError:
    ways = f"Rename the model, or replace the table with: strata run --select {model.name} --full-refresh"
    return ModelError(
        f"{model.relation} already exists, and {disowned or 'Strata did not build it'}",
        hint=ways,
        position=model.declared.name.position(),
    )


def changed_aspects(model: Model, receipt: Receipt) -> list[str]:
    """The same text is the same SQL, even if a later parser gives it another tree."""
    same_text = model.definition.get("text") == receipt.definition.get("text")
    differing = [aspect for aspect in _ASPECTS if model.definition.get(aspect) != receipt.definition.get(aspect)]
    return [aspect for aspect in differing if aspect != "sql" or not same_text]


def is_as_defined(model: Model, receipt: Receipt) -> bool:
    """Whether the rows were built, and checked, as the project now says."""
    return not (changed_aspects(model, receipt) or _reworded(model, receipt)) and receipt.checks == model.checks_digest


def _redefined(model: Model, receipt: Receipt) -> tuple[Reason, ...]:
    changed = [_ASPECTS[aspect] for aspect in changed_aspects(model, receipt)]
    return (Reason(Code.DEFINITION_CHANGED, f"{' and '.join(changed)} changed"),) if changed else ()


def _reworded(model: Model, receipt: Receipt) -> tuple[Reason, ...]:
    """Changes that leave the SQL's tree as it was. They call for evaluating it again, and never stop a merge."""
    old, new = receipt.definition, model.definition
    changed = ["the SQL"] if "words" in old and all(old.get(key) != new.get(key) for key in ("text", "words")) else []
    if receipt.project is not None:  # earlier receipts name no project, and do not say what they used
        names = sorted({*model.uses, *receipt.uses})
        changed += [f"the {name}" for name in names if model.uses.get(name) != receipt.uses.get(name)]
    return (Reason(Code.DEFINITION_CHANGED, f"{' and '.join(changed[:3])} changed"),) if changed else ()


def _aged(
    model: Model, receipt: Receipt, facts: Facts, policy: Policy
) -> tuple[Need, tuple[Reason, ...], tuple[Reason, ...]]:
    """The need that age creates, its reasons, and what is late."""
    thresholds = policy.thresholds_of(model)
    behind = {name: f"source {name} is behind: {why}" for name, why in facts.expired_sources.items()}
    late = tuple(Reason(Code.EXPIRED, sentence) for name, sentence in behind.items() if name in model.reads)
    expired = facts.age and exceeded(thresholds, facts.age, policy.now, policy.zone)
    if policy.thresholds is not None and (expired or timedelta(0) in thresholds):
        return Need.EVALUATE, (Reason(Code.FORCED, f"--freshness: {expired or 'allowed 0 s'}"),), late
    if not expired or facts.age is None:
        return Need.COMPARE, (), late
    # If its newest row was already too old when it was last refreshed, refreshing again cannot help.
    if (
        model.freshness.column
        and not receipt.volatile
        and exceeded(thresholds, facts.age, receipt.checked_at, policy.zone)
    ):
        origins = list(behind.values()) or [f"{', '.join(model.reads) or 'its SQL'} brought nothing newer"]
        return Need.COMPARE, (), (Reason(Code.EXPIRED, f"{expired}; {'; '.join(origins)}"),)
    return _renewal(model, facts, receipt), (Reason(Code.EXPIRED, expired),), late


def _renewal(model: Model, facts: Facts, receipt: Receipt) -> Need:
    provable = model.partition_by and not receipt.volatile and not facts.traits.accumulates
    return Need.RECHECK if provable else Need.EVALUATE
