"""dbt's nodes, as far as they are known before they are compiled."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

BUILT = ("model", "seed", "snapshot")
TESTS = ("test", "unit_test")
_PERIOD_SECONDS = {"minute": 60, "hour": 3600, "day": 86400}


@dataclass(frozen=True)
class Node:
    """A model, seed, snapshot, test or source. `parents` are ids, with ephemeral models looked through.

    `table` is its database, schema and name; `sql_name` is how SQL names it.
    """

    id: str
    kind: str
    name: str
    path: str
    table: tuple[str | None, ...] = ()
    sql_name: str | None = None
    materialized: str = ""
    parents: tuple[str, ...] = ()
    code: str = ""
    meta: dict[str, Any] = field(default_factory=dict)
    newest_sql: str | None = None
    allowed_seconds: int | None = None

    @property
    def is_test(self) -> bool:
        return self.kind in TESTS

    @property
    def settles(self) -> bool:
        """Whether running it again may change it again, as with an incremental model."""
        return self.kind == "model" and self.materialized not in ("table", "view")

    @property
    def is_view(self) -> bool:
        return self.materialized == "view"


def read_nodes(manifest: Any, selected: Collection[str]) -> list[Node]:
    """All that has a table, and the selected tests."""
    nodes = list(map(_source, manifest.sources.values()))
    for entry in (*manifest.nodes.values(), *manifest.unit_tests.values()):
        kind = str(entry.resource_type)
        if kind in TESTS and entry.unique_id in selected:
            parents = tuple(parents_of(manifest, entry)) if kind == "test" else ()
            nodes.append(Node(entry.unique_id, kind, entry.name, entry.original_file_path, parents=parents))
        elif kind in BUILT and not entry.is_ephemeral_model:
            nodes.append(_built(manifest, entry))
    return nodes


def with_descendants(manifest: Any, ids: Collection[str]) -> set[str]:
    """Of the nodes that are built."""
    manifest.build_parent_and_child_maps()
    waiting, found = list(ids), set()
    while waiting:
        if (name := waiting.pop()) not in found and name.partition(".")[0] in BUILT:
            found.add(name)
            waiting += manifest.child_map[name]
    return found


def _built(manifest: Any, entry: Any) -> Node:
    version = getattr(entry, "version", None)
    return Node(
        id=entry.unique_id,
        kind=str(entry.resource_type),
        name=entry.name + (f"_v{version}" if version else ""),
        path=entry.original_file_path,
        table=(entry.database, entry.schema, entry.alias),
        sql_name=entry.relation_name,
        materialized=entry.config.materialized,
        parents=tuple(dict.fromkeys(parents_of(manifest, entry))),
        code=entry.raw_code or "",
        meta=_own_meta(entry),
    )


def _own_meta(entry: Any) -> dict[str, Any]:
    meta = (entry.meta or {}) | (getattr(entry.config, "meta", None) or {})
    return {key: value for key, value in meta.items() if str(key).startswith("strata")}


def parents_of(manifest: Any, entry: Any) -> Iterator[str]:
    waiting, seen = list(entry.depends_on_nodes), set()
    while waiting:
        if (name := waiting.pop()) not in seen:
            seen.add(name)
            if (parent := manifest.nodes.get(name)) and parent.is_ephemeral_model:
                waiting += parent.depends_on_nodes
            else:
                yield name


def _source(entry: Any) -> Node:
    promise, newest = entry.freshness, None
    limits = filter(None, [promise.error_after, promise.warn_after] if promise else [])
    seconds = [limit.count * _PERIOD_SECONDS[str(limit.period)] for limit in limits]
    if query := entry.loaded_at_query:
        newest = "SELECT (" + re.sub(r"\{\{\s*this\s*\}\}", lambda _: entry.relation_name, query) + "\n) AS loaded_at"
    elif column := entry.loaded_at_field:
        where = f" WHERE {promise.filter}\n" if promise and promise.filter else ""
        newest = f"SELECT {column} AS loaded_at FROM {entry.relation_name}{where}"
    return Node(
        id=entry.unique_id,
        kind="source",
        name=f"{entry.source_name}.{entry.name}",
        path=entry.original_file_path,
        table=(entry.database, entry.schema, entry.identifier),
        sql_name=entry.relation_name,
        meta=(entry.source_meta or {}) | _own_meta(entry),
        newest_sql=newest,
        allowed_seconds=seconds[0] if seconds else None,
    )
