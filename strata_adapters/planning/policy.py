"""What the user asked of this run, and when it is."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, tzinfo

from strata_adapters.errors import ProjectError
from strata_adapters.language.freshness import Threshold, parse_thresholds
from strata_adapters.project.config import PARTIAL_MODES
from strata_adapters.project.graph import Model

Instant = datetime | str | None
PARTITION_HINT = (
    "Write --partition KEY=VALUE, or KEY=FIRST..LAST; dates as 2025-03-14, and NULL for the NULL partition."
)


@dataclass(frozen=True)
class Policy:
    """`thresholds` replaces every model's own. `backfill` maps a key to the values and ranges asked for."""

    now: datetime
    zone: tzinfo
    full_refresh: bool = False
    allow_removal: bool = False
    thresholds: tuple[Threshold, ...] | None = None
    backfill: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    #: Fail, rather than rebuild a partitioned model whole for a change in its inputs.
    strict: bool = False
    #: Whether a change refreshes only what it reaches: where that pays, wherever it can, or never.
    partial: str = "auto"
    #: Whether an edit of a merging model applies from now on, on top of the rows that it has.
    keep_history: bool = False
    #: The real time, which `now` need not be.
    present: datetime = field(default_factory=lambda: datetime.now(UTC), compare=False)

    @property
    def local_now(self) -> datetime:
        return self.now.astimezone(self.zone)

    @property
    def today(self) -> date:
        return self.local_now.date()

    def thresholds_of(self, model: Model) -> tuple[Threshold, ...]:
        return model.freshness.thresholds if self.thresholds is None else self.thresholds


def make_policy(
    timezone: str,
    now: Instant,
    freshness: str | None = None,
    partitions: Sequence[str] = (),
    full_refresh: bool = False,
    allow_removal: bool = False,
    strict: bool = False,
    partial: str = "auto",
    keep_history: bool = False,
) -> Policy:
    """A policy from options as users give them."""
    if partitions and full_refresh:
        raise ProjectError("--partition and --full-refresh exclude each other", hint="Leave one of them out.")
    if keep_history and (full_refresh or partitions):
        other = "--full-refresh" if full_refresh else "--partition"
        raise ProjectError(f"--keep-history and {other} exclude each other", hint="Leave one of them out.")
    if partial not in PARTIAL_MODES:
        raise ProjectError(f"'{partial}' is no choice for partial", hint=f"Choose one of {', '.join(PARTIAL_MODES)}.")
    if strict and partial == "never":
        raise ProjectError("--strict forbids whole builds, and partial is never", hint="Add --partial auto.")
    zone = _zone(timezone)
    thresholds = None if freshness is None else parse_thresholds(freshness)
    asked = (full_refresh, allow_removal, thresholds, _parse_backfill(partitions), strict, partial, keep_history)
    return Policy(_instant(now, zone), zone, *asked)


def plain_key(key: str) -> str:
    return re.sub(r'[\s"`]', "", key).lower()


def _parse_backfill(specs: Iterable[str]) -> dict[str, tuple[str, ...]]:
    asked: dict[str, tuple[str, ...]] = {}
    for spec in specs:
        key, equals, value = spec.partition("=")
        if not equals or not key.strip():
            raise ProjectError(f"'{spec}' names no partition", hint=PARTITION_HINT)
        asked[plain_key(key)] = (*asked.get(plain_key(key), ()), value)
    return asked


def _zone(name: str) -> tzinfo:
    if name == "UTC":
        return UTC
    from zoneinfo import ZoneInfo

    return ZoneInfo(name)


def _instant(now: Instant, zone: tzinfo) -> datetime:
    """In UTC, where subtraction is exact. A time without a zone is in the project's."""
    if now is None:
        return datetime.now(UTC)
    try:
        moment = datetime.fromisoformat(now.strip()) if isinstance(now, str) else now
        if not 1000 <= moment.year <= 9000:
            raise ValueError
    except ValueError:
        raise ProjectError(f"'{now}' is not an instant", hint="Write it as 2025-03-15T06:00:00Z.") from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)
