"""What a model's rows must satisfy before they are published: `not null`, and keys that are unique."""

from __future__ import annotations

from collections.abc import Sequence

from strata_adapters.dialect import listed_columns
from strata_adapters.errors import ModelError
from strata_adapters.language.declarations import Text
from strata_adapters.project.contracts import KEPT, require_column
from strata_adapters.project.graph import Model
from strata_adapters.tables import Column
from strata_adapters.warehouse import Warehouse

_EXAMPLES = 5


def check_rows(warehouse: Warehouse, model: Model, columns: Sequence[Column], staged: str, kept: str | None) -> None:
    """Check `not null` and `primary_key`. `kept` selects the rows of the table that a partial refresh leaves."""
    required = [promised.name for promised in model.contract if promised.not_null]
    refuse_nulls(warehouse, staged, columns, required, "the contract's `not null`")
    if key := model.declared.primary_key:
        refuse_nulls(warehouse, staged, columns, key, "primary_key")
        names = ", ".join(warehouse.dialect.quote(require_column(columns, text, "primary_key").name) for text in key)
        whole = (
            f"(SELECT {names} FROM {staged} UNION ALL SELECT {names} FROM ({kept}) AS strata_kept)" if kept else staged
        )
        refuse_duplicates(warehouse, whole, columns, key, "primary_key", KEPT)


def refuse_nulls(
    warehouse: Warehouse, table: str, columns: Sequence[Column], names: Sequence[Text], clause: str
) -> None:
    if not names:
        return
    quoted = [warehouse.dialect.quote(require_column(columns, text, clause).name) for text in names]
    counts = ", ".join(f"COUNT(*) - COUNT({name}) AS n{number}" for number, name in enumerate(quoted))
    for text, nulls in zip(names, warehouse.execute(f"SELECT {counts} FROM {table} AS strata_q")[0], strict=True):
        if nulls:
            problem = f"{clause} is broken: {text.value} is NULL in {int(nulls):,} of the rows"
            raise ModelError(problem, hint=f"Filter those rows out, or fill them. {KEPT}", position=text.position())


def refuse_duplicates(
    warehouse: Warehouse, table: str, columns: Sequence[Column], names: Sequence[Text], clause: str, hint: str
) -> None:
    dialect = warehouse.dialect
    key = [require_column(columns, text, clause) for text in names]
    texts = ", ".join(f"{dialect.to_text(dialect.quote(c.name), c.type)} AS strata_{n}" for n, c in enumerate(key))
    grouped = listed_columns(dialect, key)
    found = warehouse.execute(
        f"SELECT {texts}, COUNT(*) AS strata_rows FROM {table} AS strata_q GROUP BY {grouped} HAVING COUNT(*) > 1"
        f" ORDER BY 1 LIMIT {_EXAMPLES}"
    )
    if found:
        examples = "; ".join(
            ", ".join(f"{column.name} = {value}" for column, value in zip(key, values, strict=True)) + f" ({rows} rows)"
            for *values, rows in found
        )
        problem = f"{clause} has duplicates"
        raise ModelError(f"{problem}: {examples}", hint=hint, position=names[0].position(), outline=problem)
