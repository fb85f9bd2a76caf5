"""The statements that give a user what it lacks: https://docs.aws.amazon.com/redshift/latest/dg/r_GRANT.html"""

from __future__ import annotations

import re
from contextlib import suppress

from strata_adapters.errors import StrataError
from strata_adapters.warehouse import Warehouse
from strata_adapters.warehouse.privileges import Lack, Privilege

_SYSTEM_VIEW = re.compile(r"permission denied for relation ((?:pg|svv|stv|stl|sys)_\w+)")


def grant(warehouse: Warehouse, lack: Lack) -> str | None:
    if lack.privilege is Privilege.SIGN_IN:
        action = re.search(r"not authorized to perform: ([\w:-]+)", lack.error)
        return action and f"-- In IAM, allow the action {action[1]}."
    quote, user, database = warehouse.dialect.quote, "<user>", "<database>"
    with suppress(StrataError):
        user, database = map(quote, warehouse.execute("SELECT current_user, current_database()")[0])
    if "sys:secadmin" in lack.error:
        return f"GRANT ROLE sys:secadmin TO {user};\nALTER USER {user} SYSLOG ACCESS UNRESTRICTED;"
    if view := _SYSTEM_VIEW.search(lack.error):
        return f"GRANT SELECT ON pg_catalog.{view[1]} TO {user};"
    if table := lack.table:
        rights = "SELECT" if lack.privilege is Privilege.READ else "SELECT, INSERT, DELETE"
        schema, name = ".".join(map(quote, table.parts[:-1])), warehouse.dialect.relation(table)
        return f"GRANT USAGE ON SCHEMA {schema} TO {user};\nGRANT {rights} ON {name} TO {user};"
    if lack.privilege is Privilege.CREATE_SCHEMAS:
        return (
            f"GRANT CREATE ON DATABASE {database} TO {user};\n"
            f"-- Or make each missing schema for it: CREATE SCHEMA {quote(lack.schema)} AUTHORIZATION {user};"
        )
    return f"GRANT USAGE, CREATE ON SCHEMA {quote(lack.schema)} TO {user};" if lack.schema else None
