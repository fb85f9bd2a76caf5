"""Plugins as others install and write them, each in a fresh environment outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from flights import EXAMPLE

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("third party")]

ROOT = Path(__file__).parents[2]
UV = [sys.executable, "-m", "uv", "--quiet"]


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    subprocess.run([*UV, "build", "--all-packages", "--wheel", "-o", folder], cwd=ROOT, check=True)
    return {wheel.name.split("-")[0].removeprefix("strata_"): wheel for wheel in folder.glob("*.whl")}


def environment(folder, *packages):
    """Returns a function that runs one of the environment's programs in `folder`."""
    subprocess.run([*UV, "venv", "--python", sys.executable, "env"], cwd=folder, check=True)
    subprocess.run([*UV, "pip", "install", "--python", "env", *packages], cwd=folder, check=True)

    def run(program, *arguments):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST")}
        done = subprocess.run(
            [folder / "env/bin" / program, *arguments], cwd=folder, env=inherited, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr
        return done.stdout

    return run


@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("bigquery", "PARTITION BY"),
        ("databricks", "PARTITIONED BY"),
        ("postgres", "PARTITION BY RANGE"),
        ("redshift", "SORTKEY"),
        ("snowflake", "CLUSTER BY"),
    ],
)
def test_a_plugin_installs_alone_and_compiles_the_example(wheels, tmp_path, name, layout):
    run = environment(tmp_path, wheels["adapters"], wheels[name])
    [plugin] = json.loads(run("strata", "plugins", "--json"))["plugins"]
    assert (plugin["name"], plugin["error"]) == (name, None)
    models = json.loads(run("strata", "compile", EXAMPLE, "--dialect", name, "--json"))["models"]
    assert [layout in model["sql"] for model in models].count(True) == 7


def test_the_sqlite_example_passes_the_suite_and_runs_a_project(wheels, tmp_path):
    package = shutil.copytree(ROOT / "examples/strata-sqlite", tmp_path / "strata-sqlite")
    run = environment(tmp_path, wheels["adapters"], wheels["duckdb"], wheels["conformance"], package)
    run("pytest", "-q", package, "--conformance-table", "results.md")
    assert "| sqlite | 2 | SQLite" in (tmp_path / "results.md").read_text()
    run("strata", "init", "demo")
    assert "2 built" in run("strata", "run", "demo", "--warehouse", "sqlite://demo.db")


def test_a_new_plugin_installs_and_passes_level_1(wheels, tmp_path, monkeypatch):
    from strata_adapters.cli import main

    monkeypatch.chdir(tmp_path)
    assert main(["plugins", "new", "Not-A-Name"]) == 2
    assert main(["plugins", "new", "acme"]) == 0
    assert main(["plugins", "new", "acme"]) == 2
    run = environment(tmp_path, wheels["adapters"], wheels["duckdb"], wheels["conformance"], "./strata-acme")
    assert "acme://" in run("strata", "plugins")
    assert " passed" in run("pytest", "-q", "strata-acme")
