"""What a model's new receipt says: after new rows, and after finding that the old ones still hold."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from strata_adapters.execution.job import Job
from strata_adapters.planning.facts import TableFacts
from strata_adapters.planning.freezing import kept_before
from strata_adapters.planning.policy import Policy
from strata_adapters.planning.reasons import Action
from strata_adapters.project.graph import Model
from strata_adapters.receipts import Ledger, Receipt
from strata_adapters.tables import Column


class Receipting:
    """`hash_version` asks the warehouse for its own. It is None where a table's content is not kept."""

    def __init__(
        self, project: str, schema: str | None, policy: Policy, hash_version: Callable[[], str] | None
    ) -> None:
        self.project = project
        self._schema = schema
        self._policy = policy
        self._hash_version = hash_version

    def refreshed(self, job: Job, version: str, columns: Sequence[Column], ledger: Ledger, late_rows: int) -> Receipt:
        model, facts, plan, policy = job.model, job.facts, job.plan, self._policy
        old = facts.receipt if facts.table else None
        # A backfill under a new definition leaves the rest of the table under the old one.
        unfinished = old if plan.left else None
        receipt = Receipt(
            definition=unfinished.definition if unfinished else model.definition,
            uses=unfinished.uses if unfinished else model.uses,
            built_at=policy.now,
            checked_at=old.checked_at if old and policy.backfill else policy.now,
            version=version,
            identity=facts.table.identity if facts.table else None,
            rows=ledger.tally.rows,
            content=self._content(ledger),
            columns=tuple(columns),
            key_types=job.bound.key_types,
            inputs=job.bound.versions,
            volatile=job.bound.volatile,
            today=policy.today,
            frozen_before=plan.frozen.edge if plan.frozen else None,
            kept_before=kept_before(model, facts.history, policy) or (unfinished.kept_before if unfinished else None),
            state_tables=old.state_tables if old and plan.merges else {},
            late_rows=late_rows,
            unsettled=bool(ledger.unsettled),
            checks=model.checks_digest,
            check_inputs=facts.check_inputs,
            cursors=job.detection.trail.cursors,
            cost=old.cost if old else None,
            seal=facts.seal,
        )
        return self.placed(model, receipt, old)

    def of_view(self, job: Job, version: str) -> Receipt:
        model, now = job.model, self._policy.now
        receipt = Receipt(
            model.definition,
            built_at=now,
            checked_at=now,
            version=version,
            inputs=job.bound.shapes,
            volatile=job.bound.volatile or ("it reads the clock" if model.query.reads_clock else None),
            is_view=True,
            checks=model.checks_digest,
            check_inputs=job.facts.check_inputs,
            uses=model.uses,
        )
        return replace(self.placed(model, receipt, job.facts.receipt if job.facts.table else None), annotated=None)

    def placed(self, model: Model, receipt: Receipt, old: Receipt | None) -> Receipt:
        """With whose table it is, and what has been put on the table that had the `old` receipt."""
        granted, commented, annotated = (old.granted, old.commented, old.annotated) if old else ((), (), None)
        home = self._schema if model.declared.schema else None
        return replace(
            receipt, project=self.project, home=home, granted=granted, commented=commented, annotated=annotated
        )

    def confirmed(self, job: Job, old: Receipt, *, has_new_ledger: bool) -> Receipt:
        """So that its age starts again, and so that nothing is scanned twice."""
        model, plan, ledger, policy = job.model, job.plan, job.detection.ledger, self._policy
        receipt = replace(self.adopted(model, job.facts, old), uses=model.uses)
        receipt = replace(receipt, checks=model.checks_digest, check_inputs=job.facts.check_inputs)
        if plan.action is Action.VERIFIED:
            receipt = replace(receipt, checked_at=policy.now)
        if plan.frozen and (kept := kept_before(model, old, policy)):
            # To the hour, so that a key that is a timestamp does not make every run write.
            edges = {at and plan.frozen.at(at).edge_text[: len("2025-03-14 10")] for at in (kept, old.kept_before)}
            receipt = replace(receipt, kept_before=kept) if len(edges) > 1 else receipt
        if ledger is not None:
            today = policy.today if model.query.reads_today else old.today
            receipt = replace(receipt, inputs=job.bound.versions, unsettled=False, today=today)
            receipt = replace(receipt, content=self._content(ledger), cursors=job.detection.trail.cursors)
        return replace(receipt, frozen_before=plan.frozen.edge) if has_new_ledger and plan.frozen else receipt

    def adopted(self, model: Model, facts: TableFacts, old: Receipt) -> Receipt:
        """With the marker of a table that was found unedited, and with what an earlier release did not record."""
        table = None if facts.target_change else facts.table
        receipt = replace(old, marker=table.marker, seal=facts.seal) if old.content and table else old
        if old.project is None:
            receipt = replace(receipt, project=self.project, uses=model.uses, definition=model.definition)
        return receipt

    def _content(self, ledger: Ledger) -> str | None:
        return ledger.content(self._hash_version()) if self._hash_version else None
