"""Keeps what dbt compiled, keyed on all that could alter it, so that a run with nothing new does not import dbt."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from strata_adapters.dbt import manifest
from strata_adapters.dbt.bridge import Dbt
from strata_adapters.dbt.manifest import Compiled, compile_project
from strata_adapters.dbt.settings import DbtSettings
from strata_adapters.project.cache import Cache, file_stamp
from strata_adapters.receipts import digest
from strata_adapters.redaction import looks_secret, remember_secret

_READ_BY_DBT = (".sql", ".py", ".yml", ".yaml", ".csv", ".md", ".jinja", ".jinja2", ".j2", ".dbtignore")
_NOT_COMPILED = ("profiles.yml", "packages.yml", "dependencies.yml", "package-lock.yml")
_ENV_VAR = re.compile(r"""env_var\s*\(\s*(?:\\?["']+(\w+)\\?["']+\s*[,)])?""")
_ANY = "*"


class CompileCache:
    def __init__(self, settings: DbtSettings, dbt: Dbt, cache: Cache) -> None:
        self._settings = settings
        self._dbt = dbt
        self._cache = cache

    def compiled(self) -> Compiled:
        def compute() -> Compiled:
            return compile_project(self._dbt, digest(self._surroundings))

        return self._cache.get(["dbt", self._key], Compiled, compute, secret=self.holds_secret)

    def selected(self, select: Sequence[str], exclude: Sequence[str]) -> list[str]:
        # These methods compare with another run's artifacts, which are not in the key.
        unkeyed = any(re.search(r"(state|result|source_status):", word) for word in (*select, *exclude))
        question = ["dbt ls", self._key, select, exclude]
        secret = unkeyed or self.holds_secret
        return self._cache.get(question, list[str], lambda: self._dbt.select(select, exclude), secret=secret)

    @cached_property
    def holds_secret(self) -> bool:
        """Whether compiled SQL may hold a secret. Then nothing of it is kept, not even a digest of the secret."""
        secrets = [name for name in self._environment if looks_secret(name)]
        for name in secrets:
            remember_secret(os.environ.get(name, ""))
        return bool(secrets) or any(map(looks_secret, self._settings.variables))

    @cached_property
    def _files(self) -> list[tuple[str, tuple[int, int]]]:
        return [(path, file_stamp(Path(path))) for path in _project_files(str(self._settings.folder), set(), top=True)]

    @cached_property
    def _environment(self) -> list[str]:
        """The variables that any file reads. dbt's own list misses those read only while a model runs."""

        def scan() -> list[str]:
            templates = [path for path, _ in self._files if not path.endswith((".csv", *_NOT_COMPILED))]
            texts = (Path(path).read_text(errors="ignore") for path in templates)
            return sorted({match[1] or _ANY for text in texts for match in _ENV_VAR.finditer(text)})

        names = self._cache.get(["dbt environment", self._files], list[str], scan)
        return sorted(os.environ) if _ANY in names else list(names)

    @cached_property
    def _surroundings(self) -> list[object]:
        settings = self._settings
        names = sorted({*self._environment, *(name for name in os.environ if name.startswith("DBT_"))})
        environment = [[name, os.environ.get(name)] for name in names if not looks_secret(name)]
        variables = [[name, repr(value)] for name, value in settings.variables.items() if not looks_secret(name)]
        project = (settings.folder / "dbt_project.yml").read_text(errors="ignore")
        return [environment, variables, settings.target, settings.public_output, project]

    @cached_property
    def _key(self) -> str:
        versions = sorted(found.name for place in sys.path for found in Path(place).glob("dbt[_-]*-info"))
        return digest([self._files, self._surroundings, versions, str(Path.cwd()), file_stamp(Path(manifest.__file__))])


def _project_files(folder: str, seen: set[str], *, top: bool = False) -> Iterator[str]:
    """Local packages are links, so links are followed."""
    real = os.path.realpath(folder)
    if real in seen or Path(folder, "pyvenv.cfg").exists():
        return
    seen.add(real)
    is_project = top or Path(folder, "dbt_project.yml").exists()
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.is_dir():
            made = is_project and entry.name in ("target", "logs", "node_modules")
            yield from () if made or entry.name.startswith(".") else _project_files(entry.path, seen)
        elif entry.name.lower().endswith(_READ_BY_DBT) and entry.name != ".user.yml" and entry.is_file():
            yield entry.path
