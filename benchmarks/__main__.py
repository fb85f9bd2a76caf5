"""The command line of `./dev bench`."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks import environments, parts, shop
from benchmarks.comparison import workloads
from benchmarks.comparison.contenders import ByHand, Strata
from benchmarks.comparison.race import Repeats
from benchmarks.figures import Part
from benchmarks.output import manual, tables
from benchmarks.partitioning import warehouses
from benchmarks.processes import ROOT, BenchmarkError

PARTS = ("shop", "branch", "scd2", "wide", "deep", "partitioning", "s3")
DEFAULT_ROWS = {"shop": 2_000_000, "branch": 2_000_000, "scd2": 5_000_000, "deep": 10_000_000, "partitioning": 500_000}
#: A peer that misses late rows is a finding. A wrong result of one of these is a failure.
_MUST_BE_RIGHT = (ByHand.label, shop.REBUILD, Strata.label, *warehouses.LABELS.values())


def main() -> int:
    asked = _arguments()
    chosen = PARTS if asked.part == "all" else (asked.part,)
    if "partitioning" in chosen:
        warehouses.check_installed(asked.on)
    measured: dict[str, Part] = {}
    for name in chosen:
        measured[name] = part = _measure(name, asked)
        print(f"## {name.capitalize()}\n\n{tables.markdown(part)}\n", flush=True)
        asked.json.write_text(json.dumps(measured, indent=1) + "\n")
        if asked.docs:
            manual.update(ROOT / "docs", name, part)
    ours = [row for part in measured.values() for label, row in part["rows"].items() if label in _MUST_BE_RIGHT]
    return int(not all(figure["right"] for row in ours for figure in row.values()))


def _measure(name: str, asked: argparse.Namespace) -> Part:
    rows = asked.rows or DEFAULT_ROWS.get(name, 0)
    if name == "shop":
        return parts.shop(rows)
    if name == "branch":
        return parts.branch(rows, asked.only, asked.repeats)
    if name == "scd2":
        return parts.scd2(rows, asked.repeats)
    if name == "s3":
        return parts.s3(asked.objects)
    if name == "partitioning":
        return parts.partitioning(asked.on, rows, asked.days, environments.warehouses())
    workload = workloads.wide(asked.models) if name == "wide" else workloads.deep(rows, asked.days)
    return parts.comparison(workload, asked.only, Repeats(asked.repeats, asked.repeat_under))


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description="Times Strata beside bare DuckDB, dbt and SQLMesh, and with and without partition_by.",
        epilog="It exits with 1 if a result of Strata's or of bare DuckDB's is wrong.",
    )
    add = parser.add_argument
    sizes = ", ".join(f"{rows:,} for {name}" for name, rows in DEFAULT_ROWS.items())
    contenders, places = list(parts.CONTENDERS), list(warehouses.LABELS)
    add("part", nargs="?", choices=("all", *PARTS), default="all")
    add("--models", type=_at_least(1), default=200, metavar="N", help="models in wide (default: 200)")
    add("--objects", type=_at_least(1), default=5000, metavar="N", help="objects in s3 (default: 5,000)")
    add("--rows", type=_at_least(1), metavar="N", help=f"orders or events (default: {sizes})")
    add("--days", type=_at_least(5), default=365, metavar="N", help="days that the events span (default: 365)")
    add("--only", nargs="+", choices=contenders, default=contenders, metavar="NAME", help=", ".join(contenders))
    add("--on", nargs="+", choices=places, default=places, metavar="WAREHOUSE", help=", ".join(places))
    add(
        "--repeats", type=_at_least(1), default=5, metavar="N", help="runs in branch and scd2, or if short (default: 5)"
    )
    add("--repeat-under", type=float, default=1, metavar="SECONDS", help="what is short (default: 1)")
    default_json = ROOT / "benchmarks/results.json"
    add("--json", type=Path, default=default_json, metavar="FILE", help="default: benchmarks/results.json")
    add("--docs", action="store_true", help="put the tables and the plot in docs/performance.md")
    asked = parser.parse_args()
    if asked.part not in ("shop", "branch", "scd2") and asked.rows and asked.rows < asked.days:
        parser.error(f"--rows must be at least --days, which is {asked.days}")
    if asked.json.is_dir() or not asked.json.parent.is_dir():
        parser.error(f"--json must name a file in a folder that exists, not {asked.json}")
    if asked.part in ("all", "wide") and not set(asked.only) - parts.ONLY_FOR_LATE_ROWS:
        parser.error(f"{asked.only[0]} takes part only in deep")
    if asked.part in ("all", "branch") and not set(asked.only) & parts.BRANCHING.keys():
        parser.error(f"--only must name one of {', '.join(parts.BRANCHING)} for branch")
    return asked


def _at_least(least: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return number


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BenchmarkError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
