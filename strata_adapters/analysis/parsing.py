"""SQL text -> tree, with errors placed in the user's file; and which names in a tree are CTEs."""

from __future__ import annotations

import logging
import re
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import pairwise

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError, TokenError
from sqlglot.parser import Parser
from sqlglot.tokenizer_core import Token, TokenType

from strata_adapters.analysis.query import REF_MARK
from strata_adapters.errors import Position, ProjectError, did_you_mean
from strata_adapters.language.declarations import Text, locate

# sqlglot logs what it falls back on; Strata raises an error of its own for those cases.
logging.getLogger("sqlglot").addHandler(logging.NullHandler())

_LONGEST, _MOST_TOKENS = 1_000_000, 200_000
_DEEPEST = 5_000
_LONGEST_INTERVAL = 1_000
_MOST_REREAD, _REREADS_OF_EACH_TOKEN = 100_000, 10
# What word processors and web pages put in. Warehouses take most of it for part of a name: `a -b` becomes an alias.
_PASTED = re.compile(
    r"(?P<quote>[\u2018-\u201f\xab\xbb])|(?P<dash>[\u2010-\u2015\u2212])"
    r"|(?P<space>[^\S\x00-\x7f]|[\xad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff])"
)
_RETYPE = {
    "quote": ("the smart quote {0}", "Replace typographic (smart) quotes with plain ' or \"."),
    "dash": ("the typographic dash {0}", "Type a plain -, or -- for a comment."),
    "space": ("a non-breaking or invisible space (U+{1:04X})", "Type a plain space instead, or remove it."),
}
_COMMENT = re.compile(r"(?:--|#|//)[^\n]*|/\*(?s:.*\*/|.*)")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_NODE_CLASS = re.compile(r"Required keyword: '\w+' missing for <class '[\w.]*?(\w+)'>")
_TOKEN = re.compile(r"<Token token_type: [\w.]+, text: (.*?), line: .*?>")


def check_dialect(name: str) -> None:
    try:
        sqlglot.Dialect.get_or_raise(name)
    except ValueError:
        names = [dialect.value for dialect in sqlglot.Dialects if dialect.value]
        hint = did_you_mean(name, names) or f"Choose one of: {', '.join(names)}."
        raise ProjectError(f"strata.toml names the unknown SQL dialect '{name}'", hint=hint) from None


def parse_sql(sql: str, origin: Text, dialect: str) -> exp.Expr:
    """The one statement or expression in `sql`, which is what `origin` rendered to."""
    check_dialect(dialect)
    start = locate(origin, "")
    if "\0" in sql:
        raise ProjectError("the SQL holds a NUL character", hint="Remove it.", position=start)
    if len(sql) > _LONGEST:
        raise _too_long(f"{_LONGEST:,} characters", origin)
    with refusing_failures(origin):
        trees = [tree for tree in _parse(sql, origin, dialect) if tree and not isinstance(tree, exp.Semicolon)]
    if len(trees) != 1:
        problem = f"there are {len(trees)} statements here" if trees else "the SQL is empty"
        raise ProjectError(problem, hint="Write exactly one; join steps with WITH.", position=start)
    if len(sql) > _DEEPEST and _depth(trees[0]) > _DEEPEST:
        hint = "Use IN or a join in place of a long chain of ORs, or split the SQL into models."
        raise ProjectError(f"the SQL chains more than {_DEEPEST:,} operations", hint=hint, position=start)
    return trees[0]


@contextmanager
def refusing_failures(origin: Text) -> Iterator[None]:
    """Makes a ProjectError of what sqlglot raises for SQL that it did not foresee, such as a call without arguments."""
    try:
        yield
    except (RecursionError, _Backtracking):
        raise too_deep(origin) from None
    except (SqlglotError, ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError) as error:
        message = f"the SQL cannot be understood: {str(error)[:200] or type(error).__name__}"
        hint = "Look for a function with a missing or wrong argument, or write that part another way."
        raise ProjectError(message, hint=hint, position=locate(origin, "")) from None


def _parse(sql: str, origin: Text, dialect: str) -> list[exp.Expr | None]:
    reader = sqlglot.Dialect.get_or_raise(dialect)
    try:
        tokens = reader.tokenize(sql)
    except TokenError:
        is_smart = any(found["quote"] for found in _PASTED.finditer(sql))
        hint = _RETYPE["quote"][1] if is_smart else "Look for a quote or a comment that is never closed."
        raise ProjectError("the SQL cannot be read", hint=hint, position=locate(origin, "")) from None
    if len(tokens) > _MOST_TOKENS:
        raise _too_long(f"{_MOST_TOKENS:,} words and signs", origin)
    # sqlglot's pattern for an interval takes quadratic time.
    for word, text in pairwise(tokens):
        if word.token_type is TokenType.INTERVAL and len(text.text) > _LONGEST_INTERVAL:
            message, hint = f"an interval is longer than {_LONGEST_INTERVAL:,} characters", "Is a quote left open?"
            raise ProjectError(message, hint=hint, position=locate(origin, word.text))
    if not sql.isascii():
        _refuse_pasted(sql, tokens, origin)
    try:
        trees = _with_budget(reader.parser_class)(dialect=reader).parse(tokens, sql)
    except ParseError as error:
        if isinstance(error.__cause__, RecursionError):
            raise too_deep(origin) from None
        raise _syntax_error(error, sql, origin, dialect) from None
    _refuse_open_bracket(sql, tokens, origin)
    return trees


def _refuse_open_bracket(sql: str, tokens: list[Token], origin: Text) -> None:
    """The parser forgives some calls their closing bracket, and no warehouse does."""
    opened = []
    for token in tokens:
        if token.token_type is TokenType.L_PAREN:
            opened.append(token)
        elif token.token_type is TokenType.R_PAREN and opened:
            opened.pop()
    if opened:
        position = _place(sql, origin, opened[-1].line, opened[-1].col, "(")
        raise ProjectError("a bracket in the SQL is never closed", hint="Add the missing ).", position=position)


class _Backtracking(Exception):
    """Not a ParseError, after which the parser would try another way."""


@cache
def _with_budget(parser: type[Parser]) -> type[Parser]:
    """sqlglot reads `date(date(…))` and joins without ON twice at each level, so thirty levels would take for ever."""

    class Budgeted(parser):  # type: ignore[misc, valid-type]
        reread = 0

        def _retreat(self, index: int) -> None:
            self.reread += self._index - index
            if self.reread > _MOST_REREAD and self.reread > _MOST_REREAD + _REREADS_OF_EACH_TOKEN * len(self._tokens):
                raise _Backtracking
            parser._retreat(self, index)

    try:
        Budgeted()
    except TypeError:  # The compiled build of sqlglot takes no subclass.
        return parser
    return Budgeted


def _depth(tree: exp.Expr) -> int:
    level, depth = [tree], 0
    while level:
        level, depth = [child for node in level for child in node.iter_expressions()], depth + 1
    return depth


def _refuse_pasted(sql: str, tokens: list[Token], origin: Text) -> None:
    """Typography is welcome in strings, quoted names and comments, and nowhere else."""
    if _SURROGATE.search(sql):
        raise ProjectError("the SQL is not valid Unicode", hint="Write it in UTF-8.", position=locate(origin, ""))
    starts, index = [token.start for token in tokens], 0
    while found := _PASTED.search(sql, index):
        following = bisect_right(starts, found.start())
        start, index = (starts[following - 1], tokens[following - 1].end + 1) if following else (0, 0)
        if found.start() >= index:
            start, index = index, starts[following] if following < len(starts) else len(sql)
            found = _PASTED.search(_COMMENT.sub(lambda comment: " " * len(comment[0]), sql[start:index]))
        else:
            name = tokens[following - 1].token_type.name
            found = None if name.endswith(("STRING", "IDENTIFIER", "HINT")) else _PASTED.search(sql[start:index])
        if found:
            what, hint = _RETYPE[str(found.lastgroup)]
            offset = start + found.start() if sql == origin.value else max(origin.value.find(found[0]), 0)
            message = f"the SQL holds {what.format(found[0], ord(found[0]))}"
            raise ProjectError(message, hint=hint, position=origin.position(offset))


def _too_long(limit: str, origin: Text) -> ProjectError:
    hint = "Split it into models. Data belongs in a file that a source names."
    return ProjectError(f"the SQL is longer than {limit}", hint=hint, position=locate(origin, ""))


def too_deep(origin: Text) -> ProjectError:
    hint = "Move inner queries and calls into CTEs or into models of their own, and give each JOIN its ON."
    return ProjectError("the SQL is nested too deeply", hint=hint, position=locate(origin, ""))


def _syntax_error(error: ParseError, sql: str, origin: Text, dialect: str) -> ProjectError:
    first = error.errors[0] if error.errors else {}
    word = str(first.get("highlight") or "")
    cause = _NODE_CLASS.sub(lambda match: f"incomplete {match[1].upper()}", str(first.get("description") or error))
    cause = _TOKEN.sub(r"'\1'", cause).replace("Invalid expression / Unexpected token", "unexpected text")
    hint = f"It was read as {dialect} SQL; `dialect` in strata.toml names another."
    if sql.lstrip().startswith("```"):
        hint = "Remove the Markdown fence around the text."
    elif any(found["quote"] for found in _PASTED.finditer(sql)):
        hint = f"{hint} {_RETYPE['quote'][1]}"
    return ProjectError(
        f"the SQL is not valid near '{word}': {cause}",
        hint=hint,
        position=_place(sql, origin, int(first.get("line") or 1), int(first.get("col") or 1), word),
    )


def _place(sql: str, origin: Text, line: int, end_column: int, word: str) -> Position:
    if sql != origin.value:
        return locate(origin, word)
    line_start = sum(len(text) + 1 for text in sql.split("\n")[: line - 1])
    return origin.position(max(line_start, line_start + end_column - len(word)))


def cte_named(table: exp.Table) -> exp.CTE | None:
    """The CTE that a table's name means, if one is in scope. `ref()` never means a CTE."""
    if table.db or not isinstance(table.this, exp.Identifier) or _is_ref(table):
        return None
    name = table.name.lower()
    path: list[exp.Expr] = [table]
    while (node := path[-1].parent) is not None:
        clause = node.args.get("with_")
        if isinstance(clause, exp.With):
            visible = clause.expressions
            if path[-1] is clause and not clause.recursive:
                visible = visible[: path[-2].index]
            for cte in visible:
                if cte.alias.lower() == name:
                    assert isinstance(cte, exp.CTE)
                    return cte
        path.append(node)
    return None


def _is_ref(table: exp.Table) -> bool:
    """sqlglot hangs a comment on the token before it or after it, so look at the clause as well."""
    holders = [table, table.this, table.parent if isinstance(table.parent, exp.From | exp.Join) else table]
    return any(f"/*{comment}*/" == REF_MARK for holder in holders for comment in holder.comments or ())


def from_items(select: exp.Expr) -> list[exp.Expr]:
    """What a SELECT reads from, left to right."""
    first = select.args.get("from_")
    return [clause.this for clause in ([first] if first else []) + list(select.args.get("joins") or ())]
