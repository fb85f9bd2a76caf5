"""`verify`: compares each table with its SQL over its inputs. It compares rows, and believes no receipt."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from strata_adapters.analysis.unsteadiness import Unsteadiness, find_unsteadiness
from strata_adapters.changes.bound_model import BoundModel
from strata_adapters.changes.predicates import any_of
from strata_adapters.errors import WarehouseError
from strata_adapters.execution.materializations import materialization_of
from strata_adapters.execution.pipeline import MODEL_ERRORS, Pipeline
from strata_adapters.execution.results import Json, Report
from strata_adapters.partitioning import KeyValue, Partition, in_order
from strata_adapters.planning.freezing import frozen_partitions
from strata_adapters.planning.reasons import counted
from strata_adapters.project.graph import Model
from strata_adapters.tables import Column, Kind
from strata_adapters.warehouse import Warehouse

#: Float aggregates may differ by this much of their size, plus this much.
TOLERANCE = "1e-9"


class Outcome(StrEnum):
    EQUAL = "equal"
    DIFFERENT = "different"
    UNCHECKED = "unchecked"
    FAILED = "failed"


@dataclass(frozen=True)
class Verification:
    """`partitions` are those that differ. `unchecked_columns` gives the reason for each."""

    name: str
    result: Outcome
    detail: str = ""
    partitions: list[list[KeyValue]] = field(default_factory=list)
    unchecked_columns: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    error: str | None = None

    @property
    def ok(self) -> bool:
        return self.result in (Outcome.EQUAL, Outcome.UNCHECKED)

    def to_json(self) -> Json:
        return dict(vars(self))


def verify(pipeline: Pipeline) -> Report[Verification]:
    results = []
    for model in (pipeline.graph.models[name] for name in pipeline.selected):
        try:
            results.append(_verify(pipeline, model))
        except MODEL_ERRORS as error:
            explained = pipeline.explain_failure(model, error)
            results.append(Verification(model.name, Outcome.FAILED, error=str(explained)))
    return Report(tuple(results))


def _verify(pipeline: Pipeline, model: Model) -> Verification:
    table = pipeline.inventory.table(model.relation)
    if table is None:
        return Verification(model.name, Outcome.DIFFERENT, "it has not been built")
    if model.handed:
        return Verification(model.name, Outcome.UNCHECKED, f"it goes to dbt: {model.handed}")
    if model.code:
        return Verification(model.name, Outcome.UNCHECKED, "only a build runs a Python model's code")
    accumulates = materialization_of(model)[1].accumulates
    if accumulates or model.declared.staleness_ok:
        why = "a merged table keeps history" if accumulates else "staleness_ok lets it lag"
        return Verification(model.name, Outcome.UNCHECKED, why)
    bound = pipeline.bind(model)
    if model.is_view and model.query.reads_clock:
        return Verification(model.name, Outcome.UNCHECKED, "the view reads the warehouse's clock")
    if bound.volatile:
        return Verification(model.name, Outcome.UNCHECKED, f"volatile: {bound.volatile}")
    stored, rebuilt = ([f"{c.name} {c.type.kind}" for c in columns] for columns in (table.columns, bound.columns))
    if stored != rebuilt:
        detail = f"the table has the columns ({', '.join(stored)}), and a rebuild has ({', '.join(rebuilt)})"
        return Verification(model.name, Outcome.DIFFERENT, detail)
    return _compare(pipeline, bound)


def _compare(pipeline: Pipeline, bound: BoundModel) -> Verification:
    model, key_types = bound.model, bound.key_types
    unsteady = _unsteadiness(pipeline.warehouse, bound)
    unchecked = {c.name: why for c in bound.columns if (why := unsteady.by_order.get(c.name.lower()))}
    audited = [c.name for c in bound.columns if c.name.lower() in model.query.audit_columns]
    unchecked |= dict.fromkeys(audited, "it holds the time at which its row was built")
    checked = [column for column in bound.columns if column.name not in unchecked]
    summed = [column for column in checked if column.type.kind is Kind.FLOAT and column.name.lower() in unsteady.summed]
    notes = (
        [f"{', '.join(c.name for c in summed)} compared within {TOLERANCE}, relative plus absolute"] if summed else []
    )

    differing = _differing(pipeline.warehouse, bound, [column for column in checked if column not in summed], summed)
    if differing and unsteady.row_choice:
        # Other rows can be just as right, but there must be as many.
        differing = _differing(pipeline.warehouse, bound, [], [], only_total=True)
        unchecked = {column.name: unsteady.row_choice for column in bound.columns}
    frozen = frozen_partitions(model, key_types, pipeline.policy, pipeline.table_of(model).history)
    differing = {part: rows for part, rows in differing.items() if not (frozen and frozen.holds(part))}

    result = Verification(model.name, Outcome.EQUAL, unchecked_columns=unchecked, notes=tuple(notes))
    if differing:
        detail = f"differs from a rebuild by {counted(sum(differing.values()), 'row')}"
        advice = f"if `strata status` calls it stale, run it; else repair it: --select {model.name} --full-refresh"
        partitions = in_order(filter(None, differing), key_types)
        return replace(result, result=Outcome.DIFFERENT, detail=detail, partitions=partitions, notes=(*notes, advice))
    if frozen:
        detail = f"partitions before {frozen.edge_text} are frozen; the others equal a rebuild"
        return replace(result, result=Outcome.UNCHECKED, detail=detail)
    if len(unchecked) == len(bound.columns):
        return replace(result, result=Outcome.UNCHECKED, detail="only the number of rows could be compared")
    return result


def _unsteadiness(warehouse: Warehouse, bound: BoundModel) -> Unsteadiness:
    def has_rows(sql: str) -> bool:
        try:
            return bool(warehouse.execute(bound.with_inputs(sql)))
        except WarehouseError:
            return True

    names = [column.name for column in bound.columns]
    return find_unsteadiness(bound.analysed_sql, warehouse.dialect.sqlglot_name, names, has_rows)


def _differing(
    warehouse: Warehouse,
    bound: BoundModel,
    exact: Sequence[Column],
    approximate: Sequence[Column],
    *,
    only_total: bool = False,
) -> dict[Partition, int]:
    """For each partition, how many rows of the table and of a rebuild have no counterpart in the other."""
    dialect = warehouse.dialect
    terms = [] if only_total and not bound.model.declared.frozen_after else bound.partition_terms
    keys = [f"k{number}" for number in range(len(terms))]
    groups = [*keys, *(f"c{number}" for number in range(len(exact)))]
    floats = [f"f{number}" for number in range(len(approximate))]
    values = [dialect.to_text(term.sql, term.type) for term in terms]
    values += [dialect.comparable(dialect.quote(column.name), column.type) for column in exact]
    values += [dialect.quote(column.name) for column in approximate]
    listed = "".join(f", {value} AS {name}" for value, name in zip(values, [*groups, *floats], strict=True))
    rows = (
        f"SELECT 1 AS side{listed} FROM {dialect.relation(bound.model.relation)} AS strata_q"
        f" UNION ALL SELECT -1 AS side{listed} FROM (\n{bound.select()}\n) AS strata_q"
    )
    unmatched = "ABS(SUM(side))"
    if floats:
        # Rows that agree in all else are paired off in the order of their floats.
        pairing = f"ROW_NUMBER() OVER (PARTITION BY {', '.join(['side', *groups])} ORDER BY {', '.join(floats)})"
        rows, groups = f"SELECT strata_q.*, {pairing} AS pair FROM ({rows}) AS strata_q", [*groups, "pair"]
        unmatched = f"CASE WHEN SUM(side) = 0 AND {' AND '.join(map(_close, floats))} THEN 0 ELSE COUNT(*) END"
    counts = f"SELECT {', '.join([*keys, f'{unmatched} AS n'])} FROM ({rows}) AS strata_q{_group_by(groups)}"
    totals = f"SELECT {', '.join([*keys, 'SUM(n) AS total'])} FROM ({counts}) AS strata_q WHERE n > 0{_group_by(keys)}"
    return {tuple(key): int(total) for *key, total in warehouse.execute(totals) if total}


def _close(name: str) -> str:
    high, low = f"MAX({name})", f"MIN({name})"
    allowed = f"{TOLERANCE} * (1 + LEAST(ABS({high}), ABS({low})))"
    both_nan = f"{high} <> {high} AND {low} <> {low}"
    near = any_of([f"{high} = {low}", f"{high} - {low} - {allowed} <= 0", both_nan])
    return f"(COUNT({name}) = 0 OR (COUNT({name}) = 2 AND {near}))"


def _group_by(names: Sequence[str]) -> str:
    return f" GROUP BY {', '.join(names)}" if names else ""
