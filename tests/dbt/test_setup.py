"""What needs no dbt: `init`."""

import pytest
import yaml

from strata_adapters import get_dialect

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
