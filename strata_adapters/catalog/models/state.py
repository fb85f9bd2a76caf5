"""A model's receipt is a note on its snapshot, and its ledger is that snapshot's attachment."""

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
from strata_adapters.catalog.writes.writing import Request, Rows
from strata_adapters.receipts import FileNote, Ledger, Receipt
from strata_adapters.state import formats
from strata_adapters.state.formats import FORMAT_VERSION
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
        table = self._publisher.binder.table(model)
        snapshot = table and stored.last_noting(table, stored.RECEIPT)
        return formats.read(snapshot.notes[stored.RECEIPT] if snapshot else None, formats.decode_receipt, model)

    def ledger(self, model: Relation, version: str) -> Ledger | None:
        table = self._publisher.binder.table(model)
        snapshot = table and stored.last_noting(table, stored.RECEIPT)
        body = table.attachment(snapshot) if table and snapshot else None
        return formats.read((body or b"").decode(errors="replace"), partial(formats.decode_ledger, version), model)

    def write(self, model: Relation, receipt: Receipt, ledger: Ledger | None = None) -> None:
        self._publisher.commit(model, _noted(receipt, ledger), Request("verify"))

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
        rows = self._scope.rows(file_notes, sa.select(file_notes.c.notes).where(file_notes.c.source == source))
        readable = rows and rows[0].notes["format"] <= FORMAT_VERSION
        return formats.decode_file_notes(rows[0].notes) if readable else {}

    def write_file_notes(self, source: str, notes: Mapping[str, FileNote]) -> None:
        document = {"format": FORMAT_VERSION} | formats.encode_file_notes(notes)
        with suppress(IntegrityError), self._scope.writing():  # another run's notes will do as well
            self._scope.delete(file_notes, file_notes.c.source == source)
            self._scope.insert(file_notes, {"source": source, "notes": document})


def _noted(receipt: Receipt, ledger: Ledger | None) -> Rows:
    def notes(table: StoredTable, version: str) -> dict[str, str]:
        own = replace(receipt, identity=identity(table, version))
        return {stored.RECEIPT: formats.written(formats.encode_receipt(own))}

    attachment = formats.written(formats.encode_ledger(ledger, receipt.version)).encode() if ledger else None
    return Rows(notes=notes, attachment=attachment)
