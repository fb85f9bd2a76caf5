"""The rows that a step is to publish, as SQL: all of a model, or some slices of it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from strata_adapters.errors import ModelError
from strata_adapters.execution.assessment import Assessment
from strata_adapters.execution.contracts import widens
from strata_adapters.execution.deletions import Mark
from strata_adapters.execution.workbench import Workbench
from strata_adapters.keys import key_columns
from strata_adapters.partitioning import Slice, SliceSet
from strata_adapters.planning.freezing import Frost
from strata_adapters.planning.reach import seen
from strata_adapters.tables import Column, find_column


@dataclass(frozen=True)
class Draft:
    """`select` gives the new rows of `slices`, which `where` picks in the table; with no slices, of the whole table.

    `filters` holds the condition that was pushed into each input. A merge that changes nothing has no `select`.
    `remember` stores the keys that a merge deletes.
    """

    select: str | None
    slices: frozenset[Slice] | None = None
    where: str | None = None
    filters: Mapping[str, str] = field(default_factory=dict)
    late_rows: int = 0
    remember: Callable[[], Mark] | None = None


def draft_whole(assessment: Assessment, bench: Workbench) -> Draft:
    blueprint, frost, table = assessment.blueprint, assessment.step.frost, assessment.facts.table
    if frost is None or table is None:
        return Draft(blueprint.select())
    dialect = blueprint.context.dialect
    _check_history_fits(assessment, frost, table.columns)
    names = ", ".join(dialect.quote(column.name) for column in blueprint.columns)
    carried = ", ".join(
        f"{dialect.cast(dialect.quote(old.name) if old else 'NULL', column.type)} AS {dialect.quote(column.name)}"
        for column in blueprint.columns
        for old in [find_column(table.columns, column.name)]
    )
    thawed = not_frozen(assessment, bench, frost)
    return Draft(
        f"SELECT {names} FROM (\n{blueprint.select()}\n) AS strata_q WHERE {thawed}\nUNION ALL\n"
        f"SELECT {names} FROM (SELECT {carried} FROM {dialect.relation(blueprint.model.relation)}) AS strata_q"
        f" WHERE NOT {thawed}"
    )


def draft_slices(assessment: Assessment, bench: Workbench, slices: frozenset[Slice]) -> Draft:
    """Each aligned or ranged input is cut down to the files, and then the rows, that the slices depend on."""
    blueprint, ledger, frost = assessment.blueprint, assessment.survey.ledger, assessment.step.frost
    assert ledger is not None
    tables, filters = {}, {}
    for name, rows in blueprint.inputs.items():
        edge, record = blueprint.edges[name], ledger.inputs[name]
        if any(edge.keys):
            read = seen(record.totals(), slices, edge.ranged, edge.reach) if edge.reach else slices
            keys, segments, wanted = blueprint.probe(name).keys, record.segments, SliceSet(read)
            needed = [at for at, segment in segments.items() if any(map(wanted.overlaps, segment.fingerprints))]
            filters[name] = bench.condition(keys, read)
            tables[name] = f"(SELECT * FROM {rows.table(needed)} AS strata_i WHERE {filters[name]})"
    where = bench.condition(blueprint.terms, slices) + (f" AND {not_frozen(assessment, bench, frost)}" if frost else "")
    return Draft(f"SELECT * FROM (\n{blueprint.select(tables)}\n) AS strata_q WHERE {where}", slices, where, filters)


def not_frozen(assessment: Assessment, bench: Workbench, frost: Frost) -> str:
    terms, dialect = assessment.blueprint.terms, assessment.blueprint.context.dialect
    if frost.only is not None:
        return f"(CASE WHEN {bench.condition(terms, frost.only)} THEN 0 ELSE 1 END = 1)"
    key = dialect.key_operand(terms[frost.position].sql, frost.type)
    return f"({key} IS NULL OR {key} >= {dialect.from_text(frost.edge_text, frost.type)})"


def _check_history_fits(assessment: Assessment, frost: Frost, old_columns: tuple[Column, ...]) -> None:
    """Frozen rows get NULL in a new column, and lose a dropped one, but a value is never narrowed."""
    model = assessment.blueprint.model
    problems = [
        f"they have no column {name} to be partitioned by"
        for name in key_columns(model.keys[frost.position])
        if not find_column(old_columns, name)
    ]
    for column in assessment.blueprint.columns:
        old = find_column(old_columns, column.name)
        if old and old.type != column.type and not widens(old.type, column.type):
            problems.append(f"{column.name} was {old.type} and is now {column.type}")
    if problems:
        raise ModelError(
            f"the frozen partitions cannot be kept: {problems[0]}",
            hint="Undo that change, or rebuild them too with --full-refresh --allow-removal.",
            position=model.declared.name.position(),
        )
