"""Statements that change the lake, given as SQL to `LakeConnection.execute`. Each is one write through the door."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack

from sqlglot import TokenError, exp, tokenize

from strata_adapters.analysis.parsing import parse_sql
from strata_adapters.catalog.access.directory import not_found
from strata_adapters.catalog.access.labelling import delivery_from
from strata_adapters.catalog.access.parsing import ENGINE_SQL, name_parts, named_tables, with_tables
from strata_adapters.catalog.models.binding import Binder, relation_of
from strata_adapters.catalog.objects import stored
from strata_adapters.catalog.objects.names import check_name
from strata_adapters.catalog.objects.vocabulary import Entry
from strata_adapters.catalog.writes import arranging, creating, lineage
from strata_adapters.catalog.writes.door import Door
from strata_adapters.catalog.writes.importing import shaped
from strata_adapters.catalog.writes.writing import Request, Rows, create_table, scratch_name, scratch_table, write_table
from strata_adapters.errors import WarehouseError
from strata_adapters.language.declarations import Text
from strata_adapters.store import ENGINE_PREFIX, StoredTable
from strata_adapters.tables import Relation

_SUPPORTED = "It takes queries, INSERT, UPDATE, DELETE, CREATE TABLE … AS, CREATE VIEW, CREATE SCHEMA and DROP."
_VERBS = {"INSERT", "UPDATE", "DELETE", "MERGE", "TRUNCATE", "CREATE", "ALTER", "DROP", "BEGIN"}


def is_change(sql: str) -> bool:
    try:
        return any(token.text.upper() in _VERBS for token in tokenize(sql, ENGINE_SQL)[:1])
    except TokenError:
        return False


def relation_named(table: exp.Table) -> Relation:
    if table.db.startswith(ENGINE_PREFIX):
        return relation_of(table.db, table.name)
    return Relation.of(name_parts(table), None)


def with_lake_names(sql: str, binder: Binder, door: Door) -> str:
    """SQL that a person wrote, with each name of the lake spelt as the engine knows it."""
    tree = _parse(sql)
    named = [(table, relation_named(table)) for table in named_tables(tree) if len(table.parts) <= 3]
    own = [
        (table, binder.path(name))
        for table, name in named
        if not table.db.startswith(ENGINE_PREFIX) and binder.find(name)
    ]
    return with_tables(sql, tree, [(table, door.dialect.relation(Relation.of(path, None))) for table, path in own])


class Statements:
    def __init__(self, door: Door, binder: Binder) -> None:
        self._door = door
        self._binder = binder

    def run(self, sql: str) -> None:
        tree = _parse(sql)
        kind, target = tree.text("kind").upper(), tree.find(exp.Table, bfs=True)
        runs: dict[tuple[type[exp.Expr], str], Callable[[exp.Expr, exp.Table], None]] = {
            (exp.Create, "SCHEMA"): self._create_schema,
            **{(exp.Create, name): self._create for name in ("TABLE", "VIEW")},
            **{(exp.Drop, name): self._drop for name in ("TABLE", "VIEW")},
            **{(verb, ""): self._change_rows for verb in (exp.Insert, exp.Update, exp.Delete)},
        }
        if target is None or (type(tree), kind) not in runs:
            raise WarehouseError("a lake does not take this statement", hint=_SUPPORTED)
        target = _target(tree) or target
        changed = None if kind == "SCHEMA" else relation_named(target)
        runs[type(tree), kind](tree, target)
        if changed:
            self._binder.forget(changed)

    def _create_schema(self, tree: exp.Expr, target: exp.Table) -> None:
        path = self._door.directory.full_path([part for part in name_parts(target) if part], 2)
        if not tree.args.get("exists"):
            arranging.refuse_taken(self._door, self._door.parent_for(path), path[-1])
        creating.ensure_schema(self._door, path)

    def _create(self, tree: exp.Expr, target: exp.Table) -> None:
        door, relation, query = self._door, relation_named(target), tree.expression
        if not isinstance(query, exp.Query) or isinstance(tree.this, exp.Schema) or tree.args.get("replace"):
            raise WarehouseError("a lake does not take this form of CREATE", hint=_SUPPORTED)
        if tree.args.get("exists") and self._binder.find(relation):
            return
        path = self._binder.path(relation)
        name, schema = check_name(path[-1]), door.parent_for(path)
        if tree.text("kind").upper() == "VIEW":
            for table in named_tables(query):
                parts = [exp.to_identifier(part, quoted=True) for part in self._binder.path(relation_named(table))]
                for slot, part in zip(("catalog", "db", "this"), parts, strict=True):
                    table.set(slot, part)
            creating.create_view(door, schema, name, query.sql(ENGINE_SQL))
        else:
            arranging.refuse_taken(door, schema, name)
            select, request = self._readable(query, "create")
            create_table(door, schema, name, *shaped(door, select, (), (), request))

    def _drop(self, tree: exp.Expr, target: exp.Table) -> None:
        if self._binder.find(relation_named(target)) or not tree.args.get("exists"):
            arranging.drop(self._door, self._entry(target, tree.text("kind").lower()))

    def _change_rows(self, tree: exp.Expr, target: exp.Table) -> None:
        """The engine changes a copy: an empty one for INSERT, else a whole one."""
        door, entry, adds = self._door, self._entry(target, "table"), isinstance(tree, exp.Insert)
        engine, name = door.store.engine, target.this.copy()
        for part in ("db", "catalog"):
            target.set(part, None)
        if not adds and not target.alias:
            target.set("alias", exp.TableAlias(this=name))
        target.set("this", exp.to_identifier(copy := scratch_name()))
        statement, request = self._readable(tree, tree.key)

        with ExitStack() as scratch:

            def prepare(base: StoredTable) -> Rows:
                rows = stored.scan_visible(base, door.dialect, () if adds else None).sql
                scratch.close()  # of an attempt that lost a race
                scratch.enter_context(scratch_table(engine, rows, copy))
                engine.execute(statement)
                return Rows(f"SELECT * FROM {copy}", stored.visible(base.columns), replaces_all=not adds)

            write_table(door, entry, prepare, request)

    def _entry(self, target: exp.Table, kind: str) -> Entry:
        relation = relation_named(target)
        found = self._binder.find(relation)
        if found is None or found.entry.kind != kind:
            raise WarehouseError(not_found(relation.parts, kind).message)
        return found.entry

    def _readable(self, tree: exp.Expr, action: str) -> tuple[str, Request]:
        sql = with_lake_names(tree.sql(ENGINE_SQL), self._binder, self._door)
        reads = self._binder.bind(sql)
        record = lineage.of_reads(reads, replaces=False)
        return sql, Request(action, delivery=delivery_from(self._door.directory, reads), lineage=record)


def _target(tree: exp.Expr) -> exp.Table | None:
    return tree.this.find(exp.Table) if isinstance(tree.this, exp.Expr) else None


def _parse(sql: str) -> exp.Expr:
    return parse_sql(sql, Text(sql, "statement", sql, 0), ENGINE_SQL)
