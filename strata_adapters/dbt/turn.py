"""One node's turn in a dbt run. Strata picks one of three: it is fresh, it is refreshed in part, or dbt builds it."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import Any

from strata_adapters.dbt.private_api import say
from strata_adapters.dbt.recipes import Recipe
from strata_adapters.dbt.recording import Built
from strata_adapters.dbt.session import Session
from strata_adapters.errors import Refusal, StrataError, without_rows
from strata_adapters.execution.job import Job
from strata_adapters.execution.pipeline import MODEL_ERRORS
from strata_adapters.execution.refresh import BuildsElsewhere
from strata_adapters.execution.results import ModelResult
from strata_adapters.planning.judgement import Need
from strata_adapters.planning.reasons import Action, Code, Reason, counted
from strata_adapters.planning.removal import removal_refusal
from strata_adapters.project.graph import Model
from strata_adapters.tables import Relation


class Turn:
    """`build` is dbt's own way. Whatever goes wrong on Strata's side ends in that, so the node ends as it would."""

    def __init__(
        self, session: Session, runner: Any, node: Any, build: Callable[[], Any], parents: Sequence[str]
    ) -> None:
        self._session = session
        self._pipeline = session.pipeline
        self._connection = session.connection
        self._runner = runner
        self._node = node
        self._build = build
        self._active_parents = parents
        self._name = session.outline.names[node.unique_id]
        self._hooks = session.hooks_of(node)
        self._recipe = Recipe().opaque("Strata could not look at it")
        #: What Strata has to say, as far as it got.
        self.result = ModelResult(self._name, Action.BUILT)

    def take(self, *, wrote_while_compiled: bool) -> Any:
        """Returns dbt's result."""
        from dbt_common.exceptions import DbtBaseException, DbtRuntimeError

        job = None
        try:
            # What its template wrote is committed with the node, or not at all.
            if not wrote_while_compiled and not (job := self._pick()):
                return self._as_dbt_has_it()
        except Refusal as error:
            raise DbtRuntimeError(str(error)) from None
        except DbtBaseException:
            self._note_failure()
            raise
        except Exception as error:
            say(f"dbt builds {self._name} whole, since Strata failed at it: {_line(error)}")
        return self._by_dbt(job)

    def _pick(self) -> Job | None:
        """The job that is left to dbt; None once there is none."""
        self._connection.end_transaction(commit=True)
        pipeline, model = self._pipeline, self._link()
        if self._may_feed(model):
            self._run_pre_hooks()
            self._session.note_written(self._hooks.effect.writes)
        facts, judgement = pipeline.judge(model, self._active_parents)
        if judgement.need is Need.NOTHING:
            self.result = ModelResult(self._name, Action.SKIPPED)
            return None
        job = pipeline.plan(model, facts, judgement)
        self.result = replace(self.result, reasons=job.plan.reasons, notes=job.plan.notes)
        if job.plan.action is Action.BUILT:
            return job
        if job.plan.action is Action.REFRESHED:
            return self._in_part(job)
        if self._are_hooks_due(job) and self._hooks.why_whole:
            reasons = (*job.plan.reasons, Reason(Code.VOLATILE, "its hooks are due"))
            self.result = replace(self.result, reasons=reasons)
            return replace(job, plan=replace(job.plan, action=Action.BUILT))
        self.result = pipeline.carry_out(job)
        pipeline.note_portable(model)
        if self._are_hooks_due(job):
            self._run_pre_hooks()
            self._run_post_hooks(inside=True)
            pipeline.note_definition(model)
            self.result = replace(self.result, notes=(*self.result.notes, "its hooks were run"))
        return None

    def _link(self) -> Model:
        node = self._compiled_unit_test() if str(self._node.resource_type) == "unit_test" else self._node
        self._recipe = self._hooks.applied_to(self._session.recipes.of(node))
        return self._session.link(self._node, self._recipe, self._hooks)

    def _compiled_unit_test(self) -> Any:
        manifest = self._runner.build_unit_test_manifest_from_test(self._node, self._session.task.manifest)
        node = self._runner.compiler.compile_node(manifest.nodes[self._node.unique_id], manifest, {})
        self._connection.end_transaction(commit=True)
        return node

    def _may_feed(self, model: Model) -> bool:
        """Whether a pre-hook may write one of its inputs, and can be run ahead of the build."""
        written, graph = self._hooks.written_first, self._pipeline.graph
        if not written or self._recipe.volatile:
            return False
        relations = [(graph.models.get(name) or graph.sources[name]).relation for name in model.inputs]
        return any(at and (at.name.lower() in written or self._pipeline.inventory.was_view(at)) for at in relations)

    def _are_hooks_due(self, job: Job) -> bool:
        """For a node that is fresh: they are no longer what they were, or they write what the project reads."""
        old, relations = job.facts.receipt, self._session.outline.relations
        written = self._hooks.effect.writes - {job.model.relation.name.lower()}
        is_read = bool(written) and any(at and at.name.lower() in written for at in relations().values())
        return is_read or (old is not None and old.definition.get("hooks") != job.model.definition.get("hooks"))

    def _in_part(self, job: Job) -> Job | None:
        warehouse = self._pipeline.warehouse
        # Then a hook that fails takes the new rows with it, as it does in dbt's own build.
        shares_transaction = warehouse.settings.loan is not None and warehouse.transactional_ddl
        self._run_pre_hooks(inside=not shares_transaction)
        try:
            self.result = self._pipeline.carry_out(
                replace(job, around=self._hooked if shares_transaction else nullcontext)
            )
        except BuildsElsewhere as whole:
            self.result = replace(self.result, notes=whole.job.plan.notes)
            return whole.job
        except Refusal:
            raise
        except MODEL_ERRORS as error:
            notes = (*job.plan.notes, f"built whole, since a refresh in part failed: {_line(error)}")
            self.result = replace(self.result, notes=notes)
            return replace(job, plan=replace(job.plan.otherwise or job.plan, action=Action.BUILT, slices=None))
        self._session.note_written({job.model.relation.name.lower()}, but=self._name)
        self._run_post_hooks(inside=not shares_transaction)
        return None

    @contextmanager
    def _hooked(self) -> Iterator[None]:
        with self._connection.in_stratas_transaction():
            self._hooks.run_pre(inside=True)
            yield
            self._hooks.run_post(inside=True)
            self._hooks.finish_table()

    def _run_pre_hooks(self, *, inside: bool = True) -> None:
        for each in (False, True)[: 1 + inside]:
            self._hooks.run_pre(inside=each)
            self._connection.end_transaction(commit=True)
            self._hooks.note_committed(inside=each)

    def _run_post_hooks(self, *, inside: bool) -> None:
        if inside:
            self._hooks.run_post(inside=True)
            self._hooks.finish_table()
            self._connection.end_transaction(commit=True)
        self._hooks.run_post(inside=False)
        self._connection.end_transaction(commit=False)
        if written := self._hooks.effect.writes:
            self._session.note_written(written)

    def _by_dbt(self, job: Job | None) -> Any:
        old_rows = self._prepare(job) if job else None
        start = time.perf_counter()
        try:
            outcome = self._hooks.by_dbt(self._build)
        except Exception:
            self._note_failure()
            raise
        seconds = time.perf_counter() - start
        try:
            self._note_writes()
            if str(outcome.status) in ("success", "pass"):
                self._pipeline.record(Built(job or self._blind(), seconds, old_rows))
        except Exception as error:
            say(f"{self._name} has no receipt, so the next run builds it again: {_line(error)}")
        return outcome

    def _prepare(self, job: Job) -> Relation | None:
        """Stops before a mass removal, and keeps the old rows for the models that follow this one."""
        from dbt_common.exceptions import DbtRuntimeError

        with suppress(*MODEL_ERRORS):
            if refusal := self._removal(job):
                raise DbtRuntimeError(str(refusal))
            return None if job.model.handed else self._pipeline.following.keep_old_rows(job)
        return None

    def _removal(self, job: Job) -> StrataError | None:
        """Only evaluating the SQL tells, so that is done only where an input lost half of its rows."""
        policy, old, new = self._pipeline.policy, self._pipeline.inventory.ledger, job.detection.ledger
        if policy.allow_removal or not job.model.partition_by or not job.facts.history or not new:
            return None
        before = (old(job.model) or new).inputs
        if all(each.total[0] * 2 >= before.get(name, each).total[0] for name, each in new.inputs.items()):
            return None
        partitions = new.tally.partitions
        return removal_refusal(job.model, partitions, partitions - len(job.bound.partitions), policy)

    def _blind(self) -> Job:
        why = "its template writes to the warehouse" if self._recipe.sql is None else "Strata could not look at it"
        model = self._session.linker.link(self._name, Recipe().opaque(why))
        self.result = replace(self.result, reasons=(Reason(Code.VOLATILE, why),))
        return self._pipeline.blind(model, self._pipeline.judge(model)[0], self.result.reasons, why)

    def _note_writes(self) -> None:
        self._connection.end_transaction(commit=False)
        if self._recipe.is_opaque:
            self._session.note_written(None)
        elif not self._pipeline.nodes[self._name].is_test:
            own = self._pipeline.graph.models[self._name].relation.name.lower()
            self._session.note_written({own, *self._hooks.effect.writes})

    def _note_failure(self) -> None:
        """The table may be in place though the node failed, and then the next run must not skip it."""
        with suppress(Exception):
            self._note_writes()
            if self._hooks.end_outside:
                self._pipeline.void(self._pipeline.graph.models[self._name])

    def _as_dbt_has_it(self) -> Any:
        from dbt.artifacts.schemas.results import RunStatus, TestStatus
        from dbt.artifacts.schemas.run import RunResult

        is_test, result = self._pipeline.nodes[self._name].is_test, self.result
        what = (
            counted(result.keys.count or 0, "key")
            if result.keys
            else counted(len(result.partitions or ()), "partition")
        )
        message = f"REFRESHED {what}" if result.action is Action.REFRESHED else "FRESH"
        return RunResult(
            node=self._node,
            status=TestStatus.Pass if is_test else RunStatus.Success,
            timing=[],
            thread_id=threading.current_thread().name,
            execution_time=0,
            message=message,
            adapter_response={"_message": message, "code": message.split()[0]},
            failures=0 if is_test else None,
        )


def _line(error: Exception) -> str:
    return (without_rows(str(error)) if isinstance(error, StrataError) else repr(error)).splitlines()[0]
