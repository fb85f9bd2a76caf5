"""What the catalog's commands print for people."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from strata_adapters.planning.reasons import counted
from strata_adapters.report import catalog_json
from strata_adapters.report.rows import table
from strata_adapters.report.text import Line

if TYPE_CHECKING:
    from strata_adapters.catalog.objects.vocabulary import Description, Entry, History, Migrated, Settled, Written
    from strata_adapters.store import Vacuumed


def said(sentence: str) -> Iterator[Line]:
    yield [(sentence, "")]


def listing(entries: Sequence[Entry]) -> Iterator[Line]:
    rows = [(entry.kind, entry.coordinate, entry.tier, entry.comment) for entry in entries]
    return table_or(("kind", "coordinate", "tier", "comment"), rows, "There is nothing here.")


def files(sizes: Mapping[str, int]) -> Iterator[Line]:
    rows = [(path, _size(size)) for path, size in sorted(sizes.items())]
    return table_or(("path", "size"), rows, "There is no file here.", right={"size"})


def changed(verb: str, entry: Entry) -> Iterator[Line]:
    yield [(f"{verb} {entry.kind} ", ""), (entry.coordinate, "bold")]


def described(description: Description) -> Iterator[Line]:
    facts = catalog_json.described(description)["object"]
    yield [(f"{facts.pop('kind')} ", ""), (facts.pop("coordinate"), "bold")]
    columns = facts.pop("columns")
    facts["primary_key"] = ", ".join(facts["primary_key"])
    facts["provenance"] = "; ".join(map(str, description.entry.provenance))
    if facts.pop("declared_tier") is None and facts["tier"]:
        facts["tier"] += " (inherited)"
    facts["size"] = None if description.size is None else _size(description.size)
    for name, value in facts.items():
        if value not in (None, ""):
            yield [(f"  {name.replace('_', ' '):<14}", "dim"), (f"{value:,}" if isinstance(value, int) else value, "")]
    if columns:
        yield []
        yield from table_or(("column", "type"), [(each["name"], each["type"]) for each in columns], "")


def imported(write: Written) -> Iterator[Line]:
    if write.repeated:
        return _repeated(write)
    return said(f"Imported {counted(write.rows or 0, 'row')} into {write.entry.coordinate}")


def rolled_back(write: Written, snapshot: int) -> Iterator[Line]:
    return _repeated(write) if write.repeated else said(f"Restored {write.entry.coordinate} to snapshot {snapshot}")


def history(found: History) -> Iterator[Line]:
    rows = [
        (
            *(each[name] for name in ("id", "committed_at", "action", "added_rows", "removed_rows", "rows")),
            each["operation"],
            "current" if each["current"] else "undone" if each["undone"] else "",
        )
        for each in catalog_json.history(found)["snapshots"]
    ]
    header = ("snapshot", "committed", "action", "added", "removed", "rows", "operation", "state")
    return table_or(header, rows, f"{found.entry.coordinate} has no snapshot yet.", right={"added", "removed", "rows"})


def vacuumed(tables: Mapping[str, Vacuumed], applied: bool) -> Iterator[Line]:
    rows = [(name, v.snapshots, v.files, _size(v.size)) for name, v in tables.items() if v.snapshots or v.files]
    header = ("table", "snapshots", "files", "size")
    yield from table_or(header, rows, "There is nothing to delete.", right=header[1:])
    if rows:
        total = _size(sum(each.size for each in tables.values()))
        yield [(f"Freed {total}." if applied else f"Would free {total}. Nothing was deleted.", "bold")]


def reconciled(settled: Sequence[Settled]) -> Iterator[Line]:
    rows = [(each.outcome, each.kind, each.coordinate, each.operation) for each in settled]
    return table_or(("outcome", "kind", "object", "operation"), rows, "No write is open.")


def migrated(tables: Sequence[Migrated], applied: bool) -> Iterator[Line]:
    rows = [(each.outcome, each.coordinate, each.source, each.destination, each.why) for each in tables]
    yield from table_or(("outcome", "table", "from", "to", "why"), rows, "There is no table to move.")
    if rows and not applied:
        yield [("Nothing was changed. Add --apply to move them.", "bold")]


def _repeated(write: Written) -> Iterator[Line]:
    return said(f"The operation {write.operation} was already done on {write.entry.coordinate}; nothing was written.")


def table_or(
    header: Sequence[str], rows: Sequence[Sequence[object]], if_empty: str, right: Collection[str] = ()
) -> Iterator[Line]:
    if not rows:
        return said(if_empty)
    cells = (["" if value is None else value for value in row] for row in rows)
    drawn = table(header, cells, [name in right for name in header])
    return ([(line, "dim" if number < 2 else "")] for number, line in enumerate(drawn))


def _size(count: int) -> str:
    for power, unit in ((4, "TB"), (3, "GB"), (2, "MB"), (1, "kB")):
        if count >= 1000**power:
            return f"{count / 1000**power:.1f} {unit}"
    return f"{count} B"
