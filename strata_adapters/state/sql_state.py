"""The state of a SQL warehouse: receipts in one table, and a publish made of statements.

Writing only ever appends, so that models that publish at once cannot conflict. A document is cut into chunks that fit
the narrowest text type in use, and the highest revision is the current one.
"""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from strata_adapters.receipts import FileNote, Ledger, Receipt
from strata_adapters.state import formats
from strata_adapters.state.formats import Document
from strata_adapters.state.interface import KeepsState, Publication, State
from strata_adapters.state.seals import resealed
from strata_adapters.tables import DataType, Kind, Relation, TableInfo
from strata_adapters.warehouse import Warehouse

_RECEIPT, _LEDGER, _FILES = "receipt", "ledger", "files"
_CHUNK = 60_000
_COLUMNS = {
    "subject": Kind.STRING,
    "section": Kind.STRING,
    "revision": Kind.INTEGER,
    "chunk": Kind.INTEGER,
    "body": Kind.STRING,
}


def open_state(warehouse: Warehouse) -> State:
    return warehouse.open_state() if isinstance(warehouse, KeepsState) else SqlState(warehouse)


class SqlState(State):
    def __init__(self, warehouse: Warehouse) -> None:
        super().__init__(warehouse)
        self._dialect = warehouse.dialect
        self._relation = warehouse.state_relation("receipts")
        self._table = self._dialect.relation(self._relation)
        self._names = {name: self._dialect.quote(self._dialect.fold(name)) for name in _COLUMNS}
        self._exists = False
        self._receipts: dict[str, str] = {}
        self._superseded = False
        self._preparing = threading.Lock()
        self._prepared: set[str | None] = set()

    def open(self, relations: Collection[Relation]) -> dict[Relation, TableInfo]:
        tables = super().open([self._relation, *relations])
        self._exists = tables.pop(self._relation, None) is not None
        self._receipts = self._read(_RECEIPT)
        return tables

    def resume(self, revisions: Mapping[str, int]) -> None:
        super().resume(revisions)
        self._exists = True

    def prepare(self, schema: str | None = None) -> None:
        with self._preparing:
            if not self._prepared:
                self._warehouse.create_schemas()
                self._prepared = {None, self._warehouse.schema}
            if schema and schema not in self._prepared:
                self._warehouse.execute(f"CREATE SCHEMA IF NOT EXISTS {self._dialect.quote(schema)}")
                self._prepared.add(schema)
            if not self._exists:
                types = {name: self._dialect.type_sql(DataType(kind)) for name, kind in _COLUMNS.items()}
                columns = ", ".join(f"{self._names[name]} {data_type}" for name, data_type in types.items())
                self._warehouse.execute(f"CREATE TABLE IF NOT EXISTS {self._table} ({columns})")
                self._exists = True

    def receipt(self, model: Relation, *, again: bool = False) -> Receipt | None:
        subject = subject_of(model)
        text = (self._read(_RECEIPT, subject) if again else self._receipts).get(subject)
        return formats.read(text, formats.decode_receipt, subject)

    def ledger(self, model: Relation, version: str) -> Ledger | None:
        subject = subject_of(model)
        return formats.read(self._read(_LEDGER, subject).get(subject), partial(formats.decode_ledger, version), subject)

    def write(self, model: Relation, receipt: Receipt, ledger: Ledger | None = None) -> None:
        sections = {_RECEIPT: formats.encode_receipt(receipt)}
        if ledger is not None:
            sections[_LEDGER] = formats.encode_ledger(ledger, receipt.version)
        self._append(subject_of(model), sections)

    def publish(self, publication: Publication) -> Receipt:
        """Where rows and receipt cannot be one commit, an intent comes first, and one left open leads to a rebuild."""
        warehouse, rows, where = self._warehouse, publication.rows, publication.where
        tables, receipt = self.state_tables(rows.target, publication.before), publication.receipt
        warehouse.confirm_lock()
        receipt = replace(receipt, state_tables={**receipt.state_tables, **tables.write(publication.state_rows)})
        needs_transaction = where is not None and warehouse.transactional_dml and not warehouse.transactional_ddl
        needs_intent = not warehouse.transactional_ddl and not needs_transaction
        if needs_intent:
            self.write(rows.target, _intent(publication.before, receipt))
        with warehouse.transaction() if needs_transaction else nullcontext():
            if where is None:
                receipt = replace(receipt, identity=warehouse.replace_table(rows))
                seal = warehouse.seals([rows.target]).get(rows.target)
                receipt = replace(receipt, seal=None if seal is None else str(seal))
            else:
                write = partial(warehouse.replace_rows, rows, where)
                receipt = replace(receipt, seal=resealed(warehouse, rows.target, receipt.seal, where, write))
            receipt = self._with_marker(rows.target, receipt) if needs_intent else receipt
            self.write(rows.target, receipt, publication.ledger)
        if needs_transaction and (marked := self._with_marker(rows.target, receipt)).marker:
            self.write(rows.target, receipt := marked)
        tables.drop_outdated(receipt.state_tables)
        return receipt

    def file_notes(self, source: str) -> dict[str, FileNote]:
        return formats.read(self._read(_FILES, source).get(source), formats.decode_file_notes, source) or {}

    def write_file_notes(self, source: str, notes: Mapping[str, FileNote]) -> None:
        self._append(source, {_FILES: formats.encode_file_notes(notes)})

    def prune(self) -> None:
        if self._superseded:
            subject, section, revision = (self._names[name] for name in ("subject", "section", "revision"))
            own = self._dialect.quote(self._relation.name)
            self._warehouse.delete_rows(
                self._relation,
                f"EXISTS (SELECT 1 FROM {self._table} AS later"
                f" WHERE later.{subject} = {own}.{subject} AND later.{section} = {own}.{section}"
                f" AND later.{revision} > {own}.{revision})",
            )
            self._superseded = False

    def _with_marker(self, model: Relation, receipt: Receipt) -> Receipt:
        """While the warehouse's marker stays as it is just after the publish, the table need not be read for edits."""
        table = self._warehouse.tables([model]).get(model)
        return replace(receipt, marker=table.marker if table else None)

    def _append(self, subject: str, sections: Mapping[str, Document]) -> None:
        self._superseded |= subject in self.revisions
        self.revisions[subject] = self.revisions.get(subject, 0) + 1
        literal = self._dialect.literal
        rows = []
        for section, document in sections.items():
            body = formats.written(document)
            prefix = f"{literal(subject)}, {literal(section)}, {self.revisions[subject]}"
            rows += [
                f"({prefix}, {number}, {literal(body[start : start + _CHUNK])})"
                for number, start in enumerate(range(0, len(body), _CHUNK))
            ]
        names = ", ".join(self._names.values())
        self._warehouse.execute(f"INSERT INTO {self._table} ({names}) VALUES {', '.join(rows)}")

    def _read(self, section: str, subject: str | None = None) -> dict[str, str]:
        if not self._exists:
            return {}
        where = f"{self._names['section']} = {self._dialect.literal(section)}"
        if subject is not None:
            where += f" AND {self._names['subject']} = {self._dialect.literal(subject)}"
        chunks: dict[tuple[str, int], dict[int, str]] = defaultdict(dict)
        select = f"SELECT {', '.join(self._names.values())} FROM {self._table} WHERE {where}"
        for name, _, revision, number, body in self._warehouse.execute(select):
            chunks[name, int(revision)][int(number)] = body
            self.revisions[name] = max(self.revisions.get(name, 0), int(revision))
        return {name: "".join(parts[at] for at in sorted(parts)) for (name, _), parts in sorted(chunks.items())}


def _intent(before: Receipt | None, after: Receipt) -> Receipt:
    old = replace(before or Receipt(after.definition, after.built_at, after.checked_at), project=after.project)
    content = after.content if after.state_tables != old.state_tables else None
    return replace(old, intent=True, intended_content=content, intended_tables=after.state_tables)


def subject_of(model: Relation) -> str:
    return str(model).lower()
