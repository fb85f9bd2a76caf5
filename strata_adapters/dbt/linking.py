"""dbt's nodes -> Strata's graph."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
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
from strata_adapters.project.definition import define
from strata_adapters.project.graph import Graph, Model, Source
from strata_adapters.project.linking import file_source
from strata_adapters.tables import Relation
from strata_adapters.warehouse import Warehouse

_META_KEYS = ("partition_by", "freshness", "freshness_column", "staleness_ok", "granularity", "layout")


@dataclass(frozen=True)
class DbtGraph:
    """`nodes` gives dbt's node for each of the graph's models, which are dbt's seeds, snapshots and tests too."""

    graph: Graph
    nodes: Mapping[str, Node]
    #: What dbt calls each of the graph's models and sources.
    kinds: Mapping[str, str]


class DbtLinker:
    def __init__(self, nodes: Sequence[Node], compiler: Compiler, warehouse: Warehouse, secret: bool) -> None:
        self._nodes = {node.id: node for node in nodes}
        self._compiler = compiler
        # Keys are written one way, whatever the adapter.
        self._key_compiler = replace(compiler, written_in=KEY_DIALECT)
        self._schema = warehouse.schema
        self._timezone = warehouse.settings.timezone
        self._secret = secret
        uses = Counter(node.name for node in nodes)
        self._names = {node.id: node.name if uses[node.name] == 1 else node.id for node in nodes}
        # The database that is connected to is left out of names. If a plugin does not say, most is built in it.
        databases = Counter(node.table[0] for node in nodes if node.kind != "source")
        self._database = str(warehouse.database() or next(iter(dict(databases.most_common(1))), "")).lower()
        self._sources: dict[str, Source] = {}
        self._owners: dict[str, str] = {}

    def link(self) -> DbtGraph:
        built = [node for node in self._nodes.values() if node.kind != "source"]
        self._owners = {_place(self._relation(node)): self._names[node.id] for node in built}
        read = {parent for node in built for parent in node.reads}
        for node in self._nodes.values():
            if node.kind == "source" and node.id in read:
                self._add_source(node)
        models = {self._names[node.id]: self._model(node) for node in built}
        order = TopologicalSorter(
            {name: [read for read in model.reads if read in models] for name, model in models.items()}
        )
        texts = [text for model in models.values() for text in model.declared.freshness.cutoffs]
        cutoffs = {Cutoff(text.value): self._compiler.query(text.value, text, expression=True) for text in texts}
        # dbt-duckdb reads a relative path from the working directory.
        graph = Graph(Path.cwd(), self._sources, {name: models[name] for name in order.static_order()}, cutoffs)
        kinds = {self._names[node.id]: node.kind for node in (*self._nodes.values(), *built)}
        return DbtGraph(graph, {self._names[node.id]: node for node in built}, kinds)

    def _relation(self, node: Node) -> Relation:
        """A name that dbt quotes is stored as it is spelt. A test has no table, so it is named only for its receipt."""
        if node.kind == "test":
            return Relation(node.id, "test")
        fold = self._compiler.dialect.fold
        written = node.sql_name or ""
        return self._local([part if f'"{part}"' in written else fold(part) for part in node.table if part])

    def _local(self, parts: Sequence[str]) -> Relation:
        relation = Relation.of(parts, self._schema)
        return replace(relation, catalog=None) if (relation.catalog or "").lower() == self._database else relation

    def _add_source(self, node: Node) -> None:
        name = self._names[node.id]
        try:
            [reference] = self._query(f"SELECT * FROM {node.sql_name}", node).references
        except (ProjectError, ValueError):
            return  # what reads it is judged by its own SQL, or else counts as volatile
        found = file_source(reference) if reference.patterns else Source(name, self._local(reference.stored))
        if node.allowed_seconds is not None:
            promise = Freshness((timedelta(seconds=node.allowed_seconds),), "loaded_at" if node.newest_sql else None)
            clauses = FreshnessClauses(promise, column=_text(node, promise.column) if promise.column else None)
            declared = SourceDeclaration(_text(node, name), freshness=clauses)
            found = replace(found, freshness=promise, declared=declared, newest_sql=node.newest_sql)
        place = _place(found.relation) if found.relation else found.name
        if place not in self._owners:
            self._owners[place] = name
            self._sources[name] = replace(found, name=name)
        self._names[node.id] = self._owners[place]

    def _input(self, reference: Reference) -> str:
        relation = None if reference.patterns else self._local(reference.stored)
        source = Source(str(relation), relation) if relation else file_source(reference)
        place = _place(relation) if relation else source.name
        if place not in self._owners:
            self._owners[place] = source.name
            self._sources[source.name] = source
        return self._owners[place]

    def _model(self, node: Node) -> Model:
        name, relation, handed, volatile = self._names[node.id], self._relation(node), node.handed, node.volatile
        declared = _declaration(node, name)
        query = Query("", "")
        if node.compiled is not None:
            try:
                query = self._query(node.compiled, node)
            except ProjectError as error:
                handed = handed or f"Strata cannot read its SQL ({error.message})"
                volatile = volatile or "its SQL cannot be analysed"
        slots = tuple(map(self._input, query.references))
        parents = [self._names.get(parent, parent) for parent in node.reads]
        observable = [parent for parent in parents if parent in self._owners.values()]
        volatile = volatile or ("it reads something that cannot be observed" if observable != parents else None)
        handed = handed or (
            "it is in another database" if relation.catalog else "it reads its own table" if name in slots else None
        )
        # A parent that the SQL does not mention, as in `-- depends_on`, still comes first.
        reads = dict.fromkeys(observable, Reads(star=handed is not None))
        for read, columns in zip(slots, query.reads, strict=True):
            if read in observable or read in self._sources:
                reads[read] = reads.get(read, Reads()) | columns
            elif not handed:
                handed = volatile = f"it reads {read} without ref()"
        keys = () if handed else tuple(map(self._key_compiler.key, declared.partition_by))
        sources = [self._sources[read] for read in reads if read in self._sources]
        definition = define(
            declared, node.compiled or "", query, keys, (), sources, self._compiler.written_in, self._timezone
        )
        if handed:
            definition = dict.fromkeys(("sql", "text"), node.version + definition.get("text", ""))
        query = replace(query, volatile=query.volatile or volatile)
        return Model(
            name,
            relation,
            declared,
            query,
            slots,
            reads,
            definition,
            keys,
            holds_secret=self._secret,
            adopts=True,
            handed=handed,
        )

    def _query(self, sql: str, node: Node) -> Query:
        return self._compiler.query(sql, _text(node, node.code), secret=self._secret)


def _place(relation: Relation) -> str:
    return str(relation).lower()


def _text(node: Node, value: str) -> Text:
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
    cutoffs = tuple(_text(node, each.sql) for each in thresholds if isinstance(each, Cutoff))
    return ModelDeclaration(
        _text(node, name),
        sql=_text(node, node.code),
        partition_by=tuple(_text(node, key) for key in keys),
        freshness=FreshnessClauses(Freshness(thresholds, column), cutoffs, _text(node, column) if column else None),
        staleness_ok=str(meta.get("staleness_ok")).lower() == "true",
    )


def _listed(value: object) -> list[str]:
    return [] if value is None else list(map(str, value)) if isinstance(value, list) else [str(value)]
