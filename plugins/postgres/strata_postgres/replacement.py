"""Gives a table new columns or a new layout, and keeps what others put on it. Runs inside a transaction."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from strata_adapters.errors import Conflict, WarehouseError
from strata_adapters.tables import Relation
from strata_adapters.warehouse import Row, Staged, Warehouse
from strata_postgres.access import is_published, make_private, regclass, run_all
from strata_postgres.attachments import Attachments
from strata_postgres.children import add_children
from strata_postgres.dialect import DIALECT
from strata_postgres.locking import TableInUse, savepoint, when_free
from strata_postgres.views import detach_own_views

_KINDS = {"v": "VIEW", "m": "MATERIALIZED VIEW", "f": "FOREIGN TABLE"}
_DEFINITIONS = """
SELECT attname, format_type(atttypid, atttypmod) || coalesce(' COLLATE ' || nullif(attcollation, 0)::regcollation, '')
FROM pg_attribute WHERE attrelid = {} AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
_LAYOUT = """
SELECT relkind, attname FROM pg_class c LEFT JOIN pg_partitioned_table ON partrelid = c.oid
LEFT JOIN pg_attribute ON (attrelid, attnum) = (c.oid, partattrs[0]) WHERE c.oid = {}
"""
_LEAVES = """
SELECT oid::regclass::text FROM pg_class
WHERE relkind = 'r' AND oid IN (SELECT {0} UNION SELECT relid FROM pg_partition_tree({0}))
"""
# The server names a table's array type by putting underscores before its name, and cuts that to 63 bytes.
_ALWAYS_DISTINCT_BYTES = 56


def create_target(warehouse: Warehouse, staged: Staged) -> None:
    _take_turn_to_name(warehouse, staged.target)
    _create_like(warehouse, staged.target, staged)
    if staged.target.schema == warehouse.state_schema:
        make_private(warehouse, staged.target)
    warehouse.replace_rows(staged, "false")


class Replacement:
    """The table itself stays wherever ALTER TABLE can give it the new shape without writing its rows anew."""

    def __init__(self, warehouse: Warehouse, staged: Staged, freeze_rows: Callable[[str], None]) -> None:
        self._warehouse = warehouse
        self._freeze_rows = freeze_rows
        self._staged = staged
        self._target = staged.target
        self._old, self._new = (
            dict(map(tuple, warehouse.execute(_DEFINITIONS.format(regclass(table)))))
            for table in (staged.target, staged.relation)
        )
        self._attachments = Attachments(warehouse, staged.target, self._new)
        [(self._kind, self._split_by)] = warehouse.execute(_LAYOUT.format(regclass(staged.target)))

    def run(self) -> None:
        versions = self._warehouse.execute(self._attachments.versions_sql)
        changing = [name for name, definition in self._old.items() if self._new.get(name) != definition]
        detach_own_views(self._warehouse, self._target, changing, self._staged.about)
        if self._old.keys() - self._new.keys():
            self._refuse_to_lose(self._attachments.on_kept_and_removed_columns())
        if self._can_stay():
            self._alter()
            # Not TRUNCATE: a reader with an older snapshot would find the table empty.
            # https://www.postgresql.org/docs/current/mvcc-caveats.html
            self._warehouse.replace_rows(self._staged, "true")
        else:
            self._replace(versions)

    def _can_stay(self) -> bool:
        kept = [column for column in self._old.items() if column[0] in self._new]
        if self._kind in _KINDS or kept != list(self._new.items())[: len(kept)]:
            return False
        split = DIALECT.split_column(self._staged.keys)
        return self._kind == "r" if split is None else self._staged.same_keys and split.name == self._split_by

    def _alter(self) -> None:
        changes = [f"DROP COLUMN {DIALECT.quote(name)}" for name in self._old if name not in self._new]
        changes += [f"ADD COLUMN {DIALECT.quote(n)} {sql}" for n, sql in self._new.items() if n not in self._old]
        if changes:
            statement = f"ALTER TABLE {DIALECT.relation(self._target)} {', '.join(changes)}"
            when_free(self._warehouse, self._target, partial(self._keep, "a view or a policy that reads", [statement]))

    def _replace(self, versions: list[Row]) -> None:
        warehouse, attachments, stage = self._warehouse, self._attachments, self._staged.relation
        # Subscribers would get the new table's rows, and never hear that the old ones went.
        self._refuse_to_lose(["its place in a publication"] if is_published(warehouse, self._target) else [])
        self._refuse_to_lose(attachments.not_carried())
        views, carried = attachments.views(), attachments.statements()
        new = replace(stage, name=f"{stage.name}_new")
        _take_turn_to_name(warehouse, self._target)
        _create_like(warehouse, new, self._staged)
        make_private(warehouse, new)
        # Readers go on with the old table while the new one fills, unless subscribers would be sent its passing name.
        fills_first = not is_published(warehouse, new)
        if fills_first:
            add_children(warehouse, replace(self._staged, target=new), self._target.name)
            self._keep_old_rows_for_old_snapshots(new)
            warehouse.replace_rows(replace(self._staged, target=new, keys=()), "true")
        when_free(warehouse, self._target, partial(self._swap, new, views))
        if _read_committed(warehouse, attachments.versions_sql) != versions:
            raise Conflict(
                f"someone changed {self._target} or its grants while it was being rebuilt", hint="Run again."
            )
        if not fills_first:
            warehouse.replace_rows(self._staged, "false")
        when_free(warehouse, self._target, partial(self._keep, "an index, constraint, trigger or policy of", carried))

    def _keep_old_rows_for_old_snapshots(self, new: Relation) -> None:
        """A new table is empty to every older snapshot, but for frozen rows. Only later snapshots see them deleted."""
        warehouse, table = self._warehouse, DIALECT.relation(new)
        alike = {name: DIALECT.quote(name) for name in self._new if self._old.get(name) == self._new[name]}
        cast = {
            column.name: f"CAST({DIALECT.quote(column.name)} AS {DIALECT.type_sql(column.type)})"
            for column in self._staged.columns
            if column.name in self._old
        }
        for values in (cast, alike):  # old values may not fit a new type
            with suppress(WarehouseError), savepoint(warehouse):
                listed = ", ".join(values.get(name, "NULL") for name in self._new)
                warehouse.execute(f"INSERT INTO {table} SELECT {listed} FROM {DIALECT.relation(self._target)}")
                break
        for (leaf,) in warehouse.execute(_LEAVES.format(regclass(new))):
            self._freeze_rows(leaf)

    def _swap(self, new: Relation, views: list[str]) -> None:
        old = replace(new, name=f"{self._staged.relation.name}_old")
        for table, name in ((self._target, old.name), (new, self._target.name)):
            self._warehouse.execute(f"ALTER TABLE {DIALECT.relation(table)} RENAME TO {DIALECT.quote(name)}")
        self._keep("a view that reads", views)
        self._keep("something that depends on", [f"DROP {_KINDS.get(self._kind, 'TABLE')} {DIALECT.relation(old)}"])

    def _keep(self, what: str, statements: list[str]) -> None:
        try:
            run_all(self._warehouse, statements)
        except (TableInUse, Conflict):
            raise
        except WarehouseError as error:
            problem = f"{what} {self._target} does not fit the rebuilt table: {error.message}"
            raise WarehouseError(problem, hint="The table is unchanged. Change or drop that, and run again.") from None

    def _refuse_to_lose(self, objects: list[str]) -> None:
        if objects:
            problem = f"{self._target} needs another shape, and would lose {', '.join(sorted(set(objects)))}"
            hint = "Remove that, run again, and put it back; or drop the table. New columns at the end lose nothing."
            raise WarehouseError(problem, hint=hint, outline=problem)


def _read_committed(warehouse: Warehouse, select: str) -> list[Row]:
    """A query's rows as everyone else sees them now, outside this thread's transaction."""
    with type(warehouse)(warehouse.settings) as other:
        return other.execute(select)


def _create_like(warehouse: Warehouse, table: Relation, staged: Staged) -> None:
    like, layout = DIALECT.relation(staged.relation), DIALECT.partition_clause(staged.keys)
    warehouse.execute(f"CREATE TABLE {DIALECT.relation(table)} (LIKE {like}) {layout}")


def _take_turn_to_name(warehouse: Warehouse, table: Relation) -> None:
    """Two open transactions would pick one name for the array types of long names that start alike."""
    if len(table.name.encode()) > _ALWAYS_DISTINCT_BYTES:
        start = DIALECT.literal(table.name.encode()[: _ALWAYS_DISTINCT_BYTES // 2].hex())
        warehouse.execute(f"SELECT pg_advisory_xact_lock(hashtextextended({start}, 1))")
