"""Puts a model's grants and its columns' descriptions on its table. The receipt says what is there already."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from strata_adapters.errors import ModelError, WarehouseError
from strata_adapters.project.contracts import require_column
from strata_adapters.project.graph import Model
from strata_adapters.receipts import Receipt, digest
from strata_adapters.tables import find_column
from strata_adapters.warehouse import Warehouse


def annotate(
    warehouse: Warehouse, model: Model, receipt: Receipt, identity: str | None, note: Callable[[Receipt], None]
) -> None:
    """`identity` changes when the table may have lost them. An environment is no place for production's readers."""
    declared, is_view = model.declared, receipt.is_view
    roles = (declared.grants or ()) if warehouse.has_roles and not warehouse.production_schema else ()
    if not (roles or declared.column_descriptions or receipt.granted or receipt.commented):
        return
    comments = {
        require_column(receipt.columns, at, "a description").name: text for at, text in declared.column_descriptions
    }
    if (wanted := digest([identity, comments, roles])) == receipt.annotated:
        return
    # Noted first, so that all is put right later even if this run ends halfway.
    begun = replace(receipt, granted=tuple(dict.fromkeys([*receipt.granted, *roles])), annotated=None)
    if begun != receipt:
        note(begun)
    outdated = (name for name in receipt.commented if find_column(receipt.columns, name))
    try:
        for role in (each for each in receipt.granted if each not in roles):
            _revoke(warehouse, model, role, is_view)
        for role in roles:
            warehouse.set_reader(model.relation, role, may_read=True, is_view=is_view)
        if texts := dict.fromkeys(outdated, "") | comments:
            warehouse.comment_on_columns(model.relation, texts, is_view=is_view)
    except WarehouseError as error:
        raise ModelError(
            f"its rows are up to date, but its grants or descriptions were refused: {error.message}",
            hint="Check the roles' names, and that Strata's role may grant and comment.",
            position=declared.name.position(),
        ) from None
    note(replace(receipt, granted=roles, commented=tuple(comments), annotated=wanted))


def _revoke(warehouse: Warehouse, model: Model, role: str, is_view: bool) -> None:
    try:
        warehouse.set_reader(model.relation, role, may_read=False, is_view=is_view)
    except WarehouseError as error:
        if "does not exist" not in error.message:  # a role that was dropped has no rights left
            raise
