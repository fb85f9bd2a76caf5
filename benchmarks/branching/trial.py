"""Takes each tool from production through an edit to its promotion, and checks the tables after each step."""

from __future__ import annotations

import json
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.branching.tools import BRANCH_SCHEMA, Strata, Tool
from benchmarks.branching.watching import models_sent
from benchmarks.branching.workload import Models
from benchmarks.comparison.contenders import DATABASE
from benchmarks.comparison.race import flush, restore, save_files
from benchmarks.engine import Engine
from benchmarks.figures import Figure, Rows, figure_of
from benchmarks.processes import BenchmarkError, Finished, announce, run

DIFF, PROMOTION = "diff", "promotion"
#: Each model's row count and sum of hashes.
Checksums = dict[str, object]


@dataclass(frozen=True)
class _Step:
    finished: Finished
    is_right: bool
    #: How many models got a table of their own in it.
    built: int | None = None


class Trial:
    """`sources` is a folder with the database, which holds only the sources."""

    def __init__(self, engine: Engine, sources: Path, models: Models) -> None:
        self._engine = engine
        self._sources = sources
        self._models = models
        self._before = self._from_scratch(models)

    def race(self, tools: Sequence[Tool], edits: Mapping[str, Models], repeats: int) -> Rows:
        """The tools take turns, so that a busy spell of the machine falls on all alike."""
        homes = {tool: self._set_up(tool, self._engine.scratch / tool.package) for tool in tools}
        steps: dict[str, dict[str, list[_Step]]] = {tool.label: defaultdict(list) for tool in tools}
        for edit, models in edits.items():
            expected = self._from_scratch(models)
            for _ in range(repeats):
                for tool, home in homes.items():
                    announce(f"{edit}: {tool.label}")
                    for name, step in self._steps(tool, home, models, expected):
                        steps[tool.label][", ".join(filter(None, [edit, name]))].append(step)
            for tool, home in homes.items():
                if isinstance(tool, Strata):
                    self._watch_promotion(tool, home, models)
        return {label: {name: _figure(each) for name, each in row.items()} for label, row in steps.items()}

    def _set_up(self, tool: Tool, home: Path) -> Path:
        announce(f"Production: {tool.label}")
        shutil.copytree(self._sources, home)
        save_files(tool.files(self._models), home)
        for command in tool.set_up():
            if not isinstance(tool, Strata):
                run(command, home)
            elif unseen := self._models.keys() - models_sent(tool.environment, command, home, self._models):
                raise BenchmarkError(f"the log of a first build lacks the SQL of {min(unseen)}, so it proves nothing")
        shutil.copytree(home, _saved(home))
        return home

    def _edit(self, tool: Tool, home: Path, models: Models) -> None:
        restore(_saved(home), home)
        save_files(tool.files(models), home)
        flush(home)

    def _steps(self, tool: Tool, home: Path, models: Models, expected: Checksums) -> Iterator[tuple[str, _Step]]:
        self._edit(tool, home, models)
        before = self._relations(home)
        finished = run(tool.build(), home)
        after = self._relations(home)
        new = {
            _model_of(name) for (schema, name), is_table in after.items() if is_table and (schema, name) not in before
        }
        # A tool may leave out of the branch what the edit does not reach.
        schemas = {name: BRANCH_SCHEMA if (BRANCH_SCHEMA, name) in after else "main" for name in models}
        is_right = self._checksums(home, schemas) == expected and self._checksums(home) == self._before
        yield "", _Step(finished, is_right, len(new & models.keys()))
        if isinstance(tool, Strata):
            finished = run(tool.diff(), home)
            found = {model["name"] for model in json.loads(finished.printed)["models"]}
            yield DIFF, _Step(finished, found == {name for name in models if expected[name] != self._before[name]})
        finished = run(tool.promote(), home)
        yield PROMOTION, _Step(finished, self._checksums(home) == expected)

    def _watch_promotion(self, tool: Strata, home: Path, models: Models) -> None:
        """Once more, since the log would slow a timed run."""
        self._edit(tool, home, models)
        run(tool.build(), home)
        if sent := models_sent(tool.environment, tool.promote(), home, models):
            raise BenchmarkError(f"promotion sent the SQL of {', '.join(sorted(sent))}")

    def _relations(self, home: Path) -> dict[tuple[str, str], bool]:
        listing = "SELECT table_schema, table_name, table_type = 'BASE TABLE' FROM information_schema.tables"
        [rows] = self._engine.execute([listing], home / DATABASE)
        return {(schema, name): is_table for schema, name, is_table in rows}

    def _checksums(self, home: Path, schemas: Mapping[str, str] | None = None) -> Checksums:
        tables = (f"{schemas[name] if schemas else 'main'}.{name}" for name in self._models)
        selects = [f"SELECT count(*), sum(hash(each_row)) FROM {table} AS each_row" for table in tables]
        return dict(zip(self._models, self._engine.execute(selects, home / DATABASE), strict=True))

    def _from_scratch(self, models: Models) -> Checksums:
        home = shutil.copytree(self._sources, self._engine.scratch / "bare")
        self._engine.execute([f"CREATE TABLE {name} AS {sql}" for name, sql in models.items()], home / DATABASE)
        found = self._checksums(home)
        shutil.rmtree(home)
        return found


def _saved(home: Path) -> Path:
    return home.with_name(f"{home.name}-production")


def _model_of(table: str) -> str:
    """SQLMesh puts the schema before a model's name, and a version after it."""
    return re.sub(r"^main__(\w+?)__\d+(?:__dev)?$", r"\1", table)


def _figure(steps: Sequence[_Step]) -> Figure:
    figure = figure_of([(step.finished.seconds, step.is_right) for step in steps])
    figure["peak_mb"] = round(max(step.finished.peak_mb for step in steps))
    if counts := [step.built for step in steps if step.built is not None]:
        figure["built"] = max(counts)
    return figure
