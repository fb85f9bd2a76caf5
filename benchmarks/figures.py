"""What a part of the benchmark found, in the form in which it is stored as JSON."""

from __future__ import annotations

import os
import platform
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import NotRequired, TypedDict


class Figure(TypedDict):
    #: The median of `runs`.
    seconds: float
    runs: list[float]
    #: Whether every run gave the rows of a build from scratch.
    right: bool
    peak_mb: NotRequired[float]
    disk_mb: NotRequired[float]
    #: How many models got a table of their own.
    built: NotRequired[int]
    #: How many requests for an object reached the store.
    fetched: NotRequired[int]


#: By contender or warehouse, then by scenario.
Rows = dict[str, dict[str, Figure]]


class Part(TypedDict):
    workload: str
    setting: str
    rows: Rows


def figure_of(runs: Sequence[tuple[float, bool]]) -> Figure:
    """Each run is its seconds, and whether its result was right."""
    seconds = [round(took, 5) for took, _ in runs]
    return Figure(seconds=median(seconds), runs=seconds, right=all(right for _, right in runs))


def describe_setting(versions: Mapping[str, str]) -> str:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    listed = ", ".join(f"{name} {version}" for name, version in versions.items())
    machine = f"{os.cpu_count()} cores of {_processor()}, {memory:.0f} GB, {platform.system()}"
    return f"{machine}; Python {platform.python_version()}, {listed}"


def _processor() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.machine()
