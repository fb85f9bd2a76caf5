"""Moves a target's receipts out of the schema that all targets once shared."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from strata_adapters.errors import WarehouseError
from strata_adapters.project.graph import Graph
from strata_adapters.state.sql_state import subject_of
from strata_adapters.tables import Relation
from strata_adapters.warehouse import Warehouse


def has_shared_receipts(warehouse: Warehouse, graph: Graph) -> bool:
    """Whether the target has none of its own yet, and there are some for it that this role may read."""
    shared, own, where = _places(warehouse, graph)
    with suppress(WarehouseError):
        if warehouse.tables([shared, own]).keys() == {shared}:
            return bool(
                warehouse.execute(f"SELECT 1 AS one FROM {warehouse.dialect.relation(shared)} WHERE {where} LIMIT 1")
            )
    return False


def move_receipts(warehouse: Warehouse, graph: Graph) -> None:
    """The copy is one statement, so a kill leaves either all of it or none."""
    shared, own, where = _places(warehouse, graph)
    warehouse.create_schemas()
    for statement in warehouse.dialect.create_table(
        own, f"SELECT * FROM {warehouse.dialect.relation(shared)} WHERE {where}"
    ):
        warehouse.execute(statement)
    with suppress(WarehouseError):  # those that stay are never read again
        warehouse.delete_rows(shared, where)


def _places(warehouse: Warehouse, graph: Graph) -> tuple[Relation, Relation, str]:
    dialect, own = warehouse.dialect, warehouse.state_relation("receipts")
    subjects = ", ".join(dialect.literal(subject_of(model.relation)) for model in graph.models.values()) or "NULL"
    where = f"{dialect.quote(dialect.fold('subject'))} IN ({subjects})"
    return replace(own, schema=dialect.fold(dialect.state_schema)), own, where
