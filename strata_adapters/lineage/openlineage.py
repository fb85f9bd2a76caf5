"""Tells OpenLineage what a run does: one run for the command, and under it one for each model that is worked on."""

from __future__ import annotations

import os
import threading
import uuid
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime

from strata_adapters.errors import ProjectError
from strata_adapters.execution.pipeline import Pipeline
from strata_adapters.execution.results import Json, ModelResult
from strata_adapters.execution.runner import Listener
from strata_adapters.lineage.datasets import Datasets
from strata_adapters.lineage.delivery import EventSender, warn
from strata_adapters.planning.reasons import Action

#: Most models turn out to need nothing, so a START is held back until the model ends or has taken this long.
HELD_SECONDS = 1.0


@contextmanager
def announcing(
    listener: Listener,
    destination: str | os.PathLike[str] | None,
    project: str,
    pipeline: Callable[[], Pipeline],
    silent: Collection[str] = (),
) -> Iterator[Listener]:
    """`pipeline` gives the run's latest. No event is sent for the `silent` models."""
    sender = _sender_for(destination)
    if sender is None:
        yield listener
        return
    with closing(sender), closing(_Announcer(sender, project, pipeline)) as announcer:

        def listen(name: str, result: ModelResult | None) -> None:
            if name not in silent:
                announcer.hear(name, result)
            listener(name, result)

        yield listen
        announcer.finished = True


def _sender_for(asked: str | os.PathLike[str] | None) -> EventSender | None:
    if os.environ.get("OPENLINEAGE_DISABLED", "").strip().lower() == "true":
        return None
    if asked:
        return EventSender(os.fspath(asked))
    url = os.environ.get("OPENLINEAGE_URL", "").strip()
    try:
        return EventSender(url if "://" in url else f"://{url}")
    except ProjectError as error:  # the variable may be meant for another tool
        warn(f"OPENLINEAGE_URL is ignored. {error.hint}")
        return None


def _now() -> datetime:
    return datetime.now(UTC)


@dataclass
class _Run:
    job: str
    datasets: Json = field(default_factory=dict)
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    began: datetime = field(default_factory=_now)
    announced: bool = False


class _Announcer:
    def __init__(self, sender: EventSender, project: str, pipeline: Callable[[], Pipeline]) -> None:
        self.finished = False
        self._sender = sender
        self._pipeline = pipeline
        self._namespace = os.environ.get("OPENLINEAGE_NAMESPACE") or "default"
        self._parent = _Run(project)
        self._running: dict[str, _Run] = {}
        self._failed = False
        self._lock = threading.Lock()
        self._closed = threading.Event()
        threading.Thread(target=self._start_slow_ones, name="strata-openlineage-clock", daemon=True).start()

    def hear(self, name: str, result: ModelResult | None) -> None:
        if result and result.action in (Action.SKIPPED, Action.REUSED, Action.BLOCKED):
            with self._lock:
                if (idle := self._running.pop(name, None)) and idle.announced:
                    self._end(idle, "COMPLETE", {})
            return
        pipeline = self._pipeline()
        model, datasets = pipeline.graph.models[name], Datasets(pipeline.warehouse, pipeline.graph.folder)
        inputs = {read: _dataset(pipeline, datasets, read) for read in model.reads}
        named = {"inputs": list(inputs.values()), "outputs": [datasets.table(model.relation)]}
        run = self._running.get(name) or _Run(f"{self._parent.job}.{name}", named)
        if result and result.ok:
            from strata_adapters.lineage.events import output_facets

            named = named | {"outputs": [named["outputs"][0] | output_facets(pipeline, model, result, inputs)]}
        with self._lock:
            self._running[name] = run
            if result:
                self._failed |= not result.ok
                self._end(self._running.pop(name), "COMPLETE" if result.ok else "FAIL", named, result)

    def close(self) -> None:
        self._closed.set()
        with self._lock:
            while self._running:
                self._end(self._running.popitem()[1], "ABORT", {})
            if self._parent.announced:
                self._end(self._parent, "ABORT" if not self.finished else "FAIL" if self._failed else "COMPLETE", {})

    def _start_slow_ones(self) -> None:
        while not self._closed.wait(HELD_SECONDS):
            with self._lock:
                for run in self._running.values():
                    if (_now() - run.began).total_seconds() >= HELD_SECONDS:
                        self._start(run)

    def _start(self, run: _Run) -> None:
        for each in (self._parent, run):
            if not each.announced:
                each.announced = True
                self._send(each, "START", each.began, each.datasets)

    def _end(self, run: _Run, outcome: str, datasets: Json, result: ModelResult | None = None) -> None:
        self._start(run)
        self._send(run, outcome, _now(), datasets, result)

    def _send(self, run: _Run, kind: str, at: datetime, datasets: Json, result: ModelResult | None = None) -> None:
        from strata_adapters.lineage.events import run_event

        own, parent = ((self._namespace, each.job, each.id) for each in (run, self._parent))
        self._sender.send(run_event(kind, at, own, None if run is self._parent else parent, datasets, result))


def _dataset(pipeline: Pipeline, datasets: Datasets, name: str) -> dict[str, str]:
    model = pipeline.graph.models.get(name)
    return datasets.table(model.relation) if model else datasets.source(pipeline.graph.sources[name])
