"""Reads the clauses of a Python model."""

from __future__ import annotations

from typing import Any

from strata_adapters.language.clauses import (
    Clause,
    Clauses,
    read_quoted,
    read_table_reference,
    read_truth,
    refuse_repeats,
)
from strata_adapters.language.declarations import ModelDeclaration, PythonClauses, Text
from strata_adapters.language.scanner import Scanner, mistake


def python_clauses(clauses: Clauses) -> PythonClauses | None:
    if clauses.get(PYTHON):
        return PythonClauses(clauses.get(INPUTS) or (), clauses.get(INDEPENDENT_PARTITIONS) or False)
    for clause in clauses.among(INPUTS, INDEPENDENT_PARTITIONS):
        hint = "Strata finds that out from a model's SQL. Remove the clause."
        raise clauses.error(clause, f"{clause.keyword} is only for a model with a python clause", hint)
    return None


def check_python_model(model: ModelDeclaration, clauses: Clauses, *only_for_sql: Clause[Any]) -> None:
    if model.materialized == "view":
        hint = "A warehouse cannot run its code. Remove `materialized`."
        raise clauses.error(PYTHON, "a Python model cannot be a view", hint)
    for clause in clauses.among(*only_for_sql):
        hint = f"Move the clause to a SQL model that reads this one: model NAME {{ from {model.name.value} ... }}"
        raise clauses.error(clause, f"{clause.keyword} does not go with python", hint)
    if clauses.get(INDEPENDENT_PARTITIONS) and not model.partition_by:
        hint = "Name the columns that the inputs and the result share, as in partition_by [ds]."
        raise clauses.error(INDEPENDENT_PARTITIONS, "independent_partitions needs partition_by", hint)


def _read_file_name(scanner: Scanner) -> Text:
    name = read_quoted(scanner)
    if not name.value.lower().endswith(".py") or "\n" in name.value:
        hint = 'Put the code in a file, and name that: python: "scores.py"'
        raise mistake(name, "python takes the name of a .py file", hint)
    return name


def _read_inputs(scanner: Scanner) -> tuple[Text, ...]:
    names = scanner.list_of(read_table_reference)
    refuse_repeats(names, "input")
    return names


PYTHON = Clause("python", _read_file_name)
INPUTS = Clause("inputs", _read_inputs)
INDEPENDENT_PARTITIONS = Clause("independent_partitions", read_truth)
PYTHON_CLAUSES = (PYTHON, INPUTS, INDEPENDENT_PARTITIONS)
