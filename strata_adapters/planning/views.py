"""When a view is made anew. Its rows are always current, so only its text and its inputs' columns count."""

from __future__ import annotations

from collections.abc import Mapping

from strata_adapters.errors import Refusal
from strata_adapters.planning.decision import Plan
from strata_adapters.planning.facts import Facts
from strata_adapters.planning.judgement import Judgement, Need
from strata_adapters.planning.policy import Policy
from strata_adapters.planning.reasons import Action, Code, Reason
from strata_adapters.project.graph import Model


def plan_view(model: Model, facts: Facts, judgement: Judgement, shapes: Mapping[str, str], policy: Policy) -> Plan:
    """`shapes` has a digest of the place and the columns of each input that is not about to be refreshed."""
    if facts.history and "frozen_after" in facts.history.definition and not policy.allow_removal:
        refusal = Refusal(
            "the table has frozen partitions, which a view would discard, so nothing was changed",
            hint="Keep it a table. If the loss is meant, run with --allow-removal.",
            position=model.declared.name.position(),
        )
        return Plan(Action.FAILED, judgement.reasons, refusal=refusal)
    if judgement.need is Need.START_OVER or facts.receipt is None:
        return Plan(Action.BUILT, judgement.reasons)
    reshaped = (name for name, shape in shapes.items() if shape != facts.receipt.inputs.get(name))
    if reasons := tuple(Reason(Code.INPUT_CHANGED, f"{name}: it has other columns, or has moved") for name in reshaped):
        return Plan(Action.BUILT, (*judgement.reasons, *reasons))
    return Plan(Action.VERIFIED if judgement.reasons else Action.SKIPPED, judgement.reasons)
