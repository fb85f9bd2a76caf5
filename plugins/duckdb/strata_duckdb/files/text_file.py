"""Opens a text file for what DuckDB does not tell: its first lines, its encoding, the line of a mistake."""

from __future__ import annotations

import codecs
import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, cast

from strata_duckdb.files.format import file_error, unreadable

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_CHUNK = 1 << 20
_TAIL = 1 << 14
_OTHER_FORMATS = {
    b"PK\x03\x04": ("a ZIP archive or a spreadsheet", "Unpack it. For a workbook, set the format to xlsx."),
    b"\xd0\xcf\x11\xe0": ("a spreadsheet", "Save it as .xlsx or CSV."),
    b"PAR1": ("Parquet", "Set the format to parquet."),
}
_UNDECODED = re.compile("[\udc80-\udcff]")


class TextFile:
    """Messages name `path`. With a `copy`, that is what is read, and `origin` says what it was made from."""

    def __init__(self, path: str, copy: str | None = None, origin: str = "") -> None:
        self.path = path
        self.origin = origin
        self._location = Path(copy or path)
        with self._reporting(), self._location.open("rb") as file:
            magic = file.read(4)
        is_zstd = magic == b"\x28\xb5\x2f\xfd" or (copy is None and path.lower().endswith(".zst"))
        self.compression = "gzip" if magic.startswith(b"\x1f\x8b") else "zstd" if is_zstd else "none"
        if magic in _OTHER_FORMATS:
            raise file_error(path, f"is {_OTHER_FORMATS[magic][0]}, not text", _OTHER_FORMATS[magic][1])

    def marked_encoding(self) -> str | None:
        """The encoding that a byte-order mark declares."""
        with self._bytes() as file:
            encoding = json.detect_encoding(file.read(4))
        # Its other answers are guesses, which must not win over the source's `encoding`.
        return encoding.removesuffix("-sig") if encoding in ("utf-8-sig", "utf-16", "utf-32") else None

    def is_utf8(self) -> bool:
        with self._bytes() as file, suppress(UnicodeDecodeError):
            return all(codecs.iterdecode(iter(lambda: file.read(_CHUNK), b""), "utf-8"))
        return False

    def lines(self, encoding: str = "utf-8", limit: int = -1) -> Iterator[str]:
        """The lines, in pieces of at most `limit` characters. A byte that the encoding lacks is a lone surrogate."""
        with self._bytes() as file:
            text = io.TextIOWrapper(file, encoding, errors="surrogateescape", newline="")
            line = text.readline(limit).removeprefix("\ufeff")
            while line:
                yield line
                line = text.readline(limit)

    def last_lines(self) -> list[str]:
        """The whole lines at the file's end. Raises for a zstd file that is cut short, of which DuckDB says nothing."""
        with self._bytes() as file:
            if self.compression == "none":
                file.seek(max(0, file.seek(0, io.SEEK_END) - _TAIL))
            tail = b""
            while chunk := file.read(_CHUNK):
                tail = tail[-_TAIL:] + chunk
        # The first is cut, or else is no row of data.
        return io.StringIO(tail[-_TAIL:].decode(errors="replace"), newline="").readlines()[1:]

    @contextmanager
    def _bytes(self) -> Iterator[IO[bytes]]:
        opener = {"gzip": gzip.open, "zstd": zstd.open, "none": open}[self.compression]
        with self._reporting(), opener(self._location, "rb") as file:  # type: ignore[operator]
            yield cast(IO[bytes], file)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (gzip.BadGzipFile, EOFError, zlib.error, zstd.ZstdError, UnicodeError) as error:
            raise unreadable(self.path, "text", f"it is cut short or damaged ({error})") from error
        except OSError as error:
            raise file_error(self.path, f"cannot be opened: {error.strerror}") from error


def decoded(path: str, lines: Iterable[str], encoding: str = "utf-8") -> Iterator[str]:
    """The lines, up to the first that is not text in this encoding."""
    for number, line in enumerate(lines, 1):
        if "\0" in line:
            hint = 'If it is UTF-16, add `encoding: "utf-16"` to the source; otherwise it is damaged, or is not text.'
            raise file_error(path, "has a NUL byte", hint, number)
        if _UNDECODED.search(line):
            hint = 'If it is from Excel or Windows, add `encoding: "windows-1252"` to the source; else name its own.'
            raise file_error(path, f"is not valid {encoding.upper()}", hint, number)
        yield line
