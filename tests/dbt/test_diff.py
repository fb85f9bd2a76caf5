"""`strata dbt diff` between two schemas, and between two DuckDB files."""

import json
import re
import shlex
import shutil
from pathlib import Path

import duckdb
import pytest

pytestmark = pytest.mark.slow

SOURCES = "sources: [{name: shop, schema: raw, tables: [{name: sales}]}]"
PROPERTIES = """
models:
  - {name: sales, columns: [{name: code, data_tests: [unique]}]}
  - {name: large, constraints: [{type: primary_key, columns: [code]}]}
"""
# The grain is `id`, so only a declaration pairs rows by `code`.
SALES = "{{ config(materialized='view') }} select id, -id as code, city, %s as cents from {{ source('shop', 'sales') }}"
MODELS = {
    "sales": SALES % "cents",
    "cities": "{{ config(alias=target.name ~ '_cities') }}"
    " select city, sum(cents) as cents from {{ ref('sales') }} group by city",
    "large": "{{ config(schema='extra') }} select id, code, cents from {{ ref('sales') }} where cents > 15",
    "kept": "{{ config(materialized='incremental', unique_key='code') }} select * from {{ ref('sales') }}",
    "ids": "select id from {{ source('shop', 'sales') }}",
}
RAW = (
    "create schema raw",
    "create table raw.sales as select * from (values (1, 'a', 10), (2, 'a', 20), (3, 'b', 30)) as t(id, city, cents)",
)
EDITED = SALES % "case when id = 2 then 25 else cents end"
PROD = ("--target", "prod")


def set_up(box, **outputs):
    box.write(json.dumps({"p": {"target": "dev", "outputs": outputs}}), "profiles.yml")
    box.write(SOURCES + PROPERTIES, "models/properties.yml")
    box.models(**MODELS)


def in_file(path):
    return {"type": "duckdb", "path": path, "settings": {"TimeZone": "UTC"}}


def execute(file, *statements):
    file.parent.mkdir(exist_ok=True)
    with duckdb.connect(file) as database:
        for statement in statements:
            database.execute(statement)


def diff(box, *words):
    return box.strata("diff", "--against", "prod", *words).json


def summary(found):
    return {m["name"]: (m["added"], m["removed"], m["changed"], m["key"], m["causes"]) for m in found["models"]}


def refusal(box, *words):
    done = box.call("strata", "dbt", "diff", *words)
    assert done.code == 2 and "Traceback" not in done.err, done.out + done.err
    return done.err


def test_two_schemas(target):
    set_up(target, dev=target.output | {"schema": "dev"}, prod=target.output | {"schema": "marts"})
    for statement in RAW:
        target.query(statement)
    target.strata("run", *PROD)
    target.query("insert into raw.sales values (4, 'c', 1)")
    target.models(sales=EDITED, new="select 1 as n")
    target.strata("run", "--exclude", "large")

    def everything():
        tables = target.query("select table_schema, table_name from information_schema.tables order by 1, 2")
        return tables, [sorted(target.query(f"select * from _strata_{each}.receipts")) for each in ("dev", "marts")]

    before, found = everything(), diff(target)
    assert everything() == before
    assert summary(found) == {
        "sales": (0, 0, 1, ["code"], ["edit"]),
        "cities": (1, 0, 1, ["city"], ["edit", "production_stale"]),
        "kept": (1, 0, 1, ["code"], ["edit", "production_stale"]),
        "ids": (1, 0, 0, ["id"], ["production_stale"]),
        "new": (1, 0, 0, None, ["edit"]),
    }
    [sales] = [model for model in found["models"] if model["name"] == "sales"]
    assert sorted(sales["read_by"]["cents"]) == ["cities.cents", "kept.cents", "large.cents"]
    assert [(row["before"]["cents"], row["after"]["cents"]) for row in sales["sample"]] == [("20", "25")]
    assert (found["subject"], found["against"], found["equal"]) == ("dev", "prod", 0)
    assert found["warnings"] == ["1 model not compared, since dev has not built them: large"]


@pytest.mark.parametrize("new_target", ["duckdb"], indirect=True)
def test_a_current_target_that_is_behind(target):
    set_up(target, dev=target.output | {"schema": "dev"}, prod=target.output | {"schema": "marts"})
    execute(target.database, *RAW)
    target.strata("run", "-s", "ids")
    target.query("insert into raw.sales values (4, 'c', 1)")
    target.strata("run", "-s", "ids", *PROD)
    target.models(ids=MODELS["ids"] + " where id > 0")
    found = diff(target, "-s", "ids")
    assert summary(found) == {"ids": (0, 1, 0, ["id"], ["environment_stale"])}
    assert found["warnings"] == ["1 model edited since dev was built: ids"]

    target.models(ids="-- This builds nothing.\n" + MODELS["ids"])
    target.query("delete from raw.sales where id = 4")
    assert target.actions("run", "-s", "ids") == {}
    assert diff(target, "-s", "ids")["warnings"] == []


def test_two_files_under_defer(project):
    attached = {"attach": [{"path": "prod.duckdb", "read_only": True}]}
    set_up(project, dev=in_file("dev.duckdb") | attached, prod=in_file("prod.duckdb"))
    execute(project.folder / "prod.duckdb", *RAW)
    project.strata("run", *PROD)
    shutil.copytree(project.folder / "target", project.folder / "state")
    project.models(large=MODELS["large"].replace("code, cents", "code, cents + 1 as cents, city"))
    project.strata("run", "-s", "large", "cities", "--defer", "--state", "state")
    found = diff(project)
    assert summary(found) == {"large": (0, 0, 2, ["code"], ["edit"])}
    assert (found["models"][0]["columns"]["added"], found["equal"]) == (["city"], 1)
    assert [warning.split(",")[0] for warning in found["warnings"]] == ["3 models not compared"]


def test_two_files_with_sources_of_their_own(project):
    files = {name: project.folder / f"{name}.duckdb" for name in ("dev", "prod")}
    outputs = {name: in_file(file.name) for name, file in files.items()}
    set_up(project, **outputs, twin=in_file("twin/dev.duckdb"))
    execute(files["prod"], *RAW)
    execute(files["dev"], *RAW, "delete from raw.sales where id = 1")
    project.strata("run", *PROD)
    project.strata("run")
    execute(files["prod"], "update kept set cents = 0 where id = 3")
    before = files["prod"].read_bytes()
    with duckdb.connect(files["prod"], read_only=True):  # which keeps out any process that would write
        found = diff(project)
    assert files["prod"].read_bytes() == before
    assert {model["name"]: (model["removed"], model["causes"], model["notes"]) for model in found["models"]} == {
        "sales": (1, [], []),
        "cities": (0, [], ["the two targets have different rows in shop.sales"]),
        "ids": (1, [], ["the two targets have different rows in shop.sales"]),
        "kept": (1, [], ["no receipt that can be read says what prod built it from"]),
    }

    # DuckDB gives both of these files one name.
    (project.folder / "twin").mkdir()
    execute(Path(shutil.copy(files["dev"], project.folder / "twin")), "insert into raw.sales values (9, 'z', 9)")
    execute(project.folder / "twin/dev.duckdb", "insert into ids values (9)")
    words = ["--against", "twin", "-s", "ids", "sales", "--format", "markdown", "--sample"]
    printed = project.call("strata", "dbt", "diff", *words).out
    assert re.findall(r"^\| (\w+) \| (\d+) \| (\d+)", printed, re.MULTILINE) == [("ids", "0", "1")]
    assert "twin's views" in printed and "id = 9" in printed and "0 did not change" in printed


@pytest.mark.parametrize("new_target", ["postgres"], indirect=True)
def test_targets_that_cannot_be_compared(target):
    dev = target.output | {"schema": "dev"}
    others = {"twin": dev, "empty": dev | {"schema": "empty"}, "other": dev | {"dbname": "postgres"}}
    set_up(target, dev=dev, file=in_file("a.duckdb"), missing=in_file("b.duckdb"), **others)
    target.query("create schema dev; create table dev.ids (id int)")
    target.models(cities="select 1 as n")
    for words, expected in {
        "": "--against",
        "--against prd": "does not have a target named 'prd'",
        "--against dev": "compared with itself",
        "--against file": "differ in their type",
        "--against other": "two databases",
        "--against twin": "build the same tables",
        "--against empty": "has none of the project's tables",
        "--against missing -t file": "there is no DuckDB file b.duckdb",
    }.items():
        assert expected in (said := refusal(target, *words.split())) and dev["password"] not in said
    assert not (target.folder / "b.duckdb").exists()


def test_the_example_in_the_manual(shop):
    section = (Path(__file__).parents[2] / "docs/dbt.md").read_text().split("## Comparing two targets")[1]
    output = in_file("shop.duckdb")
    outputs = {"dev": output, "prod": in_file("prod.duckdb")}
    shop.write(json.dumps({"shop": {"target": "dev", "outputs": outputs}}), "profiles.yml")
    lines = re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1].splitlines()
    printed = []
    for line in lines:
        if words := shlex.split(line, comments=True):
            done = shop.call(*words)
            assert done.code == 0, done.out + done.err
            printed.append(done.out)
        else:
            file = shop.folder / "models/marts/country_totals.sql"
            file.write_text(file.read_text().replace("sum(revenue)", "sum(revenue) + 1"))
    assert printed[-1] == re.search(r"```text\n(.*?)```", section, re.S)[1]
