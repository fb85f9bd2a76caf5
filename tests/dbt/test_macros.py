"""The package under plain dbt."""

import json
import re
import subprocess

import pytest

from strata_adapters import get_dialect

pytestmark = pytest.mark.slow

KEYS = [["ds"], ["Region", "ds"], ["the day"], list("abcdef")]
DIALECTS = ["duckdb", "postgres", "redshift", "snowflake", "bigquery", "databricks", "spark"]
# Nothing connects: parsing and `--no-introspect` need no warehouse.
OUTPUTS = {
    "bigquery": "method: oauth-secrets, token: none, project: p, dataset: d",
    "snowflake": "account: a, host: 127.0.0.1, user: u, password: none, database: d, schema: s",
    "redshift": "host: 127.0.0.1, port: 1, user: u, password: none, dbname: d, schema: s",
}
DDL = "{% if execute %}{{ create_table_as(false, this, 'select 1') }}{% endif %}"
LAYOUTS = {
    "plain": "{{ strata.partition_by(['ds', 'region']) }}",
    "monthly": "{{ strata.partition_by(['ts'], data_type='timestamp', granularity='month') }}",
    "ranged": "{{ strata.partition_by('id', range={'start': 0, 'end': 100, 'interval': 10}) }}",
    "textual": "{{ strata.partition_by('region', data_type='string') }}",
    "own": "{{ config(cluster_by=['mine'], sort=['mine']) }}{{ strata.partition_by(['ds']) }}",
}
EXPECTED = {
    "bigquery": {
        "plain": "partition by ds cluster by region",
        "monthly": "partition by timestamp_trunc(ts, month) cluster by ts",
        "ranged": "partition by range_bucket( id, generate_array(0, 100, 10) )",
        "textual": "textual` cluster by region",
        "own": "own` cluster by mine",
    },
    "snowflake": {"plain": "cluster by (ds, region)", "own": "cluster by (mine)"},
    "redshift": {"plain": "diststyle even compound sortkey(ds,region)", "own": 'own" compound sortkey(mine)'},
}


def test_the_macros_and_the_plugins_give_the_same_clauses(project):
    calls = [
        f"strata.{'default' if d == 'duckdb' else d}__partition_clause({keys}) | trim"
        for d in DIALECTS
        for keys in KEYS
    ]
    calls += ["strata.partition_clause(['ds'])", "strata.supports_partitioning()"]
    project.write(
        f"{{% macro show() %}}{{{{ print(tojson([{', '.join(calls)}])) }}}}{{% endmacro %}}", "macros/show.sql"
    )
    expected = [get_dialect(name).partition_clause(keys) for name in DIALECTS for keys in KEYS]
    assert json.loads(project.dbt("run-operation", "show", "--quiet").out) == [*expected, "", False]


@pytest.mark.parametrize("adapter", OUTPUTS)
def test_the_ddl_that_a_cloud_adapter_would_get(project, adapter):
    project.write(f"p: {{target: t, outputs: {{t: {{type: {adapter}, {OUTPUTS[adapter]}}}}}}}", "profiles.yml")
    project.models(**{name: f"{layout}\n{DDL}" for name, layout in LAYOUTS.items()})
    project.models(clause="{{ strata.partition_clause(['ds']) }}|{{ strata.supports_partitioning() }}")
    project.dbt("compile", "--no-introspect", "--no-populate-cache")
    compiled = {file.stem: file.read_text() for file in (project.folder / "target/compiled/p/models").iterdir()}
    assert compiled["clause"] == f"{get_dialect(adapter).partition_clause(['ds'])}|True"
    for name, words in EXPECTED[adapter].items():
        assert words in re.sub(r"\s+", " ", compiled[name].lower())


def test_a_third_partys_package_takes_part_in_dispatch(project):
    project.write("name: strata_acme\nversion: '1.0'\nconfig-version: 2", "dbt_packages/strata_acme/dbt_project.yml")
    project.write(
        "{% macro duckdb__partition_clause(c) %}SHARD BY {{ c[0] }}{% endmacro %}",
        "dbt_packages/strata_acme/macros/m.sql",
    )
    project.write(
        "name: p\nprofile: p\ndispatch: [{macro_namespace: strata, search_order: [p, strata_acme, strata]}]",
        "dbt_project.yml",
    )
    inline = "{{ strata.partition_clause(['ds']) }} {{ strata.supports_partitioning() }}"
    assert "SHARD BY ds True" in project.dbt("compile", "--inline", inline).out


def test_the_materialization_replaces_whole_partitions_null_included(project):
    project.sql("create table raw as from (values (1, 'a'), (2, 'a'), (3, null), (4, 'b')) t(id, k)")
    project.models(m="{{ config(materialized='strata_partitions') }}{{ strata.partition_by(['k']) }} select * from raw")
    project.dbt("run")
    project.sql("delete from raw; insert into raw values (5, 'a'), (6, null)")
    project.dbt("run")
    assert project.rows("m") == [("4", "b"), ("5", "a"), ("6", None)]
    project.dbt("run", "--full-refresh")
    assert project.rows("m") == project.rows("raw")
    assert project.sql("select table_name from duckdb_tables() order by 1") == [("m",), ("raw",)]


def test_the_fresh_test_on_models_and_sources(project):
    project.sql("create table raw as select now()::timestamp - interval 3 hour as ts, null::date as never")
    project.models(
        declared="{{ strata.freshness('daily', '2h', column='ts') }}{{ strata.staleness_ok() }} select * from raw",
        today="select current_date as ds",
    )
    cases = {
        "recent": ("4h", "ts"),
        "old": ("2h", "ts"),
        "empty": ("4h", "never"),
        "cut": ("\"now() - interval '1 hour'\"", "ts"),
    }
    tests = ", ".join(
        f"{{strata.fresh: {{name: {n}, arguments: {{threshold: {t}, column: {c}}}}}}}" for n, (t, c) in cases.items()
    )
    project.write(
        f"version: 2\nsources: [{{name: s, schema: main, tables: [{{name: raw, data_tests: [{tests}]}}]}}]\n"
        "models:\n"
        "- {name: declared, data_tests: [{strata.fresh: {name: by_macro}}]}\n"
        "- {name: today, columns: [{name: ds,"
        " data_tests: [{strata.fresh: {name: dated, arguments: {threshold: 0m}}}]}]}",
        "models/schema.yml",
    )
    assert project.call("dbt", "build").code == 1
    results = json.loads((project.folder / "target/run_results.json").read_text())["results"]
    found = {
        each["unique_id"].split(".")[2]: each["status"] for each in results if each["unique_id"].startswith("test")
    }
    assert found == {
        "recent": "pass",
        "dated": "pass",
        "old": "fail",
        "empty": "fail",
        "cut": "fail",
        "by_macro": "fail",
    }


def test_dbt_deps_installs_the_package_from_a_git_url(project):
    repository = project.folder / "repository"
    (repository / "strata_adapters/dbt").mkdir(parents=True)
    (project.folder / "dbt_packages/strata").rename(repository / "strata_adapters/dbt/package")
    for words in (
        ["init", "-b", "main"],
        ["add", "."],
        ["-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-m", "m"],
    ):
        subprocess.run(["git", *words], cwd=repository, check=True, capture_output=True)
    entry = f"{{git: 'file://{repository}', subdirectory: strata_adapters/dbt/package, revision: main}}"
    project.write(f"packages: [{entry}]", "packages.yml")
    project.dbt("deps")
    assert (project.folder / "dbt_packages/strata/macros/fresh.sql").exists()
