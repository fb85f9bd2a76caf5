"""Which of two tables of one model is behind its inputs, as far as that explains why they differ."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from strata_adapters.changes.fingerprints import fingerprint
from strata_adapters.changes.inputs import Input
from strata_adapters.commands.diff.results import Cause
from strata_adapters.execution.pipeline import MODEL_ERRORS
from strata_adapters.planning.facts import TableFacts
from strata_adapters.project.graph import Model
from strata_adapters.receipts import InputRecord, Ledger
from strata_adapters.warehouse import Warehouse


@dataclass(frozen=True)
class Build:
    """One side's table, which has a receipt. `open_input` gives an input as that side would read it now."""

    facts: TableFacts
    ledger: Ledger | None
    open_input: Callable[[str], Input]

    @property
    def records(self) -> Mapping[str, InputRecord]:
        return self.ledger.inputs if self.ledger else {}


def unlike_inputs(one: Build, other: Build) -> list[str]:
    """An input that both read alike explains nothing, even if it has moved since."""
    pairs = ((name, record, other.records.get(name)) for name, record in one.records.items())
    return [name for name, a, b in pairs if b and (a.columns, a.total) != (b.columns, b.total)]


def stale_sides(warehouse: Warehouse, model: Model, subject: Build, baseline: Build) -> Iterator[Cause]:
    unlike = unlike_inputs(subject, baseline)
    sides = ((Cause.PRODUCTION_STALE, baseline, subject), (Cause.ENVIRONMENT_STALE, subject, baseline))
    for cause, side, other in sides:
        receipt, others = side.facts.receipt, other.facts.receipt
        assert receipt is not None and others is not None
        is_of_an_earlier_day = model.query.reads_today and str(receipt.today) < str(others.today)
        is_unfinished = side.facts.target_change or receipt.unsettled or is_of_an_earlier_day
        if is_unfinished or any(_has_moved(warehouse, side, name, receipt.inputs.get(name)) for name in unlike):
            yield cause


def _has_moved(warehouse: Warehouse, side: Build, name: str, version: str | None) -> bool:
    """Whether an input no longer has the rows that were recorded. An edit may read other columns than those."""
    record = side.records[name]
    try:
        rows = side.open_input(name)
        if version and version == rows.version:
            return False
        return fingerprint(warehouse, rows.table(), (), record.columns).get((), (0, 0)) != record.total
    except MODEL_ERRORS:
        return True
