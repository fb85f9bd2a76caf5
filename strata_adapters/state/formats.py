"""The stored form of receipts, ledgers and file notes: JSON, described in docs/architecture.md."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import astuple, replace
from functools import lru_cache
from typing import Any, TypeVar

import msgspec

from strata_adapters.errors import StrataError
from strata_adapters.partitioning import Slice
from strata_adapters.receipts import FileNote, InputRecord, Ledger, PartitionRecord, Receipt, Segment, Tally
from strata_adapters.tables import Column, DataType, Kind

#: Raise it when an older release would misread what is written, and keep reading every earlier one.
FORMAT_VERSION = 1
_ANY = 0
_NO_TYPES: dict[str, Any] = {"columns": (), "key_types": ()}

Document = dict[str, Any]
T = TypeVar("T")


def written(document: Document) -> str:
    return json.dumps({"format": FORMAT_VERSION} | document, separators=(",", ":"))


def read(text: str | None, decode: Callable[[Document], T], subject: object) -> T | None:
    """A damaged document counts as absent, which leads to a rebuild or to a refusal to overwrite."""
    try:
        document = json.loads(text or "")
        if document["format"] <= FORMAT_VERSION:
            return decode(document)
    except (AttributeError, LookupError, TypeError, ValueError, msgspec.ValidationError):
        return None
    raise StrataError(
        f"the receipt of {subject} has format {document['format']}, from a later Strata",
        hint=f"Upgrade Strata: this release reads formats up to {FORMAT_VERSION}.",
    )


def encode_receipt(receipt: Receipt) -> Document:
    types = {"columns": encode_columns(receipt.columns), "key_types": list(map(_encode_type, receipt.key_types))}
    return dict(msgspec.to_builtins(replace(receipt, **_NO_TYPES))) | types


def decode_receipt(data: Document) -> Receipt:
    columns, key_types = decode_columns(data["columns"]), tuple(map(_decode_type, data["key_types"]))
    return replace(msgspec.convert(data | _NO_TYPES, Receipt), columns=columns, key_types=key_types)


def encode_ledger(ledger: Ledger, version: str) -> Document:
    listed = ([key, each.rows, each.version, each.content] for key, each in ledger.partitions.items())
    return {
        "version": version,
        **({"partitions": list(listed)} if ledger.lists_all else {"unlisted": astuple(ledger.tally)}),
        "inputs": {name: _encode_input(record) for name, record in ledger.inputs.items()},
        "unsettled": list(map(_encode_slice, ledger.unsettled)),
        "owed": list(map(_encode_slice, ledger.owed)),
    }


def decode_ledger(version: str, data: Document) -> Ledger | None:
    """None if it is that of another version of the table."""
    if data["version"] != version:
        return None
    listed, unlisted = ([], data["unlisted"]) if "unlisted" in data else (data["partitions"], ())
    return Ledger(
        {tuple(key): PartitionRecord(*record) for key, *record in listed},
        {name: _decode_input(record) for name, record in data["inputs"].items()},
        frozenset(map(_decode_slice, data["unsettled"])),
        frozenset(map(_decode_slice, data.get("owed", ()))),
        Tally(*map(int, unlisted)),
    )


def encode_file_notes(notes: Mapping[str, FileNote]) -> Document:
    shapes = {shape: number for number, shape in enumerate(dict.fromkeys(note.shape for note in notes.values()))}
    files = {path: [note.version, shapes[note.shape], note.newest, note.content] for path, note in notes.items()}
    return {"shapes": list(shapes), "files": files}


def decode_file_notes(data: Document) -> dict[str, FileNote]:
    return {
        path: FileNote(version, data["shapes"][shape], *rest) for path, (version, shape, *rest) in data["files"].items()
    }


def _encode_input(record: InputRecord) -> Document:
    segments = {
        name: [segment.version, [[_encode_slice(part), *sums] for part, sums in segment.fingerprints.items()]]
        for name, segment in record.segments.items()
    }
    return {"probe": record.probe, "columns": encode_columns(record.columns), "segments": segments}


def _decode_input(data: Document) -> InputRecord:
    segments = {
        name: Segment(version, {_decode_slice(part): (rows, hashes) for part, rows, hashes in fingerprints})
        for name, (version, fingerprints) in data["segments"].items()
    }
    return InputRecord(data["probe"], decode_columns(data["columns"]), segments)


def _encode_slice(part: Slice) -> list[Any]:
    return [_ANY if value is ... else value for value in part]


def _decode_slice(values: list[Any]) -> Slice:
    return tuple(... if value == _ANY else value for value in values)


def _encode_type(data_type: DataType) -> list[Any]:
    collation = [data_type.collation] if data_type.collation else []
    return [data_type.kind.value, data_type.native, data_type.precision, data_type.scale, *collation]


def _decode_type(data: list[Any]) -> DataType:
    return DataType(Kind(data[0]), *data[1:])


def encode_columns(columns: Iterable[Column]) -> list[Any]:
    return [[column.name, *_encode_type(column.type)] for column in columns]


def decode_columns(data: list[Any]) -> tuple[Column, ...]:
    return tuple(_decode_column(*each) for each in data)


@lru_cache(maxsize=4096)
def _decode_column(name: str, *data_type: Any) -> Column:
    """Most columns recur from model to model."""
    return Column(name, _decode_type(list(data_type)))
