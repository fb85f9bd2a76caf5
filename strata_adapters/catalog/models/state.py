"""A model's receipt is a note on its snapshot, and its ledger is that snapshot's attachment.

A view has no snapshots, so its receipt is among the notes in the Index.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

import sqlalchemy as sa
from sqlalchemy.exc import IntegrityError

from strata_adapters.catalog.index.schema import file_notes
from strata_adapters.catalog.models.publishing import Publisher
from strata_adapters.catalog.objects import stored
from strata_adapters.catalog.objects.names import name_key
from strata_adapters.catalog.objects.vocabulary import coordinate
from strata_adapters.catalog.writes.writing import Request, Rows
from strata_adapters.receipts import FileNote, Ledger, Receipt
from strata_adapters.state import formats
from strata_adapters.state.formats import FORMAT_VERSION, Document
from strata_adapters.state.interface import Publication, State
from strata_adapters.store import StoredTable
from strata_adapters.tables import Relation
from strata_adapters.warehouse import Warehouse


def identity(table: StoredTable, version: str | None = None) -> str:
    """It changes with the rows, so any write that leaves no receipt shows as someone else's."""
    return f"{table.uuid}:{version or stored.rows_version(table)}"


class LakeState(State):
    is_on_tables = True

    def __init__(self, warehouse: Warehouse, publisher: Publisher) -> None:
        super().__init__(warehouse)
        self._publisher = publisher
        self._scope = publisher.door.scope
        self._prepared = False

    def prepare(self, schema: str | None = None) -> None:
        """Any other schema is made with its first table."""
        if not self._prepared:
            self._warehouse.create_schemas()
            self._prepared = True

    def receipt(self, model: Relation, *, again: bool = False) -> Receipt | None:
        found = self._publisher.binder.find(model)
        if found and found.entry.kind == "view":
            return formats.read((self._note(self._of_view(model)) or {}).get("receipt"), formats.decode_receipt, model)
        snapshot = found and found.table and stored.last_noting(found.table, stored.RECEIPT)
        return formats.read(snapshot.notes[stored.RECEIPT] if snapshot else None, formats.decode_receipt, model)

    def ledger(self, model: Relation, version: str) -> Ledger | None:
        table = self._publisher.binder.table(model)
        snapshot = table and stored.last_noting(table, stored.RECEIPT)
        body = table.attachment(snapshot) if table and snapshot else None
        return formats.read((body or b"").decode(errors="replace"), partial(formats.decode_ledger, version), model)

    def write(self, model: Relation, receipt: Receipt, ledger: Ledger | None = None) -> None:
        if receipt.is_view:
            self._write_note(self._of_view(model), {"receipt": formats.written(formats.encode_receipt(receipt))})
        else:
            self._publisher.commit(model, _noted(receipt, ledger), Request("verify"))

    def forget(self, model: Relation) -> None:
        with self._scope.writing():
            self._scope.delete(file_notes, file_notes.c.source == self._of_view(model))

    def publish(self, publication: Publication) -> Receipt:
        """Rows, receipt and ledger are one snapshot."""
        staged, receipt = publication.rows, publication.receipt
        self._warehouse.confirm_lock()
        marks = self.state_tables(staged.target, publication.before).write(publication.state_rows)
        receipt = replace(receipt, state_tables={**receipt.state_tables, **marks})
        self._publisher.replace(staged, publication.where, replace(_noted(receipt, publication.ledger), checked=True))
        table = self._publisher.binder.table(staged.target)
        return replace(receipt, identity=identity(table) if table else None)

    def file_notes(self, source: str) -> dict[str, FileNote]:
        note = self._note(source)
        return formats.decode_file_notes(note) if note else {}

    def write_file_notes(self, source: str, notes: Mapping[str, FileNote]) -> None:
        self._write_note(source, formats.encode_file_notes(notes))

    def _note(self, subject: str) -> Document | None:
        rows = self._scope.rows(file_notes, sa.select(file_notes.c.notes).where(file_notes.c.source == subject))
        return rows[0].notes if rows and rows[0].notes["format"] <= FORMAT_VERSION else None

    def _write_note(self, subject: str, document: Document) -> None:
        with suppress(IntegrityError), self._scope.writing():  # another run's notes will do as well
            self._scope.delete(file_notes, file_notes.c.source == subject)
            self._scope.insert(file_notes, {"source": subject, "notes": {"format": FORMAT_VERSION} | document})

    def _of_view(self, view: Relation) -> str:
        return f"view {name_key(coordinate(self._publisher.binder.path(view)))}"


def _noted(receipt: Receipt, ledger: Ledger | None) -> Rows:
    def notes(table: StoredTable, version: str) -> dict[str, str]:
        own = replace(receipt, identity=identity(table, version))
        return {stored.RECEIPT: formats.written(formats.encode_receipt(own))}

    attachment = formats.written(formats.encode_ledger(ledger, receipt.version)).encode() if ledger else None
    return Rows(notes=notes, attachment=attachment)
