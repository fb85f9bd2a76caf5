"""Reads the files that people type, however their editor saved them."""

from __future__ import annotations

import json
import os
import stat
from pathlib import Path

from strata_adapters.errors import ProjectError
from strata_adapters.language.declarations import Text

LARGEST_BYTES = 4 * 1024 * 1024


def read_text(path: Path, shown: str) -> str:
    """The file's text, with LF line ends and no byte-order mark. `shown` is its name in errors."""
    data = _read_bytes(path, shown)
    encoding = json.detect_encoding(data).removesuffix("-sig")
    if encoding == "utf-8" and b"\0" in data:
        raise _not_text(shown)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        raise _undecodable(data[: error.start].decode(encoding), encoding, shown) from None
    if "\0" in text:
        raise _not_text(shown)
    # DOS tools end a file with Ctrl-Z.
    text = _normalized(text).removesuffix("\x1a")
    if (code := text.find("\x1b[")) >= 0:
        message = f"{shown}:{_place_after(text[:code])}: the file holds a terminal's colour codes"
        raise ProjectError(message, hint="Remove them, or write the file again with colours turned off.")
    return text


def read_whole(path: Path) -> Text:
    """The file's text, with the place that errors in it point at."""
    content = read_text(path, shown := shown_path(path))
    return Text(content, shown, content, 0)


def shown_path(path: Path) -> str:
    """A file's name in messages: relative to the working directory when it is below it."""
    try:
        return str(path).removeprefix(os.getcwd() + os.sep)  # noqa: PTH109  (Path is slow for many files)
    except OSError:
        return str(path)


def _read_bytes(path: Path, shown: str) -> bytes:
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            raise ProjectError(f"{shown} is a folder, not a file", hint="Name a file.")
        # Opening a pipe would wait for ever.
        if not stat.S_ISREG(status.st_mode):
            raise ProjectError(f"{shown} is not a regular file", hint="Name a text file.")
        if status.st_size > LARGEST_BYTES:
            hint = "Split it. Data belongs in a file that a source names."
            raise ProjectError(f"{shown} is larger than {LARGEST_BYTES // 2**20} MB", hint=hint)
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise ProjectError(f"{shown} does not exist", hint="Check the name, and the target if it is a link.") from None
    except OSError as error:
        raise ProjectError(f"{shown} cannot be read: {error.strerror}", hint="Check its permissions.") from None


def _normalized(text: str) -> str:
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _not_text(shown: str) -> ProjectError:
    return ProjectError(f"{shown} is not a text file: it holds NUL bytes", hint="Save it as plain text in UTF-8.")


def _undecodable(readable: str, encoding: str, shown: str) -> ProjectError:
    # The line is not shown: it may hold a password, and what it says cannot be known.
    message = f"{shown}:{_place_after(_normalized(readable))}: this line is not valid {encoding.upper()}"
    return ProjectError(message, hint="Save the file as UTF-8.")


def _place_after(text: str) -> str:
    lines = text.split("\n")
    return f"{len(lines)}:{len(lines[-1]) + 1}"
