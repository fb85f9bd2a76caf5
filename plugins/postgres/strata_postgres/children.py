"""The child tables of a partitioned table. They live in Strata's own schema, out of users' way."""

from __future__ import annotations

from contextlib import suppress
from datetime import date, timedelta
from functools import partial

from strata_adapters.receipts import digest
from strata_adapters.tables import TEMPORAL, Column, Kind, Relation
from strata_adapters.warehouse import Staged, Warehouse
from strata_postgres.access import make_private, run_all
from strata_postgres.dialect import DIALECT, MOST_CHILDREN
from strata_postgres.locking import TableInUse, when_free

_CHILDREN = """
SELECT p.partrelid, c.relname FROM pg_partitioned_table p
LEFT JOIN pg_inherits i ON i.inhparent = p.partrelid LEFT JOIN pg_class c ON c.oid = i.inhrelid
WHERE p.partrelid = {}::regclass
"""


def add_children(warehouse: Warehouse, staged: Staged, model: str) -> None:
    """Make the children that the staged rows call for, named after the model and readable only through it.

    PostgreSQL refuses a child whose rows the default one holds, so rows that once went there stay there. A range holds
    its lower bound and not its upper one.

    https://www.postgresql.org/docs/current/sql-createtable.html
    """
    column, target = DIALECT.split_column(staged.keys), DIALECT.relation(staged.target)
    listed = warehouse.execute(_CHILDREN.format(DIALECT.literal(target))) if column else []
    if column is None or not listed:
        return
    parent, existing = int(listed[0][0]), {name for _, name in listed if name}
    if len(existing) > MOST_CHILDREN:
        return

    def child(bound: str) -> Relation:
        return warehouse.state_relation(f"{model.encode()[:36].decode(errors='ignore')}_{digest([parent, bound])}")

    missing = [b for b in ("DEFAULT", *_bounds(warehouse, staged.relation, column)) if child(b).name not in existing]
    if missing and "DEFAULT" not in missing:
        held = _bounds(warehouse, child("DEFAULT"), column)
        missing = [bound for bound in missing if bound not in held and len(held) <= 2 * MOST_CHILDREN]
    if new := {child(bound): bound for bound in missing[: MOST_CHILDREN + 1 - len(existing)]}:
        statements = [f"CREATE TABLE {DIALECT.relation(at)} PARTITION OF {target} {bound}" for at, bound in new.items()]
        with suppress(TableInUse):  # the default child takes the rows, and needs no lock
            when_free(warehouse, staged.target, partial(run_all, warehouse, statements))
            make_private(warehouse, *new)


def _bounds(warehouse: Warehouse, table: Relation, column: Column) -> list[str]:
    name, stage = DIALECT.quote(column.name), DIALECT.relation(table)
    most = f"ORDER BY 1 DESC LIMIT {2 * MOST_CHILDREN + 1}"
    if column.type.kind not in TEMPORAL:
        # A bound is stored in a catalog row, so long text is left to the default.
        fits = f"octet_length({name}::text) < 1000"
        values = warehouse.execute(f"SELECT DISTINCT {name}::text FROM {stage} WHERE {fits} {most}")
        return [f"FOR VALUES IN ({DIALECT.literal(text)})" for (text,) in values]
    # Months are in UTC, so that they never overlap those made under another zone.
    zoned = column.type.kind is Kind.TIMESTAMPTZ
    instant, offset = (f"{name} AT TIME ZONE 'UTC'", " 00:00:00+00") if zoned else (f"{name}::timestamp", "")
    plain = f"{name} BETWEEN '1000-01-01' AND '9000-01-01'"
    months = warehouse.execute(
        f"SELECT DISTINCT date_trunc('month', {instant})::date FROM {stage} WHERE {plain} {most}"
    )
    return [f"FOR VALUES FROM ('{month}{offset}') TO ('{_next_month(month)}{offset}')" for (month,) in months]


def _next_month(month: date) -> date:
    return (month + timedelta(days=31)).replace(day=1)
