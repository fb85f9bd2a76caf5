"""A connection to one warehouse.

A plugin must write the four methods of `required`. It may override the standard SQL of `defaults`, `schemas` and
`objects`, and may take up any of the `abilities`.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Self

from strata_adapters.keys import as_expression
from strata_adapters.warehouse.abilities import (
    ArrowBatches,
    Billing,
    ChangeFeeds,
    DbtProfiles,
    Embedded,
    FileLists,
    FileSources,
    Indexes,
    Labelling,
    PrivateCopies,
    RowStorage,
)
from strata_adapters.warehouse.defaults import Reading
from strata_adapters.warehouse.objects import Objects
from strata_adapters.warehouse.values import (
    About,
    Blocks,
    Feed,
    Loan,
    Origin,
    Row,
    Settings,
    Staged,
    StagedView,
    TableFiles,
)

__all__ = [
    "About",
    "Blocks",
    "Feed",
    "Loan",
    "Origin",
    "Row",
    "Settings",
    "Staged",
    "StagedView",
    "TableFiles",
    "Warehouse",
]


class Warehouse(
    Reading,
    Objects,
    FileSources,
    FileLists,
    ChangeFeeds,
    Billing,
    Embedded,
    PrivateCopies,
    RowStorage,
    Indexes,
    ArrowBatches,
    Labelling,
    DbtProfiles,
):
    """What a plugin subclasses, and what `connect` returns."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def materialize(self, name: str, sql: str, partition_by: Sequence[str] | None = None) -> None:
        """Make or replace the table `name` from a query. No receipt is written, so it is not a model."""
        target = self.model_relation(name)
        select = f"SELECT * FROM (\n{sql.strip().rstrip(';')}\n) AS strata_q"
        keys = self.typed_keys(list(map(as_expression, partition_by or ())), select, self.describe(select))
        self.create_schemas()
        existing = self.tables([target]).get(target)
        with self.staging(target) as stage:
            self.create_table(stage, select, keys)
            columns = self.describe(f"SELECT * FROM {self.dialect.relation(stage)}")
            self.replace_table(Staged(stage, target, columns, keys, existing))

    def confined(self, paths: Collection[str] = (), memory: int | None = None) -> Warehouse | None:
        """A new, read-only connection for a stranger's SQL, if the engine can be made safe for it. Close it.

        It opens no file but `paths`, loads nothing, cannot be configured, and holds at most `memory` bytes.
        """
        return None
