"""A model over the columns that its inputs have now: its SQL, its result's types, and its edges."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, time
from functools import cached_property

from strata_adapters.analysis.edges import CLOCK, EARLIER_MARK, INPUT_SCHEMA, TODAY_MARK, Edge
from strata_adapters.analysis.grain import Grain
from strata_adapters.analysis.query import Query, clock_text_cause
from strata_adapters.changes.fingerprints import Probe, fingerprint
from strata_adapters.changes.inputs import Input, TableInput, shape_of
from strata_adapters.changes.predicates import Term, terms_of
from strata_adapters.dialect import no_rows
from strata_adapters.errors import WarehouseError
from strata_adapters.keys import key_columns
from strata_adapters.language.declarations import MergeClauses
from strata_adapters.partitioning import Partition, PartitionKey
from strata_adapters.planning.facts import Traits
from strata_adapters.planning.policy import Policy
from strata_adapters.project.cache import Cache
from strata_adapters.project.contracts import check_clause_columns, contract_casts, version_columns, with_casts
from strata_adapters.project.graph import Model
from strata_adapters.project.typed_queries import Typing
from strata_adapters.tables import Column, DataType, Kind, find_column
from strata_adapters.warehouse import Warehouse

# The columns of a PIVOT come from the data.
_DATA_SHAPED = re.compile(r"\bpivot", re.IGNORECASE)


class BoundModel:
    """Everything is worked out on first use, since most models of most runs need none of it."""

    def __init__(
        self,
        model: Model,
        traits: Traits,
        inputs: Mapping[str, Input],
        warehouse: Warehouse,
        policy: Policy,
        cache: Cache,
    ) -> None:
        self.model = model
        self.inputs = inputs
        self.traits = traits
        self._warehouse = warehouse
        self._dialect = warehouse.dialect
        self._policy = policy
        self._cache = cache
        self.typing = Typing(warehouse, cache)
        self._held: tuple[Column, ...] = ()

    @property
    def versions(self) -> dict[str, str | None]:
        return {name: each.version for name, each in self.inputs.items()}

    @cached_property
    def query(self) -> Query:
        """The model's query, translated for the types that its inputs have."""
        model = self.model
        return self.typing.query(model.query, model.text, model.slots, lambda name: self.inputs[name].columns)

    def select(self, tables: Mapping[str, str] | None = None) -> str:
        """The model's SQL with its contract's casts, over these table expressions or else over the whole inputs."""
        sql = self._written({name: (tables or {}).get(name) or each.table() for name, each in self.inputs.items()})
        return self._with_casts(sql)

    def select_each(self, tables: Sequence[str]) -> str:
        """The same, over a table expression for each occurrence of an input."""
        return self._with_casts(self.query.fill_each(tables, self._dialect, self._policy.local_now))

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        """The result's columns."""
        columns = self._warehouse.describe(self.select(self._rowless)) if self._casts else self._written_columns
        check_clause_columns(self.model, self._stored(columns))
        return columns

    @property
    def stored_columns(self) -> tuple[Column, ...]:
        """The table's columns, which hold all that the model's clauses name. A merge keeps those that it had."""
        return self._stored(self.columns)

    def keep_as(self, columns: tuple[Column, ...]) -> None:
        """For a merge: the table has these columns, whatever their types in the result."""
        if columns != self._held:
            self._held = columns
            for outdated in ("partition_keys", "partition_terms"):
                vars(self).pop(outdated, None)

    @property
    def view_select(self) -> str:
        """The model's SQL as a view has it: over its inputs' names, and with the warehouse's own clock."""
        unclocked = None if self.model.query.foreign else self.query.unclocked
        query = replace(self.query, template=unclocked or self.query.template)
        return self._with_casts(query.fill_live([self._named[name] for name in self.model.slots]))

    @property
    def shapes(self) -> dict[str, str]:
        """Of a view's inputs."""
        return {name: shape_of(rows) for name, rows in self.inputs.items()}

    def ask_ahead(self) -> None:
        """Asking the warehouse can fail, which must not happen inside the transaction of a refresh."""
        _ = self.partition_keys, self.volatile

    def types_of(self, names: Sequence[str]) -> list[DataType]:
        types = {column.name: column.type for column in self.columns}
        return [types[name] for name in names]

    @cached_property
    def partition_keys(self) -> tuple[PartitionKey, ...]:
        """They give the table its layout, and name the partitions that are listed, backfilled, frozen and guarded."""
        if not self.model.partition_by:
            return ()
        columns, dialect = self.stored_columns, self._dialect
        for expression, text in zip(self.model.partition_by, self.model.declared.partition_by, strict=False):
            self.typing.check_key(self.model.query, expression, text, columns)
        select = self.select(self._rowless) if columns == self.columns else no_rows(dialect, columns)
        return self._warehouse.typed_keys(self.model.partition_by, select, columns)

    @property
    def key_types(self) -> tuple[DataType, ...]:
        return tuple(key.type for key in self.partition_keys)

    @cached_property
    def partition_terms(self) -> list[Term]:
        return terms_of(self.partition_keys, self._dialect)

    @cached_property
    def grain(self) -> Grain:
        model = self.model
        inputs = tuple(model.slots[number] for number in self.query.occurrences)
        merge = model.declared.merge
        if why := self._never_in_part() or (merge and _never_narrowed(merge, model.cdc_delete)):
            return Grain.none(inputs, why)
        tables = [self._placeholder(str(number)) for number in range(len(inputs))]
        sql = self.query.fill_each(tables, self._dialect, _noon(self._policy.today))
        schemas = {name: each.columns for name, each in self.inputs.items()}
        # A cast to any other type can give two values the same key.
        recast = {name.lower() for name, cast in self._casts.items() if cast.kind is not Kind.INTEGER}
        eligible = [c.name for c in self.columns if c.name.lower() not in {*recast, *model.query.audit_columns}]
        unique = [text.value.lower() for text in (merge.unique_key if merge else model.declared.primary_key)]
        # All the versions of one key must be offered together.
        eligible = [name for name in eligible if not merge or name.lower() in unique]
        given = (sql, inputs, schemas, self.columns, eligible, unique)

        def analyse() -> Grain:
            from strata_adapters.analysis.grain_choice import find_grain

            return find_grain(*given, self._dialect, self._type_of)

        question = ["grain", self._dialect.name, self._warehouse.hash_version, repr(given)]
        return self._cache.get(question, Grain, analyse, secret=model.holds_secret)

    @cached_property
    def volatile(self) -> str | None:
        query = self.model.query
        if any(map(self._decides_rows, query.audit_columns)):
            return "it reads the clock"
        if text := next(filter(self._is_taken_for_a_time, query.clock_texts), None):
            return clock_text_cause(text)
        unstable = query.volatile or self._warehouse.unstable_functions(query.known_functions, query.unknown_functions)
        if isinstance(unstable, set):
            return f"it calls {min(unstable)}(), which may answer differently each time" if unstable else None
        return unstable

    @cached_property
    def edges(self) -> Mapping[str, Edge]:
        if why := self._never_partial():
            return dict.fromkeys(self.inputs, Edge.broadcast(len(self.model.partition_by), why))
        return self._analyse(self.analysed_sql, of_clock=False)

    @cached_property
    def clock_edge(self) -> Edge:
        """How a change of `current_date` reaches the partitions."""
        template = self.model.query.template
        marked = (
            "it names a date that the analysis uses" if TODAY_MARK in template or EARLIER_MARK in template else None
        )
        if why := self._never_partial() or marked:
            return Edge.broadcast(len(self.model.partition_by), why)
        return self._analyse(self._on_day(date.fromisoformat(TODAY_MARK)), of_clock=True)[CLOCK]

    @cached_property
    def analysed_sql(self) -> str:
        """The SQL as the analyses take it, with each input as a table of its own name in INPUT_SCHEMA."""
        return self._on_day(self._policy.today)

    @cached_property
    def partitions(self) -> frozenset[Partition]:
        """Those that a rebuild would have. It evaluates the SQL."""
        return self.distinct(self.select(), self.partition_terms)

    def distinct(self, select: str, terms: Sequence[Term]) -> frozenset[Partition]:
        return frozenset(fingerprint(self._warehouse, f"(\n{select}\n)", terms, ()))

    def with_inputs(self, analysed: str) -> str:
        """SQL derived from `analysed_sql`, ready to run."""
        return self.with_tables(analysed, {name: each.table() for name, each in self.inputs.items()})

    def with_tables(self, analysed: str, tables: Mapping[str, str]) -> str:
        """The same, with a table expression for each name that the analysis gave to an input or an occurrence."""
        named = {self._placeholder(name): table for name, table in tables.items()}
        return re.sub("|".join(map(re.escape, named)), lambda match: named[match[0]], analysed) if named else analysed

    def probe(self, name: str, edge: Edge) -> Probe:
        columns = self.inputs[name].columns
        read = self.model.reads[name].pick(columns) + self.inputs[name].hidden_columns(self.model.query.template)
        if edge.join_keys:
            joined = [Term(*key) for key in edge.join_keys]
            return Probe(read, joined, self._warehouse.hash_version, by_bucket=True)
        terms = [
            Term(key.sql, term.type, find_column(columns, key.column or ""), key.unit) if key else None
            for key, term in zip(edge.keys, self.partition_terms, strict=True)
        ]
        return Probe(read, terms, self._warehouse.hash_version)

    def _analyse(self, sql: str, *, of_clock: bool) -> dict[str, Edge]:
        keys = [(term.sql, term.type) for term in self.partition_terms]
        schemas = {name: each.columns for name, each in self.inputs.items()}

        def analyse() -> dict[str, Edge]:
            from strata_adapters.analysis.alignment import find_edges

            return find_edges(sql, keys, schemas, self._dialect.sqlglot_name, self._type_of, of_clock=of_clock)

        question = ["edges", of_clock, self._dialect.name, self._warehouse.hash_version, sql, repr(keys), repr(schemas)]
        return self._cache.get(question, dict[str, Edge], analyse, secret=self.model.holds_secret)

    def _stored(self, columns: tuple[Column, ...]) -> tuple[Column, ...]:
        added = (*columns, *version_columns(self.model, columns, self._dialect))
        return (*self._held, *(column for column in added if not find_column(self._held, column.name)))

    @property
    def _named(self) -> dict[str, str]:
        tables = {name: rows for name, rows in self.inputs.items() if isinstance(rows, TableInput)}
        return {name: self._dialect.relation(rows.relation) for name, rows in tables.items()}

    def _on_day(self, today: date) -> str:
        tables = [self._placeholder(name) for name in self.model.slots]
        return self.query.fill(tables, self._dialect, _noon(today))

    def _with_casts(self, sql: str) -> str:
        return with_casts(self._dialect, sql, self._written_columns, self._casts) if self._casts else sql

    def _decides_rows(self, column: str) -> bool:
        declared = self.model.declared
        named = [*declared.primary_key, *filter(None, [declared.freshness.column])]
        deciding = [
            *(text.value for text in named),
            *(name for key in self.model.partition_by for name in key_columns(key)),
        ]
        return self.traits.accumulates or column in map(str.lower, deciding)

    def _is_taken_for_a_time(self, text: str) -> bool:
        """If so, the warehouse refuses the query once the text is no time."""
        sql, written = self._written(self._rowless), self._dialect.literal(text)
        try:
            self._warehouse.describe(sql.replace(written, self._dialect.literal(f"not {text}")))
        except WarehouseError:
            return True
        # It may be spelt another way as well, which the trial left as it was.
        return self.query.template.count(written) < self.model.query.clock_texts.count(text)

    def _placeholder(self, name: str) -> str:
        return f"{INPUT_SCHEMA}.{self._dialect.quote(name)}"

    def _never_partial(self) -> str | None:
        if not self.model.partition_by and not self.model.handed:
            return "the model has no partition_by"
        return "a merge compares the whole result with the table" if self.traits.accumulates else self._never_in_part()

    def _never_in_part(self) -> str | None:
        if self.model.is_view:
            return "a view stores no rows"
        if self.model.handed:
            return f"it goes to dbt: {self.model.handed}"
        if self.traits.accumulates and not self.model.declared.merge:
            return "it keeps rows that its SQL no longer gives"
        if hidden := [c for each in self.inputs.values() for c in each.hidden_columns(self.model.query.template)]:
            return f"it reads {hidden[0].name}, which a part of the files' rows would not have"
        return self.volatile and f"the model is volatile: {self.volatile}"

    def _written(self, tables: Mapping[str, str]) -> str:
        return self.query.fill([tables[name] for name in self.model.slots], self._dialect, self._policy.local_now)

    @cached_property
    def _rowless(self) -> dict[str, str]:
        """Tables that have the inputs' types, and open no file."""
        segments = None if _DATA_SHAPED.search(self.model.query.template) else ()
        return {name: each.table(segments) for name, each in self.inputs.items()}

    @cached_property
    def _written_columns(self) -> tuple[Column, ...]:
        # As a subquery, so that repeated names come out as they will in the table.
        return self._warehouse.describe(f"SELECT * FROM (\n{self._written(self._rowless)}\n) AS strata_q")

    @cached_property
    def _casts(self) -> dict[str, DataType]:
        return contract_casts(self.model, self._written_columns, self._dialect) if self.model.contract else {}

    def _type_of(self, expression: str) -> DataType | None:
        try:
            return self._warehouse.describe(f"SELECT {expression} AS v")[0].type
        except WarehouseError:
            return None


def _never_narrowed(merge: MergeClauses, deletes: Query | None) -> str | None:
    """Why a key whose rows are as they were at the last merge cannot be left out of the next."""
    if not merge.unique_key:
        return "a merge with no unique_key compares the whole result with the table"
    if merge.watermark and merge.allowed_lateness:
        return "late rows are counted over the whole result"
    is_steady = deletes is None or not (deletes.volatile or deletes.reads_today or deletes.unknown_functions)
    return None if is_steady else "cdc_delete may answer differently each time"


def _noon(day: date) -> datetime:
    """The time of day matters to no analysis, and would make each one new to the cache."""
    return datetime.combine(day, time(12), UTC)
