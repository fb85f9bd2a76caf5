"""The lineage of a name, as JSON."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack
from typing import TYPE_CHECKING, Any, Protocol

from strata_adapters.errors import ProjectError, did_you_mean
from strata_adapters.lineage.declared import Declared
from strata_adapters.lineage.graph import HIDDEN, LineageGraph
from strata_adapters.lineage.tables import MISSING, Tables, WarehouseTables
from strata_adapters.lineage.walking import walk
from strata_adapters.project.graph import Graph
from strata_adapters.warehouse import Warehouse

if TYPE_CHECKING:
    from strata_adapters.catalog.lake import Lake

DIRECTIONS = ("both", "upstream", "downstream")
_LONGEST_NAME = 400


class Linkable(Protocol):
    def linked(self, warehouse: Warehouse | None) -> AbstractContextManager[tuple[Warehouse, Graph | None]]: ...


def lineage_json(
    name: str,
    *,
    column: str | None = None,
    direction: str = "both",
    lake: Lake | None = None,
    project: Linkable | None = None,
) -> dict[str, Any]:
    """A `lake` stands in for the project's own connection, and is left open. One of the two is needed."""
    warehouse = None
    if lake:
        from strata_adapters.catalog.models.warehouse import LakeWarehouse

        warehouse = LakeWarehouse(lake)
    if project:
        with project.linked(warehouse) as (connected, graph):
            return answer(connected, graph, {}, name, column, direction)
    assert warehouse is not None
    return answer(warehouse, None, {}, name, column, direction)


def answer(
    warehouse: Warehouse, project: Graph | None, kinds: Mapping[str, str], name: str, column: str | None, direction: str
) -> dict[str, Any]:
    if direction not in DIRECTIONS:
        raise ProjectError("that is no direction", hint=f"Choose one of: {', '.join(DIRECTIONS)}.")
    graph, lake = LineageGraph(), _lake_of(warehouse)
    with ExitStack() as cleanup:
        tables: Tables = WarehouseTables(graph, warehouse)
        if lake:
            from strata_adapters.lineage.lake_tables import LakeTables

            cleanup.enter_context(lake.door.request("lineage", name[:_LONGEST_NAME], writes=False))
            tables = LakeTables(graph, lake.door)
        if project:
            sees_all = not lake or lake.door.may("browse", lake.door.workspace)
            Declared(tables, warehouse, project, kinds, cleanup).fill(sees_all=sees_all)
        else:
            tables.fill(())
        if read := [key for key in graph.nodes if key in tables.read_by_hidden and key != HIDDEN]:
            graph.nodes[graph.hidden()].inputs, graph.nodes[HIDDEN].settled = tuple(read), True
        return walk(graph, _find(graph, tables, name), column, direction)


def _lake_of(warehouse: Warehouse) -> Lake | None:
    # Not by its class, whose module needs the extra `catalog`.
    return getattr(warehouse, "lake", None)


def _find(graph: LineageGraph, tables: Tables, name: str) -> str:
    declared = {each.lower(): key for each, key in graph.declared.items()}
    if key := graph.declared.get(name) or declared.get(name.lower()) or tables.find(name):
        return key
    names = [node.name for node in graph.nodes.values() if node.kind not in (MISSING, "hidden", "file")]
    choices = [*graph.declared, *names, *(each.rpartition(".")[2] for each in names)]
    guess = did_you_mean(name[:_LONGEST_NAME], [each for each in choices if each.lower() != name.lower()])
    hint = guess or "Name a model, a source, a table or a view; --project and --warehouse say where to look."
    raise tables.not_found(f"there is no model, source, table or view '{name[:_LONGEST_NAME]}'", hint)
