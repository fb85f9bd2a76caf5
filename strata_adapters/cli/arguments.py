"""The command line's grammar."""

from __future__ import annotations

import argparse
import json
import re
from collections.abc import Sequence
from typing import Any, NoReturn

from strata_adapters import __version__
from strata_adapters.cli.serve_options import add_serve_options
from strata_adapters.errors import ProjectError, did_you_mean


def whole_number(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) < 10**18:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number of 1 or more")
    return int(text)


OPTIONS: dict[str, dict[str, Any]] = {
    "--warehouse": {"metavar": "URL", "help": "a URL or a .duckdb file; else STRATA_WAREHOUSE, else strata.toml"},
    "--target": {"metavar": "NAME", "help": "a target in strata.toml"},
    "--var": {"metavar": "NAME=VALUE", "action": "append", "default": [], "help": "a value for var(); may be repeated"},
    "--select": {
        "metavar": "MODEL",
        "action": "extend",
        "nargs": "+",
        "default": [],
        "help": "only these models: m, +m (with its parents), m+ (with its children)",
    },
    "--now": {"metavar": "INSTANT", "help": "set the clock, as in 2025-03-15T06:00:00Z"},
    "--freshness": {"metavar": "SPEC", "help": "replace every model's thresholds, as in 2h; 0h rebuilds all"},
    "--full-refresh": {"action": "store_true", "help": "rebuild whole, whatever the state"},
    "--partition": {
        "metavar": "KEY=VALUE",
        "action": "append",
        "default": [],
        "help": "rebuild only these partitions; KEY=FIRST..LAST is a range; may be repeated",
    },
    "--allow-removal": {"action": "store_true", "help": "let a refresh remove most of a table's partitions"},
    "--strict": {"action": "store_true", "help": "fail rather than rebuild a partitioned model whole"},
    "--threads": {"metavar": "N", "type": int, "help": "how many models build at once"},
    "--openlineage": {"metavar": "FILE_OR_URL", "help": "send OpenLineage events there; else OPENLINEAGE_URL"},
    "--watch": {"action": "store_true", "help": "keep going: refresh at each threshold, and when a source changes"},
    "--interval": {"metavar": "SPAN", "default": "1m", "help": "how often --watch looks at tables (default: 1m)"},
    "--last": {"metavar": "N", "type": whole_number, "default": 20, "help": "how many runs to show (default: 20)"},
    "--check": {"action": "store_true", "help": "exit 1 unless every model is fresh or stale_ok"},
    "--dialect": {"metavar": "NAME", "help": "the dialect to write; by default the warehouse's"},
    "--project": {"metavar": "PATH", "help": "a .strata file or a folder (default: ., if it is a project)"},
    "--format": {"choices": ("table", "csv", "json", "xlsx"), "help": "how to print the rows (default: table)"},
    "--require-fresh": {"action": "store_true", "help": "refuse the query if a model that it reads is stale or late"},
    "--refresh": {"action": "store_true", "help": "first refresh the models that it reads, with their ancestors"},
    "--json": {"action": "store_true", "help": "print one JSON document and nothing else"},
}
_PROJECT = ("--warehouse", "--target", "--var")
_MODELS = (*_PROJECT, "--select", "--now")
_REFRESH = (*_MODELS, "--freshness", "--full-refresh", "--partition", "--allow-removal", "--strict", "--threads")
_FRESH_QUERY = ("--require-fresh", "--refresh", "--now")
_COMMANDS = {
    "init": ("start a small project", ()),
    "run": ("refresh what is stale", (*_REFRESH, "--openlineage", "--watch", "--interval")),
    "plan": ("show what run would do, and why", _REFRESH),
    "status": ("show the state of each model", (*_MODELS, "--freshness", "--check")),
    "explain": ("show a model's edges and physical layout", _PROJECT),
    "verify": ("compare each table with a rebuild from scratch", _MODELS),
    "test": ("run the project's tests on a throwaway DuckDB", ("--target", "--var", "--select")),
    "compile": ("print the SQL of a first build", (*_MODELS, "--dialect")),
    "query": ("run one read-only query", (*_PROJECT, "--project", "--format", *_FRESH_QUERY)),
    "history": (
        "show past runs, and on a lake a table's snapshots",
        ("--warehouse", "--target", "--project", "--last", "--now"),
    ),
    "report": ("write the dashboard as one HTML file", (*_PROJECT, "--now")),
    "serve": ("serve the catalog, queries and model status over HTTP", _PROJECT),
    "plugins": ("list the installed plugins, or start a new one", ()),
}
_SUBJECTS: dict[str, dict[str, Any]] = {
    "explain": {"dest": "model", "metavar": "MODEL"},
    "query": {"dest": "sql", "metavar": "SQL", "help": "one SELECT; - reads it from standard input"},
    "history": {"dest": "name", "metavar": "MODEL", "nargs": "?", "help": "a model, or on a lake any table"},
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        wrong = re.search(r"invalid choice: '(.*?)'|unrecognized arguments: (--[\w-]+)", message)
        choices = re.findall(r"[\w-]+", message.rpartition("(choose from")[2])
        options = {*OPTIONS, *self._option_string_actions}
        guess = wrong and did_you_mean(wrong[1] or wrong[2], choices if wrong[1] else options - {wrong[2]})
        raise ProjectError(message, hint=guess or f"See `{self.prog} --help`.")


def parse_arguments(words: Sequence[str]) -> argparse.Namespace:
    if words and words[0] in _COMMANDS:
        command = Parser(prog=f"strata {words[0]}", description=_COMMANDS[words[0]][0], allow_abbrev=False)
        _add_arguments(command, words[0])
        return command.parse_intermixed_args(words[1:], argparse.Namespace(command=words[0]))
    parser = Parser(prog="strata", description="Keeps SQL models fresh, and rebuilds only what changed.")
    parser.add_argument("--version", action="version", version=f"strata {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, (summary, _) in _COMMANDS.items():
        _add_arguments(commands.add_parser(name, help=summary), name)
    commands.add_parser("lineage", help="show what a table or a column is made from, and what is made from it")
    commands.add_parser("catalog", help="manage the tables, views and volumes of a lake")
    commands.add_parser("dbt", help="the same for a dbt project")
    return parser.parse_args(words)


def _add_arguments(command: argparse.ArgumentParser, name: str) -> None:
    if name in _SUBJECTS:
        command.add_argument(**_SUBJECTS[name])
    if name == "report":
        command.add_argument("-o", "--output", metavar="FILE", required=True, help="the HTML file to write")
    if name == "serve":
        add_serve_options(command)
    if name == "plugins":
        command.add_argument("new", metavar="new NAME [FOLDER]", nargs="*", help="write a new plugin's package")
    else:
        command.add_argument("path", metavar="PATH", nargs="?", help="a .strata file or a folder (default: .)")
    for option in (*_COMMANDS[name][1], "--json"):
        command.add_argument(*(["-s", option] if option == "--select" else [option]), **OPTIONS[option])


def parse_variables(pairs: Sequence[str]) -> dict[str, object]:
    """Values are text, but for JSON that reads back as it was typed, such as 7, true or ["a"]."""
    variables: dict[str, object] = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals or not name.strip():
            raise ProjectError("--var needs a name and a value", hint="Write --var NAME=VALUE.")
        try:
            value = json.loads(text)
        except ValueError:
            value = text
        faithful = isinstance(value, list | dict | bool) or (isinstance(value, int | float) and str(value) == text)
        variables[name.strip()] = value if faithful else text
    return variables
