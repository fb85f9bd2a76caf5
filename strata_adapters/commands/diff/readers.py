"""Which models below a model read some of its columns, and which of their own columns are made from them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

from strata_adapters.dialect import Dialect
from strata_adapters.project.graph import Graph, Model
from strata_adapters.project.tracing import trace_model
from strata_adapters.tables import Column, DataType, Kind
from strata_adapters.tracing import ANY, Traced


class Readers:
    """`columns` holds the names that each model or source has, before or after the change, where they are known."""

    def __init__(self, graph: Graph, dialect: Dialect, columns: Mapping[str, Sequence[str]]) -> None:
        self._graph = graph
        self._dialect = dialect
        self._columns = columns
        self._traces: dict[str, list[Traced]] = {}

    def of(self, model: str, columns: Iterable[str]) -> dict[str, list[str]]:
        """`model.column` at any depth, or a bare `model` that only joins, filters or groups by what changed."""
        found = {column: self._below(model, column) for column in dict.fromkeys(columns)}
        return {column: readers for column, readers in found.items() if readers}

    def _below(self, top: str, column: str) -> list[str]:
        reached, found = {top: {column}}, list[str]()
        for model in self._graph.models.values():
            read = {
                (name, each.lower()) for name in model.reads for each in _picked(model, name, reached.get(name, ()))
            }
            if not read:
                continue
            read |= {(name, ANY) for name, _ in read}
            traced = (each for each in self._trace(model) if each.name != ANY)
            made = [each.name for each in traced if read & {(name, c.lower()) for name, c in each.sources}]
            reached[model.name] = set(made)
            found += [f"{model.name}.{name}" for name in made] or [model.name]
        return found

    def _trace(self, model: Model) -> list[Traced]:
        if model.name not in self._traces:
            self._traces[model.name] = trace_model(model, self._dialect, self._columns.get)
        return self._traces[model.name]


def _picked(model: Model, parent: str, names: Collection[str]) -> list[str]:
    return [column.name for column in model.reads[parent].pick(Column(name, DataType(Kind.OTHER)) for name in names)]
