"""What an environment takes from production, and what promotion gives back."""

from __future__ import annotations

from dataclasses import replace

from strata_adapters.planning.decision import Plan
from strata_adapters.planning.facts import Facts, TableFacts
from strata_adapters.planning.judgement import Judgement, Need, is_unchecked
from strata_adapters.planning.policy import Policy
from strata_adapters.planning.reasons import Action, Code, Reason
from strata_adapters.project.graph import Model
from strata_adapters.receipts import Receipt

#: These make production's table old, and not different.
_OF_AGE = (Code.EXPIRED, Code.VOLATILE)


def of_productions_table(facts: Facts, judgement: Judgement) -> Judgement:
    """Production's table, judged for an environment: only the definition and the inputs' content count."""
    if facts.table is None or facts.receipt is None:
        why = f"of production's table, {facts.disowned}" if facts.disowned else "production has not built it"
        return Judgement(Need.START_OVER, (Reason(Code.NEVER_BUILT, why),))
    reasons = tuple(each for each in judgement.reasons if each.code not in _OF_AGE)
    was_only_old = reasons != judgement.reasons and all(each.code is Code.UPSTREAM_STALE for each in reasons)
    need = Need.COMPARE if was_only_old else judgement.need
    return trying_edit(facts, Judgement(need, reasons, refusal=judgement.refusal))


def trying_edit(facts: Facts, judgement: Judgement) -> Judgement:
    """An environment's rows are a copy, so a model that stops merging puts no history at risk."""
    stops_merging = facts.receipt and facts.table and not facts.traits.accumulates
    return replace(judgement, refusal=None) if stops_merging else judgement


def is_reusable(model: Model, facts: Facts, plan: Plan) -> bool:
    return plan.action in (Action.SKIPPED, Action.VERIFIED) and not plan.left and not is_unchecked(model, facts)


def needs_old_rows(model: Model, accumulates: bool, policy: Policy) -> bool:
    """Whether the model would keep rows of production's table that its SQL may no longer give."""
    if accumulates:
        return not policy.full_refresh
    return model.declared.frozen_after is not None and not (policy.full_refresh and policy.allow_removal)


def keeps_history(model: Model, receipt: Receipt) -> bool:
    return receipt.keeps_history or model.declared.frozen_after is not None


def why_left(model: Model, production: TableFacts) -> str | None:
    """Why promotion must leave production's table as it is."""
    if production.history and keeps_history(model, production.history):
        kind = "merged rows" if production.history.accumulated else "frozen partitions"
        return f"production's table has {kind}, which promotion never replaces; its next run brings it up to date"
    return None
