"""Which partitions `frozen_after` keeps as they are."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta

from strata_adapters.errors import ModelError
from strata_adapters.partitioning import Partition, Slice, ordered_value
from strata_adapters.planning.policy import Policy
from strata_adapters.project.graph import Model
from strata_adapters.receipts import Receipt
from strata_adapters.tables import TEMPORAL, DataType, Kind


@dataclass(frozen=True)
class FrozenPartitions:
    """Partitions whose key at `position` is before `edge` are frozen. NULL never is.

    While a build that takes the old partitions too is unfinished, `only` those that it has done are frozen.
    """

    position: int
    type: DataType
    edge: datetime
    only: frozenset[Slice] | None = None

    @property
    def edge_text(self) -> str:
        """The first value of the key that is not frozen. A date counts as its midnight."""
        if self.type.kind is Kind.DATE:
            return (self.edge.date() + timedelta(days=self.edge.time() != time())).isoformat()
        return (self.edge if self.type.kind is Kind.TIMESTAMPTZ else self.edge.replace(tzinfo=None)).isoformat(" ")

    def holds(self, part: Slice) -> bool:
        if self.only is not None:
            return part in self.only
        text = part[self.position]
        value = ordered_value(text, self.type.kind) if isinstance(text, str) else None
        edge = ordered_value(self.edge_text, self.type.kind)
        return isinstance(value, date) and isinstance(edge, date) and value < edge

    def thawed_since(self, earlier: datetime | None) -> bool:
        """Whether partitions that were frozen under an earlier edge no longer are, as when `--now` goes back."""
        if earlier is None or earlier <= self.edge:
            return False
        return self.at(earlier).edge_text != self.edge_text

    def at(self, edge: datetime) -> FrozenPartitions:
        return replace(self, edge=edge.astimezone(self.edge.tzinfo))

    def but_for(self, owed: Collection[Slice], partitions: Collection[Partition]) -> FrozenPartitions:
        return replace(self, only=frozenset(p for p in partitions if self.holds(p) and p not in owed)) if owed else self


def frozen_partitions(
    model: Model, key_types: Sequence[DataType], policy: Policy, receipt: Receipt | None
) -> FrozenPartitions | None:
    span = model.declared.frozen_after
    if span is None or (policy.allow_removal and (policy.full_refresh or policy.backfill)):
        return None
    if frozen := frozen_before(max([policy.now - span, *_kept(receipt, policy)]), key_types, policy):
        return frozen
    raise ModelError(
        "frozen_after needs a partition key that is a date or a timestamp",
        hint="Write the key as a date, such as to_date(ds) or make_date(year, month, day).",
        position=model.declared.partition_by[0].position(),
    )


def frozen_before(edge: datetime, key_types: Sequence[DataType], policy: Policy) -> FrozenPartitions | None:
    temporal = (FrozenPartitions(at, each, edge.astimezone(policy.zone)) for at, each in enumerate(key_types))
    return next((frozen for frozen in temporal if frozen.type.kind in TEMPORAL), None)


def kept_before(model: Model, receipt: Receipt | None, policy: Policy) -> datetime | None:
    """What a new receipt says has been frozen. A `--now` in the future freezes nothing for good."""
    span, starts_over = model.declared.frozen_after, policy.full_refresh and policy.allow_removal
    kept = [] if starts_over else _kept(receipt, policy)
    return None if span is None else max([min(policy.now, policy.present) - span, *kept]).astimezone(policy.zone)


def _kept(receipt: Receipt | None, policy: Policy) -> list[datetime]:
    """As an instant, and as a time on the wall, which is later if the project's zone has moved west."""
    edge = receipt and (receipt.kept_before or receipt.frozen_before)
    if not edge:
        return []
    moved = edge.utcoffset() != edge.astimezone(policy.zone).utcoffset()
    return [edge, edge.replace(tzinfo=policy.zone)] if moved else [edge]
