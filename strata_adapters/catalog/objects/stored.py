"""What the door puts on a table and on its snapshots, and reads back from them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime

from strata_adapters.dialect import Dialect, listed_columns
from strata_adapters.errors import StrataError, WarehouseError
from strata_adapters.store import Scan, Snapshot, StoredTable
from strata_adapters.tables import Column

#: Raise it when an older release would misread these notes.
FORMAT_VERSION = 1

# Properties of a table
OBJECT_ID = "strata.object-id"
LAST_ROLLBACK = "strata.rollback-operation-id"
# Notes on a snapshot
FORMAT = "strata.format"
OPERATION_ID = "strata.operation-id"
FIRST_ROW = "strata.first-row"
ROWS_VERSION = "strata.rows-version"
RECEIPT = "strata.receipt"

#: The columns that the door fills, and their types.
RESERVED = {"__row_index": "BIGINT", "__row_id": "VARCHAR", "__created_at": "TIMESTAMP WITH TIME ZONE"}


def check_format(table: StoredTable, name: str) -> None:
    version = table.current.notes.get(FORMAT, "1") if table.current else "1"
    if not version.isdigit() or int(version) > FORMAT_VERSION:
        hint = f"Upgrade Strata: this release reads formats up to {FORMAT_VERSION}."
        raise StrataError(f"{name} was last written in format {version}, by a later Strata", hint=hint)


def visible(columns: Iterable[Column]) -> tuple[Column, ...]:
    return tuple(column for column in columns if column.name not in RESERVED)


def with_reserved(columns: Sequence[Column], dialect: Dialect) -> tuple[Column, ...]:
    for column in columns:
        if column.name.lower() in RESERVED:
            raise WarehouseError(f"the column name {column.name} is reserved", hint="Rename that column, or omit it.")
    return (*columns, *(Column(name, dialect.parse_type(native)) for name, native in RESERVED.items()))


def scan_visible(
    table: StoredTable, dialect: Dialect, files: Collection[str] | None = None, file_column: str | None = None
) -> Scan:
    scan, label = table.scan(files, file_column), f", {dialect.quote(file_column)}" if file_column else ""
    return Scan(f"SELECT {listed_columns(dialect, visible(table.columns))}{label} FROM ({scan.sql})", scan.paths)


def stamped(select: str, columns: Sequence[Column], first_row: int, write_id: str, dialect: Dialect) -> str:
    """Exactly `columns`: the reserved ones are made up, and the others come from `select`."""
    made = {
        "__row_id": f"{dialect.literal(f'{write_id}-')} || __row_index AS __row_id",
        "__created_at": f"{dialect.instant(datetime.now(UTC))} AS __created_at",
    }
    values = ", ".join(made.get(column.name) or dialect.quote(column.name) for column in columns)
    numbered = f"SELECT *, CAST({first_row - 1} + ROW_NUMBER() OVER () AS BIGINT) AS __row_index FROM (\n{select}\n)"
    return f"SELECT {values} FROM ({numbered})"


def next_row(table: StoredTable) -> int:
    last = last_noting(table, FIRST_ROW)
    return int(last.notes[FIRST_ROW]) + last.added_rows if last else table.count()


def last_noting(table: StoredTable, note: str) -> Snapshot | None:
    return next((snapshot for snapshot in table.ancestry() if note in snapshot.notes), None)


def rows_version(table: StoredTable) -> str:
    """Changes whenever the rows may have. A snapshot that only carries a receipt, or compacts files, keeps it."""
    version = ""
    for snapshot in table.ancestry():
        version = snapshot.notes.get(ROWS_VERSION) or str(snapshot.id)
        # Another writer can change columns without a snapshot.
        if snapshot.schema_version != table.schema_version:
            return f"{version.partition('+')[0]}+{table.schema_version}"
        if ROWS_VERSION in snapshot.notes or snapshot.operation != "replace":
            break
    return version


def state_of(table: StoredTable) -> tuple[object, ...]:
    """Equal for two loads of a table only if they read alike."""
    return table.uuid, table.current and table.current.id, table.columns, table.schema_version


def snapshot_of(table: StoredTable | None, operation_id: str) -> Snapshot | None:
    snapshots = reversed(table.snapshots) if table else ()
    return next((each for each in snapshots if each.notes.get(OPERATION_ID) == operation_id), None)
