"""What one command knows of the warehouse: read in a fixed number of statements, then kept up to date."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from datetime import datetime
from functools import partial

from strata_adapters.analysis.query import Query
from strata_adapters.changes.file_inputs import CallInput, FileInput
from strata_adapters.changes.inputs import FiledTableInput, Input, ModelInput, TableInput
from strata_adapters.changes.inventory import Stocktaker
from strata_adapters.changes.loaded_inputs import LoadedInput, mirror_of
from strata_adapters.changes.predicates import Term, terms_of
from strata_adapters.errors import ModelError, did_you_mean
from strata_adapters.partitioning import PartitionKey
from strata_adapters.planning.judgement import Facts, changed_aspects
from strata_adapters.planning.ownership import of_another_project, of_another_table
from strata_adapters.planning.policy import Policy
from strata_adapters.project.cache import Cache
from strata_adapters.project.graph import Graph, Model, Source
from strata_adapters.project.plugins import local_engine
from strata_adapters.provenance import Labels
from strata_adapters.receipts import Ledger, Receipt
from strata_adapters.tables import Relation, TableInfo
from strata_adapters.tracing import Traced
from strata_adapters.warehouse import About, Origin, Warehouse


def tables_written(warehouse: Warehouse, graph: Graph, selected: Sequence[str]) -> list[Relation]:
    """What a run must lock: its models, and the tables into which it loads their files."""
    models = [graph.models[name] for name in selected]
    read = {name for model in models for name in (*model.reads, *model.check_reads)}
    files = [source for source in graph.sources.values() if source.name in read and source.patterns]
    loaded = files if files and warehouse.files is None else []
    return [*(model.relation for model in models), *(mirror_of(warehouse, source) for source in loaded)]


class Context:
    """`selected` are the models that the command is about. If it `writes`, it holds their locks."""

    def __init__(
        self, warehouse: Warehouse, graph: Graph, policy: Policy, cache: Cache, selected: Sequence[str], *, writes: bool
    ) -> None:
        self.warehouse = warehouse
        self.dialect = warehouse.dialect
        self.graph = graph
        self.policy = policy
        self.cache = cache
        self.selected = selected
        self.writes = writes
        self.store = warehouse.receipt_store()
        self._locked = frozenset(selected if writes else ())
        self._inputs: dict[str, Input] = {}
        self._opening = threading.Lock()
        self._preparing = threading.Lock()
        self._prepared = False
        self._local_engine: Warehouse | None = None
        self._ledgers: dict[str, Ledger | None] = {}

        self._stocktaker = Stocktaker(warehouse, self.store, graph, selected, cache)
        self._inventory = found = self._stocktaker.take()
        self.tables, self.rows = found.tables, found.rows
        #: By the name of their model. Those that are not its own are left out, and `_disowned` says why.
        self.receipts: dict[str, Receipt] = {}
        self._disowned: dict[str, str] = {}
        for model in graph.models.values():
            if receipt := found.receipts.get(model.relation):
                self._claim(model, receipt)

    def facts(self, model: Model) -> Facts:
        """What is known of the model's own table."""
        at, receipt = model.relation, self.receipts.get(model.name)
        measures = (self.rows.get(at), self._inventory.contents.get(at)) if receipt else (None, None)
        return Facts(receipt, self.tables.get(at), *measures, self._disowned.get(model.name))

    def keep_inventory(self) -> None:
        """For the next run. Call it only if nothing failed, so that all that was recorded was also committed."""
        self._stocktaker.keep(self._inventory)

    def close(self) -> None:
        if self._local_engine is not None:
            self._local_engine.close()

    def prepare_to_write(self) -> None:
        """Make the schemas and the table of receipts, once, and outside any transaction."""
        with self._preparing:
            if not self._prepared:
                self.warehouse.create_schemas()
                own = (model for model in map(self.graph.models.get, self.selected) if model and not model.handed)
                new = {model.relation.schema for model in own if model.relation not in self.tables}
                for schema in filter(None, new - {self.warehouse.schema}):
                    self.warehouse.execute(f"CREATE SCHEMA IF NOT EXISTS {self.dialect.quote(schema)}")
                self.store.create()
                self._prepared = True

    def ledger(self, model: Model) -> Ledger | None:
        if model.name not in self._ledgers:
            receipt = self.receipts.get(model.name)
            self._ledgers[model.name] = self.store.ledger(model.relation, receipt.version) if receipt else None
        return self._ledgers[model.name]

    def record(self, model: Model, receipt: Receipt, ledger: Ledger | None) -> None:
        """Take note of a receipt that has been committed."""
        self.receipts[model.name] = self._inventory.receipts[model.relation] = receipt
        self._inventory.contents.pop(model.relation, None)
        self._disowned.pop(model.name, None)
        self.tables[model.relation] = TableInfo(receipt.columns, identity=receipt.identity, marker=receipt.marker)
        self.rows[model.relation] = receipt.rows
        if ledger is not None:
            self._ledgers[model.name] = ledger

    def input(self, name: str, reader: Model | None = None) -> Input:
        """A source or a model, to be read. In a run, ask for a model only once it is done."""
        with self._opening:
            if name not in self._inputs:
                self._inputs[name] = (
                    self._model_input(name) if name in self.graph.models else self._source(name, reader)
                )
            return self._inputs[name]

    def assume(self, name: str, stand_in: Input) -> None:
        self._inputs[name] = stand_in

    def fill(self, query: Query, tables: Sequence[str] = (), at: datetime | None = None) -> str:
        """A query's SQL under this run's clock, or as it would have read at another instant."""
        return query.fill(tables, self.dialect, (at or self.policy.now).astimezone(self.policy.zone))

    def about(self, model: Model) -> About:
        declared, inputs = model.declared, tuple(map(self._origin, model.reads))
        lags = declared.merge or declared.frozen_after is not None or declared.staleness_ok or self.policy.backfill
        key = tuple(text.value for text in declared.primary_key)
        keeps_history = bool(lags and not self.policy.full_refresh)
        return About(declared.description, declared.labels, key, inputs, keeps_history, partial(self.trace, model))

    def trace(self, model: Model) -> list[Traced]:
        """What each column is made from. Ask only once the model's parents are done."""
        from strata_adapters.project.tracing import trace_model

        return trace_model(model, self.dialect, lambda name: [each.name for each in self.input(name, model).columns])

    def _claim(self, model: Model, receipt: Receipt) -> None:
        self.receipts[model.name] = receipt
        any_table_will_do = model.adopts or self.store.is_on_tables
        why = of_another_project(receipt, self.graph.project)
        if why := why or (None if any_table_will_do else of_another_table(self.facts(model))):
            del self.receipts[model.name]
            self._disowned[model.name] = why

    def _refuse_left_behind(self, source: Source, reader: Model | None) -> None:
        """The table of a model that was renamed or removed would pass for a source that never changes."""
        for relation in filter(None, (source.relation, *source.tables_below)) if self.graph.is_whole else ():
            receipt, table = self._inventory.receipts.get(relation), self.tables.get(relation)
            if not (receipt and table and receipt.project == self.graph.project and receipt.identity == table.identity):
                continue
            named = [model.relation for model in self.graph.models.values()]
            named += [each.relation for each in self.graph.sources.values() if each.relation and each.declared]
            key, identify = self.dialect.table_key, self.warehouse.identify
            if key(identify(relation)) not in {key(identify(each)) for each in named}:
                through = "" if relation == source.relation else f" through the view {source.relation}"
                raise ModelError(
                    f"it reads {relation}{through}, which this project built and no longer declares as a model",
                    hint="Read the model by its new name. To go on reading the old table as it stands, declare it: "
                    f'source {relation.name} {{ table: "{relation}" }}',
                    position=reader.locate(source.relation.name) if reader and source.relation else None,
                )

    def _origin(self, name: str) -> Origin:
        if model := self.graph.models.get(name):
            return Origin(name, model.relation, Labels())
        source = self.graph.sources[name]
        return Origin(name, source.relation, source.declared.labels if source.declared else Labels())

    def _source(self, name: str, reader: Model | None) -> Input:
        source = self.graph.sources[name]
        if source.relation is None:
            return self._files(source)
        self._refuse_left_behind(source, reader)
        if self.writes and source.tables_below:
            # A model under the view may have been built since, or have got other columns.
            self.tables |= self.warehouse.tables([source.relation])
        if source.relation in self.tables:
            info, files = self.tables[source.relation], self.warehouse.table_files(source.relation)
            if files:
                return FiledTableInput(self.warehouse, source.relation, info, files)
            return TableInput(self.warehouse, source.relation, info)
        if source.declared and source.declared.table:
            hint = "Check the name, and that this is the warehouse you meant."
            problem = f"source {name}: there is no table {source.relation} in the warehouse"
            raise ModelError(problem, hint=hint, position=source.declared.table.position())
        declared = [*self.graph.models, *(other.name for other in self.graph.sources.values() if other.declared)]
        others = [other for other in declared if not reader or other != reader.name]
        raise ModelError(
            f"'{source.relation.name}' is not a model or a source, and there is no table {source.relation}",
            hint=did_you_mean(source.relation.name, others) or "Declare it, or create the table.",
            position=reader.locate(source.relation.name) if reader else None,
        )

    def _files(self, source: Source) -> Input:
        warehouse, folder = self.warehouse, self.graph.folder
        noting = (self.store, self.prepare_to_write if self.writes else None, self.policy.full_refresh)
        if warehouse.files is not None:
            if source.call:
                return CallInput(warehouse, warehouse, source, folder)
            return FileInput(warehouse, warehouse, source, folder, *noting)
        if source.call or warehouse.how_to_load:
            declare = 'Then declare the source with table: "schema.name".'
            raise ModelError(
                f"{source.name} is made of local files, which {self.dialect.name} cannot read",
                hint=f"{warehouse.how_to_load} {declare}" if warehouse.how_to_load else "Declare them as a source.",
                position=source.declared.name.position() if source.declared else None,
            )
        self._local_engine = self._local_engine or local_engine(warehouse.settings.timezone)
        loaded = LoadedInput(warehouse, self._local_engine, source, folder, *noting)
        if any(model.name in self._locked and source.name in model.reads for model in self.graph.models.values()):
            loaded.load_if_missing()
        return loaded

    def _model_input(self, name: str) -> Input:
        model = self.graph.models[name]
        receipt, table = self.receipts.get(name), self.tables.get(model.relation)
        if table is None:
            raise ModelError(f"it reads {name}, which has not been built", hint=f"Select it too: --select +{name}")
        if receipt is None or model.handed or self.facts(model).target_change:
            return TableInput(self.warehouse, model.relation, table)
        keys, version = partial(self._stored_keys, model, receipt), partial(self._version_now, model, receipt)
        return ModelInput(self.warehouse, model.relation, receipt, keys, partial(self.ledger, model), version)

    def _stored_keys(self, model: Model, receipt: Receipt) -> list[Term]:
        """The keys of the table as it stands, if they are still known and name its partitions exactly."""
        if "partition_by" in changed_aspects(model, receipt) or not all(key.is_exact for key in receipt.key_types):
            return []
        pairs = zip(model.keys, receipt.key_types, strict=True)
        return terms_of([PartitionKey(key, key_type, receipt.columns) for key, key_type in pairs], self.dialect)

    def _version_now(self, model: Model, receipt: Receipt) -> str | None:
        now = receipt if model.name in self._locked else self.store.receipt(model.relation, again=True)
        return now.version if now and not now.intent else None
