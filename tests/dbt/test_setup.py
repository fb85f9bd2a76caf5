"""What needs no dbt: `init`, and profiles."""

from dataclasses import replace

import pytest
import yaml

from strata_adapters import get_dialect
from strata_adapters.project.plugins import warehouse_class

OURS = {"local": "local_packages/strata"}


@pytest.mark.parametrize(
    "packages",
    [
        None,
        "",
        "packages: []",
        "packages:\n- package: a/b # kept\n  version: 1",
        "\ufeffpackages:\r\n    - package: a/b # kept\r\n",
    ],
)
def test_init_keeps_what_the_files_hold_and_can_be_repeated(box, packages):
    box.write("name: p # kept\ndispatch:\n  - macro_namespace: other\n    search_order: [x]\n", "dbt_project.yml")
    if packages is not None:
        box.write(packages, "packages.yml")
    before = (yaml.safe_load(packages or "") or {}).get("packages") or []
    for _ in range(2):
        assert box.strata("dbt init").code == 0
        listing, project = ((box.folder / name).read_text() for name in ("packages.yml", "dbt_project.yml"))
        assert yaml.safe_load(listing)["packages"] == [OURS, *before]
        assert [entry["search_order"] for entry in yaml.safe_load(project)["dispatch"]] == [["p", "strata"], ["x"]]
        assert ("# kept" in listing, "# kept" in project) == (bool(before), True)


def test_init_changes_nothing_that_it_cannot_change_safely(box):
    box.write("name: p", "dbt_project.yml")
    box.write("packages: [{package: a/b}]", "packages.yml")
    finished = box.strata("dbt init")
    assert (finished.code, "Add this yourself" in finished.err) == (2, True)
    assert sorted(file.name for file in box.folder.iterdir()) == ["dbt_project.yml", "packages.yml"]


def test_init_brings_a_plugins_own_package(box, monkeypatch):
    box.write("name: p", "dbt_project.yml")
    monkeypatch.setattr(
        type(get_dialect("duckdb")), "dbt_package", box.write("name: strata_acme", "acme/dbt_project.yml").parent
    )
    box.strata("dbt init")
    assert '["p", "strata_acme", "strata"]' in (box.folder / "dbt_project.yml").read_text()
    assert (box.folder / "local_packages/strata_acme/dbt_project.yml").exists()


@pytest.mark.parametrize(
    ("output", "url"),
    [
        (
            {
                "type": "redshift",
                "host": "h",
                "port": 5439,
                "user": "u",
                "password": "p@ss/",
                "dbname": "d",
                "schema": "s",
            },
            "redshift://u:p%40ss%2F@h:5439/d?schema=s",
        ),
        (
            {
                "type": "snowflake",
                "account": "a",
                "user": "u",
                "password": "p@ss/",
                "database": "d",
                "schema": "s",
                "role": "r",
            },
            "snowflake://u:p%40ss%2F@a/d/s?role=r",
        ),
        (
            {"type": "bigquery", "method": "oauth", "project": "p", "dataset": "s", "location": "EU"},
            "bigquery://p/s?location=EU",
        ),
        (
            {"type": "databricks", "host": "h", "http_path": "/sql/1", "token": "p@ss/", "catalog": "c", "schema": "s"},
            "databricks://token:p%40ss%2F@h/c/s?http_path=%2Fsql%2F1",
        ),
    ],
)
def test_a_cloud_profile_becomes_a_url_that_its_plugin_takes(output, url):
    kind = warehouse_class(output["type"])
    settings = kind.from_dbt_profile(output)
    assert settings.url == url
    assert kind(replace(settings, read_only=True)).schema.lower() == "s"
