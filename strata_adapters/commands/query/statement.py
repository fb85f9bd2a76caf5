"""A user's SQL, checked to be one query, with the model or source behind each name in it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from sqlglot import exp

from strata_adapters.analysis.parsing import parse_sql
from strata_adapters.analysis.query import Query
from strata_adapters.errors import ProjectError
from strata_adapters.language.declarations import Text, locate
from strata_adapters.project.graph import Source
from strata_adapters.project.linking import Linker
from strata_adapters.tables import Relation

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


class StatementLinker(Linker):
    """Compiles no model, so that a mistake in one does not keep anyone from querying."""

    def statement(self, sql: str) -> Statement:
        text = Text(sql, "query", sql, 0)
        _require_one_query(text, self._compiler.written_in)
        query = self._compiler.query(sql, text, secret=True)
        for reference in query.references:
            if len(reference.name) == 1 and (declared := self._declarations.sources.get(reference.name[0].lower())):
                self._sources[declared.name.value] = self._source(declared)
        slots = tuple(map(self._input, query.references))
        fold = self._compiler.dialect.fold
        models = {name: Relation(fold(name), self._schema) for name in slots if name not in self._sources}
        return Statement(text, query, slots, models, self._sources)


def _require_one_query(text: Text, dialect: str) -> None:
    tree = parse_sql(text.value, text, dialect)
    if tree.find(*_WRITES) or not isinstance(tree, _QUERIES):
        hint = "Write one SELECT. Tables are changed by `strata run` and `strata catalog`."
        if isinstance(tree, _REPORTS):
            hint = f"Make it a subquery, if the warehouse allows that: SELECT * FROM ({tree.key.upper()} …)."
        raise ProjectError("only a read-only query can be run", hint=hint, position=locate(text, ""))
