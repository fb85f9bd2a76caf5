"""The manual's examples work, and its links lead somewhere."""

import ast
import json
import os
import re
import shlex
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml

import strata_adapters
from strata_adapters.cli import main
from strata_adapters.cli.catalog_arguments import VERBS
from strata_adapters.cli.commands import COMMANDS
from strata_adapters.execution import materializations
from strata_adapters.language import parse

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    ROOT / "CONTRIBUTING.md",
    *sorted(DOCS.rglob("*.md")),
    *sorted(ROOT.glob("[ep]*/*/README.md")),
]
ORCHESTRATORS = [f"strata_adapters.orchestration.{tool}" for tool in ("airflow", "prefect")]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def blocks(page, *languages):
    return [code for language, code in FENCE.findall(page.read_text()) if language in languages]


def examples(language):
    return [
        pytest.param(code, id=f"{page.relative_to(ROOT)}-{number}")
        for page in PAGES
        for number, code in enumerate(blocks(page, language), 1)
        # Those need Airflow or Prefect, and run in tests/orchestration.
        if (page.name, language) != ("orchestration.md", "python")
    ]


def shell_lines(page):
    lines = "".join(blocks(page, "sh", "console")).splitlines()
    return [shlex.split(line.removeprefix("$ "), comments=True) for line in lines]


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("code", examples("strata"))
def test_strata_examples_parse(code):
    assert parse(code, "example.strata")


@pytest.mark.parametrize("code", examples("python"))
def test_python_examples_run_in_a_starter_project(box, code):
    assert box.strata("init").code == 0
    box.write(code, "example.py")
    done = subprocess.run([sys.executable, "example.py"], cwd=box.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_materialization_in_the_guide_for_contributors_works(box, monkeypatch):
    names = {}
    exec(blocks(ROOT / "CONTRIBUTING.md", "python")[0], names)
    monkeypatch.setattr(materializations, "MATERIALIZATIONS", [names["Log"], *materializations.MATERIALIZATIONS])
    box.write("model seen_log { from raw }")
    for value in (1, 2):
        box.sql(f"create or replace table raw as select {value} as n")
        assert box.run().ok
    assert box.run()["seen_log"].action == "skipped"
    assert box.rows("seen_log") == [("1",), ("2",)]


@pytest.mark.parametrize("code", blocks(DOCS / "operations.md", "toml"))
def test_settings_examples_load(box, code):
    box.write(code, "strata.toml")
    box.write("model m { sql { select 1 as n } }")
    assert box.run().ok


def test_every_command_has_an_example_that_runs(tmp_path, monkeypatch):
    """Some commands have pages of their own, whose examples run elsewhere."""
    monkeypatch.chdir(tmp_path)
    commands = [words[1:] for words in shell_lines(DOCS / "command-line.md") if words[:1] == ["strata"]]
    assert [words for words in commands if main(words) != 0] == []
    elsewhere = {"catalog", "serve", "test", "diff", "promote", "env"}
    assert {words[0] for words in commands} == set(COMMANDS) - elsewhere


LAKE_PAGES = ["catalog.md", "governance.md"]
#: Words that stand for something that the command before has printed.
PLACEHOLDERS = {"SNAPSHOT": r"\d{9,}", "TOKEN_ID": r"\b[0-9a-f]{12}\b"}


@pytest.mark.slow
@pytest.mark.parametrize("page", LAKE_PAGES)
def test_examples_on_a_lake_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["init"]) == 0
    (export, setting), *commands = shell_lines(DOCS / page)
    assert export == "export"
    monkeypatch.setenv(*setting.split("=", 1))
    printed = ""
    for _, *words in commands:
        words = [re.search(PLACEHOLDERS[word], printed)[0] if word in PLACEHOLDERS else word for word in words]
        code = main(words)
        printed, complaint = capsys.readouterr()
        assert code == 0, (words, complaint)


def run_in_a_shell(script, folder, **variables):
    path = os.pathsep.join([str(folder), str(Path(sys.executable).parent), os.environ["PATH"]])
    options = {"cwd": folder, "env": os.environ | {"PATH": path} | variables, "capture_output": True, "text": True}
    done = subprocess.run(["bash", "-ec", script], **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
def test_the_way_from_a_branch_to_production(tmp_path):
    page = DOCS / "environments.md"
    printed = run_in_a_shell("".join(blocks(page, "sh")), tmp_path)
    assert blocks(page, "text")[0] in printed
    assert "built" not in printed.partition("Dropped the environment pr.")[2]


@pytest.mark.slow
def test_the_job_for_pull_requests_posts_the_diff_and_promotes(box):
    """A script stands in for GitHub's `gh`, and Strata is already installed."""
    box.write('#!/bin/sh\ncat "$5"', "gh").chmod(0o755)
    box.write("model m { sql { select 1 as n } }")
    box.run()
    box.write("model m { sql { select 2 as n } }")
    steps = yaml.safe_load(blocks(DOCS / "environments.md", "yaml")[0])["jobs"]["strata"]["steps"]
    printed = run_in_a_shell("\n".join(step["run"] for step in steps if "if" in step), box.folder, NUMBER="7")
    assert "| m | 1 | 1 | 0 | the edit |" in printed
    assert (box.rows("m"), box.project.environments()) == ([("2",)], [])


def test_every_catalog_command_has_an_example():
    commands = [words for page in LAKE_PAGES for words in shell_lines(DOCS / page)]
    assert {words[2] for words in commands if words[1] == "catalog"} == set(VERBS)


def test_every_public_name_exists_and_is_documented():
    page = (DOCS / "python-api.md").read_text()
    assert [name for name in strata_adapters.__all__ if f"`{name}" not in page] == []
    assert all(getattr(strata_adapters, name) for name in strata_adapters.__all__)


@pytest.mark.parametrize("module", ["strata_adapters", "strata_adapters.testing", "strata_conformance", *ORCHESTRATORS])
def test_the_list_of_public_names_is_what_the_modules_export(module):
    [listed] = re.findall(rf"^\| `{module}` \| (.*?) \|", (DOCS / "public-api.md").read_text(), re.MULTILINE)
    if module in ORCHESTRATORS:  # they cannot be imported without their tools
        exported = ast.literal_eval(re.search(r"__all__ = (.*)", Path(find_spec(module).origin).read_text())[1])
    else:
        exported = import_module(module).__all__
    assert sorted(re.findall(r"`(\w+)`", listed)) == sorted(exported)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_relative_links_resolve(page):
    def resolves(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\(([^):\s]+)\)", prose(page))
    assert [link for link in links if not resolves(link)] == []


def test_the_site_builds_with_every_page_in_its_menu_and_its_search(tmp_path):
    run_in_a_shell(f"mkdocs build --site-dir '{tmp_path}'", ROOT)
    found = {entry["location"] for entry in json.loads((tmp_path / "search/search_index.json").read_text())["docs"]}
    pages = {str(page.relative_to(ROOT).with_suffix(".html")) for page in DOCS.rglob("*.md")}
    menu = (tmp_path / "index.html").read_text().split("</nav>")[0]
    assert [page for page in pages if page not in found or f'href="{page}"' not in menu] == []
