"""Reads the errors that Spark SQL gives, whichever driver brings them."""

from __future__ import annotations

import re

_TRAILER = re.compile(r"\n\s*at [\w$./]+\(|\nJVM stacktrace:|\n== SQL|\nDriver stacktrace:|;\s*\n")
_WRAPPERS = re.compile(
    r"^(?:An error occurred while calling \S+\s*: |Job aborted due to stage failure:.*?executor \w+\): "
    r"|Error running query: |(?:[a-z_]\w*\.)+[\w$]*(?:Exception|Error): )+",
    re.DOTALL,
)
# Each of these says that the commit lost a race, and so changed nothing.
_CONFLICT = re.compile(
    r"DELTA_CONCURRENT_|\bConcurrent(?:Append|DeleteRead|DeleteDelete)Exception|CommitFailedException"
    r"|Found conflicting files|Missing required files to delete"
)
_ABSENT = re.compile(r"\[(?:TABLE_OR_VIEW_NOT_FOUND|SCHEMA_NOT_FOUND|NO_SUCH_CATALOG_EXCEPTION)\]")
_BROKEN_VIEW = re.compile(r"\[(?:INCOMPATIBLE_VIEW_SCHEMA_CHANGE|CANNOT_UP_CAST_DATATYPE)\]")


def cause_of(message: str) -> str:
    """What went wrong, without Java's stack, the query plan or the statement."""
    outer, *inner = (_first_part(each) for each in message.split("\nCaused by: "))
    # Spark's outermost message may only say where it happened.
    return f"{outer} {inner[-1]}" if inner and outer.endswith(("Details:", "aborted.")) else outer


def _first_part(message: str) -> str:
    return _TRAILER.split(_WRAPPERS.sub("", message.strip()), maxsplit=1)[0].strip()


def lost_a_race(error: Exception) -> bool:
    return _CONFLICT.search(str(error)) is not None


def says_broken_view(error: Exception) -> bool:
    """Its table no longer has the columns that it was made with."""
    return _BROKEN_VIEW.search(str(error)) is not None


def says_absent(error: Exception) -> bool:
    return _ABSENT.search(str(error)) is not None
