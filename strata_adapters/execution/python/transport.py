"""Carries rows between a warehouse and local Parquet files, with every value as it is or not at all."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from threading import Event

from strata_adapters.errors import Conflict, ModelError, StrataError, WarehouseError
from strata_adapters.execution.python.process import stop_if
from strata_adapters.files import FileOptions, FileReader, LocalRows
from strata_adapters.project.plugins import local_engine
from strata_adapters.state.scratch import Scratch
from strata_adapters.tables import TEMPORAL, Column, DataType, Kind, Relation
from strata_adapters.warehouse import Row, Warehouse

_TEXT = DataType(Kind.STRING)
_MOST_DIGITS = 38
_VALUES_PER_PAGE = 500_000
#: Where each page is billed as a scan of all rows.
_MOST_BILLED_PAGES = 10
_TOO_FINE_OR_OLD = re.compile(r"\.\d{6}0*[1-9]|BC")
_TYPE_NAME = re.compile(r"\w+(?=[\[(,)]|$)(?<!\d)")
#: The local engine's types that Parquet keeps, beside those that every warehouse has.
_KEPT_BY_PARQUET = frozenset(
    {"STRUCT", "MAP", "BLOB", "TIME", "BOOLEAN", "VARCHAR", "DATE", "TIMESTAMP", "FLOAT", "DOUBLE", "DECIMAL"}
    | {"TINYINT", "SMALLINT", "INTEGER", "BIGINT", "UTINYINT", "USMALLINT", "UINTEGER", "UBIGINT"}
)


class Transport:
    """A warehouse that `opens_files` does the work itself. Any other sends and takes text, which a local engine types.

    In the files, columns are named for their places. `cleanup` is given what must go afterwards.
    """

    def __init__(
        self, warehouse: Warehouse, scratch: Scratch, cleanup: ExitStack, interrupted: Event, *, opens_files: bool
    ) -> None:
        self._warehouse = warehouse
        self._dialect = warehouse.dialect
        self._scratch = scratch
        self._cleanup = cleanup
        self._interrupted = interrupted
        self._opens_files = opens_files

    def export(self, table: str, path: Path) -> list[str]:
        """Write the rows of a table expression, and return the columns' names as a project would write them."""
        dialect, columns = self._dialect, self._warehouse.describe(f"SELECT * FROM {table} AS strata_i")
        types = [self._given_as(column.type) for column in columns]
        values = [self._value(column, data_type) for column, data_type in zip(columns, types, strict=True)]
        try:
            if self._opens_files:
                self._reader.export(f"SELECT {_numbered(values)} FROM {table} AS strata_i", path)
            else:
                typed = [Column(column.name, data_type) for column, data_type in zip(columns, types, strict=True)]
                texts = _numbered(list(map(dialect.to_text, values, types)))
                self._export_texts(f"SELECT {texts} FROM {table} AS strata_i", typed, path)
        except Conflict:
            raise
        except WarehouseError as error:
            raise ModelError(error.message) from error
        return [c.name.lower() if dialect.fold(c.name.lower()) == c.name else c.name for c in columns]

    def columns_of(self, path: Path) -> tuple[Column, ...]:
        return self._engine.describe(self._read(path))

    def can_hold(self, data_type: DataType) -> bool:
        """Of a type of the local engine."""
        return self._is_like_engine or data_type.kind is not Kind.OTHER

    def load(self, path: Path, types: Sequence[DataType]) -> str:
        """A query for the file's rows, with the columns `c0`, `c1`, … in these types."""
        local, fold = self._engine.dialect, self._dialect.fold
        columns = tuple(
            Column(fold(f"c{number}"), each if self._is_like_engine else replace(each, native=""))
            for number, each in enumerate(types)
        )
        listed = (f"{local.cast(local.quote(c.name), c.type)} AS {local.quote(c.name)}" for c in columns)
        select = f"SELECT {', '.join(listed)} FROM ({self._read(path)}) AS strata_q"
        if self._opens_files:
            return select
        relation = replace(self._scratch.stage, name=f"{self._scratch.stage.name}_{fold('rows')}")
        self._warehouse.drop_table(relation)
        self._cleanup.callback(self._drop, relation)
        texts = ", ".join(local.to_text(local.quote(column.name), column.type) for column in columns)
        self._warehouse.load(relation, LocalRows(columns, select, f"SELECT {texts} FROM ({select}) AS q", self._reader))
        return f"SELECT * FROM {self._dialect.relation(relation)}"

    @cached_property
    def _engine(self) -> Warehouse:
        if self._opens_files:
            return self._warehouse
        return self._cleanup.enter_context(local_engine(self._warehouse.settings.timezone))

    @property
    def _reader(self) -> FileReader:
        assert self._engine.files is not None
        return self._engine.files

    @property
    def _is_like_engine(self) -> bool:
        return self._warehouse.files is not None

    def _read(self, path: Path) -> str:
        options, base = FileOptions("parquet"), str(path.parent)
        shapes = self._reader.inspect([str(path)], options)
        return self._reader.select(shapes, options, base, self._reader.settle(shapes, options, base))

    def _drop(self, relation: Relation) -> None:
        with suppress(StrataError):  # in a failed transaction, the rollback drops it
            self._warehouse.drop_table(relation)

    def _given_as(self, found: DataType) -> DataType:
        """The same on every warehouse, so that the code need not know which it is. Any odd type is text."""
        if self._is_like_engine and (found.kind in TEMPORAL or found.native == "UBIGINT"):
            return found
        if found.kind is Kind.OTHER:
            names = set(_TYPE_NAME.findall(found.native))
            return found if self._is_like_engine and names and names <= _KEPT_BY_PARQUET else _TEXT
        return _TEXT if found.kind is Kind.JSON else replace(found, native="", collation="")

    def _value(self, column: Column, wanted: DataType) -> str:
        name = self._dialect.quote(column.name)
        if wanted.kind is not column.type.kind:
            return self._dialect.to_text(name, column.type)
        return self._dialect.cast(name, wanted) if wanted.kind in (Kind.INTEGER, Kind.FLOAT) else name

    def _export_texts(self, select: str, columns: Sequence[Column], path: Path) -> None:
        import pyarrow as pa  # type: ignore[import-untyped]
        import pyarrow.parquet as pq  # type: ignore[import-untyped]

        texts, types = path.with_suffix(".texts.parquet"), [_TypeFinder(column) for column in columns]
        schema = pa.schema((f"c{number}", pa.large_string()) for number in range(len(columns)))
        with pq.ParquetWriter(texts, schema) as writer:
            for page in filter(None, self._pages(select, schema.names)):
                stop_if(self._interrupted)
                values = [finder.seen(each) for finder, each in zip(types, zip(*page, strict=True), strict=True)]
                writer.write_table(pa.table(values, schema=schema))
        casts = [self._engine.dialect.cast(name, each.type) for name, each in zip(schema.names, types, strict=True)]
        self._reader.export(f"SELECT {_numbered(casts)} FROM ({self._read(texts)}) AS strata_q", path)
        texts.unlink()

    def _pages(self, select: str, names: Sequence[str]) -> Iterator[list[Row]]:
        """`execute` holds all its rows in memory, so many rows are numbered in a table and fetched by range."""
        warehouse, size = self._warehouse, max(1, _VALUES_PER_PAGE // len(names))
        [(count,)] = warehouse.execute(f"SELECT COUNT(*) AS n FROM ({select} LIMIT {size + 1}) AS strata_q")
        if count <= size:
            yield warehouse.execute(select)
            return
        listed, number = ", ".join(names), self._dialect.quote(self._dialect.fold("strata_n"))
        copy = self._scratch.table(
            f"SELECT {listed}, ROW_NUMBER() OVER (ORDER BY strata_z) AS {number}"
            f" FROM (SELECT strata_q.*, 0 AS strata_z FROM ({select}) AS strata_q) AS strata_q"
        )
        warehouse.index(copy, [[number]])
        count = warehouse.count_rows([copy])[copy]
        size = max(size, count // _MOST_BILLED_PAGES + 1) if warehouse.bills_for_bytes else size
        for start in range(0, count, size):
            within = f"{number} > {start} AND {number} <= {start + size}"
            yield warehouse.execute(f"SELECT {listed} FROM {self._dialect.relation(copy)} WHERE {within}")


class _TypeFinder:
    """Looks at a column's texts for what a cast would round. A decimal of no fixed size gets the one that it needs."""

    def __init__(self, column: Column) -> None:
        self.type, self._name = column.type, column.name
        precision, scale = self.type.precision, self.type.scale
        fits = precision is not None and scale is not None and 0 <= scale <= precision <= _MOST_DIGITS
        self._measures = self.type.kind is Kind.DECIMAL and not fits
        self._whole = 0
        if self._measures:
            self.type = DataType(Kind.DECIMAL, "", _MOST_DIGITS, 0)

    def seen(self, texts: Sequence[str | None]) -> Sequence[str | None]:
        is_portable_time = self.type.kind in TEMPORAL and not self.type.native
        if is_portable_time and _TOO_FINE_OR_OLD.search(" ".join(filter(None, texts))):
            raise ModelError(f"its column {self._name} has a time with nanoseconds, or before the year 1")
        if self._measures and (parts := [text.lstrip("-0").partition(".") for text in texts if text]):
            self._whole = max(self._whole, *(len(whole) for whole, _, _ in parts))
            scale = max(self.type.scale or 0, *(len(fraction) for _, _, fraction in parts))
            if self._whole + scale > _MOST_DIGITS:
                raise ModelError(f"its column {self._name} needs more than {_MOST_DIGITS} digits")
            self.type = replace(self.type, scale=scale)
        return texts


def _numbered(values: Sequence[str]) -> str:
    return ", ".join(f"{value} AS c{number}" for number, value in enumerate(values))
