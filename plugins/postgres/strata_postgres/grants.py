"""The statements that give a role what it lacks: https://www.postgresql.org/docs/current/ddl-priv.html"""

from __future__ import annotations

import re
from contextlib import suppress
from urllib.parse import unquote, urlsplit

from strata_adapters.errors import StrataError
from strata_adapters.warehouse import Warehouse
from strata_adapters.warehouse.privileges import Lack, Privilege
from strata_postgres.dialect import DIALECT

_DENIED = re.compile(r'permission denied for (?:database "(.+?)"|function (\w+)|(?:table|view) (pg_\w+))')


def grant(warehouse: Warehouse, lack: Lack) -> str | None:
    quote, denied = DIALECT.quote, _DENIED.search(lack.error)
    database, function, catalog = denied.groups() if denied else (None, None, None)
    role = quote(name) if (name := unquote(urlsplit(warehouse.settings.url).username or "")) else "<role>"
    if lack.privilege is Privilege.SIGN_IN:
        return database and f"GRANT CONNECT ON DATABASE {quote(database)} TO {role};"
    with suppress(StrataError):
        role = quote(warehouse.execute("SELECT current_user")[0][0])
        if function:
            found = warehouse.execute(f"SELECT oid::regprocedure::text FROM pg_proc WHERE proname = '{function}'")
            return f"GRANT EXECUTE ON FUNCTION {', '.join(signature for (signature,) in found)} TO {role};"
        if lack.privilege is Privilege.CREATE_SCHEMAS:
            return (
                f"GRANT CREATE ON DATABASE {quote(str(warehouse.database()))} TO {role};\n"
                f"-- Or make each missing schema for it: CREATE SCHEMA {quote(lack.schema)} AUTHORIZATION {role};"
            )
    if catalog:
        return f"GRANT SELECT ON pg_catalog.{catalog} TO {role};"
    if table := lack.table:
        rights = "SELECT" if lack.privilege is Privilege.READ else "SELECT, INSERT, DELETE"
        return (
            f"GRANT USAGE ON SCHEMA {quote(table.schema or 'public')} TO {role};\n"
            f"GRANT {rights} ON {DIALECT.relation(table)} TO {role};"
        )
    return f"GRANT USAGE, CREATE ON SCHEMA {quote(lack.schema)} TO {role};" if lack.schema else None
