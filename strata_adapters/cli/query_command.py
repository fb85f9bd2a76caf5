"""`strata query`."""

from __future__ import annotations

import io
import sys
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from shutil import copyfileobj
from tempfile import SpooledTemporaryFile, TemporaryFile

from strata_adapters.cli.locating import dbt_project_of, project_or_warehouse, settle_project
from strata_adapters.commands.query.results import QueryResult
from strata_adapters.errors import ProjectError
from strata_adapters.report.printable import printable
from strata_adapters.report.rows import FORMATS, looks_like_formula
from strata_adapters.warehouse import Row

_HELD_IN_MEMORY = 1 << 22
_LINES_PER_WRITE = 500


def run_query_command(arguments: Namespace) -> int:
    settle_project(arguments, "sql")
    if arguments.json and arguments.format not in (None, "json"):
        raise ProjectError(f"--json and --format {arguments.format} contradict each other", hint="Keep one.")
    form = "json" if arguments.json else arguments.format or "table"
    if form == "xlsx" and sys.stdout.isatty():
        raise ProjectError("a workbook cannot be shown in a terminal", hint="Send it to a file: > result.xlsx")
    sql = read_sql(arguments.sql)
    options = {name: getattr(arguments, name) for name in ("require_fresh", "refresh", "now")}
    project = dbt_project_of(arguments, arguments.project) or project_or_warehouse(arguments)
    with project.query(sql, **options) as result:
        for warning in result.warnings:
            print(printable(f"warning: {warning}"), file=sys.stderr, flush=True)
        if form == "xlsx":
            _print_workbook(result)
        else:
            _print_text(replace(result, rows=_warning_of_formulas(result)) if form == "csv" else result, form)
    sys.stdout.flush()
    return 0


def _print_text(result: QueryResult, form: str) -> None:
    pieces = _joined(FORMATS[form](result))
    if form == "json":
        # A query that fails halfway must not leave half a document in front of the error's.
        with SpooledTemporaryFile(_HELD_IN_MEMORY, "w+", encoding="utf-8") as held:
            for piece in pieces:
                held.write(piece)
            held.seek(0)
            copyfileobj(held, sys.stdout)
    elif sys.stdout.isatty():
        sys.stdout.writelines(map(printable, pieces))
    else:
        if form == "csv" and isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
        sys.stdout.writelines(pieces)


def _print_workbook(result: QueryResult) -> None:
    from strata_adapters.report.workbook import write_workbook

    # A query that fails halfway must not leave a workbook that looks whole.
    with TemporaryFile() as held:
        write_workbook(result, held)
        held.seek(0)
        copyfileobj(held, sys.stdout.buffer)


def _warning_of_formulas(result: QueryResult) -> Iterator[Row]:
    """CSV is for programs, which need the text as it is, so it is not escaped."""
    has_warned = _warn_of_formula(result, [column.name for column in result.columns])
    for row in result.rows:
        has_warned = has_warned or _warn_of_formula(result, row)
        yield row


def _warn_of_formula(result: QueryResult, row: Row) -> bool:
    if not any(map(looks_like_formula, row)):
        return False
    name = next(column.name for column, value in zip(result.columns, row, strict=True) if looks_like_formula(value))
    cause = f"column {name} has text that a spreadsheet would run as a formula"
    print(printable(f"warning: {cause}. With --format xlsx, text stays text."), file=sys.stderr, flush=True)
    return True


def read_sql(given: str) -> str:
    """The SQL itself, or for `-` what standard input holds."""
    try:
        if given == "-":
            given = sys.stdin.buffer.read().decode() if hasattr(sys.stdin, "buffer") else sys.stdin.read()
        given.encode()
    except UnicodeError:
        raise ProjectError("the SQL is not UTF-8 text", hint="Save it as UTF-8.") from None
    return given.removeprefix("\ufeff")


def _joined(pieces: Iterator[str]) -> Iterator[str]:
    while joined := "".join(islice(pieces, _LINES_PER_WRITE)):
        yield joined
