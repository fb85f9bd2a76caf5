"""What a query returns."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from strata_adapters.execution.results import ModelStatus
from strata_adapters.tables import Column
from strata_adapters.warehouse import Row

if TYPE_CHECKING:
    from strata_adapters.catalog.objects.vocabulary import Description


@dataclass(frozen=True)
class Read:
    """Something that a query read. `coordinate` is its full name in the warehouse, and None for files."""

    name: str
    #: model, source, table, view or files.
    kind: str
    coordinate: str | None = None
    #: What the catalog says of it, on a lake.
    description: Description | None = None
    #: Of a model, if its state was told.
    status: ModelStatus | None = None


@dataclass(frozen=True)
class QueryResult:
    """`rows` can be gone through once, while the connection is open. Two columns may have one name."""

    columns: tuple[Column, ...]
    rows: Iterator[Row]
    reads: tuple[Read, ...]
    warnings: tuple[str, ...] = ()
