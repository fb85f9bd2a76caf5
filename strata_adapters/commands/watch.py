"""`run --watch`: runs, sleeps until the next threshold or until something changes, and runs again."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from strata_adapters.changes.file_listing import list_files, stat_file
from strata_adapters.errors import StrataError
from strata_adapters.execution.results import ModelResult, Report
from strata_adapters.files import is_on_s3
from strata_adapters.language.freshness import Cutoff
from strata_adapters.project.config import CONFIG_FILE
from strata_adapters.project.discovery import locate, macro_files
from strata_adapters.project.graph import Graph

_MOST_GLANCES_AT_CHANGES = 10
# Exactly at its threshold, a model has not yet expired.
_JUST_AFTER = timedelta(milliseconds=50)


class Watch:
    """`load` reads the project anew, and returns its graph, its selected models and a way to run them.

    Files are looked at every `glance`. What cannot be seen without the warehouse is asked about every `interval`.
    """

    def __init__(
        self,
        path: Path,
        load: Callable[[], tuple[Graph, Sequence[str], Callable[[], Report[ModelResult]]]],
        interval: timedelta,
        glance: timedelta = timedelta(seconds=1),
    ) -> None:
        self.stop = threading.Event()
        self._path = path
        self._load = load
        self._interval = interval
        self._glance = glance

    def __iter__(self) -> Iterator[tuple[Report[ModelResult] | StrataError, datetime | None]]:
        """Each run's report, or what stopped it, and when the next one comes unless a file changes first."""
        graph: Graph | None = None
        while not self.stop.is_set():
            # Taken first, so that what changes during the run is not missed.
            project, inputs = self._project_stamps(), _input_stamps(graph)
            outcome: Report[ModelResult] | StrataError
            try:
                graph, selected, run = self._load()
                inputs = _input_stamps(graph)
                outcome = run()
                wake = self._next_wake(graph, selected, outcome)
            except StrataError as error:
                if graph is None:
                    raise
                outcome, wake = error, datetime.now(UTC) + self._interval
            yield outcome, wake
            self._sleep(graph, (project, inputs), wake)

    def _next_wake(self, graph: Graph, selected: Sequence[str], report: Report[ModelResult]) -> datetime | None:
        now = datetime.now(UTC)
        moments = [each.due_at or (None if each.expired else each.expires_at) for each in report.models]
        moments = [max(each, now + self._glance) + _JUST_AFTER for each in moments if each]
        if not report.ok or any(each.expired and not each.late for each in report.models) or _is_blind(graph, selected):
            moments.append(now + self._interval)
        return min(filter(None, moments), default=None)

    def _sleep(self, graph: Graph, seen: object, wake: datetime | None) -> None:
        """Files that are being written are given a few glances to come to rest."""
        last, changes = seen, 0
        while True:
            left = min(self._glance, wake - datetime.now(UTC)) if wake else self._glance
            if self.stop.wait(max(0.0, left.total_seconds())) or (wake and datetime.now(UTC) >= wake):
                return
            now = (self._project_stamps(), _input_stamps(graph))
            changes += now != seen
            if now != seen and (now == last or changes >= _MOST_GLANCES_AT_CHANGES):
                return
            last = now

    def _project_stamps(self) -> object:
        try:
            location = locate(self._path)
            macros = macro_files(location.folder)
        except StrataError:
            return None
        return [stat_file(str(file)) for file in (*location.files, *macros, location.folder / CONFIG_FILE)]


def _input_stamps(graph: Graph | None) -> object:
    if graph is None:
        return None
    paths = {model.text.path for model in graph.models.values()}
    paths |= {str(path) for model in graph.models.values() if model.code for path in model.code.files}
    stamps: list[object] = [stat_file(path) for path in sorted(paths)]
    for source in graph.sources.values():
        with suppress(StrataError):
            stamps.append(list_files(source, graph.folder))
    return stamps


def _is_blind(graph: Graph, selected: Sequence[str]) -> bool:
    """Whether something can turn stale or late with no file changing and no known instant passing."""
    for model in (graph.models[name] for name in selected):
        query, others = model.query, [graph.sources.get(name) for name in model.reads if name not in selected]
        if query.reads_today or query.volatile or query.unknown_functions:
            return True
        if any(isinstance(threshold, Cutoff) for threshold in model.freshness.thresholds):
            return True
        if any(source is None or source.relation or source.freshness.thresholds for source in others):
            return True
        # Each listing is paid for, so a bucket is not glanced at.
        if any(is_on_s3(path) for source in others if source for path in source.patterns):
            return True
    return False
