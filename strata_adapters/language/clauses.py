"""Reads a block of clauses, and the simple values that clauses take."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, Generic, TypeVar, cast

from strata_adapters.errors import ProjectError, did_you_mean
from strata_adapters.language.declarations import Text
from strata_adapters.language.scanner import QUOTES, SMART_QUOTES, Scanner, mistake, one_of

T = TypeVar("T")

DECLARATION_KEYWORDS = ("model", "source", "contract")


class Clause(Generic[T]):
    """A keyword, and how to read the value after it."""

    def __init__(self, keyword: str, read: Callable[[Scanner], T], *, repeats: bool = False) -> None:
        self.repeats = repeats
        self.keyword = keyword
        self.read = read


def by_keyword(*clauses: Clause[Any]) -> dict[str, Clause[Any]]:
    return {clause.keyword: clause for clause in clauses}


class Clauses:
    """The clauses that one declaration gives."""

    def __init__(self, scanner: Scanner, known: Mapping[str, Clause[Any]], owner: str) -> None:
        self._values: dict[Clause[Any], list[object]] = {}
        self._keywords: dict[Clause[Any], Text] = {}
        for _ in entries(scanner, owner):
            keyword = scanner.word("a clause or '}'")
            clause = known.get(keyword.value.lower())
            if clause is None:
                raise _unknown_clause(scanner, keyword, known, owner)
            if clause in self._values and not clause.repeats:
                hint = f"It is also on line {self._keywords[clause].position().line}. Keep one."
                raise mistake(keyword, f"{owner} has '{clause.keyword}' twice", hint)
            scanner.take(":")
            self._keywords[clause] = keyword
            self._values.setdefault(clause, []).append(clause.read(scanner))

    def get(self, clause: Clause[T]) -> T | None:
        return next(iter(self.every(clause)), None)

    def every(self, clause: Clause[T]) -> tuple[T, ...]:
        return cast("tuple[T, ...]", tuple(self._values.get(clause, ())))

    def among(self, *clauses: Clause[Any]) -> list[Clause[Any]]:
        """Those of these clauses that are given, in the order written."""
        return [clause for clause in self._values if clause in clauses]

    def error(self, clause: Clause[Any], message: str, hint: str) -> ProjectError:
        return mistake(self._keywords[clause], message, hint)


def entries(scanner: Scanner, owner: str) -> Iterator[None]:
    """Steps through `{ ... }`, stopping before each entry for the caller to read it."""
    opening = scanner.index
    scanner.expect("{", "A name that holds spaces or punctuation needs double quotes.")
    while not scanner.take("}"):
        if scanner.at_end():
            raise scanner.error(f"{owner} is never closed", "Add a }.", at=opening)
        yield
        scanner.skip_separators()


def _unknown_clause(scanner: Scanner, keyword: Text, known: Collection[str], owner: str) -> ProjectError:
    word = keyword.value.lower()
    if word in DECLARATION_KEYWORDS and not scanner.at(":"):
        return mistake(keyword, f"{owner} is not closed before this {word}", "Add a } above.")
    hint = did_you_mean(word, known)
    if word in ("select", "with"):
        hint = "SQL goes in a model's sql { ... }."
    elif hint is None and scanner.content[: keyword.start].rstrip(" ").endswith(",") and not scanner.at(":"):
        hint = f"A list goes in brackets: [a, b]. The clauses are: {', '.join(known)}."
    return mistake(keyword, f"{owner} has an unknown clause '{keyword.value}'", hint or one_of(word, known))


def read_quoted(scanner: Scanner) -> Text:
    """Quoted text that is not empty."""
    if not scanner.at(QUOTES):
        typed = re.split(r"\s+\w+:|\s--|\s#|[};]", scanner.rest_of_line()[:200], maxsplit=1)[0].rstrip(", ")
        shows = typed and typed[0] not in SMART_QUOTES
        raise scanner.unexpected("text in quotes", f'Write "{typed}".' if shows else None)
    text = scanner.string("text in quotes")
    if not text.value.strip(" "):
        raise mistake(text, "this text cannot be empty", "Write a value between the quotes, or remove the clause.")
    return text


def read_word(scanner: Scanner, expected: str) -> Text:
    """A value that may be written with or without quotes."""
    return scanner.string(expected) if scanner.at(QUOTES) else scanner.word(expected)


def read_choice(scanner: Scanner, what: str, choices: Mapping[str, T]) -> T:
    word = read_word(scanner, what)
    if word.value.lower() not in choices:
        raise mistake(word, f"'{word.value}' is not {what}", one_of(word.value, choices))
    return choices[word.value.lower()]


def read_truth(scanner: Scanner) -> bool:
    return read_choice(scanner, "true or false", {"true": True, "false": False})


def read_count(scanner: Scanner, hint: str = "Write digits only, such as 2.") -> int:
    word = read_word(scanner, "a whole number")
    if not re.fullmatch(r"[0-9]{1,9}", word.value):
        raise mistake(word, f"'{word.value}' is not a whole number of at most nine digits", hint)
    return int(word.value)


def read_column_name(scanner: Scanner) -> Text:
    return scanner.name("a column name")


def read_column_names(scanner: Scanner) -> tuple[Text, ...]:
    names = scanner.list_of(read_column_name)
    refuse_repeats(names, "column")
    return names


def refuse_repeats(names: Iterable[Text], what: str) -> None:
    seen = set()
    for name in names:
        folded = name.value.strip('"').lower()
        if folded in seen:
            raise mistake(name, f"the {what} '{name.value}' is listed twice", "Keep one. Case does not set them apart.")
        seen.add(folded)


def double_quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def read_table_reference(scanner: Scanner, most_parts: int = 3) -> Text:
    """A dotted name, as standard SQL: parts that were quoted in any way are double-quoted."""
    start = scanner.index
    parts: list[str] = []
    while not parts or scanner.take("."):
        quoted = scanner.at(QUOTES)
        part = scanner.name("the name of a table").value
        parts.append(double_quoted(part) if quoted else part)
    if len(parts) > most_parts:
        raise scanner.error("a table's name has at most three parts", "Write catalog.schema.table.", at=start)
    return scanner.text(".".join(parts), start)
