"""Defaults for the models of a folder, from `[folders."path"]` in strata.toml."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal

from msgspec import Meta, Struct

from strata_adapters.errors import ProjectError, did_you_mean
from strata_adapters.language.declarations import FreshnessClauses, ModelDeclaration
from strata_adapters.language.freshness import Freshness, parse_duration
from strata_adapters.language.publishing import is_tag
from strata_adapters.project.discovery import Declarations
from strata_adapters.project.settings_file import Table, Text, Texts, listed, located, typed


class FolderDefaults(Struct):
    materialized: Annotated[Literal["table", "view"] | None, Meta(description='"table" or "view"')] = None
    schema: Text = ""
    tags: Texts = []
    grants: Annotated[list[Text] | None, Meta(description='a list of roles, such as ["analyst"]')] = None
    freshness: Texts = []


def read_folders(tables: Table, project: Path) -> dict[PurePosixPath, FolderDefaults]:
    found = {}
    for written, table in tables.items():
        with located(f"folders.{written}"):
            if not isinstance(table, dict):
                raise ProjectError(
                    "a folder's defaults must be a table", hint='For example: [folders."models/staging"]'
                )
            folder = relative_path(written)
            if not (project / folder).is_dir():
                known = (each.parent.relative_to(project).as_posix() for each in project.rglob("*.strata"))
                hint = did_you_mean(str(folder), known) or "Write its path from the project's folder, in quotes."
                raise ProjectError("the project has no such folder", hint=hint)
            found[folder] = defaults = typed(table, FolderDefaults)
            _freshness(defaults)
            if odd := [tag for tag in listed(defaults.tags) if not is_tag(tag)]:
                raise ProjectError(
                    f"'{odd[0]}' cannot be selected as a tag", hint="Use letters, digits, _, - and dots."
                )
    return found


def relative_path(written: str) -> PurePosixPath:
    """A project written on Windows must run elsewhere too."""
    return PurePosixPath(written.strip().replace("\\", "/"))


def with_defaults(declarations: Declarations, folders: Mapping[PurePosixPath, FolderDefaults]) -> Declarations:
    """A model's own clause wins, then the nearest folder. Tags add up."""

    def completed(model: ModelDeclaration) -> ModelDeclaration:
        spans = Freshness()
        for defaults in (folders[each] for each in PurePosixPath(model.file).parents if each in folders):
            spans = spans if spans.thresholds else _freshness(defaults)
            model = replace(
                model,
                materialized=model.materialized or (None if model.needs_table else defaults.materialized),
                schema=model.schema or defaults.schema.strip() or None,
                tags=(*model.tags, *listed(defaults.tags)),
                grants=tuple(defaults.grants) if model.grants is None and defaults.grants is not None else model.grants,
            )
        is_settled = model.materialized == "view" or model.staleness_ok or model.freshness != FreshnessClauses()
        return model if is_settled else replace(model, freshness=FreshnessClauses(spans))

    models = {key: completed(model) for key, model in declarations.models.items()} if folders else declarations.models
    return replace(declarations, models=models)


def _freshness(defaults: FolderDefaults) -> Freshness:
    return Freshness(tuple(parse_duration(span.strip()) for span in listed(defaults.freshness)))
