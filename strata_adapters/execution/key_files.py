"""Of a table that is a list of files, those that may hold some keys. On S3, any other would be a wasted download."""

from __future__ import annotations

from collections.abc import Sequence

from strata_adapters.execution.key_sets import KeySet, KeyWork
from strata_adapters.keys import bare_column
from strata_adapters.partitioning import PartitionKey
from strata_adapters.tables import Column, find_column
from strata_adapters.warehouse import TableFiles

#: With more values than this, few files would be spared.
_MOST_VALUES = 10_000


def files_holding(
    work: KeyWork, files: TableFiles, columns: Sequence[Column], keys: KeySet, values: Sequence[str]
) -> set[str]:
    """At least each file with a row for which `keys.may_hold(values)`. Only plain columns narrow them down."""
    found = set(files.versions())
    for at, (value, key_type) in enumerate(zip(values, keys.types, strict=True)):
        column = find_column(columns, bare_column(value) or "")
        if not (found and column and key_type.is_exact and column.type == key_type):
            continue
        if len(texts := work.texts(keys, at, _MOST_VALUES + 1)) <= _MOST_VALUES:
            key = PartitionKey(keys.dialect.quote(column.name), column.type, tuple(columns))
            found.intersection_update(files.holding([key], [(text,) for text in texts]))
    return found
