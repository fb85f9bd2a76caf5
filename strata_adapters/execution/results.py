"""What `run`, `plan` and `status` return. `to_json` gives the document that `--json` prints."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Generic, Protocol, TypeVar

from strata_adapters.errors import StrataError
from strata_adapters.partitioning import KeyValue
from strata_adapters.planning.reasons import Action, Reason, State
from strata_adapters.planning.timing import Timing
from strata_adapters.redaction import redact
from strata_adapters.tables import Column

Json = dict[str, Any]


@dataclass(frozen=True)
class CheckResult:
    """`rows` counts those that broke the check, and `sample` shows a few, as text."""

    check: str
    severity: str
    rows: int
    sample: tuple[Mapping[str, str | None], ...]


@dataclass(frozen=True)
class KeysReplaced:
    """`count` is None in a plan."""

    columns: tuple[str, ...]
    count: int | None

    def to_json(self) -> Json:
        return {"columns": list(self.columns), "count": self.count}


@dataclass(frozen=True)
class ColumnChanges:
    """`types` has the old and the new type of each that was retyped."""

    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    types: Mapping[str, tuple[str, str]] = field(default_factory=dict)

    @classmethod
    def between(cls, before: Iterable[Column], after: Iterable[Column]) -> ColumnChanges:
        old, new = ({column.name: str(column.type) for column in each} for each in (before, after))
        types = {name: (old[name], new[name]) for name in new if name in old and old[name] != new[name]}
        return cls(tuple(n for n in new if n not in old), tuple(n for n in old if n not in new), types)

    @property
    def retyped(self) -> tuple[str, ...]:
        return tuple(self.types)

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.added, *self.removed, *self.retyped)

    def to_json(self) -> Json:
        listed = {"added": list(self.added), "removed": list(self.removed), "retyped": list(self.retyped)}
        return {"columns": listed, "column_types": {name: list(pair) for name, pair in self.types.items()}}


@dataclass(frozen=True)
class ModelResult(Timing):
    """`partitions` lists the key values of each partition replaced or removed; it is None unless `refreshed`.

    `state` and the timing are as a run left the model. `partitions_rebuilt` counts those of a whole build too.
    """

    name: str
    action: Action
    reasons: tuple[Reason, ...] = ()
    partitions: list[list[KeyValue]] | None = None
    seconds: float = 0.0
    rows: int | None = None
    late: bool = False
    late_rows: int = 0
    notes: tuple[str, ...] = ()
    error: str | None = None
    state: State | None = None
    partitions_rebuilt: int | None = None
    checks: tuple[CheckResult, ...] = ()
    #: Set for a refresh by key.
    keys: KeysReplaced | None = None
    #: In a plan, on a warehouse that bills for it: what the model's SQL reads if it is built whole.
    whole_build_bytes: int | None = None
    #: In a plan, for an edited model: how its columns will change, and by column, what reads those.
    columns: ColumnChanges | None = None
    read_by: Mapping[str, list[str]] | None = None

    @property
    def ok(self) -> bool:
        return self.action not in (Action.FAILED, Action.BLOCKED)

    def to_json(self) -> Json:
        more = {"seconds": round(self.seconds, 3), "checks": [dict(vars(check)) for check in self.checks]}
        more |= self.columns.to_json() if self.columns else {}
        return _plain(self) | _words(self.reasons, self.notes) | more | {"keys": self.keys and self.keys.to_json()}


@dataclass(frozen=True)
class ModelStatus(Timing):
    name: str
    state: State
    reasons: tuple[Reason, ...] = ()
    built_at: datetime | None = None
    notes: tuple[str, ...] = ()
    error: str | None = None

    @property
    def ok(self) -> bool:
        return self.state in (State.FRESH, State.STALE_OK)

    def to_json(self) -> Json:
        return _plain(self) | _words(self.reasons, self.notes)


class Entry(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def ok(self) -> bool: ...

    def to_json(self) -> Json: ...


EntryT = TypeVar("EntryT", bound=Entry)


@dataclass(frozen=True)
class Report(Generic[EntryT]):
    """An entry for each selected model, parents first. `report["daily"]` finds one by name."""

    models: tuple[EntryT, ...]

    @property
    def ok(self) -> bool:
        return all(model.ok for model in self.models)

    def __getitem__(self, name: str) -> EntryT:
        return {model.name: model for model in self.models}[name]

    def to_json(self) -> Json:
        return {"ok": self.ok, "models": [model.to_json() for model in self.models]}


def failure(name: str, error: StrataError, reasons: tuple[Reason, ...] = ()) -> ModelResult:
    return ModelResult(name, Action.FAILED, reasons, error=str(error))


def instant_text(moment: datetime | None) -> str | None:
    return None if moment is None else moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _plain(entry: ModelResult | ModelStatus) -> Json:
    fields = {
        name: instant_text(value) if isinstance(value, datetime) else value for name, value in vars(entry).items()
    }
    clock = Timing.__dataclass_fields__
    return dict(sorted(fields.items(), key=lambda field: field[0] in clock))


def _words(reasons: Iterable[Reason], notes: Iterable[str]) -> Json:
    return {
        "reasons": [{"code": reason.code.value, "detail": redact(reason.detail)} for reason in reasons],
        "notes": list(map(redact, notes)),
    }
