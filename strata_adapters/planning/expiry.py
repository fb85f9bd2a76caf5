"""Whether something is older than it promised to be."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from strata_adapters.language.freshness import Cutoff, Threshold, describe_span


@dataclass(frozen=True)
class Age:
    """What age runs from. `what` introduces it in a sentence; `since` is None when there is nothing, as `what` says.

    `cutoffs` holds the value of each cutoff expression at each instant at which it will be judged.
    """

    what: str
    since: datetime | date | None
    cutoffs: Mapping[tuple[Cutoff, datetime], datetime] = field(default_factory=dict)

    def start(self, zone: tzinfo) -> datetime | None:
        """The instant in UTC. A date counts as its midnight; that, and a time without a zone, are in `zone`."""
        if self.since is None:
            return None
        moment = self.since if isinstance(self.since, datetime) else datetime.combine(self.since, time())
        try:
            return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)
        except OverflowError:  # a placeholder date such as 9999-12-31
            return moment.replace(tzinfo=UTC)


def exceeded(thresholds: Sequence[Threshold], age: Age, now: datetime, zone: tzinfo) -> str | None:
    """A sentence on the first threshold that is exceeded at `now`. Exactly at a threshold, it is not."""
    start = age.start(zone)
    if start is None:
        return age.what if thresholds else None
    if not isinstance(age.since, datetime) and age.since is not None and age.since >= now.astimezone(zone).date():
        return None
    for threshold in sorted(thresholds, key=lambda each: each if isinstance(each, timedelta) else timedelta.max):
        if isinstance(threshold, timedelta):
            if now - start > threshold:
                return f"{age.what} {describe_span(now - start)} ago; allowed {describe_span(threshold)}"
        elif start < (cutoff := age.cutoffs[threshold, now]):
            shown = cutoff.astimezone(zone).isoformat(timespec="seconds")
            return f"{age.what} {describe_span(now - start)} ago, before the cutoff {shown} ({threshold.sql})"
    return None
