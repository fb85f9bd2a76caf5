"""For each tool: its project's files, and what its user types to try an edit and to put it in production."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from benchmarks.branching.workload import Models, referring
from benchmarks.comparison import contenders
from benchmarks.comparison.contenders import DATABASE, DBT_OUTPUT
from benchmarks.environments import Environment
from benchmarks.processes import Command

BRANCH = "pr"
#: Where Strata and SQLMesh put the branch's models, and where dbt is told to.
BRANCH_SCHEMA = f"main__{BRANCH}"


@dataclass(frozen=True)
class Tool(ABC):
    environment: Environment
    label: ClassVar[str]
    package: ClassVar[str]

    @abstractmethod
    def files(self, models: Models) -> dict[str, str]: ...

    @abstractmethod
    def set_up(self) -> list[Command]:
        """Builds production, and warms whatever the tool caches."""

    @abstractmethod
    def build(self) -> Command: ...

    @abstractmethod
    def promote(self) -> Command: ...


class Strata(Tool):
    label = contenders.Strata.label
    package = contenders.Strata.package

    def files(self, models: Models) -> dict[str, str]:
        return {f"models/{name}.strata": f"model {name} {{ sql {{{sql}}} }}\n" for name, sql in models.items()}

    def set_up(self) -> list[Command]:
        return [self._strata("run")]

    def build(self) -> Command:
        return self._strata("run", "--env", BRANCH)

    def diff(self) -> Command:
        return self._strata("diff", "--env", BRANCH, "--json")

    def promote(self) -> Command:
        return self._strata("promote", BRANCH)

    def _strata(self, *words: str) -> Command:
        return [self.environment.programs / "strata", *words, "--warehouse", DATABASE]


class Dbt(Tool):
    """It has no promotion, so production builds what was modified."""

    label = "dbt, deferring"
    package = "dbt-core"

    def files(self, models: Models) -> dict[str, str]:
        outputs = {"prod": DBT_OUTPUT, BRANCH: DBT_OUTPUT | {"schema": BRANCH_SCHEMA}}
        templates = referring(models, lambda name: "{{ ref('" + name + "') }}")
        return {
            "dbt_project.yml": json.dumps({"name": "bench", "profile": "bench", "models": {"+materialized": "table"}}),
            "profiles.yml": json.dumps({"bench": {"target": BRANCH, "outputs": outputs}}),
        } | {f"models/{name}.sql": template for name, template in templates.items()}

    def set_up(self) -> list[Command]:
        """Each target has a folder of its own, so that neither has to parse the whole project again."""
        return [
            self._dbt("build", "--target", "prod", "--target-path", "target-prod"),
            self._dbt("parse", "--target", "prod", "--target-path", "state"),
            self._dbt("parse"),
        ]

    def build(self) -> Command:
        return self._modified("--defer")

    def promote(self) -> Command:
        return self._modified("--target", "prod", "--target-path", "target-prod")

    def _modified(self, *words: str) -> Command:
        return self._dbt("build", "--select", "state:modified+", "--state", "state", *words)

    def _dbt(self, *words: str) -> Command:
        return [self.environment.programs / "dbt", *words, "--quiet"]


class SqlMesh(Tool):
    label = contenders.SqlMesh.label
    package = contenders.SqlMesh.package

    def files(self, models: Models) -> dict[str, str]:
        return {"config.yaml": contenders.sqlmesh_config()} | {
            f"models/{name}.sql": f"MODEL (name main.{name}, kind FULL);\n{sql}"
            for name, sql in referring(models, "main.{}".format).items()
        }

    def set_up(self) -> list[Command]:
        """It is told the sources' columns, by which it judges what an edit reaches."""
        return [[self.environment.programs / "sqlmesh", "create_external_models"], self._plan()]

    def build(self) -> Command:
        return self._plan(BRANCH)

    def promote(self) -> Command:
        return self._plan()

    def _plan(self, *words: str) -> Command:
        return [self.environment.programs / "sqlmesh", "plan", *words, "--no-prompts", "--auto-apply"]
