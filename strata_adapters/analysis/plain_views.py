"""Views that only rename, compute and filter the rows of one table."""

from __future__ import annotations

from sqlglot import TokenType, exp, parse_one, tokenize
from sqlglot.errors import SqlglotError

from strata_adapters.analysis.parsing import cte_named

_CLAUSES = {"with_", "expressions", "from_", "where"}


def plain_query(definition: str, dialect: str) -> str | None:
    """The query of such a view, as the warehouse wrote it; None for any other view."""
    try:
        tokens = [token for token in tokenize(definition, dialect) if token.token_type is not TokenType.SEMICOLON]
        if tokens[0].token_type is TokenType.CREATE:
            tokens = tokens[[token.token_type for token in tokens].index(TokenType.ALIAS) + 1 :]
        tree = parse_one(sql := definition[tokens[0].start : tokens[-1].end + 1], read=dialect)
    except (SqlglotError, RecursionError, ValueError, IndexError):
        return None
    tables = [table for table in tree.find_all(exp.Table) if not cte_named(table)]
    selects = list(tree.find_all(exp.Select))
    is_plain = all({name for name, value in each.args.items() if value} <= _CLAUSES for each in selects)
    mixes = tree.find(exp.AggFunc, exp.Window, exp.SetOperation, exp.Explode, exp.Anonymous)
    is_nested = any(isinstance(each.find_ancestor(exp.From, exp.CTE, exp.Select), exp.Select) for each in selects)
    return sql if len(tables) == 1 and tables[0].db and is_plain and not mixes and not is_nested else None
