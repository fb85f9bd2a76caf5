"""Invokes dbt in this process, for `strata dbt`. Standard output is left to Strata's report."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from strata_adapters.dbt.plugin import Driver, driven_by, install
from strata_adapters.dbt.settings import INSTALL_DBT
from strata_adapters.errors import ProjectError, StrataError
from strata_adapters.redaction import redact

_ASKS_FOR_A_LOG = re.compile(r"--(?:log-level|log-format|debug|quiet)(?:=|$)|-[dq]$")
# The report says these itself.
_RESULTS = re.compile(r"Log(?:Test|Freshness)Result|RunResultWarning(?:Message)?")


def invoke(words: Sequence[str], folder: Path | None, driver: Driver) -> Any:
    """Returns dbt's results. Its warnings go to standard error, and so does its log if the words ask for one."""
    try:
        from dbt.cli.main import dbtRunner
    except ImportError:
        raise ProjectError("`strata dbt` needs dbt, which is not installed", hint=INSTALL_DBT) from None
    is_logged = any(map(_ASKS_FOR_A_LOG.match, words))
    words = [*words, *_places(words, folder), *([] if is_logged else ["--log-level", "none"])]
    raised: list[StrataError] = []

    def drive(*arguments: Any) -> Any:
        try:
            return driver(*arguments)
        except StrataError as error:
            raised.append(error)
            raise

    try:
        with driven_by(drive), redirect_stdout(sys.stderr):
            install()
            done = dbtRunner(callbacks=[] if is_logged else [_print_warning]).invoke(words)
    finally:
        release_files()
    if raised:
        raise raised[0]
    if isinstance(done.exception, KeyboardInterrupt) or (done.exception is None and done.result is None):
        raise KeyboardInterrupt
    if done.exception is not None:
        raise ProjectError(f"dbt failed: {_without_profile_lines(str(done.exception).strip())}")
    return done.result


def _places(words: Sequence[str], folder: Path | None) -> list[str]:
    """A profile that lies in the project's folder is found from anywhere."""
    if folder is None:
        return []
    is_named = any(word.startswith("--profiles-dir") for word in words) or Path("profiles.yml").is_file()
    is_named = is_named or any(f"{prefix}PROFILES_DIR" in os.environ for prefix in ("DBT_", "DBT_ENGINE_"))
    beside = not is_named and (folder / "profiles.yml").is_file()
    return ["--project-dir", str(folder), *["--profiles-dir", str(folder)] * beside]


def _print_warning(event: Any) -> None:
    if event.info.level == "warn" and not _RESULTS.fullmatch(event.info.name):
        print(redact(event.info.msg), file=sys.stderr)


def _without_profile_lines(message: str) -> str:
    """dbt quotes the lines around a mistake, which may hold a password."""
    near = re.search(r"Syntax error near line (\d+)", message)
    return f"profiles.yml:{near[1]}: not valid YAML" if near and "profiles.yml" in message else message


def release_files() -> None:
    """An adapter that keeps its database open between commands has this method to let go of it."""
    if module := sys.modules.get("dbt.adapters.sql"):
        for manager in module.SQLConnectionManager.__subclasses__():
            getattr(manager, "close_all_connections", lambda: None)()
