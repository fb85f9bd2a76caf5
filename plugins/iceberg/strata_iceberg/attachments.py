"""Stores a snapshot's attachment. A long one mostly repeats an earlier one, so only the difference is kept.

Attachments are numbered, and each is compressed against the one whose number is its own less the lowest set bit. So n
of them take room in the order of n log n, and one is read from at most log n files.
"""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence

import zstandard
from pyiceberg.io import FileIO

from strata_iceberg import locations

#: In a snapshot's summary: the name of an attachment that is stored as it is, in the table's folder.
_PLAIN = "strata-attachment"
#: Or its number, and the files that give it when each is decompressed against what the one before gave.
_CHAINED = "strata-attachment-chain"
_LONGEST_PLAIN = 2000


def notes_in(summary: Mapping[str, str]) -> dict[str, str]:
    return {name: summary[name] for name in (_PLAIN, _CHAINED) if name in summary}


def files_of(folder: str, summary: Mapping[str, str]) -> list[str]:
    names = [summary[_PLAIN]] if _PLAIN in summary else map(_name, _chain(summary)[1])
    return [f"{folder}/{name}" for name in names if ".." not in name]


def read(io: FileIO, folder: str, summary: Mapping[str, str]) -> bytes | None:
    files = files_of(folder, summary)
    return locations.read(io, files[0]) if files and _PLAIN in summary else _unpacked(io, files)


def write(io: FileIO, folder: str, content: bytes, earlier: Mapping[str, str], written: list[str]) -> dict[str, str]:
    """Returns the notes for the new snapshot. `earlier` is the summary of the last one that has an attachment."""
    # No manifest names the file, so `remove_orphan_files` would take it. It skips names that start with an underscore.
    own = f"_{os.urandom(8).hex()}"
    if len(content) <= _LONGEST_PLAIN:
        notes = {_PLAIN: _name(own)}
    else:
        last, ids = _chain(earlier)
        number, ids = last + 1, ids[: (last + 1).bit_count()]
        base = _unpacked(io, [f"{folder}/{_name(each)}" for each in ids])
        if base is None:
            number, ids = 0, []
        content = _packed(content, base or b"")
        notes = {_CHAINED: json.dumps({"version": 1, "number": number, "files": [*ids, own]}, separators=(",", ":"))}
    written.append(f"{folder}/{_name(own)}")
    locations.write(io, written[-1], content)
    return notes


def _name(file_id: str) -> str:
    # Some catalogs let only Iceberg's own kinds of file into a table's folder.
    return f"metadata/{file_id}.stats"


def _chain(summary: Mapping[str, str]) -> tuple[int, list[str]]:
    noted = json.loads(summary.get(_CHAINED, "{}"))
    return (noted["number"], noted["files"]) if noted.get("version") == 1 else (0, [])


def _packed(content: bytes, base: bytes) -> bytes:
    # The window and the table of matches must reach all of the base.
    bits = min(max((len(base) + len(content)).bit_length(), 16), 30)
    tuned = zstandard.ZstdCompressionParameters.from_level(
        3, window_log=bits, hash_log=min(bits, 24), write_checksum=True, write_content_size=True
    )
    return zstandard.ZstdCompressor(dict_data=_dictionary(base), compression_params=tuned).compress(content)


def _unpacked(io: FileIO, files: Sequence[str]) -> bytes | None:
    """None if a file is gone or damaged."""
    content = None
    for packed in locations.in_parallel(lambda file: locations.read(io, file), files):
        if packed is None:
            return None
        try:
            content = zstandard.ZstdDecompressor(_dictionary(content or b"")).decompress(packed)
        except zstandard.ZstdError:
            return None
    return content


def _dictionary(base: bytes) -> zstandard.ZstdCompressionDict | None:
    return zstandard.ZstdCompressionDict(base, zstandard.DICT_TYPE_RAWCONTENT) if base else None
