"""Reads the functions, operators, casts, types and collations that users and extensions have added."""

from __future__ import annotations

from strata_adapters.user_objects import UserObject
from strata_adapters.warehouse import Warehouse
from strata_postgres.loose_views import FUNCTION_PREFIX

# What initdb makes has a lower oid than 16384.
#
# The server does not hold a function to its IMMUTABLE, so that is believed only of an extension's. Something that has
# the name of a built-in, and a user's type among its operands, can be meant only where that type is about. `s.f` calls
# f(s). IN, LIKE, GROUP BY and others use operators that the SQL does not spell.
_OBJECTS = """
WITH extension AS (
  SELECT classid, objid, extname || ' ' || extversion AS version
  FROM pg_depend JOIN pg_extension e ON e.oid = refobjid WHERE refclassid = 'pg_extension'::regclass AND deptype = 'e'
), own_type AS (
  SELECT t.oid, coalesce(element.typname, t.typname)::text AS name
  FROM pg_type t LEFT JOIN pg_type element ON element.typarray = t.oid WHERE t.oid >= 16384
), function AS (
  SELECT p.*, version IS NOT NULL AND provolatile = 'i' AS steady,
    coalesce(version || ' ' || prorettype::regtype,
             concat_ws(' ', prosrc, CASE WHEN prosrc = '' THEN pg_get_functiondef(p.oid) END, prorettype::regtype,
                       md5(p::text), (SELECT concat(aggtransfn, '( ', aggfinalfn, '( ', md5(a::text))
                                      FROM pg_aggregate a WHERE aggfnoid = p.oid))) AS definition
  FROM pg_proc p LEFT JOIN extension ON (classid, objid) = ('pg_proc'::regclass, p.oid) WHERE p.oid >= 16384
)
SELECT 'function', proname::text, definition, steady, ARRAY[
  proname || CASE WHEN pronargs - pronargdefaults <= 1 AND NOT steady AND EXISTS (
    SELECT FROM pg_type WHERE oid = proargtypes[0] AND typtype IN ('c', 'p')) THEN '' ELSE '(' END,
  CASE WHEN pronamespace::regnamespace::text <> ALL (SELECT quote_ident(unnest(current_schemas(true))))
    THEN (SELECT nspname::text FROM pg_namespace WHERE oid = pronamespace) END,
  CASE WHEN EXISTS (SELECT FROM pg_proc b WHERE b.proname = f.proname AND b.oid < 16384)
    THEN (SELECT min(name) FROM own_type WHERE oid = ANY (proargtypes)) END]
FROM function f WHERE prorettype NOT IN ('trigger'::regtype, 'event_trigger'::regtype) AND prokind <> 'p'
UNION ALL
SELECT 'operator', oprname::text, concat(oprcode::oid::regprocedure, definition),
  coalesce(steady, provolatile = 'i'), ARRAY[
  CASE WHEN oprname NOT IN ('=', '<>', '<', '<=', '>', '>=', '~~', '!~~', '~~*', '!~~*') THEN oprname::text END,
  CASE WHEN EXISTS (SELECT FROM pg_operator b WHERE b.oprname = o.oprname AND b.oid < 16384)
    THEN (SELECT min(name) FROM own_type WHERE oid IN (oprleft, oprright)) END]
FROM pg_operator o JOIN (SELECT oid, provolatile FROM pg_proc) p ON p.oid = oprcode
LEFT JOIN (SELECT oid, steady, definition FROM function) f ON f.oid = oprcode WHERE o.oid >= 16384
UNION ALL
SELECT 'cast', concat(castsource::regtype, ' to ', casttarget::regtype),
  concat_ws(' ', castcontext, castmethod, castfunc::regproc, definition), coalesce(steady, true),
  ARRAY(SELECT name FROM own_type WHERE oid IN (castsource, casttarget))
FROM pg_cast c LEFT JOIN function f ON f.oid = castfunc WHERE c.oid >= 16384
UNION ALL
SELECT 'type', typname::text, coalesce(version, concat_ws(' ', typtype, format_type(nullif(typbasetype, 0), typtypmod),
  nullif(typcollation, 0)::regcollation, typnotnull, (SELECT rngsubtype::regtype FROM pg_range WHERE rngtypid = t.oid),
  (SELECT md5(string_agg(pg_get_constraintdef(oid), ' ' ORDER BY conname)) FROM pg_constraint WHERE contypid = t.oid),
  (SELECT md5(array_agg(enumlabel ORDER BY enumsortorder)::text) FROM pg_enum WHERE enumtypid = t.oid),
  (SELECT string_agg(md5(attname) || ' ' || format_type(atttypid, atttypmod), ' ' ORDER BY attnum)
   FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped))),
  version IS NOT NULL OR typtype <> 'b', ARRAY[typname::text]
FROM pg_type t LEFT JOIN extension ON (classid, objid) = ('pg_type'::regclass, t.oid)
WHERE t.oid >= 16384 AND (typcategory <> 'A' OR typtype = 'd')
  AND NOT EXISTS (SELECT FROM pg_class WHERE oid = typrelid AND relkind <> 'c')
UNION ALL
SELECT 'collation', collname::text, md5((to_jsonb(c) - 'oid' - 'collowner' - 'collnamespace')::text), true,
  ARRAY[collname::text]
FROM pg_collation c WHERE c.oid >= 16384
"""


def user_objects(warehouse: Warehouse) -> list[UserObject]:
    return [
        UserObject(kind, name, definition, steady, tuple(filter(None, signs)))
        for kind, name, definition, steady, signs in warehouse.execute(_OBJECTS)
        if not name.startswith(FUNCTION_PREFIX)
    ]
