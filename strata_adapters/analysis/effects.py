"""What some statements may do. Tables go by their last names, in lower case, so two may be taken for one."""

from __future__ import annotations

from dataclasses import astuple, dataclass


@dataclass(frozen=True)
class Effect:
    writes: frozenset[str] = frozenset()
    reads: frozenset[str] = frozenset()
    #: The tables that get an index, a constraint or an owner.
    attaches: frozenset[str] = frozenset()
    sets_session: bool = False
    is_unsteady: bool = False
    #: Whether there is a statement that does not attach, and so means the same on a table that was not made anew.
    is_repeatable: bool = False
    #: Whether there is one that may do anything.
    is_opaque: bool = False

    def __or__(self, other: Effect) -> Effect:
        return Effect(*(one | two for one, two in zip(astuple(self), astuple(other), strict=True)))
