"""Works out the lineage record of a write. The rows matter more: where the analysis fails, columns are approximate."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath

from strata_adapters.catalog.index.lineage import Read, Record
from strata_adapters.catalog.objects.vocabulary import Entry, PlannedQuery
from strata_adapters.catalog.writes.door import Door
from strata_adapters.provenance import Labels
from strata_adapters.redaction import redact
from strata_adapters.tables import Column, Relation
from strata_adapters.tracing import ANY, Traced, fitted, untraced
from strata_adapters.warehouse import About


def of_import(file: PurePath, labels: Labels, *, replaces: bool) -> Record:
    """Each column comes from the file's column of the same name."""
    read = _file(file.name, labels)
    return Record("table", (read,), (Traced(ANY, frozenset({(read.key, ANY)})),), replaces)


def of_reads(entries: Iterable[Entry], *, replaces: bool) -> Record | None:
    reads = {read.key: read for read in map(_object, entries)}
    return Record("table", tuple(reads.values()), tuple(untraced(reads)), replaces) if reads or replaces else None


def of_query(door: Door, sql: str, planned: PlannedQuery, columns: Sequence[Column]) -> Record:
    from strata_adapters.catalog.access.parsing import name_parts, named_tables, parse_query
    from strata_adapters.catalog.access.queries import QueryPlanner
    from strata_adapters.project.tracing import trace_tree

    tree = parse_query(sql)[1]
    named = {id(table): entry for table in named_tables(tree) if (entry := door.directory.at(name_parts(table)))}
    entries = {entry.coordinate: entry for entry in named.values()}
    known = {each.entry.coordinate: each.columns for each in planned.reads}

    def columns_of(name: str) -> list[str]:
        found = known.get(name) or door.store.engine.describe(QueryPlanner(door).plan_object(entries[name]))
        return [column.name for column in found]

    def trace() -> list[Traced]:
        names = {at: entry.coordinate for at, entry in named.items()}
        return trace_tree(tree, lambda table: names.get(id(table)), columns_of, entries)

    return _record("table", {name: _object(entry) for name, entry in entries.items()}, trace, columns)


def of_model(find: Callable[[Relation], Entry | None], about: About, columns: Sequence[Column]) -> Record:
    reads = {}
    for origin in about.inputs:
        if origin.relation is None:
            reads[origin.name] = _file(PurePath(origin.name).name, origin.labels)
        elif entry := find(origin.relation):
            reads[origin.name] = _object(entry)
    return _record("model", reads, about.trace or (lambda: untraced(reads)), columns)


def _record(
    kind: str, reads: Mapping[str, Read], trace: Callable[[], Sequence[Traced]], columns: Sequence[Column]
) -> Record:
    try:
        traced = trace()
    except Exception:
        traced = untraced(reads)
    keyed = (
        replace(each, sources=frozenset((reads[name].key, column) for name, column in each.sources if name in reads))
        for each in fitted(traced, [column.name for column in columns])
    )
    return Record(kind, tuple({read.key: read for read in reads.values()}.values()), tuple(keyed))


def _object(entry: Entry) -> Read:
    return Read("outside", entry.coordinate) if entry.outside else Read("object", entry.id)


def _file(name: str, labels: Labels) -> Read:
    # A file's name need not be UTF-8.
    return Read("file", redact(name).encode(errors="backslashreplace").decode(), labels)
