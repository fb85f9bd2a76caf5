"""Takes the contenders through a workload's scenarios, and checks each result."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.comparison.contenders import DATABASE, Contender, Job
from benchmarks.comparison.workloads import Scenario, Workload
from benchmarks.engine import Engine
from benchmarks.events import Events
from benchmarks.figures import Figure, Rows, figure_of
from benchmarks.processes import announce, run


@dataclass(frozen=True)
class Repeats:
    """A scenario is run `times` in all if its first run takes under `under` seconds."""

    times: int
    under: float


def race(workload: Workload, contenders: Sequence[Contender], engine: Engine, repeats: Repeats) -> Rows:
    events = Events(engine.scratch / "events", workload.rows, workload.days)
    events.write(engine)
    rows: Rows = {contender.label: {} for contender in contenders}
    for scenario in (Scenario.COLD, Scenario.UNCHANGED, workload.change):
        if scenario is Scenario.EDITED:
            workload = workload.edited()
        elif scenario is Scenario.LATE:
            events.add_late_rows(engine)
        job = Job(scenario, workload.models, events, engine)
        if scenario is not Scenario.UNCHANGED:
            expected = _checksums_from_scratch(job)
        for number, contender in enumerate(contenders):
            announce(f"{scenario}: {contender.label}")
            home = engine.scratch / f"project{number}"
            save_files(contender.files(job), home)
            rows[contender.label][scenario] = _measure(contender, job, home, expected, repeats)
    return rows


def save_files(files: Mapping[str, str], home: Path) -> None:
    """A file whose text is the same keeps its time, on which some tools' caches depend."""
    home.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        file = home / name
        if not file.is_file() or file.read_text() != text:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)


def _measure(contender: Contender, job: Job, home: Path, expected: object, repeats: Repeats) -> Figure:
    """Each repeat starts from the same project, caches and database as the first run."""
    before = shutil.copytree(home, home.with_name("before"))
    runs: list[tuple[float, bool]] = []
    peak = 0.0
    while not runs or (runs[0][0] < repeats.under and len(runs) < repeats.times):
        if runs:
            restore(before, home)
        flush(home, before)
        finished = run(contender.command(job), home)
        runs.append((finished.seconds, job.engine.execute(_checksums(job), home / DATABASE) == expected))
        peak = max(peak, finished.peak_mb)
    shutil.rmtree(before)
    figure = figure_of(runs)
    figure["peak_mb"] = round(peak)
    return figure


def restore(saved: Path, home: Path) -> None:
    """Files are written over, not made anew: to Strata, a new file is a database that someone has replaced."""
    for path in sorted(home.rglob("*"), reverse=True):
        if not (saved / path.relative_to(home)).exists():
            path.rmdir() if path.is_dir() else path.unlink()
    shutil.copytree(saved, home, dirs_exist_ok=True)


def flush(*folders: Path) -> None:
    """Otherwise the contender's first commit would wait for the copies to reach the disk."""
    for folder in folders:
        for database in folder.glob(f"{DATABASE}*"):
            if database.is_file():
                with database.open("rb") as file:
                    os.fsync(file.fileno())


def _checksums(job: Job) -> list[str]:
    return [f"SELECT count(*), sum(hash(each_row)) FROM main.{model.name} AS each_row" for model in job.models]


def _checksums_from_scratch(job: Job) -> object:
    builds = [f"CREATE TABLE {model.name} AS {model.sql(job.events.scan)}" for model in job.models]
    return job.engine.execute([*builds, *_checksums(job)])[len(builds) :]
