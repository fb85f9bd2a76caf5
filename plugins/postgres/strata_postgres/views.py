"""Replaces a model's view, and gets the project's own views out of the way of a change to what they read."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import partial

from strata_adapters.errors import Conflict, WarehouseError, would_lose
from strata_adapters.receipts import digest
from strata_adapters.tables import Relation
from strata_adapters.warehouse import About, StagedView, Warehouse
from strata_postgres.access import is_under_policy, make_private, oids, regclass, run_all
from strata_postgres.attachments import Attachments
from strata_postgres.dialect import DIALECT
from strata_postgres.locking import TableInUse, when_free

_OPTIONS = "'WITH (' || array_to_string(v.reloptions, ', ') || ')'"
# The view keeps its columns, its grants and its readers. Until it is rebuilt, a query of it fails.
_DETACHING = f"""
SELECT DISTINCT format(
  'CREATE OR REPLACE VIEW %s %s AS SELECT %s WHERE current_setting(%L) IS NULL', v.oid::regclass, {_OPTIONS},
  (SELECT string_agg(format('NULL::%s %s AS %I', format_type(atttypid, atttypmod),
                            'COLLATE ' || nullif(attcollation, 0)::regcollation, attname), ', ' ORDER BY attnum)
   FROM pg_attribute WHERE attrelid = v.oid AND attnum > 0), 'strata.this_view_waits_for_the_next_run')
FROM pg_depend d JOIN pg_rewrite r ON d.classid = 'pg_rewrite'::regclass AND r.oid = d.objid
JOIN pg_class v ON v.oid = r.ev_class JOIN pg_attribute a ON (a.attrelid, a.attnum) = (d.refobjid, d.refobjsubid)
WHERE d.refobjid = {{table}} AND a.attname IN ({{columns}}) AND v.relkind = 'v' AND v.oid IN ({{views}})
"""


def detach_own_views(warehouse: Warehouse, table: Relation, columns: Collection[str], about: About | None) -> None:
    """Those that read one of these columns, which are about to go or to change their type."""
    if not (columns and about and about.own_views):
        return
    views = oids(about.own_views)
    asked = _DETACHING.format(table=regclass(table), columns=", ".join(map(DIALECT.literal, columns)), views=views)
    when_free(warehouse, table, partial(run_all, warehouse, [sql for (sql,) in warehouse.execute(asked)]))


def replace_view(warehouse: Warehouse, staged: StagedView) -> None:
    """Inside a transaction. The view itself stays, unless it loses a column or a type."""
    target, existing = staged.target, staged.existing
    if existing is None:
        warehouse.execute(f"CREATE VIEW {DIALECT.relation(target)} AS\n{staged.select}")
        return
    [(options,)] = warehouse.execute(f"SELECT {_OPTIONS} FROM pg_class v WHERE oid = {regclass(target)}")
    view = f"VIEW {DIALECT.relation(target)} {(existing.is_view and options) or ''} AS\n{staged.select}"
    try:
        when_free(warehouse, target, partial(warehouse.execute, f"CREATE OR REPLACE {view}"))
    except (TableInUse, Conflict):
        raise
    except WarehouseError:
        _swap(warehouse, staged, f"CREATE {view}")


def _swap(warehouse: Warehouse, staged: StagedView, creation: str) -> None:
    target, existing = staged.target, staged.existing
    assert existing is not None
    if is_under_policy(warehouse, [target]):
        raise would_lose(target, ["policies"])
    gone = [column.name for column in existing.columns if column not in staged.columns]
    detach_own_views(warehouse, target, gone, staged.about)
    attachments = Attachments(warehouse, target, [column.name for column in staged.columns])
    readers, grants = attachments.views(), attachments.grants()
    old = replace(target, name=f"strata_old_{digest(target.name)}")

    def swap() -> None:
        warehouse.execute(f"ALTER TABLE {DIALECT.relation(target)} RENAME TO {DIALECT.quote(old.name)}; {creation}")
        make_private(warehouse, target)
        try:
            run_all(
                warehouse,
                [*grants, *readers, f"DROP {'VIEW' if existing.is_view else 'TABLE'} {DIALECT.relation(old)}"],
            )
        except (TableInUse, Conflict):
            raise
        except WarehouseError as error:
            problem = f"something that depends on {target} does not fit the new view: {error.message}"
            raise WarehouseError(problem, hint="It is unchanged. Change or drop that, and run again.") from None

    when_free(warehouse, target, swap)
