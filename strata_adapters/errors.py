"""Errors that a user can act on: each says what is wrong, where, and what to do."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from strata_adapters.redaction import redact

_EXCERPT_WIDTH = 160
_QUOTED = re.compile(r"""(?<!\w)(['"])(.*?)(?:\1|$)""")
LEFT_OUT = "the rest may quote rows, so only the command's own output has it"


@dataclass(frozen=True)
class Position:
    """A place in a file. Lines and columns count from 1; `text` is the whole line."""

    path: str
    line: int
    column: int
    text: str

    def __str__(self) -> str:
        return f"{self.path}:{self.line}:{self.column}"

    def excerpt(self) -> str:
        """The line, with a caret under the column."""
        start = max(0, self.column - _EXCERPT_WIDTH // 2) if len(self.text) > _EXCERPT_WIDTH else 0
        shown = self.text[start : start + _EXCERPT_WIDTH].replace("\t", " ")
        gutter = " " * len(str(self.line))
        return f"  {self.line} | {shown}\n  {gutter} | {' ' * (self.column - 1 - start)}^"


class ErrorText(str):
    """An error in full, for whoever ran the command. What is stored or sent on takes `without_rows` of it."""

    outline = LEFT_OUT


def without_rows(text: str) -> str:
    return text.outline if isinstance(text, ErrorText) else LEFT_OUT


class StrataError(Exception):
    """The base of every error that Strata raises on purpose. Give an `outline` if the message may quote rows."""

    exit_code = 1
    _outline: str | None = None

    def __init__(
        self, message: str, *, hint: str | None = None, position: Position | None = None, outline: str | None = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.position = position
        self._outline = outline

    def __str__(self) -> str:
        lines = [f"{self.position}: {self.message}", self.position.excerpt()] if self.position else [self.message]
        text = ErrorText(redact("\n".join([*lines, self.hint] if self.hint else lines)))
        text.outline = redact(f"{self.position}: {self.outline}" if self.position else self.outline)
        return text

    @property
    def outline(self) -> str:
        """The message as one line that holds no value from any row."""
        first, cause = self.message.partition("\n")[0], self.__context__
        # What a model's own `error('…')` says is SQL, not data.
        if self.position and f"error('{first.rpartition('Error: ')[2]}')" in self.position.text:
            return first
        if self._outline is not None:
            return self._outline
        if isinstance(cause, StrataError) and cause.message in self.message:
            return self.message.partition(cause.message)[0].partition("\n")[0] + cause.outline
        return cause.outline if isinstance(cause, WarehouseError) and type(self) is ModelError else self._safe(first)

    def _safe(self, line: str) -> str:
        return line


class ProjectError(StrataError):
    """A mistake in the command, the project or the set of installed plugins. Nothing was built."""

    exit_code = 2


class ModelError(StrataError):
    """One model cannot be built or judged. The others go on."""

    def _safe(self, line: str) -> str:
        """Up to the first quotation that is not from the project."""
        written = self.position.text.lower() if self.position else ""
        foreign = next((found for found in _QUOTED.finditer(line) if found[2].lower() not in written), None)
        return f"{line[: foreign.start()]}… ({LEFT_OUT})" if foreign else line


class Refusal(ModelError):
    """A guard that the user asked for, or did not lift, stops the model."""


class NotLoaded(ModelError):
    """A command that writes nothing needs files that the warehouse has yet to be given."""


class WarehouseError(StrataError):
    """The warehouse refused a statement. Its words may quote any value, unless the plugin gives an `outline`."""

    def _safe(self, line: str) -> str:
        return f"the warehouse refused a statement ({LEFT_OUT})"


class Conflict(WarehouseError):
    """The warehouse rolled a transaction back because of another one. Doing all of it again is safe."""


class ScanRefused(WarehouseError):
    """The table's owner allows only queries that filter it."""


class ConnectionFailed(StrataError):
    """The warehouse cannot be reached or is locked, so no model can go on."""


class Locked(ConnectionFailed):
    """The warehouse is there, and someone else has its lock. Waiting may be enough."""


def would_lose(table: object, kinds: Iterable[str]) -> Refusal:
    """For a table that has to be replaced, and has things attached that cannot be carried over."""
    return Refusal(
        f"{table} needs other columns or another layout, and replacing it would lose its {' and '.join(kinds)}",
        hint="Nothing was changed. Give the table the new columns with ALTER TABLE, and run again; or drop it, run"
        " again, and attach to the new table what the old one had.",
    )


def did_you_mean(word: str, choices: Iterable[str]) -> str | None:
    """A hint that names the closest choice, if any is close."""
    from difflib import get_close_matches

    by_folded = {choice.lower(): choice for choice in choices}
    close = get_close_matches(word.lower(), by_folded, n=1)
    return f"Did you mean '{by_folded[close[0]]}'?" if close else None
