"""A model's SQL, compiled for one warehouse, as plain data that can be cached and filled in without a parser."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from strata_adapters.dialect import Dialect
from strata_adapters.tables import Column, DataType, Kind

#: Stands before each name that `ref` or `source` wrote, so that it is not taken for a CTE of the same name.
REF_MARK = "/*ref*/"
NOW = "now"
TODAY = "today"
#: The functions for which the run's clock may stand in.
CLOCK_CALLS = frozenset(
    {"now", "today", "current_date", "current_timestamp", "localtimestamp", "curdate", "sysdate"}
    | {"get_current_timestamp", "transaction_timestamp", "getdate"}
)
_SLOT = re.compile("\0@(\\w+)\0")
# Engines rename the second of two equal names in a subquery to `name_1` or `name:1`.
_RENAMED = re.compile(r"[_:]\d+$")


def slot(name: int | str) -> str:
    """What stands in the SQL for a reference, by number, or for the clock."""
    return f"\0@{name}\0"


def clock_text_cause(text: str) -> str:
    return f"it may read the clock through the text '{text[:40]}'"


@dataclass(frozen=True)
class Reads:
    """The columns of an input that can affect a query: those named, and under a `*` all but the excluded."""

    names: frozenset[str] = frozenset()
    star: bool = False
    excluded: frozenset[str] = frozenset()

    def __or__(self, other: Reads) -> Reads:
        starred = [reads.excluded for reads in (self, other) if reads.star]
        return Reads(self.names | other.names, bool(starred), starred[0] & starred[-1] if starred else frozenset())

    def pick(self, columns: Iterable[Column]) -> tuple[Column, ...]:
        """Those of an input's columns. Their order counts only under a `*`."""
        names = self.names | {_RENAMED.sub("", name) for name in self.names}
        if self.star:
            return tuple(c for c in columns if c.name.lower() in names or c.name.lower() not in self.excluded)
        return tuple(sorted((c for c in columns if c.name.lower() in names), key=lambda column: column.name))


@dataclass(frozen=True)
class Reference:
    """Something that a query reads: a name, or the files of a call such as `read_csv('a.csv', header = true)`.

    `name` is as written and `stored` as the warehouse spells it. `call` is the text around the path; it is empty
    where the files can be read as a declared Parquet source would be.
    """

    name: tuple[str, ...] = ()
    stored: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()
    call: tuple[str, ...] = ()


@dataclass(frozen=True)
class Foreign:
    """SQL in another dialect than the warehouse's. `functions` are those that the project declares."""

    sql: str
    dialect: str
    functions: tuple[str, ...] = ()
    is_expression: bool = False
    is_secret: bool = False


@dataclass(frozen=True)
class Query:
    """`template` is in the warehouse's dialect, with a slot for each reference and each use of the clock.

    `digest` ignores comments and layout. `volatile` says why the result can change though no input did.
    `audit_columns` are the outputs that hold the time of the run, if that reaches nothing else.
    """

    template: str
    digest: str
    references: tuple[Reference, ...] = ()
    reads: tuple[Reads, ...] = ()
    known_functions: tuple[str, ...] = ()
    unknown_functions: tuple[str, ...] = ()
    volatile: str | None = None
    audit_columns: tuple[str, ...] = ()
    #: A digest that also tells apart the spellings to which the parser gives one tree.
    words: str = ""
    #: Strings that read the clock if the warehouse takes them for times.
    clock_texts: tuple[str, ...] = ()
    #: The template with the user's own calls where `template` has the run's clock.
    unclocked: str | None = None
    #: What it was translated from, as long as its columns' types are guessed. It is run only through `Typing`.
    foreign: Foreign | None = None

    @property
    def reads_today(self) -> bool:
        return slot(TODAY) in self.template

    @property
    def reads_clock(self) -> bool:
        return self.reads_today or slot(NOW) in self.template

    @property
    def occurrences(self) -> list[int]:
        """The number of the reference at each place where the text names an input."""
        return [int(name) for name in _SLOT.findall(self.template) if name.isdecimal()]

    def without(self, number: int, table: str) -> Query:
        """With this table in the place of one reference, which is then no input."""

        def moved(match: re.Match[str]) -> str:
            at = int(match[1]) if match[1].isdecimal() else -1
            return table if at == number else slot(at - 1) if at > number else match[0]

        references = self.references[:number] + self.references[number + 1 :]
        reads = self.reads[:number] + self.reads[number + 1 :]
        return replace(
            self, template=_SLOT.sub(moved, self.template), references=references, reads=reads, unclocked=None
        )

    def fill(self, tables: Sequence[str], dialect: Dialect, now: datetime) -> str:
        """The SQL, given a table expression for each reference, and the time in the project's zone."""
        return self.fill_each([tables[number] for number in self.occurrences], dialect, now)

    def fill_live(self, tables: Sequence[str]) -> str:
        """The same, with the warehouse's own clock."""
        clock = {NOW: "CURRENT_TIMESTAMP", TODAY: "CURRENT_DATE"}
        return _SLOT.sub(lambda match: clock.get(match[1]) or tables[int(match[1])], self.template)

    def fill_each(self, tables: Sequence[str], dialect: Dialect, now: datetime) -> str:
        """The same, given a table expression for each occurrence."""
        clock = {NOW: dialect.instant(now), TODAY: dialect.from_text(now.date().isoformat(), DataType(Kind.DATE))}
        remaining = iter(tables)
        return _SLOT.sub(lambda match: clock.get(match[1]) or next(remaining), self.template)
