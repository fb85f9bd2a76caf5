"""Finds policies and tags. POLICY_REFERENCES will not do: it shows nothing to a role that may not apply them."""

from __future__ import annotations

import json
import re

_QUOTED = re.compile(r""""(?:[^"]|"")*"|'(?:[^'\\]|\\.|'')*'""")
_ATTACHED = re.compile(
    r"\b(?:(?:MASKING|ROW ACCESS|PROJECTION|AGGREGATION|JOIN|PRIVACY|LIFECYCLE) POLICY\b|WITH TAG\b)"
)
_NAME = r'(?:[\w$]+|"(?:[^"]|"")*")'
_COLUMN = re.compile(rf"{_NAME}(?:\.{_NAME})+")
# An empty table is read from a generator.
_PLAIN_STEPS = ("Result", "TableScan", "Generator")


def attached(ddl: str) -> list[str]:
    """The kinds of policy in what GET_DDL gives, which names them even where it hides which they are, and tags."""
    found = _ATTACHED.findall(_QUOTED.sub('""', ddl).upper())
    return sorted({each.removeprefix("WITH ").lower() for each in found})


def reads_as_stored(plan: str) -> bool:
    """Whether the plan of `SELECT *` only passes columns on. Any policy, even one that a tag brings, shows in it.

    https://docs.snowflake.com/en/user-guide/security-row-intro
    """
    steps = [step for steps in json.loads(plan).get("Operations", ()) for step in steps]
    results = [value for step in steps if step["operation"] == "Result" for value in step.get("expressions", ())]
    return bool(results) and all(map(_COLUMN.fullmatch, results)) and all(s["operation"] in _PLAIN_STEPS for s in steps)
