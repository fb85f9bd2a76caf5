"""The tables, receipts and row counts that a command starts from: as read now, or as the last run left them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from strata_adapters.changes.fingerprints import measure_tables
from strata_adapters.project.cache import Cache
from strata_adapters.project.graph import Graph
from strata_adapters.project.resolution import with_full_names, with_user_objects, with_views
from strata_adapters.receipts import Receipt
from strata_adapters.state.formats import (
    FORMAT_VERSION,
    decode_columns,
    decode_receipt,
    encode_columns,
    encode_receipt,
)
from strata_adapters.state.receipt_table import ReceiptStore
from strata_adapters.tables import Column, Relation, TableInfo, same_columns
from strata_adapters.warehouse import Warehouse

_KEY = ["inventory", FORMAT_VERSION]


@dataclass(frozen=True)
class Inventory:
    """`contents` are those of models' tables that had to be measured."""

    tables: dict[Relation, TableInfo]
    receipts: dict[Relation, Receipt]
    rows: dict[Relation, int]
    contents: dict[Relation, str]


def resolved(graph: Graph, warehouse: Warehouse, cache: Cache) -> Graph:
    """The graph as it is on this warehouse. One that is as the last run left it need not be asked again."""
    graph, kept = with_full_names(graph, warehouse), cache.peek(_KEY)
    if kept and kept["revision"] == warehouse.revision() and not kept["has_user_objects"]:
        relations = (source.relation for source in graph.sources.values() if source.relation)
        if all(kept["tables"].get(_name(relation)) for relation in relations):
            return graph
    return with_user_objects(with_views(graph, warehouse), warehouse)


class Stocktaker:
    """It covers the selected models, their parents, the sources, and the tables under those."""

    def __init__(
        self, warehouse: Warehouse, store: ReceiptStore, graph: Graph, selected: Sequence[str], cache: Cache
    ) -> None:
        self._warehouse = warehouse
        self._store = store
        self._cache = cache
        self._has_user_objects = graph.has_user_objects
        self._models = [graph.models[name] for name in sorted(graph.ancestors(selected, depth=1))]
        self._relations = [model.relation for model in self._models]
        for source in graph.sources.values():
            self._relations += [source.relation, *source.tables_below] if source.relation else []

    def take(self) -> Inventory:
        kept = self._cache.peek(_KEY)
        if kept and kept["revision"] == self._warehouse.revision() and self._covers(kept):
            return self._recall(kept)
        tables = self._warehouse.tables([self._store.relation, *dict.fromkeys(self._relations)])
        self._store.open(exists=self._store.relation in tables)
        receipts = {at: found for at in self._relations if (found := self._store.receipt(self._warehouse.identify(at)))}
        built = [m for m in self._models if m.relation in receipts and m.relation in tables]
        built = [model for model in built if not tables[model.relation].is_view]
        hashed = {
            at: columns
            for at in (model.relation for model in built if not model.handed)
            if (columns := _columns_to_hash(tables[at], receipts[at]))
        }
        measured = measure_tables(self._warehouse, hashed)
        rows = self._warehouse.count_rows([model.relation for model in built if model.relation not in hashed])
        rows |= {at: count for at, (count, _) in measured.items()}
        return Inventory(tables, receipts, rows, {at: content for at, (_, content) in measured.items()})

    def keep(self, inventory: Inventory) -> None:
        # A view's columns can change while the warehouse does not, and a secret can end up in a column's name.
        plain = all(type(table) is TableInfo and not table.is_view for table in inventory.tables.values())
        if not plain or any(model.holds_secret for model in self._models):
            return
        revision, kept = self._warehouse.revision(), self._cache.peek(_KEY)
        if revision is None or not inventory.receipts or (kept and kept["revision"] == revision and self._covers(kept)):
            return
        tables = {
            _name(at): table and [encode_columns(table.columns), table.identity, table.marker, *measures]
            for at in self._relations
            for table, measures in [(inventory.tables.get(at), [inventory.rows.get(at), inventory.contents.get(at)])]
        }
        state = {
            "revision": revision,
            "tables": tables,
            "receipts": {_name(at): encode_receipt(receipt) for at, receipt in inventory.receipts.items()},
            "writes": self._store.revisions,
            "models": [_name(model.relation) for model in self._models],
            "has_user_objects": self._has_user_objects,
        }
        self._cache.put(_KEY, state)

    def _covers(self, kept: dict[str, Any]) -> bool:
        """A table that was known only as a source was not counted."""
        models = set(kept["models"])
        return all(_name(m.relation) in models for m in self._models) and all(
            _name(at) in kept["tables"] for at in self._relations
        )

    def _recall(self, kept: dict[str, Any]) -> Inventory:
        found = Inventory({}, {}, {}, {})
        for relation in self._relations:
            if table := kept["tables"][_name(relation)]:
                columns, identity, marker, rows, content = table
                found.tables[relation] = TableInfo(decode_columns(columns), False, identity, marker)
                found.rows.update({} if rows is None else {relation: rows})
                found.contents.update({} if content is None else {relation: content})
            if document := kept["receipts"].get(_name(relation)):
                found.receipts[relation] = decode_receipt(document)
        self._store.resume(kept["writes"])
        return found


def _columns_to_hash(table: TableInfo, receipt: Receipt) -> tuple[Column, ...]:
    """None where there is nothing to compare with, or where the warehouse's marker vouches for the rows."""
    if not (receipt.intended_content or (receipt.content and not (table.marker and table.marker == receipt.marker))):
        return ()
    return receipt.columns if same_columns(table.columns, receipt.columns) else table.columns


def _name(relation: Relation) -> str:
    return "\0".join(relation.parts)
