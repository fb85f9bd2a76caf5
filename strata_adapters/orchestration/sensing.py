"""What a sensor waits for, under any orchestrator. A look writes nothing, and is neither recorded nor alerted on."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from math import inf

from strata_adapters.commands.query.freshness import selector_for
from strata_adapters.commands.status import plan_models, status_of_models
from strata_adapters.errors import ConnectionFailed, Locked, ProjectError, StrataError
from strata_adapters.execution.materializations import materialization_of
from strata_adapters.execution.pipeline import Pipeline
from strata_adapters.execution.results import Json
from strata_adapters.orchestration.work import Log, TaskProject
from strata_adapters.partitioning import Partition, SliceSet, in_order
from strata_adapters.planning.backfill import backfill_slices, check_backfill
from strata_adapters.planning.judgement import Need
from strata_adapters.planning.policy import Policy
from strata_adapters.planning.reasons import Action, Code, State
from strata_adapters.project.graph import Model
from strata_adapters.redaction import redact
from strata_adapters.report.printable import printable

# Most drivers tell a refused sign-in from an outage only in words.
_REFUSED_SIGN_IN = re.compile(
    r"authentication failed|no password supplied|no pg_hba\.conf entry|not permitted to log in|permission denied"
    r"|(role|database) \S+ does not exist|incorrect username or password|token is invalid|invalid access token"
    r"|token (has |is )?expired|invalid_(client|grant)|credentials were not found|unauthorized|forbidden"
    r"|credential was not sent|invalid authentication|temporarily locked",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Pace:
    """How a wait goes on. With `backs_off`, each pause is twice the last, up to `longest_seconds`."""

    poll_seconds: float
    backs_off: bool = False
    longest_seconds: float | None = None
    #: Whether it outlasts every failure but a mistake in the project.
    ignores_failures: bool = False

    def pauses(self) -> Iterator[float]:
        pause = self.poll_seconds
        while self.backs_off:
            yield (pause := min(pause, self.longest_seconds or inf))
            pause = max(2 * pause, 1)
        yield from repeat(pause)


@dataclass(frozen=True)
class Condition:
    """That a model has expired or, with `partition`, that those partitions of it are ready. It holds no secret."""

    project: str
    model: str
    partition: Sequence[str]
    target: str | None

    def look(self, ignores_failures: bool = False) -> tuple[Json | None, str]:
        """The event, if the condition holds; and a sentence on how things stand."""
        project = TaskProject(self.project, self.target)
        asked = project._policy(None, None, self.partition)
        try:
            with project._pipeline(selector_for(self.model), project._policy(None), with_ancestors=True) as pipeline:
                model = pipeline.graph.model(self.model)
                event, how = _readiness(pipeline, model, asked) if self.partition else _expiry(pipeline, model)
        except StrataError as error:
            if isinstance(error, ProjectError) or not (ignores_failures or _will_pass(error)):
                raise
            event, how = None, error.message if isinstance(error, ConnectionFailed) else error.outline
        return event, printable(how)

    async def wait(self, pace: Pace, log: Log) -> Json:
        """Each look is on a thread, and no connection is held between looks."""
        said, pauses = None, pace.pauses()
        while True:
            event, how = await asyncio.to_thread(self.look, pace.ignores_failures)
            if how != said:
                log(said := how)
            if event:
                return event
            await asyncio.sleep(next(pauses))


def _will_pass(error: StrataError) -> bool:
    """A run has the lock, or the warehouse is down for now. A wrong password, repeated, may lock the user out."""
    return isinstance(error, Locked) or (
        isinstance(error, ConnectionFailed) and not _REFUSED_SIGN_IN.search(error.message)
    )


def _expiry(pipeline: Pipeline, model: Model) -> tuple[Json | None, str]:
    """Only when a run would act on it: a late or a held model would fire again at once, for ever."""
    if model.declared.staleness_ok or not (model.freshness.thresholds or model.declared.due_by):
        hint = "Give it `freshness` or `due_by`, and no `staleness_ok`; or wait for a partition of it."
        raise ProjectError(f"the model {model.name} never expires", hint=hint, position=model.declared.name.position())
    facts, judgement = pipeline.judge(model)
    timing = pipeline.timing(model, facts)
    due = timing.expired and judgement.need >= Need.RECHECK and not judgement.held_until
    if not due and not judgement.has(Code.NEVER_BUILT):
        return None, f"{model.name} is not due for a refresh"
    why = redact("; ".join(reason.detail for reason in judgement.reasons))
    ages = {"age_seconds": timing.age_seconds, "threshold_seconds": timing.threshold_seconds}
    return {"model": model.name, "event": "expired", "detail": why, **ages}, f"{model.name} has expired: {why}"


def _readiness(pipeline: Pipeline, model: Model, asked: Policy) -> tuple[Json | None, str]:
    check_backfill([model], asked)
    receipt = pipeline.inventory.of(model).receipt
    ledger = pipeline.inventory.ledger(model) if receipt and pipeline.inventory.table(model.relation) else None
    if receipt is None or ledger is None or len(receipt.key_types) != len(model.partition_by):
        return None, f"{model.name} has not been built"
    partitions = pipeline.inventory.partitions(model)
    slices = backfill_slices(model, receipt.key_types, partitions, asked)
    if not slices or not all(map(SliceSet(partitions).overlaps, slices)):
        return None, f"{model.name} does not have the partition yet"
    found = list(filter(SliceSet(slices).overlaps, partitions))
    if any(map(SliceSet(ledger.unsettled).overlaps, slices)) or not _are_current(pipeline, model, found):
        return None, f"the partition of {model.name} is stale"
    rows = sum(partitions[each].rows for each in found)
    event = {"model": model.name, "event": "ready", "partitions": in_order(found, receipt.key_types), "rows": rows}
    return event, f"the partition of {model.name} is ready"


def _are_current(pipeline: Pipeline, model: Model, partitions: Collection[Partition]) -> bool:
    """New rows for today do not hold yesterday back, where a plan shows that it would leave yesterday alone."""
    status = status_of_models(pipeline, [model.name])[model.name]
    if status.state is not State.STALE:
        return status.state is not State.MISSING and not status.error
    receipt, accumulates = pipeline.inventory.of(model).receipt, materialization_of(model)[1].accumulates
    if status.error or accumulates or any(each.code is not Code.INPUT_CHANGED for each in status.reasons):
        return False
    planned = plan_models(pipeline)[model.name]
    if planned.action is not Action.REFRESHED or not planned.partitions or receipt is None:
        return False
    return not any(
        all(theirs in (ours, "*") for ours, theirs in zip(wanted, changed, strict=True))
        for wanted in in_order(partitions, receipt.key_types)
        for changed in planned.partitions
    )
