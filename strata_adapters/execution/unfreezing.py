"""Stops a new definition from discarding rows that the old one had frozen."""

from __future__ import annotations

from strata_adapters.errors import ModelError
from strata_adapters.execution.job import Job
from strata_adapters.execution.scope import Conditions
from strata_adapters.planning.freezing import frozen_before
from strata_adapters.planning.judgement import changed_aspects
from strata_adapters.planning.policy import Policy
from strata_adapters.planning.reasons import counted
from strata_adapters.tables import find_column
from strata_adapters.warehouse import Staged, Warehouse


def refuse_loss(
    warehouse: Warehouse, policy: Policy, conditions: Conditions, job: Job, staged: Staged, where: str | None
) -> None:
    """Once `frozen_after` is gone, or is on another key, the staged rows must hold all the frozen ones they replace."""
    model, old, table = job.model, job.facts.history, job.facts.table
    if old is None or table is None or "frozen_after" not in old.definition or policy.allow_removal:
        return
    other_keys = "partition_by" in changed_aspects(model, old)
    if model.declared.frozen_after is not None and not other_keys:
        return
    dialect, edge = warehouse.dialect, old.kept_before or old.frozen_before
    kept = [column for column in table.columns if column.name.lower() not in model.query.audit_columns]
    fits = all((new := find_column(staged.columns, column.name)) and new.type.is_like(column.type) for column in kept)
    # Which rows the old keys froze is not known, so then every row counts.
    frozen = None if other_keys or edge is None or not fits else frozen_before(edge, old.key_types, policy)
    picked = [
        where or "1 = 1",
        *([f"NOT {conditions.not_frozen(job.bound.partition_terms, frozen)}"] if frozen else []),
    ]
    values = ", ".join(f"{dialect.comparable(dialect.quote(c.name), c.type)} AS c{n}" for n, c in enumerate(kept))
    sides = [f"SELECT 1 AS side, {values} FROM {dialect.relation(model.relation)} WHERE {' AND '.join(picked)}"]
    sides += [f"SELECT -1 AS side, {values} FROM {dialect.relation(staged.relation)}"] if fits else []
    [(lost,)] = warehouse.execute(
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
