"""One workspace's share of the Index."""

from __future__ import annotations

import uuid
from contextlib import AbstractContextManager
from typing import Any

import sqlalchemy as sa

from strata_adapters.catalog.index.database import Database
from strata_adapters.catalog.objects.names import name_key

_WORKSPACES = uuid.UUID("6f1d0c52-8a0e-4a55-9d3b-5c1f0e7b2a94")


def workspace_id(name: str) -> str:
    """Made from the name, so that finding a workspace needs no list of all of them."""
    return str(uuid.uuid5(_WORKSPACES, name_key(name)))


class Scope:
    """Every statement on the Index goes through here, and so sees one workspace."""

    def __init__(self, database: Database, workspace: str) -> None:
        self.database = database
        self.workspace = workspace

    def own(self, table: sa.Table) -> sa.ColumnElement[bool]:
        return table.c.workspace_id == self.workspace

    def reading(self) -> AbstractContextManager[sa.Connection]:
        return self.database.transaction(self.workspace, writes=False)

    def writing(self) -> AbstractContextManager[sa.Connection]:
        return self.database.transaction(self.workspace, writes=True)

    def rows(self, table: sa.Table, select: sa.Select[*tuple[Any, ...]]) -> list[Any]:
        with self.reading() as connection:
            return list(connection.execute(select.where(self.own(table))))

    def insert(self, table: sa.Table, *rows: dict[str, Any]) -> None:
        if rows:
            with self.writing() as connection:
                connection.execute(table.insert(), [row | {"workspace_id": self.workspace} for row in rows])

    def update(self, table: sa.Table, where: sa.ColumnElement[bool], values: dict[str, Any]) -> int:
        with self.writing() as connection:
            return connection.execute(table.update().where(self.own(table), where).values(values)).rowcount

    def delete(self, table: sa.Table, where: sa.ColumnElement[bool]) -> int:
        with self.writing() as connection:
            return connection.execute(table.delete().where(self.own(table), where)).rowcount
