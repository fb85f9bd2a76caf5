"""Checks the models in the background, and keeps the last check that worked for the dashboard and the metrics."""

from __future__ import annotations

import logging
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property

from strata_adapters.errors import StrataError
from strata_adapters.execution.results import Json
from strata_adapters.monitoring.history import History
from strata_adapters.redaction import redact
from strata_adapters.report.printable import printable
from strata_adapters.server.dashboard.overview import ProjectStatus, history_of
from strata_adapters.server.project import Loaded, WatchedProject

_log = logging.getLogger("uvicorn.error")
USUAL_SECONDS = 60.0
_RETRY_SECONDS = 3.0
# A request leaves the next check to the background, unless that is overdue by this much of its interval.
_GRACE = 1.5
# Files that never stop changing must not keep the server checking: it rests this many times as long as a check took.
_REST = 3


@dataclass
class Poll:
    loaded: Loaded
    checked: ProjectStatus
    last_run: object
    input_stamps: object
    began: float
    #: Those that have been asked for since, by model.
    partitions: dict[str, Json | None] = field(default_factory=dict)
    grains: dict[str, Json | None] = field(default_factory=dict)
    ended: float = field(default_factory=time.monotonic)

    @cached_property
    def history(self) -> History | None:
        return history_of(self.checked, None, 1)

    def still_holds(self, interval: float) -> bool:
        age = time.monotonic() - self.ended
        rests = age < _REST * (self.ended - self.began)
        return age < _GRACE * interval and (rests or self.input_stamps == self.loaded.input_stamps())


class StatusPoller:
    def __init__(self, project: WatchedProject, every: float) -> None:
        """With `every` 0 it checks only when it is asked."""
        self._project = project
        self._every = every
        self.interval = every or USUAL_SECONDS
        self._asking = threading.Lock()
        self._last: Poll | None = None
        self._trouble: StrataError | None = None
        self._retry_at = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        stop = threading.Event()
        # A delivery that hangs must not keep the server from ending. Its alert stays queued.
        thread = threading.Thread(target=self._keep_checking, args=[stop], name="checks", daemon=True)
        if self._every:
            thread.start()
        try:
            yield
        finally:
            stop.set()
            if self._every:
                thread.join(5)

    def latest(self) -> tuple[Poll | None, StrataError | None]:
        """The last check that worked, and what has kept a later one from working. It never waits for an alert."""
        if self._asking.acquire(blocking=self._last is None):
            try:
                if time.monotonic() >= self._retry_at:
                    self._check(in_background=False)
            finally:
                self._asking.release()
        return self._last, self._trouble

    def check_now(self) -> None:
        """Callers that come during a check share the next one."""
        asked = time.monotonic()
        with self._asking:
            if self._last is None or self._last.began < asked:
                self._check(in_background=False, forced=True)

    def _keep_checking(self, stop: threading.Event) -> None:
        while not stop.wait(self._every):
            try:
                self._check(in_background=True)
            except Exception:  # alerts depend on this thread, so it outlives a fault
                _log.error("%s", printable(redact(traceback.format_exc())))

    def _check(self, *, in_background: bool, forced: bool = False) -> None:
        try:
            loaded, last = self._project.current(), self._last
            last_run = loaded.configured._monitor().last_run()
            same = last and not self._trouble and last.loaded is loaded and last.last_run == last_run
            if not (in_background or forced) and last and same and last.still_holds(self.interval):
                return
            project = loaded.project if in_background else loaded.without_alerts
            graph, stamps, began, at = loaded.graph, loaded.input_stamps(), time.monotonic(), datetime.now(UTC)
            checked = ProjectStatus(loaded.configured, graph, project.status().models if project else (), at)
        except StrataError as error:
            if self._trouble is None or self._trouble.message != error.message:
                _log.warning("the models cannot be checked: %s", printable(redact(error.message)))
            self._trouble, self._retry_at = error, time.monotonic() + _RETRY_SECONDS
            return
        # While this one was delivering alerts, a later one may have ended.
        if self._last is None or self._last.checked.at <= at:
            self._last, self._trouble = Poll(loaded, checked, last_run, stamps, began), None
