"""`strata query`, `report` and `serve` on a dbt project."""

import json
import os
import re
import subprocess
from contextlib import contextmanager

import httpx
import pytest
from dbt.conftest import QUIET

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("dbt")]
SOURCES = "sources: [{name: shop, schema: raw, tables: [{name: sales, identifier: sales_v2}]}]"
LOADING = (
    "create schema raw",
    "create table raw.sales_v2 as select date '2025-01-01' + n as ds, n from (values (0), (1), (2)) as t(n)",
    "create table raw.salaries as select 1 as n",
    "create sequence raw.counter",
)
DAILY = """{{ config(schema='marts', alias='by_day', meta={'strata_partition_by': ['ds']}) }}
select ds, max(n) * {{ var('times') }} as n from {{ ref('staged') }} group by ds"""
OPTIONS = ["--target", "prod", "--profiles-dir", "elsewhere", "--vars", "{times: 10}"]


@pytest.fixture
def built(target):
    """Its default target leads nowhere."""
    project, output = target, target.output
    (project.folder / "profiles.yml").unlink()
    profile = {"target": "none", "outputs": {"prod": output | {"schema": "prod"}}}
    project.write(json.dumps({"p": profile}), "elsewhere/profiles.yml")
    project.write(SOURCES, "models/sources.yml")
    project.models(staged="{{ config(materialized='view') }} select * from {{ source('shop', 'sales') }}", daily=DAILY)
    project.write("select 1 as n", "models/daily/other.sql")
    for statement in LOADING:
        project.query(statement)
    project.strata("run", *OPTIONS, "--exclude", "other")
    project.query("update raw.sales_v2 set n = 7 where n = 2")
    return project


def assert_the_report(project):
    done = project.call("strata", "report", "-o", "report.html", *OPTIONS)
    assert done.code == 0, done.err
    page = (project.folder / "report.html").read_text()
    report = json.loads(re.search(r"<script[^>]*application/json[^>]*>(.*?)</script>", page, re.DOTALL)[1])
    nodes, panel = report["overview"]["nodes"], dict(report["details"])["daily"]
    assert {each["name"]: (each["state"], [nodes[at]["name"] for at in each["reads"]]) for each in nodes} == {
        "shop.sales": ("source", []),
        "staged": ("fresh", ["shop.sales"]),
        "daily": ("stale", ["staged"]),
        "other": ("missing", []),
    }
    assert (panel["sql"], panel["partitions"]["count"], panel["grain"]["columns"]) == (DAILY, 3, ["ds"])
    assert [run["action"] for run in panel["runs"]] == ["built"]


def query(project, sql, *words, code=0):
    done = project.call("strata", "query", sql, "--json", *OPTIONS, *words)
    assert done.code == code, done.out + done.err
    return done


@pytest.mark.parametrize("new_target", ["postgres"], indirect=True)
def test_the_report_and_queries_tell_what_is_stale_and_a_refresh_builds_only_ancestors(built):
    assert_the_report(built)
    stale = query(built, "select max(n), date 'infinity', interval '1 month' from prod_marts.by_day")
    assert stale.json["rows"] == [[20, "infinity", "1 mon"]] and "warning: daily is stale" in stale.err
    fresh = query(built, "select max(d.n), max(s.n) from daily d, shop.sales s", "--refresh", "--require-fresh", ".")
    assert fresh.json["rows"] == [[70, 7]]
    assert "strata dbt build --select +other" in query(built, "select * from other", code=1).err
    assert "read-only" in query(built, "select nextval('raw.counter')", code=1).err


@contextmanager
def serving(project, folder):
    command = [folder / "strata", "serve", "--port", "0", "--json", "--query-seconds", "120", *OPTIONS]
    with subprocess.Popen(command, cwd=project.folder, env=os.environ | QUIET, stdout=subprocess.PIPE) as process:
        try:
            started = json.loads(process.stdout.readline())
            headers = {"Authorization": f"Bearer {started['token']}"}
            with httpx.Client(base_url=started["url"], headers=headers, timeout=300, trust_env=False) as http:
                yield http
        finally:
            process.terminate()


@pytest.mark.parametrize("new_target", ["duckdb"], indirect=True)
def test_the_server_confines_queries_and_leaves_the_file_free(built, programs):
    with serving(built, programs.folder) as http:

        def ask(sql, **options):
            return http.post("/v1/queries", json={"sql": sql, **options}).json()

        stale = ask("select max(n) from daily")
        assert stale["rows"] == [[20]] and stale["warnings"][0].startswith("daily is stale")
        assert ask("select max(n) from daily", refresh=True)["rows"] == [[70]]
        assert ask("select max(n) from raw.sales_v2")["rows"] == [[7]]
        assert ask("select * from raw.salaries")["error"]["code"] == "not_found"
        for function in ("nextval('raw.counter')", "* from read_text('elsewhere/profiles.yml')"):
            assert ask(f"select {function}")["error"]["code"] in ("forbidden", "refused")
        traced = http.get("/v1/lineage", params={"name": "daily", "column": "n"}).json()
        assert any("staged" in node["name"] for node in traced["nodes"])

        assert "read-only" in query(built, "select nextval('raw.counter')", code=1).err
        built.query("delete from raw.sales_v2 where n = 0")
        built.models(later="select 1 as n")
        states = {each["name"]: each["state"] for each in http.get("/v1/dashboard").json()["nodes"]}
        assert (states["daily"], states["later"]) == ("stale", "missing")
        assert http.get("/v1/dashboard/model", params={"name": "daily"}).json()["partitions"]["count"] == 3
