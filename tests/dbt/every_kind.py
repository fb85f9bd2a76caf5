"""A dbt project with every kind of node. `variant` is a number in a node's text, which an edit changes."""

import json

ORDERS, PEOPLE = "{{ source('raw', 'orders') }}", "{{ source('raw', 'people') }}"
SOURCES = """
create schema raw;
create table raw.people as select i::int as id, 'p' || i as name, (i % 3)::int as region,
  timestamp '2025-01-01' as changed_at from generate_series(0, 11) t(i);
create table raw.orders as select i::int as id, (i % 12)::int as person, date '2025-01-01' + (i % 20)::int as ds,
  (1 + i % 7)::int as cents from generate_series(0, 59) t(i);
create table raw.inbox as select 0 as n where false;
create table raw.letters as select 0 as n;
"""


def configured(sql, **config):
    return "{{ config(" + ", ".join(f"{key}={json.dumps(value)}" for key, value in config.items()) + ") }} " + sql


def models(kind):
    """`$` stands for the variant."""
    digits = "12, 4" if kind == "postgres" else "9, 2"
    shared = {
        "stg_orders": configured(f"select id, person, ds, cents + $ as cents from {ORDERS}", materialized="view"),
        "latest": configured(f"select person, max(id) + $ as id from {ORDERS} group by 1", materialized="view"),
        "paid": configured("select * from {{ ref('stg_orders') }} where cents > $", materialized="ephemeral"),
        "spend": configured(
            "select p.id, p.name, r.label, cast(sum(o.cents) + $ as int) as cents, max(l.id) as latest"
            f" from {PEOPLE} p left join {{{{ ref('paid') }}}} o on o.person = p.id"
            " left join {{ ref('latest') }} l on l.person = p.id"
            " left join {{ ref('regions') }} r on r.id = p.region group by 1, 2, 3",
            persist_docs={"relation": True, "columns": True},
            post_hook=["analyze {{ this }}", "create index on {{ this }} (id)"] if kind == "postgres" else "analyze",
            **({"grants": {"select": ["pg_monitor"]}} if kind == "postgres" else {}),
        ),
        "daily": configured(
            "select ds, cast(sum(cents) + $ as int) as cents, count(*) as n from {{ ref('stg_orders') }} group by 1",
            meta={"strata_partition_by": ["ds"]},
            **({"indexes": [{"columns": ["ds"], "unique": True}]} if kind == "postgres" else {}),
        ),
        # It fails while an order has no cents, and its columns are in another order than its contract's.
        "promised": f"select cast((cents + $) / 3.0 as numeric({digits})) as cents, id::bigint as id from {ORDERS}",
        "doubled": configured(
            "select id, cents + $ as cents from {{ ref('spend') }}", post_hook="update {{ this }} set cents = cents * 2"
        ),
        "mail": configured(
            "select n + $ as n from {{ source('raw', 'letters') }}",
            pre_hook=["insert into raw.letters select * from raw.inbox", "delete from raw.inbox"],
        ),
        "listed": "{% set columns = adapter.get_columns_in_relation(ref('spend')) %}"
        "select id, {{ columns | length }} + $ + {{ var('shift', 0) }} as width from {{ ref('spend') }}",
        "steps": configured(
            f"select id, cents + $ as cents from {ORDERS} where id <="
            " {% if is_incremental() %} (select max(id) + 20 from {{ this }}) {% else %} 10 {% endif %}",
            materialized="incremental",
            unique_key="id",
        ),
        "stepped": "select id % 5 as part, cast(sum(cents) + $ as int) as cents from {{ ref('steps') }} group by 1",
        "custom": configured("select count(*) + $ as n from {{ ref('daily') }}", materialized="plainly"),
        "leaf": configured("select cents + $ as cents from {{ ref('promised') }}", materialized="view"),
    }
    if kind == "postgres":
        return shared | {"kept": configured(f"select id + $ as id from {PEOPLE}", materialized="materialized_view")}
    return shared | {
        "file": configured(f"select id + $ as id from {PEOPLE}", materialized="external", location="f.parquet")
    }


PYTHON = """
def model(dbt, session):
    return dbt.ref("daily").filter("cents > 9")
"""
FILES = {
    "dbt_project.yml": """
name: p
profile: p
models: {p: {+materialized: table}}
on-run-start: ["create table if not exists raw.runs (event text)", "insert into raw.runs values ('start')"]
on-run-end: ["insert into raw.runs values ('{{ results | map(attribute=\\"status\\") | sort | join(\\" \\") }}')"]
""",
    "seeds/regions.csv": "id,label\n0,north\n1,south\n",
    "snapshots/past.sql": "{% snapshot past %}"
    + configured(f"select * from {PEOPLE}", unique_key="id", strategy="timestamp", updated_at="changed_at")
    + "{% endsnapshot %}",
    "tests/few_are_dear.sql": configured("select * from {{ ref('stg_orders') }} where cents > 50", severity="warn"),
    "macros/plainly.sql": """{% materialization plainly, default %}
{% call statement('main') %} drop table if exists {{ this }}; create table {{ this }} as {{ sql }} {% endcall %}
{% do adapter.commit() %}{{ return({'relations': [this.incorporate(type='table')]}) }}{% endmaterialization %}""",
    "models/all.yml": """
sources: [{name: raw, tables: [{name: orders}, {name: people}, {name: letters}]}]
exposures: [{name: board, type: dashboard, owner: {name: Sales}, depends_on: ["ref('daily')"]}]
models:
  - name: spend
    description: What each person spent
    columns: [{name: id, description: The person, data_tests: [unique]}, {name: name, data_tests: [not_null]}]
  - name: promised
    config: {contract: {enforced: true}}
    columns: [{name: id, data_type: bigint}, {name: cents, data_type: "numeric(9, 2)", constraints: [{type: not_null}]}]
unit_tests:
  - name: counts_orders
    model: daily
    given: [{input: "ref('stg_orders')", rows: [{ds: 2025-01-01, cents: 1}, {ds: 2025-01-01, cents: 2}]}]
    expect: {rows: [{n: 2}]}
""",
}
