"""Reads the history: what each model did, and how much of the time it kept its promise."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from sqlite3 import Connection, Row
from typing import Any, TypeVar

import msgspec

from strata_adapters.execution.results import Json, KeysReplaced, instant_text
from strata_adapters.monitoring.observations import FAILED
from strata_adapters.planning.reasons import Action

RecordT = TypeVar("RecordT")
_NOT_PUBLIC = ("earlier_build_seconds", "last_error")


@dataclass(frozen=True)
class RunRecord:
    """`partitions` counts those that were rebuilt; `partition_keys` names the first few of a partial refresh."""

    at: datetime
    action: str
    seconds: float
    rows: int | None
    partitions: int | None
    partition_keys: list[list[Any]] | None
    reasons: list[dict[str, str]]
    error: str | None
    #: Set for a refresh by key.
    keys: KeysReplaced | None


@dataclass(frozen=True)
class Span:
    """A model was seen in this state from `at` until the next span."""

    at: datetime
    state: str
    expired: bool | None
    expires_at: datetime | None


@dataclass(frozen=True)
class ModelHistory:
    """As of `checked_at`. `within_threshold` is a share from 0 to 1, or None if the model promises no age."""

    name: str
    state: str
    checked_at: datetime
    age_seconds: int | None
    threshold_seconds: int | None
    within_threshold: float | None
    runs: tuple[RunRecord, ...]
    spans: tuple[Span, ...]
    #: How long the last whole build before `runs` took. Not public.
    earlier_build_seconds: float | None = None
    #: Of a model that is failed, though later runs may have been blocked. Not public.
    last_error: str | None = None

    def to_json(self) -> Json:
        told = {name: value for name, value in _plain(self).items() if name not in _NOT_PUBLIC}
        return told | {"runs": list(map(_plain, self.runs)), "spans": list(map(_plain, self.spans))}


@dataclass(frozen=True)
class CommandRecord:
    """`counts` has the number of models for each action of a run, or for each state of a check."""

    kind: str
    at: datetime
    seconds: float
    counts: dict[str, int]
    error: str | None


@dataclass(frozen=True)
class History:
    """Every list is oldest first."""

    models: tuple[ModelHistory, ...]
    commands: tuple[CommandRecord, ...]

    def __getitem__(self, name: str) -> ModelHistory:
        return {model.name: model for model in self.models}[name]

    def to_json(self) -> Json:
        return {"models": [each.to_json() for each in self.models], "commands": list(map(_plain, self.commands))}


def read_history(db: Connection, warehouse_id: str, names: Collection[str] | None, last: int, now: datetime) -> History:
    """The `last` runs and spans of these models, or of all. The share is over all that is kept, until `now`."""
    wanted = None if names is None else {name.lower() for name in names}
    models = []
    for latest in db.execute("SELECT * FROM latest WHERE site = ? ORDER BY model", (warehouse_id,)).fetchall():
        if wanted is None or latest["model"].lower() in wanted:
            own = (warehouse_id, latest["model"])
            runs = db.execute("SELECT * FROM runs WHERE site = ? AND model = ? ORDER BY id DESC LIMIT ?", (*own, last))
            spans = db.execute("SELECT * FROM spans WHERE site = ? AND model = ? ORDER BY id", own).fetchall()
            seen = (latest["state"], datetime.fromtimestamp(latest["at"], UTC), latest["age"], latest["threshold"])
            share = _share_within(spans, max(now.timestamp(), latest["at"]))
            records = _records(runs, RunRecord)[::-1], _records(spans[-last:], Span)
            built = _last_run(db, own, Action.BUILT, skipped=last)
            failed = _last_run(db, own, Action.FAILED) if latest["state"] == FAILED else None
            earlier = (round(built["seconds"], 3) if built else None, failed["error"] if failed else None)
            models.append(ModelHistory(latest["model"], *seen, share, *records, *earlier))
    commands = db.execute("SELECT * FROM commands WHERE site = ? ORDER BY id DESC LIMIT ?", (warehouse_id, last))
    return History(tuple(models), _records(commands, CommandRecord)[::-1])


def _last_run(db: Connection, own: tuple[str, str], action: Action, skipped: int = 0) -> Row | None:
    mine = "FROM runs WHERE site = ?1 AND model = ?2"
    newest = f"SELECT id {mine} ORDER BY id DESC LIMIT 1 OFFSET ?4"
    select = f"SELECT * {mine} AND action = ?3 AND id <= ({newest}) ORDER BY id DESC LIMIT 1"
    found: Row | None = db.execute(select, (*own, action.value, skipped)).fetchone()
    return found


def _share_within(spans: Sequence[Row], until: float) -> float | None:
    """A model expires at a known instant, so the time between two looks at it is no guess."""
    within = total = 0.0
    for span, end in zip(spans, [*(each["at"] for each in spans[1:]), until], strict=False):
        if span["expired"] is not None and end > span["at"]:
            total += end - span["at"]
            within += 0 if span["expired"] else max(0, min(end, span["expires_at"] or end) - span["at"])
    if total == 0:
        return None if not spans or spans[-1]["expired"] is None else float(not spans[-1]["expired"])
    return within / total


def _records(rows: Iterable[Row], kind: type[RecordT]) -> tuple[RecordT, ...]:
    """Lax conversion makes instants of SQLite's seconds, and booleans of its integers."""
    records = []
    for row in map(dict, rows):
        row |= {name: json.loads(row[name]) for name in ("partition_keys", "reasons", "counts", "keys") if name in row}
        row["seconds"] = round(row.get("seconds", 0), 3)
        records.append(msgspec.convert(row, kind, strict=False))
    return tuple(records)


def _plain(record: object) -> Json:
    return {name: _plain_value(value) for name, value in vars(record).items()}


def _plain_value(value: object) -> object:
    if isinstance(value, KeysReplaced):
        return value.to_json()
    return instant_text(value) if isinstance(value, datetime) else value
