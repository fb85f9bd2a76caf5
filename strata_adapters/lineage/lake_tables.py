"""A lake's tables and views as nodes, as far as the caller may browse them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from strata_adapters.catalog.access.labelling import labelled
from strata_adapters.catalog.access.parsing import name_parts, named_tables, parse_query
from strata_adapters.catalog.index.lineage import Read, Record, Records
from strata_adapters.catalog.objects import stored
from strata_adapters.catalog.objects.names import name_key, split_coordinate
from strata_adapters.catalog.objects.vocabulary import Entry, NotFound, coordinate
from strata_adapters.catalog.writes.door import Door
from strata_adapters.errors import ProjectError
from strata_adapters.lineage.graph import LineageGraph, Node
from strata_adapters.lineage.tables import MISSING, Tables
from strata_adapters.project.tracing import ColumnsOf, trace_tree
from strata_adapters.tables import Relation
from strata_adapters.tracing import ANY, Traced, fitted


class LakeTables(Tables):
    def __init__(self, graph: LineageGraph, door: Door) -> None:
        super().__init__(graph)
        self._door = door
        self._entries = {entry.id: entry for entry in door.entries.of_kind("table", "view")}
        self._paths = {tuple(map(name_key, entry.path)): entry for entry in self._entries.values()}
        self._labelled: dict[str, Entry] = {}
        #: The id of the hidden object that a typed name meant.
        self._refused: str | None = None

    def fill(self, relations: Sequence[Relation]) -> None:
        records = Records(self._door.scope).all()
        for entry in self._entries.values():
            if self._door.may("browse", entry):
                self.graph.add(self._node(entry, records.get(entry.id)))
            elif entry.sql:
                self.read_by_hidden.update(self._objects_in(entry))
            elif record := records.get(entry.id):
                self.read_by_hidden.update(each.value for each in record.reads if each.kind == "object")

    def key(self, relation: Relation) -> str:
        return self._named(relation.parts)

    def find(self, name: str) -> str | None:
        with suppress(ProjectError):
            for entry in self._door.directory.named(name, ["table", "view"]):
                if entry.kind in ("table", "view") and self._door.may("browse", entry):
                    return self._key(entry)
                self._refused = entry.id
        return None

    def not_found(self, message: str, hint: str) -> ProjectError:
        return NotFound(message, hint=hint, object_id=self._refused)

    def _key(self, entry: Entry) -> str:
        if not self._door.may("browse", entry):
            return self.graph.hidden()
        return entry.id or self.graph.add(self._node(entry, None))

    def _named(self, parts: Sequence[str], home: Sequence[str] = ()) -> str:
        door = self._door
        path = door.directory.full_path(parts, home=home)
        if entry := self._paths.get(tuple(map(name_key, path))) or door.directory.at(parts, home=home):
            return self._key(entry)
        # To someone who cannot list the schema, what is missing looks like what is hidden.
        above = door.entries.by_path(path[:2]) or door.entries.by_path(path[:1]) or door.workspace
        if not door.may("browse", above):
            return self.graph.hidden()
        name = coordinate(path)
        return self.graph.add(Node(f"missing {name_key(name)}", name, MISSING, name))

    def _node(self, entry: Entry, record: Record | None) -> Node:
        labels = labelled(self._door.directory, entry, self._labelled).labels
        name = entry.coordinate
        node = Node(entry.id or f"outside {name}", name, entry.kind, name, labels=labels, settled=True)
        if entry.sql:
            return self._view(entry, node)
        keys = {read.key: self._read(entry, read) for read in record.reads} if record else {}
        node.kind, node.inputs = record.kind if record else "table", tuple(dict.fromkeys(keys.values()))
        node.note = "earlier files are no longer listed" if record and record.trimmed else None
        node.trace = partial(self._trace_table, entry, record, keys)
        return node

    def _read(self, reader: Entry, read: Read) -> str:
        if read.kind == "file":
            # Two imports of one name need not be of one file.
            return self.graph.add(Node(f"file {reader.id} {read.value}", read.value, "file", labels=read.labels))
        if read.kind == "outside":
            return self._named(split_coordinate(read.value))
        if entry := self._entries.get(read.value):
            return self._key(entry)
        if not self._door.may("browse", self._door.workspace):
            return self.graph.hidden()
        return self.graph.add(Node(read.value, "(dropped)", MISSING))

    def _view(self, entry: Entry, node: Node) -> Node:
        try:
            tree = parse_query(entry.sql or "")[1]
        except (ProjectError, RecursionError):
            return replace(node, note="its definition cannot be read")
        reads = {id(table): self._named(name_parts(table), entry.path[:2]) for table in named_tables(tree)}
        node.inputs, node.binds_late = tuple(dict.fromkeys(reads.values())), True
        node.trace = lambda columns_of: trace_tree(tree, lambda table: reads.get(id(table)), columns_of, node.inputs)
        return node

    def _objects_in(self, view: Entry) -> Iterator[str]:
        """Adds no node, since even a missing name would tell of a hidden view's SQL."""
        with suppress(ProjectError, RecursionError):
            for table in named_tables(parse_query(view.sql or "")[1]):
                path = self._door.directory.full_path(name_parts(table), home=view.path[:2])
                if entry := self._paths.get(tuple(map(name_key, path))):
                    yield entry.id

    def _trace_table(self, entry: Entry, record: Record | None, keys: Mapping[str, str], _: ColumnsOf) -> list[Traced]:
        table = self._door.directory.load(entry)
        names = [column.name for column in stored.visible(table.columns)] if table else [ANY]
        if record is None:
            return [Traced(name) for name in names]
        columns = [
            replace(each, sources=frozenset((keys[key], name) for key, name in each.sources)) for each in record.columns
        ]
        return fitted(columns, names) if table else columns
