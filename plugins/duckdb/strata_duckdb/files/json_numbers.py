"""DuckDB's JSON parser turns each fraction into a float. Where that would change one, it is put in quotes first."""

from __future__ import annotations

from strata_duckdb.dialect import DIALECT
from strata_duckdb.files.spelling import digits

_MARK = "\ufdd0number:"  # starts with a noncharacter, which no text should hold
_TOKEN = DIALECT.literal(r'(?s)"(?:[^"\\]|\\.)*"|[\d-][\d.eE+-]*|[^"\d-]+|.')
_FRACTION = DIALECT.literal(r"-?\d+[.eE][\d.eE+-]+")
_LONG_OR_TINY = DIALECT.literal(r"\d[\d.]{16}|\d[eE]-\d{3}")
_FRACTIONS = DIALECT.literal(r"[:,\[]\s*-?\d+[.eE][\d.eE+-]+")
_RESPELT = DIALECT.literal(r":\s*-?\d+(\.\d*0\s*[,}]|[\d.]*[eE])")


def would_change(json: str, *, as_text: bool) -> str:
    """Whether the record may have a number that a float changes; `as_text`, even from 1.10 to 1.1."""
    written = "ltrim(n[2:], ' ' || chr(9) || chr(10) || chr(13))"
    double = f"CAST(TRY_CAST({written} AS DOUBLE) AS VARCHAR)"
    rounds = f"if({written} = {double}, false, {digits(written)} <> {digits(double)})"
    found = f"len(list_filter(regexp_extract_all({json}, {_FRACTIONS}), lambda n: {rounds})) > 0"
    rounded = f"if(regexp_matches({json}, {_LONG_OR_TINY}), {found}, false)"
    return f"({rounded} OR regexp_matches({json}, {_RESPELT}))" if as_text else rounded


def marked(json: str) -> str:
    """The record, with each fraction as a marked string."""
    token = f"""if(regexp_full_match(t, {_FRACTION}), '"{_MARK}' || t || '"', t)"""
    return f"CAST(array_to_string(list_transform(regexp_extract_all({json}, {_TOKEN}), lambda t: {token}), '') AS JSON)"


def is_marked(text: str) -> str:
    return f"starts_with({text}, '{_MARK}')"


def unmarked(text: str) -> str:
    """A value of a marked record, as text or as JSON, with its numbers as they were written."""
    return rf"""regexp_replace({text}, '"{_MARK}([^"]*)"|^{_MARK}', '\1', 'g')"""
