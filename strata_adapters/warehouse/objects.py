"""What a project does to a model beside giving it rows, in standard SQL: views, renaming, comments and grants."""

from __future__ import annotations

from collections.abc import Mapping

from strata_adapters.errors import WarehouseError
from strata_adapters.tables import Relation
from strata_adapters.warehouse.schemas import Schemas
from strata_adapters.warehouse.values import StagedView


class Objects(Schemas):
    #: Without roles, a model's `grants` are passed over.
    has_roles: bool = True

    def replace_view(self, staged: StagedView) -> None:
        """Make or replace a model's view. One that is replaced keeps its grants."""
        if staged.existing and not staged.existing.is_view:
            self.drop_table(staged.target)
        self.execute(f"CREATE OR REPLACE VIEW {self.dialect.relation(staged.target)} AS\n{staged.select}")

    def rename_table(self, table: Relation, to: Relation) -> None:
        """Atomically. If this raises WarehouseError, the rows are copied."""
        if table.schema != to.schema:
            raise WarehouseError(f"{self.dialect.name} cannot move a table to another schema")
        self.execute(f"ALTER TABLE {self.dialect.relation(table)} RENAME TO {self.dialect.quote(to.name)}")

    def comment_on_columns(self, relation: Relation, comments: Mapping[str, str], *, is_view: bool) -> None:
        """An empty text removes a comment."""
        table, quote, literal = self.dialect.relation(relation), self.dialect.quote, self.dialect.literal
        for column, text in comments.items():
            self.execute(f"COMMENT ON COLUMN {table}.{quote(column)} IS {literal(text)}")

    def set_reader(self, relation: Relation, role: str, *, may_read: bool, is_view: bool) -> None:
        """Grant or revoke the right to read. `role` is as the project writes it."""
        right, grantee = self._right_to_read(relation, is_view), self._grantee(role)
        self.execute(f"GRANT {right} TO {grantee}" if may_read else f"REVOKE {right} FROM {grantee}")

    def _right_to_read(self, relation: Relation, is_view: bool) -> str:
        return f"SELECT ON {self.dialect.relation(relation)}"

    def _grantee(self, role: str) -> str:
        return self.dialect.quote(self.dialect.fold(role))
