"""What is known of a model before any of its inputs is scanned."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from strata_adapters.planning.expiry import Age
from strata_adapters.planning.reasons import counted
from strata_adapters.receipts import Receipt
from strata_adapters.tables import TableInfo, same_columns

_EDITED = "its rows are not provably those that Strata left"


@dataclass(frozen=True)
class Traits:
    """All that planning knows of a materialization. One that `accumulates` keeps rows that its SQL no longer gives."""

    strategy: str
    accumulates: bool = False


@dataclass(frozen=True)
class TableFacts:
    """A model's own table beside its receipt. `content` is the table's, as in a receipt, if it was measured."""

    receipt: Receipt | None
    table: TableInfo | None
    rows: int | None
    content: str | None
    #: Why a receipt under the model's name does not count as its own.
    disowned: str | None
    #: The warehouse's seal of the table, if its rows were found to be the receipt's.
    seal: str | None = None

    @property
    def history(self) -> Receipt | None:
        """The receipt, if the table has rows from a publish that ended."""
        return self.receipt if self.receipt and self.receipt.version and self.rows else None

    @property
    def intact(self) -> Receipt | None:
        """The receipt, if the table is as it says."""
        return self.receipt if self.table and not self.target_change else None

    def has_rows_of(self, other: TableFacts) -> bool:
        """Whether both tables provably hold the same rows."""
        ours, theirs = self.intact, other.intact
        if ours is None or theirs is None or (ours.columns, ours.rows) != (theirs.columns, theirs.rows):
            return False
        return ours.version == theirs.version or (ours.content is not None and ours.content == theirs.content)

    @property
    def target_change(self) -> str | None:
        """How the table differs from what its receipt describes, if it does."""
        receipt, table = self.receipt, self.table
        if receipt is None or table is None:
            return None
        if receipt.intent:
            return "the last publish was cut off"
        if table.is_view != receipt.is_view or table.identity != receipt.identity:
            return "the table was replaced by someone else"
        if not same_columns(table.columns, receipt.columns):
            return "the table's columns were changed by someone else"
        if self.rows is not None and self.rows != receipt.rows:
            return f"the table has {counted(self.rows, 'row')}, and Strata left {receipt.rows:,}"
        return _EDITED if self.content and receipt.content and self.content != receipt.content else None

    @property
    def is_edited(self) -> bool:
        """Whether only values in its rows differ."""
        return self.target_change == _EDITED


@dataclass(frozen=True, kw_only=True)
class Facts(TableFacts):
    traits: Traits
    age: Age | None
    #: The models that it reads and that were or are to be refreshed.
    stale_parents: tuple[str, ...]
    #: A sentence for each expired source upstream.
    expired_sources: Mapping[str, str]
    #: Of the other tables that its checks read: a digest of their content, a space, and one of their versions.
    check_inputs: str | None
    #: Whether the table was built from another translation of its SQL than the exact one.
    mistranslated: bool = False
