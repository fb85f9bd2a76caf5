"""`prune`: the tables and views that the project built and no longer names."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from strata_adapters.errors import WarehouseError
from strata_adapters.execution.materializations import MATERIALIZATIONS
from strata_adapters.execution.results import Json, Report
from strata_adapters.planning.facts import TableFacts
from strata_adapters.planning.ownership import of_another_table
from strata_adapters.project.graph import Graph
from strata_adapters.receipts import Receipt
from strata_adapters.state.interface import State
from strata_adapters.state.sql_state import open_state
from strata_adapters.tables import Relation
from strata_adapters.warehouse import Warehouse

_KEEPS_HISTORY = "it keeps history that its sources may no longer have; add --allow-removal to drop it"


@dataclass(frozen=True)
class Leftover:
    """`name` is the table's, with its schema."""

    name: str
    is_view: bool
    rows: int | None
    keeps_history: bool
    dropped: bool = False
    error: str | None = None

    @property
    def ok(self) -> bool:
        return self.error is None

    def to_json(self) -> Json:
        return dict(vars(self))


def prune(warehouse: Warehouse, graph: Graph, *, apply: bool, allow_removal: bool) -> Report[Leftover]:
    found = dict(_left_behind(warehouse, graph, open_state(warehouse)))
    if not (apply and found):
        return Report(tuple(map(_described, found, found.values())))
    with warehouse.lock(list(found)):
        # Another run may have taken one up meanwhile.
        state = open_state(warehouse)
        due = {at: receipt for at, receipt in _left_behind(warehouse, graph, state) if at in found}
        # A view may keep what it reads from being dropped, so what fails is tried again while anything goes.
        order = sorted(due, key=lambda at: not due[at].is_view)
        results: dict[Relation, Leftover] = {}
        while order:
            results |= {at: _drop(warehouse, state, at, due[at], allow_removal) for at in order}
            failed = [at for at in order if results[at].error]
            order = failed if len(failed) < len(order) else []
    return Report(tuple(results[at] for at in due))


def _left_behind(warehouse: Warehouse, graph: Graph, state: State) -> Iterator[tuple[Relation, Receipt]]:
    """Other targets of the project may share the database, and the receipts, so only this one's tables count."""
    key = warehouse.dialect.table_key
    named = [at for model in graph.models.values() for at in (model.relation, model.moves_to)]
    named += [at for source in graph.sources.values() for at in (source.relation, *source.tables_below)]
    kept = {key(warehouse.identify(at)) for at in named if at}
    state.open(())
    there = [at for schema in state.schemas_in_use() for at in warehouse.relations_in(schema) if key(at) not in kept]
    receipts = {at: receipt for at in there if (receipt := state.receipt(at)) and receipt.project == graph.project}
    home = str(warehouse.schema).lower()
    ours = [at for at, receipt in receipts.items() if str(receipt.home or at.schema).lower() == home]
    tables = warehouse.tables(ours) if ours else {}
    for at in sorted(ours, key=str):
        if not of_another_table(TableFacts(receipts[at], tables.get(at), None, None, None)):
            yield at, receipts[at]


def _described(relation: Relation, receipt: Receipt) -> Leftover:
    return Leftover(str(relation), receipt.is_view, None if receipt.is_view else receipt.rows, receipt.keeps_history)


def _drop(warehouse: Warehouse, state: State, relation: Relation, receipt: Receipt, allow_removal: bool) -> Leftover:
    result = _described(relation, receipt)
    if result.keeps_history and not allow_removal:
        return replace(result, error=_KEEPS_HISTORY)
    try:
        warehouse.confirm_lock()
        (warehouse.drop_view if receipt.is_view else warehouse.drop_table)(relation)
        lasting = (name for kind in MATERIALIZATIONS for name in kind.lasting_state if receipt.accumulated)
        state.state_tables(relation, receipt).drop(lasting)
        state.forget(relation)
    except WarehouseError as error:
        return replace(result, error=str(error))
    return replace(result, dropped=True)
