"""The state of a SQL warehouse: receipts in one table, and a publish made of statements.

Writing only ever appends, so that models that publish at once cannot conflict. A document is cut into chunks that fit
the narrowest text type in use. Its first chunk is written last, and the highest revision that has one is current.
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

_RECEIPT, _LEDGER, _FILES, _NEWEST = "receipt", "ledger", "files", "newest"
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
    def __init__(self, warehouse: Warehouse, receipts: Relation | None = None) -> None:
        """`receipts` names another table than the warehouse's own, such as that of another dbt target."""
        super().__init__(warehouse)
        self._dialect = warehouse.dialect
        self._relation = receipts or warehouse.state_relation("receipts")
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
                self._warehouse.create_schema(schema)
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
        self._write_last(model, receipt, self._write_ahead(model, receipt, ledger))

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
        begun = self._write_ahead(rows.target, receipt, publication.ledger)
        with warehouse.transaction() if needs_transaction else nullcontext():
            if where is None:
                receipt = replace(receipt, identity=warehouse.replace_table(rows))
                seal = warehouse.seals([rows.target]).get(rows.target)
                receipt = replace(receipt, seal=None if seal is None else str(seal))
            else:
                write = partial(warehouse.replace_rows, rows, where)
                receipt = replace(receipt, seal=resealed(warehouse, rows.target, receipt.seal, where, write))
            receipt = self._with_marker(rows.target, receipt) if needs_intent else receipt
            self._write_last(rows.target, receipt, begun)
        if needs_transaction and (marked := self._with_marker(rows.target, receipt)).marker:
            self.write(rows.target, receipt := marked)
        tables.drop_outdated(receipt.state_tables)
        return receipt

    def forget(self, model: Relation) -> None:
        self._warehouse.delete_rows(
            self._relation, f"{self._names['subject']} = {self._dialect.literal(subject_of(model))}"
        )
        self._receipts.pop(subject_of(model), None)

    def schemas_in_use(self) -> list[str]:
        found = super().schemas_in_use() if self._receipts else []
        return [schema for schema in found if any(each.startswith(f"{schema.lower()}.") for each in self._receipts)]

    def file_notes(self, source: str) -> dict[str, FileNote]:
        return formats.read(self._read(_FILES, source).get(source), formats.decode_file_notes, source) or {}

    def write_file_notes(self, source: str, notes: Mapping[str, FileNote]) -> None:
        self._append(source, _FILES, formats.encode_file_notes(notes))

    def newest_notes(self) -> dict[str, FileNote]:
        found = (formats.read(text, formats.decode_file_notes, at) for at, text in self._read(_NEWEST).items())
        return {table: note for notes in found for table, note in (notes or {}).items()}

    def note_newest(self, table: str, note: FileNote) -> None:
        self.prepare()
        self._append(f"newest:{table}", _NEWEST, formats.encode_file_notes({table: note}))

    def prune(self) -> None:
        if self._superseded:
            subject, section, revision, chunk, _ = self._names.values()
            own = self._dialect.quote(self._relation.name)
            self._warehouse.delete_rows(
                self._relation,
                f"EXISTS (SELECT 1 FROM {self._table} AS later"
                f" WHERE later.{subject} = {own}.{subject} AND later.{section} = {own}.{section}"
                f" AND later.{revision} > {own}.{revision} AND later.{chunk} = 0)",
            )
            self._superseded = False

    def _with_marker(self, model: Relation, receipt: Receipt) -> Receipt:
        """While the warehouse's marker stays as it is just after the publish, the table need not be read for edits."""
        table = self._warehouse.tables([model]).get(model)
        return replace(receipt, marker=table.marker if table else None)

    def _write_ahead(self, model: Relation, receipt: Receipt, ledger: Ledger | None) -> list[str]:
        """Start a new revision with as much of the ledger as must come first. Returns the rows that are left."""
        subject = self._next_revision(subject_of(model))
        return self._ahead(subject, _LEDGER, formats.encode_ledger(ledger, receipt.version)) if ledger else []

    def _write_last(self, model: Relation, receipt: Receipt, left: list[str]) -> None:
        self._insert([*self._rows(subject_of(model), _RECEIPT, formats.encode_receipt(receipt)), *left])

    def _append(self, subject: str, section: str, document: Document) -> None:
        self._insert(self._ahead(self._next_revision(subject), section, document))

    def _next_revision(self, subject: str) -> str:
        self._superseded |= subject in self.revisions
        self.revisions[subject] = self.revisions.get(subject, 0) + 1
        return subject

    def _ahead(self, subject: str, section: str, document: Document) -> list[str]:
        """Half a statement is left for what goes with the document."""
        first, *rest = self._rows(subject, section, document)
        most = max(self._warehouse.longest_statement // 2 // max(map(len, [first, *rest])), 1)
        while len(rest) >= most:
            self._insert(rest[:most])
            rest = rest[most:]
        return [first, *rest]

    def _rows(self, subject: str, section: str, document: Document) -> list[str]:
        literal, body = self._dialect.literal, formats.written(document)
        prefix = f"{literal(subject)}, {literal(section)}, {self.revisions[subject]}"
        return [
            f"({prefix}, {number}, {literal(body[start : start + _CHUNK])})"
            for number, start in enumerate(range(0, len(body), _CHUNK))
        ]

    def _insert(self, rows: list[str]) -> None:
        names = ", ".join(self._names.values())
        self._warehouse.execute(f"INSERT INTO {self._table} ({names}) VALUES {', '.join(rows)}")

    def _read(self, section: str, subject: str | None = None) -> dict[str, str]:
        if not self._exists:
            return {}
        names, literal = self._names, self._dialect.literal
        wanted = f"{names['section']} = {literal(section)}"
        where = wanted if subject is None else f"{wanted} AND {names['subject']} = {literal(subject)}"
        if (section, subject) == (_RECEIPT, None):
            # Second chunks show the revisions of writes that were cut off, which must not be used again.
            where += f" OR {names['chunk']} = 1"
        listed = f"{names['subject']}, {names['revision']}, {names['chunk']}"
        select = f"SELECT {listed}, CASE WHEN {wanted} THEN {names['body']} END AS part FROM {self._table}"
        chunks: dict[tuple[str, int], dict[int, str]] = defaultdict(dict)
        for name, revision, number, body in self._warehouse.execute(f"{select} WHERE {where}"):
            self.revisions[name] = max(self.revisions.get(name, 0), int(revision))
            if body is not None:
                chunks[name, int(revision)][int(number)] = body
        whole = ((name, parts) for (name, _), parts in sorted(chunks.items()) if 0 in parts)
        return {name: "".join(parts[at] for at in sorted(parts)) for name, parts in whole}


def _intent(before: Receipt | None, after: Receipt) -> Receipt:
    old = replace(before or Receipt(after.definition, after.built_at, after.checked_at), project=after.project)
    content = after.content if after.state_tables != old.state_tables else None
    return replace(old, intent=True, intended_content=content, intended_tables=after.state_tables)


def subject_of(model: Relation) -> str:
    return str(model).lower()
