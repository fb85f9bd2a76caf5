"""Statements through dbt-duckdb's own connection, with its settings, extensions and attachments."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

from strata_adapters.redaction import looks_secret
from strata_adapters.warehouse import Loan, Row, Settings
from strata_duckdb.session import Session

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# These bear on speed, on where things are kept or on signing in. Any other setting may change a result.
_IDLE = re.compile(
    r"thread|memory|temp_|director|checkpoint|progress|profil|_log|^log|http|cache|allocator|^s3_|^azure_|user|access_mode"
)


class BorrowedSession(Session):
    def __init__(self, settings: Settings, loan: Loan) -> None:
        super().__init__(settings)
        self._loan = loan

    def _cursor(self) -> DuckDBPyConnection:
        return cast("DuckDBPyConnection", self._loan.connection().cursor())


def settings_that_matter(session: Session) -> Sequence[Row]:
    found = session.execute("SELECT name, value FROM duckdb_settings() WHERE name <> 'TimeZone' ORDER BY name")
    return [(name, value) for name, value in found if not _IDLE.search(name) and not looks_secret(name)]
