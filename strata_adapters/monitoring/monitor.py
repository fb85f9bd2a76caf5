"""Records each run and check of one project on one warehouse. Nothing that goes wrong here fails the command."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, cast

from strata_adapters.errors import ProjectError, StrataError, without_rows
from strata_adapters.execution.results import ModelResult, ModelStatus, Report
from strata_adapters.monitoring.alerts import WHOLE_RUN, deliver_queued, queue_changes
from strata_adapters.monitoring.database import open_history
from strata_adapters.monitoring.observations import FAILED, Observation
from strata_adapters.monitoring.recording import Command, Recorder
from strata_adapters.monitoring.succession import inherit, predecessor
from strata_adapters.planning.policy import Policy
from strata_adapters.planning.timing import Timing
from strata_adapters.project.monitoring_settings import MonitoringSettings
from strata_adapters.receipts import digest
from strata_adapters.redaction import without_secrets

if TYPE_CHECKING:
    from sqlite3 import Connection

    from strata_adapters.monitoring.history import History
    from strata_adapters.monitoring.metrics import Metrics

log = logging.getLogger("strata")
ReportT = TypeVar("ReportT", bound=Report[ModelResult] | Report[ModelStatus])


def warehouse_id_of(url: str, folder: Path, project: Path) -> str:
    """The same for every spelling of a local path, after the project has moved, and after a password has changed."""
    _, scheme, place = url.partition("://") if "://" in url else ("", "", url)
    if not scheme or place.startswith((".", "/")):
        path, _, parameters = place.partition("?")
        url = os.path.realpath(folder / path).removeprefix(f"{project}{os.sep}") + f"?{parameters}"
    return digest(without_secrets(url))


@dataclass(frozen=True)
class Monitor:
    """`models` are the project's now: the history may know others."""

    folder: Path
    warehouse_id: str
    target: str | None
    settings: MonitoringSettings
    models: Collection[str]
    #: Whether the warehouse was named in place of the default target's.
    is_elsewhere: bool = False

    def recorded(self, kind: str, policy: Policy, work: Callable[[], ReportT]) -> ReportT:
        """Do a `run` or a `check`, and record it."""
        start = time.perf_counter()
        try:
            report = work()
        except StrataError as error:
            # A mistake in a command is for whoever typed it, and a check may just have met a run's lock.
            if kind == "run" and not isinstance(error, ProjectError):
                self._record(Command(kind, policy.now, time.perf_counter() - start, (), without_rows(str(error))))
            raise
        as_declared = policy.thresholds is None and not policy.backfill
        self._record(Command(kind, policy.now, time.perf_counter() - start, report.models, None, as_declared))
        return report

    def carry_on(self, worked_on: Iterable[tuple[str, datetime]]) -> None:
        """From the history of the warehouse on which these models were run at these times, if this one has none."""
        if self._file.exists():
            with suppress(StrataError), open_history(self._file, writes=True) as db:  # recording will warn
                if old_id := predecessor(db, self.warehouse_id, worked_on):
                    inherit(db, self.warehouse_id, old_id)

    def history(self, names: Collection[str] | None, last: int, now: datetime) -> History:
        from strata_adapters.monitoring.history import read_history

        with open_history(self._file, writes=False) as db:
            return read_history(db, self.warehouse_id, names, last, now)

    def last_run(self) -> int | None:
        """A number that differs after each run."""
        newest = "SELECT max(id) FROM commands WHERE site = ? AND kind = 'run'"
        with suppress(StrataError), open_history(self._file, writes=False) as db:
            return cast(int | None, db.execute(newest, [self.warehouse_id]).fetchone()[0])
        return None

    def failed(self) -> set[str]:
        """The models whose last attempt failed, and that have not been seen fresh since."""
        select = "SELECT model FROM latest WHERE site = ? AND state = ?"
        with suppress(StrataError), open_history(self._file, writes=False) as db:
            return {name for (name,) in db.execute(select, [self.warehouse_id, FAILED])}
        return set()

    def metrics(self, now: datetime) -> str:
        from prometheus_client import generate_latest

        with open_history(self._file, writes=False) as db:
            return generate_latest(self._gauges(db, now).registry).decode()

    def _write_metrics(self, file: Path, now: datetime) -> None:
        from prometheus_client import write_to_textfile

        # The history's lock makes commands take turns, so that none undoes what another has just written.
        with open_history(self._file, writes=True) as db:
            gauges = self._gauges(db, now)
            try:
                file.parent.mkdir(parents=True, exist_ok=True)
                gauges.keep_other_targets(file.read_text("utf-8", "replace") if file.is_file() else "")
                write_to_textfile(str(file), gauges.registry)
            except OSError as error:
                raise StrataError(f"the metrics cannot be written to {file}: {error.strerror}") from None

    def _gauges(self, db: Connection, now: datetime) -> Metrics:
        from strata_adapters.monitoring.metrics import Metrics

        gauges = Metrics(self.folder.name, "" if self.is_elsewhere else self.target or "")
        gauges.gather(db, self.warehouse_id, set(self.models), now)
        return gauges

    @property
    def _file(self) -> Path:
        return self.folder / Path(self.settings.history_file).expanduser()

    def _record(self, command: Command) -> None:
        alerts = [each for each in self.settings.alerts if not each.targets or self.target in each.targets]
        with _only_warning():
            with open_history(self._file, writes=True) as db:
                seen = Recorder(db, self.warehouse_id, self.settings).record(command)
                if command.kind == "run":
                    seen.append(
                        Observation(WHOLE_RUN, FAILED if command.error else "fresh", command.error or "", Timing())
                    )
                for alert in alerts:
                    queue_changes(db, self.warehouse_id, self.folder.name, alert, seen, command.at)
            for alert in alerts:
                deliver_queued(self._file, self.warehouse_id, alert, self.folder)
        if self.settings.metrics_file:
            with _only_warning():
                self._write_metrics(self.folder / self.settings.metrics_file, command.at)


@contextmanager
def _only_warning() -> Iterator[None]:
    try:
        yield
    except StrataError as error:
        log.warning("warning: %s", error)
