"""Makes a whole model of an outline, from the SQL that dbt has just compiled."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from strata_adapters.analysis.effects import Effect
from strata_adapters.analysis.query import NOW, TODAY, Query, Reads, slot
from strata_adapters.changes.inventory import Inventory
from strata_adapters.dbt.migration import was_built_over_views
from strata_adapters.dbt.outline import Outline, text_of
from strata_adapters.dbt.recipes import PORTABLE, Recipe
from strata_adapters.errors import ProjectError, WarehouseError
from strata_adapters.planning.policy import Policy
from strata_adapters.project.compiler import Compiler
from strata_adapters.project.definition import define
from strata_adapters.project.graph import Model
from strata_adapters.project.resolution import using_objects
from strata_adapters.receipts import digest
from strata_adapters.tables import Kind, Relation, TableInfo
from strata_adapters.user_objects import UserObject
from strata_adapters.warehouse import Warehouse

_DEEPEST_VIEWS = 8


class Linker:
    """`session` is a digest of the connection's settings. `is_secret` says whether a text may hold a secret."""

    def __init__(
        self,
        outline: Outline,
        compiler: Compiler,
        warehouse: Warehouse,
        inventory: Inventory,
        policy: Policy,
        session: str,
        is_secret: Callable[[str], bool],
    ) -> None:
        self._outline = outline
        self._compiler = compiler
        self._warehouse = warehouse
        self._dialect = warehouse.dialect
        self._inventory = inventory
        self._policy = policy
        self._session = session
        self._is_secret = is_secret
        self._objects: Sequence[UserObject] | None = None
        self._views: dict[tuple[str, object], str | None] = {}

    def link(self, name: str, recipe: Recipe, logging: Sequence[str] = (), *, sees_through: bool = True) -> Model:
        """It takes the outline's place in the graph. `logging` are the hooks that write only other tables."""
        outlined, node = self._outline.models[name], self._outline.nodes[name]
        sql, handed, volatile, views = recipe.sql or "", recipe.handed, recipe.volatile, dict[str, str]()
        written = query = Query("", "")
        try:
            written = query = self._query(name, sql) if sql else query
            if recipe.casts and not handed and not (handed := self._why_not_cast(recipe)):
                casts = ", ".join(f"CAST({column} AS {to}) AS {column}" for column, to in recipe.casts)
                query = self._query(name, f"SELECT {casts} FROM (\n{sql}\n) AS strata_q")
            old = None if self._policy.full_refresh else self._inventory.of(outlined).receipt
            if sees_through and not node.is_view and not was_built_over_views(old, sql):
                query = self._through_views(name, query, views)
        except ProjectError as error:
            handed, volatile = handed or f"Strata cannot read its SQL ({error.message})", "its SQL cannot be analysed"
        query = self._without_itself(outlined, query) if node.settles else query
        slots = [self._input(name, query, number) for number in range(len(query.references))]
        if None in slots:
            slots, query = [], Query("", "")
            handed = volatile = "it reads a table that Strata cannot find"
        reads: dict[str, Reads] = {}
        for read, columns in zip(map(str, slots), query.reads, strict=True):
            # The branches of an incremental model read different columns.
            reads[read] = reads.get(read, Reads(star=node.settles)) | columns
        sources = [self._outline.sources[read] for read in reads if read in self._outline.sources]
        handed = handed or self._why_whole(outlined, query, [each.relation for each in sources if each.relation])
        keys = () if handed else outlined.partition_by
        settings = (self._compiler.written_in, self._warehouse.settings.timezone)
        definition = define(outlined.declared, sql, written, keys, (), sources, *settings)
        for aspect, value in (
            ("config", recipe.shaping),
            ("file", recipe.file),
            ("hooks", logging),
            (PORTABLE, recipe.portable),
            ("template", node.settles and node.code),
        ):
            definition |= {aspect: digest(json.dumps(value, sort_keys=True, default=str))} if value else {}
        parents = [each for each in map(self._outline.names.get, node.parents) if each and each in self._outline.models]
        model = replace(
            outlined,
            query=replace(query, volatile=volatile or query.volatile),
            slots=tuple(map(str, slots)),
            reads=reads,
            definition=definition,
            partition_by=keys,
            holds_secret=self._is_secret(sql),
            handed=handed,
            indirect=tuple(parent for parent in parents if parent not in reads),
        )
        model = self._with_user_objects(model) if sql else model
        if node.is_view:  # whether its SQL is steady is its readers' concern
            model = replace(model, query=replace(model.query, volatile=volatile))
        uses = {**model.uses, **{f"view {view}": digest(text) for view, text in views.items()}}
        self._outline.models[name] = model = replace(model, uses=uses | {"connection's settings": self._session})
        return model

    def effect_of(self, sql: str) -> Effect:
        def compute() -> Effect:
            from strata_adapters.analysis.statements import effect_of

            return effect_of(sql, self._compiler.written_in)

        return self._compiler.cache.get(
            ["effect", self._dialect.name, sql], Effect, compute, secret=self._is_secret(sql)
        )

    def forget_user_objects(self) -> None:
        self._objects = None

    def _query(self, name: str, sql: str) -> Query:
        node = self._outline.nodes[name]
        return self._compiler.query(sql, text_of(node, node.code), secret=self._is_secret(sql))

    def _without_itself(self, model: Model, query: Query) -> Query:
        """Whether its own rows have changed is known without that."""
        key, identify = self._dialect.table_key, self._warehouse.identify
        for number, reference in reversed(list(enumerate(query.references))):
            found = None if reference.patterns else self._warehouse.locate(reference.stored)
            if found and key(identify(found)) == key(model.relation):
                query = query.without(number, self._dialect.relation(model.relation))
        return query

    def _input(self, reader: str, query: Query, number: int) -> str | None:
        name = self._outline.input(query.references[number], reader)
        if name in self._outline.sources and (relation := self._outline.sources[name].relation):
            self._inventory.add(relation)
        return name

    def _why_whole(self, model: Model, query: Query, sources: Sequence[Relation]) -> str | None:
        key = self._dialect.table_key
        if model.relation.catalog and model.relation.catalog.lower() != str(self._warehouse.database()).lower():
            return "it is in another database"
        if key(model.relation) in map(key, sources):
            return "it reads its own table"
        is_pretended = abs(self._policy.now - self._policy.present).total_seconds() > 60
        return "it reads the clock, which dbt's builds take as it is" if query.unclocked and is_pretended else None

    def _why_not_cast(self, recipe: Recipe) -> str | None:
        """A cast cuts a text short where an INSERT would refuse it."""
        try:
            listed = ", ".join(f"CAST(NULL AS {to}) AS {column}" for column, to in recipe.casts)
            types = [column.type for column in self._warehouse.describe(f"SELECT {listed}")]
        except WarehouseError:
            return "its contract has a type that the warehouse does not know"
        cuts = (each for each in types if each.kind in (Kind.STRING, Kind.OTHER) and re.search(r"\(\d+\)", each.native))
        return next((f"its contract limits a column to {each.native}" for each in cuts), None)

    def _through_views(self, name: str, query: Query, views: dict[str, str]) -> Query:
        """With each plain view replaced by its query, so that the changes of the table under it are followed."""
        for _ in range(_DEEPEST_VIEWS):
            template = query.unclocked or query.template
            if any(each.patterns for each in query.references) or slot(NOW) in template or slot(TODAY) in template:
                break
            inputs = [self._outline.input(each, name) or "" for each in query.references]
            found = {each: sql for each in inputs if (sql := self._plain_view(each))}
            if not found:
                break
            views |= found
            tables = [
                f"(\n{found[each]}\n)" if each in found else self._dialect.relation(Relation.of(reference.stored, None))
                for each, reference in zip(inputs, query.references, strict=True)
            ]
            query = self._query(name, replace(query, template=template).fill(tables, self._dialect, self._policy.now))
        return query

    def _plain_view(self, name: str) -> str | None:
        """Only one that dbt made under Strata, and so with this role's rights. Other views count as tables."""
        if name not in self._outline.models or not self._outline.nodes[name].is_view:
            return None
        facts = self._inventory.of(self._outline.models[name])
        if not facts.receipt or not facts.table or not facts.table.identity or facts.target_change:
            return None
        if (key := (name, facts.table)) not in self._views:
            self._views[key] = self._view_query(name, self._outline.models[name].relation, facts.table)
        return self._views[key]

    def _view_query(self, name: str, relation: Relation, table: TableInfo) -> str | None:
        def compute() -> str:
            from strata_adapters.analysis.plain_views import plain_query

            definition = self._warehouse.view_definitions([relation]).get(relation)
            sql = definition and plain_query(definition, self._compiler.written_in)
            return sql if sql and self._warehouse.describe(sql) == table.columns else ""

        question = ["view", self._dialect.name, str(relation), repr(table)]
        secret = self._outline.models[name].holds_secret or self._is_secret("")
        sql = self._compiler.cache.get(question, str, compute, secret=secret)
        if not sql or len(references := self._query(name, sql).references) != 1 or references[0].patterns:
            return None
        # What dbt builds is mirrored, and a view's mirror is the narrower one.
        below = self._outline.models.get(self._outline.input(references[0], name) or "")
        if below and self._outline.nodes[below.name].materialized not in ("table", "view"):
            return None
        return None if self._warehouse.is_under_policy([Relation.of(references[0].stored, None)]) else sql

    def _with_user_objects(self, model: Model) -> Model:
        if (objects := self._objects) is None:
            objects = self._objects = self._warehouse.user_objects()
        if not objects:
            return model
        arriving = set()
        for name in model.reads:
            relation = (self._outline.models.get(name) or self._outline.sources[name]).relation
            if relation and (table := self._inventory.table(relation)):
                arriving |= {relation.name, *(c.type.native for c in table.columns if c.type.kind is Kind.OTHER)}
        return using_objects(model, objects, arriving)[0]
