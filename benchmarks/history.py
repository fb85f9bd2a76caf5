"""History by version: an `scd2` model beside `dbt snapshot`, over a table of which a few rows change."""

from __future__ import annotations

import json
import shutil
from pathlib import Path

from benchmarks.comparison.contenders import DATABASE, DBT_OUTPUT, Strata
from benchmarks.comparison.race import flush, save_files
from benchmarks.engine import Engine
from benchmarks.environments import Environment
from benchmarks.figures import Rows, figure_of
from benchmarks.processes import Command, announce, run

CHANGED = 1000
SNAPSHOT = "dbt snapshot"
_CUSTOMERS = """
CREATE TABLE customers AS SELECT n AS id, 'Customer ' || n AS name, 'City ' || n % 500 AS city, 0 AS visits,
  TIMESTAMP '2025-01-01' AS updated_at FROM range({rows}) AS t(n)
"""
_CHANGE = """
UPDATE customers SET visits = visits + 1, updated_at = TIMESTAMP '2025-01-01' + INTERVAL {step} DAY
WHERE id % {one_in} = {step} % {one_in} AND id < {one_in} * {changed}
"""
_SNAPSHOT = {"strategy": "timestamp", "unique_key": "id", "updated_at": "updated_at", "hard_deletes": "invalidate"}
_FILES = {
    Strata.label: {
        "history.strata": "model history { from customers merge_strategy: scd2 unique_key [id] cdc_column: updated_at }"
    },
    SNAPSHOT: {
        "dbt_project.yml": json.dumps({"name": "bench", "profile": "bench"}),
        "profiles.yml": json.dumps({"bench": {"target": "prod", "outputs": {"prod": DBT_OUTPUT}}}),
        "snapshots/history.sql": "{% snapshot history %}"
        f"{{{{ config(**{_SNAPSHOT}) }}}} select * from customers"
        "{% endsnapshot %}",
    },
}
_PREFIXES = {Strata.label: "", SNAPSHOT: "dbt_"}
_CHECKSUM = "SELECT count(*), sum(hash(id, name, city, visits, {0}valid_from, {0}valid_to))::TEXT FROM history"


def race(rows: int, repeats: int, strata: Environment, dbt: Environment, scratch: Path) -> Rows:
    """A result is right if it has one row for each version, and both tools have the same rows."""
    engine, changed = Engine(strata.python, scratch), min(CHANGED, rows)
    commands: dict[str, Command] = {
        SNAPSHOT: [dbt.programs / "dbt", "snapshot", "--quiet"],
        Strata.label: [strata.programs / "strata", "run", "--warehouse", DATABASE],
    }
    homes = {label: scratch / str(number) for number, label in enumerate(commands)}
    engine.execute([_CUSTOMERS.format(rows=rows)], scratch / DATABASE)
    for label, home in homes.items():
        save_files(_FILES[label], home)
        shutil.copy(scratch / DATABASE, home)

    runs: dict[str, dict[str, list[tuple[float, bool]]]] = {label: {} for label in homes}
    for step, scenario in enumerate(["Cold", "First change", *["Later changes"] * repeats]):
        seconds, found = {}, {}
        for label, home in homes.items():
            announce(f"{scenario}: {label}")
            if step:
                engine.execute([_CHANGE.format(step=step, one_in=rows // changed, changed=changed)], home / DATABASE)
            flush(home)
            seconds[label] = run(commands[label], home).seconds
            [[found[label]]] = engine.execute([_CHECKSUM.format(_PREFIXES[label])], home / DATABASE)
        is_right = found[Strata.label] == found[SNAPSHOT] and found[SNAPSHOT][0] == rows + step * changed
        for label in homes:
            runs[label].setdefault(scenario, []).append((seconds[label], is_right))
    return {label: {scenario: figure_of(each) for scenario, each in row.items()} for label, row in runs.items()}
