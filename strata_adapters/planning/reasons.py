"""The words of a plan: why a model is stale, what state it is in, and what a run does about it."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum


class Code(StrEnum):
    NEVER_BUILT = "never_built"
    DEFINITION_CHANGED = "definition_changed"
    TARGET_CHANGED = "target_changed"
    INPUT_CHANGED = "input_changed"
    EXPIRED = "expired"
    UPSTREAM_STALE = "upstream_stale"
    VOLATILE = "volatile"
    FORCED = "forced"


class State(StrEnum):
    MISSING = "missing"
    STALE_OK = "stale_ok"
    STALE = "stale"
    LATE = "late"
    FRESH = "fresh"


class Action(StrEnum):
    BUILT = "built"
    REFRESHED = "refreshed"
    VERIFIED = "verified"
    SKIPPED = "skipped"
    REUSED = "reused"
    PROMOTED = "promoted"
    FAILED = "failed"
    BLOCKED = "blocked"
    PENDING = "pending"


@dataclass(frozen=True)
class Reason:
    code: Code
    detail: str


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
