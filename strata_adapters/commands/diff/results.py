"""What `diff` returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from strata_adapters.execution.results import ColumnChanges, Json

Values = Mapping[str, str | None]


class Cause(StrEnum):
    EDIT = "edit"
    PRODUCTION_STALE = "production_stale"
    ENVIRONMENT_STALE = "environment_stale"
    VOLATILE = "volatile"


@dataclass(frozen=True)
class SampleRow:
    """Values are text. An added row has no `before`, and a removed one no `after`."""

    before: Values | None
    after: Values | None

    @property
    def change(self) -> str:
        return "added" if self.before is None else "removed" if self.after is None else "changed"


@dataclass(frozen=True)
class ModelDiff:
    """The counts are of rows. With no `key` to pair them by, a changed row is one removed and one added."""

    name: str
    added: int = 0
    removed: int = 0
    changed: int = 0
    key: tuple[str, ...] | None = None
    columns: ColumnChanges = field(default_factory=ColumnChanges)
    #: By column, in how many of the changed rows it differs.
    changed_columns: Mapping[str, int] = field(default_factory=dict)
    sample: tuple[SampleRow, ...] = ()
    #: By column, what reads it: `model.column`, or a `model` that joins or filters by it.
    read_by: Mapping[str, list[str]] = field(default_factory=dict)
    causes: tuple[Cause, ...] = ()
    notes: tuple[str, ...] = ()
    error: str | None = None

    @property
    def ok(self) -> bool:
        return self.error is None

    @property
    def differs(self) -> bool:
        return bool(self.added or self.removed or self.changed or self.columns.names)

    def to_json(self) -> Json:
        sample = [{"change": row.change, **vars(row)} for row in self.sample]
        return vars(self) | self.columns.to_json() | {"sample": sample}


@dataclass(frozen=True)
class Diff:
    """The models of `subject` that differ from those of `against`, parents first. `diff["daily"]` finds one."""

    subject: str
    against: str
    models: tuple[ModelDiff, ...]
    #: How many models were compared and found equal.
    equal: int
    warnings: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return all(model.ok for model in self.models)

    def __getitem__(self, name: str) -> ModelDiff:
        return {model.name: model for model in self.models}[name]

    def to_json(self) -> Json:
        return {"ok": self.ok} | vars(self) | {"models": [model.to_json() for model in self.models]}
