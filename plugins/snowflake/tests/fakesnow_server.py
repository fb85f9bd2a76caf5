"""Serves fakesnow on the port given, with what it lacks of Snowflake added. Runs in fakesnow's own environment."""

import gc
import gzip
import json
import sys
from importlib import import_module
from string import Template

import duckdb
import uvicorn
from fakesnow import copy_into, cursor, info_schema, transforms
from sqlglot import exp

connect = duckdb.connect
duckdb.connect = lambda database, config: connect(database, config=config | {"autoinstall_known_extensions": False})

# Its catalog lists no views, and dates every table from 1970.
tables = info_schema.SQL_CREATE_INFORMATION_SCHEMA_TABLES_VIEW.template
tables = tables.replace("'BASE TABLE'", "tables.kind").replace("to_timestamp(0)", "to_timestamp(tables.table_oid)")
info_schema.SQL_CREATE_INFORMATION_SCHEMA_TABLES_VIEW = Template(
    tables.replace(
        "from duckdb_tables tables",
        "from (select database_name, schema_name, table_name, table_oid, estimated_size, 'BASE TABLE' as kind"
        " from duckdb_tables union all select database_name, schema_name, view_name, view_oid, 0, 'VIEW'"
        " from duckdb_views) tables",
    )
)
# It has no name for the type of a sum of integers.
info_schema.SQL_CREATE_GLOBAL_INFORMATION_SCHEMA_COLUMNS_VIEW = (
    info_schema.SQL_CREATE_GLOBAL_INFORMATION_SCHEMA_COLUMNS_VIEW.replace("='BIGINT'", " in ('BIGINT', 'HUGEINT')")
)


def local(node):
    if isinstance(node, exp.Anonymous) and node.name.upper() == "HASH":  # DuckDB's own hash confuses ordinary text
        row = exp.cast(exp.Anonymous(this="to_json", expressions=[exp.func("row", *node.expressions)]), "text")
        return exp.Anonymous(this="hash", expressions=[exp.Anonymous(this="md5_number", expressions=[row])])
    if isinstance(node, exp.ToChar) and node.text("format").endswith("EE"):
        return exp.cast(node.this, "text")
    # It has no commit tokens, no plans and no policies.
    if isinstance(node, exp.Anonymous) and node.name.upper().startswith(("SYSTEM$LAST_CHANGE", "SYSTEM$EXPLAIN")):
        return exp.cast(exp.null(), "text")
    if isinstance(node, exp.Anonymous) and node.name.upper() == "GET_DDL":
        return exp.Literal.string("")
    if isinstance(node, exp.Collate):
        return node.this
    return node


transform = cursor.FakeSnowflakeCursor._transform
cursor.FakeSnowflakeCursor._transform = lambda self, tree, params: transform(self, tree.transform(local), params)
# It takes `$name` for a session variable even inside a string.
cursor.FakeSnowflakeCursor._inline_variables = lambda self, sql: sql
# It adds up integers as floats.
transforms.numeric_agg_implicit_cast = lambda node: node

read_csv = copy_into.ReadCSV.read_expression


def read_csv_as_text(self, url):
    call = read_csv(self, url)
    call.append("expressions", self.make_eq("allow_quoted_nulls", False))
    call.append("expressions", self.make_eq("all_varchar", True))
    return call


copy_into.ReadCSV.read_expression = read_csv_as_text

# It opens its database on import, so it comes after the changes above.
server = import_module("fakesnow.server")


async def log_in(request):
    """It ignores the session's zone."""
    response = await server.login_request(request)
    zone = json.loads(gzip.decompress(await request.body()))["data"]["SESSION_PARAMETERS"].get("TIMEZONE", "UTC")
    server.sessions[json.loads(response.body)["data"]["token"]]._duck_conn.execute(f"SET SESSION TimeZone = '{zone}'")
    return response


server.logger.setLevel("ERROR")
server.app.router.routes.insert(0, server.Route("/session/v1/login-request", log_in, methods=["POST"]))
gc.freeze()
gc.set_threshold(20_000)
uvicorn.run(server.app, host="127.0.0.1", port=int(sys.argv[1]), log_level="error")
