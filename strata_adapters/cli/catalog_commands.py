"""One function for each verb of `strata catalog`: call the lake, and return what to print."""

from __future__ import annotations

import json
import os
import re
import shlex
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from datetime import timedelta
from pathlib import Path
from shutil import copyfileobj
from typing import IO, TYPE_CHECKING, Any

from strata_adapters.cli.access_commands import ACCESS_VERBS, Output
from strata_adapters.cli.arguments import parse_span
from strata_adapters.cli.output import print_report, replacing
from strata_adapters.cli.query_command import read_sql
from strata_adapters.commands.configured import load_warehouse
from strata_adapters.errors import ModelError, ProjectError
from strata_adapters.project.text_files import read_text
from strata_adapters.report import catalog_json as documents
from strata_adapters.report import catalog_text as lines

if TYPE_CHECKING:
    from strata_adapters.catalog.lake import Lake

_CLAUSE = re.compile(r"`(\w+(?::| \{) [^`]+)`")
_COLUMN = re.compile(r"([^:]+):(.+)")


def run_catalog_command(arguments: Namespace) -> int:
    verb, configured = arguments.verb, load_warehouse(arguments.project, arguments.warehouse, arguments.target)
    only_looks = verb in ("ls", "show", "get") or getattr(arguments, "dry_run", False)
    only_looks |= verb == "migrate" and not arguments.apply
    if verb in ACCESS_VERBS:
        with configured.access() as access:
            document, text = ACCESS_VERBS[verb](access, arguments)
    else:
        with configured.lake(read_only=only_looks, frugal=verb == "import") as lake:
            document, text = _VERBS[verb](lake, arguments)
    print_report(arguments, {"ok": True, **document}, text)
    return 0


def ls(lake: Lake, arguments: Namespace) -> Output:
    if arguments.path is None and not (arguments.name and _is_volume(lake, arguments.name)):
        entries = lake.ls(arguments.name)
        return documents.listing(entries), lines.listing(entries)
    files = lake.files(arguments.name, arguments.path or "")
    return documents.files(files), lines.files(files)


def show(lake: Lake, arguments: Namespace) -> Output:
    description = lake.show(arguments.name)
    return documents.described(description), lines.described(description)


def create(lake: Lake, arguments: Namespace) -> Output:
    if arguments.operation_id is not None and arguments.kind != "table":
        raise ProjectError(f"creating a {arguments.kind} writes no rows", hint="Leave out --operation-id.")
    entry = lake.create(
        arguments.kind,
        arguments.name,
        sql=None if arguments.sql is None else read_sql(arguments.sql),
        columns=[_column(written) for written in arguments.column] or None,
        operation=arguments.operation_id,
        **_table_options(arguments),
    )
    return documents.changed(entry), lines.changed("Created", entry)


def import_(lake: Lake, arguments: Namespace) -> Output:
    try:
        written = lake.import_file(
            Path(arguments.file),
            arguments.name,
            mode=arguments.mode,
            format=arguments.format,
            reading=arguments.read,
            operation=arguments.operation_id,
            **_table_options(arguments),
        )
    except ModelError as error:
        error.hint = error.hint and _for_import(error.hint)
        raise
    return documents.written(written), lines.imported(written)


def update(lake: Lake, arguments: Namespace) -> Output:
    changes: dict[str, Any] = {} if arguments.comment is None else {"comment": arguments.comment or None}
    changes |= {} if arguments.tier is None else {"tier": arguments.tier}
    changes |= {} if (provenance := _provenance(arguments)) is None else {"provenance": provenance}
    if not changes:
        raise ProjectError("there is nothing to update", hint="Give --comment, --tier or --provenance.")
    entry = lake.update(arguments.name, **changes)
    return documents.changed(entry), lines.changed("Updated", entry)


def rename(lake: Lake, arguments: Namespace) -> Output:
    entry = lake.rename(arguments.name, arguments.new_name)
    return documents.changed(entry), lines.changed("Renamed to", entry)


def move(lake: Lake, arguments: Namespace) -> Output:
    entry = lake.move(arguments.name, arguments.schema)
    return documents.changed(entry), lines.changed("Moved to", entry)


def drop(lake: Lake, arguments: Namespace) -> Output:
    if arguments.path is not None:
        lake.remove(arguments.name, arguments.path)
        return {"path": arguments.path}, lines.said(f"Deleted {arguments.path} from {arguments.name}")
    entry = lake.drop(arguments.name)
    return documents.changed(entry), lines.changed("Dropped", entry)


def put(lake: Lake, arguments: Namespace) -> Output:
    piped, path = arguments.file == "-", arguments.path or ""
    if not path or path.endswith("/"):
        if piped:
            raise ProjectError("standard input has no name", hint="Add the PATH that it gets in the volume.")
        path += Path(arguments.file).name
    with nullcontext(sys.stdin.buffer) if piped else _open_to_read(arguments.file) as content:
        lake.put(arguments.volume, path, content)
    return {"path": path}, lines.said(f"Put {path} in {arguments.volume}")


def get(lake: Lake, arguments: Namespace) -> Output:
    piped = arguments.file in (None, "-")
    if piped and arguments.json:
        raise ProjectError("the file and the JSON cannot both go to standard output", hint="Add a FILE to write.")
    with lake.get(arguments.volume, arguments.path) as content:
        if piped:
            copyfileobj(content, sys.stdout.buffer)
            return {}, ()
        file = Path(arguments.file)
        file = file / Path(arguments.path).name if os.path.isdir(file) else file  # noqa: PTH112
        with replacing(file) as copy:
            copyfileobj(content, copy)
    return {"path": arguments.path, "file": str(file)}, lines.said(f"Wrote {file}")


def rollback(lake: Lake, arguments: Namespace) -> Output:
    written = lake.rollback(arguments.name, arguments.snapshot, operation=arguments.operation_id)
    return documents.written(written), lines.rolled_back(written, arguments.snapshot)


def vacuum(lake: Lake, arguments: Namespace) -> Output:
    older_than, apply = _span(arguments.older_than), not arguments.dry_run
    tables = lake.vacuum(arguments.name, older_than=older_than, keep=arguments.keep, apply=apply)
    return documents.vacuumed(tables, apply), lines.vacuumed(tables, apply)


def reconcile(lake: Lake, arguments: Namespace) -> Output:
    settled = lake.reconcile()
    return documents.reconciled(settled), lines.reconciled(settled)


def migrate(lake: Lake, arguments: Namespace) -> Output:
    tables = lake.migrate(apply=arguments.apply, limit=arguments.limit, datasets=arguments.dataset)
    return documents.migrated(tables, arguments.apply), lines.migrated(tables, arguments.apply)


_ON_OBJECTS = (ls, show, create, import_, update, rename, move, drop, put, get)
_VERBS: dict[str, Callable[[Lake, Namespace], Output]] = {
    verb.__name__.rstrip("_"): verb for verb in (*_ON_OBJECTS, rollback, vacuum, reconcile, migrate)
}


def _for_import(hint: str) -> str:
    """The readers of files advise the author of a source."""
    hint = _CLAUSE.sub(lambda clause: f"--read {shlex.quote(clause[1])}", hint).replace(" to the source", "")
    return re.sub(",? or move it out of the source's path", "", hint)


def _span(written: str) -> timedelta:
    try:
        return parse_span(written)
    except ProjectError as error:
        raise ProjectError(error.message, hint="Write a span such as 30m, 12h, 7d or 2w.") from None


def _is_volume(lake: Lake, name: str) -> bool:
    return lake.show(name).entry.kind == "volume"


def _table_options(arguments: Namespace) -> dict[str, Any]:
    return {
        "comment": arguments.comment,
        "tier": arguments.tier,
        "provenance": _provenance(arguments) or (),
        "primary_key": _listed(arguments.primary_key),
        "partition_by": _listed(arguments.partition_by),
    }


def _provenance(arguments: Namespace) -> object:
    flags = {name: getattr(arguments, name) for name in ("counterparty", "transfer_id", "agreement_id")}
    written: str | None = arguments.provenance
    if written is None:
        return flags if any(flags.values()) else None
    if any(flags.values()):
        raise ProjectError("the provenance is given twice", hint="Give --provenance, or the three single options.")
    inline = written.lstrip().startswith(("{", "["))
    try:
        return json.loads(written if inline else read_text(Path(written), written))
    except (ValueError, RecursionError) as error:
        hint = """Write it as in '{"counterparty": "acme", "transfer_id": "t-1"}'."""
        raise ProjectError(f"{'--provenance' if inline else written} is not JSON: {error}", hint=hint) from None


def _listed(given: Sequence[str]) -> tuple[str, ...]:
    """Commas separate names. An expression has commas of its own, and stays whole."""
    return tuple(part.strip() for each in given for part in ([each] if "(" in each else each.split(",")))


def _column(written: str) -> tuple[str, str]:
    if match := _COLUMN.fullmatch(written):
        return match[1].strip(), match[2].strip()
    raise ProjectError(f"the column '{written}' needs a name and a type", hint="Write --column amount:BIGINT.")


def _open_to_read(file: str) -> IO[bytes]:
    try:
        return Path(file).open("rb")
    except OSError as error:
        raise ProjectError(f"cannot read {file}: {error.strerror}", hint="Name one local file.") from None
