"""Takes outputs such as `round(avg(x), 2)` apart: into counts and sums, and what makes the output of those.

Both are cut from the user's own text.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from sqlglot import TokenType, exp, parse_one, tokenize

from strata_adapters.analysis.grain import HiddenSums
from strata_adapters.analysis.splicing import Edit, call_end, edited
from strata_adapters.dialect import Dialect
from strata_adapters.tables import Column, DataType

ROW_COUNT = "strata_rows"
#: Aggregates, each with the type of what it takes in.
Terms = Sequence[tuple[exp.Expr, DataType]]
_DEPTHS = {TokenType.L_PAREN: 1, TokenType.L_BRACKET: 1, TokenType.R_PAREN: -1, TokenType.R_BRACKET: -1}


def hide_sums(
    sql: str, outputs: Sequence[exp.Expr], columns: Sequence[Column], totals: Mapping[int, Terms], dialect: Dialect
) -> tuple[HiddenSums, tuple[str, ...]] | None:
    """With the names of the hidden columns. `totals` has the aggregates of each output that is no key, by its place."""
    text = _Text(sql, dialect.sqlglot_name)
    spans = text.outputs()
    if [parse_one(f"SELECT {sql[a:b]}", read=dialect.sqlglot_name).expressions[0] for a, b in spans] != list(outputs):
        return None
    hidden, made = {"COUNT(*)": ROW_COUNT}, []

    def column(call: str) -> str:
        return hidden.setdefault(call, f"strata_sum_{len(hidden)}")

    for number, (start, end) in enumerate(spans):
        edits: list[Edit] = []
        for call, term_type in totals.get(number, ()):
            first, arguments, last = text.call(call)
            count = column(f"COUNT{arguments}")
            value: str | None = count
            if not isinstance(call, exp.Count):
                total = column(f"SUM{arguments}")
                value = total if isinstance(call, exp.Sum) else dialect.mean(total, count, term_type)
                value = value and f"(CASE WHEN {count} > 0 THEN {value} END)"
            if value is None:
                return None
            edits.append((first - start, last - start, value))
        formula = edited(sql[start : text.end_before_alias(outputs[number], end)], edits)
        made.append(formula if number in totals else dialect.quote(columns[number].name))
    emptied = [(*spans[number], f"NULL AS {dialect.quote(columns[number].name)}") for number in totals]
    added = (spans[-1][1], spans[-1][1], "".join(f", {call} AS {name}" for call, name in hidden.items()))
    return HiddenSums(edited(sql, [*emptied, added]), tuple(made)), tuple(hidden.values())


class _Text:
    def __init__(self, sql: str, dialect: str) -> None:
        self._sql = sql
        self._tokens = tokenize(sql, dialect)

    def outputs(self) -> list[tuple[int, int]]:
        """Where each output of the outermost SELECT starts and ends."""
        spans: list[tuple[int, int]] = []
        start: int | None = None
        depth = end = 0
        for token, following in zip(self._tokens, self._tokens[1:], strict=False):
            kind = token.token_type
            depth += _DEPTHS.get(kind, 0)
            if not depth and kind in (TokenType.SELECT, TokenType.COMMA, TokenType.FROM):
                spans += [(start, end)] if start is not None and start < end else []
                if kind is TokenType.FROM:
                    break
                start = following.start if start is not None or kind is TokenType.SELECT else None
            end = token.end + 1
        return spans

    def call(self, node: exp.Expr) -> tuple[int, str, int]:
        """Where an aggregate starts, all of it after its name, and where it ends."""
        name_end = node.meta["end"] + 1
        end = call_end(self._tokens, name_end)
        if isinstance(node.parent, exp.Filter):
            end = call_end(self._tokens, next(token.end + 1 for token in self._tokens if token.start >= end))
        return node.meta["start"], self._sql[name_end:end], end

    def end_before_alias(self, output: exp.Expr, end: int) -> int:
        if not isinstance(output, exp.Alias):
            return end
        *_, other, last, _ = (token for token in self._tokens if token.end < end)
        return (other if last.token_type is TokenType.ALIAS else last).end + 1
