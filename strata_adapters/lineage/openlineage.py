"""Tells OpenLineage what a run does: one run for the command, and under it one for each model that is worked on."""

from __future__ import annotations

import os
import threading
import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from strata_adapters.errors import ProjectError, without_rows
from strata_adapters.execution.context import Context
from strata_adapters.execution.results import Json, ModelResult
from strata_adapters.execution.runner import Listener
from strata_adapters.lineage.datasets import Datasets
from strata_adapters.lineage.delivery import Courier, warn
from strata_adapters.planning.reasons import Action
from strata_adapters.project.graph import Model
from strata_adapters.redaction import redact_document
from strata_adapters.tables import Column
from strata_adapters.tracing import ANY, fitted

_SPEC = "https://openlineage.io/spec"
_PRODUCER = f"urn:strata-adapters:{version('strata-adapters')}"
_FACET_VERSIONS = {
    "ColumnLineageDatasetFacet": "1-2-0",
    "ErrorMessageRunFacet": "1-0-1",
    "OutputStatisticsOutputDatasetFacet": "1-0-2",
    "ParentRunFacet": "1-2-0",
    "SchemaDatasetFacet": "1-2-0",
}
#: Most models turn out to need nothing, so a START is held back until the model ends or has taken this long.
HELD_SECONDS = 1.0


@contextmanager
def announcing(
    listener: Listener,
    destination: str | os.PathLike[str] | None,
    project: str,
    context: Callable[[], Context],
    silent: Collection[str] = (),
) -> Iterator[Listener]:
    """`context` gives the run's latest. No event is sent for the `silent` models."""
    courier = _courier(destination)
    if courier is None:
        yield listener
        return
    with closing(courier), closing(_Announcer(courier, project, context)) as announcer:

        def listen(name: str, result: ModelResult | None) -> None:
            if name not in silent:
                announcer.hear(name, result)
            listener(name, result)

        yield listen
        announcer.finished = True


def _courier(asked: str | os.PathLike[str] | None) -> Courier | None:
    if os.environ.get("OPENLINEAGE_DISABLED", "").strip().lower() == "true":
        return None
    if asked:
        return Courier(os.fspath(asked))
    url = os.environ.get("OPENLINEAGE_URL", "").strip()
    try:
        return Courier(url if "://" in url else f"://{url}")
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
    def __init__(self, courier: Courier, project: str, context: Callable[[], Context]) -> None:
        self.finished = False
        self._courier = courier
        self._context = context
        self._namespace = os.environ.get("OPENLINEAGE_NAMESPACE") or "default"
        self._parent = _Run(project)
        self._running: dict[str, _Run] = {}
        self._failed = False
        self._lock = threading.Lock()
        self._closed = threading.Event()
        threading.Thread(target=self._start_slow_ones, name="strata-openlineage-clock", daemon=True).start()

    def hear(self, name: str, result: ModelResult | None) -> None:
        if result and result.action in (Action.SKIPPED, Action.BLOCKED):
            with self._lock:
                if (idle := self._running.pop(name, None)) and idle.announced:
                    self._end(idle, "COMPLETE", {})
            return
        context = self._context()
        model, datasets = context.graph.models[name], Datasets(context.warehouse, context.graph.folder)
        inputs = {read: _dataset(context, datasets, read) for read in model.reads}
        named = {"inputs": list(inputs.values()), "outputs": [datasets.table(model.relation)]}
        run = self._running.get(name) or _Run(f"{self._parent.job}.{name}", named)
        if result and result.ok:
            named = named | {
                "outputs": [datasets.table(model.relation) | _output_facets(context, model, result, inputs)]
            }
        with self._lock:
            self._running[name] = run
            if result:
                self._failed |= not result.ok
                self._end(self._running.pop(name), "COMPLETE" if result.ok else "FAIL", named, result.error)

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
                self._send(each, "START", each.began, each.datasets, {})

    def _end(self, run: _Run, outcome: str, datasets: Json, error: str | None = None) -> None:
        self._start(run)
        facet = _facet("ErrorMessageRunFacet", message=without_rows(error or ""), programmingLanguage="SQL")
        self._send(run, outcome, _now(), datasets, {"errorMessage": facet} if error else {})

    def _send(self, run: _Run, kind: str, at: datetime, datasets: Json, facets: Json) -> None:
        if run is not self._parent:
            job = {"namespace": self._namespace, "name": self._parent.job}
            facets = facets | {"parent": _facet("ParentRunFacet", run={"runId": self._parent.id}, job=job)}
        self._courier.send(
            {
                "eventType": kind,
                "eventTime": at.isoformat(),
                "producer": _PRODUCER,
                "schemaURL": f"{_SPEC}/2-0-2/OpenLineage.json#/$defs/RunEvent",
                "run": {"runId": run.id, "facets": facets},
                "job": {"namespace": self._namespace, "name": run.job},
                "inputs": redact_document(datasets.get("inputs", [])),
                "outputs": redact_document(datasets.get("outputs", [])),
            }
        )


def _facet(kind: str, **fields: Any) -> Json:
    url = f"{_SPEC}/facets/{_FACET_VERSIONS[kind]}/{kind}.json#/$defs/{kind}"
    return {"_producer": _PRODUCER, "_schemaURL": url, **fields}


def _dataset(context: Context, datasets: Datasets, name: str) -> dict[str, str]:
    model = context.graph.models.get(name)
    return datasets.table(model.relation) if model else datasets.source(context.graph.sources[name])


def _output_facets(context: Context, model: Model, result: ModelResult, inputs: dict[str, dict[str, str]]) -> Json:
    facets: Json = {}
    if table := context.tables.get(model.relation):
        fields = [{"name": column.name, "type": str(column.type)} for column in table.columns]
        facets["schema"] = _facet("SchemaDatasetFacet", fields=fields)
        try:
            facets["columnLineage"] = _column_lineage(context, model, table.columns, inputs)
        except Exception as error:
            warn(f"the OpenLineage event of {model.name} has no column lineage: {error}")
    # The facet counts rows written, which the table's size tells only after a whole build.
    whole = result.action is Action.BUILT and result.rows is not None
    written = {"outputStatistics": _facet("OutputStatisticsOutputDatasetFacet", rowCount=result.rows)} if whole else {}
    return {"facets": facets, "outputFacets": written}


def _column_lineage(
    context: Context, model: Model, columns: Sequence[Column], inputs: dict[str, dict[str, str]]
) -> Json:
    fields = {}
    for each in fitted(context.trace(model), [column.name for column in columns]):
        known = [(read, name) for read, name in sorted(each.sources) if read in inputs and name != ANY]
        fields[each.name] = {"inputFields": [inputs[read] | {"field": name} for read, name in known]}
    return _facet("ColumnLineageDatasetFacet", fields=fields)
