"""What earlier releases kept for a target: receipts in a schema that all targets shared, and history under a URL."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from strata_adapters.errors import WarehouseError
from strata_adapters.execution.pipeline import Pipeline
from strata_adapters.project.graph import Graph, Model
from strata_adapters.receipts import Receipt, digest
from strata_adapters.state.sql_state import open_state, subject_of
from strata_adapters.tables import Relation
from strata_adapters.warehouse import Warehouse


def has_shared_receipts(warehouse: Warehouse, graph: Graph) -> bool:
    """Whether the project has none in the target's schema yet, and there are some for it that this role may read."""
    shared, own, where = _places(warehouse, graph)
    with suppress(WarehouseError):
        there = warehouse.tables([shared, own])

        def has_some(table: Relation) -> bool:
            asking = f"SELECT 1 AS one FROM {warehouse.dialect.relation(table)} WHERE {where} LIMIT 1"
            return table in there and bool(warehouse.execute(asking))

        return shared in there and not has_some(own) and has_some(shared)
    return False


def move_receipts(warehouse: Warehouse, graph: Graph) -> None:
    """The copy is one statement, so a kill leaves either all of it or none."""
    shared, own, where = _places(warehouse, graph)
    open_state(warehouse).prepare()
    warehouse.add_rows(own, f"SELECT * FROM {warehouse.dialect.relation(shared)} WHERE {where}")
    with suppress(WarehouseError):  # those that stay are never read again
        warehouse.delete_rows(shared, where)


def times_of_runs(pipeline: Pipeline) -> Iterator[tuple[str, datetime]]:
    """When runs worked on each model. These tell which of a history's warehouses this target was."""
    for model in _with_tables(pipeline.graph):
        if receipt := pipeline.state.receipt(model.relation):
            yield from ((model.name, receipt.built_at), (model.name, receipt.checked_at))


def was_built_over_views(receipt: Receipt | None, sql: str) -> bool:
    """Whether this SQL was last built with each view taken for a table. To see through one now would rebuild it."""
    if receipt is None or receipt.definition.get("text") != digest(sql):
        return False
    return not any(name.startswith("view ") for name in receipt.uses)


def _places(warehouse: Warehouse, graph: Graph) -> tuple[Relation, Relation, str]:
    """A test's receipt does not say which target it is of, so it stays, and the test runs again."""
    dialect, own = warehouse.dialect, warehouse.state_relation("receipts")
    subjects = ", ".join(dialect.literal(subject_of(model.relation)) for model in _with_tables(graph)) or "NULL"
    where = f"{dialect.quote(dialect.fold('subject'))} IN ({subjects})"
    return replace(own, schema=dialect.fold(dialect.state_schema)), own, where


def _with_tables(graph: Graph) -> list[Model]:
    return [model for model in graph.models.values() if not model.relation.name.startswith(("test.", "unit_test."))]
