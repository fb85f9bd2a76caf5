"""Prints a command's result, as lines or as one JSON document."""

from __future__ import annotations

import json
import sys
from argparse import Namespace
from collections.abc import Iterable
from typing import Any

from strata_adapters.redaction import redact_document
from strata_adapters.report import text
from strata_adapters.report.console import open_console


def print_report(arguments: Namespace, document: dict[str, Any], lines: Iterable[text.Line]) -> None:
    if arguments.json:
        print(json.dumps(redact_document(document)), flush=True)
    else:
        open_console(sys.stdout).show(lines)
