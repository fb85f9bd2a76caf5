"""What an environment needs of a warehouse, in standard SQL: schemas of its own, and views of production's tables."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from strata_adapters.errors import WarehouseError
from strata_adapters.tables import Column, Relation
from strata_adapters.warehouse.defaults import Writing


class Schemas(Writing):
    #: Set it together with `clone_table`.
    has_clones: bool = False

    def beside(self, schema: str, state_schema: str) -> Self:
        """The same connections, with models and receipts in other schemas. Close only the original."""
        other = copy.copy(self)
        vars(other).pop("locks", None)
        other.settings = replace(self.settings, state_schema=state_schema)
        other.schema, other.production_schema = schema, self.schema
        return other

    def schema_names(self) -> list[str]:
        """Those of the database that is connected to."""
        here = self._in_this_database("catalog_name")
        return [name for (name,) in self.execute(f"SELECT schema_name FROM information_schema.schemata WHERE {here}")]

    def relations_in(self, schema: str) -> dict[Relation, bool]:
        """The tables and views of a schema that exists, and whether each is a view."""
        where = f"{self._in_this_database('table_catalog')} AND table_schema = {self.dialect.literal(schema)}"
        rows = self.execute(f"SELECT table_name, table_type FROM information_schema.tables WHERE {where}")
        return {Relation(name, schema): kind == "VIEW" for name, kind in rows}

    def drop_schema(self, schema: str) -> None:
        """One that is empty."""
        self.execute(f"DROP SCHEMA IF EXISTS {self.dialect.quote(schema)}")

    def has_views(self) -> bool:
        """Without them, an environment holds a copy of each table that it reuses."""
        return True

    def create_view(self, view: Relation, table: Relation, columns: Sequence[Column]) -> None:
        """A view of all of a table. It must never keep the table from being altered, replaced or dropped."""
        self.execute(f"CREATE VIEW {self.dialect.relation(view)} AS SELECT * FROM {self.dialect.relation(table)}")

    def drop_view(self, view: Relation) -> None:
        self.execute(f"DROP VIEW IF EXISTS {self.dialect.relation(view)}")

    def clone_table(self, table: Relation, clone: Relation) -> None:
        """Make a new table that shares another's storage. If this raises WarehouseError, the rows are copied."""
        raise WarehouseError(f"{self.dialect.name} has no clones")

    def _in_this_database(self, column: str) -> str:
        database = self.database()
        return f"LOWER({column}) = {self.dialect.literal(database.lower())}" if database else "1 = 1"
