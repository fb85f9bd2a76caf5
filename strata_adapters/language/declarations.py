"""What a `.strata` file says, as values. Names are as written; nothing is resolved yet."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Literal

from strata_adapters.errors import Position
from strata_adapters.files import FileOptions
from strata_adapters.language.freshness import Freshness
from strata_adapters.language.schedule import Deadline
from strata_adapters.provenance import Labels
from strata_adapters.tables import DataType


@dataclass(frozen=True)
class Text:
    """A name or a piece of SQL, and where it stands: `content[start:]` begins with `value` as it was written."""

    value: str
    path: str = field(compare=False)
    content: str = field(compare=False, repr=False)
    start: int = field(compare=False)

    def position(self, offset: int = 0) -> Position:
        """The place of the character at `offset` in `value`."""
        index = min(self.start + offset, len(self.content))
        line_start = self.content.rfind("\n", 0, index) + 1
        line = self.content[line_start:].partition("\n")[0]
        return Position(self.path, self.content.count("\n", 0, index) + 1, index - line_start + 1, line)


@dataclass(frozen=True)
class ContractColumn:
    name: Text
    type: DataType
    not_null: bool = False


@dataclass(frozen=True)
class ContractDeclaration:
    name: Text
    columns: tuple[ContractColumn, ...]


@dataclass(frozen=True)
class FreshnessClauses:
    """The promise, with the places of its cutoff expressions and of its column."""

    promise: Freshness = field(default_factory=Freshness)
    cutoffs: tuple[Text, ...] = ()
    column: Text | None = None


@dataclass(frozen=True)
class SourceDeclaration:
    """Either files (`path` and `options`) or a `table`."""

    name: Text
    path: Text | None = None
    options: FileOptions | None = None
    table: Text | None = None
    #: Whether Strata may keep a copy, to find out which rows change.
    mirror: bool = True
    freshness: FreshnessClauses = field(default_factory=FreshnessClauses)
    description: str | None = None
    labels: Labels = field(default_factory=Labels)


@dataclass(frozen=True)
class MergeClauses:
    strategy: Literal["append", "upsert", "scd2"]
    unique_key: tuple[Text, ...] = ()
    cdc_column: Text | None = None
    cdc_delete: Text | None = None
    watermark: Text | None = None
    allowed_lateness: timedelta = timedelta(0)
    #: For scd2: the columns whose change opens a version, if not all do; and whether a key that leaves is closed.
    track: tuple[Text, ...] = ()
    closes_missing: bool = True


@dataclass(frozen=True)
class CheckDeclaration:
    """`label` is the check as written. `values` are those of `in`; for `references`, the one column of `table`."""

    kind: Literal["unique", "not_null", "in", "references", "condition", "query"]
    label: Text
    columns: tuple[Text, ...] = ()
    values: tuple[Text, ...] = ()
    table: Text | None = None
    sql: Text | None = None
    warns: bool = False


@dataclass(frozen=True)
class PythonClauses:
    inputs: tuple[Text, ...] = ()
    #: The author's word that each partition follows from the inputs' rows of the same key.
    independent_partitions: bool = False


@dataclass(frozen=True)
class ModelDeclaration:
    """Exactly one of `sql`, `sql_file` and `copy_of` (the `from` clause) is set. `merge` is None for `replace`.

    With `python`, the file that `sql_file` names holds Python.
    """

    name: Text
    sql: Text | None = None
    sql_file: Text | None = None
    copy_of: Text | None = None
    contract: Text | None = None
    partition_by: tuple[Text, ...] = ()
    primary_key: tuple[Text, ...] = ()
    freshness: FreshnessClauses = field(default_factory=FreshnessClauses)
    staleness_ok: bool = False
    merge: MergeClauses | None = None
    frozen_after: timedelta | None = None
    checks: tuple[CheckDeclaration, ...] = ()
    batch_size: int | None = None
    at_most_every: timedelta | None = None
    due_by: Deadline | None = None
    description: str | None = None
    labels: Labels = field(default_factory=Labels)
    #: None leaves it to the folder's default.
    materialized: Literal["table", "view"] | None = None
    schema: str | None = None
    tags: tuple[str, ...] = ()
    grants: tuple[str, ...] | None = None
    column_descriptions: tuple[tuple[Text, str], ...] = ()
    #: Its former name, perhaps after its former schema.
    renamed_from: tuple[Text, ...] = ()
    #: The file that declares it, from the project's folder, with `/`.
    file: str = ""
    python: PythonClauses | None = None

    @property
    def needs_table(self) -> bool:
        """Whether it has a clause that a view cannot have."""
        timed = self.freshness != FreshnessClauses() or self.staleness_ok or self.at_most_every or self.due_by
        return bool(self.partition_by or self.merge or timed or self.python)


Declaration = SourceDeclaration | ContractDeclaration | ModelDeclaration


def locate(text: Text, word: str) -> Position:
    """Where a word first stands in the text; failing that, where the text starts."""
    match = re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text.value, re.IGNORECASE) if word else None
    return text.position(match.start() if match else len(text.value) - len(text.value.lstrip()))
