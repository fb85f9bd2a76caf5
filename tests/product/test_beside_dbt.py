"""`strata dbt` needs a plugin and its dbt adapter in one environment, so their requirements must agree."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# The parser's installer downloads a program, and dbt runs without it. An index may lag behind a list of certificates.
OVERRIDES = "dbt-core-experimental-parser; sys_platform == 'none'\ncertifi"


def uv(*words, given=""):
    done = subprocess.run(
        [sys.executable, "-m", "uv", "--no-config", *words], input=given, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bigquery", "databricks", "duckdb", "postgres", "redshift", "snowflake"])
def test_a_plugin_installs_beside_the_newest_release_of_its_adapter(tmp_path, name):
    [newest] = re.findall(
        rf"^dbt-{name}==\S+", uv("pip", "compile", "--no-deps", "-", given=f"dbt-{name}"), re.MULTILINE
    )
    (overrides := tmp_path / "overrides.txt").write_text(OVERRIDES)
    uv("venv", "--python", sys.executable, home := tmp_path / "environment")
    ours = [f"{ROOT}[dbt]", ROOT / "plugins" / name]
    uv("pip", "install", "--python", home, "--overrides", overrides, newest, *ours)
    script = f"import strata_adapters, dbt.adapters.{name}; print(strata_adapters.get_dialect('{name}').name)"
    done = subprocess.run([home / "bin" / "python", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.strip() == name, done.stderr
