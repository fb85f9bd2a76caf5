"""A real dbt, in an environment of its own, and throwaway projects for it."""

import json
import os
import shutil
import subprocess
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from strata_adapters import connect
from support import Finished, Sandbox, tool_environment

ROOT = Path(__file__).parent.parent.parent
ADAPTERS = ["dbt-duckdb", "dbt-postgres", "dbt-bigquery", "dbt-snowflake", "dbt-redshift"]
OURS = [f"--editable={ROOT}[serve]", *(f"--editable={ROOT}/plugins/{name}" for name in ("duckdb", "postgres"))]
CLOUDS = [f"--editable={ROOT}/plugins/{name}" for name in ("bigquery", "redshift", "snowflake")]
QUIET = {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}
PROFILE = "p: {target: dev, outputs: {dev: {type: duckdb, path: warehouse.duckdb, settings: {TimeZone: UTC}}}}"


class Programs:
    """`dbt` and `strata`, of the environment in this folder."""

    def __init__(self, folder, scratch):
        self.folder = folder
        self._files = {name: str(scratch / name) for name in ("out", "err")}
        words = [folder / "python", "-P", Path(__file__).with_name("forking.py")]
        self._parent = subprocess.Popen(words, env=os.environ | QUIET, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def call(self, program, words, folder, environment):
        request = {"program": program, "words": words, "folder": str(folder), "environment": environment}
        self._parent.stdin.write(json.dumps(request | self._files).encode() + b"\n")
        self._parent.stdin.flush()
        code = int(self._parent.stdout.readline())
        return Finished(code, *(Path(file).read_text() for file in self._files.values()))

    def close(self):
        self._parent.communicate()


class DbtBox(Sandbox):
    def __init__(self, folder, programs):
        super().__init__(folder)
        self.environment = {}
        self._programs = programs

    def call(self, program, *words):
        return self._programs.call(program, list(map(str, words)), self.folder, self.environment)

    def query(self, sql):
        return self.sql(sql)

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
def programs(tmp_path_factory):
    folder = tool_environment("dbt", "--no-sources", "dbt-core<1.12", *ADAPTERS, *OURS, *CLOUDS).parent
    with closing(Programs(folder, tmp_path_factory.mktemp("dbt"))) as started:
        yield started


@pytest.fixture
def project(tmp_path, programs):
    """An empty project with the package in place, as `dbt deps` would leave it."""
    box = DbtBox(tmp_path, programs)
    box.write("name: p\nprofile: p\nmodels: {p: {+materialized: table}}\n", "dbt_project.yml")
    box.write(PROFILE, "profiles.yml")
    shutil.copytree(ROOT / "strata_adapters/dbt/package", tmp_path / "dbt_packages/strata")
    return box


class Target(DbtBox):
    """An empty project whose models go to the schema `marts` of a database of its own."""

    def __init__(self, folder, programs, kind, url=None):
        super().__init__(folder, programs)
        self.kind, self.url, self.name = kind, url or f"duckdb://{self.database}", "warehouse"
        self.output = {"type": "duckdb", "path": "warehouse.duckdb", "settings": {"TimeZone": "UTC"}}
        if url:
            parts = urlsplit(url)
            self.name = parts.path[1:]
            self.output = {"type": "postgres", "host": parts.hostname, "port": parts.port, "dbname": self.name}
            self.output |= {"user": parts.username, "password": unquote(parts.password)}
        self.write("name: p\nprofile: p\nmodels: {p: {+materialized: table}}\n", "dbt_project.yml")
        self.profile()

    def profile(self, **settings):
        output = self.output | {"schema": "marts"} | settings
        self.write(json.dumps({"p": {"target": "dev", "outputs": {"dev": output}}}), "profiles.yml")

    def query(self, sql):
        with connect(self.url) as warehouse:
            return [tuple(row) for row in warehouse.execute(sql)]


@pytest.fixture(params=["duckdb", "postgres"])
def new_target(request, tmp_path_factory, programs):
    def new():
        url = request.getfixturevalue("new_postgres_database")() if request.param == "postgres" else None
        return Target(tmp_path_factory.mktemp("target"), programs, request.param, url)

    return new


@pytest.fixture
def target(new_target):
    return new_target()


@pytest.fixture
def shop(tmp_path, programs):
    ignored = shutil.ignore_patterns("target", "*_packages", "*.duckdb", "package*.yml", ".strata")
    box = DbtBox(shutil.copytree(ROOT / "examples/shop_dbt", tmp_path / "shop", ignore=ignored), programs)
    box.database = box.folder / "shop.duckdb"
    box.strata("init")
    box.dbt("deps")
    return box
