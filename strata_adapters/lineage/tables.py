"""Where a graph's tables and views come from: a plain warehouse here, or a lake."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property, partial

from sqlglot import exp
from sqlglot.errors import SqlglotError

from strata_adapters.analysis.references import stored_name
from strata_adapters.analysis.views import View, Views
from strata_adapters.errors import ProjectError
from strata_adapters.lineage.graph import LineageGraph, Node
from strata_adapters.project.tracing import ColumnsOf, trace_tree
from strata_adapters.redaction import redact
from strata_adapters.tables import Relation, TableInfo
from strata_adapters.tracing import ANY, Traced, fitted, untraced
from strata_adapters.warehouse import Warehouse

MISSING = "missing"


class Tables(ABC):
    def __init__(self, graph: LineageGraph) -> None:
        self.graph = graph
        #: The keys of what hidden objects read.
        self.read_by_hidden: set[str] = set()

    @abstractmethod
    def fill(self, relations: Sequence[Relation]) -> None:
        """Add a node for all that has lineage, and for these relations."""

    @abstractmethod
    def key(self, relation: Relation) -> str:
        """For one of the relations that `fill` was given."""

    @abstractmethod
    def find(self, name: str) -> str | None:
        """The key of what a typed name means."""

    def not_found(self, message: str, hint: str) -> ProjectError:
        return ProjectError(message, hint=hint)

    def file(self, patterns: Sequence[str]) -> str:
        name = ", ".join(patterns)
        return self.graph.add(Node(f"file {name}", redact(name), "file"))


class WarehouseTables(Tables):
    def __init__(self, graph: LineageGraph, warehouse: Warehouse) -> None:
        super().__init__(graph)
        self._warehouse = warehouse

    @cached_property
    def _views(self) -> Views:
        return Views(self._warehouse)

    def fill(self, relations: Sequence[Relation]) -> None:
        views = [view for view in map(self._views.view, self._views.all()) if view]
        read = [each for view in views for each in view.reads.values() if isinstance(each, Relation)]
        wanted = list(dict.fromkeys(map(self._views.local, [*relations, *self._views.all(), *read])))
        infos = self._warehouse.tables(wanted)
        for relation in wanted:
            self._add(relation, infos.get(relation))

    def key(self, relation: Relation) -> str:
        return self._views.key(relation)

    def find(self, name: str) -> str | None:
        dialect = self._warehouse.dialect
        try:
            parts = exp.to_table(name, dialect=dialect.sqlglot_name).parts
        except (SqlglotError, ValueError, RecursionError):
            parts = []
        stored = [stored_name(part, dialect) for part in parts if isinstance(part, exp.Identifier)]
        for spelt in filter(None, [stored, [name] if name.isprintable() else []]):
            relation = self._views.local(Relation.of(spelt, self._warehouse.schema))
            if self.key(relation) in self.graph.nodes:
                return self.key(relation)
            if info := self._warehouse.tables([relation]).get(relation):
                return self._add(relation, info)
        return None

    def _add(self, relation: Relation, info: TableInfo | None) -> str:
        names = [column.name for column in info.columns] if info else []
        node = Node(self.key(relation), str(relation), "table" if info else MISSING, str(relation))
        node.trace = lambda columns_of: [Traced(name) for name in names or [ANY]]
        if view := self._views.view(relation):
            reads = {at: self.key(r) if isinstance(r, Relation) else self.file(r) for at, r in view.reads.items()}
            node.kind, node.note, node.inputs = "view", view.note, tuple(dict.fromkeys(reads.values()))
            node.trace, node.binds_late = partial(_trace_view, view, reads, names), True
        elif info and info.is_view:
            node.kind, node.note = "view", "the warehouse does not give its definition"
        return self.graph.add(node)


def _trace_view(view: View, reads: dict[int, str], names: list[str], columns_of: ColumnsOf) -> list[Traced]:
    tree = view.tree
    columns = trace_tree(tree, lambda table: reads.get(id(table)), columns_of, reads.values()) if tree else untraced(())
    return fitted(columns, names) if names else columns
