"""Attaches the file of another dbt target to dbt's connection, read-only."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from strata_adapters.errors import WarehouseError
from strata_duckdb.database import LOCKED
from strata_duckdb.dialect import DIALECT
from strata_duckdb.session import Session


def attach_target(session: Session, own: Any, other: Any) -> str:
    """The name of its database here. That is dbt's name for it, unless the name is taken or the profile chose one."""
    file, name = Path(other.path), str(other.database)
    attached = {str(each): path for each, path in session.execute("SELECT database_name, path FROM duckdb_databases()")}
    if other.path == own.path:
        return name
    if not file.is_file():
        hint = "Build that target first. dbt reads a relative `path` from the working directory."
        raise WarehouseError(f"there is no DuckDB file {str(other.path).partition('?')[0]}", hint=hint)
    for each, path in attached.items():
        if path and Path(path).is_file() and file.samefile(path):
            return each
    while name.lower() in map(str.lower, attached):
        name += "_baseline"
    try:
        session.execute(f"ATTACH {DIALECT.literal(str(file))} AS {DIALECT.quote(name)} (TYPE duckdb, READ_ONLY)")
    except WarehouseError as error:
        if LOCKED.search(error.message):
            raise WarehouseError(f"another process is writing to {file}", hint="Let it finish, or close it.") from None
        raise WarehouseError(error.message, hint="Check the `path` of that target.") from None
    return name
