"""Holes that take only a constant, and only one on which the engines agree."""

from __future__ import annotations

import re
from collections.abc import Mapping
from itertools import pairwise

from strata_adapters.analysis.exact.values import Value

_NUMBERS = {
    "count": r"-?\d{1,9}",
    "hours": r"1?\d",
    "minutes": r"\d{1,3}",
    "size": r"\d{1,9}",
    "position": r"[1-9]\d{0,8}",
    "digits": r"\d|1[01]",
    "precision": r"[1-9]|[12]\d|3[0-8]",
    "scale": r"[12]?\d|3[0-7]",
    "fraction": r"0\.\d+|[01](\.0*)?",
    "divisor": r"-?(?=.*[1-9])[\d.]+",
}
_SIGN = r"\\[.^$*+?()\[\]{}|\\/-]"
_MEMBER = r"(?:[A-Za-z0-9]-[A-Za-z0-9]|[^\\\[\]^&-]|&(?!&)|\\[dws.])"
_ATOM = rf"(?:[^.^$*+?()\[\]{{}}|\\]|\.|{_SIGN}|\\[dwsDWS]|\[\^?{_MEMBER}+-?\])"
_FIXED = rf"{_ATOM}(?:\{{[1-9]\d?\}})?"
_REPEAT = r"(?:[*+?]|\{\d\d?(?:,\d?\d?)?\})"
_RUN = rf"(?:{_FIXED})*(?:{_ATOM}{_REPEAT})?(?:{_FIXED})*"
_STRINGS = {
    "string": r".+",
    "plain": r"[^\\]*",
    "escape": r"[!#$|^~\\]",
    "replacement": r"[^\\$]*",
    "key": r"[A-Za-z_][\w -]*",
    "zone": r"UTC|(?!Etc)[A-Z][a-z]+(/[A-Z][A-Za-z_]+)+",
    "regex": rf"(?:[\^$|]|\((?!\?)|(?:{_ATOM}|\)){_REPEAT}?)+",
    # With one repetition at most, the first match that backtracking finds is also the longest, which POSIX picks.
    "span": rf"\^?(?!{_ATOM}(?:[*?]|\{{0[\d,]*\}})\$?$)(?=[^$]){_RUN}\$?",
    "capture": rf"\^?(?:{_FIXED})*\({_RUN}\)(?:{_FIXED})*\$?",
}
_FORMATS = ("format", "dayformat", "wholeday")
_REGEXES = ("regex", "span", "capture")
_LONGEST_REGEX = 200
_CLASSES = {"d": "0-9", "w": "A-Za-z0-9_", "s": " \t\n\f\r"}
_DAY_CODES = frozenset({"%Y", "%y", "%m", "%d", "%j", "%b", "%B", "%a", "%A"})
_SEPARATORS = "-/:., _"
#: The names of these holes.
CONSTANTS = frozenset({*_NUMBERS, *_STRINGS, *_FORMATS})


def read_constant(hole: str, value: Value, formats: Mapping[str, str], is_reference: bool) -> str | None:
    """The constant as DuckDB would take it, if it fits the hole. `formats` are those of the dialect it is in."""
    text = value.constant
    if text is None or (value.kind == "text") == (hole in _NUMBERS):
        return None
    if hole in _FORMATS:
        return _read_format(hole, text, formats)
    # Engines differ on what these match.
    if hole in _REGEXES and (len(text) > _LONGEST_REGEX or (not is_reference and re.search(r"[.$\\]", text))):
        return None
    return text if re.fullmatch(_NUMBERS.get(hole) or _STRINGS[hole], text, re.DOTALL | re.ASCII) else None


def write_constant(hole: str, text: str, formats: Mapping[str, str], regex_end: str) -> str | None:
    """The content of a string, in the warehouse's terms. None if it has no way to say it."""
    if hole in _REGEXES:
        return re.sub(rf"{_ATOM}|\$", lambda found: _plain_atom(found[0], regex_end), text)
    if hole not in _FORMATS:
        return text
    pieces = [each if each in _SEPARATORS else formats.get(each, "") for each in re.findall("%.|.", text)]
    return "".join(pieces) if all(pieces) and not _runs_together(pieces) else None


def _read_format(hole: str, text: str, formats: Mapping[str, str]) -> str | None:
    codes = {spelt: code for code, spelt in formats.items()} | {each: each for each in _SEPARATORS}
    pieces = re.findall("|".join([*map(re.escape, sorted(codes, key=len, reverse=True)), "."]), text, re.DOTALL)
    if not pieces or not set(pieces) <= set(codes) or _runs_together(pieces):
        return None
    read = [codes[piece] for piece in pieces]
    fields = sorted(code for code in read if code not in _SEPARATORS)
    fits = {"format": True, "dayformat": set(fields) <= _DAY_CODES, "wholeday": fields == ["%Y", "%d", "%m"]}
    return "".join(read) if fits[hole] else None


def _runs_together(pieces: list[str]) -> bool:
    return any(one[-1].lower() == other[0].lower() and one[-1] not in _SEPARATORS for one, other in pairwise(pieces))


def _plain_atom(atom: str, end: str) -> str:
    if atom.startswith("["):
        return re.sub(r"\\(.)", lambda found: _CLASSES.get(found[1], found[1]), atom)
    if members := atom.startswith("\\") and _CLASSES.get(atom[1].lower()):
        return f"[{'^' * atom[1].isupper()}{members}]"
    return {".": "[^\n]", "$": end}.get(atom, atom)
