"""The digests by which a receipt remembers a model's definition.

They are stored, so what goes into each must stay the same from release to release: a change would rebuild every
model, and stop every merging one.
"""

from __future__ import annotations

from collections.abc import Sequence

from strata_adapters.analysis.query import Query
from strata_adapters.language.declarations import ContractColumn, MergeClauses, ModelDeclaration, PythonClauses, Text
from strata_adapters.project.graph import Source
from strata_adapters.project.python_code import PythonCode
from strata_adapters.receipts import digest
from strata_adapters.tables import typed_names

#: Marks a translation by the lists. A table without it was built from whatever sqlglot wrote.
TRANSLATION = "translation"


def define(
    declared: ModelDeclaration,
    sql: str,
    query: Query,
    keys: Sequence[str],
    contract: Sequence[ContractColumn],
    sources: Sequence[Source],
    dialect: str,
    timezone: str,
) -> dict[str, str]:
    """A digest for each aspect that the model has."""
    aspects: dict[str, object] = {
        "text": sql,
        "dialect": dialect,
        "timezone": timezone,
        "sources": [_source(source) for source in sorted(sources, key=lambda source: source.name)],
        "contract": [[column.name.value, str(column.type), column.not_null] for column in contract],
        "primary_key": _names(*declared.primary_key),
        "merge": declared.merge and _merge(declared.merge),
        "tracking": declared.merge and _tracking(declared.merge),
        "frozen_after": None if declared.frozen_after is None else str(declared.frozen_after.total_seconds()),
    }
    digests = {aspect: digest(value) for aspect, value in aspects.items() if value}
    digests |= {TRANSLATION: "1"} if query.foreign else {}
    return {"sql": query.digest, "words": query.words} | digests | partition_aspect(keys)


def python_aspects(clauses: PythonClauses, code: PythonCode, slots: Sequence[str]) -> dict[str, str]:
    names = sorted(zip((text.value for text in clauses.inputs), slots, strict=True))
    return {"file": code.digest, "config": digest([names, clauses.independent_partitions])}


def partition_aspect(keys: Sequence[str]) -> dict[str, str]:
    return {"partition_by": digest([key.lower() if key.isidentifier() else key for key in keys])} if keys else {}


def _source(source: Source) -> list[object]:
    given = {name: value for name, value in vars(source.options).items() if value} if source.options else {}
    if source.options and source.options.columns:
        given["columns"] = typed_names(source.options.columns)
    return [source.relation and source.relation.parts, source.patterns, sorted(given.items())]


def _merge(merge: MergeClauses) -> list[object]:
    columns = _names(merge.cdc_column, merge.watermark, *merge.unique_key)
    # Under cdc_column, `track` also decides about versions that are long past.
    tracked = _names(*merge.track) if merge.cdc_column else []
    return [merge.strategy, columns, merge.cdc_delete and merge.cdc_delete.value, str(merge.allowed_lateness), *tracked]


def _tracking(merge: MergeClauses) -> list[object]:
    return [_names(*merge.track), merge.closes_missing] if merge.strategy == "scd2" else []


def _names(*texts: Text | None) -> list[str | None]:
    return [text.value.lower() if text else None for text in texts]
