"""Statements through dbt-postgres's own connection. It is psycopg2's, and is made to look like psycopg's here."""

from __future__ import annotations

import json
import re
import threading
from contextlib import suppress
from decimal import Decimal
from functools import cache, partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, cast

from strata_adapters.drivers import LentConnections
from strata_adapters.warehouse import Loan
from strata_postgres.session import translate

if TYPE_CHECKING:
    from psycopg import Connection

_IDLE = 0
_JSON = (114, 3802)
#: These change what a query gives, or the text of which fingerprints are made.
SETTINGS = """
SELECT name, setting FROM pg_settings WHERE lower(name) IN (
  'datestyle', 'intervalstyle', 'extra_float_digits', 'bytea_output', 'lc_monetary', 'lc_numeric', 'lc_time',
  'search_path', 'default_text_search_config', 'timezone_abbreviations', 'array_nulls', 'transform_null_equals',
  'standard_conforming_strings', 'xmlbinary', 'xmloption', 'row_security', 'gin_fuzzy_search_limit'
) UNION ALL SELECT 'role', current_user ORDER BY 1
"""


@cache
def _casters() -> list[Any]:
    """As `loaders` has it for psycopg: what Python cannot hold stays text, and a number in JSON keeps its digits."""
    from psycopg2 import extensions as types

    def or_text(usual: Any, text: str | None, cursor: Any) -> Any:
        with suppress(ValueError):
            return text if text is None or re.search("infinity|BC|^24:", text) else usual(text, cursor)
        return text

    times = (types.PYDATE, types.PYTIME, types.PYDATETIME, types.PYDATETIMETZ)
    return [
        *(types.new_type(usual.values, usual.name, partial(or_text, usual)) for usual in times),
        types.new_type(types.PYINTERVAL.values, "INTERVAL", lambda text, _: text),
        types.new_type(_JSON, "JSON", lambda text, _: text and json.loads(text, parse_float=Decimal)),
    ]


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
            for caster in _casters():
                psycopg2.extensions.register_type(caster, cursor)
            cursor.execute(sql.decode() if isinstance(sql, bytes) else sql)
            return cursor
        except psycopg2.Error as error:
            raise translate(error, is_lost=self.closed) from None
        finally:
            if not self.closed and handle.autocommit and handle.get_transaction_status() == _IDLE:
                handle.autocommit = self._was_automatic

    def rollback(self) -> None:
        self.execute("ROLLBACK")

    def cancel_safe(self) -> None:
        if not self.closed:
            self.handle.cancel()

    def close(self) -> None:
        self.handle.close()


class BorrowedConnections(LentConnections["Connection[Any]"]):
    def __init__(self, loan: Loan) -> None:
        super().__init__(self._wrapped, lambda: cast("Connection[Any]", _Lent(loan.another())))
        self._loan = loan
        self._thread = threading.local()

    def _wrapped(self) -> Connection[Any]:
        handle, lent = self._loan.connection(), getattr(self._thread, "lent", None)
        if lent is None or lent.handle is not handle:
            lent = self._thread.lent = _Lent(handle)
        return cast("Connection[Any]", lent)
