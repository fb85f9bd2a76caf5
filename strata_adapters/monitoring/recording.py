"""Writes the history, and keeps it within its bounds."""

from __future__ import annotations

import json
import time
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from sqlite3 import Connection

from strata_adapters.errors import without_rows
from strata_adapters.execution.results import ModelResult, ModelStatus
from strata_adapters.monitoring.observations import FAILED, Observation, observe
from strata_adapters.planning.reasons import Action, State
from strata_adapters.project.monitoring_settings import MonitoringSettings
from strata_adapters.redaction import redact_document

_KEYS_KEPT = 20
_LONGEST_ERROR = 2000


@dataclass(frozen=True)
class Command:
    """A `run` or a `check`. An `error` is what stopped it whole."""

    kind: str
    at: datetime
    seconds: float
    entries: Sequence[ModelResult | ModelStatus]
    error: str | None = None
    #: False where other thresholds stood in for the models' own, so that its states say nothing of their promises.
    tells_states: bool = True


class Recorder:
    def __init__(self, connection: Connection, warehouse_id: str, settings: MonitoringSettings) -> None:
        self._db = connection
        self._warehouse_id = warehouse_id
        self._settings = settings
        self._recorded = time.time()

    def record(self, command: Command) -> list[Observation]:
        """Returns each model's state as the history now has it."""
        words = (each.action if isinstance(each, ModelResult) else each.state for each in command.entries)
        about = (command.kind, command.at.timestamp(), self._recorded, command.seconds, json.dumps(Counter(words)))
        self._db.execute(
            "INSERT INTO commands VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", (self._warehouse_id, *about, command.error)
        )
        self._trim("commands", "kind", [command.kind])
        self._record_runs(command)
        observations = self._record_states(command) if command.tells_states else []
        for table in ("commands", "runs", "spans", "latest"):
            # The span that a model is still in outlives its start.
            ended = " AND id NOT IN (SELECT max(id) FROM spans GROUP BY site, model)" if table == "spans" else ""
            edge = self._recorded - self._settings.keep.total_seconds()
            if self._db.execute(f"SELECT 1 FROM {table} WHERE recorded < ? LIMIT 1", (edge,)).fetchone():
                self._db.execute(f"DELETE FROM {table} WHERE recorded < ?{ended}", (edge,))
        return observations

    def _record_runs(self, command: Command) -> None:
        """That a model was skipped is in the command's counts, and in its spans."""
        worked = [e for e in command.entries if isinstance(e, ModelResult) and e.action is not Action.SKIPPED]
        for result in worked:
            keys = result.partitions and redact_document(result.partitions[:_KEYS_KEPT])
            told = result.to_json()
            values = (
                *(self._warehouse_id, result.name, command.at.timestamp(), self._recorded, result.action.value),
                *(result.seconds, result.rows, result.partitions_rebuilt, json.dumps(keys)),
                *(json.dumps(told["reasons"]), result.error and _storable(without_rows(result.error))),
                json.dumps(redact_document(told["keys"])),
            )
            self._db.execute("INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", values)
        self._trim("runs", "model", [result.name for result in worked])

    def _record_states(self, command: Command) -> list[Observation]:
        """A span starts only when something differs from the last observation, so a check each minute costs nothing."""
        before = {
            row["model"]: row for row in self._db.execute("SELECT * FROM latest WHERE site = ?", (self._warehouse_id,))
        }
        at, observations, latest, spans = command.at.timestamp(), [], [], []
        for entry in command.entries:
            seen = observe(entry)
            old, timing = before.get(seen.model), seen.timing
            was_not_tried = isinstance(entry, ModelStatus) or entry.action is Action.BLOCKED
            if was_not_tried and old and old["state"] == FAILED and seen.state in (State.STALE, State.MISSING):
                seen = replace(seen, state=FAILED)
            promise = (timing.expired, timing.expires_at and timing.expires_at.timestamp())
            ages = (timing.age_seconds, timing.threshold_seconds)
            if old and ages == (None, None) and seen.state in (FAILED, State.STALE):
                # A model that could not be looked at has gone on ageing.
                promise = (old["expired"], old["expires_at"])
                ages = (
                    old["age"] if old["age"] is None else max(0, int(old["age"] + at - old["at"])),
                    old["threshold"],
                )
            row = (self._warehouse_id, seen.model, at, self._recorded, seen.state, *promise)
            if old is None or (old["state"], old["expired"], old["expires_at"]) != (seen.state, *promise):
                spans.append(row)
            latest.append((*row, *ages))
            observations.append(seen)
        self._db.executemany("INSERT INTO spans VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", spans)
        self._db.executemany("REPLACE INTO latest VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", latest)
        self._trim("spans", "model", [row[1] for row in spans])
        return observations

    def _trim(self, table: str, column: str, values: Collection[str]) -> None:
        own = f"FROM {table} WHERE site = :site AND {column} = :value"
        self._db.executemany(
            f"DELETE {own} AND id <= (SELECT id {own} ORDER BY id DESC LIMIT 1 OFFSET :most)",
            ({"site": self._warehouse_id, "value": value, "most": self._settings.max_records} for value in values),
        )


def _storable(text: str) -> str:
    return text[:_LONGEST_ERROR].encode(errors="backslashreplace").decode()
