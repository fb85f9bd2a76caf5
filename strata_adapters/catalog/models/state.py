"""A model's receipt is a note on its snapshot, and its ledger is that snapshot's attachment."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import sqlalchemy as sa
from sqlalchemy.exc import IntegrityError

from strata_adapters.catalog.index.schema import file_notes
from strata_adapters.catalog.objects import stored
from strata_adapters.receipts import FileNote, Ledger, Receipt
from strata_adapters.state import formats
from strata_adapters.state.formats import FORMAT_VERSION, Document
from strata_adapters.state.receipt_table import ReceiptStore, unless_damaged
from strata_adapters.store import StoredTable
from strata_adapters.tables import Relation

if TYPE_CHECKING:
    from strata_adapters.catalog.models.warehouse import LakeWarehouse


def identity(table: StoredTable, version: str | None = None) -> str:
    """It changes with the rows, so any write that leaves no receipt shows as someone else's."""
    return f"{table.uuid}:{version or stored.rows_version(table)}"


class LakeReceipts(ReceiptStore):
    is_on_tables = True

    def __init__(self, warehouse: LakeWarehouse) -> None:
        super().__init__(warehouse)
        self._lake = warehouse
        self._scope = warehouse.lake.door.scope

    def open(self, exists: bool) -> None:
        """Each receipt comes with its table."""

    def create(self) -> None:
        """There is no table of receipts."""

    def receipt(self, model: Relation, *, again: bool = False) -> Receipt | None:
        table = self._lake.stored_table(model)
        snapshot = table and stored.last_noting(table, stored.RECEIPT)
        document = snapshot and self._decode(str(model), {0: snapshot.notes[stored.RECEIPT]})
        return unless_damaged(formats.decode_receipt, document or None)

    def ledger(self, model: Relation, version: str) -> Ledger | None:
        table = self._lake.stored_table(model)
        snapshot = table and stored.last_noting(table, stored.RECEIPT)
        body = table and snapshot and table.attachment(snapshot)
        document = body and self._decode(str(model), {0: body.decode(errors="replace")})
        is_current = document and document.get("version") == version
        return unless_damaged(formats.decode_ledger, document or None) if is_current else None

    def write(self, model: Relation, receipt: Receipt, ledger: Ledger | None = None) -> None:
        document = ledger and formats.encode_ledger(ledger) | {"version": receipt.version}
        self._lake.attach(model, _notes(receipt), _encode(document).encode() if document else None)

    def file_notes(self, source: str) -> dict[str, FileNote]:
        rows = self._scope.rows(file_notes, sa.select(file_notes.c.notes).where(file_notes.c.source == source))
        readable = rows and rows[0].notes["format"] <= FORMAT_VERSION
        return formats.decode_file_notes(rows[0].notes) if readable else {}

    def write_file_notes(self, source: str, notes: Mapping[str, FileNote]) -> None:
        document = {"format": FORMAT_VERSION} | formats.encode_file_notes(notes)
        with suppress(IntegrityError), self._scope.writing():  # another run's notes will do as well
            self._scope.delete(file_notes, file_notes.c.source == source)
            self._scope.insert(file_notes, {"source": source, "notes": document})


def _notes(receipt: Receipt) -> Callable[[StoredTable, str], dict[str, str]]:
    def notes(table: StoredTable, version: str) -> dict[str, str]:
        own = replace(receipt, identity=identity(table, version))
        return {stored.RECEIPT: _encode(formats.encode_receipt(own))}

    return notes


def _encode(document: Document) -> str:
    return json.dumps({"format": FORMAT_VERSION} | document, separators=(",", ":"))
