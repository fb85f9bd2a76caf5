"""Keeps secrets out of everything that Strata prints."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from typing import Any
from urllib.parse import unquote

MASK = "***"
# `STRIPE_KEY` is a secret, and `sort_key` is not.
_SECRET_WORDS = r"secret|passw|pwd|passphrase|token|credential|salt|(?:api|private|access)[_-]?key|(?-i:(?:^|_)KEY$)"
_SECRET_NAME = re.compile(_SECRET_WORDS, re.IGNORECASE)
# `max_tokens = 4096` counts tokens, and is none.
_AMOUNT = re.compile(
    r"tokens|(?<![a-z])(?:max|min|num|count|limit|length|size|ttl|days|rounds|cost)(?![a-z])", re.IGNORECASE
)
_URL_PASSWORD = re.compile(r"(://[^\s:/@]*:)(\S+)(@)")
_URL_PARAMETER = re.compile(r"[?&;]([\w.-]+)=([^&\s]+)")
# Masking every "a" or "1" would garble messages, and the gaps would give the value away.
_SHORTEST_MASKED = 4

# From this length, a text cannot be mistaken for a word or a number that merely happens to be the same.
_DISTINCT = 12
_TELLING_PIECE = 6
_GOES_ON = re.compile(r"[\w-]")
_ORIGIN = re.compile(r"\w+://[^/]*")

_PLAIN_NAME = re.compile(r"[\w .:/+-]*")
_NAMES = frozenset(
    {"name", "action", "state", "code", "result", "kind", "input", "partitions", "built_at", "namespace", "field"}
    | {"id", "slug", "coordinate", "tier", "outcome", "operation", "created_at", "committed_at"}
)

_secrets: set[str] = set()


def looks_secret(name: str, value: object = None) -> bool:
    """Whether a variable or parameter of this name, and with this value, is likely to hold a secret."""
    return _SECRET_NAME.search(name) is not None and not (str(value).isdecimal() and _AMOUNT.search(name))


def remember_secret(value: str) -> None:
    """Mask this value wherever it shows from now on."""
    if len(value) >= _SHORTEST_MASKED:
        _secrets.add(value)


def is_secret(value: str) -> bool:
    return value in _secrets


def remember_spellings(secret: str, rendered: str, written: str) -> None:
    """Also mask a secret as a template has joined it to other words, and as an engine may fold it."""
    if len(secret) >= _SHORTEST_MASKED:
        words = re.findall(rf"(?<!\w)\w*{re.escape(secret)}\w*", rendered, re.IGNORECASE)
        for spelling in {secret, *(word for word in words if word not in written)}:
            for folded in (spelling, spelling.lower(), spelling.upper()):
                remember_secret(folded)


def reveals_secret(name: str, rendered: str, written: str) -> bool:
    """Whether a name holds a piece of a secret, in any case, that a template put in the SQL `rendered`."""
    name, rendered, written = name.lower(), rendered.lower(), written.lower()
    if name.isidentifier() and name not in rendered:
        return False  # it is an input's
    for secret in map(str.lower, list(_secrets)):
        length = min(len(secret), _TELLING_PIECE)
        pieces = (secret[at : at + length] for at in range(len(secret) - length + 1))
        if any(piece in name and piece in rendered and piece not in written for piece in pieces):
            return True
    return False


def remember_url_secrets(url: str) -> None:
    """Mask the password and the secret parameters of a connection URL, escaped or not."""
    found = [match[2] for match in _URL_PASSWORD.finditer(url)]
    found += [match[2] for match in _URL_PARAMETER.finditer(url) if looks_secret(match[1])]
    for value in found:
        remember_secret(value)
        remember_secret(unquote(value))


def without_secrets(url: str) -> str:
    """The URL with no password and no secret parameter."""
    return _URL_PARAMETER.sub(lambda match: "" if looks_secret(match[1]) else match[0], _URL_PASSWORD.sub(r"\1\3", url))


def redact(text: str) -> str:
    """The text with known secrets, whole or cut short, and any password in a URL, masked."""
    spans = [span for secret in list(_secrets) for span in _places(secret, text)]
    parts, done = [], 0
    for start, end in sorted(spans):
        parts += [text[done:start], MASK] if start >= done else []
        done = max(done, end)
    return _URL_PASSWORD.sub(rf"\1{MASK}\3", "".join(parts) + text[done:])


def redact_document(value: Any, *, is_name: bool = False) -> Any:
    """A JSON value with its texts masked. Plain names stay: a weak password, such as "daily", must not garble them."""
    if isinstance(value, dict):
        return {
            redact_document(key, is_name=True): redact_document(item, is_name=key in _NAMES)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [redact_document(item, is_name=is_name) for item in value]
    return redact(value) if isinstance(value, str) and not (is_name and _PLAIN_NAME.fullmatch(value)) else value


def _places(secret: str, text: str) -> Iterator[tuple[int, int]]:
    for found in _start_of(secret).finditer(text):
        start, end = found.span()
        while end < min(len(text), start + len(secret)) and text[end].lower() == secret[end - start].lower():
            end += 1
        # A text that starts alike and then goes its own way, as tokens of one kind do, is another.
        if end - start == len(secret) or not _GOES_ON.match(text, end):
            yield start, end


@cache
def _start_of(secret: str) -> re.Pattern[str]:
    """A short word or number counts only where it stands alone."""
    if len(secret) < _DISTINCT and (secret.isalpha() or secret.isdecimal()):
        return re.compile(rf"(?<![^\W_]){secret}(?![^\W_])")
    origin = _ORIGIN.match(secret)
    return re.compile(re.escape(secret[: _DISTINCT + (origin.end() if origin else 0)]), re.IGNORECASE)
