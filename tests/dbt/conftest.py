"""A real dbt, in an environment of its own, and throwaway projects for it."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support import Finished, Sandbox, tool_environment

ROOT = Path(__file__).parent.parent.parent
ADAPTERS = ["dbt-duckdb", "dbt-postgres", "dbt-bigquery", "dbt-snowflake", "dbt-redshift"]
OURS = [f"--editable={folder}" for folder in (ROOT, ROOT / "plugins/duckdb", ROOT / "plugins/postgres")]
QUIET = {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}
PROFILE = "p: {target: dev, outputs: {dev: {type: duckdb, path: warehouse.duckdb, settings: {TimeZone: UTC}}}}"


class DbtBox(Sandbox):
    def __init__(self, folder, programs):
        super().__init__(folder)
        self.environment = {}
        self._programs = programs

    def call(self, program, *words):
        environment = os.environ | QUIET | self.environment
        done = subprocess.run(
            [self._programs / program, *words], cwd=self.folder, env=environment, capture_output=True, text=True
        )
        return Finished(done.returncode, done.stdout, done.stderr)

    def dbt(self, *words):
        done = self.call("dbt", *words)
        assert done.code == 0, done.out[-3000:] + done.err
        return done

    def strata(self, command, *words, code=0):
        done = self.call("strata", "dbt", *command.split(), "--json", *words)
        assert done.code == code, done.out + done.err
        return done

    def actions(self, command, *words, code=0):
        """What was done to each node that was not skipped."""
        found = self.strata(command, *words, code=code).json
        entries = [*found["models"], *found.get("tests", ())]
        return {each["name"]: each["partitions"] or each["action"] for each in entries if each["action"] != "skipped"}

    def models(self, **templates):
        for name, template in templates.items():
            self.write(template, f"models/{name}.sql")


@pytest.fixture(scope="session")
def programs():
    return tool_environment("dbt", "--no-sources", "dbt-core<1.12", *ADAPTERS, *OURS).parent


@pytest.fixture
def project(tmp_path, programs):
    """An empty project with the package in place, as `dbt deps` would leave it."""
    box = DbtBox(tmp_path, programs)
    box.write("name: p\nprofile: p\nmodels: {p: {+materialized: table}}\n", "dbt_project.yml")
    box.write(PROFILE, "profiles.yml")
    shutil.copytree(ROOT / "strata_adapters/dbt/package", tmp_path / "dbt_packages/strata")
    return box


@pytest.fixture
def shop(tmp_path, programs):
    ignored = shutil.ignore_patterns("target", "*_packages", "*.duckdb", "package*.yml", ".strata")
    box = DbtBox(shutil.copytree(ROOT / "examples/shop_dbt", tmp_path / "shop", ignore=ignored), programs)
    box.database = box.folder / "shop.duckdb"
    box.strata("init")
    box.dbt("deps")
    return box
