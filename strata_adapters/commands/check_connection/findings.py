"""What the checks found, and the versions that a bug report needs."""

from __future__ import annotations

import platform
import re
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib import metadata
from typing import Literal

from strata_adapters.execution.results import Json
from strata_adapters.project.plugins import Plugin


@dataclass(frozen=True)
class Finding:
    """A `warning` is a failure that only some projects would meet."""

    name: str
    result: Literal["passed", "failed", "warning", "skipped"]
    detail: str | None = None
    grant: str | None = None


@dataclass(frozen=True)
class Checked:
    dialect: str
    versions: dict[str, str]
    checks: tuple[Finding, ...]

    @property
    def ok(self) -> bool:
        return all(check.result != "failed" for check in self.checks)

    def to_json(self) -> Json:
        return {"ok": self.ok, **asdict(self)}


def versions(plugin: Plugin | None) -> dict[str, str]:
    """A plugin's drivers are among its requirements."""
    names, found = ["sqlglot"], dict[str, str]()
    if plugin and plugin.distribution:
        required = (re.split(r"[^\w.-]", each)[0] for each in metadata.requires(plugin.distribution) or ())
        names = [plugin.distribution, *required, *names]
    for name in ("strata-adapters", *names):
        with suppress(metadata.PackageNotFoundError):  # an extra's
            found.setdefault(name, metadata.version(name))
    return found | {"python": platform.python_version(), "system": f"{platform.system()} {platform.machine()}"}
