"""Views that PostgreSQL does not know to read their table, so that they never stand in the way of a change to it.

It records no dependency for a function whose body is a string, and still plans through the function.
https://www.postgresql.org/docs/current/ddl-depend.html
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from strata_adapters.dialect import listed_columns
from strata_adapters.receipts import digest
from strata_adapters.tables import Column, Relation
from strata_postgres.dialect import DIALECT

FUNCTION_PREFIX = "strata_view_"


def creation(view: Relation, rows: str, columns: Sequence[Column]) -> str:
    body = DIALECT.literal(f"SELECT {listed_columns(DIALECT, columns)} FROM {rows} AS strata_q")
    typed = ", ".join(f"{DIALECT.quote(column.name)} {column.type}" for column in columns)
    return (
        f"CREATE OR REPLACE FUNCTION {_function(view)} RETURNS SETOF record LANGUAGE sql STABLE PARALLEL SAFE"
        f" AS {body}; CREATE VIEW {DIALECT.relation(view)} AS SELECT * FROM {_function(view)} AS t ({typed})"
    )


def removal(view: Relation) -> str:
    return f"DROP VIEW IF EXISTS {DIALECT.relation(view)}; DROP FUNCTION IF EXISTS {_function(view)}"


def _function(view: Relation) -> str:
    return f"{DIALECT.relation(replace(view, name=FUNCTION_PREFIX + digest(view.name)))}()"
