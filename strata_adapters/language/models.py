"""Reads a `model` declaration."""

from __future__ import annotations

from strata_adapters.language.checks import CHECK
from strata_adapters.language.clauses import (
    Clause,
    Clauses,
    by_keyword,
    read_column_name,
    read_column_names,
    read_count,
    read_quoted,
    read_table_reference,
    read_truth,
)
from strata_adapters.language.declarations import ModelDeclaration, Text
from strata_adapters.language.labels import CATALOG_CLAUSES, DESCRIPTION, labels_of
from strata_adapters.language.merging import MERGE_CLAUSES, merge_clauses
from strata_adapters.language.partition_keys import read_partition_keys
from strata_adapters.language.publishing import (
    COLUMNS,
    GRANTS,
    MATERIALIZED,
    PUBLISHING_CLAUSES,
    RENAMED_FROM,
    SCHEMA,
    TAGS,
)
from strata_adapters.language.python import PYTHON, PYTHON_CLAUSES, check_python_model, python_clauses
from strata_adapters.language.scanner import Scanner, mistake, one_of
from strata_adapters.language.sql_block import read_sql_block
from strata_adapters.language.thresholds import (
    WrittenThreshold,
    freshness_clauses,
    read_deadline,
    read_span,
    read_thresholds,
)


def read_model(scanner: Scanner) -> ModelDeclaration:
    name = scanner.name("the model's name")
    contract = _read_contract_name(scanner)
    clauses = Clauses(scanner, _CLAUSES, f"model '{name.value}'")
    _check_one_body(name, clauses)
    model = ModelDeclaration(
        name,
        sql=clauses.get(SQL),
        sql_file=clauses.get(SQL_FILE) or clauses.get(PYTHON),
        copy_of=clauses.get(FROM),
        contract=contract,
        partition_by=clauses.get(PARTITION_BY) or (),
        primary_key=clauses.get(PRIMARY_KEY) or (),
        freshness=freshness_clauses(clauses.get(FRESHNESS), clauses.get(FRESHNESS_COLUMN)),
        staleness_ok=clauses.get(STALENESS_OK) or False,
        merge=merge_clauses(clauses),
        frozen_after=clauses.get(FROZEN_AFTER),
        checks=clauses.every(CHECK),
        batch_size=clauses.get(BATCH_SIZE),
        at_most_every=clauses.get(AT_MOST_EVERY),
        due_by=clauses.get(DUE_BY),
        description=clauses.get(DESCRIPTION),
        labels=labels_of(clauses),
        materialized=clauses.get(MATERIALIZED),
        schema=clauses.get(SCHEMA),
        tags=clauses.get(TAGS) or (),
        grants=clauses.get(GRANTS),
        column_descriptions=clauses.get(COLUMNS) or (),
        renamed_from=clauses.get(RENAMED_FROM) or (),
        python=python_clauses(clauses),
    )
    if model.python:
        check_python_model(model, clauses, FROZEN_AFTER, BATCH_SIZE, *(MERGE_CLAUSES if model.merge else ()))
    if model.materialized == "view" and model.needs_table:
        [clause, *_] = clauses.among(*_OF_TABLES)
        hint = "A view stores no rows, and is always current. Remove the clause, or make the model a table."
        raise clauses.error(clause, f"{clause.keyword} does not go with materialized: view", hint)
    if model.frozen_after is not None:
        _check_can_freeze(model, clauses)
    if model.batch_size is not None and (not model.batch_size or model.merge or not model.partition_by):
        problem = (
            "does not go with merging" if model.merge else "needs partition_by" if model.batch_size else "cannot be 0"
        )
        raise clauses.error(BATCH_SIZE, f"batch_size {problem}", "It is the number of partitions to build at a time.")
    return model


def _read_contract_name(scanner: Scanner) -> Text | None:
    form = "Write model NAME -> contract NAME { ... }."
    if not scanner.take("->"):
        if scanner.peek_word().lower() == "contract" or scanner.at((":", "=>", "\u2192")):
            raise scanner.error("expected '->' or '{'", form)
        return None
    keyword = scanner.word("'contract'", form)
    if keyword.value.lower() != "contract":
        hint = form if scanner.at("{") else one_of(keyword.value, ["contract"])
        raise mistake(keyword, f"expected 'contract', found '{keyword.value}'", hint)
    scanner.take(":")
    return scanner.name("the contract's name")


def _check_one_body(name: Text, clauses: Clauses) -> None:
    bodies = clauses.among(SQL, SQL_FILE, FROM, PYTHON)
    if not bodies:
        hint = 'Add sql { select ... }, sql_file: "name.sql", from TABLE or python: "name.py".'
        raise mistake(name, f"model '{name.value}' has no SQL", hint)
    if len(bodies) > 1:
        message = f"model '{name.value}' has both '{bodies[0].keyword}' and '{bodies[1].keyword}'"
        raise clauses.error(bodies[1], message, "Keep one of sql, sql_file, from and python.")


def _check_can_freeze(model: ModelDeclaration, clauses: Clauses) -> None:
    if model.merge:
        hint = "A merging model already keeps its history. Remove frozen_after."
        raise clauses.error(FROZEN_AFTER, f"frozen_after does not go with merge_strategy: {model.merge.strategy}", hint)
    if not model.partition_by:
        raise clauses.error(FROZEN_AFTER, "frozen_after needs partition_by", "Add a date key, as in partition_by [ds].")


def _read_freshness(scanner: Scanner) -> tuple[WrittenThreshold, ...]:
    return read_thresholds(scanner, _CLAUSES)


SQL = Clause("sql", read_sql_block)
SQL_FILE = Clause("sql_file", read_quoted)
FROM = Clause("from", read_table_reference)
PARTITION_BY = Clause("partition_by", read_partition_keys)
PRIMARY_KEY = Clause("primary_key", read_column_names)
FRESHNESS = Clause("freshness", _read_freshness)
FRESHNESS_COLUMN = Clause("freshness_column", read_column_name)
STALENESS_OK = Clause("staleness_ok", read_truth)
FROZEN_AFTER = Clause("frozen_after", read_span)
BATCH_SIZE = Clause("batch_size", read_count)
AT_MOST_EVERY = Clause("at_most_every", read_span)
DUE_BY = Clause("due_by", read_deadline)

_OF_TABLES = (PARTITION_BY, FRESHNESS, FRESHNESS_COLUMN, STALENESS_OK, AT_MOST_EVERY, DUE_BY, *MERGE_CLAUSES)
_CLAUSES = by_keyword(
    SQL,
    SQL_FILE,
    FROM,
    PARTITION_BY,
    PRIMARY_KEY,
    FRESHNESS,
    FRESHNESS_COLUMN,
    STALENESS_OK,
    FROZEN_AFTER,
    CHECK,
    BATCH_SIZE,
    AT_MOST_EVERY,
    DUE_BY,
    *CATALOG_CLAUSES,
    *MERGE_CLAUSES,
    *PUBLISHING_CLAUSES,
    *PYTHON_CLAUSES,
)
