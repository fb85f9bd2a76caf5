"""Strata's own indexes, on the columns by which a refresh by key looks rows up."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from strata_adapters.receipts import digest
from strata_adapters.tables import Relation
from strata_adapters.warehouse import Warehouse
from strata_postgres.access import regclass
from strata_postgres.dialect import DIALECT

#: What tells them from users' indexes.
PREFIX = "strata_index_"
#: A column with fewer values picks out too many rows, or is in a table that is scanned as quickly.
LEAST_VALUES = 1_000
_FEW_ROWS = 16
_CANDIDATES = """
SELECT a.attname, c.oid, a.attlen > 0, reltuples / nullif(distinct_values, 0), EXISTS (
  SELECT FROM pg_index WHERE indrelid = c.oid AND indkey[0] = attnum AND indisvalid AND indpred IS NULL)
FROM pg_class c JOIN pg_attribute a ON attrelid = c.oid
JOIN pg_stats s ON (schemaname, tablename, s.attname, inherited) = ({schema}, {name}, a.attname, relkind = 'p'),
LATERAL (SELECT CASE WHEN n_distinct < 0 THEN -n_distinct * reltuples ELSE n_distinct END) AS d (distinct_values)
WHERE c.oid = {table} AND distinct_values >= {values}
"""
_OWN = f"""
SELECT format('DROP INDEX %s', indexrelid::regclass) FROM pg_index JOIN pg_class ON oid = indexrelid
WHERE indrelid = {{}} AND starts_with(relname, '{PREFIX}')
"""


def creations(warehouse: Warehouse, table: Relation, lookups: Collection[Sequence[str]]) -> list[str]:
    """One column serves each lookup, unless someone has indexed one already."""
    # A table that dbt has just built has no statistics yet.
    if warehouse.execute(f"SELECT 1 FROM pg_class WHERE oid = {regclass(table)} AND reltuples < 0"):
        warehouse.execute(f"ANALYZE {DIALECT.relation(table)}")
    names = {"schema": DIALECT.literal(str(table.schema)), "name": DIALECT.literal(table.name)}
    asked = _CANDIDATES.format(**names, table=regclass(table), values=LEAST_VALUES)
    found = {DIALECT.quote(name): about for name, *about in warehouse.execute(asked)}
    indexed, statements = {name for name, about in found.items() if about[3]}, []
    for lookup in sorted(lookups, key=len):
        rows_per_value = {name: found[name][2] for name in lookup if name in found}
        if not rows_per_value or indexed & rows_per_value.keys():
            continue
        # Of columns that are all narrow enough, the coarsest has the smallest index, and is likeliest to be shared.
        narrow = [name for name, rows in rows_per_value.items() if rows <= max(_FEW_ROWS, min(rows_per_value.values()))]
        indexed.add(column := max(narrow, key=rows_per_value.__getitem__))
        oid, has_fixed_size = found[column][:2]
        # A b-tree would refuse a long value, and with it the row.
        method, name = "btree" if has_fixed_size else "hash", PREFIX + digest([oid, column])
        statements.append(f"CREATE INDEX {name} ON {DIALECT.relation(table)} USING {method} ({column})")
    return statements


def removals(warehouse: Warehouse, table: Relation) -> list[str]:
    return [sql for (sql,) in warehouse.execute(_OWN.format(regclass(table)))]
