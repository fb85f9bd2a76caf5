"""Reads a TOML file, and checks its tables against their types. No error shows a secret."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, TypeVar, get_type_hints

from msgspec import Meta, ValidationError, convert

from strata_adapters.errors import Position, ProjectError
from strata_adapters.language.scanner import SMART_QUOTES, STRAIGHTEN, one_of
from strata_adapters.redaction import MASK, looks_secret

T = TypeVar("T")

_BACKSLASH_HINT = "In double quotes a backslash starts an escape. Put a Windows path in single quotes, or use /."
_DEEPEST = 32
_LONGEST_KEY = 1000
# tomllib takes quadratic time over the parts of a key. Not compiled here, since few files have that many dots.
_ENDLESS_KEY = r"""(?m)(?:^|[{,])[ \t\[]*+(?:(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+){100}"""
_SYNTAX_PLACE = re.compile(r" \(at (?:line (\d+), column (\d+)|end of document)\)$")
# Broader than `looks_secret`: a line with a mistake may have a misspelt key or a broken URL.
_MAY_HOLD_PASSWORD = re.compile(r"pas|pw|auth|dsn|url|warehouse|webhook|command|env_var|:/|@", re.IGNORECASE)
_HARMLESS_START = re.compile(r"\s*(?:\[[\w.\s\"'-]*\]?|[\w.-]+\s*=\s*|[\w.-]+\s+)?")

# The types of settings. Each description completes "'key' must be …".
Text = Annotated[str, Meta(pattern=r"\S", description="text in quotes, and not empty")]
Texts = Annotated[Text | Annotated[list[Text], Meta(min_length=1)], Meta(description='text, or a list: ["a", "b"]')]
Count = Annotated[int, Meta(ge=1, le=999_999, description="a whole number from 1 to 999999")]
Table = Annotated[dict[str, Any], Meta(description="a table")]
Tables = Annotated[Table | list[Table], Meta(description="tables, each under its name in [[double brackets]]")]
#: A control character can only come from a path such as "C:\temp".
PathText = Annotated[
    str, Meta(pattern=r"\A\s*+[^\x00-\x1f]++\s*+\Z", description=f"text, with no control character. {_BACKSLASH_HINT}")
]


@contextmanager
def located(place: str | Position) -> Iterator[None]:
    """Puts each mistake that has no position at this one, or after the name of a file or a key."""
    try:
        yield
    except ProjectError as error:
        if error.position:
            raise
        if isinstance(place, Position):
            raise ProjectError(error.message, hint=error.hint, position=place) from None
        raise ProjectError(f"{place}: {error.message}", hint=error.hint) from None


def typed(table: Table, shape: type[T], *, strict: bool = True) -> T:
    """A table as a struct whose fields have the types above. Unless `strict`, a number may be in quotes."""
    types = get_type_hints(shape, include_extras=True)
    for key, value in table.items():
        if key not in types:
            raise ProjectError(f"unknown key '{key}'", hint=one_of(key, types))
        try:
            convert(value, types[key], strict=strict)
        except ValidationError:
            raise ProjectError(f"'{key}' must be {types[key].__metadata__[-1].description}") from None
    return convert(table, shape, strict=strict)


def listed(value: T | list[T]) -> list[T]:
    """One value stands for a list of one."""
    return value if isinstance(value, list) else [value]


def parse_toml(content: str, shown: str) -> dict[str, Any]:
    """`shown` is the file's name in errors."""
    import tomllib

    try:
        if content.count(".") < 100 or not re.search(_ENDLESS_KEY, content):
            document = tomllib.loads(content)
            if _is_within_limits(document, _DEEPEST):
                return document
    except tomllib.TOMLDecodeError as error:
        raise _syntax_error(str(error), shown, content) from None
    except (RecursionError, ValueError):
        pass
    hint = f"The limits are {_DEEPEST} levels, {_LONGEST_KEY:,} characters in a key, and 38 digits in a number."
    raise ProjectError(f"{shown} holds a value that is too long or nests too deep", hint=hint)


def _is_within_limits(value: object, levels: int) -> bool:
    if isinstance(value, dict):
        return all(len(key) <= _LONGEST_KEY for key in value) and _is_within_limits(list(value.values()), levels)
    if isinstance(value, list):
        return levels > 0 and all(_is_within_limits(item, levels - 1) for item in value)
    return not isinstance(value, int) or value.bit_length() <= 128


def _syntax_error(message: str, shown: str, content: str) -> ProjectError:
    lines = content.rstrip("\n").split("\n")
    place = _SYNTAX_PLACE.search(message)
    number, column = (int(place[1]), int(place[2])) if place and place[1] else (len(lines), len(lines[-1]) + 1)
    line = content.split("\n")[number - 1]
    hint = 'Each line is a [table] or key = value, with text in quotes: dialect = "duckdb".'
    if any(quote in line for quote in SMART_QUOTES):
        hint = f"The line holds a smart quote. {STRAIGHTEN}"
    elif re.search(r"[^\S \t]|[\u200b\ufeff]", line):
        hint = "The line holds a non-breaking or invisible space. Type a plain space instead."
    elif line.startswith("```"):
        hint = "Remove the Markdown fence around the text."
    elif "\\" in line:
        hint = _BACKSLASH_HINT
    elif "twice" in message or "overwrite" in message:
        hint = "It is also set further up. Keep one."
    elif line[column - 1 :].rstrip() in (",", ";") or (line[: column - 1].rstrip().endswith(",") and "key" in message):
        hint = "Remove the last comma or semicolon: TOML allows one only in a list."
    elif re.match("true|false", line[column - 1 :], re.IGNORECASE):
        hint = "Write true and false in lower case."
    position = masked_position(shown, number, column, line)
    return ProjectError(f"not valid TOML: {_SYNTAX_PLACE.sub('', message)}", hint=hint, position=position)


def masked_position(shown: str, number: int, column: int, line: str) -> Position:
    """A line that may hold a password shows only its key."""
    if looks_secret(line) or _MAY_HOLD_PASSWORD.search(line):
        start = _HARMLESS_START.match(line)
        kept = start[0] if start else ""
        line = kept if kept == line else kept + MASK
    return Position(shown, number, column, line)
