"""Which models' SQL a command of Strata's sends, by DuckDB's own log."""

from __future__ import annotations

import re
from pathlib import Path

from benchmarks.branching.workload import Models
from benchmarks.environments import Environment
from benchmarks.processes import BenchmarkError, Command, run


def models_sent(environment: Environment, command: Command, home: Path, models: Models) -> set[str]:
    log = home.with_name("statements.csv")
    log.unlink(missing_ok=True)
    run([environment.python, "-P", Path(__file__).with_name("logged_strata.py"), log, *command[1:]], home)
    if not log.is_file() or not (sent := _squeezed(log.read_text())):
        raise BenchmarkError(f"DuckDB logged no statement of `strata {command[1]}`")
    return {name for name, sql in models.items() if _mark(sql) in sent}


def _mark(sql: str) -> str:
    """The longest stretch that has no table's name, since Strata writes those its own way."""
    return max(map(_squeezed, re.split(r"\b(?:from|join)\s+\S+", sql)), key=len)


def _squeezed(text: str) -> str:
    return re.sub(r'[\s"]', "", text).lower()
