"""Serves bqemulator on the port given, with what it lacks of BigQuery added. Runs in the emulator's environment."""

import asyncio
import gc
import re
import sys

import duckdb
import pyarrow
from bqemulator import server
from bqemulator.api.routes import jobs, tables
from bqemulator.config import Settings
from bqemulator.storage import arrow_bridge
from bqemulator.storage.engine import DuckDBEngine
from fastapi import Request

connect = duckdb.connect
duckdb.connect = lambda *given, **named: connect(*given, **named, config={"autoinstall_known_extensions": False})
DuckDBEngine._load_spatial = lambda self: None

CHANGED = re.compile(r"^(?:INSERT INTO|DELETE FROM|UPDATE) `(\w+)`\.`([^`]+)`", re.MULTILINE)
REPLACED = re.compile(r"CREATE OR REPLACE TABLE `(\w+)`\.`([^`]+)`")
RENAMED = re.compile(r"^ALTER TABLE `(\w+)`\.`([^`]+)` RENAME TO `([^`]+)`")
# DuckDB takes a part of a constant NULL for a float.
PART_OF_NULL = re.compile(r"EXTRACT\((?:YEAR|MONTH|DAY) FROM CAST\(NULL AS \w+\)\)")
handle_query_job, create_app = jobs._handle_query_job, server.create_app
one_at_a_time = asyncio.Lock()
policies = {}


async def query_job(project, job_id, config, *, ctx, **rest):
    """It ignores the job's zone, DML does not change a table's time, and its catalog misses a rename."""
    query = config["query"]
    query["query"] = PART_OF_NULL.sub(r"CAST(\g<0> AS INT64)", query["query"])
    zone = {each["key"]: each["value"] for each in query.get("connectionProperties", ())}.get("time_zone", "UTC")
    query["query"] = query["query"].replace("SELECT @@time_zone", f"SELECT '{zone}' AS zone")
    # It cannot parse the statement by which a script repeats that zone.
    query["query"] = query["query"].removeprefix(f"SET @@time_zone = '{zone}'\n;\n")
    async with one_at_a_time:
        ctx.engine.execute(f"SET TimeZone = '{zone}'")
        job = await handle_query_job(project, job_id, config, ctx=ctx, **rest)
    for dataset, name in CHANGED.findall(query["query"]):
        if table := ctx.catalog.get_table(project, dataset, name):
            ctx.catalog.update_table(table.model_copy(update={"last_modified_time": ctx.clock.now()}))
    for dataset, name, new_name in RENAMED.findall(query["query"]):
        if table := ctx.catalog.get_table(project, dataset, name):
            ctx.catalog.create_table(table.model_copy(update={"table_id": new_name}))
            ctx.catalog.delete_table(project, dataset, name)
    for at in REPLACED.findall(query["query"]):
        policies.pop(at, None)
    return job


def stored_schema(engine, table):
    """Its catalog lists a sum of integers as NUMERIC, though its queries rightly say INT64."""
    fields = engine.fetch_arrow(f"SELECT * FROM {table} LIMIT 0").schema
    return pyarrow.schema(
        field.with_type(pyarrow.int64()) if (field.metadata or {}).get(b"bqemu.duckdb_type") == b"HUGEINT" else field
        for field in fields
    )


def app_with_policies(context):
    """It has no IAM policies on tables."""
    app = create_app(context)

    @app.post("/bigquery/v2/projects/{project}/datasets/{dataset}/tables/{table}:{verb}IamPolicy")
    async def policy(project: str, dataset: str, table: str, verb: str, request: Request):
        if verb == "set":
            policies[dataset, table] = (await request.json())["policy"]
        return policies.get((dataset, table), {"etag": "ACAB"})

    return app


def with_view(table, to_rest=tables._table_to_rest):
    """It does not show a view's query."""
    return to_rest(table) | ({"view": {"query": table.view_query}} if table.view_query else {})


tables._table_to_rest = with_view
jobs._handle_query_job, server.create_app = query_job, app_with_policies
arrow_bridge.introspect_arrow_schema = stored_schema
settings = Settings(rest_port=int(sys.argv[1]), grpc_port=0, enable_format_extensions=False, log_level="error")
gc.freeze()
gc.set_threshold(20_000)
server.EmulatorServer(settings).run_forever()
