"""What `strata check-connection` found that a role cannot do. A plugin answers with the grant that would mend it."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto

from strata_adapters.tables import Relation

__all__ = ["Lack", "Privilege"]


class Privilege(Enum):
    #: Opening a connection. None is open, so do not try again: a wrong password may lock the user out.
    SIGN_IN = auto()
    #: Running queries, with the engine's functions and catalogs.
    QUERY = auto()
    CREATE_SCHEMAS = auto()
    #: Creating tables in `schema`, and doing anything to one's own.
    CREATE_TABLES = auto()
    #: Creating views in `schema`.
    CREATE_VIEWS = auto()
    #: Reading `table`.
    READ = auto()
    #: Reading, adding and deleting rows of `table`, which another role has made.
    WRITE = auto()


@dataclass(frozen=True)
class Lack:
    privilege: Privilege
    #: What the warehouse said.
    error: str
    schema: str = ""
    table: Relation | None = None
