"""The README's install lines and the tutorial, in fresh environments outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
UV = find_uv_bin()
ORIGINS = ["wheels", "git", "checkout"]


def shell(line, folder, environment=None):
    env = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
    env["PIP_COMPILE"] = "false"  # most modules are never imported here
    if environment:
        env |= {"VIRTUAL_ENV": str(environment), "PATH": f"{environment / 'bin'}{os.pathsep}{env['PATH']}"}
    return subprocess.run(line, shell=True, cwd=folder, env=env, capture_output=True, text=True)


def succeed(*arguments):
    done = shell(*arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A repository of the working tree's files, with its wheels in dist/."""
    folder = tmp_path_factory.mktemp("checkout")
    for name in succeed("git ls-files -z --cached --others --exclude-standard", ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    settings = "-c user.name=Test -c user.email=test@example.invalid -c commit.gpgsign=false"
    succeed(f"git init -q && git add -A && git {settings} commit -qm Snapshot", folder)
    succeed(f"'{UV}' build --quiet --all-packages --wheel", folder)
    return folder


def fresh_environment(folder, installer):
    environment = folder / "environment"
    succeed(f"'{UV}' venv --python '{sys.executable}' {'--seed' if installer == 'pip' else ''} environment", folder)
    if installer != "pip":
        (environment / "bin" / "uv").symlink_to(UV)
    return environment


def packages(origin):
    """The core and the plugin, as the README names them."""
    return {
        "wheels": ("dist/strata_adapters-*.whl", "dist/strata_duckdb-*.whl"),
        "git": ('"git+file://$PWD"', '"git+file://$PWD#subdirectory=plugins/duckdb"'),
        "checkout": (".", "./plugins/duckdb"),
    }[origin]


@pytest.mark.parametrize("origin", ["git", "wheels"])
def test_the_tutorial_works_as_written(checkout, tmp_path, origin):
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / "docs/tutorial.md").read_text(), re.MULTILINE | re.DOTALL)
    from_git, from_wheels, *steps = (code for language, code in blocks if language == "sh")
    script = f"set -e; CHECKOUT='{checkout}'\n" + (from_git if origin == "git" else from_wheels) + "".join(steps)
    printed = succeed(script, tmp_path)
    shown = [line for language, code in blocks if language == "text" for line in code.splitlines()]
    assert [line for line in [*shown, "The run failed.", "Wrote report.html"] if line not in printed] == []


@pytest.mark.parametrize(("origin", "installer"), [("checkout", "pip"), *((origin, "uv pip") for origin in ORIGINS)])
def test_one_command_installs_a_working_strata(checkout, tmp_path, origin, installer):
    arguments = f"install {' '.join(packages(origin))}"
    assert f"pip {arguments}" in (ROOT / "README.md").read_text()
    environment = fresh_environment(tmp_path, installer)
    succeed(f"{installer} {arguments}", checkout, environment)
    assert (environment / "bin" / "strata").exists()
    assert "2 built" in succeed("strata init demo && strata run demo", tmp_path, environment)


@pytest.mark.parametrize("installer", ["pip", "uv pip"])
@pytest.mark.parametrize("origin", ORIGINS)
def test_the_core_alone_prints_an_install_line_that_works(checkout, tmp_path, origin, installer):
    environment = fresh_environment(tmp_path, installer)
    succeed(f"{installer} install {packages(origin)[0]}", checkout, environment)
    done = shell("strata init demo && strata run demo", tmp_path, environment)
    assert done.returncode == 2
    assert "needs the plugin strata-duckdb" in done.stderr
    succeed(done.stderr.splitlines()[-1], tmp_path, environment)
    assert "2 built" in succeed("strata run demo", tmp_path, environment)
