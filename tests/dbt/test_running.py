"""`strata dbt` on real projects."""

import pytest
from postgres_server import IN_URL, PASSWORD, postgres_server

from strata_adapters import connect

pytestmark = pytest.mark.slow

TABLES = ["orders", "customers", "stg_orders", "daily_revenue", "main_reports.country_totals"]
LATE_ROW = "6,3,2025-01-05 23:00:00,10,paid\n"
SOURCES = """
version: 2
sources:
  - name: shop
    schema: main
    tables:
      - name: raw
        config:
          loaded_at_field: cast(ds as timestamp)
          freshness: {error_after: {count: 2, period: day}, filter: n > 0}
"""


def append(file, text):
    file.write_text(file.read_text() + text)


OFF = ("--vars", "{strata_enabled: false}")


def test_the_example(shop):
    shop.dbt("build", *OFF)
    expected = {table: shop.rows(table) for table in TABLES}
    shop.database.unlink()
    assert set(shop.actions("build").values()) == {"built"}
    assert {table: shop.rows(table) for table in TABLES} == expected
    assert shop.rows("runs") == [("end", "7"), ("start", "0")]

    assert shop.dbt("build").out.count("FRESH") == 5

    append(shop.folder / "seeds/orders.csv", LATE_ROW)
    plan = shop.strata("plan")
    assert (plan.model("orders")["notes"], plan.model("daily_revenue")["action"]) == (
        ["goes to dbt: it is a seed"],
        "pending",
    )
    assert shop.actions("build")["daily_revenue"] == [["2025-01-05"]]
    assert shop.strata("verify").model("daily_revenue")["result"] == "equal"
    assert shop.strata("status", "--check").json["ok"]
    assert {edge["input"]: edge["kind"] for edge in shop.strata("explain daily_revenue").json["edges"]} == {
        "stg_orders": "aligned",
        "customers": "keyed",
    }
    refreshed = {table: shop.rows(table) for table in TABLES}
    shop.dbt("run", "--full-refresh", *OFF)
    assert {table: shop.rows(table) for table in TABLES} == refreshed != expected

    append(shop.folder / "seeds/orders.csv", LATE_ROW)
    for _ in range(2):
        failing = shop.actions("build", code=1)
        assert (failing["unique_stg_orders_id"], failing["daily_revenue"]) == ("failed", "blocked")


def test_the_example_on_postgres(shop):
    with postgres_server() as port, connect(f"postgresql://strata:{IN_URL}@127.0.0.1:{port}/postgres") as db:
        output = f"type: postgres, host: 127.0.0.1, port: {port}, user: strata, dbname: postgres, schema: shop"
        password = "\"{{ env_var('SHOP_PASSWORD') }}\""
        shop.write(f"shop: {{target: pg, outputs: {{pg: {{{output}, password: {password}}}}}}}", "profiles.yml")
        shop.write("select * from {{ ref('country_totals') }}", "models/staging/over_totals.sql")
        shop.models(
            kept="{{ config(materialized='strata_partitions') }}{{ strata.partition_by('ds') }} select null::date as ds"
        )
        shop.environment = {"SHOP_PASSWORD": PASSWORD}
        shop.dbt("build", *OFF)
        assert shop.actions("build")["daily_revenue"] == "built"
        assert db.execute("SELECT count(*) FROM shop.kept") == [(1,)]

        append(shop.folder / "seeds/orders.csv", LATE_ROW)
        assert shop.actions("build")["daily_revenue"] == [["2025-01-05"]]
        assert db.execute("SELECT * FROM shop.over_totals ORDER BY 1") == [("de", 85), ("es", 65)]
        assert shop.actions("build").keys() <= {"kept"}
    stored = b"".join(file.read_bytes() for file in (shop.folder / ".strata").iterdir())
    assert stored and PASSWORD.encode() not in stored


DAY = "select cast(timestamptz '2025-01-01 20:00Z' as date)::text as ds"


def test_on_postgres_a_view_becomes_a_table_and_the_servers_zone_holds(project):
    with (
        postgres_server("timezone=Asia/Tokyo") as port,
        connect(f"postgresql://strata:{IN_URL}@127.0.0.1:{port}/postgres") as db,
    ):
        output = f"type: postgres, host: 127.0.0.1, port: {port}, user: strata, dbname: postgres, schema: public"
        project.write(f"p: {{target: pg, outputs: {{pg: {{{output}, password: '{PASSWORD}'}}}}}}", "profiles.yml")
        db.execute("create table raw as select generate_series(1, 3) as n")
        project.models(m="{{ config(materialized='view') }} select * from public.raw", day=DAY)
        project.actions("run")
        project.models(m="select * from public.raw where n > 1")
        assert project.actions("run") == {"m": "built"}
        found = db.execute("select (select count(*) from raw), (select count(*) from m), ds from day")
        assert found == [(3, 2, "2025-01-02")]


def test_on_duckdb_a_model_in_an_attached_database_stays_there_and_the_machines_zone_holds(project):
    project.sql(f"create table orders as select 'raw' as v; attach '{project.folder}/gold.duckdb'")
    output = "type: duckdb, path: warehouse.duckdb, attach: [{path: gold.duckdb}]"
    project.write(f"p: {{target: dev, outputs: {{dev: {{{output}}}}}}}", "profiles.yml")
    project.models(**dict.fromkeys(["orders", "more"], "{{ config(database='gold') }} select 1 as v"), day=DAY)
    project.environment = {"TZ": "Asia/Tokyo"}
    project.actions("run")
    assert (project.rows("orders"), project.rows("day")) == ([("raw",)], [("2025-01-02",)])
    assert project.sql(f"attach '{project.folder}/gold.duckdb'; from gold.orders") == [(1,)]


@pytest.fixture
def sourced(project):
    project.sql("create table raw as from (values (date '2025-01-01', 1), (date '2025-01-02', 2)) t(ds, n)")
    project.write(SOURCES, "models/sources.yml")
    return project


def test_a_plain_dbt_run_in_between_leaves_no_false_belief(sourced):
    sourced.models(
        ours="{{ strata.partition_by(['ds']) }} select * from {{ source('shop', 'raw') }}",
        theirs="{{ config(pre_hook='select 1') }} select * from {{ source('shop', 'raw') }}",
        seen="{{ config(materialized='view') }} select {{ var('v', 1) }} as v",
    )
    sourced.strata("run")
    sourced.sql("update raw set n = 9")
    sourced.dbt("run", "--vars", "{v: 2}")
    sourced.sql("update raw set n = day(ds)")
    assert sourced.actions("run").keys() == {"ours", "theirs", "seen"}
    assert sourced.rows("ours") == sourced.rows("theirs") == sourced.rows("raw")
    assert sourced.rows("seen") == [("1",)]


def test_what_goes_to_dbt_keeps_its_dbt_meaning(sourced):
    sourced.models(
        base="{{ config(schema='own', alias='Renamed') }} select * from {{ source('shop', 'raw') }}",
        listed="select {{ adapter.get_columns_in_relation(ref('base')) | length }} as columns",
        history="{{ config(materialized='incremental') }} select * from {{ source('shop', 'raw') }}"
        "{% if is_incremental() %} where ds > (select max(ds) from {{ this }}) {% endif %}",
        stamped="select '{{ invocation_id }}' as id",
    )
    notes = {each["name"]: "".join(each["notes"]) for each in sourced.strata("plan").json["models"]}
    assert notes == {
        "base": "",
        "listed": "",
        "history": "goes to dbt: it is materialized as incremental",
        "stamped": "",
    }
    sourced.strata("run")
    assert (sourced.rows("listed"), len(sourced.rows("main_own.Renamed"))) == ([("2",)], 2)
    assert sourced.strata("status", "--now", "2025-01-02").model("history")["state"] == "fresh"
    assert [sourced.actions("run").keys() for _ in range(2)] == [{"stamped", "history"}, {"stamped"}]

    sourced.sql("delete from raw; insert into raw values ('2025-01-03', 3), ('2025-01-09', 0)")
    append(sourced.folder / "models/history.sql", "\n-- edited")
    assert sourced.actions("run", "--select", "history") == {"history": "built"}
    assert len(sourced.rows("history")) == 4
    states = [
        sourced.strata("status", "--now", now).model("history")["state"] for now in ("2025-01-05", "2025-01-05T00:01")
    ]
    assert states == ["fresh", "late"]


def test_yaml_vars_and_the_environment_all_reach_the_compiled_sql(sourced):
    sourced.write(
        "version: 2\nmodels: [{name: m, config: {meta: {strata_partition_by: [ds], strata_freshness: 1h}}}]",
        "models/m.yml",
    )
    sourced.models(
        m="select ds, n + {{ var('v', 0) }} {% if execute %}+ {{ env_var('SHIFT', 0) }}{% endif %} as n"
        " from {{ source('shop', 'raw') }}"
    )
    sourced.strata("run", "--now", "2025-01-02")
    sourced.sql("update raw set n = 5 where n = 2")
    assert sourced.actions("run", "--now", "2025-01-02") == {"m": [["2025-01-02"]]}
    assert sourced.strata("status", "--now", "2025-01-03").model("m")["reasons"][0]["code"] == "expired"
    sourced.environment = {"SHIFT": "10"}
    sourced.strata("run", "--vars", "{v: 100}")
    assert [n for _, n in sourced.rows("m")] == ["111", "115"]
    sourced.environment = {"SHIFT": "20"}
    sourced.strata("run", "--vars", "{v: 100}")
    assert [n for _, n in sourced.rows("m")] == ["121", "125"]


def test_a_secret_in_a_model_is_not_cached(project):
    project.models(m="select md5('{{ env_var('PEPPER_TOKEN') }}') as hashed")
    project.environment = {"PEPPER_TOKEN": "hunter2hunter2"}
    assert project.actions("run") == {"m": "built"}
    assert not any(
        b"hunter2" in file.read_bytes() for file in [project.database, *(project.folder / ".strata").iterdir()]
    )


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("profiles.yml", "other: {}", "profile named 'p'"),
        ("profiles.yml", "p: {target: dev, outputs: {dev: {type: trino}}}", "Could not find adapter type trino"),
        ("profiles.yml", "p:\n  password: 'hunter2\n", "profiles.yml:"),
        ("models/m.sql", "{{ strata.freshness('1 hour') }} select 1", "strata, in m: '1 hour' is no threshold"),
        ("models/m.sql", "{{ strata.partition_by(['a, b']) }} select 1", "strata, in m: 'a, b' is no partition key"),
        ("models/m.sql", "{{ config(meta={'strata_freshnes': '1h'}) }} select 1", "Did you mean 'strata_freshness'"),
    ],
)
def test_bad_input(project, name, text, words):
    project.models(other="select 1 as one")
    project.write(text, name)
    message = project.strata("run", code=2).err
    assert words in message
    assert "hunter2" not in message


def test_a_snapshot_is_taken_only_when_its_input_changed(sourced):
    settings = "{{ config(unique_key='ds', strategy='check', check_cols='all') }}"
    sourced.write(
        f"{{% snapshot s %}}{settings} from {{{{ source('shop', 'raw') }}}}{{% endsnapshot %}}", "snapshots/s.sql"
    )
    assert [sourced.actions("build") for _ in range(2)] == [{"s": "built"}, {}]
    sourced.sql("update raw set n = 3 where n = 2")
    assert sourced.strata("build").model("s")["rows"] == 3
