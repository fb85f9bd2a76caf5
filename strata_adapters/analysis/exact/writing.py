"""A query or an expression, written in the warehouse's dialect with the meaning that it has in the project's."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from sqlglot import ErrorLevel, exp
from sqlglot.errors import SqlglotError

from strata_adapters.analysis.exact.engines import engine_of, source_engine
from strata_adapters.analysis.exact.engines.engine import STANDARD
from strata_adapters.analysis.exact.expressions import Kinds, Pair
from strata_adapters.analysis.exact.queries import Input, Queries
from strata_adapters.analysis.exact.scopes import Scope
from strata_adapters.analysis.exact.spelling import Speller
from strata_adapters.analysis.exact.syntax import parse_keeping, read_tree
from strata_adapters.analysis.exact.values import Unlisted, kind_of
from strata_adapters.analysis.parsing import refusing_failures
from strata_adapters.analysis.query import Foreign, Reference, slot
from strata_adapters.analysis.references import reference_to
from strata_adapters.analysis.splicing import own_name
from strata_adapters.dialect import Dialect
from strata_adapters.errors import Position, ProjectError
from strata_adapters.language.declarations import Text, locate
from strata_adapters.tables import Column

#: The columns of a table; None if they are not known.
Columns = Sequence[Column] | None
#: The columns that the warehouse gives a query; None if it refuses that.
Describe = Callable[[str], Columns]


class _StandardSQL(Dialect):
    """Spells standard SQL, and folds names as the warehouse does."""

    def __init__(self, dialect: Dialect) -> None:
        self.name, self._fold = dialect.name, dialect.fold

    def fold(self, name: str) -> str:
        return self._fold(name)


def write(
    foreign: Foreign,
    references: Sequence[Reference],
    origin: Text,
    dialect: Dialect,
    inputs: Sequence[Columns] = (),
    row: Columns = None,
    describe: Describe | None = None,
) -> str:
    """`inputs` has the columns behind each reference, and `row` those that an expression is over.

    Without `describe`, types are not known yet. They are guessed, and only what no type would let pass is refused.
    """
    target = engine_of(dialect)

    def kinds(columns: Columns) -> Kinds | None:
        return None if columns is None else [(each.name, kind_of(each.type, target.singles)) for each in columns]

    def input_at(table: exp.Table) -> Input | None:
        if (reference := reference_to(table, dialect)) is None:
            return None
        alike = [
            each
            for each in references
            if (each.name, each.stored, each.patterns) == (reference.name, reference.stored, reference.patterns)
        ]
        number = references.index(reference if reference in alike else alike[0])
        return slot(number), own_name(table, number), kinds(inputs[number] if inputs else None)

    def kinds_of_query(sql: str) -> Kinds | None:
        return kinds(describe(sql) or ()) if describe else None

    speller = Speller(target, _StandardSQL(dialect) if target is STANDARD else dialect)
    queries = Queries(Pair(source_engine(foreign.dialect), speller, foreign.functions, kinds_of_query), input_at)
    try:
        with refusing_failures(origin):
            tree = read_tree(foreign.sql, foreign.dialect, foreign.functions)
            if foreign.is_expression:
                scope = Scope()
                scope.add(queries.table("", kinds(row) or (), row is None))
                sql = speller.settled(queries.expressions(scope).value(tree)).sql
            else:
                sql = queries.rows(tree, None).sql
            return _through_sqlglot(sql, foreign, dialect) if target is STANDARD else sql
    except Unlisted as unlisted:
        raise refusal(unlisted, foreign, origin, dialect) from None


def refusal(unlisted: Unlisted, foreign: Foreign, origin: Text, dialect: Dialect) -> ProjectError:
    return ProjectError(
        f"{unlisted.construct} cannot be translated from {foreign.dialect} to {dialect.name}:"
        " it is not known to mean the same there",
        hint=ways_out(dialect, unlisted.function),
        position=_position(unlisted, foreign.sql, origin),
    )


def ways_out(dialect: Dialect, function: str) -> str:
    return (
        f'Write the project in the warehouse\'s dialect, with dialect = "{dialect.sqlglot_name}" in strata.toml. '
        f'Or declare the function there, and it passes as written: functions = ["{function or "its_name"}"]'
    )


def _position(unlisted: Unlisted, sql: str, origin: Text) -> Position:
    """The parser keeps the places of names and constants, so look for the construct's first word before them."""
    word = unlisted.function or re.split(r"[ (]", unlisted.construct)[0]
    starts = [node.meta["start"] for node in unlisted.node.walk() if "start" in node.meta]
    if sql != origin.value or not starts:
        return locate(origin, word)
    line = sql.rfind("\n", 0, min(starts)) + 1
    found = sql.lower().rfind(word.lower(), line, min(starts) + len(word)) if len(word) > 3 else -1
    return origin.position(found if found >= 0 else min(starts))


def _through_sqlglot(sql: str, foreign: Foreign, dialect: Dialect) -> str:
    """Standard SQL, for a dialect that has no spellings of its own."""
    tree = parse_keeping(re.sub("\0@(\\w+)\0", r"strata_slot_\1_", sql), "duckdb", foreign.functions)
    try:
        sql = dialect.adapt(tree).sql(dialect.sqlglot_name, unsupported_level=ErrorLevel.RAISE, pretty=True)
    except SqlglotError as error:
        raise Unlisted(f"this SQL ({error})", exp.Null()) from None
    return re.sub(r"strata_slot_([a-z\d]+)_", lambda found: slot(found[1]), sql)
