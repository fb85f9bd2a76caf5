"""The columns by which a model's rows can be replaced, and how each occurrence of an input gets to them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from strata_adapters.tables import DataType

#: Each further changed occurrence doubles the evaluations that adding up takes.
_MOST_ADDED = 3


@dataclass(frozen=True)
class Route:
    """Which rows of one occurrence a key needs: those whose `values` are the key's.

    With `via`, they are instead among the values that those feeds give for the key, in these `columns` of them.
    """

    occurrence: int
    values: tuple[str, ...]
    types: tuple[DataType, ...]
    columns: tuple[int, ...]
    via: tuple[Feed, ...] = ()
    #: Whether its values are the same for every row, so that it narrows nothing.
    is_constant: bool = False


@dataclass(frozen=True)
class Feed:
    """The other side of a join: `values` over the rows that `route` picks."""

    route: Route
    values: tuple[str, ...]


@dataclass(frozen=True)
class HiddenSums:
    """`sql` is the model's, made to give its keys with plain counts and sums. `outputs` makes its columns of those."""

    sql: str
    outputs: tuple[str, ...]


@dataclass(frozen=True)
class Sums:
    """A result of counts and exact sums by `keys`. It is a sum over the rows of each of the `linear` occurrences."""

    keys: tuple[str, ...]
    #: The column that holds `count(*)`, if one does.
    row_count: str | None
    counts: tuple[str, ...]
    linear: tuple[int, ...]
    #: Set where the table does not hold its counts and sums as they are. `counts` then names those that are hidden.
    hidden: HiddenSums | None = None


@dataclass(frozen=True)
class Grain:
    """`inputs` names the input of each occurrence in the SQL's text. One that nothing reads has no route.

    A change of a `broadcast` occurrence can reach any key, for the reason given. With no `columns`, all are broadcast.
    """

    inputs: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    routes: tuple[Route, ...] = ()
    broadcast: Mapping[int, str] = field(default_factory=dict)
    sums: Sums | None = None

    @classmethod
    def none(cls, inputs: tuple[str, ...], why: str) -> Grain:
        return cls(inputs, broadcast=dict.fromkeys(range(len(inputs)), why))

    @property
    def shown(self) -> tuple[str, ...] | None:
        return self.columns or (self.sums.keys if self.sums else None)

    def occurrences(self, name: str) -> list[int]:
        return [number for number, each in enumerate(self.inputs) if each == name]

    def why_broadcast(self, name: str) -> str | None:
        return next((self.broadcast[at] for at in self.occurrences(name) if at in self.broadcast), None)

    def adds_up(self, *names: str) -> bool:
        """Whether changes of just these inputs can be added to the table."""
        found = {number for name in names for number in self.occurrences(name)}
        return self.sums is not None and 0 < len(found) <= _MOST_ADDED and found <= set(self.sums.linear)


def is_uuid(data_type: DataType) -> bool:
    return data_type.native.lower() == "uuid"
