"""The grammar of `strata catalog`."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import Any

from strata_adapters.cli.arguments import OPTIONS, REPEATED, Parser, parse_command, whole_number

_KINDS = ("workspace", "catalog", "schema", "table", "view", "volume")

_ARGUMENTS: dict[str, dict[str, Any]] = {
    **{name: OPTIONS[name] for name in ("--warehouse", "--project", "--target", "--json")},
    "kind": {"choices": _KINDS, "help": ", ".join(_KINDS)},
    "name": {"help": "catalog.schema.name, its last parts, or an id"},
    "new_name": {"help": "the name alone, with no schema"},
    "schema": {"help": "catalog.schema"},
    "volume": {"help": "a volume's coordinate"},
    "file": {"help": "a local file"},
    "path": {"help": "a path inside the volume"},
    "snapshot": {"type": int, "help": "an id that `strata history` lists"},
    "--comment": {"metavar": "TEXT", "help": "what it is for"},
    "--tier": {"choices": ("bronze", "silver", "gold", "none"), "type": str.lower, "help": "how refined its data is"},
    "--counterparty": {"metavar": "NAME", "help": "who the data came from"},
    "--transfer-id": {"metavar": "ID", "help": "the delivery that brought it"},
    "--agreement-id": {"metavar": "ID", "help": "the agreement that covers it"},
    "--provenance": {"metavar": "JSON", "help": "the same three as JSON, or the path of a JSON file; [] clears"},
    "principal": {"help": "a person's or a program's name"},
    "role": {"choices": ("viewer", "editor", "owner"), "type": str.lower, "help": "viewer, editor or owner"},
    "token_id": {"help": "an id that `strata catalog principals` lists"},
    "--expires-in": {"metavar": "SPAN", "help": "how long the token lasts, as in 90d (default: until revoked)"},
    "--principal": {"metavar": "NAME", "help": "only this principal's"},
    "--actor": {"metavar": "NAME", "help": "only what this principal did"},
    "--outcome": {"choices": ("done", "aborted", "refused"), "help": "only what ended so"},
    "--last": {"metavar": "N", "type": whole_number, "default": 100, "help": "how many events (default: 100)"},
    "--before": {"metavar": "ID", "type": whole_number, "help": "only events before this one, for the next page"},
    "--sql": {"metavar": "SQL", "help": "a view's query, or a table's first rows; - reads standard input"},
    "--column": {"metavar": "NAME:TYPE", **REPEATED, "help": "a column of an empty table; may be repeated"},
    "--primary-key": {"metavar": "COLUMNS", **REPEATED, "help": "columns that every write keeps unique, as in a,b"},
    "--partition-by": {"metavar": "KEY", **REPEATED, "help": "a column or an expression; may be repeated"},
    "--mode": {
        "choices": ("create", "append", "replace"),
        "default": "create",
        "help": "make a new table (the default), add to one, or replace its rows",
    },
    "--format": {"choices": ("csv", "parquet", "json", "xlsx"), "help": "where the file's name does not tell"},
    "--read": {"metavar": "CLAUSE", **REPEATED, "help": "a clause of a source, as in 'skip_rows: 2'; may be repeated"},
    "--operation-id": {"metavar": "ID", "help": "a write that is repeated with the same id happens once"},
    "--older-than": {"metavar": "SPAN", "default": "7d", "help": "keep all that is younger, as in 12h (default: 7d)"},
    "--keep": {"metavar": "N", "type": whole_number, "default": 1, "help": "keep this many snapshots, however old"},
    "--dry-run": {"action": "store_true", "help": "only say what would be deleted"},
    "--apply": {"action": "store_true", "help": "move the tables; without it nothing changes"},
    "--limit": {"metavar": "N", "type": whole_number, "help": "move at most this many"},
    "--dataset": {"metavar": "NAME", **REPEATED, "help": "only this table; may be repeated"},
}
_ABOUT = "--comment --tier --counterparty --transfer-id --agreement-id --provenance"
_LAYOUT = "--primary-key --partition-by"
VERBS = {
    "ls": ("list the catalogs, or what is in a catalog, a schema or a volume", "name? path?"),
    "show": ("describe an object", "name"),
    "create": ("make an object", f"kind name --sql --column {_LAYOUT} {_ABOUT} --operation-id"),
    "import": (
        "load a CSV, Parquet, JSON or Excel file into a table",
        f"file name? --mode --format --read {_LAYOUT} {_ABOUT} --operation-id",
    ),
    "update": ("set an object's comment, tier or provenance", f"name {_ABOUT}"),
    "rename": ("give an object another name", "name new_name"),
    "move": ("put a table, a view or a volume in another schema", "name schema"),
    "drop": ("delete an object, or one file of a volume", "name path?"),
    "put": ("copy a file into a volume; - reads standard input", "volume file path?"),
    "get": ("copy a file out of a volume, by default to standard output", "volume path file?"),
    "rollback": ("restore a snapshot of a table", "name snapshot --operation-id"),
    "vacuum": ("expire old snapshots, and delete the files that nothing needs", "name? --older-than --keep --dry-run"),
    "reconcile": ("settle the writes that were cut off", ""),
    "migrate": ("move tables out of the flat namespace `datasets`", "--apply --limit --dataset"),
    "add-principal": ("add a person or a program, and print its first token", "principal --expires-in"),
    "drop-principal": ("remove a principal, with its tokens and grants", "principal"),
    "principals": ("list the principals, and the state of their tokens", ""),
    "add-token": ("print another token for a principal", "principal --expires-in"),
    "revoke-token": ("make a token useless", "token_id"),
    "grant": ("give a principal a role on an object, or else on the workspace", "principal role name?"),
    "revoke": ("take a principal's role on an object, or else on the workspace", "principal name?"),
    "grants": ("list the grants, or those that hold on an object", "name? --principal"),
    "audit": ("list writes and refusals, newest first", "name? --actor --outcome --last --before"),
}


def parse_catalog_arguments(words: Sequence[str]) -> argparse.Namespace:
    parser = Parser(prog="strata catalog", description="Manages the objects of a lake.")
    verbs = {verb: (summary, f"{own} --warehouse --project --target") for verb, (summary, own) in VERBS.items()}
    arguments = parse_command(parser, verbs, _ARGUMENTS, words)
    arguments.command, arguments.verb = "catalog", arguments.command
    return arguments
