"""Carries tier and provenance from what a write read to what it wrote, and through views."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from strata_adapters.catalog.access.directory import Directory
from strata_adapters.catalog.index.operations import Operation
from strata_adapters.catalog.objects.vocabulary import Entry
from strata_adapters.errors import ProjectError
from strata_adapters.provenance import Labels, Provenance, combine, union
from strata_adapters.receipts import digest

_FEW = 4


@dataclass(frozen=True)
class Delivery:
    """The labels that come with a write's rows: `given` by the writer, and `inherited` from what it read.

    Unless it `replaces` the rows, the labels of the old ones stay too.
    """

    given: tuple[Provenance, ...] = ()
    inherited: Labels | None = None
    replaces: bool = False

    def to_json(self) -> dict[str, Any]:
        inherited = self.inherited and self.inherited.to_json()
        return {"given": Labels(None, self.given).to_json(), "inherited": inherited, "replaces": self.replaces}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Delivery:
        inherited = data["inherited"] and Labels.from_json(data["inherited"])
        return cls(Labels.from_json(data["given"]).provenance, inherited, data["replaces"])

    def onto(self, entry: Entry) -> Entry:
        # Provenance that was given stays until other is: forgetting a flag must not clear an obligation.
        given = self.given if self.replaces and self.given else union(entry.declared.provenance, self.given)
        inherited = self.inherited if self.replaces else entry.inherited
        if self.inherited and entry.inherited and not self.replaces:
            inherited = combine([entry.inherited, self.inherited])
        elif self.inherited and not self.replaces:
            inherited = Labels(None, self.inherited.provenance)
        return replace(entry, declared=replace(entry.declared, provenance=given), inherited=inherited)


def delivery_from(directory: Directory, reads: Iterable[Entry], *, replaces: bool = False) -> Delivery:
    labels = [labelled(directory, entry).labels for entry in reads]
    return Delivery((), combine(labels) if labels else None, replaces)


def abridged(operation: Operation, entry: Entry, last: Callable[[], Operation | None]) -> Operation:
    """A finished operation without the provenance that it inherited from the last one too.

    A table's provenance grows with each transfer, and to repeat it all in every operation would take its square.
    """
    delivery = Delivery.from_json(operation.intent["delivery"])
    if delivery.inherited is None or len(delivery.inherited.provenance) < _FEW:
        return operation
    now, before = delivery.inherited.provenance, entry.inherited.provenance if entry.inherited else ()
    intent = operation.intent | {"inherited_digest": digest(repr(now))}
    earlier = last()
    if earlier and earlier.intent.get("inherited_digest") == digest(repr(before)) and set(before) <= set(now):
        added = replace(delivery.inherited, provenance=union(set(now) - set(before)))
        intent |= {"delivery": replace(delivery, inherited=added).to_json(), "inherited_with": earlier.id}
    return replace(operation, intent=intent)


def deliveries_of(operations: Iterable[Operation]) -> Iterator[Delivery]:
    """Those of an object's finished operations, oldest first, as they were before they were `abridged`."""
    last: tuple[Provenance, ...] = ()
    for intent in (each.intent for each in operations if "delivery" in each.intent):
        delivery = Delivery.from_json(intent["delivery"])
        if delivery.inherited and "inherited_with" in intent:
            delivery = replace(delivery, inherited=delivery.inherited.over(Labels(None, last)))
        last = delivery.inherited.provenance if delivery.inherited else ()
        yield delivery


def with_history(entry: Entry, deliveries: Iterable[Delivery]) -> Delivery:
    """For rows that a rollback brings back: the labels that these deliveries left, on top of those of today."""
    then = replace(entry, declared=Labels(), inherited=None)
    for delivery in deliveries:
        then = delivery.onto(then)
    return Delivery(then.declared.provenance, then.inherited)


def labelled(directory: Directory, entry: Entry, seen: dict[str, Entry] | None = None) -> Entry:
    """A view holds no rows, so it inherits from whatever it reads now, whoever is asking."""
    if entry.sql is None:
        return entry
    from strata_adapters.catalog.access.parsing import name_parts, named_tables, parse_query

    seen = {} if seen is None else seen
    if entry.id not in seen:
        seen[entry.id] = entry  # what a cycle comes back to
        try:
            names = {name_parts(table) for table in named_tables(parse_query(entry.sql)[1])}
            reads = [directory.at(parts, home=entry.path[:2]) for parts in names]
            inputs = [labelled(directory, each, seen).labels if each else Labels() for each in reads]
        except (ProjectError, RecursionError):
            return entry
        seen[entry.id] = replace(entry, inherited=combine(inputs))
    return seen[entry.id]
