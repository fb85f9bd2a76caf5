"""Tells that rows changed without reading their values, from `xmin`: the transaction that wrote each of them.

A transaction's rows all appear at once, so a row that comes has an `xmin` that no row had before. Hence any write
changes the multiset of them, in whatever order transactions commit. Freezing leaves `xmin` as it reads.

https://www.postgresql.org/docs/current/ddl-system-columns.html
"""

from __future__ import annotations

from collections.abc import Sequence

from strata_adapters.tables import Column, Relation
from strata_adapters.warehouse import Blocks, Warehouse
from strata_postgres.access import regclass
from strata_postgres.dialect import DIALECT

# A column that is dropped and added again has other values under the same `xmin`. So has one whose text comes from the
# catalog, as an enum's or a regclass's does, or that is computed when it is read; those give no row here.
_COLUMNS = """
SELECT hashtextextended(string_agg(concat_ws(' ', attnum, atttypid, attmissingval), ',' ORDER BY attnum), 0) AS seed
FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND {}
HAVING bool_and(atttypid < 16384 AND format_type(atttypid, NULL) !~ '^(reg|aclitem)' AND attgenerated <> 'v')
"""
# CLUSTER and VACUUM FULL move rows and keep their `xmin`, but they write a new file. Ranges of ctid need version 14.
_BLOCKS = f"""
SELECT hashtextextended(concat_ws(' ', c.oid, pg_relation_filenode(c.oid)), seed),
  pg_relation_size(c.oid) / current_setting('block_size')::int
FROM pg_class c JOIN pg_am ON pg_am.oid = relam, LATERAL ({_COLUMNS}) AS columns
WHERE c.oid = {{}} AND amname = 'heap' AND NOT relhassubclass AND has_table_privilege(c.oid, 'SELECT')
  AND current_setting('server_version_num')::int >= 140000
"""
# A trigger or a rule may store other values than Strata wrote, and a policy may hide rows.
_SEALABLE = f"""
SELECT number, seed FROM unnest(ARRAY[{{}}]) WITH ORDINALITY AS asked (oid, number)
JOIN pg_class c USING (oid), LATERAL ({_COLUMNS.format("true")}) AS columns
WHERE NOT (relhasrules OR relrowsecurity) AND has_table_privilege(c.oid, 'SELECT') AND NOT EXISTS (
  SELECT FROM (SELECT c.oid UNION SELECT relid FROM pg_partition_tree(c.oid)) AS family JOIN pg_class k USING (oid)
  WHERE k.relkind NOT IN ('r', 'p') OR k.relkind = 'r' AND k.relhassubclass
    OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = k.oid AND NOT tgisinternal))
"""


class Pages(Blocks):
    def __init__(self, relation: Relation, seed: int, pages: int) -> None:
        self._seed = seed
        self._all = f"generate_series(0, {pages}::bigint) AS strata_b (strata_block)"
        self._rows = (
            f"ONLY {DIALECT.relation(relation)} WHERE ctid >= format('(%s,0)', strata_b.strata_block)::tid"
            f" AND ctid < format('(%s,0)', strata_b.strata_block + 1)::tid"
        )

    def sums(self, row_hash: str) -> str:
        sums = f"count(*) AS strata_rows, hash_array_extended(array_agg(xmin), {self._seed}) AS strata_sum"
        return f"SELECT * FROM {self._all}, LATERAL (SELECT {sums} FROM {self._rows}) AS strata_r WHERE strata_rows > 0"

    def rows(self, listed: str, among: str) -> str:
        # OFFSET keeps the subquery from becoming a join, which would scan the whole table for each block.
        each = f"LATERAL (SELECT {listed} FROM {self._rows} OFFSET 0) AS strata_r"
        return f"SELECT strata_r.*, strata_b.strata_block FROM {among} AS strata_b, {each}"


def blocks(warehouse: Warehouse, relation: Relation, columns: Sequence[Column]) -> Blocks | None:
    # Like any reader, this keeps the table from being rewritten until the transaction ends.
    warehouse.execute(f"SET LOCAL enable_tidscan = on; SELECT FROM {DIALECT.relation(relation)} LIMIT 0")
    names = ", ".join(DIALECT.literal(column.name) for column in columns)
    found = warehouse.execute(_BLOCKS.format(f"attname IN ({names})", regclass(relation)))
    return Pages(relation, *found[0]) if found else None


def seals(warehouse: Warehouse, relations: Sequence[Relation], where: str) -> dict[Relation, int]:
    found, size = dict[Relation, int](), warehouse.tables_per_statement
    for some in (relations[start : start + size] for start in range(0, len(relations), size)):
        selects = [
            f"SELECT {number}, sum(n::numeric * hashtextextended(xid::text, {seed})) FROM"
            f" (SELECT xmin AS xid, count(*) AS n FROM {DIALECT.relation(some[number - 1])} WHERE {where} GROUP BY 1) q"
            for number, seed in warehouse.execute(_SEALABLE.format(", ".join(f"{regclass(at)}::oid" for at in some)))
        ]
        sums = warehouse.execute(" UNION ALL ".join(selects)) if selects else []
        found |= {some[number - 1]: int(total or 0) for number, total in sums}
    return found
