"""A TOML file as values that know their place in it, so that an error can point there without showing a secret."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from strata_adapters.errors import Position, ProjectError
from strata_adapters.language.scanner import SMART_QUOTES, STRAIGHTEN, one_of
from strata_adapters.project.templating import render_value
from strata_adapters.project.text_files import read_text, shown_path
from strata_adapters.redaction import MASK, looks_secret

BACKSLASH_HINT = "In double quotes a backslash starts an escape. Put a Windows path in single quotes, or use /."

_DEEPEST = 32
_LONGEST_KEY = 1000
_KEY_PART = r"""[\w-]++|"[^"]*+"|'[^']*+'"""
_HEADER_OR_KEY = re.compile(rf"\s*+(\[*+)\s*+((?:{_KEY_PART})(?:\s*+\.\s*+(?:{_KEY_PART}))*+)\s*+[]=]")
# tomllib takes quadratic time over the parts of a key. Not compiled here, since few files have that many dots.
_ENDLESS_KEY = r"""(?m)(?:^|[{,])[ \t\[]*+(?:(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+){100}"""
_SYNTAX_PLACE = re.compile(r" \(at (?:line (\d+), column (\d+)|end of document)\)$")
# Broader than `looks_secret`: a line with a mistake may have a misspelt key or a broken URL.
_MAY_HOLD_PASSWORD = re.compile(r"pas|pw|auth|dsn|url|warehouse|webhook|command|env_var|:/|@", re.IGNORECASE)
_HARMLESS_START = re.compile(r"\s*(?:\[[\w.\s\"'-]*\]?|[\w.-]+\s*=\s*|[\w.-]+\s+)?")


@dataclass(frozen=True)
class Setting:
    """A value in the file, with the keys that lead to it."""

    value: object = field(repr=False)
    keys: tuple[str, ...]
    path: str
    content: str = field(repr=False)
    #: Which of an array's tables it is, or is in.
    nth: int = 0

    def error(self, message: str, hint: str | None) -> ProjectError:
        return ProjectError(message, hint=hint, position=self.position())

    def position(self) -> Position:
        return _masked_position(self.path, self.content, *_find_key(self.content, self.keys, self.nth))

    def wrong(self, expected: str, example: str) -> ProjectError:
        return self.error(f"'{self.keys[-1]}' must be {expected}", f"For example: {example}")

    def text(self, example: str) -> str:
        if not isinstance(self.value, str) or not self.value.strip():
            raise self.wrong("text in quotes, and not empty", f'{self.keys[-1]} = "{example}"')
        return self.value.strip()

    def typed_path(self, example: str) -> str:
        """Text in which a control character can only come from a path such as "C:\\temp"."""
        text = self.text(example)
        if re.search(r"[\x00-\x1f]", text):
            raise self.error(f"the {self.keys[-1]} holds a control character", BACKSLASH_HINT)
        return text

    def table(self, example: str) -> dict[str, Setting]:
        if not isinstance(self.value, dict):
            raise self.wrong("a table", example)
        return {key: replace(self, value=value, keys=(*self.keys, key)) for key, value in self.value.items()}

    def tables(self) -> list[Setting]:
        """An array of tables, or one table alone."""
        if not isinstance(self.value, list):
            return [self]
        return [replace(self, value=each, nth=nth) for nth, each in enumerate(self.value)]

    def texts(self, example: str) -> tuple[str, ...]:
        """A list of texts, or one text alone."""
        values = self.value if isinstance(self.value, list) else [self.value]
        if not values or not all(isinstance(each, str) and each.strip() for each in values):
            raise self.wrong("a list of texts in quotes", example)
        return tuple(values)

    def count(self, example: str) -> int:
        if not re.fullmatch(r"[1-9][0-9]{0,5}", str(self.value)):
            raise self.wrong("a whole number from 1 to 999999", example)
        return int(str(self.value))

    def rendered(self) -> object:
        try:
            return _render_strings(self.value)
        except ProjectError as error:
            raise self.error(error.message, error.hint) from None


def parse_settings(path: Path) -> Setting:
    import tomllib

    shown = shown_path(path)
    content = read_text(path, shown)
    try:
        if content.count(".") < 100 or not re.search(_ENDLESS_KEY, content):
            document = tomllib.loads(content)
            if _is_within_limits(document, _DEEPEST):
                return Setting(document, (), shown, content)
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


def by_key(
    settings: Collection[Setting], known: Collection[str], synonyms: Mapping[str, str] = {}
) -> dict[str, Setting]:
    found: dict[str, Setting] = {}
    for setting in settings:
        written = setting.keys[-1]
        if written not in known:
            raise setting.error(f"unknown key '{written}'", one_of(written, known))
        key = synonyms.get(written, written)
        if key in found:
            raise setting.error(f"'{key}' is set twice", f"It is also on line {found[key].position().line}. Keep one.")
        found[key] = setting
    return found


def _render_strings(value: object) -> object:
    if isinstance(value, list):
        return [_render_strings(item) for item in value]
    if isinstance(value, dict):
        return {key: _render_strings(item) for key, item in value.items()}
    return render_value(value) if isinstance(value, str) else value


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
        hint = BACKSLASH_HINT
    elif "twice" in message or "overwrite" in message:
        hint = "It is also set further up. Keep one."
    elif line[column - 1 :].rstrip() in (",", ";") or (line[: column - 1].rstrip().endswith(",") and "key" in message):
        hint = "Remove the last comma or semicolon: TOML allows one only in a list."
    elif re.match("true|false", line[column - 1 :], re.IGNORECASE):
        hint = "Write true and false in lower case."
    position = _masked_position(shown, content, number, column)
    return ProjectError(f"not valid TOML: {_SYNTAX_PLACE.sub('', message)}", hint=hint, position=position)


def _find_key(content: str, keys: tuple[str, ...], nth: int) -> tuple[int, int]:
    """The line and column where a key is set, which tomllib does not tell."""
    enclosing = (1, 1)
    lines = list(_keyed_lines(content))
    starts = [at for at, (_, line, written) in enumerate(lines) if written == keys[:1] and "[[" in line]
    for number, line, written in lines[starts[nth] if nth < len(starts) else 0 :]:
        if written[: len(keys)] == keys:
            return number, line.find(keys[-1]) + 1 or 1
        if keys[: len(written)] == written:
            # The key may be in an inline table on this line.
            enclosing = (number, line.find(keys[-1]) + 1 or 1)
    return enclosing


def _keyed_lines(content: str) -> Iterator[tuple[int, str, tuple[str, ...]]]:
    """Each line that opens a table or sets a key, with its number and its full path of keys."""
    table: tuple[str, ...] = ()
    for number, line in enumerate(content.split("\n"), 1):
        if match := _HEADER_OR_KEY.match(line):
            parts = tuple(part.strip("\"'") for part in re.findall(_KEY_PART, match[2]))
            if match[1]:
                table = parts
            yield number, line, table if match[1] else table + parts


def _masked_position(shown: str, content: str, number: int, column: int) -> Position:
    """A line that may hold a password shows only its key."""
    line = content.split("\n")[number - 1]
    if looks_secret(line) or _MAY_HOLD_PASSWORD.search(line):
        start = _HARMLESS_START.match(line)
        kept = start[0] if start else ""
        line = kept if kept == line else kept + MASK
    return Position(shown, number, column, line)
