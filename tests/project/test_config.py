from pathlib import Path

import pytest

from strata_adapters.errors import ProjectError
from strata_adapters.project.config import Config, Target, load_config
from strata_adapters.redaction import redact

TWO_TARGETS = """threads = 2
[vars]
region = "eu"
zones = ["{{ env_var('STRATA_TEST_ZONE', 'a') }}", 1]
[targets.dev]
url = "dev.duckdb"
[targets.prod]
warehouse = "{{ env_var('STRATA_TEST_URL') }}"
threads = 8
vars = { region = "us" }
"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("strata_adapters.redaction._secrets", set())


def load(content):
    Path("strata.toml").write_text(content, encoding="utf-8")
    return load_config(Path.cwd())


def test_the_file_is_optional(tmp_path):
    config = load_config(tmp_path)
    assert config == Config(config.name) == load("")
    assert (config.dialect, config.timezone, config.target(None), Target().url()) == ("duckdb", "UTC", Target(), None)


@pytest.mark.parametrize("header", ["", "[project]\n"])
def test_project_settings(header):
    config = load(
        f'{header}dialect = "Snowflake"\ntimezone = "Asia/Tokyo"\nfunctions = ["My_F"]\nwarehouse = "w.duckdb"'
    )
    assert (config.dialect, config.timezone, config.functions) == ("snowflake", "Asia/Tokyo", {"my_f"})
    assert config.target(None).url() == "w.duckdb"


def test_a_target_inherits_what_it_does_not_set():
    config = load(f'target = "dev"\n{TWO_TARGETS}')
    dev, prod = config.target(None), config.target("prod")
    assert (dev.url(), dev.threads, dev.variables) == ("dev.duckdb", 2, {"region": "eu", "zones": ["a", 1]})
    assert (prod.threads, prod.variables["region"]) == (8, "us")
    assert list(config.targets) == ["dev", "prod"]


@pytest.mark.parametrize("threads", ["3", '"3"'])
def test_the_only_target_is_chosen(threads):
    assert load(f"[targets.dev]\nthreads = {threads}").target(None).threads == 3


@pytest.mark.parametrize(("name", "words"), [(None, "Choose one of dev, prod"), ("prd", "Did you mean 'prod'")])
def test_a_target_that_cannot_be_chosen(name, words):
    with pytest.raises(ProjectError, match=words):
        load(TWO_TARGETS).target(name)


def test_the_url_is_rendered_when_asked_for(monkeypatch):
    prod = load(TWO_TARGETS).target("prod")
    with pytest.raises(ProjectError, match=r"^strata.toml: warehouse .* prod: .*'STRATA_TEST_URL' is not set"):
        prod.url()
    monkeypatch.setenv("STRATA_TEST_URL", "postgres://me:hunter2@db/x")
    assert prod.url() == "postgres://me:hunter2@db/x"
    assert redact("bad login hunter2") == "bad login ***"


@pytest.mark.parametrize(
    ("content", "place", "words"),
    [
        ('\ndialekt = "duckdb"', " unknown key 'dialekt'", "Did you mean 'dialect'?"),
        ("dialect = duckdb", "1:11", "1 | dialect = duckdb"),
        ("[projcet]", " unknown key 'projcet'", "Did you mean 'project'?"),
        ("[target.dev]", " unknown table 'target'", "Did you mean 'targets'?"),
        ("[targets.a]\nthreads = 1\n[targets.b]\n  threads = true", " targets.b: 'threads'", "whole number"),
        ("[targets]\na = { treads = 1 }", " targets.a: unknown key 'treads'", "Did you mean 'threads'?"),
        ('[targets.a]\ndialect = "x"', " targets.a: unknown key 'dialect'", "setting of the project"),
        ('url = "a"\n[project]\nwarehouse = "b"', " 'warehouse'", "set twice"),
        ('timezone = "Europe/Pariss"', " timezone:", "Did you mean 'Europe/Paris'?"),
        ('timezone = "../x"', " timezone:", "unknown time zone"),
        ('timezone = "Europe"', " timezone:", "unknown time zone"),
        ('timezone = "localtime"', " timezone:", "machine"),
        ('functions = "f"', " 'functions'", "a list of names"),
        ("targets.a = 1", " targets.a:", "a table"),
        ("threads = 0", " 'threads'", "from 1 to"),
        ("threads = 1.5", " 'threads'", "whole number"),
        ('name = " "', " 'name'", "not empty"),
        ('[[alerts]]\ncommand = "say"\non = []', " alert 1: 'on'", "a list"),
        ("vars = 1", " 'vars'", "a table"),
        ('target = "dev"', " there is no target named 'dev'", "Add [targets.dev]"),
        ("```toml", "1:1", "Markdown"),
        ("dialect = duckdb", "1:11", "text in quotes"),
        ('functions = ["a",\n', "1:18", "not valid TOML"),
        ("dialect = \u201cduckdb\u201d", "1:11", "smart quote"),
        ("threads\u00a0= 1", "1:8", "non-breaking"),
        (r'warehouse = "C:\data"', "1:18", "single quotes"),
        (r'warehouse = "C:\temp"', " 'warehouse'", "single quotes"),
        ('[history]\nfile = "C:\\temp"', " history: 'file'", "single quotes"),
        ('[metrics]\nfile = "C:\\temp"', " metrics: 'file'", "single quotes"),
        ("[HISTORY]", " unknown key 'HISTORY'", "Did you mean 'history'?"),
        ('[history]\nkeep = "3M"', " history.keep:", "minutes or months"),
        ("threads = 2;", "1:12", "last comma or semicolon"),
        ("vars = { a = 1, }", "1:17", "last comma or semicolon"),
        ("vars.a = TRUE", "1:10", "lower case"),
        ('[[alerts]]\ncommand = "say \u201ca b\u201d"', " alert 1: the command", "smart quote"),
        ("[[alerts]]\ncommand = 'C:\\tools\\say.exe'", " alert 1: the command", "lose its backslashes"),
        ('[[alerts]]\ncommand = "say"\nmodels = "a, b"', " alert 1: 'models'", "its own quotes"),
    ],
)
def test_mistakes(content, place, words):
    with pytest.raises(ProjectError) as caught:
        load(content)
    assert str(caught.value).startswith(f"strata.toml:{place}")
    assert words in str(caught.value)


@pytest.mark.parametrize(
    "line",
    [
        'warehouse = "postgres://me:hunter2@db',
        'warehouse = "postgres://me:hunter2',
        "warehouse: postgres://me:hunter2@db",
        'warehous = "host=db password=hunter2"',
        'pasword = "hunter2"',
        "password hunter2",
        "password = hunter2",
        "targets = { a = { treads = 1, url = 'x://me:a hunter2@db' } }",
        "warehouse = \"{{ env_var('X', 'hunter2') | nope }}\"",
    ],
)
def test_an_error_never_shows_a_password(line):
    with pytest.raises(ProjectError) as caught:
        load(line).target(None).url()
    assert "strata.toml:" in str(caught.value)
    assert "hunter2" not in f"{caught.value} {caught.value.position!r}"


def test_a_project_is_named_by_its_folder_unless_the_file_names_it(tmp_path):
    assert load_config(tmp_path).name == tmp_path.name
    (tmp_path / "strata.toml").write_text('name = "shop"')
    assert load_config(tmp_path).name == "shop"
