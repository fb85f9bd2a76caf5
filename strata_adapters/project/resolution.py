"""Completes a graph with what only the warehouse can say: which names mean a model, and what else the SQL uses."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from strata_adapters.analysis.query import CLOCK_CALLS, Reads
from strata_adapters.project.graph import OWN_ROWS, Graph, Model, Source, in_order
from strata_adapters.project.linking import source_names_model
from strata_adapters.receipts import digest
from strata_adapters.tables import Kind, Relation
from strata_adapters.user_objects import UserObject, objects_used, plain_text, shows
from strata_adapters.warehouse import Warehouse


def with_full_names(graph: Graph, warehouse: Warehouse) -> Graph:
    """A table that is a model's, under a longer name, becomes that model."""
    owners, meant = _owners(graph, warehouse), {}
    for source in graph.sources.values():
        if source.relation and (model := owners.get(_key(warehouse, source.relation))):
            if source.declared and source.declared.table:
                raise source_names_model(source.declared, model)
            meant[source.name] = model
    if not meant:
        return graph
    sources = {name: source for name, source in graph.sources.items() if name not in meant}
    return replace(graph, sources=sources, models=in_order({n: _renamed(m, meant) for n, m in graph.models.items()}))


def with_former_names(graph: Graph, warehouse: Warehouse) -> Graph:
    """A model that is `renamed_from` is known under its former name, until a run has moved its table."""
    renamed = {name: model for name, model in graph.models.items() if model.former and not model.is_view}
    found = (
        warehouse.tables([at for each in renamed.values() for at in (each.relation, each.former) if at])
        if renamed
        else {}
    )
    waiting = {
        name: replace(model, relation=model.former, moves_to=model.relation, is_renamed=True)
        for name, model in renamed.items()
        if model.former in found and model.former and model.relation not in found
    }
    return replace(graph, models={**graph.models, **waiting}) if waiting else graph


def with_views(graph: Graph, warehouse: Warehouse) -> Graph:
    """Each model waits for the models under the views that it reads."""
    relations = [source.relation for source in graph.sources.values() if source.relation]
    views = list(warehouse.view_definitions(relations)) if relations else []
    if not views:
        return graph
    from strata_adapters.analysis.views import tables_read

    below, owners = tables_read(warehouse, views), _owners(graph, warehouse)
    sources = {
        name: replace(source, tables_below=tuple(sorted(below[source.relation].tables, key=str)))
        if source.relation in below
        else source
        for name, source in graph.sources.items()
    }

    def models_below(names: Iterable[str]) -> tuple[str, ...]:
        tables = (table for name in names if name in sources for table in sources[name].tables_below)
        return tuple(dict.fromkeys(filter(None, (owners.get(_key(warehouse, table)) for table in tables))))

    models = dict(graph.models)
    for name, model in graph.models.items():
        checked = tuple(other for other in models_below(model.check_reads) if other != name)
        models[name] = replace(model, indirect=models_below(model.reads), checked_indirectly=checked)
    return replace(graph, sources=sources, models=in_order(models))


def with_user_objects(graph: Graph, warehouse: Warehouse) -> Graph:
    """Each model notes the users' functions, operators and types that it may use."""
    objects = warehouse.user_objects()
    if not objects:
        return graph
    types, models = _types_of_sources(graph.sources.values(), warehouse), dict(graph.models)
    for name, model in graph.models.items():
        arriving = {each for read in model.reads for each in types.get(read, ())}
        models[name], used = using_objects(models[name], objects, arriving)
        types[name] = {model.relation.name, *arriving, *(each.name for each in used if each.kind == "type")}
        if bodies := plain_text(" ".join(each.definition for each in used if not each.steady)):
            _add_unless_circular(models, name, [n for n, m in graph.models.items() if shows(bodies, m.relation.name)])
    return replace(graph, models=in_order(models), has_user_objects=True)


def using_objects(
    model: Model, objects: Sequence[UserObject], arriving: Collection[str]
) -> tuple[Model, Sequence[UserObject]]:
    """The types `arriving` from its inputs can choose an operator or a cast, though the SQL never names them."""
    texts = [model.query.unclocked or model.query.template, model.cdc_delete.template if model.cdc_delete else ""]
    used = objects_used(" ".join([*texts, *model.partition_by, *sorted(arriving)]), objects)
    return _using(model, used), used


def _key(warehouse: Warehouse, relation: Relation) -> str:
    return warehouse.dialect.table_key(warehouse.identify(relation))


def _owners(graph: Graph, warehouse: Warehouse) -> dict[str, str]:
    return {_key(warehouse, model.relation): name for name, model in graph.models.items()}


def _renamed(model: Model, meant: Mapping[str, str]) -> Model:
    reads: dict[str, Reads] = {}
    for written, columns in model.reads.items():
        name = meant.get(written, written)
        reads[name] = reads[name] | columns if name in reads else columns
    own_rows = {written: OWN_ROWS if name == model.name else name for written, name in meant.items()}
    checks = tuple(replace(c, slots=tuple(own_rows.get(name, name) for name in c.slots)) for c in model.checks)
    return replace(model, slots=tuple(meant.get(name, name) for name in model.slots), reads=reads, checks=checks)


def _types_of_sources(sources: Collection[Source], warehouse: Warehouse) -> dict[str, set[str]]:
    """The names of the types in each table: those of its columns, and that of its rows."""
    tables = warehouse.tables([source.relation for source in sources if source.relation])
    return {
        source.name: {source.relation.name, *(c.type.native for c in table.columns if c.type.kind is Kind.OTHER)}
        for source in sources
        if source.relation and (table := tables.get(source.relation))
    }


def _using(model: Model, used: Sequence[UserObject]) -> Model:
    definitions: dict[str, list[str]] = {}
    for each in used:
        definitions.setdefault(str(each), []).append(each.definition)
    model = replace(model, uses={name: digest(sorted(texts)) for name, texts in definitions.items()})
    if not (unsteady := [each for each in used if not each.steady]):
        return model
    query = replace(model.query, volatile=f"it uses the {unsteady[0]}, which may answer differently each time")
    if query.unclocked and any(each.name.lower() in CLOCK_CALLS for each in unsteady):
        query = replace(query, template=query.unclocked, audit_columns=())
    # A function can be handed a whole row.
    return replace(model, query=query, reads=dict.fromkeys(model.reads, Reads(star=True)))


def _add_unless_circular(models: dict[str, Model], name: str, others: Iterable[str]) -> None:
    for other in others:
        reached, pending = set(), [other]
        while pending:
            if (each := pending.pop()) in models and each not in reached:
                reached.add(each)
                pending += models[each].needs
        if name not in reached:
            models[name] = replace(models[name], indirect=(*models[name].indirect, other))
