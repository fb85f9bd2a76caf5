"""Keeps receipts in one table of the warehouse.

Writing only ever appends, so that models that publish at once cannot conflict. A document is cut into chunks that fit
the narrowest text type in use, and the highest revision is the current one.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, TypeVar

from strata_adapters.errors import StrataError
from strata_adapters.receipts import FileNote, Ledger, Receipt
from strata_adapters.state import formats
from strata_adapters.state.formats import FORMAT_VERSION, Document
from strata_adapters.tables import DataType, Kind, Relation

if TYPE_CHECKING:
    from strata_adapters.warehouse import Warehouse

_RECEIPT, _LEDGER, _FILES = "receipt", "ledger", "files"
T = TypeVar("T")
_CHUNK = 60_000
_COLUMNS = {
    "subject": Kind.STRING,
    "section": Kind.STRING,
    "revision": Kind.INTEGER,
    "chunk": Kind.INTEGER,
    "body": Kind.STRING,
}


class ReceiptStore:
    """One run's view of the receipts. Call `open` first."""

    #: Whether a receipt is kept on its table, whose identity changes with the rows. No edit then goes unseen.
    is_on_tables = False

    def __init__(self, warehouse: Warehouse) -> None:
        self._warehouse = warehouse
        self._dialect = warehouse.dialect
        self.relation = warehouse.state_relation("receipts")
        self._table = self._dialect.relation(self.relation)
        self._names = {name: self._dialect.quote(self._dialect.fold(name)) for name in _COLUMNS}
        self._exists = False
        self._receipts: dict[str, Document] = {}
        self.revisions: dict[str, int] = defaultdict(int)
        self._superseded = False

    def open(self, exists: bool) -> None:
        """Read every receipt, in one statement. `exists` says whether `relation` does."""
        self._exists = exists
        self._receipts = self._read(_RECEIPT)

    def resume(self, revisions: Mapping[str, int]) -> None:
        """Instead of `open`, where the table is known to be just as it was when it had these `revisions`."""
        self._exists = True
        self.revisions.update(revisions)

    def create(self) -> None:
        """Make the table, outside any transaction, before the first write."""
        if not self._exists:
            types = {name: self._dialect.type_sql(DataType(kind)) for name, kind in _COLUMNS.items()}
            columns = ", ".join(f"{self._names[name]} {data_type}" for name, data_type in types.items())
            self._warehouse.execute(f"CREATE TABLE IF NOT EXISTS {self._table} ({columns})")
            self._exists = True

    def receipt(self, model: Relation, *, again: bool = False) -> Receipt | None:
        """The receipt as `open` found it, or, with `again`, as it is now."""
        subject = _subject(model)
        document = (self._read(_RECEIPT, subject) if again else self._receipts).get(subject)
        return unless_damaged(formats.decode_receipt, document)

    def ledger(self, model: Relation, version: str) -> Ledger | None:
        """The ledger of that version of the table; None if another run has since replaced it."""
        subject = _subject(model)
        document = self._read(_LEDGER, subject).get(subject)
        is_current = document and document.get("version") == version
        return unless_damaged(formats.decode_ledger, document) if is_current else None

    def write(self, model: Relation, receipt: Receipt, ledger: Ledger | None = None) -> None:
        """Append a receipt, with its ledger if that changed, in one statement."""
        sections = {_RECEIPT: formats.encode_receipt(receipt)}
        if ledger is not None:
            sections[_LEDGER] = formats.encode_ledger(ledger) | {"version": receipt.version}
        self._append(_subject(model), sections)

    def file_notes(self, source: str) -> dict[str, FileNote]:
        document = self._read(_FILES, source).get(source)
        return unless_damaged(formats.decode_file_notes, document) or {}

    def write_file_notes(self, source: str, notes: Mapping[str, FileNote]) -> None:
        self._append(source, {_FILES: formats.encode_file_notes(notes)})

    def prune(self) -> None:
        """Delete the revisions that later ones replaced."""
        if self._superseded:
            subject, section, revision = (self._names[name] for name in ("subject", "section", "revision"))
            own = self._dialect.quote(self.relation.name)
            self._warehouse.execute(
                f"DELETE FROM {self._table} WHERE EXISTS (SELECT 1 FROM {self._table} AS later"
                f" WHERE later.{subject} = {own}.{subject} AND later.{section} = {own}.{section}"
                f" AND later.{revision} > {own}.{revision})"
            )
            self._superseded = False

    def _append(self, subject: str, sections: Mapping[str, Document]) -> None:
        self._superseded |= self.revisions[subject] > 0
        self.revisions[subject] += 1
        literal = self._dialect.literal
        rows = []
        for section, document in sections.items():
            body = json.dumps({"format": FORMAT_VERSION} | document, separators=(",", ":"))
            prefix = f"{literal(subject)}, {literal(section)}, {self.revisions[subject]}"
            rows += [
                f"({prefix}, {number}, {literal(body[start : start + _CHUNK])})"
                for number, start in enumerate(range(0, len(body), _CHUNK))
            ]
        names = ", ".join(self._names.values())
        self._warehouse.execute(f"INSERT INTO {self._table} ({names}) VALUES {', '.join(rows)}")

    def _read(self, section: str, subject: str | None = None) -> dict[str, Document]:
        if not self._exists:
            return {}
        where = f"{self._names['section']} = {self._dialect.literal(section)}"
        if subject is not None:
            where += f" AND {self._names['subject']} = {self._dialect.literal(subject)}"
        chunks: dict[tuple[str, int], dict[int, str]] = defaultdict(dict)
        select = f"SELECT {', '.join(self._names.values())} FROM {self._table} WHERE {where}"
        for name, _, revision, number, body in self._warehouse.execute(select):
            chunks[name, int(revision)][int(number)] = body
            self.revisions[name] = max(self.revisions[name], int(revision))
        latest = {name: parts for (name, _), parts in sorted(chunks.items())}
        documents = {name: self._decode(name, parts) for name, parts in latest.items()}
        return {name: document for name, document in documents.items() if document is not None}

    def _decode(self, subject: str, chunks: Mapping[int, str]) -> Document | None:
        """A damaged document counts as absent, which leads to a rebuild or to a refusal to overwrite."""
        try:
            document: Document = json.loads("".join(body for _, body in sorted(chunks.items())))
            newer = document["format"] > FORMAT_VERSION
        except (ValueError, TypeError, KeyError):
            return None
        if newer:
            raise StrataError(
                f"the receipt of {subject} in {self.relation} has format {document['format']}, from a later Strata",
                hint=f"Upgrade Strata: this release reads formats up to {FORMAT_VERSION}.",
            )
        return document


def unless_damaged(decode: Callable[[Document], T], document: Document | None) -> T | None:
    try:
        return decode(document) if document else None
    except (AttributeError, LookupError, TypeError, ValueError):
        return None


def _subject(model: Relation) -> str:
    return str(model).lower()
