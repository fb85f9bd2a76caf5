"""Traces the columns of a model, or of any query. SQL that cannot be followed makes them approximate."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from strata_adapters.analysis.edges import INPUT_SCHEMA
from strata_adapters.dialect import Dialect
from strata_adapters.project.graph import Model
from strata_adapters.tracing import Traced, as_read, untraced

if TYPE_CHECKING:
    from sqlglot import exp

#: The names of an input's columns, if they are known.
ColumnsOf = Callable[[str], Sequence[str] | None]


def trace_model(model: Model, dialect: Dialect, columns_of: ColumnsOf) -> list[Traced]:
    """Sources are named as in `model.reads`."""
    if model.code:
        return untraced(model.reads)
    from sqlglot import parse_one
    from sqlglot.errors import SqlglotError

    tables = [f"{INPUT_SCHEMA}.t{number}" for number in range(len(model.slots))]
    try:
        tree = parse_one(model.query.fill(tables, dialect, datetime.now(UTC)), read=dialect.sqlglot_name)
    except (SqlglotError, RecursionError):
        return untraced(model.reads)
    inputs = dict(zip(tables, model.slots, strict=True))
    return trace_tree(tree, lambda table: inputs.get(f"{table.db}.{table.name}"), columns_of, model.reads)


def trace_tree(
    tree: exp.Expr, input_of: Callable[[exp.Table], str | None], columns_of: ColumnsOf, inputs: Iterable[str]
) -> list[Traced]:
    from strata_adapters.analysis.column_lineage import trace_query

    def read(table: exp.Table) -> list[Traced]:
        name = input_of(table)
        return untraced(()) if name is None else as_read(name, columns_of(name))

    try:
        return trace_query(tree, read)
    except RecursionError:
        return untraced(inputs)
