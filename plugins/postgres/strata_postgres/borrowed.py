"""Statements through dbt-postgres's own connection. It is psycopg2's, and is made to look like psycopg's here."""

from __future__ import annotations

import threading
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, cast

from strata_adapters.drivers import Connections
from strata_adapters.warehouse import Loan
from strata_postgres.session import translate

if TYPE_CHECKING:
    from psycopg import Connection

_IDLE = 0
#: These change what a query gives, or the text of which fingerprints are made.
SETTINGS = """
SELECT name, setting FROM pg_settings WHERE lower(name) IN (
  'datestyle', 'intervalstyle', 'extra_float_digits', 'bytea_output', 'lc_monetary', 'lc_numeric', 'lc_time',
  'search_path', 'default_text_search_config', 'timezone_abbreviations', 'array_nulls', 'transform_null_equals',
  'standard_conforming_strings', 'xmlbinary', 'xmloption', 'row_security', 'gin_fuzzy_search_limit'
) UNION ALL SELECT 'role', current_user ORDER BY 1
"""


class _Lent:
    """psycopg2 begins transactions unasked. That is switched off while Strata has one open, and then back on."""

    def __init__(self, handle: Any) -> None:
        self.handle = handle
        self._was_automatic = bool(handle.autocommit)

    @property
    def closed(self) -> bool:
        return bool(self.handle.closed)

    @property
    def info(self) -> SimpleNamespace:
        is_open = self.handle.autocommit and self.handle.get_transaction_status() != _IDLE
        status = SimpleNamespace(name="INTRANS" if is_open else "IDLE")
        return SimpleNamespace(transaction_status=status, server_version=self.handle.server_version)

    def execute(self, sql: str | bytes) -> Any:
        import psycopg2

        handle = self.handle
        try:
            if not handle.autocommit:
                handle.commit()  # dbt sets the role in its first transaction, and a rollback would undo that
                handle.autocommit = True
            cursor = handle.cursor()
            cursor.execute(sql.decode() if isinstance(sql, bytes) else sql)
            return cursor
        except psycopg2.Error as error:
            raise translate(error, is_lost=self.closed) from None
        finally:
            if not self.closed and handle.autocommit and handle.get_transaction_status() == _IDLE:
                handle.autocommit = self._was_automatic

    def rollback(self) -> None:
        self.execute("ROLLBACK")

    def close(self) -> None:
        self.handle.close()


class BorrowedConnections(Connections["Connection[Any]"]):
    """dbt opens and closes them, and cancels their statements."""

    def __init__(self, loan: Loan) -> None:
        super().__init__(lambda: cast("Connection[Any]", _Lent(loan.another())))
        self._loan = loan
        self._thread = threading.local()

    def current(self) -> Connection[Any]:
        handle, lent = self._loan.connection(), getattr(self._thread, "lent", None)
        if lent is None or lent.handle is not handle:
            lent = self._thread.lent = _Lent(handle)
        return cast("Connection[Any]", lent)
