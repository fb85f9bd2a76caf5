"""Models' own tables and their receipts: read in a fixed number of statements, then kept up to date."""

from __future__ import annotations

import threading
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from strata_adapters.changes.fingerprints import list_partitions, measure_tables
from strata_adapters.changes.predicates import terms_of
from strata_adapters.partitioning import Partition
from strata_adapters.planning.facts import TableFacts
from strata_adapters.planning.judgement import changed_aspects
from strata_adapters.planning.ownership import of_another_project, of_another_table, of_another_target
from strata_adapters.project.cache import Cache
from strata_adapters.project.graph import Graph, Model
from strata_adapters.project.resolution import with_former_names, with_full_names, with_user_objects, with_views
from strata_adapters.receipts import Ledger, PartitionRecord, Receipt
from strata_adapters.state.interface import State
from strata_adapters.state.logs import links_relation
from strata_adapters.tables import Column, Relation, TableInfo, same_columns
from strata_adapters.warehouse import Warehouse

_KEY = "inventory"


@dataclass(frozen=True)
class _Remembered:
    """The inventory as a run left it. It holds for as long as the warehouse has this `revision`."""

    revision: str
    found: list[tuple[Relation, TableFacts]]
    #: A table that was known only as a source was not measured.
    models: frozenset[Relation]
    receipt_revisions: dict[str, int]
    has_user_objects: bool


def resolved(graph: Graph, warehouse: Warehouse, cache: Cache) -> Graph:
    """The graph as it is on this warehouse. One that is as the last run left it need not be asked again."""
    graph, kept = with_former_names(with_full_names(graph, warehouse), warehouse), _remembered(warehouse, cache)
    if kept and not kept.has_user_objects:
        tables = {relation for relation, facts in kept.found if facts.table}
        if all(source.relation in tables for source in graph.sources.values() if source.relation):
            return graph
    return with_user_objects(with_views(graph, warehouse), warehouse)


class Inventory:
    """It covers the selected models, their parents, the sources, and the tables under those."""

    def __init__(self, warehouse: Warehouse, state: State, graph: Graph, selected: Sequence[str], cache: Cache) -> None:
        self._warehouse = warehouse
        self._state = state
        self._graph = graph
        self._cache = cache
        self._models = [graph.models[name] for name in sorted(_with_parents(graph, selected))]
        self._ledgers: dict[str, Ledger | None] = {}
        self._forgotten: set[Relation] = set()
        self._rereading = threading.Lock()
        relations = [model.relation for model in self._models]
        for source in graph.sources.values():
            relations += [source.relation, *source.tables_below] if source.relation else []
        relations += [] if state.is_on_tables else [links_relation(warehouse, graph.project)]
        kept = _remembered(warehouse, cache)
        self._found = dict(kept.found) if kept else {}
        if kept and self._found.keys() >= set(relations) and kept.models >= self._model_relations():
            state.resume(kept.receipt_revisions)
            self._found = {relation: self._found[relation] for relation in relations}
            self._recalled_at: str | None = kept.revision
        else:
            relations = list(dict.fromkeys(relations))
            tables = state.open(relations)
            receipts = {at: found for at in relations if (found := state.receipt(warehouse.identify(at)))}
            self._found, self._recalled_at = self._measure(relations, tables, receipts), None

    def table(self, relation: Relation) -> TableInfo | None:
        return self.at(relation).table

    def at(self, relation: Relation) -> TableFacts:
        """With whatever receipt is kept under that name."""
        if relation in self._forgotten:
            self._reread(relation)
        return self._found.get(relation) or TableFacts(None, None, None, None, None)

    def of(self, model: Model) -> TableFacts:
        """With a receipt only if it is the model's own."""
        found = self.at(model.relation)
        if found.receipt is None:
            return found
        any_table_will_do = model.adopts or self._state.is_on_tables
        why = of_another_project(found.receipt, self._graph.project)
        why = why or of_another_target(found.receipt, self._warehouse.schema)
        why = why or (None if any_table_will_do else of_another_table(found))
        return TableFacts(None, found.table, None, None, why) if why else found

    def ledger(self, model: Model) -> Ledger | None:
        if model.name not in self._ledgers:
            receipt = self.of(model).receipt
            self._ledgers[model.name] = self._state.ledger(model.relation, receipt.version) if receipt else None
        return self._ledgers[model.name]

    def partitions(self, model: Model) -> Mapping[Partition, PartitionRecord]:
        """All of them: from the table, if the ledger does not list them."""
        receipt, ledger, warehouse = self.of(model).receipt, self.ledger(model), self._warehouse
        if not (receipt and ledger and ledger.unlisted.partitions) or "partition_by" in changed_aspects(model, receipt):
            return ledger.partitions if ledger else {}
        table = warehouse.dialect.relation(model.relation)
        keys = warehouse.typed_keys(model.partition_by, f"SELECT * FROM {table}", receipt.columns)
        return list_partitions(warehouse, table, terms_of(keys, warehouse.dialect), (), receipt.version)

    def record(self, model: Model, receipt: Receipt, ledger: Ledger | None) -> None:
        """Take note of a receipt that has been committed."""
        table = TableInfo(receipt.columns, receipt.is_view, receipt.identity, receipt.marker)
        self._forgotten.discard(model.relation)
        self._found[model.relation] = TableFacts(receipt, table, receipt.rows, None, None, receipt.seal)
        if ledger is not None:
            self._ledgers[model.name] = ledger

    def note_table(self, relation: Relation, table: TableInfo | None) -> None:
        self._found[relation] = replace(self.at(relation), table=table)

    def note_dropped(self, model: Model) -> None:
        self._found[model.relation] = TableFacts(None, None, None, None, None)
        self._ledgers.pop(model.name, None)

    def add(self, relation: Relation) -> None:
        """A source that the graph did not have at first."""
        if relation not in self._found:
            self._forgotten.add(relation)

    def forget(self, relations: Collection[Relation]) -> None:
        """Something other than Strata may have written to these. Each is read again when it is next asked for."""
        with self._rereading:
            self._forgotten.update(relations)

    def was_view(self, relation: Relation) -> bool:
        """When it was last read, if it has been."""
        found = self._found.get(relation)
        return bool(found and found.table and found.table.is_view)

    def remember(self) -> None:
        """For the next run. Call it only if nothing failed, so that all that was recorded was also committed."""
        # A view's columns can change while the warehouse does not, and a secret can end up in a column's name.
        tables = [facts.table for facts in self._found.values() if facts.table]
        if any(type(t) is not TableInfo or t.is_view for t in tables) or any(m.holds_secret for m in self._models):
            return
        if self._state.revisions and (revision := self._warehouse.revision()) and revision != self._recalled_at:
            found, models = list(self._found.items()), self._model_relations()
            self._cache.put(
                _KEY, _Remembered(revision, found, models, self._state.revisions, self._graph.has_user_objects)
            )

    def _model_relations(self) -> frozenset[Relation]:
        return frozenset(model.relation for model in self._models)

    def _reread(self, relation: Relation) -> None:
        with self._rereading:
            if relation in self._forgotten:
                known = self._found.get(relation)
                receipts = {relation: known.receipt} if known and known.receipt else {}
                self._found |= self._measure([relation], self._warehouse.tables([relation]), receipts)
                self._forgotten.discard(relation)

    def _measure(
        self, relations: Sequence[Relation], tables: Mapping[Relation, TableInfo], receipts: Mapping[Relation, Receipt]
    ) -> dict[Relation, TableFacts]:
        own = [m.relation for m in self._models if m.relation in receipts and m.relation in tables]
        own = [at for at in own if not tables[at].is_view]
        hashed = {at: columns for at in own if (columns := _columns_to_hash(tables[at], receipts[at]))}
        counts = {at: receipts[at].rows for at in own if _is_marked(tables[at], receipts[at])}
        counts |= self._warehouse.count_rows([at for at in own if at not in hashed and at not in counts])
        # Taken first, so that an edit between the two is not sealed in.
        seals = {at: str(seal) for at, seal in self._warehouse.seals(list(hashed)).items()} if hashed else {}
        sealed = [at for at in seals if self._is_sealed(receipts[at], seals[at])]
        measured: dict[Relation, tuple[int, str | None]] = {
            at: (receipts[at].rows, receipts[at].content) for at in sealed
        }
        measured |= measure_tables(self._warehouse, {at: hashed[at] for at in hashed if at not in measured})
        found = {}
        for at in relations:
            rows, content = measured.get(at, (counts.get(at), None))
            if (receipt := receipts.get(at)) and content and receipt.intended_content == content:
                # The rows of a publish that was cut off did land, so its state tables count.
                receipt = replace(receipt, state_tables=receipt.intended_tables)
            seal = seals.get(at) if receipt and content == receipt.content else None
            found[at] = TableFacts(receipt, tables.get(at), rows, content, None, seal)
        return found

    def _is_sealed(self, receipt: Receipt, seal: str) -> bool:
        return receipt.seal == seal and str(receipt.content).startswith(f"{self._warehouse.hash_version} ")


def _with_parents(graph: Graph, names: Collection[str]) -> set[str]:
    """And with those of each view among them, whose version is made of its inputs'."""
    found = graph.ancestors(names, depth=1)
    for model in reversed(list(graph.models.values())):
        found.update(graph.prerequisites(model.name) if model.is_view and model.name in found else ())
    return found


def _remembered(warehouse: Warehouse, cache: Cache) -> _Remembered | None:
    kept = cache.peek(_KEY, _Remembered)
    return kept if kept and kept.revision == warehouse.revision() else None


def _is_marked(table: TableInfo, receipt: Receipt) -> bool:
    return table.marker is not None and table.marker == receipt.marker


def _columns_to_hash(table: TableInfo, receipt: Receipt) -> tuple[Column, ...]:
    """None where there is nothing to compare with, or where the warehouse's marker vouches for the rows."""
    if not (receipt.intended_content or (receipt.content and not _is_marked(table, receipt))):
        return ()
    return receipt.columns if same_columns(table.columns, receipt.columns) else table.columns
