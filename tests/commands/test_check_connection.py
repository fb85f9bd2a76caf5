"""`strata check-connection` on DuckDB, a lake, and a real PostgreSQL with roles that lack rights."""

import os
import shlex
from importlib.metadata import version

import pytest
from places import Place
from postgres_server import IN_URL, PASSWORD

from strata_adapters import WarehouseError, connect
from strata_adapters.commands.check_connection.checking import Checker
from strata_adapters.commands.check_connection.statements import Statements
from strata_duckdb.warehouse import DuckDBWarehouse

ON_POSTGRES = [pytest.mark.slow, pytest.mark.xdist_group("places on postgres")]
OBJECTS = (
    "select schema_name, null from information_schema.schemata"
    " union all select table_schema, table_name from information_schema.tables"
)


def check(place, *words):
    done = place.strata("check-connection", "--json", *words)
    assert done.code == int(not done.json["ok"]), done.err
    return {each["name"]: each for each in done.json["checks"]}


def having(checks, result):
    return [name for name, each in checks.items() if each["result"] == result]


def objects(place):
    return place.command("catalog", "ls", "main.default").out if place.kind == "lake" else place.select(OBJECTS)


def test_all_passes_with_no_model_and_nothing_is_left(place):
    before, checks = objects(place), check(place)
    assert having(checks, "failed") == having(checks, "warning") == []
    unneeded = {"postgres": [], "duckdb": ["load a file"]}
    assert having(checks, "skipped") == unneeded.get(
        place.kind, ["load a file", "commit and roll back", "create and read a view"]
    )
    assert {"take a lock", "replace a partition", "clean up"} <= set(having(checks, "passed"))
    assert objects(place) == before


def test_ctrl_c_in_the_middle_leaves_nothing(place, monkeypatch):
    def interrupt(self):
        assert self.tables
        raise KeyboardInterrupt

    before = objects(place)
    monkeypatch.setattr(Statements, "replace_rows", interrupt)
    assert place.strata("check-connection").code == 130
    assert objects(place) == before


def test_a_project_stays_fresh_and_a_source_that_is_not_there_is_named(place):
    place.sql("create table raw as select 1 as n")
    place.write("model m { from raw }"), place.run()
    place.write("model m { from raw } model other { from gone }")
    checks = check(place)
    [failed] = having(checks, "failed")
    assert failed.endswith("gone") and any(name.endswith("raw") for name in having(checks, "passed"))
    assert place.run("m")["m"].action == "skipped"


def test_the_text_starts_with_the_versions(box):
    done = box.strata("check-connection", "--warehouse", "duckdb://:memory:")
    assert all(f"{name} {version(name)}" in done.out.splitlines()[0] for name in ("strata-duckdb", "duckdb"))
    assert done.code == 0 and "python 3." in done.out and "\npassed   sign in\n" in done.out


def test_a_lake_whose_catalog_cannot_be_opened_fails_to_sign_in(box):
    box.write("no database", "lake/catalog.sqlite")
    assert having(check(box, "--warehouse", f"iceberg://{box.folder}/lake"), "failed") == ["sign in"]


def test_mistakes_exit_with_2(box):
    assert box.strata("check-connection", "--warehouse", "nosuch://host").code == 2
    box.write("name: shop", "dbt_project.yml")
    done = box.strata("check-connection")
    assert done.code == 2 and "dbt debug" in done.err and not box.database.exists()


@pytest.mark.parametrize("fault", [lambda *_: None, lambda *_: 1 / 0], ids=["silent", "crash"])
def test_a_plugin_that_goes_wrong_fails_that_check_alone(duck, monkeypatch, fault):
    before = objects(duck)
    monkeypatch.setattr(DuckDBWarehouse, "replace_rows", fault)
    checks = check(duck)
    assert "replace a partition" in having(checks, "failed") and "drop a table" in having(checks, "passed")
    assert checks["replace a partition"]["grant"] is None and objects(duck) == before


def test_what_cannot_be_dropped_is_named(duck, monkeypatch):
    execute = DuckDBWarehouse.execute

    def refusing(self, sql):
        if sql.startswith("DROP SCHEMA"):
            raise WarehouseError("not now")
        return execute(self, sql)

    monkeypatch.setattr(DuckDBWarehouse, "execute", refusing)
    cleaning = check(duck)["clean up"]
    left = [schema for schema, _ in objects(duck) if schema.startswith("strata_check")]
    assert cleaning["result"] == "failed" and len(left) == 2 and all(name in cleaning["detail"] for name in left)


def test_a_plugin_without_the_hook_gets_standard_sql(duck, monkeypatch):
    monkeypatch.delattr("strata_duckdb.strata_grant")
    duck.write("model m { from gone }")
    with connect(duck.url) as warehouse:
        checks = Checker(warehouse).check(duck.project._graph_on).checks
    assert [each.grant for each in checks if each.grant] == ['GRANT SELECT ON "main"."gone" TO <user>;']


@pytest.mark.slow
def test_on_a_lake_the_printed_commands_mend_what_a_principal_lacks(tmp_path, monkeypatch):
    lake = Place("lake", tmp_path)
    lake.sql("create schema shop", "create table shop.raw as select 1 as n")
    lake.write("model m { sql { select n from shop.raw } }")
    token = lake.command("catalog", "add-principal", "ann", "--json").json["token"]

    def check_as_ann():
        with monkeypatch.context() as patch:
            patch.setenv("STRATA_TOKEN", token)
            return check(lake)

    checks = check_as_ann()
    assert len(having(checks, "failed")) == 2
    for name in having(checks, "failed"):
        assert lake.command(*shlex.split(checks[name]["grant"].splitlines()[-1])[1:]).code == 0
    assert having(check_as_ann(), "failed") == []


@pytest.fixture
def role(postgres):
    """It may sign in, and no more. Its name needs quotes."""
    name = f"Etl-{os.urandom(4).hex()}"
    postgres.sql("DROP SCHEMA _strata", f"CREATE ROLE \"{name}\" LOGIN PASSWORD '{PASSWORD}'")
    postgres.as_role = ("--warehouse", postgres.url.replace("//strata:", f"//{name}:") + "?schema=marts")
    return f'"{name}"'


OWN = "CREATE SCHEMA marts AUTHORIZATION {role}; CREATE SCHEMA _strata AUTHORIZATION {role}; "
LACKS = {
    "sign in": OWN + "REVOKE CONNECT ON DATABASE {database} FROM PUBLIC",
    "create a schema": "CREATE SCHEMA marts AUTHORIZATION {role}",
    "write in marts": "CREATE SCHEMA marts; CREATE SCHEMA _strata AUTHORIZATION {role}",
    "write in _strata": "CREATE SCHEMA _strata; GRANT CREATE ON DATABASE {database} TO {role}",
    "write to _strata.receipts": OWN
    + "CREATE TABLE _strata.receipts (subject text, section text, revision bigint, chunk bigint, body text)",
    "read shop.raw": OWN + "REVOKE ALL ON shop.raw FROM PUBLIC; REVOKE ALL ON SCHEMA shop FROM PUBLIC",
    "take a lock": OWN + "REVOKE ALL ON FUNCTION pg_try_advisory_xact_lock(bigint) FROM PUBLIC",
    "read the catalog": OWN + "REVOKE ALL ON pg_seclabel FROM PUBLIC",
}


@pytest.mark.parametrize("lacking", [pytest.param(name, marks=ON_POSTGRES) for name in LACKS])
def test_on_postgresql_the_printed_grant_mends_the_failure_and_a_run_then_works(postgres, role, lacking):
    postgres.sql("CREATE SCHEMA shop; CREATE TABLE shop.raw AS SELECT 1 AS n")
    postgres.sql("GRANT USAGE ON SCHEMA shop TO PUBLIC; GRANT SELECT ON shop.raw TO PUBLIC")
    postgres.sql(LACKS[lacking].format(role=role, database=postgres.catalog))
    postgres.write("model m { partition_by [n]  sql { select n from shop.raw } }")
    before, checks = objects(postgres), check(postgres, *postgres.as_role)
    assert having(checks, "failed")[0] == lacking and objects(postgres) == before
    assert lacking == "sign in" or "replace a partition" in having(checks, "passed")
    postgres.sql(checks[lacking]["grant"])
    assert having(check(postgres, *postgres.as_role), "failed") == []
    assert postgres.strata("run", *postgres.as_role).code == 0


@pytest.mark.slow
@pytest.mark.xdist_group("places on postgres")
def test_a_role_with_its_own_schemas_need_not_create_any_and_a_wrong_password_is_not_shown(postgres, role):
    postgres.sql(OWN.format(role=role))
    checks = check(postgres, *postgres.as_role)
    assert having(checks, "skipped") == ["create a schema"] and len(having(checks, "passed")) == len(checks) - 1
    done = postgres.strata("check-connection", "--warehouse", postgres.url.replace(IN_URL, "hunter22"))
    assert done.code == 1 and "authentication failed" in done.out and "psycopg 3" in done.out
    assert "hunter22" not in done.out + done.err and "GRANT" not in done.out
