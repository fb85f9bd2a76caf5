"""The optional ability of a warehouse to read Parquet, CSV, JSON and Excel files."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from strata_adapters.tables import Column

FileFormat = Literal["parquet", "csv", "json", "xlsx"]
_S3 = "s3://"


def is_on_s3(path: str) -> bool:
    return path.startswith(_S3)


def bucket_and_key(path: str) -> tuple[str, str]:
    """Of an `s3://` path. It is no URL: `?`, `#` and `%` are part of the key."""
    bucket, _, key = path.removeprefix(_S3).partition("/")
    return bucket, key


@dataclass(frozen=True)
class FileOptions:
    """How the files of one source are read. What is left unsaid is detected, file by file."""

    format: FileFormat
    delimiter: str | None = None
    encoding: str | None = None
    skip_rows: int | None = None
    null_values: tuple[str, ...] = ()
    date_format: str | None = None
    timestamp_format: str | None = None
    decimal_separator: str | None = None
    columns: tuple[Column, ...] = ()
    sheet: str | None = None


class FileReader(ABC):
    """Reads the files of a source as one table.

    A *shape* is the reader's own note of one file's columns and conventions. Strata stores it with the file's
    version, so that an unchanged file is not opened again. Paths are absolute and literal, never patterns. `base`
    is the folder below which `name=value` folders are columns.
    """

    #: Changes when stored shapes can no longer be trusted.
    version: str

    @abstractmethod
    def inspect(self, paths: Sequence[str], options: FileOptions) -> dict[str, str]:
        """The shape of each file. Raises ModelError, naming the file, for one that cannot be read faithfully."""

    @abstractmethod
    def settle(self, shapes: Mapping[str, str], options: FileOptions, base: str) -> tuple[Column, ...]:
        """The source's columns, matched by name across all its files. Opens no file."""

    def settle_again(
        self, shapes: Mapping[str, str], options: FileOptions, base: str, earlier: Sequence[Column]
    ) -> tuple[Column, ...]:
        """As `settle`, but a column of which the files now hold no value may keep the type that it had `earlier`."""
        return self.settle(shapes, options, base)

    @abstractmethod
    def select(
        self,
        shapes: Mapping[str, str],
        options: FileOptions,
        base: str,
        columns: Sequence[Column],
        path_column: str | None = None,
    ) -> str:
        """A SELECT of exactly `columns`, as settled, from just these files (perhaps none).

        With `path_column`, a last column of that name holds each row's path, as spelt in `shapes`.
        """

    def loadable(self, column: Column, path_column: str) -> str | None:
        """SQL for a settled column that fails on a value which no other warehouse holds; None if it can have none."""
        return None

    @abstractmethod
    def stream(self, select: str) -> Iterator[Sequence[Any]]:
        """A query's rows, without holding them all in memory."""

    @abstractmethod
    def export(self, select: str, path: Path) -> None:
        """Write a query's rows to one Parquet file."""


@dataclass(frozen=True)
class LocalRows:
    """Rows of a file source, for `Warehouse.load`. Take them in whichever form the warehouse loads best."""

    columns: tuple[Column, ...]
    _select: str
    _select_texts: str
    _reader: FileReader

    def texts(self) -> Iterator[Sequence[str | None]]:
        """Each value as text that `Dialect.from_text` takes."""
        return self._reader.stream(self._select_texts)

    def write_parquet(self, path: Path) -> None:
        self._reader.export(self._select, path)
