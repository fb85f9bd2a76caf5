"""Reads the clauses that say where a model is kept, who may read it, and what its columns mean."""

from __future__ import annotations

from typing import Literal

from strata_adapters.language.clauses import Clause, entries, read_choice, refuse_repeats
from strata_adapters.language.declarations import Text
from strata_adapters.language.scanner import Scanner, mistake

_KINDS: dict[str, Literal["table", "view"]] = {"table": "table", "view": "view"}


def _read_names(scanner: Scanner, what: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name.value for name in scanner.list_of(lambda each: each.name(what))))


def _read_tags(scanner: Scanner) -> tuple[str, ...]:
    tags = scanner.list_of(lambda each: each.name("a tag"))
    if odd := next((tag for tag in tags if not is_tag(tag.value)), None):
        raise mistake(odd, f"'{odd.value}' cannot be selected as a tag", "Use letters, digits, _, - and dots.")
    return tuple(tag.value for tag in tags)


def is_tag(text: str) -> bool:
    return bool(text) and all(mark.isalnum() or mark in "_-." for mark in text)


def _read_descriptions(scanner: Scanner) -> tuple[tuple[Text, str], ...]:
    found = []
    for _ in entries(scanner, "columns"):
        name = scanner.name("a column name or '}'")
        scanner.take(":")
        found.append((name, scanner.string("its description, in quotes", many_lines=True).value))
    refuse_repeats((name for name, _ in found), "column")
    return tuple(found)


def _read_former_name(scanner: Scanner) -> tuple[Text, ...]:
    first = scanner.name("the model's former name")
    return (first, scanner.name("the model's former name")) if scanner.take(".") else (first,)


MATERIALIZED = Clause("materialized", lambda scanner: read_choice(scanner, "table or view", _KINDS))
SCHEMA = Clause("schema", lambda scanner: scanner.name("the schema's name").value)
TAGS = Clause("tags", _read_tags)
GRANTS = Clause("grants", lambda scanner: _read_names(scanner, "a role"))
COLUMNS = Clause("columns", _read_descriptions)
RENAMED_FROM = Clause("renamed_from", _read_former_name)
PUBLISHING_CLAUSES = (MATERIALIZED, SCHEMA, TAGS, GRANTS, COLUMNS, RENAMED_FROM)
