"""Writes the rows of a query as Parquet files, each of one partition. No row passes through Python."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import Table
from pyiceberg.typedef import Record
from pyiceberg.types import NestedField

from strata_adapters.errors import StrataError
from strata_adapters.keys import key_sql
from strata_duckdb.dialect import DIALECT
from strata_iceberg import locations
from strata_iceberg.column_types import children, storing, to_column
from strata_iceberg.layouts import key_mark, value_mark
from strata_iceberg.metrics import metrics
from strata_iceberg.partition_values import partition_value
from strata_iceberg.scratch import Scratch

#: The format's version, the write, the file's number, and a pair of marks for each key that the file has one value of.
OWN_NAME = re.compile(r"/s1-[0-9a-f]{16}-\d+((?:-[0-9a-f]{10}_[0-9a-f]{8})*)\.parquet$")
#: Beyond this many partitions in one write, neighbours share a file, where the partition spec lets them.
MOST_FILES = 5_000
_MOST_MARKS = 8
_FILE_SIZE = "128MB"


def marks_of(location: str) -> dict[str, str]:
    own = OWN_NAME.search(location)
    return {pair[:10]: pair[11:] for pair in own[1].split("-")[1:]} if own else {}


class Rows:
    """The rows of a query, which runs once however often they are counted."""

    def __init__(self, select: str, schema: Schema, scratch: Scratch) -> None:
        self._source = f"(\n{select}\n) AS strata_rows"
        self._schema = schema
        self._scratch = scratch
        self._kept: str | None = None
        self._counts: dict[tuple[str, ...], int] = {}

    def fit(self, spec: PartitionSpec) -> bool:
        """Whether the spec makes a bearable number of files of them."""
        return self._count([partition_value(field, self._schema).sql for field in spec.fields]) <= MOST_FILES

    def write(self, table: Table, spec: PartitionSpec, splits: Sequence[str], written: list[str]) -> list[DataFile]:
        """`written` is told of each location before anything is there."""
        write_id = os.urandom(8).hex()
        values = [partition_value(field, self._schema) for field in spec.fields]
        marks, beyond = self._splitting([value.sql for value in values], splits[:_MOST_MARKS])
        groups = {f"strata_{write_id}_{n}": sql for n, sql in enumerate([*(value.sql for value in values), *beyond])}
        data = f"{table.location().rstrip('/')}/data"
        home = locations.local_path(data)
        files, moves = [], []
        with _new_folder((home or self._scratch.folder) / f".{write_id}") as folder:
            for number, (path, rows, size, _, statistics, keys, *_) in enumerate(self._copy(folder, groups)):
                texts = [keys[name] for name in groups]
                pairs = zip(marks, texts[len(values) :], strict=False)
                marked = "".join(f"-{mark}_{value_mark(text and text[1:])}" for mark, text in pairs)
                location = f"{data}/s1-{write_id}-{number:05d}{marked}.parquet"
                file = DataFile.from_args(
                    content=DataFileContent.DATA,
                    file_path=location,
                    file_format=FileFormat.PARQUET,
                    partition=Record(*(t if t is None else v.parse(t) for v, t in zip(values, texts, strict=False))),
                    record_count=rows,
                    file_size_in_bytes=size,
                    **metrics(self._schema, rows, statistics),
                )
                file.spec_id = spec.spec_id
                files.append(file)
                moves.append((Path(path), location))
            written += [location for _, location in moves]
            locations.in_parallel(partial(self._move, table), moves)
        return files

    def close(self) -> None:
        if self._kept:
            with suppress(StrataError):
                self._scratch.engine.execute(f"DROP TABLE IF EXISTS {self._kept}")

    def _count(self, groups: Sequence[str]) -> int:
        if not groups:
            return 1
        engine = self._scratch.engine
        if self._kept is None:
            self._kept = f"strata_rows_{os.urandom(8).hex()}"
            engine.execute(f"CREATE TEMPORARY TABLE {self._kept} AS SELECT * FROM {self._source}")
            self._source = self._kept
        if tuple(groups) not in self._counts:
            distinct = f"SELECT DISTINCT {', '.join(groups)} FROM {self._source}"
            self._counts[tuple(groups)] = int(engine.execute(f"SELECT count(*) FROM ({distinct})")[0][0])
        return self._counts[tuple(groups)]

    def _splitting(self, in_spec: Sequence[str], splits: Sequence[str]) -> tuple[list[str], list[str]]:
        """The marks of the keys of which each file will hold one value, and what to group by beyond the spec."""
        columns = [to_column(field) for field in self._schema.fields]
        keys = self._scratch.engine.typed_keys(splits, f"SELECT * FROM {self._source}", columns)
        values = [key_sql(key, DIALECT) for key in keys]
        texts = [f"'x' || {DIALECT.to_text(sql, key.type)}" for sql, key in zip(values, keys, strict=True)]
        if not keys or (count := self._count([*in_spec, *texts])) <= MOST_FILES:
            return [key_mark(key.expression, self._schema, self._scratch.timezone) for key in keys], texts
        # Neighbours stay together, so that the bounds of a file's columns still tell where a partition is.
        return [], [f"dense_rank() OVER (ORDER BY {', '.join([*in_spec, *values])}) // {count // MOST_FILES + 1}"]

    def _copy(self, folder: Path, groups: dict[str, str]) -> list[Sequence[Any]]:
        fields = self._schema.fields
        listed = [f"{storing(field)} AS {DIALECT.quote(field.name)}" for field in fields]
        listed += [f"{sql} AS {name}" for name, sql in groups.items()]
        options = "FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1, ROW_GROUP_SIZE 122880, RETURN_STATS"
        options += f", FILE_SIZE_BYTES '{_FILE_SIZE}', FIELD_IDS {{{_field_ids(fields)}}}"
        if groups:
            options += f", PARTITION_BY ({', '.join(groups)}), HIVE_FILE_PATTERN false, FILENAME_PATTERN '{{uuid}}'"
        select = f"SELECT {', '.join(listed)} FROM {self._source}"
        written = self._scratch.engine.execute(f"COPY ({select}) TO {DIALECT.literal(str(folder))} ({options})")
        # Without partitions the files are numbered in the order of their rows.
        return sorted((row for row in written if row[1]), key=lambda row: _order(row[0], row[5]))

    def _move(self, table: Table, move: tuple[Path, str]) -> None:
        path, location = move
        if target := locations.local_path(location):
            path.rename(target)
        else:
            locations.upload(table.io, path, location)
            self._scratch.cached(location, path.rename)


def _order(path: str, keys: dict[str, str | None] | None) -> list[tuple[int, str]]:
    return [(len(text or ""), text or "") for text in [*(keys or {}).values(), path]]


def _field_ids(fields: Sequence[NestedField]) -> str:
    def ids(field: NestedField) -> str:
        members = children(field.field_type)
        return f"{{__duckdb_field_id: {field.field_id}, {_field_ids(members)}}}" if members else str(field.field_id)

    return ", ".join(f"{DIALECT.quote(field.name)}: {ids(field)}" for field in fields)


@contextmanager
def _new_folder(path: Path) -> Iterator[Path]:
    path.mkdir(parents=True)
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)
