"""Puts a table expression in place of each name in a statement."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING
from uuid import uuid4

from strata_adapters.commands.query.freshness import folded_path, lake_path
from strata_adapters.commands.query.results import Read
from strata_adapters.commands.query.statement import Statement
from strata_adapters.errors import ModelError, ProjectError, WarehouseError, did_you_mean
from strata_adapters.execution.pipeline import Pipeline
from strata_adapters.language.declarations import locate
from strata_adapters.project.graph import Source
from strata_adapters.tables import Column, Relation
from strata_adapters.warehouse import Warehouse

if TYPE_CHECKING:
    from strata_adapters.catalog.lake import Lake


@dataclass(frozen=True)
class Resolved:
    """`unknown` is what to say if `engine` refuses the SQL: one of its names was not found."""

    engine: Warehouse
    sql: str
    reads: tuple[Read, ...]
    unknown: ProjectError | None = None


def on_warehouse(statement: Statement, pipeline: Pipeline, declared: Iterable[str]) -> Resolved:
    warehouse, dialect = pipeline.warehouse, pipeline.warehouse.dialect
    built = warehouse.tables(list(statement.models.values())) if statement.models else {}
    tables: list[str] = []
    reads: dict[str, Read] = {}
    unknown = None
    for name, reference in zip(statement.slots, statement.query.references, strict=True):
        if relation := statement.models.get(name):
            if relation not in built:
                raise _not_built(name, statement)
            tables.append(dialect.relation(relation))
            reads[name] = Read(name, "model", str(relation))
            continue
        source = statement.sources[name]
        if source.relation is None or source.declared:
            tables.append(pipeline.inputs.get(name).table())
            reads[name] = _source_read(source)
        elif info := pipeline.inventory.table(source.relation):
            tables.append(dialect.relation(source.relation))
            reads[name] = Read(source.relation.name, "view" if info.is_view else "table", str(source.relation))
        else:
            # The warehouse may know it all the same, as one of its system tables.
            tables.append(".".join(map(dialect.quote, reference.stored)))
            reads[name] = Read(source.relation.name, "table", ".".join(reference.stored))
            unknown = unknown or ProjectError(
                f"'{source.relation.name}' is not a model or a source, and there is no table {source.relation}",
                hint=did_you_mean(source.relation.name, declared) or "Check the name, and the warehouse.",
                position=locate(statement.text, source.relation.name),
            )
    try:
        sql = statement.sql(tables, warehouse, pipeline.policy.local_now)
    except WarehouseError as error:
        raise unknown or error from None
    return Resolved(warehouse, sql, tuple(reads.values()), unknown)


def on_lake(statement: Statement, pipeline: Pipeline, lake: Lake, models: Iterable[Relation]) -> Resolved:
    """Names go through the door. Files are no objects of the lake, so they are put in afterwards."""
    from strata_adapters.catalog.objects.vocabulary import NotFound

    dialect = pipeline.warehouse.dialect
    tables: list[str] = []
    files: dict[str, Source] = {}
    for name in statement.slots:
        if relation := statement.models.get(name) or statement.sources[name].relation:
            tables.append(".".join(map(dialect.quote, relation.parts)))
        else:
            mark = f"'{uuid4().hex}'"
            files[mark] = statement.sources[name]
            tables.append(f"(SELECT {mark})")

    def with_files(sql: str) -> str:
        for mark, source in files.items():
            sql = (
                sql.replace(mark, f"* FROM {pipeline.inputs.get(source.name).table()} AS strata_f")
                if mark in sql
                else sql
            )
        return sql

    def describe(select: str) -> Sequence[Column]:
        return lake.store.engine.describe(with_files(lake.plan_query(select).sql))

    try:
        planned = lake.plan_query(statement.sql(tables, pipeline.warehouse, pipeline.policy.local_now, describe))
    except NotFound:
        there = pipeline.warehouse.tables(list(statement.models.values()))
        if missing := next((name for name, relation in statement.models.items() if relation not in there), None):
            raise _not_built(missing, statement) from None
        raise
    built = {lake_path(lake, at) for at in (*models, *statement.models.values())}
    reads = []
    for each in planned.reads:
        kind = "model" if folded_path(each.entry.path) in built else each.entry.kind
        reads.append(Read(each.entry.name, kind, each.entry.coordinate, each))
    return Resolved(lake.store.engine, with_files(planned.sql), (*reads, *map(_source_read, files.values())))


def _source_read(source: Source) -> Read:
    coordinate = str(source.relation) if source.relation else None
    return Read(source.name, "source" if source.declared else "files", coordinate)


def _not_built(name: str, statement: Statement) -> ModelError:
    hint = f"Build it: {statement.builder} --select +{name}"
    return ModelError(f"the model {name} has not been built", hint=hint, position=locate(statement.text, name))
