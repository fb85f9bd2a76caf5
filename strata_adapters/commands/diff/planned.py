"""For `plan`: how an edit will change a model's columns, and what reads those."""

from __future__ import annotations

from dataclasses import replace

from strata_adapters.commands.diff.readers import Readers
from strata_adapters.commands.sketch import sketch
from strata_adapters.execution.pipeline import Pipeline
from strata_adapters.execution.results import ColumnChanges, ModelResult, Report
from strata_adapters.planning.reasons import Code


def with_column_changes(pipeline: Pipeline, report: Report[ModelResult]) -> Report[ModelResult]:
    """The pipeline is spent afterwards, since its models stand for their new columns."""
    graph = pipeline.graph
    edited = [each.name for each in report.models if any(r.code is Code.DEFINITION_CHANGED for r in each.reasons)]
    before = {name: columns for name in edited if (columns := pipeline.columns_before(graph.models[name]))}
    after = {name: bound.stored_columns for name, bound in sketch(pipeline, list(before), skips_failures=True).items()}
    names = {name: [c.name for c in (*after[name], *before.get(name, ()))] for name in after}
    readers = Readers(graph, pipeline.warehouse.dialect, {name: list(dict.fromkeys(names[name])) for name in names})

    def described(result: ModelResult) -> ModelResult:
        if result.name not in before or result.name not in after:
            return result
        columns = ColumnChanges.between(before[result.name], after[result.name])
        return replace(result, columns=columns, read_by=readers.of(result.name, columns.names))

    return Report(tuple(map(described, report.models)))
