"""The SELECT that reads a table's files. Columns are found by field id, since other writers may rename them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq  # type: ignore[import-untyped]
from pyiceberg.expressions import AlwaysTrue
from pyiceberg.io.pyarrow import ArrowScan, schema_to_pyarrow
from pyiceberg.manifest import DataFileContent, FileFormat
from pyiceberg.table import FileScanTask, Table
from pyiceberg.types import NestedField

from strata_adapters.errors import WarehouseError
from strata_adapters.store import Scan
from strata_duckdb.dialect import DIALECT
from strata_iceberg import locations
from strata_iceberg.column_types import children, stored_sql, to_column
from strata_iceberg.contents import LiveFile
from strata_iceberg.data_files import OWN_NAME
from strata_iceberg.scratch import Scratch

_FIELD_ID = b"PARQUET:field_id"


@dataclass(frozen=True)
class _Source:
    path: Path
    #: What the file calls each column, if it has no field ids.
    names: tuple[str, ...] | None = None


def scan(table: Table, files: Mapping[str, LiveFile], file_column: str | None, scratch: Scratch) -> Scan:
    fields = table.schema().fields
    columns = [to_column(field) for field in fields]
    if not files:
        nulls = [f"CAST(NULL AS {column.type.native}) AS {DIALECT.quote(column.name)}" for column in columns]
        nulls += [] if file_column is None else [f"CAST(NULL AS VARCHAR) AS {DIALECT.quote(file_column)}"]
        return Scan(f"SELECT {', '.join(nulls)} WHERE false")
    prepare = partial(_source, table, scratch)
    is_local = locations.local_path(table.location()) is not None
    sources = list(map(prepare, files.values())) if is_local else locations.in_parallel(prepare, files.values())
    groups: dict[tuple[str, ...] | None, dict[str, str]] = {}
    for name, source in zip(files, sources, strict=True):
        groups.setdefault(source.names, {})[name] = str(_without_wildcards(source.path, scratch))
    values = [f"CAST(c{n} AS {each.type.native}) AS {DIALECT.quote(each.name)}" for n, each in enumerate(columns)]
    selects = []
    for names, paths in groups.items():
        listed = values.copy()
        if file_column is not None:
            listed.append(f"{DIALECT.literals(paths)}[CAST(file_index AS BIGINT) + 1] AS {DIALECT.quote(file_column)}")
        keys = map(DIALECT.literal, names) if names else (str(field.field_id) for field in fields)
        entries = (f"{key}: {_entry(f'c{n}', fields[n])}" for n, key in enumerate(keys))
        options = f"hive_partitioning = false, can_have_nan = true, schema = MAP {{{', '.join(entries)}}}"
        selects.append(f"SELECT {', '.join(listed)} FROM read_parquet({DIALECT.literals(paths.values())}, {options})")
    opened = [*(path for paths in groups.values() for path in paths.values()), *(str(each.path) for each in sources)]
    return Scan(" UNION ALL ".join(selects), tuple(dict.fromkeys(opened)))


def _entry(name: str, field: NestedField) -> str:
    members = ", ".join(f"{child.field_id}: {_entry(child.name, child)}" for child in children(field.field_type))
    described = f"name: {DIALECT.literal(name)}, type: {DIALECT.literal(stored_sql(field.field_type))}"
    return f"{{{described}, default_value: NULL, children: {f'MAP {{{members}}}' if members else 'NULL'}}}"


def _without_wildcards(path: Path, scratch: Scratch) -> Path:
    """DuckDB takes these characters for a pattern, which could match other files."""
    if not set(str(path)) & set("*?[\\"):
        return path
    return scratch.cached(f"link {path}", lambda link: link.symlink_to(path))


def _source(table: Table, scratch: Scratch, file: LiveFile) -> _Source:
    location = file.data.file_path
    if not file.deletes and file.data.file_format == FileFormat.PARQUET:
        path = locations.local_path(location) or scratch.cached(
            location, partial(locations.download, table.io, location)
        )
        is_own = OWN_NAME.search(location) and not any(f.initial_default is not None for f in table.schema().fields)
        if source := _Source(path) if is_own else _foreign_source(table, file, path):
            return source
    if any(delete.content == DataFileContent.EQUALITY_DELETES for delete in file.deletes):
        raise WarehouseError(
            f"the table {'.'.join(table.name())} has equality delete files, which Strata cannot apply",
            hint="Compact it with the engine that wrote them: in Spark, CALL system.rewrite_data_files.",
        )
    key = " ".join([location, str(table.metadata.current_schema_id), *(each.file_path for each in file.deletes)])
    return _Source(scratch.cached(key, partial(_spool, table, file)))


def _foreign_source(table: Table, file: LiveFile, path: Path) -> _Source | None:
    """None where DuckDB alone would misread the file: it gives NULL for each column that it does not find."""
    fields = table.schema().fields
    written = pq.read_schema(path)
    ids = {int(each.metadata[_FIELD_ID]) for each in written if each.metadata and _FIELD_ID in each.metadata}
    names = None
    if len(ids) < len(written):
        names = _mapped_names(table, written.names)
        if ids or names is None:
            return None
        ids = {field.field_id for field, name in zip(fields, names, strict=True) if name in written.names}
    in_folders = {f.source_id for f in table.specs()[file.data.spec_id].fields if str(f.transform) == "identity"}
    missing = (field for field in fields if field.field_id not in ids)
    if any(field.field_id in in_folders or field.initial_default is not None for field in missing):
        return None
    return _Source(path, names)


def _mapped_names(table: Table, written: Sequence[str]) -> tuple[str, ...] | None:
    fields, mapping = table.schema().fields, table.name_mapping()
    # DuckDB matches names without regard to case, and Iceberg does not.
    if (
        mapping is None
        or any(children(f.field_type) for f in fields)
        or len({n.lower() for n in written}) < len(written)
    ):
        return None
    found = {entry.field_id: name for entry in mapping for name in entry.names if name in written}
    return tuple(found.get(field.field_id, f"strata: no column {field.field_id}") for field in fields)


def _spool(table: Table, file: LiveFile, target: Path) -> None:
    """Copy the file's live rows with pyiceberg's reader, which knows delete files, name mappings and defaults."""
    reader = ArrowScan(table.metadata, table.io, table.schema(), AlwaysTrue())
    schema = schema_to_pyarrow(table.schema())
    with pq.ParquetWriter(target, schema) as writer:
        for batch in reader.to_record_batches([FileScanTask(file.data, set(file.deletes))]):
            writer.write_batch(batch.cast(schema))
