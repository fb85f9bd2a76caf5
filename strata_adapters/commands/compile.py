"""`compile`: the SQL of a first build, in any installed dialect, with no connection."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from strata_adapters.analysis.query import Query
from strata_adapters.changes.bound_model import BoundModel
from strata_adapters.changes.bound_python import UnknownColumns
from strata_adapters.dialect import Dialect
from strata_adapters.execution.materializations import materialization_of
from strata_adapters.execution.results import Json, Report
from strata_adapters.files import is_on_s3
from strata_adapters.keys import guess_key, key_columns
from strata_adapters.partitioning import PartitionKey
from strata_adapters.project.contracts import contract_casts, with_casts
from strata_adapters.project.graph import Graph, Model
from strata_adapters.redaction import redact
from strata_adapters.tables import Column, DataType, Relation, find_column


@dataclass(frozen=True)
class CompiledModel:
    name: str
    sql: str
    notes: tuple[str, ...] = ()
    ok = True

    def to_json(self) -> Json:
        return dict(vars(self))


def compile_models(
    graph: Graph, dialect: Dialect, selected: Sequence[str], typed: Mapping[str, BoundModel], now: datetime
) -> Report[CompiledModel]:
    """`typed` has what a warehouse, perhaps of another dialect, said of the models' columns."""
    return Report(tuple(_compile(graph, dialect, graph.models[name], typed.get(name), now) for name in selected))


def _compile(graph: Graph, dialect: Dialect, model: Model, typed: BoundModel | None, now: datetime) -> CompiledModel:
    if model.code:
        note = f"the Python code in {model.text.path} makes its rows"
        return CompiledModel(model.name, "-- a Python model has no SQL", (note,))
    try:
        return _compile_sql(graph, dialect, model, typed, now)
    except UnknownColumns:
        return _compile_sql(graph, dialect, model, None, now)


def _compile_sql(
    graph: Graph, dialect: Dialect, model: Model, typed: BoundModel | None, now: datetime
) -> CompiledModel:
    notes: list[str] = []
    query = _typed_query(dialect, model, typed, notes)
    tables = [_table(graph, dialect, name, notes) for name in model.slots]
    select = (query.fill_live(tables) if model.is_view else query.fill(tables, dialect, now)).rstrip(" ")
    known = typed.columns if typed else [Column(each.name.value, each.type) for each in model.contract]
    columns = tuple(Column(dialect.fold(column.name), _portable(column.type)) for column in known)
    if typed:
        keys = [PartitionKey(key.expression, _portable(key.type), columns) for key in typed.partition_keys]
        casts = contract_casts(model, columns, dialect)
        select = with_casts(dialect, select, columns, casts) if casts else select
    else:
        keys = [guess_key(key, columns) for key in model.partition_by]
        guessed = [name for key in model.partition_by for name in key_columns(key) if not find_column(columns, name)]
        if guessed and dialect.supports_partitioning:
            notes.append(f"{', '.join(guessed)} taken for a date; a contract or --warehouse gives the real type")
    if materialization_of(model)[1].accumulates:
        notes.append("these are the rows offered to the merge, before keys are settled")
    as_view = [f"CREATE VIEW {dialect.relation(model.relation)} AS\n{select}"]
    statements = as_view if model.is_view else dialect.create_table(model.relation, select, keys)
    return CompiledModel(model.name, redact("\n".join(f"{statement};" for statement in statements)), tuple(notes))


def _typed_query(dialect: Dialect, model: Model, typed: BoundModel | None, notes: list[str]) -> Query:
    if (foreign := model.query.foreign) is None:
        return model.query
    if typed is None:
        notes += ["translated with guessed column types; a run or --warehouse may give other SQL, or refuse it"] * bool(
            model.slots
        )
        return model.query
    if typed.typing.warehouse.dialect.name == dialect.name:
        return typed.query
    from strata_adapters.analysis.exact.writing import write

    inputs = [[Column(dialect.fold(c.name), c.type) for c in typed.inputs[name].columns] for name in typed.model.slots]
    return replace(model.query, template=write(foreign, model.query.references, model.text, dialect, inputs))


def _portable(data_type: DataType) -> DataType:
    return replace(data_type, native="")


def _table(graph: Graph, dialect: Dialect, name: str, notes: list[str]) -> str:
    if name in graph.models:
        return dialect.relation(graph.models[name].relation)
    source = graph.sources[name]
    if source.relation:
        return dialect.relation(source.relation)
    patterns = [each if is_on_s3(each) else str(graph.folder / Path(each).expanduser()) for each in source.patterns]
    if source.options is None:
        return f"[{', '.join(map(dialect.literal, patterns))}]".join(source.call)
    if files := dialect.read_files(patterns[0], source.options):
        return files
    stand_in = Relation(dialect.fold(name), dialect.default_schema)
    notes.append(f"{stand_in} stands for the files of source {name}")
    return dialect.relation(stand_in)
