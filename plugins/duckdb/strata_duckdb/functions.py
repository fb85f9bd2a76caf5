"""Finds users' macros and types, and the functions whose answers depend on more than their arguments and the zone."""

from __future__ import annotations

import re
from dataclasses import dataclass

from strata_adapters.user_objects import UserObject
from strata_duckdb.dialect import DIALECT
from strata_duckdb.session import Session

# DuckDB calls whatever follows the zone, such as `year` or `+` on an instant, consistent only within a query.
_FUNCTIONS = """
SELECT function_name,
       bool_or(NOT internal
               OR stability = 'VOLATILE'
               OR (stability <> 'CONSISTENT' AND NOT (len(parameter_types) > 0 AND regexp_matches(
                   concat(CAST(parameter_types AS VARCHAR), return_type), 'TIME ZONE|TIMESTAMPTZ')))) AS varies,
       bool_and(function_type IN ('table', 'table_macro')) AS is_table_function,
       string_agg(macro_definition, ' ') FILTER (function_type = 'macro' OR NOT internal) AS definition,
       bool_or(NOT internal), bool_or(internal)
FROM duckdb_functions() GROUP BY 1 HAVING varies OR is_table_function OR definition IS NOT NULL
"""
# `age` with one argument reads the clock. The others are keywords, or describe the installation.
_UNSTABLE = {"age", "current_time", "current_timestamp", "localtime", "localtimestamp"}
_UNSTABLE |= {"getenv", "user_agent", "version", "extension_versions"}
# Volatile only so that the optimizer does not run it early.
_STABLE = {"error"}
_PURE_TABLE_FUNCTIONS = {"generate_series", "json_each", "json_tree", "range", "repeat_row", "unnest"}
# Whether these read something that Strata can observe depends on their path, which the core judges.
_FILE_READERS = re.compile(r"parquet_scan|read_(?:parquet|csv|json|ndjson)(?:_auto)?")
# What the parser makes of operators and of syntax such as `count(*)`, `a[1]` and `interval 1 day`.
_IMPLIED = re.compile(
    r"\W+|count_star|date_part|timezone|array_(?:extract|slice)|list_(?:value|apply|filter)|struct_(?:pack|extract)"
    r"|row|map|contains|[lr]trim|i?(?:not_i?)?like_escape|regexp_full_match|json_extract|trunc|to_\w+s"
)
_CALL = re.compile(r'(\w+)"?\(|\b(current_\w+|localtime\w*)')


@dataclass(frozen=True)
class Functions:
    unstable: frozenset[str]
    macro_definitions: str
    users_macros: tuple[UserObject, ...]


def survey_functions(session: Session) -> Functions:
    """One pass over the catalog of functions, which takes DuckDB as long for one name as for all."""
    unstable = set(_UNSTABLE)
    macros, users, built_in = {}, [], set()
    for written, varies, is_table_function, definition, is_users, is_built_in in session.execute(_FUNCTIONS):
        name = written.lower()
        reads_outside = is_table_function and name not in _PURE_TABLE_FUNCTIONS and not _FILE_READERS.fullmatch(name)
        if reads_outside or (varies and (definition or name not in _STABLE)):
            unstable.add(name)
        if definition:
            macros[name] = definition
        users += [name] if is_users else []
        built_in |= {name} if is_built_in else set()
    calls = {name: {called or word for called, word in _CALL.findall(body.lower())} for name, body in macros.items()}
    while tainted := {name for name, called in calls.items() if name not in unstable and called & unstable}:
        unstable |= tainted
    found = []
    for name in users:
        # The catalog does not show a parameter's default, so no macro is known by its definition alone.
        callers = [caller for caller in calls if name in calls[caller] and caller not in users]
        anywhere = name in built_in and _IMPLIED.fullmatch(name)
        for sign in [""] if anywhere else [f"{each}(" for each in (name, *callers)]:
            found.append(UserObject("macro", name, macros.get(name, ""), False, (sign,) if sign else ()))
    return Functions(frozenset(unstable), " ".join(macros.values()), tuple(found))


def users_types(session: Session) -> list[UserObject]:
    """The catalog does not say what a type stands for, but a value of it does."""
    listed = session.execute("SELECT database_name, schema_name, type_name FROM duckdb_types() WHERE NOT internal")
    if not listed:
        return []
    values = ", ".join(f"CAST(NULL AS {'.'.join(map(DIALECT.quote, parts))})" for parts in listed)
    described = session.execute(f"DESCRIBE SELECT {values}")
    return [
        UserObject("type", name, f"{schema} {row[1]}", True, (name,))
        for (_, schema, name), row in zip(listed, described, strict=True)
    ]
