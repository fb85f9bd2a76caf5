"""The statements that give a role what it lacks.

https://docs.snowflake.com/en/user-guide/security-access-control-privileges
"""

from __future__ import annotations

from contextlib import suppress
from urllib.parse import parse_qsl, urlsplit

from strata_adapters.errors import StrataError
from strata_adapters.warehouse import Warehouse
from strata_adapters.warehouse.privileges import Lack, Privilege


def grant(warehouse: Warehouse, lack: Lack) -> str | None:
    quote, asked = warehouse.dialect.quote, dict(parse_qsl(urlsplit(warehouse.settings.url).query))
    role = asked.get("role", "<role>")
    if lack.privilege is Privilege.SIGN_IN:
        return f"GRANT ROLE {role} TO USER <user>;" if "not granted to this user" in lack.error else None
    with suppress(StrataError):
        [(current,)] = warehouse.execute("SELECT CURRENT_ROLE() AS role")
        role = quote(current) if current else role
    table = lack.table
    database = quote((table and table.catalog) or str(warehouse.database()))
    schema = f"{database}.{quote((table and table.schema) or lack.schema)}"
    grants = [f"USAGE ON DATABASE {database}"]
    if "No active warehouse" in lack.error:
        grants = [f"USAGE ON WAREHOUSE {asked.get('warehouse', '<warehouse>')}"]
    elif table:
        rights = "SELECT" if lack.privilege is Privilege.READ else "SELECT, INSERT, DELETE"
        grants += [f"USAGE ON SCHEMA {schema}", f"{rights} ON TABLE {schema}.{quote(table.name)}"]
    elif lack.privilege is Privilege.CREATE_SCHEMAS:
        grants = [f"USAGE, CREATE SCHEMA ON DATABASE {database}"]
    elif lack.schema:
        kind = "VIEW" if lack.privilege is Privilege.CREATE_VIEWS else "TABLE"
        grants.append(f"USAGE, CREATE {kind} ON SCHEMA {schema}")
    return "\n".join(f"GRANT {each} TO ROLE {role};" for each in grants)
