"""What statements other than queries may do, as far as their text shows."""

from __future__ import annotations

import re
from itertools import groupby

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.errors import SqlglotError

from strata_adapters.analysis.effects import Effect
from strata_adapters.analysis.parsing import cte_named
from strata_adapters.analysis.volatility import clock_slot, clock_texts, volatile_cause

_INERT = re.compile(r"(?:grant|revoke|comment|analy[sz]e|vacuum|checkpoint|cluster|reindex)\b")
_TUNING = re.compile(
    r"(?:set|reset|alter session set) (?:local |session )?(?:\w*(?:_mem|_timeout|_cost)|enable_\w+|max_parallel_\w+"
    r"|jit|threads|memory_limit|query_tag|query_group|application_name)\b"
)
_SETTING = re.compile(r"(?:set|reset|use|alter session)\b")
_NAME = r"(?:if exists |only )*(?:\S+ \. )*(\S+)"
_ATTACHES = re.compile(
    rf"create (?:unique )?index .*?\bon {_NAME}.*"
    rf"|alter table {_NAME} (?:add (?:constraint|primary key|unique|check)\b|owner to |replica identity "
    r"|alter (?:column )?\S+ set not null$)(?!.* , (?:add|drop|alter|rename)\b).*"
)
_MAY_PLACE = (exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.Create, exp.Drop, exp.Alter)


def effect_of(sql: str, dialect: str) -> Effect:
    """Whatever is not recognised is opaque."""
    try:
        tokens = sqlglot.tokenize(sql, dialect)
        parts = (
            list(part) for ends, part in groupby(tokens, lambda t: t.token_type is TokenType.SEMICOLON) if not ends
        )
        found = Effect()
        for part in parts:
            words = " ".join(token.text.lower().strip() for token in part)
            found |= _effect(sql[part[0].start : part[-1].end + 1], words, dialect)
    except (SqlglotError, RecursionError):
        return Effect(is_opaque=True)
    return found


def _effect(sql: str, words: str, dialect: str) -> Effect:
    if _INERT.match(words) or _TUNING.match(words):
        return Effect(is_repeatable=True)
    if _SETTING.match(words):
        return Effect(sets_session=True)
    if attached := _ATTACHES.fullmatch(words):
        return Effect(attaches=frozenset([attached[1] or attached[2]]))
    tree = sqlglot.parse_one(sql, read=dialect)
    nodes = list(tree.walk())
    hides_work = tree.find(exp.Anonymous, exp.Command, exp.Into, exp.TemporaryProperty) or " cascade" in words
    is_table_work = isinstance(tree, exp.TruncateTable) or str(tree.args.get("kind") or "table").lower() == "table"
    if hides_work or not is_table_work or not isinstance(tree, (*_MAY_PLACE, exp.TruncateTable, exp.Query)):
        is_clock = all(clock_slot(call) for call in tree.find_all(exp.Anonymous))
        if not (is_clock and isinstance(tree, exp.Insert | exp.Update | exp.Delete) and not tree.find(exp.Into)):
            return Effect(is_opaque=True)
    names = {table.name.lower() for table in tree.find_all(exp.Table) if not cte_named(table)}
    writers = [node for node in nodes if isinstance(node, (*_MAY_PLACE, exp.TruncateTable))]
    written = {name for writer in writers for name in _targets(writer) or names}
    unsteady = any(clock_slot(node) or volatile_cause(node, dialect) for node in nodes) or clock_texts(nodes, dialect)
    return Effect(frozenset(written), frozenset(names - written), is_unsteady=bool(unsteady), is_repeatable=True)


def _targets(statement: exp.Expr) -> set[str]:
    """Empty unless there is plainly one."""
    target = statement.this.this if isinstance(statement.this, exp.Schema) else statement.this
    is_plain = isinstance(target, exp.Table) and not isinstance(statement, exp.Alter | exp.Drop)
    return {target.name.lower()} if is_plain else set()
