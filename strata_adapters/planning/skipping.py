"""How much of a model's inputs has to be looked at."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from strata_adapters.planning.facts import Facts, TableFacts
from strata_adapters.planning.judgement import Judgement, Need, changed_aspects, date_moved
from strata_adapters.planning.policy import Policy
from strata_adapters.planning.reasons import Code, Reason
from strata_adapters.project.graph import Model
from strata_adapters.receipts import Receipt

#: The version of each input; None for one that has to be scanned.
Versions = Mapping[str, str | None]


@dataclass(frozen=True)
class Search:
    """What detection is to do. It always brings the inputs' fingerprints up to date."""

    #: The inputs whose fingerprints are compared with the ledger's.
    compared: frozenset[str]
    #: Whether every segment is read again, whatever its version.
    distrusts: bool
    follows_date: bool
    #: Whether the ledger's partitions are those of the model's keys, and whether its unfinished work still counts.
    same_partitions: bool
    resumes: bool
    #: Whether the table's own partitions are fingerprinted: to find an edit, or to note them for the first time.
    finds_edits: bool
    measures_table: bool


def moved_inputs(receipt: Receipt | None, versions: Versions) -> list[str]:
    return [name for name, now in versions.items() if not (now and receipt and now == receipt.inputs.get(name))]


def plan_search(
    model: Model, facts: Facts, need: Need, versions: Versions, policy: Policy, *, writes: bool, keeps_content: bool
) -> Search | None:
    """None if nothing has to be looked at."""
    receipt, moved = facts.receipt, moved_inputs(facts.receipt, versions)
    if need is Need.NOTHING or (need is Need.START_OVER and not writes and not policy.backfill):
        return None
    # An earlier release kept no content, so it is taken from the table as it stands.
    unmeasured = bool(receipt and not receipt.content and keeps_content and writes)
    new_day = bool(receipt and date_moved(model, receipt, policy))
    if receipt and need is Need.COMPARE:
        span, edge = model.declared.frozen_after, receipt.frozen_before
        may_thaw = span is not None and edge is not None and policy.now - span < edge
        if not (moved or new_day or may_thaw or unmeasured or receipt.unsettled or policy.backfill):
            return None
    distrusts = need is Need.RECHECK or policy.full_refresh
    return Search(
        compared=frozenset(() if need is Need.START_OVER else versions if distrusts else moved),
        distrusts=distrusts,
        follows_date=new_day and need < Need.EVALUATE,
        same_partitions=bool(receipt and facts.rows and "partition_by" not in changed_aspects(model, receipt)),
        resumes=need is not Need.START_OVER,
        finds_edits=need is Need.RECHECK and facts.is_edited,
        measures_table=unmeasured,
    )


def may_be_idle(model: Model, facts: TableFacts, policy: Policy) -> bool:
    """A guess that there is nothing to do unless an input moved. It decides only where the work is done."""
    receipt = facts.receipt
    if receipt is None or facts.table is None or receipt.definition != model.definition or facts.target_change:
        return False
    timed = policy.thresholds_of(model) or model.declared.due_by or model.query.reads_today
    doubted = receipt.volatile or receipt.unsettled or model.check_reads
    return not (timed or doubted or policy.full_refresh or policy.backfill)


def reasons_while_held(model: Model, receipt: Receipt, versions: Versions, policy: Policy) -> tuple[Reason, ...]:
    """For a model that `at_most_every` holds. To spare the cost, no input is scanned."""
    moved = moved_inputs(receipt, versions)
    moved += ["current_date"] if versions and date_moved(model, receipt, policy) else []
    return tuple(Reason(Code.INPUT_CHANGED, f"{name}: it may have changed") for name in moved)


def without_recheck(judgement: Judgement) -> Judgement:
    """For `status`: an expired model is stale whatever a scan would find, so none is made."""
    return replace(judgement, need=Need.COMPARE) if judgement.need in (Need.RECHECK, Need.EVALUATE) else judgement
