"""Checks events against OpenLineage's specification, as its makers' package carries it.

That package has no JSON schemas, but classes that are generated from them. They are turned back into schemas here,
and stricter ones: a field or a facet that the specification does not name is refused.
"""

import enum
import functools
import typing

import attr
from jsonschema import Draft202012Validator
from openlineage.client import facet_v2 as facets
from openlineage.client.generated import base

FACETS = {
    base.RunFacet: {
        "parent": facets.parent_run.ParentRunFacet,
        "errorMessage": facets.error_message_run.ErrorMessageRunFacet,
        "tags": facets.tags_run.TagsRunFacet,
    },
    base.DatasetFacet: {
        "schema": facets.schema_dataset.SchemaDatasetFacet,
        "columnLineage": facets.column_lineage_dataset.ColumnLineageDatasetFacet,
    },
    base.OutputDatasetFacet: {
        "outputStatistics": facets.output_statistics_output_dataset.OutputStatisticsOutputDatasetFacet
    },
}
FORMATS = {"eventTime": "date-time", "runId": "uuid", "producer": "uri", "_producer": "uri"}
PLAIN = {str: "string", int: "integer", bool: "boolean"}


def closed(properties, required=()):
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


def schema_of(kind, above=()):
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind in above:
        return False  # nothing that Strata sends nests within itself
    if kind in PLAIN:
        return {"type": PLAIN[kind]}
    if origin is list:
        return {"type": "array", "items": schema_of(arguments[0], above)}
    if origin is dict and issubclass(arguments[1], base.BaseFacet):
        return closed({name: schema_of(each, above) for name, each in FACETS.get(arguments[1], {}).items()})
    if origin is dict:
        return {"type": "object", "additionalProperties": schema_of(arguments[1], above)}
    if origin:  # optional
        return schema_of(arguments[0], above)
    if issubclass(kind, enum.Enum):
        return {"enum": [each.value for each in kind]}
    hints, properties, required = typing.get_type_hints(kind), {}, []
    for field in attr.fields(kind):
        schema = properties[field.name] = schema_of(hints[field.name], (*above, kind))
        if field.name in FORMATS:
            schema["format"] = FORMATS[field.name]
        if field.name.endswith("schemaURL"):
            schema["const"] = kind._get_schema()
        if field.default is attr.NOTHING or field.name.endswith(("producer", "schemaURL")):
            required.append(field.name)
    return closed(properties, required)


@functools.cache
def validator():
    return Draft202012Validator(schema_of(base.RunEvent), format_checker=Draft202012Validator.FORMAT_CHECKER)


def checked(event):
    validator().validate(event)
    return event
