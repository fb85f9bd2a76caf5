"""What every warehouse does, in standard SQL. A plugin overrides only what its warehouse does another way."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import cached_property

from strata_adapters.dialect import listed_columns
from strata_adapters.errors import StrataError, WarehouseError
from strata_adapters.keys import key_sql
from strata_adapters.lease import Lease, Locks
from strata_adapters.partitioning import PartitionKey
from strata_adapters.receipts import digest
from strata_adapters.tables import Column, Relation
from strata_adapters.user_objects import UserObject
from strata_adapters.warehouse.required import Required
from strata_adapters.warehouse.values import Staged


class Naming(Required):
    """Where models and Strata's own tables go, and which names mean one table."""

    #: Set in an environment. A table that is named without a schema is looked for there.
    production_schema: str | None = None

    def model_relation(self, name: str) -> Relation:
        return Relation(self.dialect.fold(name), self.schema)

    def state_relation(self, name: str) -> Relation:
        return Relation(self.dialect.fold(name), self.state_schema)

    @property
    def state_schema(self) -> str:
        return self.dialect.fold(self.settings.state_schema or self.dialect.state_schema)

    def own_schemas(self) -> list[str]:
        """Those that Strata makes. dbt and environments make the schemas of their models."""
        return [*filter(None, [None if self.settings.state_schema else self.schema]), self.state_schema]

    def database(self) -> str | None:
        """The catalog or database that is connected to, in which a name without one is looked for."""
        return self.catalog

    def identify(self, relation: Relation) -> Relation:
        """The relation without its catalog, if that is the one connected to. Two spellings of one table then agree."""
        at_home = relation.catalog and relation.catalog.lower() == (self.database() or "").lower()
        return replace(relation, catalog=None) if at_home else relation


class Reading(Naming):
    """How Strata learns about tables, views and functions."""

    #: How many tables one statement may count or measure.
    tables_per_statement: int = 200
    #: For `view_definitions`: the catalog, schema, name and definition of each view.
    views_sql: str = (
        "SELECT table_catalog, table_schema, table_name, view_definition FROM information_schema.views"
        " WHERE LOWER(table_schema) NOT IN ('information_schema', 'pg_catalog')"
    )

    @property
    def hash_version(self) -> str:
        """Changes whenever `row_hash` might give other values; add the engine's version if its hash is not stable."""
        return self.dialect.hash_recipe

    def count_rows(self, relations: Sequence[Relation]) -> dict[Relation, int]:
        """Exact row counts, which tell when someone else added to or emptied a table."""
        counts: dict[Relation, int] = {}
        for start in range(0, len(relations), self.tables_per_statement):
            selects = (
                f"SELECT {number} AS t, COUNT(*) AS n FROM {self.dialect.relation(relation)}"
                for number, relation in enumerate(relations[start : start + self.tables_per_statement], start)
            )
            counts |= {relations[int(number)]: int(rows) for number, rows in self.execute(" UNION ALL ".join(selects))}
        return counts

    def typed_keys(
        self, expressions: Sequence[str], select: str, columns: Sequence[Column]
    ) -> tuple[PartitionKey, ...]:
        """Keys over a query that has these columns, with the types that the warehouse gives them."""
        if not expressions:
            return ()
        untyped = [PartitionKey(expression, columns=tuple(columns)) for expression in expressions]
        listed = ", ".join(f"{key_sql(key, self.dialect)} AS k{number}" for number, key in enumerate(untyped))
        described = self.describe(f"SELECT {listed} FROM (\n{select}\n) AS strata_q")
        return tuple(
            PartitionKey(key.expression, column.type, key.columns)
            for key, column in zip(untyped, described, strict=True)
        )

    def view_definitions(self, relations: Collection[Relation] | None = None) -> dict[Relation, str | None]:
        """The SELECT or CREATE VIEW of those that are views, or else of all users' views. None where it is withheld."""
        try:
            rows = self.execute(self._views_among(relations))
        except WarehouseError:
            return {}
        views = {Relation(name, schema, catalog): sql for catalog, schema, name, sql in rows}
        if relations is None:
            return views
        key, told_apart = self.dialect.table_key, any(view.catalog for view in views) and self.database()

        def place(relation: Relation) -> str:
            local = self.identify(relation)
            return key(local if told_apart else replace(local, catalog=None))

        known = {place(view): sql for view, sql in views.items()}
        return {relation: known[place(relation)] for relation in relations if place(relation) in known}

    def _views_among(self, relations: Collection[Relation] | None) -> str:
        return self.views_sql

    def unstable_functions(self, known: Collection[str], unknown: Collection[str]) -> set[str]:
        """Which of these functions may answer differently for the same arguments. A user's function may.

        Names are in lower case. `known` are those that sqlglot knows as deterministic; `unknown` the others.
        """
        return set(unknown)

    def user_objects(self) -> Sequence[UserObject]:
        """What users have added to the engine's SQL. A command asks once, so take one or two statements for all."""
        return ()


class Writing(Naming):
    """How rows are staged and published."""

    #: Whether CREATE, DROP and ALTER roll back with their transaction, and whether changes to rows of several tables
    #: do. Where they do not, Strata records its intent first, so that a publish that is cut off is noticed.
    transactional_ddl: bool = True
    transactional_dml: bool = True
    #: How many models build at once unless `--threads` says otherwise.
    default_threads: int = 4
    #: Whether staged rows wait in Strata's own schema, out of reach of what is granted on the models' schema.
    #: Set it only if `replace_table` copies them.
    stages_apart: bool = False
    #: The most characters in one statement, or in one transaction that is sent as a script.
    longest_statement: int = 1 << 40

    def create_schemas(self) -> None:
        """Make the schemas of models and of receipts, where they are missing."""
        for schema in self.own_schemas():
            self.create_schema(schema)

    def create_schema(self, schema: str) -> None:
        if not self.has_schema(schema):
            self.execute(f"CREATE SCHEMA IF NOT EXISTS {self.dialect.quote(schema)}")

    def has_schema(self, schema: str) -> bool:
        """Override it where even IF NOT EXISTS needs the right to create schemas, which is often withheld."""
        return False

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit this thread's statements together, reading from one snapshot where the warehouse can. Never nested."""
        self.execute("BEGIN TRANSACTION")
        try:
            yield
            self.execute("COMMIT")
        except BaseException:
            with suppress(StrataError):
                self.execute("ROLLBACK")
            raise

    @contextmanager
    def staging(self, target: Relation) -> Iterator[Relation]:
        """A name for a staging table. With transactional DDL, all that is done inside is atomic."""
        # The same name each time, so that what a killed run left behind is cleared by the next.
        stage = Relation(self.dialect.fold(f"strata_stage_{digest(target.name)}"), target.schema, target.catalog)
        stage = self.state_relation(f"stage_{digest(target.parts)}") if self.stages_apart else stage
        if self.transactional_ddl:
            with self.transaction():
                yield stage
                self.drop_table(stage)
        else:
            self.drop_table(stage)
            try:
                yield stage
            except BaseException:
                with suppress(StrataError):
                    self.drop_table(stage)
                raise
            self.drop_table(stage)

    def create_table(self, relation: Relation, select: str, keys: Sequence[PartitionKey] = ()) -> None:
        for statement in self.dialect.create_table(relation, select, keys):
            self.execute(statement)

    def drop_table(self, relation: Relation) -> None:
        self.execute(f"DROP TABLE IF EXISTS {self.dialect.relation(relation)}")

    def add_rows(self, relation: Relation, rows: str) -> None:
        """`rows` is a query, or a VALUES clause, with all of the table's columns."""
        self.execute(f"INSERT INTO {self.dialect.relation(relation)} {rows}")

    def delete_rows(self, relation: Relation, where: str) -> None:
        self.execute(f"DELETE FROM {self.dialect.relation(relation)} WHERE {where}")

    def replace_table(self, staged: Staged) -> str | None:
        """Make the staged rows the whole target, and return the `identity` that `tables` will give for it."""
        if staged.existing:
            kind = "VIEW" if staged.existing.is_view else "TABLE"
            self.execute(f"DROP {kind} {self.dialect.relation(staged.target)}")
        new_name = self.dialect.quote(staged.target.name)
        self.execute(f"ALTER TABLE {self.dialect.relation(staged.relation)} RENAME TO {new_name}")
        return None

    def replace_rows(self, staged: Staged, where: str) -> None:
        """Replace the target's rows for which `where` is true with the staged ones, for all of which it is true."""
        target = self.dialect.relation(staged.target)
        names = listed_columns(self.dialect, staged.columns)
        self.execute(f"DELETE FROM {target} WHERE {where}")
        self.execute(f"INSERT INTO {target} ({names}) SELECT {names} FROM {self.dialect.relation(staged.relation)}")

    def cancel(self) -> None:
        """Stop the statements that other threads are running, after Ctrl-C."""

    @cached_property
    def locks(self) -> Locks:
        """By default, leases kept in a table."""
        return Lease(self)

    def lock(self, targets: Sequence[Relation]) -> AbstractContextManager[None]:
        return self.locks.hold(targets)

    def confirm_lock(self) -> None:
        self.locks.confirm()
