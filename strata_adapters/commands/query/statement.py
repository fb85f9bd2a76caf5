"""A user's SQL, checked to be one query, with the model or source behind each name in it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlglot import exp

from strata_adapters.analysis.parsing import parse_sql
from strata_adapters.analysis.query import Query, Reference
from strata_adapters.errors import ProjectError
from strata_adapters.language.declarations import Text, locate
from strata_adapters.project.cache import Cache
from strata_adapters.project.compiler import Compiler
from strata_adapters.project.graph import Graph, Source
from strata_adapters.project.linking import Linker, file_source
from strata_adapters.project.typed_queries import Typing
from strata_adapters.tables import Column, Relation
from strata_adapters.warehouse import Warehouse

_QUERIES = (exp.Query, exp.Values, exp.Pivot)
_REPORTS = (exp.Describe, exp.Summarize)
_WRITES = (exp.DML, exp.DDL, exp.Drop, exp.Command, exp.Into, exp.Lock)


@dataclass(frozen=True)
class Statement:
    """`slots` names the input behind each of the query's references: a key of `models` or of `sources`."""

    text: Text
    query: Query
    slots: tuple[str, ...]
    models: Mapping[str, Relation]
    sources: Mapping[str, Source]
    written_in: str
    #: The command that builds a model.
    builder: str = "strata run"

    def sql(
        self,
        tables: Sequence[str],
        warehouse: Warehouse,
        now: datetime,
        describe: Callable[[str], Sequence[Column]] | None = None,
    ) -> str:
        """Over a table expression for each reference. Their columns are asked for only if it must be translated."""
        columns = describe or warehouse.describe
        query = Typing(warehouse, Cache(None)).query(
            self.query, self.text, tables, lambda table: columns(f"SELECT * FROM {table} AS strata_q")
        )
        return query.fill(tables, warehouse.dialect, now)


class StatementLinker(Linker):
    """Compiles no model, so that a mistake in one does not keep anyone from querying."""

    def statement(self, sql: str) -> Statement:
        text, query = _one_query(sql, self._compiler)
        for reference in query.references:
            if len(reference.name) == 1 and (declared := self._declarations.sources.get(reference.name[0].lower())):
                self._sources[declared.name.value] = self._source(declared)
        slots = tuple(map(self._input, query.references))
        declared_models = self._declarations.models
        models = {name: self._relation(declared_models[name.lower()]) for name in slots if name not in self._sources}
        return Statement(text, query, slots, models, self._sources, self._compiler.written_in)


def statement_over(graph: Graph, sql: str, compiler: Compiler, warehouse: Warehouse) -> Statement:
    """Where models' tables may have any name. A model or a source is found by its own name, or by its table's."""
    text, query = _one_query(sql, compiler)
    sources, key = dict(graph.sources), warehouse.dialect.table_key
    models = {name: model.relation for name, model in graph.models.items()}
    tables = {name: source.relation for name, source in sources.items() if source.relation} | models
    by_name, by_table = {name.lower(): name for name in tables}, {key(at): name for name, at in tables.items()}

    def input_of(reference: Reference) -> str:
        if reference.patterns:
            source = file_source(reference)
            return sources.setdefault(source.name, source).name
        at, name = warehouse.identify(Relation.of(reference.stored, warehouse.schema)), ".".join(reference.name).lower()
        # A name with a dot means what it means to the warehouse, if the project has a table there.
        known = [by_table.get(key(at)), by_name.get(name)][:: 1 if "." in name else -1]
        if found := next(filter(None, known), None):
            return found
        return sources.setdefault(f"{at} (table)", Source(f"{at} (table)", at)).name

    slots = tuple(map(input_of, query.references))
    read = {name: models[name] for name in slots if name in models}
    return Statement(text, query, slots, read, {n: sources[n] for n in slots if n not in read}, compiler.written_in)


def _one_query(sql: str, compiler: Compiler) -> tuple[Text, Query]:
    text = Text(sql, "query", sql, 0)
    tree = parse_sql(sql, text, compiler.written_in)
    if tree.find(*_WRITES) or not isinstance(tree, _QUERIES):
        hint = "Write one SELECT. Tables are changed by `strata run` and `strata catalog`."
        if isinstance(tree, _REPORTS):
            hint = f"Make it a subquery, if the warehouse allows that: SELECT * FROM ({tree.key.upper()} …)."
        raise ProjectError("only a read-only query can be run", hint=hint, position=locate(text, ""))
    return text, compiler.query(sql, text, secret=True)
