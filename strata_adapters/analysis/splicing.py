"""Puts slots into the user's own text, where its inputs are named and where it reads the clock."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from sqlglot import TokenType, exp, parse_one, tokenize
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token

from strata_adapters.analysis.query import CLOCK_CALLS, slot
from strata_adapters.analysis.volatility import clock_slot

#: Each table node that is an input, with the number of its reference.
Inputs = list[tuple[exp.Table, int]]
#: Where a piece of the text starts and ends, and what takes its place.
Edit = tuple[int, int, str]

_CLOCK_KEYWORDS = frozenset({"current_date", "current_timestamp", "localtimestamp", "sysdate"})
_MARK = "strata_clock_"


def splice(sql: str, tree: exp.Expr, inputs: Inputs, dialect: str, more: Sequence[Edit] = ()) -> str | None:
    """The user's text with slots for the inputs; None where the parser kept no positions."""
    has_calls = any(isinstance(table.this, exp.Func) for table, _ in inputs)
    tokens = tokenize(sql, dialect) if has_calls or ";" in sql else []
    edits = [*more, *((t.start, t.end + 1, "") for t in tokens if t.token_type is TokenType.SEMICOLON)]
    try:
        for table, number in inputs:
            alias = f" AS {own_name(table, number).sql(dialect, comments=False)}" if needs_alias(table) else ""
            end = table.this.meta["end"] + 1
            end = call_end(tokens, end) if isinstance(table.this, exp.Func) else end
            edits.append((table.parts[0].meta["start"], end, slot(number) + alias))
        for column in schema_qualifiers(tree, inputs):
            edits.append((column.parts[0].meta["start"], column.args["table"].meta["start"], ""))
    except KeyError:
        return None
    sql = edited(sql, edits)
    # A last line that ends in a comment must not swallow what Strata puts after it.
    return sql.strip() + ("\n" if "--" in sql or "#" in sql or "//" in sql else "")


def clock_edits(sql: str, dialect: str) -> list[Edit] | None:
    """A slot for each use of the clock; None unless all were found.

    The parser keeps no position for a keyword. So each likely place is marked, and the marked text is parsed again.
    """
    try:
        likely = [(*at, parse_one(sql[slice(*at)], read=dialect)) for at in _likely_clocks(tokenize(sql, dialect))]
        clocks = [(start, end, node) for start, end, node in likely if clock_slot(node)]
        marked = parse_one(edited(sql, [(start, end, f"{_MARK}{start} ") for start, end, _ in clocks]), read=dialect)
    except SqlglotError:
        return None
    marks = {column.name: column for column in marked.find_all(exp.Column) if column.name.startswith(_MARK)}
    if len(marks) != len(clocks) or any(map(clock_slot, marked.walk())):
        return None
    return [
        (start, end, clock_stand_in(node, marks[f"{_MARK}{start}"]).sql(dialect, comments=False) + " ")
        for start, end, node in clocks
    ]


def clock_stand_in(clock: exp.Expr, place: exp.Expr) -> exp.Expr:
    """The slot for a use of the clock. If its `place` is a whole column, that keeps a name."""
    value: exp.Expr = exp.Var(this=slot(str(clock_slot(clock))))
    if isinstance(clock, exp.Localtimestamp):
        value = exp.cast(value, "timestampntz")
    is_column = isinstance(place.parent, exp.Select) and place.arg_key == "expressions"
    return exp.alias_(value, clock.sql(comments=False).lower().strip("()"), quoted=True) if is_column else value


def needs_alias(table: exp.Table) -> bool:
    return not table.args.get("alias") and not isinstance(table.parent, exp.Summarize | exp.Describe)


def own_name(table: exp.Table, number: int) -> exp.Identifier:
    return table.this.copy() if isinstance(table.this, exp.Identifier) else exp.to_identifier(f"files_{number}")


def schema_qualifiers(tree: exp.Expr, inputs: Inputs) -> list[exp.Column]:
    """Columns written `schema.table.column`. The table gets an alias, so the schema must go."""
    tables = {(table.db.lower(), table.name.lower()) for table, _ in inputs if not table.alias}
    return [c for c in tree.find_all(exp.Column) if c.db and (c.db.lower(), c.table.lower()) in tables]


def edited(sql: str, edits: Sequence[Edit]) -> str:
    pieces, done = [], 0
    for start, end, text in sorted(edits):
        if start >= done:
            pieces += [sql[done:start], text]
            done = end
    return "".join([*pieces, sql[done:]])


def _likely_clocks(tokens: Sequence[Token]) -> Iterator[tuple[int, int]]:
    for at, token in enumerate(tokens):
        word, is_text = token.text.lower(), token.token_type.name.endswith("STRING")
        if is_text or (at and tokens[at - 1].token_type in (TokenType.DOT, TokenType.ALIAS)):
            continue
        if word in CLOCK_CALLS and at + 1 < len(tokens) and tokens[at + 1].token_type is TokenType.L_PAREN:
            yield token.start, call_end(tokens, token.end + 1)
        elif word in _CLOCK_KEYWORDS:
            yield token.start, token.end + 1


def call_end(tokens: Sequence[Token], name_end: int) -> int:
    """Where the brackets that follow a function's name are closed."""
    depth = 0
    for token in (each for each in tokens if each.start >= name_end):
        depth += (token.token_type is TokenType.L_PAREN) - (token.token_type is TokenType.R_PAREN)
        if depth == 0:
            return token.end + 1
    return name_end
