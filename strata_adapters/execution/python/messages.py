"""What Strata and a model's process tell each other, through files in a private folder."""

from __future__ import annotations

from msgspec import Struct

REQUEST, ANSWER, RESULT = "request.json", "answer.json", "result.parquet"


class GivenInput(Struct):
    """A Parquet file, and the names for its columns."""

    path: str
    names: list[str]


class Request(Struct):
    """`sources` has the text of each file by its path, the model's own first."""

    sources: dict[str, str]
    roots: list[str]
    inputs: dict[str, GivenInput]
    timezone: str


class Returned(Struct, tag=True):
    """The names of the columns `c0`, `c1`, … of RESULT, and those of no type. With no batch at all, there are none."""

    names: list[str]
    untyped: list[str]


class Failed(Struct, tag=True):
    """`outline` holds no value from any row. `place` is a path and a line."""

    message: str
    outline: str
    hint: str | None = None
    place: tuple[str, int] | None = None
