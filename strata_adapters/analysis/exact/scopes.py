"""What each name in a SELECT means."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from sqlglot import exp

from strata_adapters.analysis.exact.values import PENDING, Value


@dataclass(frozen=True)
class Output:
    """A column of a query or a table. `name` is as the warehouse stores it, and None for an expression without one."""

    name: str | None
    value: Value


@dataclass(frozen=True)
class Table:
    """One item of a FROM clause. `alias` is quoted. If it `is_open`, it has columns that are not known."""

    name: str
    alias: str
    columns: list[Output]
    is_open: bool = False


@dataclass
class Scope:
    """`columns` are what `*` gives. `aliases` holds the select list's expressions by name, as far as it is done."""

    outer: Scope | None = None
    tables: list[Table] = field(default_factory=list)
    columns: list[tuple[Table | None, Output]] = field(default_factory=list)
    aliases: dict[str, Value] = field(default_factory=dict)
    #: The names that the select list gives to something other than the column of that name.
    shadowed: frozenset[str] = frozenset()
    windows: dict[str, exp.Expr] = field(default_factory=dict)

    @property
    def is_open(self) -> bool:
        return any(table.is_open for table in self.tables)

    def add(self, table: Table) -> None:
        self.tables.append(table)
        self.columns += [(table, column) for column in table.columns]

    def column(self, name: str, qualifier: str = "") -> Value | None:
        """The column of the FROM clause that has this name."""
        tables = [table for table in self.tables if table.name.lower() == qualifier.lower()]
        offered = [(table, column) for table in tables for column in table.columns] if qualifier else self.columns
        found = [(table, column) for table, column in offered if (column.name or "").lower() == name.lower()]
        if not found:
            return None
        table, column = next((each for each in found if each[1].name == name), found[0])
        # Where the name is also an alias, engines differ on which of the two it means. A name in two tables stays bare.
        needs_table = qualifier or (name.lower() in self.shadowed and len(found) == 1)
        return in_table(table, column.value) if needs_table else column.value

    def guess(self, quoted: str, qualifier: str) -> Value | None:
        """A column that a table with unknown columns may have."""
        tables = [t for t in self.tables if t.is_open and (not qualifier or t.name.lower() == qualifier.lower())]
        return in_table(tables[0] if qualifier else None, Value(quoted, PENDING, reads_rows=True)) if tables else None


def in_table(table: Table | None, value: Value) -> Value:
    return replace(value, sql=f"{table.alias}.{value.sql}") if table and table.alias else value
