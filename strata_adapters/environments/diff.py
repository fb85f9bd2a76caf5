"""`diff`: how an environment's tables differ from production's, and why."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from strata_adapters.commands.diff.readers import Readers
from strata_adapters.commands.diff.results import Cause, Diff, ModelDiff
from strata_adapters.commands.diff.rows import Side, compare
from strata_adapters.commands.diff.staleness import Build, stale_sides
from strata_adapters.environments.pipeline import EnvironmentPipeline
from strata_adapters.execution.pipeline import MODEL_ERRORS, Pipeline
from strata_adapters.planning.judgement import changed_aspects, is_as_defined
from strata_adapters.project.graph import Model


def diff(pipeline: EnvironmentPipeline, shown: Sequence[str]) -> Diff:
    """The pipeline must hold the ancestors of the models `shown`, since causes come down from them."""
    name, found = pipeline.environment.name, dict[str, ModelDiff]()
    models = [pipeline.graph.models[each] for each in pipeline.selected]
    readers = Readers(pipeline.graph, pipeline.warehouse.dialect, {m.name: _column_names(pipeline, m) for m in models})
    for model in filter(pipeline.has_own, models):
        try:
            if (rows := _compare(pipeline, model)) and rows.differs:
                read_by = readers.of(model.name, [*rows.columns.names, *rows.changed_columns])
                found[model.name] = replace(rows, read_by=read_by, causes=_causes(pipeline, model, found))
        except MODEL_ERRORS as error:
            found[model.name] = ModelDiff(model.name, error=str(pipeline.explain_failure(model, error)))
    unbuilt = [each for each in shown if _is_unbuilt(pipeline, pipeline.graph.models[each], found)]
    warnings = (
        f"{each} has not been built as the project now has it; run: strata run --env {name}" for each in unbuilt
    )
    differing = tuple(found[each] for each in shown if each in found)
    return Diff(name, "production", differing, len({*shown} - {*found, *unbuilt}), tuple(warnings))


def _compare(pipeline: EnvironmentPipeline, model: Model) -> ModelDiff | None:
    own, theirs = pipeline.inventory.of(model), pipeline.in_production(model)
    if own.table is None or own.has_rows_of(theirs):
        return None
    old = Side(pipeline.production.graph.models[model.name].relation, theirs.table.columns) if theirs.table else None
    found = compare(
        pipeline.warehouse, model.name, old, Side(model.relation, own.table.columns), _keys(pipeline, model)
    )
    return found if old else replace(found, notes=("production has no table of it",))


def _keys(pipeline: Pipeline, model: Model) -> Iterator[Sequence[str]]:
    """A generator, since the grain takes an analysis that a declared key spares."""
    declared = model.declared
    for texts in (declared.primary_key, declared.merge.unique_key if declared.merge else ()):
        if texts:
            yield [text.value for text in texts]
    grain = None
    with suppress(*MODEL_ERRORS):
        grain = pipeline.bind(model).grain.shown
    if grain is not None:
        yield grain


def _causes(pipeline: EnvironmentPipeline, model: Model, above: Mapping[str, ModelDiff]) -> tuple[Cause, ...]:
    production, theirs = pipeline.production, pipeline.production.graph.models[model.name]
    own, old = pipeline.inventory.of(model), production.inventory.of(theirs)
    causes = {cause for name in model.reads if name in above for cause in above[name].causes}
    if old.receipt is None or own.receipt is None or old.table is None:
        return (Cause.EDIT,)
    if changed_aspects(replace(model, definition=own.receipt.definition), old.receipt):
        causes.add(Cause.EDIT)
    if own.receipt.volatile or model.query.audit_columns:
        causes.add(Cause.VOLATILE)
    ours = Build(own, pipeline.inventory.ledger(model), pipeline.inputs.get)
    others = Build(old, production.inventory.ledger(theirs), production.inputs.get)
    causes.update(stale_sides(pipeline.warehouse, model, ours, others))
    # Functions and types are shared, so the side that used an earlier one is behind.
    if own.receipt.uses != old.receipt.uses and Cause.EDIT not in causes:
        causes.add(Cause.PRODUCTION_STALE if own.receipt.uses == model.uses else Cause.ENVIRONMENT_STALE)
    return tuple(cause for cause in Cause if cause in causes)


def _is_unbuilt(pipeline: EnvironmentPipeline, model: Model, differing: Mapping[str, ModelDiff]) -> bool:
    if pipeline.has_own(model):
        receipt = pipeline.inventory.of(model).receipt
    elif pipeline.inventory.table(model.relation) is None and any(name in differing for name in model.reads):
        return True
    else:
        receipt = pipeline.in_production(model).receipt
    return receipt is None or not is_as_defined(model, receipt)


def _column_names(pipeline: EnvironmentPipeline, model: Model) -> list[str]:
    tables = (pipeline.inventory.table(model.relation), pipeline.in_production(model).table)
    return list(dict.fromkeys(column.name for table in tables if table for column in table.columns))
