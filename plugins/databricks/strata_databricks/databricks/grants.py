"""The statements that give a principal what it lacks in Unity Catalog.

https://docs.databricks.com/aws/en/data-governance/unity-catalog/manage-privileges/privileges
"""

from __future__ import annotations

from contextlib import suppress

from strata_adapters.errors import StrataError
from strata_adapters.warehouse import Warehouse
from strata_adapters.warehouse.privileges import Lack, Privilege


def grant(warehouse: Warehouse, lack: Lack) -> str | None:
    if lack.privilege is Privilege.SIGN_IN:
        is_denied = "PERMISSION_DENIED" in lack.error or "403" in lack.error
        return "-- In the SQL warehouse's permissions, give the principal CAN USE." if is_denied else None
    quote, table, principal, catalog = warehouse.dialect.quote, lack.table, "`<principal>`", "<catalog>"
    with suppress(StrataError):
        catalog = quote((table and table.catalog) or str(warehouse.database()))
        principal = quote(warehouse.execute("SELECT CURRENT_USER()")[0][0])
    schema = f"{catalog}.{quote((table and table.schema) or lack.schema)}"
    grants = [f"USE CATALOG ON CATALOG {catalog}"]
    if table:
        rights = "SELECT" if lack.privilege is Privilege.READ else "SELECT, MODIFY"
        grants += [f"USE SCHEMA ON SCHEMA {schema}", f"{rights} ON TABLE {schema}.{quote(table.name)}"]
    elif lack.privilege is Privilege.CREATE_SCHEMAS:
        grants = [f"USE CATALOG, CREATE SCHEMA ON CATALOG {catalog}"]
    elif lack.schema:  # CREATE TABLE covers views too
        grants.append(f"USE SCHEMA, CREATE TABLE ON SCHEMA {schema}")
    return "\n".join(f"GRANT {each} TO {principal};" for each in grants)
