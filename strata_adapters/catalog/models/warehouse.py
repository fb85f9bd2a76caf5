"""A lake as models use it: the engine works out rows in scratch tables, and the door reads and writes the lake's."""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import NoReturn, Self

from strata_adapters.catalog.lake import Lake
from strata_adapters.catalog.models.binding import Binder
from strata_adapters.catalog.models.locks import LakeLocks
from strata_adapters.catalog.models.publishing import Publisher
from strata_adapters.catalog.models.state import LakeState, identity
from strata_adapters.catalog.objects import stored
from strata_adapters.catalog.objects.vocabulary import Entry
from strata_adapters.catalog.writes.writing import SCRATCH, scratch_name
from strata_adapters.dialect import Dialect
from strata_adapters.errors import ProjectError, StrataError, WarehouseError
from strata_adapters.files import FileReader
from strata_adapters.lease import Locks
from strata_adapters.partitioning import PartitionKey, Slice
from strata_adapters.receipts import digest
from strata_adapters.state.interface import State
from strata_adapters.store import StoredTable
from strata_adapters.tables import Column, Relation, TableInfo
from strata_adapters.warehouse import About, Row, Staged, StagedView, TableFiles, Warehouse


class LakeWarehouse(Warehouse):
    """`execute` takes only queries, with tables named as `dialect` writes them. `LakeConnection` takes people's SQL."""

    schemes = ()

    def __init__(self, lake: Lake) -> None:
        self.lake = lake
        self.dialect = lake.store.dialect
        super().__init__(lake.store.settings)
        self.catalog, self.schema = lake.address.home
        self._opening = threading.Lock()
        self._publisher: Publisher | None = None

    def execute(self, sql: str) -> list[Row]:
        self._bind(sql)
        return self._engine.execute(sql)

    def describe(self, select: str) -> tuple[Column, ...]:
        self._bind(select)
        return self._engine.describe(select)

    def tables(self, relations: Collection[Relation]) -> dict[Relation, TableInfo]:
        infos = self._engine.tables(scratch) if (scratch := list(filter(_is_scratch, relations))) else {}
        self.lake.door.sign_in()
        for relation in (each for each in relations if not _is_scratch(each)):
            found = self._binder.find(relation)
            if found and found.table:
                columns, own = stored.visible(found.table.columns), identity(found.table)
                infos[relation] = TableInfo(columns, identity=own, marker=digest([own, repr(columns)]))
            elif found and found.entry.kind == "view":
                with suppress(ProjectError, WarehouseError):  # as elsewhere, a broken view is left out
                    columns = self.describe(f"SELECT * FROM {self.dialect.relation(relation)}")
                    infos[relation] = TableInfo(columns, is_view=True, identity=found.entry.id)
        return infos

    def close(self) -> None:
        self._publisher = None
        self.lake.close()

    # Reading

    @property
    def files(self) -> FileReader | None:
        return self._engine.files

    @property
    def hash_version(self) -> str:
        return self._engine.hash_version

    def state_relation(self, name: str) -> Relation:
        """Beside the models, so that the same grants cover it."""
        return self.model_relation(f"_strata_{name}")

    def open_state(self) -> State:
        """A command starts here, and from here on sees one version of each table."""
        if self.production_schema is None:  # an environment goes on with what production's side has seen
            self._binder.pin()
        return LakeState(self, self.publisher)

    def table_files(self, relation: Relation) -> TableFiles | None:
        table = self._binder.table(relation)
        return _StoredFiles(table, self.dialect) if table else None

    def view_definitions(self, relations: Collection[Relation] | None = None) -> dict[Relation, str | None]:
        """Only of those asked for: lineage finds a lake's views in its Index."""
        door = self.lake.door
        door.sign_in()
        entries = {relation: door.directory.at(relation.parts) for relation in relations or ()}
        return {at: entry.sql for at, entry in entries.items() if entry and entry.sql and door.may("read", entry)}

    def count_rows(self, relations: Sequence[Relation]) -> dict[Relation, int]:
        tables = {relation: self._binder.table(relation) for relation in relations if not _is_scratch(relation)}
        counts = self._engine.count_rows(list(filter(_is_scratch, relations)))
        return counts | {relation: table.count() for relation, table in tables.items() if table}

    def unstable_functions(self, known: Collection[str], unknown: Collection[str]) -> set[str]:
        return self._engine.unstable_functions(known, unknown)

    # Writing

    @property
    def publisher(self) -> Publisher:
        with self._opening:
            self._publisher = self._publisher or Publisher(self.lake.door, read_only=self.settings.read_only)
            return self._publisher

    @cached_property
    def locks(self) -> Locks:
        return LakeLocks(self.lake)

    def cancel(self) -> None:
        self._engine.cancel()

    def create_schemas(self) -> None:
        self.create_schema(str(self.schema))

    def create_schema(self, schema: str) -> None:
        self.publisher.ensure_schema(self._path(schema))

    def beside(self, schema: str, state_schema: str) -> Self:
        """An environment's state is among its models, as production's is."""
        _ = self.publisher  # for both to share
        return super().beside(schema, schema)

    def schema_names(self) -> list[str]:
        return [entry.name for entry in self._children(self._path("")[:1])]

    def relations_in(self, schema: str) -> dict[Relation, bool]:
        return {Relation(entry.name, schema): entry.kind == "view" for entry in self._children(self._path(schema))}

    def drop_schema(self, schema: str) -> None:
        self.publisher.drop_schema(self._path(schema))

    def create_view(self, view: Relation, table: Relation, columns: Sequence[Column]) -> None:
        self.publisher.replace_view(view, f"SELECT * FROM {self.dialect.relation(table)}")

    def replace_view(self, staged: StagedView) -> None:
        self.publisher.replace_view(staged.target, staged.select, staged.about)

    def rename_table(self, table: Relation, to: Relation) -> None:
        self.publisher.rename(table, to)

    def comment_on_columns(self, relation: Relation, comments: Mapping[str, str], *, is_view: bool) -> None:
        """The Index has no place for them."""

    def set_reader(self, relation: Relation, role: str, *, may_read: bool, is_view: bool) -> None:
        self.publisher.set_reader(relation, role, may_read)

    def drop_view(self, view: Relation) -> None:
        self.publisher.drop(view)

    def transaction(self) -> NoReturn:
        raise WarehouseError("a lake has no transactions", hint="Each statement is one atomic commit to one table.")

    def annotate(self, relation: Relation, about: About) -> None:
        self.publisher.relabel(relation, about)

    @contextmanager
    def staging(self, target: Relation) -> Iterator[Relation]:
        stage = Relation(scratch_name())
        try:
            yield stage
        finally:
            with suppress(StrataError):
                self.drop_table(stage)

    def create_table(self, relation: Relation, select: str, keys: Sequence[PartitionKey] = ()) -> None:
        reads = self._bind(select)
        if _is_scratch(relation):
            self._engine.execute(f"CREATE TABLE {self.dialect.relation(relation)} AS\n{select}")
            return
        with self._staged(relation, select, keys) as staged:
            self.publisher.replace(staged, None, reads=reads)

    def add_rows(self, relation: Relation, rows: str) -> None:
        reads = self._bind(rows)
        if _is_scratch(relation):
            self._engine.add_rows(relation, rows)
            return
        with self._staged(relation, rows, ()) as staged:
            self.publisher.add(staged, reads)

    def drop_table(self, relation: Relation) -> None:
        if _is_scratch(relation):
            self._engine.drop_table(relation)
        else:
            self.publisher.drop(relation)

    def replace_table(self, staged: Staged) -> None:
        self.publisher.replace(staged, None)

    def replace_rows(self, staged: Staged, where: str) -> None:
        self.publisher.replace(staged, where)

    @property
    def _engine(self) -> Warehouse:
        return self.lake.store.engine

    @property
    def _binder(self) -> Binder:
        return self.publisher.binder

    def _path(self, schema: str) -> tuple[str, str]:
        return str(self.catalog), schema

    def _children(self, path: Sequence[str]) -> list[Entry]:
        door = self.lake.door
        door.sign_in()
        parent = door.entries.by_path(path)
        return list(filter(door.sees, door.entries.children(parent))) if parent else []

    def _bind(self, sql: str) -> list[Entry]:
        self.lake.door.sign_in()
        return self._binder.bind(sql)

    @contextmanager
    def _staged(self, target: Relation, select: str, keys: Sequence[PartitionKey]) -> Iterator[Staged]:
        with self.staging(target) as stage:
            self.create_table(stage, select)
            columns = self._engine.describe(f"SELECT * FROM {self.dialect.relation(stage)}")
            yield Staged(stage, target, columns, tuple(keys))


class _StoredFiles(TableFiles):
    def __init__(self, table: StoredTable, dialect: Dialect) -> None:
        self._table = table
        self._dialect = dialect

    def versions(self) -> Mapping[str, str]:
        return self._table.files()

    def select(self, files: Collection[str] | None, file_column: str | None = None) -> str:
        return stored.scan_visible(self._table, self._dialect, files, file_column).sql

    def holding(self, keys: Sequence[PartitionKey], slices: Collection[Slice]) -> Collection[str]:
        return self._table.files_holding(keys, slices)

    @property
    def cursor(self) -> str | None:
        return str(self._table.current.id) if self._table.current else None

    def as_of(self, cursor: str) -> TableFiles | None:
        earlier = self._table.as_of(int(cursor)) if cursor.lstrip("-").isdecimal() else None
        return _StoredFiles(earlier, self._dialect) if earlier else None


def _is_scratch(relation: Relation) -> bool:
    return relation.schema is None and relation.name.startswith(SCRATCH)
