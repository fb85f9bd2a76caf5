"""Reads SQL into a tree that says what was written: a call keeps its name and its arguments."""

from __future__ import annotations

import re
from collections.abc import Collection

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.tokenizer_core import Token

from strata_adapters.analysis.query import CLOCK_CALLS
from strata_adapters.rewrites import from_the_leaves

_T = exp.DType
_TYPES = {_T.SMALLINT: "smallint", _T.INT: "integer", _T.BIGINT: "bigint", _T.DOUBLE: "double", _T.DECIMAL: "decimal"}
_TYPES |= {_T.TEXT: "varchar", _T.VARCHAR: "varchar", _T.BOOLEAN: "boolean", _T.DATE: "date"}
_TYPES |= dict.fromkeys([_T.TIMESTAMP, _T.TIMESTAMPNTZ, _T.DATETIME], "timestamp")
_TYPES |= dict.fromkeys([_T.TIMESTAMPTZ, _T.TIMESTAMPLTZ], "timestamptz")
_KEYWORD_CALLS = frozenset({"cast", "try_cast", "safe_cast", "extract", "if", "exists", "any", "all"})
_INNER_KEYWORDS = frozenset({TokenType.FROM, TokenType.FOR, TokenType.IN, TokenType.ALIAS})
_PLAIN_CALLS = frozenset({"quantile_cont", "arg_min", "arg_max", "date_part", "floor", "ceil", "listagg"})
_JSON_CALLS = ("json_extract", "json_extract_string")
_MULTIPLES = {"week": (7, "day"), "quarter": (3, "month")}
#: In the `meta` of a call whose arguments were not set apart by commas: a format for how they were.
WRITTEN = "written"
_MARK = "strata_call_"


def read_tree(sql: str, dialect: str, declared: Collection[str] = ()) -> exp.Expr:
    return from_the_leaves(parse_keeping(sql, dialect, {*declared, *_PLAIN_CALLS}, all_calls=True), _plain)


def parse_keeping(sql: str, dialect: str, names: Collection[str], *, all_calls: bool = False) -> exp.Expr:
    """The tree, in which calls of these names are not taken for functions that sqlglot knows."""
    reader = sqlglot.Dialect.get_or_raise(dialect)
    tokens = reader.tokenize(sql)
    opened: list[tuple[Token, list[Token]]] = []
    for at, token in enumerate(tokens):
        if token.token_type is TokenType.L_PAREN:
            opened.append((tokens[at - 1] if at else token, []))
        elif token.token_type is TokenType.R_PAREN and opened:
            name, inside = opened.pop()
            word, has_keywords = name.text.lower(), any(each.token_type in _INNER_KEYWORDS for each in inside)
            is_name = not name.token_type.name.endswith("STRING") and word not in _KEYWORD_CALLS
            if word in names and is_name and not has_keywords:
                name.token_type, name.text = TokenType.VAR, _MARK + name.text
            elif all_calls and word not in CLOCK_CALLS:
                token.comments = [*token.comments, exp.SQLGLOT_ANONYMOUS]
        elif opened:
            opened[-1][1].append(token)
    tree = next(each for each in reader.parser().parse(tokens, sql) if each and not isinstance(each, exp.Semicolon))
    for node in tree.find_all(exp.Anonymous, exp.Identifier):
        if isinstance(node.this, str):
            node.set("this", node.this.removeprefix(_MARK))
    return tree


def call(name: str, *arguments: exp.Expr | None, form: str = "") -> exp.Anonymous:
    node = exp.Anonymous(this=name, expressions=[each for each in arguments if each is not None])
    node.meta.update({WRITTEN: form} if form else {})
    return node


def given(node: exp.Expr) -> set[str]:
    """The names of the parts that a node has."""
    return {name for name, part in node.args.items() if part is not None and part is not False and part != []}


def _plain(node: exp.Expr) -> exp.Expr:
    """One shape for what can be written in several ways."""
    match node:
        case exp.Is() | exp.Like() | exp.ILike() if node.args.get("negate"):
            node.set("negate", None)
            return exp.Not(this=node)
        case exp.Escape() if isinstance(node.this, exp.Not):
            return exp.Not(this=exp.Escape(this=node.this.this, expression=node.expression))
        case exp.Cast():
            return _cast(node)
        case exp.Interval():
            return _interval(node)
        case exp.Mul():
            return _multiple(node.this, node.expression) or _multiple(node.expression, node.this) or node
        case exp.Neg() if node.this.is_number and isinstance(node.this, exp.Literal) and node.this.name[0] != "-":
            return exp.Literal(this=f"-{node.this.name}", is_string=False)
        case exp.RawString():
            return exp.Literal.string(node.name)
        case exp.Trim() if not node.args.get("collation"):
            side = {"LEADING": "l", "TRAILING": "r"}.get(node.text("position").upper(), "")
            characters = "{1} " * bool(node.expression)
            form = f"{node.text('position') or 'BOTH'} {characters}FROM {{0}}"
            return call(f"{side}trim", node.this, node.expression, form="" if side else form)
        case exp.Extract() if isinstance(node.this, exp.Var | exp.Literal):
            form = re.sub(r"\W", "", node.name) + " FROM {1}"
            return call("extract", exp.Literal.string(node.name.lower()), node.expression, form=form)
        case exp.Substring() if node.args.get("start"):
            return call("substring", node.this, node.args["start"], node.args.get("length"))
        case exp.StrPosition() if given(node) == {"this", "substr"}:
            return call("position", node.args["substr"], node.this, form="{} IN {}")
        case exp.If() if not (isinstance(node.parent, exp.Case) and node.arg_key == "ifs"):
            return exp.Case(ifs=[exp.If(this=node.this, true=node.args["true"])], default=node.args.get("false"))
        case exp.Anonymous() if node.name.lower() == "iff" and len(node.expressions) == 3:
            return _plain(exp.If(**dict(zip(("this", "true", "false"), node.expressions, strict=True))))
        case exp.Anonymous() if node.name.lower() in _JSON_CALLS and _is_path(node.expressions[1:]):
            return _members(node.expressions[0], node.expressions[1].name.split(".")[1:], node.name)
        case exp.IgnoreNulls() if isinstance(node.this, exp.Anonymous) and node.this.expressions:
            first, *others = node.this.expressions
            return call(node.this.name, exp.IgnoreNulls(this=first), *others)
        case exp.JSONExtract() | exp.JSONExtractScalar() if isinstance(node.expression, exp.JSONPath):
            _, *keys = node.expression.expressions
            if (
                keys
                and not node.expressions
                and all(isinstance(key, exp.JSONPathKey) and isinstance(key.this, str) for key in keys)
            ):
                return _members(
                    node.this, [key.this for key in keys], _JSON_CALLS[isinstance(node, exp.JSONExtractScalar)]
                )
    return node


def _cast(node: exp.Cast) -> exp.Expr:
    if given(node) - {"this", "to", "safe"}:
        return node
    name = _TYPES.get(node.to.this) or node.to.this.name.lower()
    sizes = [
        exp.Literal.number(each.name) if each.name.isdecimal() else exp.column(each.name.lower())
        for each in node.to.expressions
    ]
    sizes += [exp.Literal.number(0)] * (name == "decimal" and len(sizes) == 1)
    return call(f"{'try_cast' if node.args.get('safe') else 'cast'} as {name}", node.this, *sizes)


def _interval(node: exp.Interval) -> exp.Expr:
    if not isinstance(node.args.get("unit"), exp.Var) or not node.this:
        return node
    amount, unit = node.this.unnest(), node.text("unit").lower().removesuffix("s")
    factor, unit = _MULTIPLES.get(unit, (1, unit))
    if isinstance(amount, exp.Literal) and re.fullmatch(r"\s*-?[0-9]{1,9}\s*", amount.name):
        amount = exp.Literal(this=str(int(amount.name) * factor), is_string=False)
    elif factor > 1:
        amount = exp.Mul(this=exp.Paren(this=amount), expression=exp.Literal.number(factor))
    return exp.Interval(this=amount, unit=exp.var(unit))


def _multiple(times: exp.Expr, one: exp.Expr) -> exp.Expr | None:
    is_one = isinstance(one, exp.Interval) and one.this == exp.Literal.number(1)
    if is_one and times.unnest().is_int:  # so that it is not taken for a constant interval, whose type may differ
        times = call("cast as integer", times)
    return exp.Interval(this=times, unit=one.args.get("unit")) if is_one else None


def _is_path(arguments: list[exp.Expr]) -> bool:
    return len(arguments) == 1 and arguments[0].is_string and bool(re.fullmatch(r"\$(\.\w+)+", arguments[0].name))


def _members(value: exp.Expr, keys: list[str], last: str) -> exp.Expr:
    """A call for each key of a JSON path."""
    for key in keys[:-1]:
        value = call(_JSON_CALLS[0], value, exp.Literal.string(key))
    return call(last, value, exp.Literal.string(keys[-1]))
