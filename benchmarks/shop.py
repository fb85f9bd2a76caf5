"""The shop of examples/shop at a larger size: Strata beside bare SQL that rebuilds every table."""

from __future__ import annotations

import re
import shutil
from pathlib import Path

from benchmarks.comparison.contenders import DATABASE, Strata
from benchmarks.comparison.race import flush
from benchmarks.engine import Engine
from benchmarks.environments import Environment
from benchmarks.figures import Rows, figure_of
from benchmarks.processes import ROOT, Command, announce, run

REBUILD = "Rebuild by bare SQL"
_EXAMPLE = ROOT / "examples/shop"
#: Strata copies a source only once it has seen it change, so the second hour is the first ordinary one.
_SCENARIOS = {"Cold": None, "Hour 1": "hour", "Hour 2": "hour", "Half of all rows": "half"}


def example_models() -> dict[str, str]:
    declared = (_EXAMPLE / "models.strata").read_text()
    return dict(re.findall(r"^model (\w+) \{ sql \{(.*?)^\} \}", declared, re.MULTILINE | re.DOTALL))


def open_shop(orders: int, environment: Environment, home: Path) -> Path:
    """A new folder, with a database that holds the sources."""
    home.mkdir()
    announce(f"Shop: writing {orders:,} orders")
    run([environment.python, _EXAMPLE / "shop.py", "open", "--orders", str(orders), "--database", DATABASE], home)
    return home


def trade(orders: int, environment: Environment, scratch: Path) -> Rows:
    """Each contender has a database of its own, in which the same rows change. Only the builds are timed."""
    engine, generator = Engine(environment.python, scratch), [environment.python, _EXAMPLE / "shop.py"]
    models = example_models()
    builds = [f"CREATE OR REPLACE TABLE {name} AS {sql}" for name, sql in models.items()]
    checksums = [f"SELECT count(*), sum(hash(each_row)) FROM main.{name} AS each_row" for name in models]

    homes = {REBUILD: scratch / "bare", Strata.label: scratch / "strata"}
    open_shop(orders, environment, homes[REBUILD])
    shutil.copytree(homes[REBUILD], homes[Strata.label])
    # The example's strata.toml stays behind, so the settings are the defaults.
    shutil.copy(_EXAMPLE / "models.strata", homes[Strata.label])

    strata: Command = [environment.programs / "strata", "run", "--warehouse", DATABASE]
    rows: Rows = {label: {} for label in homes}
    for scenario, step in _SCENARIOS.items():
        found = {}
        for label, home in homes.items():
            announce(f"{scenario}: {label}")
            if step:
                run([*generator, step, "--database", DATABASE], home)
            flush(home)
            finished = run(engine.command(builds, DATABASE) if label == REBUILD else strata, home)
            found[label] = engine.execute(checksums, home / DATABASE)
            rows[label][scenario] = figure = figure_of([(finished.seconds, found[label] == found[REBUILD])])
            figure["peak_mb"] = round(finished.peak_mb)
            figure["disk_mb"] = sum(file.stat().st_size for file in home.rglob("*") if file.is_file()) >> 20
    return rows
