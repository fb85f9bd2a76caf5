"""The command line's grammar."""

from __future__ import annotations

import argparse
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import partial
from math import inf
from typing import Any, NoReturn

from strata_adapters import __version__
from strata_adapters.errors import ProjectError, did_you_mean
from strata_adapters.language.freshness import parse_duration

#: Each command's summary, and its arguments as `parse_command` reads them.
Commands = Mapping[str, tuple[str, str]]
REPEATED = {"action": "append", "default": []}


def whole_number(text: str, least: int = 1, most: int | None = None) -> int:
    if not (text.isdecimal() and len(text) <= 18 and least <= int(text) <= (most or inf)):
        bounds = f"from {least} to {most}" if most else f"of {least} or more"
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number {bounds}")
    return int(text)


def parse_span(text: str) -> timedelta:
    """As in a project, but it may also be in seconds, or 0."""
    return timedelta(seconds=int(text.rstrip("s"))) if re.fullmatch(r"0|[0-9]{1,9}s", text) else parse_duration(text)


def _seconds_between_checks(text: str) -> float:
    with suppress(ProjectError):
        if (span := parse_span(text)).days <= 366:
            return span.total_seconds()
    raise argparse.ArgumentTypeError("give a span of up to a year, such as 30s or 5m, or 0")


OPTIONS: dict[str, dict[str, Any]] = {
    "--warehouse": {"metavar": "URL", "help": "a URL or a .duckdb file; else STRATA_WAREHOUSE, else strata.toml"},
    "--target": {"metavar": "NAME", "help": "a target in strata.toml, or in a dbt profile"},
    "--env": {"metavar": "NAME", "help": "work in this environment, beside production"},
    "--profiles-dir": {"metavar": "FOLDER", "help": "dbt: where profiles.yml is"},
    "--vars": {"metavar": "YAML", "help": "dbt: values for var()"},
    "--var": {"metavar": "NAME=VALUE", **REPEATED, "help": "a value for var(); may be repeated"},
    "--select": {
        "metavar": "MODEL",
        "action": "extend",
        "nargs": "+",
        "default": [],
        "help": "only these models: m, +m (with its parents), m+ (with its children), tag:NAME, path:FOLDER",
    },
    "--exclude": {"metavar": "MODEL", "action": "extend", "nargs": "+", "default": [], "help": "leave these out"},
    "--now": {"metavar": "INSTANT", "help": "set the clock, as in 2025-03-15T06:00:00Z"},
    "--freshness": {"metavar": "SPEC", "help": "replace every model's thresholds, as in 2h; 0h rebuilds all"},
    "--full-refresh": {"action": "store_true", "help": "rebuild whole, whatever the state"},
    "--keep-history": {"action": "store_true", "help": "let an edit of a merging model apply from now on"},
    "--apply": {"action": "store_true", "help": "drop them"},
    "--partition": {
        "metavar": "KEY=VALUE",
        **REPEATED,
        "help": "rebuild only these partitions; KEY=FIRST..LAST is a range; may be repeated",
    },
    "--allow-removal": {"action": "store_true", "help": "let a refresh remove most of a table's partitions"},
    "--strict": {"action": "store_true", "help": "fail rather than rebuild a partitioned model whole"},
    "--partial": {
        "choices": ("auto", "always", "never"),
        "help": "refresh only what a change reaches: where it pays (the default), wherever it is exact, or never",
    },
    "--threads": {"metavar": "N", "type": int, "help": "how many models build at once"},
    "--openlineage": {"metavar": "FILE_OR_URL", "help": "send OpenLineage events there; else OPENLINEAGE_URL"},
    "--watch": {"action": "store_true", "help": "keep going: refresh at each threshold, and when a source changes"},
    "--interval": {"metavar": "SPAN", "default": "1m", "help": "how often --watch looks at tables (default: 1m)"},
    "--last": {"metavar": "N", "type": whole_number, "default": 20, "help": "how many runs to show (default: 20)"},
    "--check": {"action": "store_true", "help": "exit 1 unless every model is fresh or stale_ok"},
    "--dialect": {"metavar": "NAME", "help": "the dialect to write; by default the warehouse's"},
    "--project": {"metavar": "PATH", "help": "a .strata file or a folder (default: ., if it is a project)"},
    "--format": {"choices": ("table", "csv", "json", "xlsx"), "help": "how to print the rows (default: table)"},
    "--format:diff": {"choices": ("text", "markdown"), "help": "markdown suits a pull request (default: text)"},
    "--sample": {"action": "store_true", "help": "show a few differing rows in Markdown too"},
    "--require-fresh": {"action": "store_true", "help": "refuse the query if a model that it reads is stale or late"},
    "--refresh": {"action": "store_true", "help": "first refresh the models that it reads, with their ancestors"},
    "--json": {"action": "store_true", "help": "print one JSON document and nothing else"},
}
#: Named as the fields of `server.limits.Limits`, which holds the defaults.
_LIMITS = {
    "--query-seconds": "how long a query may take",
    "--query-mb": "the memory of one query",
    "--max-rows": "the rows of a result",
    "--max-result-mb": "the size of a result",
    "--max-queries": "how many queries run at once",
    "--max-upload-mb": "the size of an import, or of a volume's file",
}
_ARGUMENTS: dict[str, dict[str, Any]] = OPTIONS | {
    "path": {"help": "a .strata file or a folder (default: .)"},
    "model": {},
    "action": {"metavar": "list|drop"},
    "environment": {"metavar": "NAME", "help": "the environment"},
    "sql": {"help": "one SELECT; - reads it from standard input"},
    "name": {"metavar": "MODEL", "help": "a model, or on a lake any table"},
    "new": {"metavar": "new NAME [FOLDER]", "nargs": "*", "help": "write a new plugin's package"},
    "--output": {"metavar": "FILE", "required": True, "help": "the HTML file to write"},
    "--port": {
        "metavar": "N",
        "type": partial(whole_number, least=0, most=65535),
        "default": 8080,
        "help": "0 takes a free one (default: 8080)",
    },
    "--host": {"default": "127.0.0.1", "help": "the address to listen on (default: 127.0.0.1)"},
    "--check-every": {
        "metavar": "SPAN",
        "type": _seconds_between_checks,
        "default": 60.0,
        "help": "how often to check the models, and send alerts; 0 never does (default: 1m)",
    },
    **{
        name: {"metavar": "N", "type": partial(whole_number, most=10**9), "help": what}
        for name, what in _LIMITS.items()
    },
}
_PROJECT = "path? --warehouse --target --var"
_EITHER = f"{_PROJECT} --profiles-dir --vars"
_MODELS = f"{_PROJECT} -s/--select --exclude --now"
_REBUILDING = "--full-refresh --keep-history --partition --allow-removal"
_REFRESH = f"{_MODELS} --env --freshness {_REBUILDING} --strict --partial --threads"
_COMMANDS = {
    "init": ("start a small project", "path?"),
    "check-connection": ("try all that Strata needs of the warehouse, and name the missing grants", _PROJECT),
    "run": ("refresh what is stale", f"{_REFRESH} --openlineage --watch --interval"),
    "plan": ("show what run would do, and why", _REFRESH),
    "status": ("show the state of each model", f"{_MODELS} --env --freshness --check"),
    "explain": ("show a model's edges and physical layout", f"model {_PROJECT} --env"),
    "verify": ("compare each table with a rebuild from scratch", f"{_MODELS} --env"),
    "diff": (
        "compare an environment's tables with production's",
        f"{_PROJECT} -s/--select --exclude --env --format:diff --sample",
    ),
    "promote": ("publish an environment's tables in production", f"environment {_PROJECT} --allow-removal"),
    "prune": ("list the tables that the project built and no longer names", f"{_PROJECT} --apply --allow-removal"),
    "env": ("list the environments, or drop one", f"action environment? {_PROJECT}"),
    "test": ("run the project's tests on a throwaway DuckDB", "path? --target --var -s/--select --exclude"),
    "compile": ("print the SQL of a first build", f"{_MODELS} --dialect"),
    "query": ("run one read-only query", f"sql {_EITHER} --project --env --format --require-fresh --refresh --now"),
    "history": (
        "show past runs, and on a lake a table's snapshots",
        "name? path? --warehouse --target --project --last --now",
    ),
    "report": ("write the dashboard as one HTML file", f"-o/--output {_EITHER} --now"),
    "serve": (
        "serve the catalog, queries and model status over HTTP",
        f"--port --host --check-every {' '.join(_LIMITS)} {_EITHER}",
    ),
    "plugins": ("list the installed plugins, or start a new one", "new"),
    # These three have grammars of their own.
    "lineage": ("show what a table or a column is made from, and what is made from it", ""),
    "catalog": ("manage the tables, views and volumes of a lake", ""),
    "dbt": ("the same for a dbt project", ""),
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        wrong = re.search(r"invalid choice: '(.*?)'|unrecognized arguments: (--[\w-]+)", message)
        choices = re.findall(r"[\w-]+", message.rpartition("(choose from")[2])
        options = {*(name.partition(":")[0] for name in OPTIONS), *self._option_string_actions}
        guess = wrong and did_you_mean(wrong[1] or wrong[2], choices if wrong[1] else options - {wrong[2]})
        raise ProjectError(message, hint=guess or f"See `{self.prog} --help`.")


def parse_arguments(words: Sequence[str]) -> argparse.Namespace:
    parser = Parser(prog="strata", description="Keeps SQL models fresh, and rebuilds only what changed.")
    parser.add_argument("--version", action="version", version=f"strata {__version__}")
    return parse_command(parser, _COMMANDS, _ARGUMENTS, words)


def parse_command(
    parser: Parser, commands: Commands, arguments: Mapping[str, dict[str, Any]], words: Sequence[str]
) -> argparse.Namespace:
    """A command lists `name` for a positional argument, `name?` for an optional one, and `--name` or `-n/--name`.

    `--name:other` is a second meaning of `--name`.
    """
    if not words or words[0] not in commands:
        choices = parser.add_subparsers(metavar="COMMAND", required=True)
        for name, (summary, _) in commands.items():
            choices.add_parser(name, help=summary)
        parser.parse_args(words)  # prints the help, or names the mistake
        parser.error("the command must come first")
    summary, listed = commands[words[0]]
    command = Parser(prog=f"{parser.prog} {words[0]}", description=summary, allow_abbrev=False)
    for written in (*listed.split(), "--json"):
        *short, name = written.rstrip("?").split("/")
        positional: dict[str, Any] = {"metavar": name.upper(), "nargs": "?" if written.endswith("?") else None}
        options = ({} if name.startswith("-") else positional) | arguments[name]
        command.add_argument(*short, name.partition(":")[0], **options)
    return command.parse_intermixed_args(words[1:], argparse.Namespace(command=words[0]))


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
