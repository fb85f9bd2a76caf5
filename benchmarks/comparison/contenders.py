"""For each way to build a workload: its project's files, and the command that its user would type."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from benchmarks.comparison.workloads import DAY, SOURCE, Model, Scenario
from benchmarks.engine import Engine
from benchmarks.environments import Environment
from benchmarks.events import FIRST_DAY, Events
from benchmarks.processes import Command

DATABASE = "bench.duckdb"
NO_DOWNLOADS = {"autoinstall_known_extensions": False}
DBT_OUTPUT = {"type": "duckdb", "path": DATABASE, "threads": 2, "config_options": NO_DOWNLOADS}


@dataclass(frozen=True)
class Job:
    scenario: Scenario
    models: Sequence[Model]
    events: Events
    engine: Engine


@dataclass(frozen=True)
class Contender(ABC):
    environment: Environment
    label: ClassVar[str]
    #: The package whose version is reported.
    package: ClassVar[str]

    @abstractmethod
    def files(self, job: Job) -> dict[str, str]: ...

    @abstractmethod
    def command(self, job: Job) -> Command: ...


class ByHand(Contender):
    """Knows what changed, and runs only the SQL for that."""

    label = "By hand"
    package = "duckdb"

    def files(self, job: Job) -> dict[str, str]:
        return {}

    def command(self, job: Job) -> Command:
        return job.engine.command(self.statements(job), DATABASE)

    def statements(self, job: Job) -> list[str]:
        if job.scenario is Scenario.LATE:
            return [statement for model in job.models for statement in _replace_partition(model, job.events)]
        stale = {Scenario.COLD: job.models, Scenario.UNCHANGED: [], Scenario.EDITED: job.models[-1:]}[job.scenario]
        return [f"CREATE OR REPLACE TABLE {model.name} AS {model.sql(job.events.scan)}" for model in stale]


def _replace_partition(model: Model, events: Events) -> list[str]:
    value = events.late_day if model.key == DAY else events.late_day.replace(day=1)
    rows = f"WHERE {model.key} = DATE '{value}'"
    return [f"DELETE FROM {model.name} {rows}", f"INSERT INTO {model.name} FROM ({model.sql(events.scan)}) {rows}"]


class Strata(Contender):
    label = "Strata"
    package = "strata-adapters"

    def files(self, job: Job) -> dict[str, str]:
        return strata_project(job.models, job.events)

    def command(self, job: Job) -> Command:
        return [self.environment.programs / "strata", "run", "--warehouse", DATABASE]


def strata_project(models: Sequence[Model], events: Events) -> dict[str, str]:
    pattern = str(events.pattern).replace('"', '""')
    files = {"sources.strata": f'source {SOURCE} {{ path: "{pattern}" }}\n'}
    for model in models:
        clause = f"partition_by [{model.key}]" if model.key else ""
        files[f"models/{model.name}.strata"] = f"model {model.name} {{ {clause} sql {{{model.sql(SOURCE)}\n}} }}\n"
    return files


class DbtTables(Contender):
    """Rebuilds everything, except after an edit, when it is told the model."""

    label = "dbt, tables"
    package = "dbt-core"

    def files(self, job: Job) -> dict[str, str]:
        return {
            # JSON is YAML.
            "dbt_project.yml": json.dumps({"name": "bench", "profile": "bench", "models": {"+materialized": "table"}}),
            "profiles.yml": json.dumps({"bench": {"target": "local", "outputs": {"local": DBT_OUTPUT}}}),
        } | {f"models/{model.name}.sql": self.text(model, job.events) for model in job.models}

    def text(self, model: Model, events: Events) -> str:
        return model.sql(events.scan, lambda name: "{{ ref('" + name + "') }}")

    def command(self, job: Job) -> Command:
        selection = ["--select", job.models[-1].name] if job.scenario is Scenario.EDITED else []
        return [self.environment.programs / "dbt", "run", "--quiet", *selection]


class DbtLookback(DbtTables):
    label = "dbt, 3-day lookback"

    def text(self, model: Model, events: Events) -> str:
        whole = super().text(model, events)
        if model.key != DAY:
            return whole
        return f"""
            {{{{ config(materialized="incremental", unique_key="{DAY}", incremental_strategy="delete+insert") }}}}
            SELECT * FROM ({whole}) AS whole
            {{% if is_incremental() %}} WHERE {DAY} >= DATE '{events.day(events.days - 3)}' {{% endif %}}"""


class SqlMesh(Contender):
    """Models with a day are incremental by time range."""

    label = "SQLMesh"
    package = "sqlmesh"

    def files(self, job: Job) -> dict[str, str]:
        files = {"config.yaml": sqlmesh_config()}
        for model in job.models:
            kind, query = "FULL", model.sql(job.events.scan, "main.{}".format)
            if model.key == DAY:
                kind = f"INCREMENTAL_BY_TIME_RANGE (time_column {DAY})"
                query = f"SELECT * FROM ({query}) AS whole WHERE {DAY} BETWEEN @start_date AND @end_date"
            files[f"models/{model.name}.sql"] = f"MODEL (name main.{model.name}, kind {kind});\n{query}\n"
        return files

    def command(self, job: Job) -> Command:
        if job.scenario in (Scenario.COLD, Scenario.EDITED):
            return self._plan()
        return [self.environment.programs / "sqlmesh", "run"]

    def _plan(self, *options: str) -> Command:
        return [self.environment.programs / "sqlmesh", "plan", "--no-prompts", "--auto-apply", *options]


def sqlmesh_config() -> str:
    connection = {"type": "duckdb", "database": DATABASE, "connector_config": NO_DOWNLOADS}
    config = {
        "disable_anonymized_analytics": True,
        "gateways": {"local": {"connection": connection}},
        "model_defaults": {"dialect": "duckdb", "start": str(FIRST_DAY)},
    }
    return json.dumps(config)


class SqlMeshTold(SqlMesh):
    """Someone has found out which day the late rows belong to."""

    label = "SQLMesh, told the day"

    def command(self, job: Job) -> Command:
        if job.scenario is not Scenario.LATE:
            return super().command(job)
        day = job.events.late_day
        return self._plan(f"--restate-model=main.{job.models[0].name}", f"--start={day}", f"--end={day}")
