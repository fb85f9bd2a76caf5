"""The order of the checks, the schemas that they work in, and clearing up after them."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from strata_adapters.commands.check_connection.findings import Checked, Finding, versions
from strata_adapters.commands.check_connection.grants import lake_grant, standard_grant
from strata_adapters.commands.check_connection.statements import NotNeeded, Statements
from strata_adapters.errors import ConnectionFailed, ProjectError, Refusal, StrataError, WarehouseError
from strata_adapters.project.graph import Graph
from strata_adapters.project.plugins import installed_plugins
from strata_adapters.redaction import redact
from strata_adapters.tables import Relation
from strata_adapters.warehouse import Warehouse
from strata_adapters.warehouse.privileges import Lack, Privilege

_OWN_TABLES = ("receipts", "leases")


class Checker:
    """It points the warehouse at other schemas, so give it a connection of its own."""

    def __init__(self, warehouse: Warehouse, on_finding: Callable[[Finding], object] = lambda finding: None) -> None:
        self._warehouse, self._on_finding = warehouse, on_finding
        self._name = f"strata_check_{os.urandom(4).hex()}"
        self._statements = Statements(warehouse, self._name)
        self._is_lake = hasattr(warehouse, "lake")
        self._models, self._state = warehouse.schema, warehouse.state_schema
        self._scratch: list[str] = []
        self._findings: list[Finding] = []
        self._is_cut_off = False
        name = warehouse.dialect.name
        self._plugin = next((p for p in installed_plugins(name) if name in (each.name for each in p.dialects)), None)
        self.versions = versions(self._plugin)

    def check(self, graph_on: Callable[[Warehouse], Graph | None] = lambda warehouse: None) -> Checked:
        if self._sign_in():
            try:
                self._read_sources(graph_on)
                if self._find_room():
                    self._send_statements()
            except BaseException:
                # The connection may be in the middle of a statement, or of a transaction.
                with suppress(StrataError):
                    self._warehouse.cancel()
                self._warehouse.close()
                if left := self._clear_up():
                    logging.getLogger("strata").warning("warning: %s", left)
                raise
            left = self._clear_up()
            self._note(Finding("clean up", "failed" if left else "passed", left))
        return Checked(self._warehouse.dialect.name, self.versions, tuple(self._findings))

    def _sign_in(self) -> bool:
        try:
            self._statements.sign_in()
        except ProjectError:  # a missing driver or a bad URL is a mistake, as in any command
            raise
        except Exception as error:
            self._fail("sign in", error, Privilege.QUERY if isinstance(error, WarehouseError) else Privilege.SIGN_IN)
            return False
        self._note(Finding("sign in", "passed"))
        return True

    def _read_sources(self, graph_on: Callable[[Warehouse], Graph | None]) -> None:
        try:
            graph = graph_on(self._warehouse)
        except StrataError as error:
            self._fail("read the project", error, Privilege.QUERY)
            return
        for table in dict.fromkeys(each.relation for each in graph.sources.values()) if graph else ():
            if table:
                self._try(f"read {table}", partial(self._statements.read, table), Privilege.READ, table=table)

    def _find_room(self) -> bool:
        """Check the real schemas, and settle on scratch ones; or else on the real ones that can be written in."""
        if self._is_lake:  # it could not drop a namespace again
            return self._try("create the schema", self._warehouse.create_schemas, Privilege.CREATE_SCHEMAS)
        real = list(dict.fromkeys(filter(None, [self._models, self._state])))
        missing = [schema for schema in real if not self._exists(schema)]
        usable = [schema for schema in real if schema not in missing and self._write_in(schema)]
        if self._state in usable:
            self._write_to_own_tables()
        create = partial(self._create_scratch, missing)
        if self._try("create a schema", create, Privilege.CREATE_SCHEMAS, next(iter(missing), "")):
            if len(self._scratch) == 2:
                self._move_to(*self._scratch)
                return True
            usable += missing
        if usable and usable != real:
            self._move_to(usable[0], usable[0])
        if not usable:
            self._note(Finding("the statements", "skipped", "there is no schema to try them in"))
        return bool(usable)

    def _write_in(self, schema: str) -> bool:
        write = partial(self._statements.write_in, schema)
        return self._try(f"write in {schema}", write, Privilege.CREATE_TABLES, schema)

    def _write_to_own_tables(self) -> None:
        """Another role's run may have made them."""
        with suppress(StrataError):  # reading the catalog has a check of its own
            for table in self._warehouse.tables(list(map(self._warehouse.state_relation, _OWN_TABLES))):
                self._try(f"write to {table}", partial(self._statements.write_to, table), Privilege.WRITE, table=table)

    def _create_scratch(self, missing: list[str]) -> None:
        try:
            for suffix in ("", "_state"):
                self._scratch.append(self._warehouse.dialect.fold(self._name + suffix))
                self._warehouse.create_schema(self._scratch[-1])
        except WarehouseError:
            self._scratch.pop()
            if missing:  # as a run would: a plugin may have its own way, or no schemas at all
                self._warehouse.create_schemas()
            raise NotNeeded("the role may not, and need not: it has its schemas") from None

    def _exists(self, schema: str) -> bool:
        warehouse = self._warehouse
        with suppress(StrataError):
            if type(warehouse).has_schema is not Warehouse.has_schema:
                return warehouse.has_schema(schema)
            named = f"schema_name = {warehouse.dialect.literal(schema)}"
            return bool(warehouse.execute(f"SELECT 1 AS n FROM information_schema.schemata WHERE {named}"))
        return False

    def _move_to(self, models: str, state: str) -> None:
        self._warehouse.schema = models
        self._warehouse.settings = replace(self._warehouse.settings, state_schema=state)

    def _send_statements(self) -> None:
        warehouse, statements, tables = self._warehouse, self._statements, Privilege.CREATE_TABLES
        models, state = self._models or "", self._state
        self._try("hash rows", statements.hash_rows, Privilege.QUERY)
        if self._scratch or warehouse.state_schema == state:  # or a table of leases would be left among the models
            self._try("take a lock", statements.lock, tables, state)
        self._try("load a file", statements.load, tables, state)
        if not self._try("create a table", statements.create, tables, models):
            self._note(Finding("the other statements", "skipped", "they need that table"))
            return
        self._try("read the catalog", statements.read_catalog, Privilege.QUERY)
        self._try("replace a table", statements.replace, tables, models)
        self._try("swap in a partitioned table", statements.reshape, tables, models)
        self._try("insert and delete rows", statements.insert_and_delete, tables, models)
        self._try("replace a partition", statements.replace_rows, tables, models)
        self._try("commit and roll back", statements.transact, tables, models)
        self._try("create and read a view", statements.view, Privilege.CREATE_VIEWS, models)
        self._try("drop a table", statements.drop, tables, models)

    def _clear_up(self) -> str | None:
        """Says what is left, if anything is."""
        warehouse, statements, left = self._warehouse, self._statements, {}
        leases = [warehouse.state_relation("leases")] if warehouse.state_schema in self._scratch else []
        drops = [
            *((view, partial(statements.drop_view, view)) for view in statements.views),
            *((table, partial(warehouse.drop_table, table)) for table in (*statements.tables, *leases)),
        ]
        for relation, drop in drops:
            try:
                drop()
            except StrataError as error:
                if relation.schema not in self._scratch and self._may_exist(relation):
                    left[str(relation)] = error
        for schema in self._scratch:
            try:
                warehouse.execute(f"DROP SCHEMA IF EXISTS {warehouse.dialect.quote(schema)} CASCADE")
            except StrataError as error:
                left[schema] = error
        return redact(f"drop {', '.join(left)} yourself: {next(iter(left.values())).message}") if left else None

    def _may_exist(self, relation: Relation) -> bool:
        """A role that could not create a table may not be let drop it either."""
        try:
            return relation in self._warehouse.tables([relation])
        except StrataError as error:
            return isinstance(error, ConnectionFailed)

    def _try(
        self, name: str, check: Callable[[], object], needs: Privilege, schema: str = "", table: Relation | None = None
    ) -> bool:
        """Whether it did not fail."""
        if self._is_cut_off:
            self._note(Finding(name, "skipped", "the connection was lost"))
            return False
        try:
            check()
        except NotNeeded as why:
            self._note(Finding(name, "skipped", str(why)))
        except Exception as error:  # a plugin's fault belongs in the report too
            self._fail(name, error, needs, schema, table)
            return False
        else:
            self._note(Finding(name, "passed"))
        return True

    def _fail(
        self, name: str, error: Exception, needs: Privilege, schema: str = "", table: Relation | None = None
    ) -> None:
        said = str(error) if isinstance(error, StrataError) else redact(f"{type(error).__name__}: {error}")
        self._is_cut_off = isinstance(error, ConnectionFailed)
        is_refusal = isinstance(error, WarehouseError | Refusal) or needs is Privilege.SIGN_IN
        grant = self._grant(Lack(needs, said, schema, table)) if is_refusal else None
        # A project of tables alone runs without views.
        self._note(Finding(name, "warning" if needs is Privilege.CREATE_VIEWS else "failed", said, grant))

    def _grant(self, lack: Lack) -> str | None:
        if lake := getattr(self._warehouse, "lake", None):
            return lake_grant(lake, lack)
        if self._plugin and self._plugin.grant:
            return self._plugin.grant(warehouse=self._warehouse, lack=lack)
        return standard_grant(self._warehouse, lack)

    def _note(self, finding: Finding) -> None:
        self._findings.append(finding)
        self._on_finding(finding)
