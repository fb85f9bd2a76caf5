"""`renamed_from`: gives a table, with its history and its receipt, the model's new name."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from strata_adapters.errors import StrataError, WarehouseError
from strata_adapters.execution.copying import Copy
from strata_adapters.execution.materializations import materialization_of
from strata_adapters.execution.pipeline import Pipeline
from strata_adapters.planning.policy import Policy
from strata_adapters.project.cache import Cache
from strata_adapters.project.graph import Graph, Model
from strata_adapters.warehouse import Warehouse


def with_tables_moved(warehouse: Warehouse, graph: Graph, policy: Policy, selected: Sequence[str]) -> Graph:
    """Call it with the locks of both names."""
    waiting = {name: model for name in selected if (model := graph.models[name]).moves_to}
    if not waiting:
        return graph
    moved = {
        name: replace(each, relation=each.moves_to or each.relation, moves_to=None) for name, each in waiting.items()
    }
    renamed = replace(graph, models={**graph.models, **moved})
    before, after = (
        Pipeline(warehouse, each, policy, Cache(None), list(waiting), writes=True) for each in (graph, renamed)
    )
    with closing(before), closing(after):
        for name, model in waiting.items():
            _move(before, after, model, moved[name])
    return renamed


def _move(before: Pipeline, after: Pipeline, old: Model, new: Model) -> None:
    """All that the new name needs is written first, so that the rename is the one step that counts."""
    facts, warehouse, state = before.inventory.of(old), before.warehouse, after.state
    if facts.receipt is None:
        raise StrataError(
            f"renamed_from names {old.relation}, and {facts.disowned or 'Strata did not build it'}",
            hint="Nothing was changed. Check the name, or remove the clause.",
            position=old.declared.renamed_from[0].position(),
        )
    state.prepare(new.relation.schema)
    tables = state.state_tables(old.relation, facts.receipt)
    names = {*facts.receipt.state_tables, *materialization_of(new)[0].lasting_state}
    for name in names:
        tables.copy_for(new.relation, name)
    if not state.is_on_tables:
        home = after.placed(new, facts.receipt).home
        state.write(new.relation, replace(facts.receipt, home=home), before.inventory.ledger(old))
    warehouse.confirm_lock()
    try:
        warehouse.rename_table(old.relation, new.relation)
    except WarehouseError:
        # The old table stays, with whatever hangs on it, until it is pruned.
        Copy(new.name, before, after).publish(replace(after.about(new), trace=None))
        return
    if not warehouse.tables([new.relation]):  # it would be built anew, over its history
        raise StrataError(f"{old.relation} was renamed, but the catalog has no {new.relation} yet", hint="Run again.")
    tables.drop(names)
    state.forget(old.relation)
