"""Logs how an environment's table differs from production's, so that copies of its readers can be refreshed by key."""

from __future__ import annotations

import threading
from contextlib import suppress

from strata_adapters.changes.fingerprints import row_hash
from strata_adapters.changes.row_changes import HASH, likely_to_differ, surplus
from strata_adapters.errors import WarehouseError
from strata_adapters.execution.job import Job
from strata_adapters.execution.key_sets import KeyWork
from strata_adapters.execution.pipeline import Pipeline
from strata_adapters.planning.by_key import is_small, may_follow, suits
from strata_adapters.planning.judgement import Judgement
from strata_adapters.receipts import Receipt, content_with
from strata_adapters.state.scratch import Scratch


class Bridges:
    def __init__(self, production: Pipeline, environment: Pipeline) -> None:
        self._production = production
        self._environment = environment
        self._built: dict[str, bool] = {}
        self._building = threading.Lock()

    def cursors_for(self, job: Job, judgement: Judgement) -> dict[str, str]:
        """For a job planned on production's table: where a copy can follow each changed input from, if all of them."""
        policy, found, plan = self._environment.policy, job.detection.differences, job.plan.otherwise or job.plan
        if not (self._environment.following.copies and may_follow(job.model, policy) and job.facts.receipt):
            return {}
        if not suits(job.model, job.facts, judgement, found, plan, policy, is_handy=False):
            return {}
        grain, read = job.bound.grain, job.facts.receipt.inputs
        if not grain.adds_up(*found.changes) and any(map(grain.why_broadcast, found.changes)):
            return {}
        cursors = {name: str(read.get(name)) for name in found.changes}
        return cursors if all(self._leads_from(name, version) for name, version in cursors.items()) else {}

    def _leads_from(self, name: str, version: str) -> bool:
        if name not in self._environment.graph.models:
            return False
        old, new = (side.inventory.of(side.graph.models[name]).intact for side in (self._production, self._environment))
        if old is None or new is None or old.version != version or old.columns != new.columns:
            return False
        with self._building:
            if name not in self._built:
                self._built[name] = False
                with suppress(WarehouseError):  # its readers are then built whole
                    self._built[name] = self._build(name, old, new)
            return self._built[name]

    def _build(self, name: str, old: Receipt, new: Receipt) -> bool:
        warehouse, following = self._environment.warehouse, self._environment.following
        dialect, model = warehouse.dialect, self._environment.graph.models[name]
        if following.has_way(model, old, new):
            return True
        ours, theirs = dialect.relation(model.relation), dialect.relation(self._production.graph.models[name].relation)
        with Scratch.open(warehouse, model.relation) as scratch:
            work, (ours, theirs) = KeyWork(warehouse, scratch), likely_to_differ(warehouse, ours, theirs, new.columns)
            hashes, count = work.kept(surplus(dialect, ours, theirs, new.columns))
            if not is_small(self._environment.policy, count, new.rows):
                return False
            differs = f"{row_hash(dialect, new.columns)} IN (SELECT {HASH} FROM {hashes})"
            ours, theirs = (f"(SELECT * FROM {table} AS strata_i WHERE {differs})" for table in (ours, theirs))
            change = work.change(ours, theirs, new.columns)
            _, added = change.fingerprints(warehouse, (), new.columns).get((), (0, 0))
            # Production may have moved on meanwhile.
            if not old.content or content_with(old.content, added) != new.content:
                return False
            following.log(model, old, new, change)
        return True
