"""Reads a query, and finds and replaces the tables that it names."""

from __future__ import annotations

import re
from collections.abc import Sequence

from sqlglot import ErrorLevel, exp
from sqlglot.errors import SqlglotError

from strata_adapters.analysis.parsing import cte_named, parse_sql
from strata_adapters.analysis.query import slot
from strata_adapters.analysis.splicing import splice
from strata_adapters.analysis.translation import check_kind
from strata_adapters.errors import ProjectError
from strata_adapters.language.declarations import Text

ENGINE_SQL = "duckdb"


def parse_query(sql: str, dialect: str = ENGINE_SQL, where: str = "query") -> tuple[str, exp.Expr]:
    """One read-only statement, as text and as a tree in the engine's dialect."""
    origin = Text(sql, where, sql, 0)
    tree = parse_sql(sql, origin, dialect)
    check_kind(tree, origin, expression=False)
    if dialect == ENGINE_SQL:
        return sql, tree
    try:
        return parse_query(tree.sql(ENGINE_SQL, unsupported_level=ErrorLevel.RAISE), where=where)
    except SqlglotError as error:
        raise ProjectError(f"the SQL cannot be translated from {dialect}: {error}") from None


def named_tables(tree: exp.Expr) -> list[exp.Table]:
    tables = tree.find_all(exp.Table)
    return [table for table in tables if isinstance(table.this, exp.Identifier | exp.Dot) and not cte_named(table)]


def name_parts(table: exp.Table) -> tuple[str, ...]:
    return tuple(part.name for part in table.parts)


def with_tables(sql: str, tree: exp.Expr, replacements: Sequence[tuple[exp.Table, str]]) -> str:
    """The user's own text, with these tables replaced, each under its old name."""
    template = splice(sql, tree, [(table, number) for number, (table, _) in enumerate(replacements)], ENGINE_SQL)
    if template is None:
        raise ProjectError("a table's name in this SQL cannot be read", hint="Write catalog.schema.name.")
    names = {slot(number): name for number, (_, name) in enumerate(replacements)}
    return re.sub("|".join(map(re.escape, names)), lambda match: names[match[0]], template) if names else template
