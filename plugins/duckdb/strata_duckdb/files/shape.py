"""What is remembered of one file."""

from __future__ import annotations

from enum import StrEnum
from functools import lru_cache

from msgspec import Struct, json


class Trait(StrEnum):
    """What a column's values say beyond their type, when it meets the same column of another file."""

    PLAIN = ""
    #: Nothing but NULL, so any type will do.
    EMPTY = "empty"
    #: Integers that a double would round.
    WIDE = "wide"
    #: Nothing but words such as NA.
    MARKERS = "markers"
    #: Text such as 007, which shows that numbers in the column are codes.
    CODES = "codes"
    #: Times too early or too late to be counted in nanoseconds.
    DISTANT = "distant"
    #: Dates that can be read in only this order. The values are the start of a `strptime` format.
    DAY_FIRST = "%d/%m"
    MONTH_FIRST = "%m/%d"


class Field(Struct, frozen=True, array_like=True):
    name: str
    type: str
    trait: Trait = Trait.PLAIN


class Shape(Struct, frozen=True, array_like=True):
    """A file's columns, in order, and the conventions that its format needs to read it again."""

    fields: tuple[Field, ...]
    conventions: dict[str, str | int] = {}

    def encode(self) -> str:
        return json.encode(self).decode()

    @staticmethod
    @lru_cache(maxsize=1024)
    def decode(text: str) -> Shape:
        return json.decode(text, type=Shape)
