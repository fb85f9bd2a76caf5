"""Opens each source and model that a command reads, once."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cached_property, partial

from strata_adapters.changes.file_inputs import CallInput, FileInput, ListedInput
from strata_adapters.changes.file_listing import Listing, local_listing
from strata_adapters.changes.fingerprints import Probe
from strata_adapters.changes.inputs import FiledTableInput, Input, ModelInput, TableInput, ViewInput, shape_of
from strata_adapters.changes.inventory import Inventory
from strata_adapters.changes.loaded_inputs import LoadedInput, mirror_of
from strata_adapters.changes.objects.source import ObjectSources
from strata_adapters.errors import ModelError, did_you_mean
from strata_adapters.files import is_on_s3
from strata_adapters.partitioning import PartitionKey
from strata_adapters.planning.judgement import changed_aspects
from strata_adapters.project.graph import Graph, Model, Source
from strata_adapters.project.plugins import local_engine
from strata_adapters.receipts import Receipt, digest
from strata_adapters.state.interface import State
from strata_adapters.tables import Relation, TableInfo
from strata_adapters.warehouse import Warehouse


def tables_written(warehouse: Warehouse, graph: Graph, selected: Sequence[str]) -> list[Relation]:
    """What a run must lock: its models, and the tables into which it loads their files."""
    models = [graph.models[name] for name in selected]
    read = {name for model in models for name in (*model.reads, *model.check_reads)}
    files = [source for source in graph.sources.values() if source.name in read and source.patterns]
    loaded = files if files and warehouse.files is None else []
    own = [at for model in models for at in (model.relation, model.moves_to) if at]
    return [*own, *(mirror_of(warehouse, source) for source in loaded)]


class InputSet:
    """`locked` names the models whose locks the command holds; None if it does not write."""

    def __init__(
        self,
        warehouse: Warehouse,
        state: State,
        graph: Graph,
        inventory: Inventory,
        locked: Collection[str] | None,
        *,
        distrusts_files: bool,
    ) -> None:
        self._warehouse = warehouse
        self._state = state
        self._graph = graph
        self._inventory = inventory
        self._writes, self._locked = locked is not None, frozenset(locked or ())
        self._distrusts_files = distrusts_files
        self._inputs: dict[str, Input] = {}
        self._opening = threading.RLock()
        self._local_engine: Warehouse | None = None
        self._objects = ObjectSources(graph.folder)
        #: Asked first. An environment answers with what it reads from production.
        self.elsewhere: Callable[[str, Model | None], Input | None] = lambda name, reader: None
        #: Set in an environment, which need not open the files that production has.
        self.production_state: State | None = None

    def get(self, name: str, reader: Model | None = None) -> Input:
        """In a run, ask for a model only once it is done."""
        with self._opening:
            if name not in self._inputs:
                self._inputs[name] = self.elsewhere(name, reader) or (
                    self._model_input(name) if name in self._graph.models else self._source(name, reader)
                )
            return self._inputs[name]

    def of(self, model: Model) -> dict[str, Input]:
        return {name: self.get(name, model) for name in model.reads}

    def of_checks(self, model: Model) -> dict[str, Input]:
        return {name: self.get(name, model) for name in model.check_reads}

    def state_for_checks(self, model: Model, before: str | None) -> str:
        """Two digests of the other tables that the model's checks read: of their content, and of their versions."""
        inputs = self.of_checks(model)
        versions = {name: rows.version for name, rows in inputs.items()}
        if before and all(versions.values()) and before.endswith(digest(versions)):
            return before
        content = digest({name: self._content(rows) for name, rows in inputs.items()})
        return f"{content} {digest({name: rows.version for name, rows in inputs.items()})}"

    def assume(self, name: str, stand_in: Input) -> None:
        self._inputs[name] = stand_in

    def forget(self, name: str) -> None:
        with self._opening:
            self._inputs.pop(name, None)

    def close(self) -> None:
        if self._local_engine is not None:
            self._local_engine.close()
        paths = [path for source in self._graph.sources.values() for path in source.patterns]
        self._objects.close(paths if self._writes and self._graph.is_whole else None)

    def _content(self, rows: Input) -> object:
        """A file that was only copied or touched has a new version, so files are read. Elsewhere a version will do."""
        if rows.version and not isinstance(rows, ListedInput):
            return rows.version
        scanned = rows.scan(Probe(rows.columns, (), self._warehouse.hash_version), list(rows.segments()))
        return sorted(list(segment.fingerprints.values()) for segment in scanned.values())

    def _source(self, name: str, reader: Model | None) -> Input:
        source = self._graph.sources[name]
        if source.relation is None:
            return self._files(source)
        self._refuse_left_behind(source, reader)
        if self._writes and source.tables_below:
            # A model under the view may have been built since, or have got other columns.
            self._inventory.note_table(source.relation, self._warehouse.tables([source.relation]).get(source.relation))
        if info := self._inventory.table(source.relation):
            if files := self._warehouse.table_files(source.relation):
                return FiledTableInput(self._warehouse, source.relation, info, files)
            rows, key = TableInput(self._warehouse, source.relation, info), self._table_key
            rows.holds_still = (
                self._warehouse.holds_still(source.relation) and key(source.relation) not in self._written
            )
            return rows
        if source.declared and source.declared.table:
            hint = "Check the name, and that this is the warehouse you meant."
            problem = f"source {name}: there is no table {source.relation} in the warehouse"
            raise ModelError(problem, hint=hint, position=source.declared.table.position())
        declared = [*self._graph.models, *(other.name for other in self._graph.sources.values() if other.declared)]
        others = [other for other in declared if not reader or other != reader.name]
        raise ModelError(
            f"'{source.relation.name}' is not a model or a source, and there is no table {source.relation}",
            hint=did_you_mean(source.relation.name, others) or "Declare it, or create the table.",
            position=reader.locate(source.relation.name) if reader else None,
        )

    def _table_key(self, relation: Relation) -> str:
        return self._warehouse.dialect.table_key(self._warehouse.identify(relation))

    @cached_property
    def _written(self) -> set[str]:
        return {self._table_key(model.relation) for model in self._graph.models.values()}

    def _files(self, source: Source) -> Input:
        warehouse = self._warehouse
        noting = (self._state, self._writes, self._distrusts_files, self.production_state)
        if warehouse.files is not None:
            if source.call:
                return CallInput(warehouse, warehouse, source, self._listing(source))
            return FileInput(warehouse, warehouse, source, self._listing(source), *noting)
        if source.call or warehouse.how_to_load:
            declare = 'Then declare the source with table: "schema.name".'
            raise ModelError(
                f"{source.name} is made of local files, which {self._warehouse.dialect.name} cannot read",
                hint=f"{warehouse.how_to_load} {declare}" if warehouse.how_to_load else "Declare them as a source.",
                position=source.declared.name.position() if source.declared else None,
            )
        self._local_engine = self._local_engine or local_engine(warehouse.settings.timezone)
        loaded = LoadedInput(warehouse, self._local_engine, source, self._listing(source), *noting)
        if any(model.name in self._locked and source.name in model.reads for model in self._graph.models.values()):
            loaded.load_if_missing()
        return loaded

    def _listing(self, source: Source) -> Listing:
        return self._objects.list(source) if is_on_s3(source.patterns[0]) else local_listing(source, self._graph.folder)

    def _model_input(self, name: str) -> Input:
        model = self._graph.models[name]
        facts = self._inventory.of(model)
        receipt, table = facts.receipt, facts.table
        if table is None:
            raise ModelError(f"it reads {name}, which has not been built", hint=f"Select it too: --select +{name}")
        if model.is_view and table.is_view:
            return self._view_input(model, facts.intact, table)
        if receipt is None or table.is_view or facts.target_change or (model.handed and not receipt.content):
            return TableInput(self._warehouse, model.relation, table)
        keys, version = partial(self._stored_keys, model, receipt), partial(self._version_now, model, receipt)
        return ModelInput(
            self._warehouse, model.relation, receipt, keys, partial(self._inventory.ledger, model), version
        )

    def _view_input(self, model: Model, receipt: Receipt | None, table: TableInfo) -> Input:
        """One that is not as the project has it, or that is not steady, is scanned like anyone's view."""
        below = self.of(model) if receipt and not changed_aspects(model, receipt) else None
        if not receipt or below is None or receipt.inputs != {name: shape_of(rows) for name, rows in below.items()}:
            columns = self._warehouse.describe(f"SELECT * FROM {self._warehouse.dialect.relation(model.relation)}")
            return TableInput(self._warehouse, model.relation, replace(table, columns=columns))
        if receipt.volatile or receipt.uses != model.uses:
            return TableInput(self._warehouse, model.relation, table)
        rows = ViewInput(self._warehouse, model.relation, receipt, list(below.values()))
        rows.holds_still = all(
            each.holds_still or (isinstance(each, ModelInput) and each.is_own and name in self._locked)
            for name, each in below.items()
        )
        return rows

    def _stored_keys(self, model: Model, receipt: Receipt) -> list[PartitionKey]:
        """The keys of the table as it stands, if they are still known and name its partitions exactly."""
        if "partition_by" in changed_aspects(model, receipt) or not all(key.is_exact for key in receipt.key_types):
            return []
        pairs = zip(model.partition_by, receipt.key_types, strict=True)
        return [PartitionKey(key, key_type, receipt.columns) for key, key_type in pairs]

    def _version_now(self, model: Model, receipt: Receipt) -> str | None:
        now = receipt if model.name in self._locked else self._state.receipt(model.relation, again=True)
        return now.version if now and not now.intent else None

    def _refuse_left_behind(self, source: Source, reader: Model | None) -> None:
        """The table of a model that was renamed or removed would pass for a source that never changes."""
        for relation in filter(None, (source.relation, *source.tables_below)) if self._graph.is_whole else ():
            receipt, table = self._inventory.at(relation).receipt, self._inventory.table(relation)
            if not (
                receipt and table and receipt.project == self._graph.project and receipt.identity == table.identity
            ):
                continue
            named = [model.relation for model in self._graph.models.values()]
            named += [each.relation for each in self._graph.sources.values() if each.relation and each.declared]
            if self._table_key(relation) not in map(self._table_key, named):
                through = "" if relation == source.relation else f" through the view {source.relation}"
                raise ModelError(
                    f"it reads {relation}{through}, which this project built and no longer declares as a model",
                    hint="Read the model by its new name. To go on reading the old table as it stands, declare it: "
                    f'source {relation.name} {{ table: "{relation}" }}',
                    position=reader.locate(source.relation.name) if reader and source.relation else None,
                )
