"""dbt's real adapters on the cloud plugins' stand-ins, and a plugin that borrows no connection."""

import runpy
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest
import yaml
from dbt.conftest import ROOT

from strata_adapters import connect

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("dbt")]
stand_in, fakesnow_url, emulator_url = (
    runpy.run_path(str(ROOT / f"plugins/{plugin}/tests/conftest.py"))[name]
    for plugin, name in (("redshift", "stand_in"), ("snowflake", "fakesnow_url"), ("bigquery", "emulator_url"))
)
DAILY = """{{ config(meta={'strata_partition_by': ['ds']}) }}
select ds, max(n) as n from {{ source('raw', 'sales') }} group by ds"""
OLDER_PLUGIN = """
from strata_adapters import hookimpl
from strata_adapters.drivers import build_url
from strata_adapters.warehouse import Settings
from strata_postgres.warehouse import PostgresWarehouse

class Older(PostgresWarehouse):
    borrows_connections = False

    @classmethod
    def from_dbt_profile(cls, output):
        place = [output[name] for name in ("user", "password", "host", "port")]
        return Settings(build_url("postgresql", place, [output["dbname"]], {"schema": output["schema"]}))

    def create_schemas(self):
        self.execute(f"CREATE SCHEMA IF NOT EXISTS {self.dialect.state_schema}")

@hookimpl
def strata_warehouses():
    return [Older]
"""


def signed_in(url):
    at = urlsplit(url)
    return {
        "host": at.hostname,
        "port": at.port,
        "dbname": at.path[1:],
        "user": at.username,
        "password": unquote(at.password),
    }


def assert_it_builds_skips_and_refreshes_in_part(project, url, output, state_schema, changed="7"):
    project.write(
        yaml.safe_dump({"p": {"target": "t", "outputs": {"t": output | {"schema": "marts"}}}}), "profiles.yml"
    )
    project.write("sources: [{name: raw, tables: [{name: sales}]}]", "models/sources.yml")
    project.models(daily=DAILY)
    with connect(url) as warehouse:
        number = "float64" if output["type"] == "bigquery" else "double precision"
        days = (f"select date '2025-01-0{day}' as ds, cast(1 as {number}) as n" for day in range(1, 5))
        warehouse.execute("create schema raw")
        warehouse.execute(f"create table raw.sales as {' union all '.join(days)}")
        assert project.actions("run") == {"daily": "built"}
        assert project.actions("run") in ({}, {"daily": "verified"})
        sales = ".".join(warehouse.dialect.quote(warehouse.dialect.fold(part)) for part in ("raw", "sales"))
        warehouse.execute(f"UPDATE {sales} set n = {changed} where ds = date '2025-01-02'")
        assert project.actions("run") == {"daily": [["2025-01-02"]]}
        assert [n for (n,) in warehouse.execute("select n from marts.daily order by ds")] == [1, float(changed), 1, 1]
        assert warehouse.execute(f"select 1 as one from {state_schema}.receipts")


def test_redshift_on_postgresql(project, stand_in):
    """The change is one that the session's text of a float does not show."""
    with connect(stand_in) as warehouse:
        warehouse.execute("ALTER ROLE strata SET extra_float_digits = 0")
    output = {"type": "redshift", "sslmode": "disable", **signed_in(stand_in)}
    assert_it_builds_skips_and_refreshes_in_part(project, stand_in, output, "_strata_marts", "1.0000000000000002")


def test_snowflake_on_fakesnow(project, fakesnow_url):
    port = int(dict(parse_qsl(urlsplit(fakesnow_url).query))["port"])
    output = {"type": "snowflake", "account": "local", "user": "me", "password": "fake-word", "database": "db"}
    output |= {"host": "127.0.0.1", "port": port, "protocol": "http", "platform_detection_timeout_seconds": 0.0}
    assert_it_builds_skips_and_refreshes_in_part(project, fakesnow_url, output, "_strata_marts")


def test_bigquery_on_the_emulator(project, emulator_url):
    output = {"type": "bigquery", "method": "oauth-secrets", "token": "fake-token", "project": "test-project"}
    output |= {"api_endpoint": dict(parse_qsl(urlsplit(emulator_url).query))["endpoint"], "location": "EU"}
    output |= {"job_retries": 0, "job_retry_deadline_seconds": 5}
    assert_it_builds_skips_and_refreshes_in_part(project, emulator_url, output, "strata_state_marts")


def test_a_plugin_that_only_translates_the_profile(project, new_postgres_database):
    home = project.write(OLDER_PLUGIN, "site/older.py").parent
    project.write("Name: older\nVersion: 1\n", "site/older-1.dist-info/METADATA")
    project.write("[strata]\npostgres = older\n", "site/older-1.dist-info/entry_points.txt")
    project.environment, url = {"PYTHONPATH": str(home)}, new_postgres_database()
    assert_it_builds_skips_and_refreshes_in_part(project, url, {"type": "postgres", **signed_in(url)}, "_strata")
