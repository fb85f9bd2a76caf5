"""A view. It stages no rows: its SQL is checked where it stands, and then published."""

from __future__ import annotations

from strata_adapters.errors import ModelError
from strata_adapters.execution.checks import Checker, with_checks
from strata_adapters.execution.job import Job
from strata_adapters.execution.materializations.base import ModelKind
from strata_adapters.execution.results import ModelResult
from strata_adapters.planning.facts import Traits
from strata_adapters.planning.reasons import Action
from strata_adapters.project.graph import Model
from strata_adapters.receipts import Receipt
from strata_adapters.redaction import redact
from strata_adapters.state.interface import State
from strata_adapters.warehouse import About, StagedView


class View(ModelKind):
    def __init__(self, job: Job, state: State) -> None:
        self._job = job
        self._state = state

    @classmethod
    def claim(cls, model: Model) -> Traits | None:
        return Traits("view") if model.is_view else None

    def check(self, checker: Checker) -> ModelResult:
        job = self._job
        checks = checker.check(job.bound.columns, f"(\n{job.bound.view_select}\n)", None, all_rows=True)
        return with_checks(ModelResult(job.model.name, Action.BUILT, job.plan.reasons), checks)

    def publish(self, receipt: Receipt, about: About) -> Receipt:
        job, select = self._job, self._job.bound.view_select
        if redact(select) != select and job.model.holds_secret:
            problem = "its SQL holds a secret, which the view's definition would show"
            raise ModelError(problem, hint="Make the model a table.", position=job.model.locate(""))
        self._state.prepare(job.model.relation.schema)
        staged = StagedView(job.model.relation, select, job.bound.columns, job.facts.table, about)
        return self._state.publish_view(staged, receipt, job.facts.receipt)
