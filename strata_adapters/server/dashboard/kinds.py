"""How a model is kept, in a word and in a sentence."""

from __future__ import annotations

from strata_adapters.project.graph import Model
from strata_adapters.redaction import redact


def kind_of(model: Model) -> str:
    if merge := model.declared.merge:
        return "scd2" if merge.strategy == "scd2" else "merge"
    return "python" if model.declared.python else "view" if model.is_view else "table"


def how_kept(model: Model) -> str:
    if model.handed:
        return "Another tool builds it."
    if merge := model.declared.merge:
        key = redact(", ".join(text.value for text in merge.unique_key))
        return {
            "append": "A table to which new rows are appended. It keeps rows that leave its inputs.",
            "upsert": f"A table into which rows are merged by {key}. It keeps rows that leave its inputs.",
            "scd2": f"A table with every version of each {key}, between valid_from and valid_to.",
        }[merge.strategy]
    return {
        "python": "A table that Python code makes. The code runs when it or an input changes.",
        "view": "A view. It stores no rows, so there are none to replace.",
        "table": "A table that is kept equal to its SQL.",
    }[kind_of(model)]
