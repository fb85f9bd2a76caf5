"""The parts of the benchmark: who takes part in each, and in which environment."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import environments, history
from benchmarks.branching import tools
from benchmarks.branching import workload as branching
from benchmarks.branching.trial import Trial
from benchmarks.comparison.contenders import ByHand, Contender, DbtLookback, DbtTables, SqlMesh, SqlMeshTold, Strata
from benchmarks.comparison.race import Repeats, race
from benchmarks.comparison.workloads import Scenario, Workload
from benchmarks.engine import Engine
from benchmarks.figures import Part, Rows, describe_setting
from benchmarks.partitioning import warehouses
from benchmarks.processes import ROOT, announce, run
from benchmarks.shop import open_shop, trade

CONTENDERS: dict[str, tuple[type[Contender], Callable[[], environments.Environment]]] = {
    "hand": (ByHand, environments.strata),
    "strata": (Strata, environments.strata),
    "dbt": (DbtTables, environments.dbt),
    "dbt-lookback": (DbtLookback, environments.dbt),
    "sqlmesh": (SqlMesh, environments.sqlmesh),
    "sqlmesh-told": (SqlMeshTold, environments.sqlmesh),
}
BRANCHING: dict[str, type[tools.Tool]] = {"strata": tools.Strata, "dbt": tools.Dbt, "sqlmesh": tools.SqlMesh}
ONLY_FOR_LATE_ROWS = {"dbt-lookback", "sqlmesh-told"}


def shop(orders: int) -> Part:
    environment = environments.strata()
    versions = {package: environment.version(package) for package in (ByHand.package, Strata.package)}
    with _scratch() as scratch:
        rows = trade(orders, environment, scratch)
    workload = f"{orders:,} orders through six models; an hour changes about one row in 2,000, in place"
    return Part(workload=workload, setting=describe_setting(versions), rows=rows)


def branch(orders: int, names: Collection[str], repeats: int) -> Part:
    chosen = [kind(CONTENDERS[name][1]()) for name, kind in BRANCHING.items() if name in names]
    environment, models = environments.strata(), branching.production()
    versions = {ByHand.package: environment.version(ByHand.package)}
    versions |= {tool.package: tool.environment.version(tool.package) for tool in chosen}
    with _scratch() as scratch:
        trial = Trial(Engine(environment.python, scratch), open_shop(orders, environment, scratch / "sources"), models)
        rows = trial.race(chosen, {edit: branching.edited(models, edit) for edit in branching.EDITS}, repeats)
    workload = f"{orders:,} orders through {len(models)} models, of which the first is edited"
    load = f"runs of each: {repeats}; the load average of the last five minutes was {os.getloadavg()[1]:.1f}"
    return Part(workload=workload, setting=f"{describe_setting(versions)}; {load}", rows=rows)


def comparison(workload: Workload, names: Collection[str], repeats: Repeats) -> Part:
    contenders = [
        kind(install())
        for name, (kind, install) in CONTENDERS.items()
        if name in names and (workload.change is Scenario.LATE or name not in ONLY_FOR_LATE_ROWS)
    ]
    versions = {each.package: each.environment.version(each.package) for each in contenders}
    with _scratch() as scratch:
        rows = race(workload, contenders, Engine(environments.strata().python, scratch), repeats)
    return Part(workload=workload.description, setting=describe_setting(versions), rows=rows)


def partitioning(names: Collection[str], row_count: int, days: int, environment: environments.Environment) -> Part:
    rows: Rows = {}
    versions = {}
    for name in names:
        announce(f"Partitioning: {warehouses.LABELS[name]}")
        if package := warehouses.PACKAGES.get(name):
            versions[package] = environment.version(package)
        else:
            versions[warehouses.LABELS[name]] = warehouses.postgres_version()
        with _scratch() as scratch:
            arguments = [name, str(scratch), str(row_count), str(days)]
            printed = run([environment.python, "-m", "benchmarks.partitioning.trial", *arguments], ROOT).printed
        rows[warehouses.LABELS[name]] = json.loads(printed)
    workload = f"{row_count:,} events over {days} days, through one model; no figure includes the engine's start"
    return Part(workload=workload, setting=describe_setting(versions), rows=rows)


def scd2(rows: int, repeats: int) -> Part:
    strata, dbt = environments.strata(), environments.dbt()
    installed = {package: strata.version(package) for package in (ByHand.package, Strata.package)}
    with _scratch() as scratch:
        figures = history.race(rows, repeats, strata, dbt, scratch)
    setting = describe_setting(installed | {tools.Dbt.package: dbt.version(tools.Dbt.package)})
    workload = f"{rows:,} customers, of which {min(history.CHANGED, rows):,} change each time"
    return Part(workload=workload, setting=setting, rows=figures)


def s3(objects: int) -> Part:
    environment = environments.strata()
    versions = {package: environment.version(package) for package in (ByHand.package, "botocore", Strata.package)}
    announce(f"S3: writing and reading {objects:,} objects")
    with _scratch() as scratch:
        printed = run([environment.python, "-m", "benchmarks.objects", str(objects), scratch], ROOT).printed
    workload = f"{objects:,} Parquet objects of 1,000 rows each, through one model with a partition for each day"
    load = f"the load average of the last five minutes was {os.getloadavg()[1]:.1f}"
    setting = f"{describe_setting(versions)}; {load}"
    return Part(workload=workload, setting=setting, rows={Strata.label: json.loads(printed)})


@contextmanager
def _scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="strata-bench-") as name:
        yield Path(name)
