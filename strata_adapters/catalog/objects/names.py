"""Names, slugs and coordinates, as people type them."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from itertools import count

from strata_adapters.errors import ProjectError
from strata_adapters.provenance import TIERS

LONGEST_NAME = 128
_LONGEST_SLUG = 56
_LONGEST_COMMENT = 10_000
_LONGEST_SQL = 1_000_000
_PART = re.compile(r'\s*(?:"((?:[^"]|"")*)"|([^".]*))\s*')


def name_key(name: str) -> str:
    """What two names share if they differ only in case, or in how an accent is encoded."""
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", name).casefold())


def is_storable(text: str) -> bool:
    """Whether every database can hold it: NUL and lone surrogates are not text to all of them."""
    return not re.search("[\0\ud800-\udfff]", text)


def shown(text: str) -> str:
    """Somebody's text, short and harmless enough for a message."""
    return repr(text[:60] + "…" * (len(text) > 60))


def check_name(name: str) -> str:
    if not 1 <= len(name) <= LONGEST_NAME:
        problem = f"has {len(name)} characters"
    elif any(mark in '"`' or unicodedata.category(mark) in ("Cc", "Cs", "Zl", "Zp") for mark in name):
        problem = "holds a double quote, a backtick or a control character"
    elif name != name.strip():
        problem = "starts or ends with a space"
    elif not any(mark.isalnum() for mark in name):
        problem = "has no letter or digit"
    else:
        return name
    hint = f"A name has 1 to {LONGEST_NAME} characters, with at least one letter or digit."
    raise ProjectError(f"the name {shown(name)} {problem}", hint=hint)


def _check_text(text: str | None, what: str, longest: int) -> str | None:
    if text is not None and (len(text) > longest or not is_storable(text)):
        raise ProjectError(f"{what} is not plain text of at most {longest:,} characters", hint="Shorten or retype it.")
    return text


def check_comment(comment: str | None) -> str | None:
    return _check_text(comment, "the comment", _LONGEST_COMMENT)


def check_sql(sql: str) -> str:
    return _check_text(sql, "the SQL", _LONGEST_SQL) or ""


def check_tier(tier: str | None) -> str | None:
    if tier is None or tier.lower() == "none":
        return None
    if tier.lower() not in TIERS:
        raise ProjectError(f"{shown(tier)} is not a tier", hint=f"Choose one of: {', '.join(TIERS)}, none.")
    return tier.lower()


def split_coordinate(text: str) -> tuple[str, ...]:
    parts, at = [], 0
    while True:
        match = _PART.match(text, at)
        assert match is not None
        parts.append(match[2].strip() if match[1] is None else match[1].replace('""', '"'))
        at = match.end() + 1
        if text[at - 1 : at] != ".":
            break
    if at <= len(text) or not all(parts) or not is_storable(text):
        hint = "Write catalog.schema.name, with double quotes only around a part that holds a dot."
        raise ProjectError(f"{shown(text)} is not a coordinate", hint=hint)
    return tuple(parts)


def slugs(name: str, kind: str) -> Iterator[str]:
    """Slugs for a name, best first. They hold only what every catalog takes in a namespace."""
    plain = unicodedata.normalize("NFKD", name.casefold()).encode("ascii", "ignore").decode()
    slug = re.sub("[^a-z0-9]+", "_", plain)[:_LONGEST_SLUG].strip("_") or kind
    yield slug
    yield from (f"{slug}_{number}" for number in count(2))


def numbered(name: str) -> Iterator[str]:
    """The name, then `name (2)`, `name (3)` and so on."""
    yield name
    for suffix in (f" ({number})" for number in count(2)):
        yield name[: LONGEST_NAME - len(suffix)] + suffix
