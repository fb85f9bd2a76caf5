"""The columns that a dbt project says are unique in a node."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any


def declared_keys(manifest: Any) -> dict[str, list[list[str]]]:
    """By id: the `unique_key`, then the primary key, then what tests hold to be unique."""
    written: dict[str, list[object]] = defaultdict(list)
    for name, node in manifest.nodes.items():
        written[name] += [getattr(node.config, "unique_key", None), *_primary_keys(node)]
    for node in manifest.nodes.values():
        test = getattr(node, "test_metadata", None)
        if test and test.name in ("unique", "unique_combination_of_columns"):
            written[node.attached_node].append(test.kwargs.get("combination_of_columns") or node.column_name)
    return {name: [_columns(key) for key in keys if key] for name, keys in written.items()}


def _primary_keys(node: Any) -> Iterator[list[str]]:
    yield from (each.columns for each in getattr(node, "constraints", ()) if _is_primary(each))
    yield [column.name for column in node.columns.values() if any(map(_is_primary, column.constraints))]


def _is_primary(constraint: Any) -> bool:
    return bool(constraint.type.value == "primary_key")


def _columns(key: object) -> list[str]:
    names = key if isinstance(key, list | tuple) else str(key).split(",")
    return [str(name).strip(' "`') for name in names]
