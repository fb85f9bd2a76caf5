"""How level 1 imitates one warehouse on DuckDB, and the rules that it holds the warehouse's SQL to."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar

from sqlglot import exp

from strata_adapters.tables import Column


class RuleBroken(AssertionError):
    """A statement that the real warehouse would refuse. It is no WarehouseError, so nothing in Strata swallows it."""


class Profile:
    """Subclass it, and state how the warehouse differs. Nothing here may import the plugin that it judges."""

    #: The method of the plugin's Warehouse that hands text to the driver, as `execute` does. Level 1 replaces it.
    sends_through: str = "execute"
    #: DuckDB statements, such as macros that stand in for the native hash.
    setup: Sequence[str] = ()
    #: Lock and metadata statements that are not run, by name. Each pattern must match from the statement's start.
    not_run: ClassVar[Mapping[str, str]] = {}
    #: Whether DDL commits an open transaction. If so, DDL inside one breaks a rule.
    ddl_commits: bool = False
    #: The most characters that are sent at once.
    longest_statement: int | None = None

    def check_layout(self, create: exp.Create, columns: Sequence[Column]) -> None:
        """Raise RuleBroken unless the warehouse accepts this CREATE TABLE. Its layout is dropped afterwards."""

    def parseable(self, sql: str) -> str:
        """The statement without a clause that the warehouse takes and sqlglot does not."""
        return sql

    def rewrite(self, statement: exp.Expr) -> list[exp.Expr]:
        """The statements that DuckDB should run for this one. Raise RuleBroken for what the warehouse lacks."""
        return [statement]
