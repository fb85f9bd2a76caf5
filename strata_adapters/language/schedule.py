"""Deadlines, written as cron expressions."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo

from strata_adapters.errors import ProjectError

_LONGEST = 1000
_HINT = 'Write five fields: minute, hour, day, month, weekday. "0 9 * * 1-5" is 09:00 on weekdays.'


@dataclass(frozen=True)
class Deadline:
    cron: str

    @classmethod
    def parse(cls, text: str) -> Deadline:
        from cronsim import CronSim, CronSimError

        try:
            if len(text) > _LONGEST:
                raise CronSimError(f"it is longer than {_LONGEST:,} characters")
            if len(text.split()) != 5:
                raise CronSimError(f"it has {len(text.split())} fields")
            next(CronSim(text, datetime.now(UTC)))
        except (CronSimError, ValueError, StopIteration) as error:
            cause = str(error).lower() or "it never comes"
            raise ProjectError(f"'{text[:80]}' is not a schedule: {cause}", hint=_HINT) from None
        return cls(" ".join(text.split()))

    def after(self, moment: datetime, zone: tzinfo) -> datetime:
        """The first one later than `moment`, in UTC. One that daylight saving skips comes when the clock jumps."""
        from cronsim import CronSim

        deadlines = (each.astimezone(UTC) for each in CronSim(self.cron, moment.astimezone(zone)))
        # In the hour that the clock repeats, the next time on the wall may be in the past.
        return next((each for each in deadlines if each > moment), moment + timedelta(days=365 * 50))
