"""What the suite is run against."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from strata_adapters import Warehouse, connect
from strata_adapters.warehouse import Settings


class Subject(ABC):
    """`real` says that `service` is the warehouse itself, not a stand-in.

    `gaps` gives, by behaviour, why it cannot hold there. A gap shows in the results. On a real service it covers only a
    loud refusal, never a wrong result.
    """

    level: int

    def __init__(self, service: str, real: bool, gaps: Mapping[str, str] | None) -> None:
        self.service = service
        self.real = real
        self.gaps = gaps or {}
        #: The names of the plugin's code for which something else has stood in, since the suite last emptied this.
        self.stood_in_for: set[str] = set()

    @abstractmethod
    def connect(self, settings: Settings) -> Warehouse:
        """A new connection, with the zone and the mode of `settings`."""


class Live(Subject):
    """Level 2: the plugin with its own driver, against a URL. The suite makes, and drops, tables of its own there.

    `replaced` names each piece of the plugin's SQL that a stand-in does not run as written, with its pattern.
    """

    level = 2

    def __init__(
        self,
        url: str,
        *,
        service: str,
        real: bool,
        gaps: Mapping[str, str] | None = None,
        replaced: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(service, real, gaps)
        self._replaced = replaced or {}
        self._url = url

    def connect(self, settings: Settings) -> Warehouse:
        warehouse = connect(self._url, timezone=settings.timezone, read_only=settings.read_only)
        for method in ("execute", "describe", "send") if self._replaced else ():
            if hasattr(warehouse, method):
                setattr(warehouse, method, partial(self._watched, getattr(warehouse, method)))
        return warehouse

    def _watched(self, send: Callable[..., Any], sql: str, *arguments: Any, **options: Any) -> Any:
        self.stood_in_for.update(name for name, pattern in self._replaced.items() if re.search(pattern, sql))
        return send(sql, *arguments, **options)
