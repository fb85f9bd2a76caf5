"""What each file format supplies, and the pieces of SQL and of errors that they share."""

from __future__ import annotations

import glob
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from strata_adapters.errors import ModelError, WarehouseError
from strata_adapters.files import FileOptions
from strata_adapters.tables import Column
from strata_duckdb.dialect import DIALECT
from strata_duckdb.files.shape import Shape
from strata_duckdb.session import Session

PATH_COLUMN = "__strata_path"
_LONGEST_QUOTE = 300


@dataclass(frozen=True)
class Scan:
    """One call of a `read_…` function, but for its files. Files with equal scans can be read together."""

    function: str
    arguments: tuple[str, ...] = ()
    where: str = ""
    #: Keeps apart files that one call would read with the types of the first.
    schema: tuple[tuple[str, str], ...] = ()
    #: What the files are, if it is their copies that are read: an encoding, or a workbook.
    origin: str = ""
    #: A REPLACE list for the function's columns.
    replaced: str = ""

    def over(self, paths: Iterable[str], *, with_path: bool = True, folder: str = "") -> str:
        """What follows FROM. `folder` is that of the files' copies."""
        arguments = [path_list(folder + path for path in paths), *self.arguments, "hive_partitioning = false"]
        if with_path:
            arguments.append(f"filename = {DIALECT.literal(PATH_COLUMN)}")
        call = f"{self.function}({', '.join(arguments)})"
        if replaced := f"substr({PATH_COLUMN}, {len(folder) + 1}) AS {PATH_COLUMN}" if folder else self.replaced:
            call = f"(SELECT * REPLACE ({replaced}) FROM {call})"
        return call + (f" WHERE {self.where}" if self.where else "")


class Format(ABC):
    def __init__(self, session: Session, options: FileOptions) -> None:
        self.session = session
        self.options = options

    @abstractmethod
    def inspect(self, paths: Sequence[str]) -> dict[str, Shape]:
        """The shape of each file. The files exist and are not empty."""

    @abstractmethod
    def read(self, shape: Shape, columns: Sequence[Column]) -> tuple[Scan, Mapping[str, str]]:
        """How to scan a file, and the typed value of each of these columns that it has, by the column's name."""

    def source(self, scan: Scan, paths: Sequence[str]) -> str:
        """What follows FROM, ready to be read."""
        return scan.over(paths)


def path_list(paths: Iterable[str]) -> str:
    """DuckDB takes every path for a pattern."""
    return DIALECT.literals(map(glob.escape, paths))


def together_or_apart(
    paths: Sequence[str],
    inspect: Callable[[Sequence[str]], dict[str, Shape]],
    recover: Callable[[str, WarehouseError], Shape],
) -> dict[str, Shape]:
    """Inspect many files in one statement; where DuckDB refuses it, halve them until the file at fault is alone."""
    try:
        return inspect(paths)
    except WarehouseError as error:
        if error.message.lower().startswith("interrupt"):
            raise
        if len(paths) == 1:
            return {paths[0]: recover(paths[0], error)}
    half = len(paths) // 2
    return together_or_apart(paths[:half], inspect, recover) | together_or_apart(paths[half:], inspect, recover)


def file_error(path: str, cause: str, hint: str | None = None, line: int | None = None) -> ModelError:
    place = f"{path}{f', line {line}' if line else ''}"
    return ModelError(f"{place}: {cause}", hint=hint, outline=f"{place} cannot be read")


def refusal(path: str, name: str, value: str, cause: str) -> str:
    """SQL that fails, and names the file and the value. `path` and `value` are SQL too."""
    before, after = DIALECT.literal(f": column '{name}' has '"), DIALECT.literal(f"', {cause}")
    return f"error({path} || {before} || left(CAST({value} AS VARCHAR), 60) || {after})"


def unreadable(path: str, format_name: str, cause: str) -> ModelError:
    """DuckDB's advice, which follows the cause, names options that a source does not have."""
    cause = cause.partition("Possible fixes")[0].partition("Possible Solution")[0].partition("\nTry ")[0].strip()
    cause = "\n".join(line[:_LONGEST_QUOTE] for line in cause.splitlines())
    hint = "If it is damaged or still being written, replace it or move it out of the source's path."
    return file_error(path, f"cannot be read as {format_name}: {cause}", hint)
