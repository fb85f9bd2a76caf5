"""Which of the three a node gets inside dbt: it is skipped, refreshed in part, or built by dbt."""

import json

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("dbt")]
RAW = "{{ source('raw', 't') }}"
ON = ("--vars", "{strata_enabled: true}")


def start(target):
    target.query(
        "create schema raw; create table raw.log (what text); create table raw.other as select 1 as n;"
        "create table raw.t as select i::int as id, (i % 5)::int as v from generate_series(0, 29) t(i)"
    )
    target.write("sources: [{name: raw, tables: [{name: t}]}]", "models/sources.yml")
    target.write('partial = "always"', "strata.toml")


def hooked(**config):
    settings = ", ".join(f"{key}={json.dumps(value)}" for key, value in config.items())
    return f"{{{{ config({settings}) }}}} select id, v from {RAW}"


def picks(target, command="run", *words, code=0):
    found = target.strata(command, *words, code=code).json
    return {e["name"]: "by key" if e["keys"] else e["action"] for e in (*found["models"], *found["tests"])}


def test_hooks_are_seen_through_where_they_leave_the_rows_alone(target):
    start(target)
    target.write(
        "{% macro purge() %}{% if execute %}{% do run_query('delete from raw.other') %}{% endif %}{% endmacro %}",
        "macros/m.sql",
    )
    target.models(
        logged=hooked(
            pre_hook="insert into raw.log values ('before')", post_hook="insert into raw.log values ('after')"
        ),
        stamped=hooked(post_hook="insert into raw.log values ('{{ invocation_id }}')"),
        indexed=hooked(post_hook="create unique index by_id_{{ var('n', 0) }} on {{ this }} (id)"),
        edited=hooked(post_hook="update {{ this }} set v = v + 1"),
        joined=hooked(post_hook="update {{ this }} set v = (select count(*) from raw.other)"),
        unseen=hooked(post_hook="{{ purge() }}"),
        below="select v, max(id) as id from {{ ref('edited') }} group by v",
    )
    target.strata("run")
    always = {"joined": "built", "unseen": "built"}
    assert {name: pick for name, pick in picks(target).items() if pick != "skipped"} == always
    target.query("update raw.t set v = 9 where id = 3")
    by_key = dict.fromkeys(["logged", "stamped", "indexed", "below"], "by key")
    assert picks(target) == by_key | always | {"edited": "built"}
    assert target.query("select v from marts.edited where id in (3, 4) order by id") == [(10,), (5,)]
    logged = [what if len(what) < 9 else "id" for (what,) in target.query("select what from raw.log")]
    assert sorted(logged) == ["after"] * 2 + ["before"] * 2 + ["id"] * 3


def test_a_hook_that_fails_leaves_the_node_to_be_tried_again(target):
    start(target)
    check = "insert into raw.log select cast(cast(case when max(v) > 8 then 'x' end as int) as text) from {{ this }}"
    target.models(inside=hooked(post_hook=check), outside=hooked(post_hook={"sql": check, "transaction": False}))
    target.dbt("run", *ON)
    target.query("update raw.t set v = 9 where id = 3")
    assert [target.call("dbt", *words).code for words in (["run", *ON], ["retry"])] == [1, 1]
    results = json.loads((target.folder / "target/run_results.json").read_text())["results"]
    assert [each["status"] for each in results] == ["error", "error"]
    assert target.query("select i.v, o.v from marts.inside i join marts.outside o using (id) where id = 3") == [(3, 9)]


def test_plain_views_are_seen_through_and_tests_are_skipped_while_they_stand(target):
    start(target)
    view = "{{ config(materialized='view') }} "
    target.models(
        stg=f"{view} with s as (select * from {RAW}), renamed as (select id as key, v from s) select * from renamed",
        big=view + "select * from {{ ref('stg') }} where v > 1",
        m="select v, max(key) as key from {{ ref('big') }} group by v",
    )
    target.write(
        "models: [{name: m, columns: [{name: v, data_tests: [unique]}, {name: key, data_tests: [not_null]}]}]",
        "models/m.yml",
    )
    target.strata("build")
    target.query("delete from raw.t where id = 29")
    found = target.strata("build").json
    [m] = (each for each in found["models"] if each["name"] == "m")
    assert (m["keys"]["columns"], m["reasons"][-1]["detail"]) == (["v"], "raw.t: rows changed")
    assert {each["name"]: each["action"] for each in found["tests"]} == {
        "unique_m_v": "verified",
        "not_null_m_key": "built",
    }
    target.models(big=view + "select * from {{ ref('stg') }} where v > 2")
    target.strata("run")
    assert sorted(target.query("select * from marts.m")) == [(3, 28), (4, 24)]
    assert [set(picks(target, "test").values()) for _ in range(2)] == [{"built"}, {"skipped"}]


def test_other_settings_of_the_connection_mean_another_result(target):
    start(target)
    target.query(
        "create schema one; create table one.t as select 1 as v; create schema two; create table two.t as select 2 as v"
    )
    is_duckdb = target.kind == "duckdb"
    target.models(m=f"select max(v) / 3 as v from {RAW}" if is_duckdb else "select v from t")
    found = []
    for name in ("one", "two"):
        target.profile(**{"settings": {"integer_division": name == "one"}} if is_duckdb else {"search_path": name})
        target.strata("run")
        found += target.query("select v from marts.m")
    assert found == [(1,), (4 / 3 if is_duckdb else 2,)]


def test_a_macro_of_the_projects_that_builds_the_table_is_left_to_build_it(project):
    start(project)
    macro = "{% macro duckdb__create_table_as(temporary, relation, sql, language) %}{% do kwargs.clear() %}"
    project.write(
        macro + "create table {{ relation }} as select * from ({{ sql }}) limit 2{% endmacro %}", "macros/m.sql"
    )
    project.models(m=f"select * from {RAW} order by v desc, id")
    project.strata("run")
    project.query("update raw.t set v = 9 where id = 3")
    assert project.strata("run").model("m")["notes"] == [
        "goes to dbt: the project overrides the macro duckdb__create_table_as"
    ]
    assert project.rows("m") == [("3", "9"), ("4", "4")]


def test_strict_and_the_stop_before_mass_removal_fail_the_node(project):
    start(project)
    keyed = "{{ strata.partition_by(['id'], 'int64') }} "
    project.models(
        rows=f"{keyed} select * from {RAW}", ranks=f"{keyed} select id, rank() over (order by v) as v from {RAW}"
    )
    project.strata("run")
    project.query("delete from raw.t where id > 3")
    errors = {each["name"]: each["error"] for each in project.strata("run", "--strict", code=1).json["models"]}
    assert ("would remove 26" in errors["rows"], "--strict forbids" in errors["ranks"]) == (True, True)
    assert "would remove 26" in project.strata("run", "-s", "ranks", code=1).model("ranks")["error"]
    project.strata("run", "--allow-removal")
    assert len(project.rows("rows")) == len(project.rows("ranks")) == 4


def test_a_dbt_that_strata_does_not_know_runs_as_if_it_were_not_there(project):
    project.models(a="select 1 as n", b="select 2 as n")
    project.write(
        "from dbt.task.test import TestRunner\ndel TestRunner.build_unit_test_manifest_from_test", "later/dbt_later.py"
    )
    project.environment = {"PYTHONPATH": str(project.folder / "later")}
    said = project.dbt("run", "--warn-error", *ON).out
    assert said.count("so dbt runs without Strata") == 1
    assert project.sql("select n from b union all select 1 from duckdb_tables() where schema_name <> 'main'") == [(2,)]
