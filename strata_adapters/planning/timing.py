"""When a model expires, and when a refresh that is held back may go ahead."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta

from strata_adapters.language.freshness import describe_span
from strata_adapters.planning.expiry import Age, exceeded
from strata_adapters.planning.policy import Policy
from strata_adapters.project.graph import Model
from strata_adapters.receipts import Receipt


@dataclass(frozen=True, kw_only=True)
class Timing:
    """A model against the clock. `expired` is None if it promises no age; `expires_at`, if no instant can be named.

    `due_at` is set while `at_most_every` holds back a refresh that is needed.
    """

    age_seconds: int | None = None
    threshold_seconds: int | None = None
    expired: bool | None = None
    expires_at: datetime | None = None
    due_at: datetime | None = None


def timing(model: Model, receipt: Receipt | None, age: Age | None, policy: Policy) -> Timing:
    if receipt is None or age is None:
        return Timing()
    thresholds, start, deadline = policy.thresholds_of(model), age.start(policy.zone), _deadline(model, receipt, policy)
    spans = [each for each in thresholds if isinstance(each, timedelta)]
    ends = [deadline] if deadline else []
    if start and spans and start.year < 9000:
        whole_day = age.since is not None and not isinstance(age.since, datetime)
        tomorrow = datetime.combine(start.astimezone(policy.zone).date() + timedelta(1), time(), policy.zone)
        ends.append(max(start + min(spans), tomorrow.astimezone(UTC) if whole_day else start))
    allowed = spans + [policy.now - age.cutoffs[t, policy.now] for t in thresholds if not isinstance(t, timedelta)]
    allowed += [deadline - start] if deadline and start else []
    missed = exceeded(thresholds, age, policy.now, policy.zone) or missed_deadline(model, receipt, policy)
    return Timing(
        age_seconds=_seconds(policy.now - start) if start else None,
        threshold_seconds=_seconds(min(allowed)) if allowed else None,
        expired=bool(missed) if thresholds or deadline else None,
        expires_at=min(ends, default=None),
    )


def missed_deadline(model: Model, receipt: Receipt, policy: Policy) -> str | None:
    """A sentence, if a deadline has passed since the model was last refreshed or verified."""
    deadline = _deadline(model, receipt, policy)
    if deadline is None or policy.now <= deadline:
        return None
    return f"it was due by {shown_instant(deadline, policy)}, {describe_span(policy.now - deadline)} ago"


def held_until(model: Model, receipt: Receipt, policy: Policy) -> datetime | None:
    """Whoever asks for a refresh by an option gets it."""
    span = model.declared.at_most_every
    if span is None or policy.backfill or policy.thresholds is not None or receipt.unsettled:
        return None
    return receipt.built_at + span if receipt.built_at <= policy.now < receipt.built_at + span else None


def held_note(until: datetime, policy: Policy) -> str:
    return f"held back by at_most_every; due at {shown_instant(until, policy)}, in {describe_span(until - policy.now)}"


def shown_instant(moment: datetime, policy: Policy) -> str:
    return moment.astimezone(policy.zone).isoformat(timespec="seconds")


def _deadline(model: Model, receipt: Receipt, policy: Policy) -> datetime | None:
    due_by = model.declared.due_by if policy.thresholds is None else None
    return due_by.after(receipt.checked_at, policy.zone) if due_by else None


def _seconds(span: timedelta) -> int:
    return max(0, int(span.total_seconds()))
