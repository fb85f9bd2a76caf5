"""The options of `strata serve`."""

from __future__ import annotations

import re
from argparse import ArgumentParser, ArgumentTypeError

from strata_adapters.errors import ProjectError

#: Named as the fields of `server.limits.Limits`, which holds the defaults.
LIMITS = {
    "query_seconds": "how long a query may take",
    "query_mb": "the memory of one query",
    "max_rows": "the rows of a result",
    "max_result_mb": "the size of a result",
    "max_queries": "how many queries run at once",
    "max_upload_mb": "the size of an import, or of a volume's file",
}


def add_serve_options(parser: ArgumentParser) -> None:
    parser.add_argument("--port", metavar="N", type=_port, default=8080, help="0 takes a free one (default: 8080)")
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)")
    every = "how often to check the models, and send alerts; 0 never does (default: 1m)"
    parser.add_argument("--check-every", metavar="SPAN", type=_seconds, default=60.0, help=every)
    for name, meaning in LIMITS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", metavar="N", type=_limit, help=meaning)


def _seconds(text: str) -> float:
    from strata_adapters.language.freshness import parse_duration

    try:
        # A threshold cannot be in seconds, and this can.
        seconds = float(text.rstrip("s")) if re.fullmatch(r"0|[0-9]+s", text) else parse_duration(text).total_seconds()
    except ProjectError:
        seconds = -1
    if not 0 <= seconds <= 366 * 86400:
        raise ArgumentTypeError("give a span of up to a year, such as 30s or 5m, or 0")
    return seconds


def _port(text: str) -> int:
    return _between(text, 0, 65535)


def _limit(text: str) -> int:
    return _between(text, 1, 10**9)


def _between(text: str, least: int, most: int) -> int:
    if not (text.isdecimal() and len(text) < 20 and least <= int(text) <= most):
        raise ArgumentTypeError(f"give a whole number from {least} to {most}")
    return int(text)
