"""Whether a receipt speaks for the table that now has its name."""

from __future__ import annotations

from strata_adapters.planning.facts import TableFacts
from strata_adapters.receipts import Receipt
from strata_adapters.tables import same_columns


def of_another_project(receipt: Receipt, project: str) -> str | None:
    """A receipt that names no project is taken by any that declares its model."""
    if receipt.project in (None, project):
        return None
    return f'the project "{receipt.project}" built it (if this is that project, give it that `name` in strata.toml)'


def of_another_target(receipt: Receipt, schema: str | None) -> str | None:
    """Targets that share a database would meet in a schema that a model names."""
    if receipt.home in (None, schema):
        return None
    return f"the target whose schema is {receipt.home} built it (to work beside that one, use --env)"


def of_another_table(facts: TableFacts) -> str | None:
    """A copy that has the very rows that Strata left, as after a restore, is as good as the table itself."""
    receipt, table = facts.receipt, facts.table
    # A warehouse rewrites a view's text when what it reads is renamed or retyped.
    if receipt is None or table is None or receipt.intent or (receipt.is_view and table.is_view):
        return None
    if table.is_view == receipt.is_view:
        shared = {column.name for column in table.columns} & {column.name for column in receipt.columns}
        if table.identity == receipt.identity and (table.identity or shared):
            return None
        recipes = {each and each.rpartition(" ")[0] for each in (facts.content, receipt.content)}
        same_content = len(recipes) > 1 or facts.content == receipt.content
        if same_columns(table.columns, receipt.columns) and facts.rows == receipt.rows and same_content:
            return None
    return "it is not the table that Strata built"
