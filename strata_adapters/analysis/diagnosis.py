"""Finds, after the warehouse refused a model, a column that exists nowhere."""

from __future__ import annotations

import re
from collections.abc import Iterable

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError


def unknown_column(sql: str, dialect: str, input_columns: Iterable[str], complaint: str) -> tuple[str, set[str]] | None:
    """A column that the complaint mentions and that neither an input nor the query defines, with those that are."""
    try:
        tree = sqlglot.parse_one(sql, read=dialect)
    except SqlglotError:
        return None
    defined = {*input_columns, *(alias.alias for alias in tree.find_all(exp.Alias))}
    defined |= {name.name for alias in tree.find_all(exp.TableAlias) for name in alias.columns}
    folded = {name.lower() for name in defined}
    for column in tree.find_all(exp.Column, bfs=False):
        mentioned = re.search(rf"(?<!\w){re.escape(column.name)}(?!\w)", complaint, re.IGNORECASE)
        if mentioned and not column.is_star and column.name.lower() not in folded:
            return column.name, defined
    return None
