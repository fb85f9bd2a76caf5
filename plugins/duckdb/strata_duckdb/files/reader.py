"""The `FileReader` of DuckDB."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from strata_adapters.files import FileOptions, FileReader
from strata_adapters.tables import Column
from strata_adapters.warehouse import Row
from strata_duckdb.dialect import DIALECT
from strata_duckdb.files import hive
from strata_duckdb.files.copies import Copies
from strata_duckdb.files.format import PATH_COLUMN, Format, Scan, file_error, refusal
from strata_duckdb.files.parquet import Parquet
from strata_duckdb.files.settling import settle
from strata_duckdb.files.shape import Shape
from strata_duckdb.session import Session


class DuckDBFileReader(FileReader):
    version = "duckdb-3"

    def __init__(self, session: Session) -> None:
        self._session = session
        self._copies = Copies()

    def inspect(self, paths: Sequence[str], options: FileOptions) -> dict[str, str]:
        for path in paths:
            _require_content(path)
        shapes = self._format(options).inspect(list(dict.fromkeys(paths))) if paths else {}
        return {path: shapes[path].encode() for path in paths}

    def stream(self, select: str) -> Iterator[Row]:
        return self._session.stream(select)

    def export(self, select: str, path: Path) -> None:
        self._session.execute(f"COPY ({select}) TO {DIALECT.literal(str(path))} (FORMAT parquet)")

    def settle(self, shapes: Mapping[str, str], options: FileOptions, base: str) -> tuple[Column, ...]:
        return settle(shapes, options, base)

    def settle_again(
        self, shapes: Mapping[str, str], options: FileOptions, base: str, earlier: Sequence[Column]
    ) -> tuple[Column, ...]:
        return settle(shapes, options, base, earlier)

    def loadable(self, column: Column, path_column: str) -> str | None:
        if not column.type.native.endswith("_NS"):
            return None
        name = DIALECT.quote(column.name)
        cause = f"and the warehouse keeps six decimals. Add `columns {{ {name}: string }}` to the source."
        is_finer = f"regexp_matches(CAST({name} AS VARCHAR), '[.][0-9]{{7}}')"
        return f"CASE WHEN {is_finer} THEN {refusal(path_column, column.name, name, cause)} ELSE {name} END"

    def select(
        self,
        shapes: Mapping[str, str],
        options: FileOptions,
        base: str,
        columns: Sequence[Column],
        path_column: str | None = None,
    ) -> str:
        names = [column.name for column in columns] + ([] if path_column is None else [path_column])
        nulls = [DIALECT.cast("NULL", column.type) for column in columns]
        if not shapes:
            return f"SELECT {_aliased([*nulls, 'CAST(NULL AS VARCHAR)'], names)} WHERE false"
        file_format = self._format(options)
        readings = {text: file_format.read(Shape.decode(text), columns) for text in set(shapes.values())}
        groups: dict[tuple[Scan, tuple[str, ...]], list[str]] = defaultdict(list)
        for path, text in sorted(shapes.items()):
            scan, stored = readings[text]
            folders = hive.folders(path, base)
            values = (
                stored.get(column.name)
                or (folder.sql(column.type) if (folder := folders.get(column.name.lower())) else null)
                for column, null in zip(columns, nulls, strict=True)
            )
            groups[scan, tuple(values)].append(path)
        return "\nUNION ALL\n".join(
            f"SELECT {_aliased([*values, PATH_COLUMN], names)} FROM {file_format.source(scan, paths)}"
            for (scan, values), paths in groups.items()
        )

    def _format(self, options: FileOptions) -> Format:
        if options.format == "parquet":
            return Parquet(self._session, options)
        if options.format == "xlsx":
            from strata_duckdb.files.xlsx_format import Xlsx

            return Xlsx(self._session, options, self._copies)
        from strata_duckdb.files.csv_format import Csv
        from strata_duckdb.files.json_format import Json

        return Csv(self._session, options, self._copies) if options.format == "csv" else Json(self._session, options)


def _aliased(values: Sequence[str], names: Sequence[str]) -> str:
    """A select list. The last value, the path, is left out unless it has a name."""
    return ", ".join(f"{value} AS {DIALECT.quote(name)}" for value, name in zip(values, names, strict=False))


def _require_content(path: str) -> None:
    try:
        is_empty = Path(path).stat().st_size == 0
    except OSError as error:
        raise file_error(path, f"cannot be opened: {error.strerror}") from error
    if is_empty:
        raise file_error(path, "the file is empty (0 bytes)", "Replace it, or move it out of the source's path.")
