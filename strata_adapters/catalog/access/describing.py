"""What the catalog says of an object now. None of it is kept in the Index."""

from __future__ import annotations

from dataclasses import replace

from strata_adapters.catalog.access import volumes
from strata_adapters.catalog.access.labelling import labelled
from strata_adapters.catalog.access.reader import Reader
from strata_adapters.catalog.objects import stored
from strata_adapters.catalog.objects.names import check_sql
from strata_adapters.catalog.objects.vocabulary import Description, Entry, PlannedQuery
from strata_adapters.errors import ProjectError, WarehouseError
from strata_adapters.provenance import combine
from strata_adapters.store import StoredTable


def describe(reader: Reader, entry: Entry) -> Description:
    if entry.kind == "volume":
        files = volumes.files(reader, entry, "")
        return Description(entry, files=len(files), size=sum(files.values()), location=volumes.prefix(entry))
    if entry.kind == "view":
        return _describe_view(reader, labelled(reader.directory, entry))
    if entry.kind != "table":
        return Description(entry)
    table = reader.directory.load(entry)
    if table is None:
        return Description(entry, place=entry.place, status="missing")
    writing = not entry.outside and reader.operations.open(entry.id)
    return replace(describe_read(entry, table), status="writing" if writing else "ready")


def plan_query(reader: Reader, sql: str, dialect: str = "duckdb", *, sealed: bool = False) -> PlannedQuery:
    from strata_adapters.catalog.access.queries import QueryPlanner

    planner, seen = QueryPlanner(reader), dict[str, Entry]()
    planned = planner.plan(check_sql(sql), dialect, sealed=sealed)
    reads = tuple(describe_read(labelled(reader.directory, e, seen), table) for e, table in planner.reads.values())
    labels = combine([labelled(reader.directory, entry, seen).labels for entry in planner.named.values()])
    return PlannedQuery(planned, tuple(dict.fromkeys(planner.paths)), reads, labels)


def describe_read(entry: Entry, table: StoredTable | None) -> Description:
    if table is None:
        return Description(entry)
    last = table.current
    files, size, at = (last.files, last.size, last.committed_at) if last else (0, 0, None)
    columns = stored.visible(table.columns)
    return Description(
        entry, columns, table.count(), files, size, at, table.layout or None, table.place, table.location
    )


def _describe_view(reader: Reader, view: Entry) -> Description:
    from strata_adapters.catalog.access.queries import QueryPlanner

    try:
        planner = QueryPlanner(reader)
        return Description(view, planner.columns(planner.plan_object(view)))
    except (ProjectError, WarehouseError):
        return Description(view, status="broken")
