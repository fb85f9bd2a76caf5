"""`strata dbt diff`: how the current target's tables differ from another target's, and why."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from strata_adapters.commands.diff.readers import Readers
from strata_adapters.commands.diff.results import Cause, Diff, ModelDiff
from strata_adapters.commands.diff.rows import Side, compare
from strata_adapters.commands.diff.staleness import Build, stale_sides, unlike_inputs
from strata_adapters.dbt.baseline import Baseline, Target
from strata_adapters.dbt.keys import declared_keys
from strata_adapters.dbt.recipes import PORTABLE
from strata_adapters.dbt.session import Session
from strata_adapters.errors import ProjectError
from strata_adapters.execution.pipeline import MODEL_ERRORS
from strata_adapters.planning.reasons import counted
from strata_adapters.project.graph import Model

_MOST_NAMED = 5


class TargetDiff:
    """The session must hold the ancestors of the models shown, for causes, and their descendants, for readers."""

    def __init__(self, session: Session, against: Target) -> None:
        self._session = session
        self._pipeline = pipeline = session.pipeline
        self._subject = str(session.task.config.target_name)
        self._baseline = Baseline(against, session)
        self._declared_keys = declared_keys(session.task.manifest)
        columns = {name: self._column_names(pipeline.graph.models[name]) for name in pipeline.selected}
        self._readers = Readers(pipeline.graph, pipeline.warehouse.dialect, columns)
        self._differing: dict[str, ModelDiff] = {}

    def of(self, shown: Sequence[str]) -> Diff:
        graph, against = self._pipeline.graph, self._baseline.name
        if all(self._is_shared(graph.models[name]) for name in graph.models):
            hint = "Give one of them another schema or another database."
            raise ProjectError(f"the targets {self._subject} and {against} build the same tables", hint=hint)
        needed = graph.ancestors(shown)
        left_out = {name: self._why_left_out(model) for name, model in graph.models.items() if name in needed}
        for model in (graph.models[name] for name, why in left_out.items() if not why):
            try:
                if (rows := self._compare(model)).differs:
                    self._differing[model.name] = self._explained(model, rows)
            except MODEL_ERRORS as error:
                self._differing[model.name] = ModelDiff(model.name, error=str(error))
        compared = [name for name in shown if not left_out[name]]
        differing = tuple(self._differing[name] for name in compared if name in self._differing)
        warnings = [
            _warning(f"not compared, {why}", [name for name in shown if left_out[name] == why])
            for why in dict.fromkeys(left_out[name] for name in shown)
            if why
        ]
        if edited := [name for name in compared if self._is_edited_since(graph.models[name])]:
            warnings.append(_warning(f"edited since {self._subject} was built", edited))
        if absent := [name for name in self._baseline.tables if name not in graph.models]:
            warnings.append(_warning(f"in {against}, but no table or view in {self._subject}'s project", absent))
        return Diff(self._subject, against, differing, len(compared) - len(differing), tuple(warnings))

    def _why_left_out(self, model: Model) -> str | None:
        if self._pipeline.inventory.table(model.relation) is None:
            return f"since {self._subject} has not built them"
        if self._is_shared(model):
            return "since both targets give them the same name"
        old = self._baseline.tables.get(model.name)
        if old and old.is_view and self._baseline.is_renamed:
            return f"since {self._baseline.name}'s views work only where its database goes by its own name"
        return None

    def _is_shared(self, model: Model) -> bool:
        key, theirs = self._pipeline.warehouse.dialect.table_key, self._baseline.relations.get(model.name)
        return theirs is not None and key(theirs) == key(model.relation)

    def _compare(self, model: Model) -> ModelDiff:
        own, theirs = self._pipeline.inventory.table(model.relation), self._baseline.tables.get(model.name)
        assert own is not None
        old = Side(self._baseline.relations[model.name], theirs.columns) if theirs else None
        return compare(self._pipeline.warehouse, model.name, old, Side(model.relation, own.columns), self._keys(model))

    def _keys(self, model: Model) -> Iterator[Sequence[str]]:
        yield from self._declared_keys[self._session.outline.nodes[model.name].id]
        grain = None
        with suppress(*MODEL_ERRORS):
            grain = self._pipeline.bind(model).grain.shown if model.query.template else None
        if grain is not None:
            yield grain

    def _explained(self, model: Model, rows: ModelDiff) -> ModelDiff:
        read_by = self._readers.of(model.name, [*rows.columns.names, *rows.changed_columns])
        above = (self._differing.get(name) for name in self._session.outline.parents[model.name])
        causes = {cause for parent in above if parent for cause in parent.causes}
        own, notes = self._own_causes(model)
        causes |= own
        return replace(rows, read_by=read_by, causes=tuple(each for each in Cause if each in causes), notes=notes)

    def _own_causes(self, model: Model) -> tuple[set[Cause], tuple[str, ...]]:
        """Those that the model does not owe to its parents, and notes on what the causes leave unsaid."""
        pipeline, baseline = self._pipeline, self._baseline
        if model.name not in baseline.tables:
            return {Cause.EDIT}, (f"{baseline.name} has no table of it",)
        facts, theirs = pipeline.inventory.of(model), baseline.build(model.name)
        if not (facts.intact and theirs and theirs.facts.receipt):
            lacking = baseline.name if facts.intact else self._subject
            return set(), (f"no receipt that can be read says what {lacking} built it from",)
        ours = Build(facts, pipeline.inventory.ledger(model), pipeline.inputs.get)
        stale = set(stale_sides(pipeline.warehouse, model, ours, theirs))
        causes = set(stale)
        new, old = (receipt.definition.get(PORTABLE) for receipt in (facts.intact, theirs.facts.receipt))
        if new and old and new != old:
            causes.add(Cause.EDIT)
        if (facts.intact.volatile and not model.handed) or model.query.audit_columns:
            causes.add(Cause.VOLATILE)
        sources = [
            name
            for name in unlike_inputs(ours, theirs)
            if name in pipeline.graph.sources and ours.records[name].columns == theirs.records[name].columns
        ]
        return causes, tuple(f"the two targets have different rows in {name}" for name in sources if not stale)

    def _is_edited_since(self, model: Model) -> bool:
        receipt = self._pipeline.inventory.of(model).intact
        built, now = receipt and receipt.definition.get(PORTABLE), model.definition.get(PORTABLE)
        return bool(built and now and built != now)

    def _column_names(self, model: Model) -> list[str]:
        tables = (self._pipeline.inventory.table(model.relation), self._baseline.tables.get(model.name))
        return list(dict.fromkeys(column.name for table in tables if table for column in table.columns))


def _warning(what: str, names: Sequence[str]) -> str:
    rest = f", and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return f"{counted(len(names), 'model')} {what}: {', '.join(names[:_MOST_NAMED])}{rest}"
