"""Stops a new definition from discarding rows that the old one had frozen."""

from __future__ import annotations

from collections.abc import Sequence

from strata_adapters.errors import ModelError
from strata_adapters.execution.assessment import Assessment
from strata_adapters.execution.drafts import not_frozen
from strata_adapters.execution.workbench import Workbench
from strata_adapters.planning.freezing import frost_at
from strata_adapters.planning.judgement import changed_aspects
from strata_adapters.planning.reasons import counted
from strata_adapters.tables import Column, find_column


def refuse_loss(assessment: Assessment, bench: Workbench, columns: Sequence[Column], where: str | None) -> None:
    """Once `frozen_after` is gone, or is on another key, the staged rows must hold all the frozen ones they replace."""
    model, context, old = assessment.blueprint.model, assessment.blueprint.context, assessment.facts.history
    table = assessment.facts.table
    if old is None or table is None or "frozen_after" not in old.definition or context.policy.allow_removal:
        return
    other_keys = "partition_by" in changed_aspects(model, old)
    if model.declared.frozen_after is not None and not other_keys:
        return
    dialect, edge = context.dialect, old.kept_before or old.frozen_before
    kept = [column for column in table.columns if column.name.lower() not in model.query.audit_columns]
    fits = all((new := find_column(columns, column.name)) and new.type.is_like(column.type) for column in kept)
    # Which rows the old keys froze is not known, so then every row counts.
    frost = None if other_keys or edge is None or not fits else frost_at(edge, old.key_types, context.policy)
    conditions = [where or "1 = 1", *([f"NOT {not_frozen(assessment, bench, frost)}"] if frost else [])]
    values = ", ".join(f"{dialect.comparable(dialect.quote(c.name), c.type)} AS c{n}" for n, c in enumerate(kept))
    sides = [f"SELECT 1 AS side, {values} FROM {dialect.relation(model.relation)} WHERE {' AND '.join(conditions)}"]
    sides += [f"SELECT -1 AS side, {values} FROM {dialect.relation(bench.stage)}"] if fits else []
    [(lost,)] = context.warehouse.execute(
        f"SELECT SUM(n) AS lost FROM (SELECT SUM(side) AS n FROM ({' UNION ALL '.join(sides)}) AS strata_q"
        f" GROUP BY {', '.join(f'c{number}' for number in range(len(kept)))}) AS strata_q WHERE n > 0"
    )
    if lost:
        raise ModelError(
            f"the table has frozen partitions, and this definition would change or discard {counted(int(lost), 'row')}"
            " that its source may no longer have, so nothing was changed",
            hint="Keep frozen_after and partition_by as they were. If the loss is meant, run with --allow-removal.",
            position=model.declared.name.position(),
        )
