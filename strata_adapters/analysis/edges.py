"""How the rows of an input map to the partitions of a model that reads it."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from math import inf

from strata_adapters.tables import DataType

#: Analysed SQL names each input as a table in this schema.
INPUT_SCHEMA = "strata_input"
#: `current_date` is traced like an input of this name. In the SQL it is one date, and its last value is another.
CLOCK, TODAY_MARK, EARLIER_MARK = "\0current_date", "1111-11-11", "1212-12-12"


def input_slot(name: str) -> str:
    """What stands for an input in a key query's SQL. It is one bare word, which no dialect quotes or splits."""
    return f"{INPUT_SCHEMA}_{name.encode().hex()}"


@dataclass(frozen=True)
class InputKey:
    """The expression over an input's row that gives one key of the partition it can affect.

    Where it only truncates a column in time, `column` and `unit` say so, and a filter can be put on the column itself.
    """

    sql: str
    column: str | None = None
    unit: str | None = None


@dataclass(frozen=True)
class Reach:
    """A partition depends on the rows whose key lies `low` to `high` days from its own. Either may be infinite.

    It is `sparse` if not every day can be a key, as with months.
    """

    low: float = 0
    high: float = 0
    sparse: bool = False

    def __bool__(self) -> bool:
        return bool(self.low or self.high)

    def __add__(self, further: Reach) -> Reach:
        return Reach(self.low + further.low, self.high + further.high, self.sparse or further.sparse)

    def __or__(self, other: Reach) -> Reach:
        return Reach(min(self.low, other.low), max(self.high, other.high), self.sparse or other.sparse)

    @property
    def is_endless(self) -> bool:
        return self.low == -inf or self.high == inf

    def __str__(self) -> str:
        def end(days: float) -> str:
            side, count = "before" if days < 0 else "after", abs(days)
            return f"{count:g} {'day' if count == 1 else 'days'} {side}" if days else "the same day"

        if self.low == self.high:
            return end(self.low)
        first = "the first day" if self.low == -inf else end(self.low)
        return f"{first} to {'the last day' if self.high == inf else end(self.high)}"


@dataclass(frozen=True)
class KeyQuery:
    """A query for the rows that bring partition keys to a join, or to a filter on the date.

    It has a column `strata_k<n>` for each of `positions`, and `strata_j<n>` for each join key. `fill` completes it.
    """

    sql: str
    positions: tuple[int, ...]
    #: The position of the key that `reach` is about.
    ranged: int = 0
    reach: Reach = Reach()

    def fill(self, table_of: Callable[[str], str]) -> str:
        return re.sub(f"{INPUT_SCHEMA}_([0-9a-f]+)", lambda match: table_of(bytes.fromhex(match[1]).decode()), self.sql)


@dataclass(frozen=True)
class Cause:
    """Why a key does not trace to an input: in words, the SQL at fault, and what to write instead."""

    why: str
    sql: str | None = None
    advice: str | None = None


@dataclass(frozen=True)
class Edge:
    """`keys` has an entry for each partition key: None where it does not trace to this input, as `cause` says.

    A ranged edge has a `reach`, for the key at `ranged`. A keyed edge has no keys: its `key_queries` tell which
    partitions hold which values of `join_keys`.
    """

    keys: tuple[InputKey | None, ...]
    cause: Cause | None = None
    ranged: int = 0
    reach: Reach = Reach()
    join_keys: tuple[tuple[str, DataType], ...] = ()
    key_queries: tuple[KeyQuery, ...] = ()

    @property
    def kind(self) -> str:
        return "keyed" if self.key_queries else "ranged" if self.reach else "aligned" if any(self.keys) else "broadcast"

    @property
    def why(self) -> str | None:
        return self.cause.why if self.cause else None

    @classmethod
    def broadcast(cls, key_count: int, why: str) -> Edge:
        return cls((None,) * key_count, Cause(why))
