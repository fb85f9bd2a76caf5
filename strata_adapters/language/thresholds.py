"""Reads spans of time, deadlines and the `freshness` clause."""

from __future__ import annotations

import re
from collections.abc import Collection
from datetime import timedelta

from strata_adapters.errors import ProjectError, did_you_mean
from strata_adapters.language.clauses import read_quoted
from strata_adapters.language.declarations import FreshnessClauses, Text
from strata_adapters.language.freshness import INCREMENTAL, Cutoff, Freshness, parse_duration
from strata_adapters.language.scanner import QUOTES, Scanner, mistake
from strata_adapters.language.schedule import Deadline

#: A span, or the text of a cutoff expression.
WrittenThreshold = timedelta | Text

_SPAN = re.compile(rf"[0-9]+[mhdw]|daily|weekly|monthly|{INCREMENTAL}", re.IGNORECASE)
# Wider than a valid span, so that an error can quote all of `1.5h` or `-2d`.
_SPAN_ATTEMPT = re.compile(r"[-+]?\w[\w.]*")
_SPAN_IN_WORDS = re.compile(r"\s*[0-9.]+ ?[a-z]+\s*", re.IGNORECASE)
_EXPRESSION_START = re.compile(r"\(|current_|localtime|sysdate|[^\W\d]\w*+[ \t]*(?:[(+']|-(?!-)|::)|interval\s", re.I)
_EXPRESSION_LANDMARK = re.compile(r"'[^']*'|--|\w+|[(),;\]}#]")


def read_span(scanner: Scanner) -> timedelta:
    span = _read_span_text(scanner)
    if span.value.lower() == INCREMENTAL:
        raise mistake(span, f"'{span.value}' is not a span of time", "Write a span such as 12h or 30d.")
    return _duration(span, "Write a span such as 30m, 2h, 3d or 1w.")


def read_deadline(scanner: Scanner) -> Deadline:
    text = read_quoted(scanner)
    try:
        return Deadline.parse(text.value)
    except ProjectError as error:
        raise mistake(text, error.message, error.hint) from None


def read_thresholds(scanner: Scanner, clauses: Collection[str]) -> tuple[WrittenThreshold, ...]:
    """One or more thresholds. `clauses` are the keywords that may follow, since commas also separate clauses."""
    if scanner.at("["):
        opening = scanner.index
        groups = scanner.list_of(lambda inner: _read_threshold(inner, clauses))
        if not groups:
            raise scanner.error("this list is empty", "Write a threshold such as 2h, or incremental.", at=opening)
        return tuple(threshold for group in groups for threshold in group)
    thresholds = _read_threshold(scanner, clauses)
    while scanner.take(",") and _threshold_follows(scanner, clauses):
        thresholds += _read_threshold(scanner, clauses)
    if _SPAN.fullmatch(scanner.peek_word()):
        raise scanner.unexpected("','", "Separate thresholds with commas, as in freshness 1h, daily.")
    return tuple(thresholds)


def freshness_clauses(written: tuple[WrittenThreshold, ...] | None, column: Text | None) -> FreshnessClauses:
    thresholds = tuple(Cutoff(each.value) if isinstance(each, Text) else each for each in written or ())
    cutoffs = tuple(each for each in written or () if isinstance(each, Text))
    return FreshnessClauses(Freshness(thresholds, column.value if column else None), cutoffs, column)


def _threshold_follows(scanner: Scanner, clauses: Collection[str]) -> bool:
    word = scanner.peek_word().lower()
    if not word:
        return scanner.at((*QUOTES, "("))
    if word in clauses:
        return False
    if _SPAN.fullmatch(word) or _EXPRESSION_START.match(scanner.content, scanner.index):
        return True
    # A mistake either way: report it as what it resembles.
    return did_you_mean(word, clauses) is None


def _read_threshold(scanner: Scanner, clauses: Collection[str]) -> list[WrittenThreshold]:
    if scanner.at(QUOTES):
        text = read_quoted(scanner)
        spans = [scanner.text(word.strip(), text.start) for word in text.value.split(",")]
        if not all(_SPAN.fullmatch(span.value) or _SPAN_IN_WORDS.fullmatch(span.value) for span in spans):
            return [text]
    elif _EXPRESSION_START.match(scanner.content, scanner.index):
        quoted = _unquoted_expression(scanner.rest_of_line(), clauses).replace('"', '""')
        raise scanner.error("a SQL expression after freshness needs quotes", f'Write freshness "{quoted}"')
    else:
        spans = [_read_span_text(scanner)]
    return [_duration(span) for span in spans if span.value.lower() != INCREMENTAL]


def _unquoted_expression(line: str, clauses: Collection[str]) -> str:
    """The start of the line, up to where the next threshold or clause seems to begin."""
    depth = 0
    for match in _EXPRESSION_LANDMARK.finditer(line):
        mark = match[0].lower()
        depth += (mark == "(") - (mark == ")")
        if mark in ("--", "#", "}") or (depth <= 0 and (mark in (",", ";", "]") or mark in clauses)):
            return line[: match.start()].rstrip() or line.rstrip()
    return line.rstrip()


def _read_span_text(scanner: Scanner) -> Text:
    if scanner.at(QUOTES):
        return read_quoted(scanner)
    match = _SPAN_ATTEMPT.match(scanner.content, scanner.index)
    if match is None:
        raise scanner.unexpected("a span of time", "Write a span such as 30m, 2h, 3d or 1w.")
    scanner.move_to(match.end())
    return scanner.text(match[0], match.start())


def _duration(span: Text, forms: str | None = None) -> timedelta:
    """`forms` is the hint where only a span will do, and no other threshold."""
    try:
        return parse_duration(span.value)
    except ProjectError as error:
        hint = forms if forms and INCREMENTAL in (error.hint or "") else error.hint
        raise mistake(span, error.message, hint) from None
