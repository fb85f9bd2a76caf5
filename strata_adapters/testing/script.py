"""Reads a test file: its settings, and its steps, each checked for its shape."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from itertools import chain, repeat
from pathlib import Path
from typing import Annotated, Any, TypedDict

from msgspec import Meta, Struct

from strata_adapters.errors import Position, ProjectError
from strata_adapters.language.scanner import one_of
from strata_adapters.planning.reasons import Action, State
from strata_adapters.project import settings_file
from strata_adapters.project.settings_file import Table, Tables, Text, Texts, listed, located, typed
from strata_adapters.project.text_files import read_text, shown_path

_CHECKS = ("rows", "state", "action", "partitions", "rebuilt", "error")
#: Each verb, and the keys that go with it.
_VERBS = {"given": ("rows", "types", "append"), "advance": (), "stale": (), "run": ("full_refresh",), "expect": _CHECKS}
_NOT_IN_A_RUN = (Action.PENDING, Action.REUSED, Action.PROMOTED)
_WORDS = {"state": list(map(str, State)), "action": [str(each) for each in Action if each not in _NOT_IN_A_RUN]}
_Flag = Annotated[bool, Meta(description="true or false")]
_Partitions = Annotated[list[Any], Meta(description='a list: [2025-03-14], or [[2025-03-14, "eu"]] for two keys')]


class _FileKeys(Struct):
    now: Any = None
    vars: Table = {}
    steps: Tables = []


class _StepKeys(TypedDict, total=False):
    given: Text
    rows: Annotated[list[Table], Meta(description="a list of tables, such as [{ id = 1, name = 'a' }]")]
    types: Annotated[dict[str, Text], Meta(description='a table, such as { ds = "date" }')]
    append: _Flag
    advance: Text
    stale: Text
    run: Annotated[bool | Texts, Meta(description='true, or a list such as ["daily_sales"]')]
    full_refresh: _Flag
    expect: Text
    state: Text
    action: Text
    partitions: _Partitions
    rebuilt: _Partitions
    error: Text


@dataclass(frozen=True)
class Step:
    keys: Mapping[str, Any]
    #: Where each key is written, and under '' where the step starts.
    positions: Mapping[str, Position]

    @property
    def verb(self) -> str:
        return next((key for key in self.keys if key in _VERBS), "")

    @property
    def subject(self) -> str:
        return str(self.keys[self.verb]).strip()

    def at(self, key: str) -> Position:
        return self.positions.get(key) or self.positions[""]


@dataclass(frozen=True)
class Script:
    path: str
    now: str | date | None
    variables: Mapping[str, object]
    steps: tuple[Step, ...]


def read_script(file: Path) -> Script:
    shown = shown_path(file)
    content = read_text(file, shown)
    document = settings_file.parse_toml(content, shown)
    with located(shown):
        top = typed(document, _FileKeys)
        if not isinstance(top.now, str | date | None):
            raise ProjectError("'now' must be an instant", hint="For example: now = 2025-03-15T06:00:00Z")
    steps = tuple(map(_checked, map(Step, listed(top.steps), _positions_of_steps(content, shown))))
    if not any(step.verb == "expect" for step in steps):
        hint = 'Add [[steps]] with expect = "MODEL", and its rows or state.'
        raise ProjectError(f"{shown}: the test expects nothing", hint=hint)
    return Script(shown, top.now, top.vars, steps)


def _positions_of_steps(content: str, shown: str) -> Iterator[dict[str, Position]]:
    """A failure is reported with its line, which tomllib does not tell. Inline steps are put at the file's start."""
    steps = []
    for number, line in enumerate(content.split("\n"), 1):
        if "".join(line.split()).startswith("[[steps]]"):
            steps.append({"": settings_file.masked_position(shown, number, 1, line)})
        elif steps and (key := line.partition("=")[0].strip()).isidentifier():
            steps[-1].setdefault(key, settings_file.masked_position(shown, number, line.index(key) + 1, line))
    return chain(steps, repeat({"": Position(shown, 1, 1, "")}))


def _checked(step: Step) -> Step:
    for key, value in step.keys.items():
        with located(step.at(key)):
            typed({key: value}, _StepKeys)
            if key in _WORDS and value not in _WORDS[key]:
                raise ProjectError(f"there is no {key} '{value}'", hint=one_of(value, _WORDS[key]))
            if step.verb and key not in (step.verb, *_VERBS[step.verb]):
                hint = f"Give each [[steps]] one of {', '.join(_VERBS)}, and only the keys that go with it."
                raise ProjectError(f"a step does one thing, and '{key}' does not go with '{step.verb}'", hint=hint)
    with located(step.at(step.verb)):
        if not step.verb or step.keys[step.verb] is False:
            raise ProjectError("the step does nothing", hint=f"Give it one of {', '.join(_VERBS)}, as in run = true.")
        if step.verb == "given" and "rows" not in step.keys:
            raise ProjectError("the step gives no rows", hint="Add rows = [{ id = 1 }], or rows = [] for none.")
        if step.verb == "expect" and len(step.keys) == 1:
            raise ProjectError("the step expects nothing", hint=f"Add one or more of: {', '.join(_CHECKS)}.")
    return step
