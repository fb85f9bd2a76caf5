"""Who may use a table, and who receives its changes."""

from __future__ import annotations

from collections.abc import Collection
from functools import partial

from strata_adapters.tables import Relation
from strata_adapters.warehouse import Warehouse
from strata_postgres.dialect import DIALECT
from strata_postgres.locking import when_free

GRANTEE = "CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END"
_REVOKES = f"""
SELECT DISTINCT format('REVOKE ALL ON %s FROM %s', oid::regclass, {GRANTEE})
FROM pg_class, aclexplode(relacl) WHERE oid IN ({{}}) AND grantee <> relowner
"""
_FAMILY = "SELECT {table} UNION SELECT relid FROM pg_partition_tree({table})"
_PUBLISHED = f"""
SELECT 1 FROM pg_publication_tables JOIN pg_namespace n ON n.nspname = schemaname
JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = tablename WHERE c.oid IN ({_FAMILY}) LIMIT 1
"""
_MAY_NEED_IDENTITIES = """
SELECT 1 FROM pg_class WHERE oid = {table} AND (relkind = 'p' AND relreplident <> 'd' OR EXISTS (TABLE pg_publication))
"""
# A child takes its parent's indexes, but not the choice among them.
_IDENTITIES = f"""
SELECT format('ALTER TABLE %s REPLICA IDENTITY %s', c.oid::regclass, coalesce((
  SELECT format('USING INDEX %I', x.relname) FROM pg_index own JOIN pg_class x ON x.oid = own.indexrelid
  JOIN pg_inherits ON inhrelid = own.indexrelid JOIN pg_index above ON above.indexrelid = inhparent
  WHERE own.indrelid = c.oid AND above.indisreplident), 'FULL'))
FROM pg_class c, pg_class root
WHERE root.oid = {{table}} AND c.oid IN ({_FAMILY}) AND c.relkind = 'r' AND c.relreplident = 'd'
  AND (root.relreplident IN ('f', 'i') OR NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)
       AND EXISTS (SELECT FROM pg_publication) AND EXISTS ({_PUBLISHED}))
"""


def regclass(table: Relation) -> str:
    return f"{DIALECT.literal(DIALECT.relation(table))}::regclass"


def oids(tables: Collection[Relation]) -> str:
    """A list, with NULL for each that does not exist."""
    return ", ".join(f"to_regclass({DIALECT.literal(DIALECT.relation(table))})" for table in tables)


def run_all(warehouse: Warehouse, statements: list[str]) -> None:
    if statements:
        warehouse.execute(";\n".join(statements))


def make_private(warehouse: Warehouse, *tables: Relation) -> None:
    """Take back what default privileges gave on new tables. Call it in the transaction that made them."""
    run_all(warehouse, [sql for (sql,) in warehouse.execute(_REVOKES.format(", ".join(map(regclass, tables))))])


def is_under_policy(warehouse: Warehouse, tables: Collection[Relation]) -> bool:
    """Extensions that mask columns mark them with security labels."""
    labelled = "SELECT objoid FROM pg_seclabel WHERE classoid = 'pg_class'::regclass"
    guarded = f"relrowsecurity OR oid IN ({labelled})"
    return bool(warehouse.execute(f"SELECT 1 FROM pg_class WHERE oid IN ({oids(tables)}) AND ({guarded})"))


def is_published(warehouse: Warehouse, table: Relation) -> bool:
    return bool(warehouse.execute(_PUBLISHED.format(table=regclass(table))))


def allow_deletes(warehouse: Warehouse, table: Relation) -> None:
    """A published table refuses DELETE until it has a replica identity.

    https://www.postgresql.org/docs/current/logical-replication-publication.html
    """
    if not warehouse.execute(_MAY_NEED_IDENTITIES.format(table=regclass(table))):
        return
    if statements := [sql for (sql,) in warehouse.execute(_IDENTITIES.format(table=regclass(table)))]:
        when_free(warehouse, table, partial(run_all, warehouse, statements))
