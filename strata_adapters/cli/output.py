"""Gives a command's result: as lines, as one JSON document, or in a file. Native and dbt commands share it."""

from __future__ import annotations

import json
import os
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeVar

from strata_adapters.errors import ProjectError
from strata_adapters.execution.results import ModelResult, ModelStatus, Report
from strata_adapters.execution.runner import Listener
from strata_adapters.redaction import redact_document
from strata_adapters.report import text
from strata_adapters.report.console import open_console

if TYPE_CHECKING:
    from strata_adapters.commands.explain import Explanation

ReportT = TypeVar("ReportT", bound=Report[Any])


def print_report(arguments: Namespace, document: dict[str, Any], lines: Iterable[text.Line]) -> None:
    if arguments.json:
        print(json.dumps(redact_document(document)), flush=True)
    else:
        open_console(sys.stdout).show(lines)


def print_outcome(arguments: Namespace, report: ReportT, lines: Callable[[ReportT], Iterable[text.Line]]) -> int:
    """This and the functions below return the exit code."""
    print_report(arguments, report.to_json(), lines(report))
    return int(not report.ok)


def print_status(arguments: Namespace, report: Report[ModelStatus]) -> int:
    print_report(arguments, report.to_json(), text.status_lines(report))
    return int((arguments.check and not report.ok) or any(model.error for model in report.models))


def print_explanation(arguments: Namespace, explained: Explanation) -> int:
    print_report(arguments, explained.to_json(), text.explain_lines(explained))
    return 0


def print_run(arguments: Namespace, report: Report[ModelResult], results: Iterable[ModelResult], start: float) -> int:
    summary = [*text.tally(each.action for each in results), (f" in {time.perf_counter() - start:.1f} s", "")]
    print_report(arguments, report.to_json() if arguments.json else {}, [summary])
    return int(not report.ok)


def print_files(arguments: Namespace, folder: Path, files: Sequence[Path], verb: str, next_step: str) -> int:
    lines = [*(f"{verb} {file}" for file in files), f"Next: {next_step}"]
    document = {"ok": True, "path": str(folder), "files": list(map(str, files))}
    print_report(arguments, document, ([(line, "")] for line in lines))
    return 0


def progress(arguments: Namespace, name_width: int) -> AbstractContextManager[Listener]:
    return nullcontext(lambda name, result: None) if arguments.json else open_console(sys.stdout).progress(name_width)


@contextmanager
def replacing(file: Path, *, make_folder: bool = False) -> Iterator[IO[bytes]]:
    """A copy that is cut off leaves the file as it was. A device or a pipe is written to, not replaced."""
    try:
        if make_folder:
            file.parent.mkdir(parents=True, exist_ok=True)
        if file.exists() and not file.is_file():
            with file.open("wb") as stream:
                yield stream
            return
        draft = file.resolve().with_name(f".strata-{os.urandom(6).hex()}")
        try:
            with draft.open("xb") as stream:
                yield stream
            draft.replace(file.resolve())
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise ProjectError(f"cannot write {file}: {error.strerror}", hint="Name another file.") from None
