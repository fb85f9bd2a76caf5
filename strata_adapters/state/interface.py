"""What a command needs of the place where receipts are kept."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

from strata_adapters.errors import WarehouseError
from strata_adapters.receipts import FileNote, Ledger, Receipt
from strata_adapters.state.state_tables import StateRows, StateTables
from strata_adapters.tables import Relation, TableInfo
from strata_adapters.warehouse import Staged, StagedView, Warehouse


@dataclass(frozen=True)
class Publication:
    """What becomes visible together. `where` picks the rows to replace; None is all. `before` is the old receipt."""

    rows: Staged
    where: str | None
    state_rows: Sequence[StateRows]
    receipt: Receipt
    ledger: Ledger
    before: Receipt | None


class State(ABC):
    """One command's view of the receipts. Call `open` or `resume` first."""

    #: Whether a receipt is kept on its table, whose identity changes with the rows. No edit then goes unseen.
    is_on_tables = False

    def __init__(self, warehouse: Warehouse) -> None:
        self._warehouse = warehouse
        #: What `resume` needs in order to carry on from here.
        self.revisions: dict[str, int] = {}

    def open(self, relations: Collection[Relation]) -> dict[Relation, TableInfo]:
        """Read the receipts, and what the catalog says of these tables, in a fixed number of statements."""
        return self._warehouse.tables(relations)

    def resume(self, revisions: Mapping[str, int]) -> None:
        """Where the warehouse is known to be just as it was when it had these `revisions`."""
        self.revisions.update(revisions)

    def state_tables(self, model: Relation, receipt: Receipt | None) -> StateTables:
        marks = receipt.state_tables if receipt else {}
        return StateTables(self._warehouse, model, marks, keeps_old=self.is_on_tables)

    def publish_view(self, staged: StagedView, receipt: Receipt, before: Receipt | None) -> Receipt:
        """Where view and receipt cannot be one commit, an intent comes first. Returns the receipt as it was stored."""
        warehouse, view = self._warehouse, staged.target
        is_atomic = warehouse.transactional_ddl and not self.is_on_tables
        warehouse.confirm_lock()
        if not is_atomic:
            self.write(view, replace(receipt, intent=True))
        with warehouse.transaction() if is_atomic else nullcontext():
            warehouse.replace_view(staged)
            if (made := warehouse.tables([view]).get(view)) is None:
                raise WarehouseError(f"the view {view} was made, and cannot be read")
            self.write(view, receipt := replace(receipt, identity=made.identity, columns=made.columns))
            self.state_tables(view, before).drop_outdated({})
        return receipt

    def schemas_in_use(self) -> list[str]:
        """At least those that hold a table with a receipt."""
        return self._warehouse.schema_names()

    def prune(self) -> None:  # noqa: B027  (a lake keeps its past until it is vacuumed)
        """Delete what later receipts have replaced."""

    def newest_notes(self) -> dict[str, FileNote]:
        """By table, the newest values that were found in it, and the marker that it then had."""
        return {}

    def note_newest(self, table: str, note: FileNote) -> None:  # noqa: B027  (a lake's engine is local, and free)
        """For `newest_notes`."""

    @abstractmethod
    def prepare(self, schema: str | None = None) -> None:
        """Make what the first write needs, and this schema. Call it outside any transaction."""

    @abstractmethod
    def receipt(self, model: Relation, *, again: bool = False) -> Receipt | None:
        """The receipt as `open` found it, or, with `again`, as it is now."""

    @abstractmethod
    def ledger(self, model: Relation, version: str) -> Ledger | None:
        """The ledger of that version of the table; None if another run has since replaced it."""

    @abstractmethod
    def write(self, model: Relation, receipt: Receipt, ledger: Ledger | None = None) -> None:
        """A new receipt for rows that stay as they are, with its ledger if that changed."""

    @abstractmethod
    def publish(self, publication: Publication) -> Receipt:
        """Inside `Warehouse.staging`. Returns the receipt as it was stored."""

    @abstractmethod
    def forget(self, model: Relation) -> None:
        """Delete the receipt of a table or a view that is gone."""

    @abstractmethod
    def file_notes(self, source: str) -> dict[str, FileNote]: ...

    @abstractmethod
    def write_file_notes(self, source: str, notes: Mapping[str, FileNote]) -> None: ...


@runtime_checkable
class KeepsState(Protocol):
    """A warehouse that publishes and keeps receipts in a way of its own, as a lake does."""

    def open_state(self) -> State: ...
