"""A run's side of refresh by key: which inputs each model follows, what it logs for others, and what can then go."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial

from strata_adapters.changes.feeds import is_of_a_feed
from strata_adapters.changes.following import Follower, Trail
from strata_adapters.changes.inventory import Inventory
from strata_adapters.changes.row_changes import RowChange
from strata_adapters.errors import WarehouseError
from strata_adapters.execution.job import Job
from strata_adapters.execution.narrowing import lookups
from strata_adapters.planning.by_key import (
    ChangeSize,
    by_key,
    follows_from_the_start,
    is_pausing,
    is_small,
    is_worth_comparing,
    may_follow,
    not_by_key,
    suits,
)
from strata_adapters.planning.judgement import Judgement
from strata_adapters.planning.policy import Policy
from strata_adapters.project.graph import Graph, Model
from strata_adapters.receipts import Receipt
from strata_adapters.state.interface import State
from strata_adapters.state.logs import Link, Logs, links_relation, way_between
from strata_adapters.tables import Relation, TableInfo
from strata_adapters.warehouse import Warehouse

#: A copy of a deleted row is kept no longer than this, and a reader waits for no more links than these.
_KEPT_SECONDS, _MOST_LINKS = 7 * 86_400, 200


class Following:
    def __init__(
        self,
        warehouse: Warehouse,
        state: State,
        graph: Graph,
        inventory: Inventory,
        policy: Policy,
        locked: Collection[str] | None,
    ) -> None:
        """`locked` names the models whose locks the command holds; None if it does not write."""
        writes, self._locked = locked is not None, frozenset(locked or ())
        self._warehouse = warehouse
        self._state = state
        self._graph = graph
        self._inventory = inventory
        self._policy = policy
        self._writes = writes
        self._relation = links_relation(warehouse, graph.project)
        self._logs = Logs(warehouse, self._relation, exists=inventory.table(self._relation) is not None)
        allowed = policy.partial == "always" or (policy.partial == "auto" and warehouse.keeps_copies_private)
        self.copies = allowed and not state.is_on_tables
        self.follower = Follower(
            warehouse, graph, self._logs if self.copies and writes else None, partial(is_small, policy)
        )

    def planned(self, job: Job, judgement: Judgement) -> Job:
        """With the changes of its inputs row by row, and by key if that is the better plan."""
        model, facts, policy, ledger = job.model, job.facts, self._policy, job.detection.ledger
        if ledger is None or not may_follow(model, policy):
            return job
        cursors, found = facts.receipt.cursors if facts.receipt else {}, job.detection.differences
        # A feed spares the scan of its table and costs nothing to follow, even where it leads to no keys.
        fed = {name for name in ledger.inputs if self._is_fed(name, job, cursors)}
        if not (fed or self.copies or self._state.is_on_tables):
            return job
        is_suited = not model.code and suits(
            model, facts, judgement, found, job.plan, policy, is_handy=all(map(self._follows, found.changes))
        )
        rows_read = sum(record.total[0] for record in ledger.inputs.values())
        starts = self._writes and follows_from_the_start(model, rows_read, policy)
        if not (is_suited or cursors or starts or fed):
            return job
        if is_pausing(facts, policy) and not fed:
            return replace(job, plan=not_by_key(job.plan, "that has not paid of late")) if is_suited else job
        if self._writes:
            self._state.prepare()
        stored = self._inventory.ledger(model)
        grain, before = job.bound.grain, stored.inputs if stored and facts.table else {}
        useful = {name for name in ledger.inputs if grain.adds_up(name) or not grain.why_broadcast(name)}
        wanted = fed | (useful if starts else useful.intersection(found.changes if is_suited else ()))
        cursors = {name: cursor for name, cursor in cursors.items() if name in useful | fed}
        trail = self.follower.trail(job.bound, (before, ledger.inputs), cursors if self._writes else {}, wanted)
        sizes = {name: self._size(name, c, ledger.inputs[name].total[0], cursors) for name, c in trail.changes.items()}
        plan = by_key(job.plan, grain, sizes, policy) if is_suited else job.plan
        return replace(job, plan=plan, detection=replace(job.detection, trail=trail))

    def index(self, job: Job) -> None:
        """The tables of Strata's own in which the model's refreshes by key look rows up."""
        followed, model = job.detection.trail.cursors, job.model
        if not followed or not self.copies:
            return
        grain, quote = job.bound.grain, self._warehouse.dialect.quote
        only_adds = len(grain.inputs) == 1 and grain.adds_up(*followed)
        for name, sought in () if only_adds else lookups(grain, followed).items():
            if table := self.follower.own_table(name, job.bound.inputs[name]):
                self._warehouse.index(table, sought)
        self._warehouse.index(model.relation, [list(map(quote, grain.columns))])

    def has_moved(self, trail: Trail) -> bool:
        return self.follower.has_moved(trail)

    def is_followed(self, model: Model) -> bool:
        if not self.copies or not self._logs.exists:
            return False
        if self._warehouse.production_schema:  # in an environment, a reader may be about to be copied
            return bool(self._graph.children[model.name])
        readers = (self._graph.models[name] for name in self._graph.children[model.name])
        receipts = (self._inventory.of(each).receipt or self._state.receipt(each.relation) for each in readers)
        return any(receipt and model.name in receipt.cursors for receipt in receipts)

    def log(self, model: Model, old: Receipt, new: Receipt, change: RowChange) -> None:
        """In the transaction that publishes the change."""
        stored = self._logs.store("change", f"SELECT * FROM {change.table}") if change.rows else ("", 0)
        self._logs.add(Link(model.name, old.version, new.version, *stored))

    def has_way(self, model: Model, old: Receipt, new: Receipt) -> bool:
        """Whether its log leads from one version to the other. Call it outside any transaction."""
        self._logs.prepare()
        return way_between(self._logs.links(model.name), old.version, new.version) is not None

    def keep_old_rows(self, job: Job) -> Relation | None:
        """A copy of a table that is about to be replaced by someone else, if its readers could use the difference."""
        old = job.facts.receipt if job.facts.table and not job.facts.target_change else None
        if not (old and is_worth_comparing(old.rows, self._policy) and self.is_followed(job.model)):
            return None
        return self._logs.keep_for_a_run(f"SELECT * FROM {self._warehouse.dialect.relation(job.model.relation)}")

    def clear_out(self) -> None:
        """Drop each change that no reader waits for, and each mirror that none uses."""
        if not self._logs.exists:
            return
        self._inventory.note_table(self._relation, TableInfo(()))
        by_subject = defaultdict(list)
        for link in self._logs.links():
            by_subject[link.subject].append(link)
        for name, links in by_subject.items():
            if unneeded := list(set(links) - self._needed(name, links)):
                together = self._warehouse.transaction() if self._logs.is_atomic else nullcontext()
                with suppress(WarehouseError), together:  # the next run tries again
                    self._logs.discard(unneeded)

    def _is_fed(self, name: str, job: Job, cursors: Mapping[str, str]) -> bool:
        return is_of_a_feed(cursors.get(name, "")) or self.follower.fed(name, job.bound.inputs[name]) is not None

    def _follows(self, name: str) -> bool:
        receipt = self._inventory.of(self._graph.models[name]).receipt if name in self._graph.models else None
        return bool(receipt and receipt.cursors)

    def _needed(self, name: str, links: Sequence[Link]) -> set[Link]:
        if not self.copies or not name:
            return set()
        recent = [link for link in links if link.written_at > time.time() - _KEPT_SECONDS]
        readers = [model for model in self._graph.models.values() if name in model.reads]
        if not readers and not self._graph.is_whole:
            return set(recent)
        mirrors = [link for link in recent if not link.end]
        if (model := self._graph.models.get(name)) and not (model.handed or model.is_view):
            receipt, mirrors = self._receipt(model), []
            present = receipt.version if receipt else None
        else:
            usable = len(mirrors) == 1 and self.follower.may_mirror(name) and name not in self.follower.refusals
            present = mirrors[0].start if usable else None
        cursors = [each.cursors[name] for each in map(self._receipt, readers) if each and name in each.cursors]
        cursors = [cursor for cursor in cursors if not is_of_a_feed(cursor)]
        if present is None or not cursors:
            return set()
        ways = (way_between(recent, cursor, present) or [] for cursor in cursors)
        return {*mirrors, *(link for way in ways if len(way) <= _MOST_LINKS for link in way)}

    def _receipt(self, model: Model) -> Receipt | None:
        """Another run may have written that of a model which this one has not locked."""
        if model.name in self._locked:
            return self._inventory.of(model).receipt
        return self._state.receipt(self._warehouse.identify(model.relation), again=True)

    def _size(self, name: str, change: RowChange | None, rows: int, cursors: Collection[str]) -> ChangeSize:
        if change or (not self._writes and name in cursors):
            return ChangeSize(change.rows if change else 0, rows)
        if name in self.follower.outrun:
            return ChangeSize(rows + 1, rows)
        return ChangeSize(unknown=self.follower.refusals.get(name) or "no earlier state of it is kept")
