"""The `strata` command: parses arguments, runs one command, and turns every failure into a message and a code."""

from __future__ import annotations

import atexit
import gc
import io
import json
import os
import signal
import sys
import threading
from collections.abc import Sequence
from itertools import pairwise

from strata_adapters.cli.arguments import parse_arguments
from strata_adapters.cli.catalog_arguments import parse_catalog_arguments
from strata_adapters.errors import StrataError
from strata_adapters.redaction import redact

_INTERRUPTED = 130
_OBJECTS_PER_COLLECTION = 200_000


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    if argv is None and threading.current_thread() is threading.main_thread():
        # A scheduler stops a task with SIGTERM; that deserves the same clean rollback as Ctrl-C.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        # Imports and parsing make many objects and few cycles, and at exit nothing is worth collecting.
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        atexit.register(gc.freeze)
    as_json = "--json" in words
    try:
        if words[:1] == ["lineage"] or words[:2] == ["dbt", "lineage"]:
            from strata_adapters.cli.lineage_command import run_lineage_command

            as_json = as_json or "--format=json" in words or ("--format", "json") in pairwise(words)
            return run_lineage_command(words[words.index("lineage") + 1 :], dbt=words[0] == "dbt")
        if words[:1] == ["dbt"]:
            from strata_adapters.cli.dbt_commands import run_dbt_command

            return run_dbt_command(words[1:])
        arguments = parse_catalog_arguments(words[1:]) if words[:1] == ["catalog"] else parse_arguments(words)
        arguments.alone = argv is None
        as_json = arguments.json or (arguments.command == "query" and arguments.format == "json")
        from strata_adapters.cli.commands import COMMANDS

        return COMMANDS[arguments.command](arguments)
    except StrataError as error:
        return _fail(error, error.exit_code, as_json)
    except KeyboardInterrupt:
        hint = "Every table is whole, at its old or its new version. Run again to carry on."
        return _fail(StrataError("interrupted", hint=hint), _INTERRUPTED, as_json)
    except BrokenPipeError:
        # The reader went away, as with `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        if os.environ.get("STRATA_DEBUG"):
            raise
        hint = "This is a fault in Strata or in a plugin. Set STRATA_DEBUG=1 for the traceback, and please report it."
        return _fail(StrataError(f"{type(error).__name__}: {error}", hint=hint), 1, as_json)


def _fail(error: StrataError, exit_code: int, as_json: bool) -> int:
    from strata_adapters.report.printable import printable

    print(printable(f"error: {error}"), file=sys.stderr)
    if as_json:
        place = error.position and {
            "file": error.position.path,
            "line": error.position.line,
            "column": error.position.column,
        }
        described = {"message": redact(error.message), "hint": error.hint and redact(error.hint), **(place or {})}
        print(json.dumps({"ok": False, "models": [], "error": described}))
    return exit_code
