"""A lake as a `Warehouse`: the engine works out rows, and the door reads and writes them."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import NoReturn, TypeVar

from strata_adapters.catalog.access.labelling import delivery_from
from strata_adapters.catalog.index.leases import leased
from strata_adapters.catalog.lake import Lake
from strata_adapters.catalog.models import publishing
from strata_adapters.catalog.models.binding import Binder, Found
from strata_adapters.catalog.models.state import LakeReceipts, identity
from strata_adapters.catalog.objects import stored
from strata_adapters.catalog.objects.names import name_key
from strata_adapters.catalog.objects.vocabulary import Entry, Refusal, Taken, coordinate
from strata_adapters.catalog.writes import creating, lineage
from strata_adapters.catalog.writes.writing import SCRATCH, Request, Rows, scratch_name
from strata_adapters.dialect import Dialect
from strata_adapters.errors import ProjectError, StrataError, WarehouseError
from strata_adapters.files import FileReader
from strata_adapters.partitioning import PartitionKey
from strata_adapters.receipts import digest
from strata_adapters.state.receipt_table import ReceiptStore
from strata_adapters.store import StoredTable
from strata_adapters.tables import Column, Relation, TableInfo
from strata_adapters.warehouse import About, Row, Staged, TableFiles, Warehouse

T = TypeVar("T")

_COMMENTS = r"(?:\s|--[^\n]*|/\*.*?\*/)*+"
_CHANGES = re.compile(rf"{_COMMENTS}(?:INSERT|UPDATE|DELETE|MERGE|TRUNCATE|CREATE|ALTER|DROP|BEGIN)\b", re.I | re.S)
_ON_SCRATCH = re.compile(rf'(?:INSERT INTO|CREATE TABLE|DROP TABLE IF EXISTS) "{SCRATCH}_')


@dataclass
class _Publish:
    """What one `staging` will commit when it ends."""

    target: Relation
    scratch: ExitStack = field(default_factory=ExitStack)
    rows: Rows | None = None
    about: About | None = None
    #: Stands in for `about`, where the rows are no model's.
    reads: list[Entry] = field(default_factory=list)


class _Thread(threading.local):
    publish: _Publish | None = None


class LakeWarehouse(Warehouse):
    schemes = ()

    def __init__(self, lake: Lake) -> None:
        self.lake = lake
        self.dialect = lake.store.dialect
        super().__init__(lake.store.settings)
        self.catalog, self.schema = lake.address.home
        self._thread = _Thread()
        self._opening = threading.Lock()
        self._opened: Binder | None = None

    def execute(self, sql: str) -> list[Row]:
        if sql == "COMMIT" and (publish := self._thread.publish) and publish.rows:
            self._commit(publish.target, publish.rows, self._request(publish))
        elif _CHANGES.match(sql) and not _ON_SCRATCH.match(sql):
            self._change(sql)
        else:
            return self._reading(sql, self._engine.execute)
        return []

    def describe(self, select: str) -> tuple[Column, ...]:
        return self._reading(select, self._engine.describe)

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
        self._opened = None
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

    def receipt_store(self) -> ReceiptStore:
        """A command starts here, and from here on sees one version of each table."""
        self._binder.pin()
        return LakeReceipts(self)

    def stored_table(self, relation: Relation) -> StoredTable | None:
        found = self._binder.find(relation)
        return found.table if found else None

    def table_files(self, relation: Relation) -> TableFiles | None:
        table = self.stored_table(relation)
        return _StoredFiles(table, self.dialect) if table else None

    def view_definitions(self, relations: Collection[Relation] | None = None) -> dict[Relation, str | None]:
        """Only of those asked for: lineage finds a lake's views in its Index."""
        door = self.lake.door
        door.sign_in()
        entries = {relation: door.directory.at(relation.parts) for relation in relations or ()}
        return {at: entry.sql for at, entry in entries.items() if entry and entry.sql and door.may("read", entry)}

    def count_rows(self, relations: Sequence[Relation]) -> dict[Relation, int]:
        return {relation: table.count() for relation in relations if (table := self.stored_table(relation))}

    def unstable_functions(self, known: Collection[str], unknown: Collection[str]) -> set[str]:
        return self._engine.unstable_functions(known, unknown)

    # Writing

    def cancel(self) -> None:
        self._engine.cancel()

    def lock(self, targets: Sequence[Relation]) -> AbstractContextManager[None]:
        return leased(self.lake.door.scope, [name_key(coordinate(self._binder.path(each))) for each in targets])

    def confirm_lock(self) -> None:
        """Each commit is a compare-and-swap against the version that the run read, so a lost lock does no harm."""

    def create_schemas(self) -> None:
        with self._asking("create", coordinate(self.lake.address.home)):
            creating.ensure_schema(self.lake.door, self.lake.address.home)

    def transaction(self) -> NoReturn:
        raise WarehouseError("a lake has no transactions", hint="Each statement is one atomic commit to one table.")

    def annotate(self, relation: Relation, about: About) -> None:
        door, found = self.lake.door, self._binder.find(relation)
        if found and found.table and stored.last_noting(found.table, stored.RECEIPT):
            with self._asking("update", found.entry.coordinate):
                entry = publishing.relabel(door, found.entry, publishing.model_request(door, self._binder, about))
            self._binder.note(relation, Found(entry, found.table))

    @contextmanager
    def staging(self, target: Relation) -> Iterator[Relation]:
        stage, publish = Relation(scratch_name()), _Publish(target)
        outer, self._thread.publish = self._thread.publish, publish
        try:
            with publish.scratch:
                yield stage
                if publish.rows:
                    self.execute("COMMIT")
        finally:
            self._thread.publish = outer
            with suppress(StrataError):
                self.drop_table(stage)

    def create_table(self, relation: Relation, select: str, keys: Sequence[PartitionKey] = ()) -> None:
        if _is_scratch(relation):
            self.execute(f"CREATE TABLE {self.dialect.relation(relation)} AS\n{select}")
            return
        with self.staging(relation) as stage:
            self.create_table(stage, select)
            columns = self.describe(f"SELECT * FROM {self.dialect.relation(stage)}")
            self.replace_table(Staged(stage, relation, columns, tuple(keys)))

    def replace_table(self, staged: Staged) -> None:
        self._pending(staged).rows = publishing.whole(self.lake.door, staged)

    def replace_rows(self, staged: Staged, where: str) -> None:
        publish, table = self._pending(staged), self.stored_table(staged.target)
        assert table is not None
        publish.rows = publishing.partial(self.lake.door, staged, where, table, publish.scratch)

    def attach(
        self, model: Relation, notes: Callable[[StoredTable, str], Mapping[str, str]], attachment: bytes | None
    ) -> None:
        """Put a receipt on the snapshot that is being staged, or else on one of its own."""
        publish = self._thread.publish
        if publish and publish.target == model and publish.rows:
            publish.rows = replace(publish.rows, notes=notes, attachment=attachment, checked=True)
        else:
            self._commit(model, Rows(notes=notes, attachment=attachment), Request("verify"))

    @property
    def _engine(self) -> Warehouse:
        return self.lake.store.engine

    @property
    def _binder(self) -> Binder:
        with self._opening:
            self._opened = self._opened or Binder(self.lake.door)
            return self._opened

    def _pending(self, staged: Staged) -> _Publish:
        publish = self._thread.publish
        assert publish is not None and publish.target == staged.target, "rows are published inside `staging`"
        publish.about = staged.about
        return publish

    def _request(self, publish: _Publish) -> Request:
        door = self.lake.door
        if publish.about:
            record = lineage.of_model(self._binder.entry, publish.about, publish.rows.columns if publish.rows else ())
            return replace(publishing.model_request(door, self._binder, publish.about), lineage=record)
        delivery = delivery_from(door.directory, publish.reads, replaces=True)
        return Request("materialize", delivery=delivery, lineage=lineage.of_reads(publish.reads, replaces=True))

    def _commit(self, target: Relation, rows: Rows, request: Request) -> None:
        binder, path = self._binder, self._binder.path(target)
        with self._asking(request.action, coordinate(path)):
            binder.note(target, publishing.publish(self.lake.door, path, binder.find(target), rows, request))

    def _change(self, sql: str) -> None:
        from strata_adapters.catalog.models.statements import Statements

        with self._asking("statement", None):
            Statements(self.lake.door, self._binder).run(sql)

    @contextmanager
    def _asking(self, action: str, subject: str | None) -> Iterator[None]:
        """A refusal stops one model, and leaves the others to go on."""
        if self.settings.read_only:
            raise WarehouseError("this connection to the lake is read-only")
        try:
            with self.lake.door.request(action, subject, writes=True):
                yield
        except (Refusal, Taken) as error:
            raise WarehouseError(error.message, hint=error.hint) from None

    def _reading(self, sql: str, run: Callable[[str], T]) -> T:
        """Strata's own SQL names tables as the engine does. Only a person's needs the parser."""
        self._bind(sql)
        try:
            return run(sql)
        except WarehouseError as error:
            if "does not exist" not in error.message:
                raise
            from strata_adapters.catalog.models.statements import with_lake_names

            try:
                resolved = with_lake_names(sql, self._binder, self.lake.door)
            except ProjectError:
                raise error from None
        self._bind(resolved)
        return run(resolved)

    def _bind(self, sql: str) -> None:
        self.lake.door.sign_in()
        named = self._binder.bind(sql)
        if self._thread.publish:
            self._thread.publish.reads += named


class _StoredFiles(TableFiles):
    def __init__(self, table: StoredTable, dialect: Dialect) -> None:
        self._table = table
        self._dialect = dialect

    def versions(self) -> Mapping[str, str]:
        return self._table.files()

    def select(self, files: Collection[str] | None, file_column: str | None = None) -> str:
        return stored.scan_visible(self._table, self._dialect, files, file_column).sql


def _is_scratch(relation: Relation) -> bool:
    return relation.schema is None and relation.name.startswith(SCRATCH)
