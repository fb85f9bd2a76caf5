"""Builds events with the classes of OpenLineage's client. That is slow to import, so this waits for the first event."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from importlib.metadata import version

from openlineage.client import event_v2 as spec
from openlineage.client.facet_v2 import column_lineage_dataset, error_message_run, parent_run, schema_dataset, tags_run
from openlineage.client.generated.output_statistics_output_dataset import OutputStatisticsOutputDatasetFacet
from openlineage.client.serde import Serde

from strata_adapters.errors import without_rows
from strata_adapters.execution.pipeline import Pipeline
from strata_adapters.execution.results import Json, KeysReplaced, ModelResult
from strata_adapters.lineage.delivery import warn
from strata_adapters.planning.reasons import Action
from strata_adapters.project.graph import Model
from strata_adapters.redaction import redact, redact_document
from strata_adapters.tracing import ANY, fitted

# Given to each object, since `set_producer` would also rename an orchestrator's own events.
_PRODUCER = f"urn:strata-adapters:{version('strata-adapters')}"
#: A job's namespace and name, and the id of its run.
RunName = tuple[str, str, str]


def run_event(
    kind: str, at: datetime, run: RunName, parent: RunName | None, datasets: Json, result: ModelResult | None
) -> Json:
    facets: Json = {}
    if result and result.keys:
        facets["tags"] = _key_tags(result.keys)
    if error := result and result.error:
        facets["errorMessage"] = error_message_run.ErrorMessageRunFacet(without_rows(error), "SQL", producer=_PRODUCER)
    if parent:
        above = parent_run.Run(parent[2], facets=None), parent_run.Job(*parent[:2], facets=None)
        facets["parent"] = parent_run.ParentRunFacet(*above, producer=_PRODUCER)
    event = spec.RunEvent(
        eventType=spec.RunState(kind),
        eventTime=at.isoformat(),
        producer=_PRODUCER,
        run=spec.Run(run[2], facets),
        job=spec.Job(*run[:2], facets=None),
        inputs=[spec.InputDataset(**each, facets=None, inputFacets=None) for each in datasets.get("inputs", ())],
        outputs=[
            spec.OutputDataset(**{"facets": None, "outputFacets": None} | each) for each in datasets.get("outputs", ())
        ],
    )
    document = Serde.to_dict(event)
    return document | {side: redact_document(document[side]) for side in ("inputs", "outputs")}


def output_facets(pipeline: Pipeline, model: Model, result: ModelResult, inputs: Mapping[str, dict[str, str]]) -> Json:
    facets: Json = {}
    if table := pipeline.inventory.table(model.relation):
        fields = [schema_dataset.SchemaDatasetFacetFields(c.name, str(c.type), fields=None) for c in table.columns]
        facets["schema"] = schema_dataset.SchemaDatasetFacet(fields, producer=_PRODUCER)
        try:
            traced = fitted(pipeline.trace(model), [column.name for column in table.columns])
            made_from = {each.name: _input_fields(each.sources, inputs) for each in traced}
            facets["columnLineage"] = column_lineage_dataset.ColumnLineageDatasetFacet(
                made_from, dataset=None, producer=_PRODUCER
            )
        except Exception as error:
            warn(f"the OpenLineage event of {model.name} has no column lineage: {error}")
    # The facet counts rows written, which the table's size tells only after a whole build.
    whole = result.action is Action.BUILT and result.rows is not None
    written = {"outputStatistics": OutputStatisticsOutputDatasetFacet(result.rows, producer=_PRODUCER)} if whole else {}
    return {"facets": facets, "outputFacets": written}


def _key_tags(keys: KeysReplaced) -> tags_run.TagsRunFacet:
    tags = {"grain": redact(", ".join(keys.columns)), "keys_replaced": str(keys.count)}
    return tags_run.TagsRunFacet(
        [tags_run.TagsRunFacetFields(*each, "STRATA") for each in tags.items()], producer=_PRODUCER
    )


def _input_fields(
    sources: frozenset[tuple[str, str]], inputs: Mapping[str, dict[str, str]]
) -> column_lineage_dataset.Fields:
    known = [(inputs[read], name) for read, name in sorted(sources) if read in inputs and name != ANY]
    return column_lineage_dataset.Fields(
        [column_lineage_dataset.InputField(**dataset, field=name, transformations=None) for dataset, name in known]
    )
