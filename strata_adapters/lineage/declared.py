"""Lays a project's sources and models over the nodes of its warehouse."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cached_property, partial

from strata_adapters.errors import ModelError, WarehouseError
from strata_adapters.execution.pipeline import Pipeline
from strata_adapters.lineage.graph import HIDDEN, Node
from strata_adapters.lineage.tables import MISSING, Tables
from strata_adapters.planning.policy import make_policy
from strata_adapters.project.cache import Cache
from strata_adapters.project.graph import Graph, Model, Source
from strata_adapters.project.tracing import ColumnsOf, trace_model
from strata_adapters.provenance import Labels, combine
from strata_adapters.tracing import ANY, Traced, fitted
from strata_adapters.warehouse import Warehouse


class Declared:
    """`kinds` names what a dbt project's nodes are. `cleanup` closes what reading files' columns opens."""

    def __init__(
        self, tables: Tables, warehouse: Warehouse, project: Graph, kinds: Mapping[str, str], cleanup: ExitStack
    ) -> None:
        self._tables = tables
        self._graph = tables.graph
        self._warehouse = warehouse
        self._project = project
        self._kinds = kinds
        self._cleanup = cleanup
        self._keys: dict[str, str] = {}

    def fill(self, *, sees_all: bool) -> None:
        """Files have no grants, so they show to those who see a model that reads them."""
        models = [model for model in self._project.models.values() if self._kinds.get(model.name) != "test"]
        sources = self._project.sources.values()
        self._tables.fill([*(m.relation for m in models), *(s.relation for s in sources if s.relation)])
        self._keys = {model.name: self._tables.key(model.relation) for model in models}
        shown = {name for model in models if self._keys[model.name] != HIDDEN for name in model.reads}
        for source in sources:
            if source.relation or sees_all or source.name in shown:
                self._keys[source.name] = self._source(source)
        for model in models:
            self._model(model)
        self._graph.declared = {name: key for name, key in self._keys.items() if key != HIDDEN}

    def _source(self, source: Source) -> str:
        key = self._tables.key(source.relation) if source.relation else self._tables.file(source.patterns)
        if key == HIDDEN:
            return key
        node = self._graph.nodes[key]
        if not source.relation:
            node.trace = partial(self._file_columns, source)
        if source.declared or self._kinds.get(source.name) == "source":
            labels = source.declared.labels if source.declared else Labels()
            if node.kind == "source":  # a second name for the same data
                labels = combine([labels, node.labels])
            node.note = "there is no such table" if node.kind == MISSING else node.note
            node.table = node.table or node.name
            node.name, node.kind, node.labels = source.name, "source", labels.over(node.labels)
        return key

    def _model(self, model: Model) -> None:
        key, inputs = self._keys[model.name], [self._keys[name] for name in model.reads if name in self._keys]
        if key == HIDDEN:
            self._tables.read_by_hidden.update(inputs)
            return
        built = self._graph.nodes[key]
        node = Node(key, model.name, self._kinds.get(model.name, "model"), built.table, tuple(dict.fromkeys(inputs)))
        node.labels, node.settled = built.labels if built.settled else model.declared.labels, built.settled
        node.note = "not built" if built.kind == MISSING else None
        node.trace, node.binds_late = partial(self._trace, model, built.trace), True
        self._graph.nodes[key] = node

    def _trace(
        self, model: Model, built: Callable[[ColumnsOf], Sequence[Traced]], columns_of: ColumnsOf
    ) -> list[Traced]:
        columns = trace_model(model, self._warehouse.dialect, lambda name: columns_of(self._keys.get(name, HIDDEN)))
        if any(each.name in ("", ANY) for each in columns):
            # Only the table knows these names. It may be older than the SQL, so what the SQL names stays.
            names = [each.name for each in built(lambda key: None)]
            named = {name.lower() for name in names}
            if ANY not in named and all(each.name.lower() in {*named, "", ANY} for each in columns):
                columns = fitted(columns, names)
        return [
            replace(
                each,
                sources=frozenset((self._keys[name], column) for name, column in each.sources if name in self._keys),
                approximate=each.approximate and bool(model.reads),
            )
            for each in columns
        ]

    def _file_columns(self, source: Source, _: ColumnsOf) -> list[Traced]:
        try:
            return [Traced(column.name) for column in self._files.inputs.get(source.name).columns]
        except (ModelError, WarehouseError):  # the files may be yet to come
            return [Traced(ANY)]

    @cached_property
    def _files(self) -> Pipeline:
        sources = {name: source for name, source in self._project.sources.items() if source.patterns}
        files, policy = (
            replace(self._project, models={}, sources=sources),
            make_policy(self._warehouse.settings.timezone, None),
        )
        pipeline = Pipeline(self._warehouse, files, policy, Cache(None), (), writes=False)
        return self._cleanup.enter_context(closing(pipeline))
