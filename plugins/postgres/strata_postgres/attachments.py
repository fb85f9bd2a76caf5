"""What others have put on a table: the statements that put it on another, and what cannot be carried over."""

from __future__ import annotations

from collections.abc import Collection

from strata_adapters.tables import Relation
from strata_adapters.warehouse import Warehouse
from strata_postgres.access import GRANTEE, regclass
from strata_postgres.dialect import DIALECT
from strata_postgres.indexes import PREFIX

# `attached` is all that dropping the table would silently drop, but for Strata's own indexes. What uses only
# removed columns goes with them.
_COMMON = """
WITH columns AS (
  SELECT *, attname = ANY ({kept}) AS stays FROM pg_attribute
  WHERE attrelid = {table} AND attnum > 0 AND NOT attisdropped
), attached AS (
  SELECT classid, objid, coalesce(bool_or(stays), count(stays) = 0) AS stays, bool_or(NOT stays) AS loses_column
  FROM pg_depend LEFT JOIN columns ON attnum = refobjsubid
  WHERE refclassid = 'pg_class'::regclass AND refobjid = {table} AND (classid, objid) IN (
    SELECT classid, objid FROM pg_depend WHERE refclassid = 'pg_class'::regclass AND refobjid = {table}
    AND (deptype = 'a' OR deptype = 'i' AND classid = 'pg_class'::regclass AND refobjsubid > 0))
    AND (classid, objid) NOT IN (SELECT tableoid, oid FROM pg_class WHERE starts_with(relname, '{own_index}'))
  GROUP BY 1, 2
), constraints AS (
  SELECT c.* FROM pg_constraint c JOIN attached ON (classid, objid) = (c.tableoid, c.oid)
  WHERE stays AND conrelid = {table} AND contype IN ('c', 'f', 'p', 'u', 'x') AND conparentid = 0
), indexes AS (
  SELECT i.*, relname, indexrelid IN (SELECT conindid FROM constraints) AS constrains
  FROM pg_index i JOIN pg_class ON oid = indexrelid WHERE indrelid = {table} AND (
    indexrelid IN (SELECT conindid FROM constraints)
    OR indexrelid IN (SELECT objid FROM attached WHERE classid = 'pg_class'::regclass AND stays))
), triggers AS (SELECT * FROM pg_trigger WHERE tgrelid = {table} AND NOT tgisinternal
), policies AS (SELECT * FROM pg_policy WHERE polrelid = {table}
), own AS (SELECT * FROM pg_class WHERE oid = {table}
), grants AS (
  SELECT attname, (aclexplode(acl)).* FROM (
    SELECT NULL::name AS attname, coalesce(relacl, acldefault('r', relowner)) AS acl FROM own
    UNION ALL SELECT attname, attacl FROM columns WHERE stays) AS held
), children AS (SELECT relid FROM pg_partition_tree({table}) WHERE level > 0)
"""
_HALVED = "SELECT pg_describe_object(classid, objid, 0) FROM attached WHERE stays AND loses_column"
_UNKNOWN = """
SELECT pg_describe_object(classid, objid, 0) FROM attached
WHERE stays AND classid NOT IN ('pg_constraint'::regclass, 'pg_trigger'::regclass, 'pg_policy'::regclass,
                                'pg_attrdef'::regclass, 'pg_statistic_ext'::regclass)
  AND NOT (classid = 'pg_class'::regclass
           AND objid IN (SELECT indexrelid FROM indexes UNION ALL SELECT relid FROM children))
UNION ALL
SELECT pg_describe_object(classid, objid, 0) FROM pg_depend d
WHERE refclassid = 'pg_class'::regclass AND refobjid IN (SELECT relid FROM children) AND deptype = 'a'
  AND classid <> 'pg_attrdef'::regclass
  AND NOT EXISTS (SELECT FROM pg_depend p WHERE (p.classid, p.objid, p.deptype) = (d.classid, d.objid, 'P'))
  AND NOT EXISTS (SELECT FROM pg_constraint c WHERE (c.tableoid, c.oid) = (classid, objid) AND NOT conislocal)
UNION ALL SELECT 'its place under ' || inhparent::regclass FROM pg_inherits WHERE inhrelid = {table}
UNION ALL SELECT 'the security label ' || label FROM pg_seclabel
WHERE (classoid, objoid) = ('pg_class'::regclass, {table})
UNION ALL SELECT format('the grant from %s to %s', grantor::regrole, {grantee})
FROM grants, own WHERE grantor <> relowner
"""
# A view follows its table through a rename, so it is defined again, in place, which keeps its own grants.
_VIEWS = """
SELECT DISTINCT format('CREATE OR REPLACE VIEW %s %s AS %s', v.oid::regclass,
                       'WITH (' || array_to_string(v.reloptions, ', ') || ')', pg_get_viewdef(v.oid))
FROM pg_depend d JOIN pg_rewrite r ON d.classid = 'pg_rewrite'::regclass AND r.oid = d.objid
JOIN pg_class v ON v.oid = r.ev_class WHERE d.refobjid = {table} AND v.relkind = 'v' AND v.oid <> {table}
"""
# In the order in which they are to run.
_CARRIED = (
    "SELECT format('ALTER TABLE %s ALTER %I SET NOT NULL', {table}, attname) FROM columns WHERE stays AND attnotnull",
    """SELECT format('ALTER TABLE %s ALTER %I SET DEFAULT %s', {table}, attname, pg_get_expr(adbin, adrelid))
       FROM columns JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum) WHERE stays""",
    "SELECT replace(pg_get_indexdef(indexrelid), ' ON ONLY ', ' ON ') FROM indexes WHERE NOT constrains",
    """SELECT format('ALTER TABLE %s ADD CONSTRAINT %I %s', {table}, conname, pg_get_constraintdef(oid))
       FROM constraints ORDER BY contype = 'f'""",
    "SELECT format('ALTER TABLE %s CLUSTER ON %I', {table}, relname) FROM indexes WHERE indisclustered",
    """SELECT format('ALTER TABLE %s REPLICA IDENTITY USING INDEX %I', {table}, relname)
       FROM indexes WHERE indisreplident""",
    """SELECT format('ALTER TABLE %s REPLICA IDENTITY %s', {table},
              CASE relreplident WHEN 'f' THEN 'FULL' ELSE 'NOTHING' END)
       FROM own WHERE relreplident IN ('f', 'n') AND relkind IN ('r', 'p')""",
    """SELECT format('ALTER TABLE %s SET (%s)', {table}, array_to_string(reloptions, ', '))
       FROM own WHERE reloptions IS NOT NULL AND relkind = 'r'""",
    """SELECT format('ALTER TABLE %s SET TABLESPACE %I', {table}, spcname)
       FROM own JOIN pg_tablespace t ON t.oid = reltablespace""",
    """SELECT pg_get_statisticsobjdef(objid) FROM attached WHERE stays AND classid = 'pg_statistic_ext'::regclass""",
    "SELECT pg_get_triggerdef(oid) FROM triggers",
    """SELECT format('ALTER TABLE %s %s TRIGGER %I', {table},
              CASE tgenabled WHEN 'D' THEN 'DISABLE' WHEN 'A' THEN 'ENABLE ALWAYS' ELSE 'ENABLE REPLICA' END, tgname)
       FROM triggers WHERE tgenabled <> 'O'""",
    """SELECT format('CREATE POLICY %I ON %s AS %s FOR %s TO %s %s %s', polname, {table},
              CASE WHEN polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
              CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE' WHEN 'd' THEN 'DELETE'
                          ELSE 'ALL' END,
              (SELECT string_agg({grantee}, ', ') FROM unnest(polroles) AS grantee),
              'USING (' || pg_get_expr(polqual, polrelid) || ')',
              'WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')') FROM policies""",
    "SELECT format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', {table}) FROM own WHERE relrowsecurity",
    "SELECT format('ALTER TABLE %s FORCE ROW LEVEL SECURITY', {table}) FROM own WHERE relforcerowsecurity",
    """SELECT format('COMMENT ON %s IS %L', what, comment) FROM (
         SELECT format('TABLE %s', {table}), obj_description({table}, 'pg_class')
         UNION ALL SELECT format('COLUMN %s.%I', {table}, attname), col_description(attrelid, attnum)
                   FROM columns WHERE stays
         UNION ALL SELECT format('INDEX %s', indexrelid::regclass), obj_description(indexrelid, 'pg_class') FROM indexes
         UNION ALL SELECT format('CONSTRAINT %I ON %s', conname, {table}), obj_description(oid, 'pg_constraint')
                   FROM constraints
         UNION ALL SELECT format('TRIGGER %I ON %s', tgname, {table}), obj_description(oid, 'pg_trigger') FROM triggers
         UNION ALL SELECT format('POLICY %I ON %s', polname, {table}), obj_description(oid, 'pg_policy') FROM policies
       ) AS said (what, comment) WHERE comment IS NOT NULL""",
    """SELECT format('ALTER TABLE %1$s OWNER TO %2$s; REVOKE ALL ON %1$s FROM %2$s', {table}, relowner::regrole)
       FROM own""",
    """SELECT format('GRANT %s %s ON %s TO %s %s', privilege_type, '(' || quote_ident(attname) || ')', {table},
              {grantee}, CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END) FROM grants""",
)
# The versions of the catalog's rows, which takes no lock on the table.
_VERSIONS = """
SELECT xmin::text FROM pg_class WHERE oid = {table}
UNION ALL SELECT xmin::text FROM pg_attribute WHERE attrelid = {table}
UNION ALL SELECT xmin::text FROM pg_depend WHERE refclassid = 'pg_class'::regclass AND refobjid = {table}
UNION ALL SELECT xmin::text FROM pg_trigger WHERE tgrelid = {table}
UNION ALL SELECT xmin::text FROM pg_description WHERE objoid = {table} ORDER BY 1
"""


class Attachments:
    """`kept` are the names of the columns that the table will have."""

    def __init__(self, warehouse: Warehouse, table: Relation, kept: Collection[str]) -> None:
        self._warehouse = warehouse
        names = f"ARRAY[{', '.join(map(DIALECT.literal, kept))}]::name[]"
        self._names = {"table": regclass(table), "kept": names, "grantee": GRANTEE, "own_index": PREFIX}
        self.versions_sql = _VERSIONS.format(**self._names)

    def on_kept_and_removed_columns(self) -> list[str]:
        return self._ask(_HALVED)

    def not_carried(self) -> list[str]:
        return self._ask(_UNKNOWN)

    def views(self) -> list[str]:
        return self._ask(_VIEWS)

    def grants(self) -> list[str]:
        return self._ask(_CARRIED[-1])

    def statements(self) -> list[str]:
        steps = (f"SELECT {step}, row_number() OVER (), * FROM ({sql}) AS q" for step, sql in enumerate(_CARRIED))
        return self._ask(" UNION ALL ".join(steps) + " ORDER BY 1, 2")

    def _ask(self, query: str) -> list[str]:
        return [row[-1] for row in self._warehouse.execute((_COMMON + query).format(**self._names))]
