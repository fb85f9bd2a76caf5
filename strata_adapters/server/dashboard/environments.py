"""An environment's diff, as a client may be sent it."""

from __future__ import annotations

from copy import copy
from dataclasses import replace

from strata_adapters.api import Project
from strata_adapters.commands.diff.results import ModelDiff
from strata_adapters.environments.schemas import checked_name
from strata_adapters.errors import without_rows
from strata_adapters.execution.results import Json
from strata_adapters.redaction import redact_document
from strata_adapters.server.scrubbing import without_paths


def diff_of(project: Project, name: str) -> Json:
    there = copy(project)
    there.env = checked_name(name)
    found = there.diff()
    document: Json = redact_document(replace(found, models=tuple(map(_without_paths, found.models))).to_json())
    return document


def _without_paths(model: ModelDiff) -> ModelDiff:
    """An error may quote the rows of a file, to which no grant reaches."""
    return replace(model, error=model.error and without_paths(without_rows(model.error)))
