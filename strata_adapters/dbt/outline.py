"""dbt's nodes -> Strata's graph. Each model is an outline until dbt has compiled it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from graphlib import TopologicalSorter
from pathlib import Path

from strata_adapters.analysis.query import Query, Reads, Reference
from strata_adapters.dbt.manifest import Node
from strata_adapters.dialect import Dialect
from strata_adapters.errors import ProjectError, did_you_mean
from strata_adapters.keys import KEY_DIALECT, as_expression, bare_column
from strata_adapters.language.declarations import FreshnessClauses, ModelDeclaration, SourceDeclaration, Text
from strata_adapters.language.freshness import Cutoff, Freshness, parse_thresholds
from strata_adapters.project.compiler import Compiler
from strata_adapters.project.definition import partition_aspect
from strata_adapters.project.graph import Graph, Model, Source
from strata_adapters.project.linking import file_source
from strata_adapters.tables import Relation
from strata_adapters.warehouse import Warehouse

_META_KEYS = ("partition_by", "freshness", "freshness_column", "staleness_ok", "granularity", "layout")
_NAMES_FILES = re.compile(r"['(]")


class Outline:
    """`graph` has a model for each seed, snapshot and test too. An outline reads all of each parent, through views."""

    def __init__(self, project: str, nodes: Sequence[Node], compiler: Compiler, warehouse: Warehouse) -> None:
        self._compiler = compiler
        self._warehouse = warehouse
        uses = Counter(node.name for node in nodes)
        #: The name in the graph of each node's id, and the node of each name.
        self.names = {node.id: node.name if uses[node.name] == 1 else node.id for node in nodes}
        self.nodes = {self.names[node.id]: node for node in nodes}
        self.sources: dict[str, Source] = {}
        self.models: dict[str, Model] = {}
        self._source_at: dict[str, str] = {}
        built = {node.id: node for node in nodes if node.kind != "source"}
        read = {parent for node in built.values() for parent in node.parents}
        for node in nodes:
            if node.kind == "source" and node.id in read:
                self._add_source(node)
        for name in TopologicalSorter({name: node.parents for name, node in built.items()}).static_order():
            if name in built:
                self.models[self.names[name]] = self._outlined(built[name])
        texts = [text for model in self.models.values() for text in model.declared.freshness.cutoffs]
        cutoffs = {Cutoff(text.value): compiler.query(text.value, text, expression=True) for text in texts}
        # dbt-duckdb reads a relative path from the working directory.
        self.graph = Graph(Path.cwd(), self.sources, self.models, cutoffs, project, grows=True)
        self.parents = {name: list(model.reads) for name, model in self.models.items()}
        self.views = [name for name in self.models if self.nodes[name].is_view]
        #: Taken now, while the outlines still name every model that a node may turn out to read.
        self.children = self.graph.children

    def input(self, reference: Reference, reader: str) -> str | None:
        """A model only if dbt builds it first; any other table is a source. None if it cannot be told which it is."""
        if reference.patterns:
            source = file_source(reference)
            return self._known(source, source.name)
        if (relation := self._warehouse.locate(reference.stored)) is None:
            return None
        place, parents = self._place(relation), (self.models.get(name) for name in self.parents[reader])
        owner = next((model.name for model in parents if model and self._place(model.relation) == place), None)
        name = str(relation := self._warehouse.identify(relation))
        return owner or self._known(Source(name + " (table)" * (name in self.nodes), relation), place)

    def relations(self) -> dict[str, Relation | None]:
        """Of the models and of the sources known so far, to which another thread may be adding."""
        found: dict[str, Relation | None] = {name: model.relation for name, model in self.models.items()}
        return found | {name: source.relation for name, source in self.sources.copy().items()}

    def _known(self, source: Source, place: str) -> str:
        name = self._source_at.setdefault(place, source.name)
        self.sources.setdefault(name, source)
        return name

    def _place(self, relation: Relation) -> str:
        return self._warehouse.dialect.table_key(self._warehouse.identify(relation))

    def _relation(self, node: Node) -> Relation:
        """A test has no table, so it is named only for its receipt."""
        if node.is_test:
            return Relation(node.id, "test")
        return self._warehouse.identify(relation_of(node, self._warehouse))

    def _add_source(self, node: Node) -> None:
        name = self.names[node.id]
        found = Source(name, self._relation(node))
        if _NAMES_FILES.search(node.sql_name or ""):
            try:
                [reference] = self._compiler.query(f"SELECT * FROM {node.sql_name}", text_of(node, "")).references
                found = file_source(reference) if reference.patterns else found
            except (ProjectError, ValueError):
                return  # what reads it is judged by its own SQL
        allowed = () if node.allowed_seconds is None else (timedelta(seconds=node.allowed_seconds),)
        promise = Freshness(allowed, "loaded_at" if allowed and node.newest_sql else None)
        clauses = FreshnessClauses(promise, column=text_of(node, promise.column) if promise.column else None)
        mirror = str(node.meta.get("strata_mirror")).lower() != "false"
        declared = SourceDeclaration(text_of(node, name), freshness=clauses, mirror=mirror)
        source = replace(found, name=name, freshness=promise, declared=declared, newest_sql=node.newest_sql)
        self.names[node.id] = self._known(source, self._place(found.relation) if found.relation else found.name)

    def _outlined(self, node: Node) -> Model:
        name, reads = self.names[node.id], {}
        for parent in (self.names.get(each, "") for each in node.parents):
            if parent in self.models or parent in self.sources:
                reads[parent] = Reads(star=True)
                reads |= self.models[parent].reads if self.nodes[parent].is_view else {}
        declared = _declaration(node, name)
        # Keys are written one way, whatever the adapter.
        keys = tuple(map(replace(self._compiler, written_in=KEY_DIALECT).key, declared.partition_by))
        handed = None if node.materialized == "table" else f"it is materialized as {node.materialized}"
        definition = partition_aspect(keys := () if handed else keys)
        return Model(
            name, self._relation(node), declared, Query("", ""), (), reads, definition, keys, adopts=True, handed=handed
        )


def relation_of(node: Node, warehouse: Warehouse) -> Relation:
    """A name that dbt quotes is stored as it is spelt."""
    fold, written = warehouse.dialect.fold, node.sql_name or ""
    return Relation.of(
        [part if f'"{part}"' in written else fold(part) for part in node.table if part], warehouse.schema
    )


def text_of(node: Node, value: str) -> Text:
    return Text(value, node.path, node.code, max(0, node.code.find(value)))


def _declaration(node: Node, name: str) -> ModelDeclaration:
    """What the macros, or flat `meta` keys in YAML, declare."""
    meta = {key.removeprefix("strata_"): value for key, value in node.meta.items()}
    try:
        for key in meta.keys() - set(_META_KEYS):
            choices = [f"strata_{known}" for known in _META_KEYS[:-1]]
            hint = did_you_mean(f"strata_{key}", choices) or f"Use the flat keys {', '.join(choices)}."
            raise ProjectError(f"meta has an unknown key, '{key}'", hint=hint)
        thresholds = tuple(each for spec in _listed(meta.get("freshness")) for each in parse_thresholds(spec))
    except ProjectError as error:
        raise ProjectError(f"model {name} ({node.path}): {error.message}", hint=error.hint) from None
    keys = list(map(as_expression, _listed(meta.get("partition_by"))))
    if keys and meta.get("granularity") and bare_column(keys[0]):
        keys[0] = f"date_trunc({Dialect().literal(str(meta['granularity']))}, {keys[0]})"
    column = str(meta["freshness_column"]) if meta.get("freshness_column") else None
    cutoffs = tuple(text_of(node, each.sql) for each in thresholds if isinstance(each, Cutoff))
    return ModelDeclaration(
        text_of(node, name),
        sql=text_of(node, node.code),
        partition_by=tuple(text_of(node, key) for key in keys),
        freshness=FreshnessClauses(Freshness(thresholds, column), cutoffs, text_of(node, column) if column else None),
        staleness_ok=str(meta.get("staleness_ok")).lower() == "true",
    )


def _listed(value: object) -> list[str]:
    return [] if value is None else list(map(str, value)) if isinstance(value, list) else [str(value)]
