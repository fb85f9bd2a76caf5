"""Reads a model's merge clauses, and checks that they fit together."""

from __future__ import annotations

from datetime import timedelta
from typing import Literal

from strata_adapters.language.clauses import (
    Clause,
    Clauses,
    read_choice,
    read_column_name,
    read_column_names,
    read_quoted,
)
from strata_adapters.language.declarations import MergeClauses
from strata_adapters.language.thresholds import read_span

_STRATEGIES: dict[str, Literal["append", "upsert", "scd2"] | None] = {
    "replace": None,
    "append": "append",
    "upsert": "upsert",
    "scd2": "scd2",
}

MERGE_STRATEGY = Clause("merge_strategy", lambda scanner: read_choice(scanner, "a merge strategy", _STRATEGIES))
UNIQUE_KEY = Clause("unique_key", read_column_names)
CDC_COLUMN = Clause("cdc_column", read_column_name)
CDC_DELETE = Clause("cdc_delete", read_quoted)
WATERMARK = Clause("watermark", read_column_name)
ALLOWED_LATENESS = Clause("allowed_lateness", read_span)
TRACK = Clause("track", read_column_names)
ON_MISSING = Clause("on_missing", lambda scanner: read_choice(scanner, "close or keep", {"close": True, "keep": False}))
MERGE_CLAUSES = (MERGE_STRATEGY, UNIQUE_KEY, CDC_COLUMN, CDC_DELETE, WATERMARK, ALLOWED_LATENESS, TRACK, ON_MISSING)


def merge_clauses(clauses: Clauses) -> MergeClauses | None:
    """How the model merges; None when it replaces."""
    strategy = clauses.get(MERGE_STRATEGY)
    if strategy is None:
        if stray := clauses.among(*MERGE_CLAUSES[1:]):
            raise clauses.error(
                stray[0],
                f"'{stray[0].keyword}' is for merging, and this model's merge_strategy is replace",
                "Set merge_strategy: append, upsert or scd2. To only check for unique rows, write primary_key [..].",
            )
        return None
    merge = MergeClauses(
        strategy,
        unique_key=clauses.get(UNIQUE_KEY) or (),
        cdc_column=clauses.get(CDC_COLUMN),
        cdc_delete=clauses.get(CDC_DELETE),
        watermark=clauses.get(WATERMARK),
        allowed_lateness=clauses.get(ALLOWED_LATENESS) or timedelta(0),
        track=clauses.get(TRACK) or (),
        closes_missing=clauses.get(ON_MISSING) is not False,
    )
    _check(merge, clauses)
    return merge


def _check(merge: MergeClauses, clauses: Clauses) -> None:
    if merge.strategy != "scd2" and (stray := clauses.among(TRACK, ON_MISSING)):
        raise clauses.error(stray[0], f"{stray[0].keyword} needs merge_strategy: scd2", "Use scd2, or remove it.")
    if merge.strategy == "scd2" and (stray := clauses.among(WATERMARK, ALLOWED_LATENESS)):
        hint = "Remove it. Under cdc_column, a late version falls into place."
        raise clauses.error(stray[0], f"{stray[0].keyword} does not go with scd2", hint)
    if merge.strategy != "append" and not merge.unique_key:
        hint = "Add the columns that identify a row, as in unique_key [id]."
        raise clauses.error(MERGE_STRATEGY, f"{merge.strategy} needs a unique_key", hint)
    if not merge.unique_key and not merge.watermark:
        hint = "Add watermark: COLUMN or unique_key [..], so that no row is appended twice."
        raise clauses.error(MERGE_STRATEGY, "append needs a watermark or a unique_key", hint)
    if merge.cdc_delete and merge.strategy == "append":
        raise clauses.error(CDC_DELETE, "cdc_delete needs merge_strategy: upsert", "Use upsert; append never deletes.")
    if merge.cdc_column and not merge.unique_key:
        hint = "It picks the latest row of each key: add unique_key [..]."
        raise clauses.error(CDC_COLUMN, "cdc_column needs a unique_key", hint)
    if clauses.among(ALLOWED_LATENESS) and not merge.watermark:
        hint = "Add watermark: COLUMN, or remove allowed_lateness."
        raise clauses.error(ALLOWED_LATENESS, "allowed_lateness needs a watermark", hint)
