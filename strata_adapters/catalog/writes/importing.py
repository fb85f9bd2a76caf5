"""Makes tables from files and from queries, and adds to them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from strata_adapters.catalog.objects import stored
from strata_adapters.catalog.objects.names import LONGEST_NAME, check_name, numbered, shown, split_coordinate
from strata_adapters.catalog.objects.vocabulary import Entry, Taken, Written
from strata_adapters.catalog.writes.door import Door
from strata_adapters.catalog.writes.writing import Request, Rows, create_table, key_columns, write_table
from strata_adapters.changes.file_listing import stat_file
from strata_adapters.errors import ModelError, ProjectError, WarehouseError
from strata_adapters.files import FileFormat, FileOptions
from strata_adapters.keys import as_expression
from strata_adapters.language import parse
from strata_adapters.language.declarations import SourceDeclaration, Text
from strata_adapters.language.freshness import Freshness
from strata_adapters.language.sources import FORMATS, format_of_name
from strata_adapters.project.contracts import widens
from strata_adapters.store import StoredTable
from strata_adapters.tables import Column, Kind, find_column

MODES = ("create", "append", "replace")


@dataclass(frozen=True)
class Import:
    """`name` is a table; to create one it may also be a schema, or None."""

    path: Path
    name: str | None
    mode: str
    format: str | None
    primary_key: Sequence[str]
    partition_by: Sequence[str]
    request: Request
    #: How to read the file, in the clauses that a source takes.
    reading: Sequence[str] = ()


def import_file(door: Door, asked: Import) -> Written:
    if asked.mode not in MODES:
        raise ProjectError(f"{shown(asked.mode)} is not a way to import", hint=f"Choose one of: {', '.join(MODES)}.")
    if asked.mode == "append" and (asked.primary_key or asked.partition_by):
        raise ProjectError(
            "an append cannot change a primary key or the partitions", hint="Replace the table to do so."
        )
    if asked.mode == "create":
        schema, name = _destination(door, asked)
        rows, request = shaped(door, _reader(door, asked)(()), asked.primary_key, asked.partition_by, asked.request)
        return _create_numbered(door, schema, name, rows, request)
    entry, read = door.find(asked.name or _quoted_stem(asked.path), "write", ["table"]), _reader(door, asked)
    if asked.mode == "append":
        return write_table(door, entry, lambda base: _appended(door, entry, base, read), asked.request)[0]
    rows, request = shaped(door, read(()), asked.primary_key, asked.partition_by, asked.request)
    return write_table(door, entry, lambda base: rows, request)[0]


def shaped(
    door: Door, select: str, primary_key: Sequence[str], partition_by: Sequence[str], request: Request
) -> tuple[Rows, Request]:
    """All of a table's rows, with the keys that were asked for."""
    engine = door.store.engine
    select = f"SELECT * FROM (\n{select}\n)"
    columns = engine.describe(select)
    sets: dict[str, Any] = {"primary_key": [c.name for c in key_columns(columns, primary_key)]} if primary_key else {}
    keys = engine.typed_keys([_partition_key(door, text) for text in partition_by], select, columns)
    return Rows(select, columns, replaces_all=True, keys=keys or None), replace(request, sets={**request.sets, **sets})


def _partition_key(door: Door, text: str) -> str:
    from strata_adapters.analysis.translation import translate_key
    from strata_adapters.catalog.access.parsing import ENGINE_SQL, parse_query
    from strata_adapters.catalog.access.queries import refuse_outside_reads

    written = as_expression(text)
    key = translate_key(Text(written, "partition_by", written, 0), ENGINE_SQL, door.dialect, ())
    refuse_outside_reads(parse_query(f"SELECT {key}")[1])
    return key


def _destination(door: Door, asked: Import) -> tuple[Entry, str]:
    parts = split_coordinate(asked.name) if asked.name else ()
    if len(parts) == 2 and (schema := door.entries.by_path(parts)) and door.sees(schema):
        parts = (*parts, _stem(asked.path))
    path = door.directory.full_path(parts or (_stem(asked.path),))
    return door.parent_for(path), check_name(path[-1])


def _create_numbered(door: Door, schema: Entry, wanted: str, rows: Rows, request: Request) -> Written:
    for name in numbered(wanted):
        if door.directory.at((*schema.path, name)):
            continue
        try:
            return create_table(door, schema, name, rows, request)[0]
        except Taken:
            if not door.entries.by_path((*schema.path, name), ready=False):
                raise
    raise AssertionError("the numbers do not end")


def _stem(path: Path) -> str:
    name = path.stem if path.suffix.lower() in (".gz", ".zst") else path.name
    return Path(name).stem.strip()[:LONGEST_NAME]


def _quoted_stem(path: Path) -> str:
    return '"' + _stem(path).replace('"', '""') + '"'


def _reader(door: Door, asked: Import) -> Callable[[Sequence[Column]], str]:
    """Gives a SELECT over the file. Text is read in the types of the columns given, where it has those."""
    reader, file = door.store.engine.files, stat_file(str(asked.path.absolute()))
    assert reader is not None
    if file is None:
        raise ProjectError(f"there is no file {asked.path}", hint="Give one CSV, Parquet, JSON or Excel file.")
    file_format: FileFormat | None = FORMATS.get(asked.format.lower()) if asked.format else format_of_name(file.path)
    if file_format is None:
        raise ProjectError(f"the format of {asked.path.name} is not known", hint="Give it: csv, parquet, json or xlsx.")

    given = _options(file_format, asked.reading)

    def read(typed: Sequence[Column]) -> str:
        # In a table's text column `007` must stay `007`, and a decimal must not pass through a float.
        exact = [c for c in typed if c.type.kind in (Kind.STRING, Kind.DECIMAL) and file_format != "parquet"]
        declared = (*given.columns, *(column for column in exact if not find_column(given.columns, column.name)))
        shapes, folder = reader.inspect([file.path], replace(given, columns=declared)), str(Path(file.path).parent)
        return reader.select(shapes, given, folder, reader.settle(shapes, given, folder))

    return read


def _options(file_format: FileFormat, clauses: Sequence[str]) -> FileOptions:
    source, *others = parse("\n".join([f'source file {{ path: "-" format: {file_format}', *clauses, "}"]), "clauses")
    assert isinstance(source, SourceDeclaration) and source.options is not None
    if others or source.freshness.promise != Freshness():
        raise ProjectError("an import takes only the clauses that say how a file is read", hint="Remove the others.")
    return source.options


def _appended(door: Door, entry: Entry, base: StoredTable, read: Callable[[Sequence[Column]], str]) -> Rows:
    """The file's rows in the table's columns, matched by name. One that the file lacks is NULL."""
    dialect, wanted = door.dialect, stored.visible(base.columns)
    select = read(wanted)
    offered = door.store.engine.describe(select)
    if extra := [column.name for column in offered if not find_column(wanted, column.name)]:
        hint = f"Its columns are: {', '.join(column.name for column in wanted)}. Nothing was written."
        raise ModelError(f"{entry.coordinate} has no column {', '.join(extra)}", hint=hint)
    values = []
    for column in wanted:
        given = find_column(offered, column.name)
        if (
            given
            and given.type != column.type
            and not (widens(given.type, column.type) and _same_family(given, column))
        ):
            _refuse_loss(door, select, given, column)
        value = dialect.cast(dialect.quote(given.name) if given else "NULL", column.type)
        values.append(f"{value} AS {dialect.quote(column.name)}")
    return Rows(f"SELECT {', '.join(values)} FROM ({select})", wanted)


def _same_family(given: Column, wanted: Column) -> bool:
    return given.type.kind is wanted.type.kind and given.type.kind in (Kind.INTEGER, Kind.DECIMAL)


def _refuse_loss(door: Door, select: str, given: Column, wanted: Column) -> None:
    """A value fits if it comes back the same from the table's type."""
    name, to, back = door.dialect.quote(given.name), wanted.type.native, given.type.native
    lost = f"TRY_CAST(TRY_CAST({name} AS {to}) AS {back}) IS DISTINCT FROM {name}"
    if found := door.store.engine.execute(f"SELECT CAST({name} AS VARCHAR) FROM ({select}) WHERE {lost} LIMIT 1"):
        problem = f"{wanted.name} is {wanted.type} in the table, and cannot hold the file's {shown(found[0][0])}"
        raise WarehouseError(problem, hint="Nothing was written. Correct the file, or replace the table.")
