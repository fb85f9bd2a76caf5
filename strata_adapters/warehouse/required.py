"""All that a plugin must write."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import ClassVar

from strata_adapters.dialect import Dialect
from strata_adapters.tables import Column, Relation, TableInfo
from strata_adapters.warehouse.values import Row, Settings


class Required(ABC):
    """Set `schemes` and `dialect`, and write four methods. The constructor only reads the URL; connect on first use.

    Models build in parallel, so each thread needs a connection, and so a transaction, of its own.
    """

    schemes: ClassVar[tuple[str, ...]]
    dialect: Dialect

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        #: Where models go.
        self.schema: str | None = self.dialect.default_schema
        #: The catalog of `schema`, if a model may also be named through it.
        self.catalog: str | None = None

    @abstractmethod
    def execute(self, sql: str) -> list[Row]:
        """Run one statement, in the zone of `settings`, and return its rows. Outside `transaction` it commits.

        Raises WarehouseError when the statement is refused, and ConnectionFailed when no statement could run.
        """

    @abstractmethod
    def describe(self, select: str) -> tuple[Column, ...]:
        """The columns of a query, without running it."""

    @abstractmethod
    def tables(self, relations: Collection[Relation]) -> dict[Relation, TableInfo]:
        """What the catalog says of those that exist, in a number of statements that does not grow with them."""

    @abstractmethod
    def close(self) -> None:
        """Close every thread's connection. A later statement connects again."""
