"""Translates the clauses of a query, and works out the kind of each column on the way."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count

from sqlglot import exp

from strata_adapters.analysis.exact.expressions import Expressions, Kinds, Pair, only
from strata_adapters.analysis.exact.scopes import Output, Scope, Table
from strata_adapters.analysis.exact.selects import Select, paging
from strata_adapters.analysis.exact.syntax import call, given
from strata_adapters.analysis.exact.values import PENDING, TIMES, Unlisted, Value, in_words, widest
from strata_adapters.analysis.parsing import cte_named

#: For a table that is an input: its slot, its own name, and the name and kind of each column if they are known.
Input = tuple[str, exp.Identifier, Kinds | None]
_PAGING = ("with_", "order", "limit", "offset")
_JOINS = frozenset({"", "INNER", "CROSS", "LEFT", "RIGHT", "FULL", "LEFT OUTER", "RIGHT OUTER", "FULL OUTER"})


@dataclass(frozen=True)
class Rows:
    """A translated query. If it `is_open`, it has columns that are not known."""

    sql: str
    columns: list[Output]
    is_open: bool = False


class Queries:
    def __init__(self, pair: Pair, input_at: Callable[[exp.Table], Input | None]) -> None:
        self._pair = pair
        self._input_at = input_at
        self._ctes: dict[int, Rows] = {}
        self._numbers = count(1)

    def expressions(self, scope: Scope) -> Expressions:
        def subquery(node: exp.Expr, outer: Scope) -> tuple[str, list[Output]]:
            rows = self.rows(node, outer)
            return rows.sql, [] if rows.is_open else rows.columns

        return Expressions(self._pair, scope, subquery)

    def table(self, name: str, columns: Sequence[tuple[str | None, str]], is_open: bool) -> Table:
        quote = self._pair.quote
        outputs = [Output(each, Value(quote(each or ""), kind, reads_rows=True)) for each, kind in columns]
        return Table(name, name and quote(name), outputs, is_open)

    def rows(self, node: exp.Expr, outer: Scope | None, names: Sequence[str] = ()) -> Rows:
        """`names` are new ones for the first columns."""
        start = self._with(node.args["with_"], outer) if node.args.get("with_") else ""
        if isinstance(node, exp.Select):
            scope = Scope(outer)
            source = self._from(node, scope)
            rows = Rows(*Select(self._pair, node, scope, self.expressions(scope)).write(source, names))
        elif isinstance(node, exp.Values):
            rows = self._values(node, outer, names)
        elif isinstance(node, exp.SetOperation):
            rows = self._paged(node, self._combined(node, outer, names))
        elif isinstance(node, exp.Subquery | exp.Paren):
            only(node, "this", "alias", *_PAGING)
            rows = self._paged(node, self.rows(node.this, outer, names))
        else:
            raise Unlisted("a join in brackets" if isinstance(node, exp.Table) else node.key.upper(), node)
        return replace(rows, sql=start + rows.sql)

    def _names(self, node: exp.Expr) -> list[str]:
        alias = node.args.get("alias")
        return [self._pair.name(each) for each in alias.columns] if alias else []

    def _with(self, node: exp.With, outer: Scope | None) -> str:
        only(node, "expressions", "recursive")
        written = []
        for cte in node.expressions:
            only(cte, "this", "alias", "materialized")
            if any(cte_named(table) is cte for table in cte.find_all(exp.Table)):
                self._pair.need("recursive", "a recursive CTE", cte)
                if not isinstance(cte.this, exp.Union):
                    raise Unlisted("this recursive CTE", cte)
                self._ctes[id(cte)] = self.rows(cte.this.this, outer, self._names(cte))
            first, rows = self._ctes.get(id(cte)), self.rows(cte.this, outer, self._names(cte))
            # DuckDB would cast the later rows to the first ones' types.
            if first and any(
                a.value.kind in ("int", "bigint") and b.value.kind not in ("int", "bigint", PENDING)
                for a, b in zip(first.columns, rows.columns, strict=False)
            ):
                raise Unlisted("a recursive CTE whose types change", cte)
            self._ctes[id(cte)] = rows
            written.append(f"{self._pair.quote(self._pair.name(cte.args['alias'].this))} AS (\n{rows.sql}\n)")
        is_recursive = node.recursive and "recursive" in self._pair.speller.target.traits
        return f"WITH {'RECURSIVE ' * is_recursive}{', '.join(written)}\n"

    def _combined(self, node: exp.SetOperation, outer: Scope | None, names: Sequence[str]) -> Rows:
        word = node.key.upper()
        chain = [node]
        while (
            type(left := chain[-1].this) is type(node)
            and not given(left) & set(_PAGING)
            and left.args.get("distinct") == node.args.get("distinct")
        ):
            chain.append(left)
        for each in chain:
            only(each, "this", "expression", "distinct", *_PAGING)
        # The parser goes from left to right, and most engines take INTERSECT first.
        if word == "INTERSECT" and isinstance(left, exp.Union | exp.Except):
            raise Unlisted(f"INTERSECT after {left.key.upper()}, without brackets,", node)
        if not node.args.get("distinct"):
            self._pair.need("rows" if word == "UNION" else "except all", f"{word} ALL", node)
        word += (
            " ALL"
            if not node.args.get("distinct")
            else " DISTINCT" * ("says distinct" in self._pair.speller.target.traits)
        )
        nodes = [left, *(each.expression for each in reversed(chain))]
        parts = [self.rows(each, outer, names if each is left else ()) for each in nodes]
        is_open = any(part.is_open for part in parts)
        columns = [
            Output(stack[0].name, Value("", PENDING if is_open else self._stacked(stack, word, node)))
            for stack in zip(*(part.columns for part in ([parts[0]] if is_open else parts)), strict=False)
        ]
        texts = [
            part.sql
            if isinstance(each.unnest(), exp.Select) and not (given(each) | given(each.unnest())) & set(_PAGING)
            else self._all_of(part)
            for each, part in zip(nodes, parts, strict=True)
        ]
        return Rows(f"\n{word}\n".join(texts), columns, parts[0].is_open)

    def _stacked(self, stack: Sequence[Output], word: str, node: exp.Expr) -> str:
        kinds = dict.fromkeys(each.value.kind for each in stack)
        kind = widest(kinds)
        if kind is None or (kind in TIMES and len(kinds.keys() - {"null"}) > 1):
            raise Unlisted(f"{word} of these types ({in_words(kinds)})", node)
        return kind

    def _all_of(self, rows: Rows) -> str:
        return f"SELECT * FROM (\n{rows.sql}\n) AS strata_t{next(self._numbers)}"

    def _paged(self, node: exp.Expr, rows: Rows) -> Rows:
        """With the ORDER BY and LIMIT that follow a set operation or brackets."""
        if not given(node) & {"order", "limit", "offset"}:
            return rows
        scope = Scope()
        scope.add(self.table("", [(each.name, each.value.kind) for each in rows.columns], rows.is_open))
        expressions, keys = self.expressions(scope), []
        for key in node.args["order"].expressions if node.args.get("order") else ():
            if not key.this.is_int:
                keys.append(expressions.sort_key(key, expressions.value(key.this)))
                continue
            found = [] if rows.is_open else [column for _, column in scope.columns][int(key.this.name) - 1 :]
            value = found[0].value if found else Value("", PENDING)
            keys.append(expressions.sort_key(key, value, None if found and found[0].name else key.this.name))
        return replace(rows, sql=self._all_of(rows) + f"\nORDER BY {', '.join(keys)}" * bool(keys) + paging(node))

    def _values(self, node: exp.Values, outer: Scope | None, names: Sequence[str]) -> Rows:
        only(node, "expressions", "alias")
        expressions, speller = self.expressions(Scope(outer)), self._pair.speller
        rows = [[speller.settled(expressions.value(each)) for each in row.expressions] for row in node.expressions]
        stacks = [speller.unified(stack) for stack in zip(*rows, strict=False)]
        if not all(stacks) or len({len(row) for row in rows}) > 1:
            raise Unlisted("VALUES whose rows differ in their types", node)
        columns = list(filter(None, stacks))
        named = [
            *names,
            *(speller.dialect.fold(self._pair.source.values_column(at)) for at in range(len(names), len(columns))),
        ]
        quoted = list(map(self._pair.quote, named))
        if "values" in speller.target.traits:
            listed = ", ".join(f"({', '.join(value.sql for value in row)})" for row in zip(*columns, strict=True))
            sql = f"SELECT * FROM (VALUES {listed}) AS strata_v ({', '.join(quoted)})"
        else:
            aliased = (
                [f"{value.sql} AS {name}" for value in stack] for name, stack in zip(quoted, columns, strict=False)
            )
            sql = "\nUNION ALL ".join(f"SELECT {', '.join(row)}" for row in zip(*aliased, strict=True))
        kinds = [str(widest(value.kind for value in stack)) for stack in columns]
        return Rows(sql, [Output(name, Value("", kind)) for name, kind in zip(named, kinds, strict=False)])

    def _from(self, node: exp.Select, scope: Scope) -> str:
        if not node.args.get("from_"):
            return ""
        sql, table = self._item(node.args["from_"].this, scope)
        scope.add(table)
        after_comma = False
        for join in node.args.get("joins") or ():
            only(join, "this", "on", "using", "side", "kind")
            kind, (item, table) = f"{join.side} {join.kind}".strip(), self._item(join.this, scope)
            # Engines differ on whether a comma binds as tightly as JOIN.
            if kind not in _JOINS or (after_comma and join.side in ("RIGHT", "FULL")):
                raise Unlisted(f"{kind} JOIN{' after a comma' * (kind in _JOINS)}", join)
            before, is_comma = list(scope.columns), given(join) == {"this"}
            scope.add(table)
            after_comma |= is_comma
            sql += f", {item}" if is_comma else f"\n{kind} JOIN {item}".replace("\n ", "\n", not kind)
            if on := join.args.get("on"):
                sql += f" ON {self.expressions(scope).condition(on).sql}"
            elif join.args.get("using"):
                sql += f" USING ({self._merge(join, scope, before, table)})"
        return sql

    def _merge(self, join: exp.Join, scope: Scope, before: list[tuple[Table | None, Output]], right: Table) -> str:
        """Make one column of each pair that USING names."""
        left, others, merged, names = Scope(columns=before), Scope(), {}, []
        others.add(right)
        for each in join.args["using"]:
            name = self._pair.name(each if isinstance(each, exp.Identifier) else each.this)
            values = list(filter(None, [left.column(name), others.column(name)]))
            names.append(values[0].sql if values else self._pair.quote(name))
            stack = [Output(name, value) for value in values]
            kind = self._stacked(stack, "USING", join) if len(stack) > 1 else PENDING
            merged[name.lower()] = Output(name, Value(names[-1], kind, reads_rows=True))
        own = [
            (None, merged[key]) if (key := (column.name or "").lower()) in merged else (table, column)
            for table, column in before
        ]
        if not self._pair.source.is_reference:
            own = [
                *((None, column) for column in merged.values()),
                *(each for each in own if each[1] not in merged.values()),
            ]
        scope.columns = own + [(right, column) for column in right.columns if (column.name or "").lower() not in merged]
        return ", ".join(names)

    def _item(self, node: exp.Expr, scope: Scope) -> tuple[str, Table]:
        alias, names = node.args.get("alias"), self._names(node)
        name = self._pair.name(alias.this) if alias and alias.this else ""
        if not isinstance(node, exp.Table):
            rows = self.rows(node, scope.outer, names)
            return self._named(f"(\n{rows.sql}\n)", name or f"strata_t{next(self._numbers)}", rows)
        only(node, "this", "db", "catalog", "alias")
        if cte := cte_named(node):
            own, rows = self._pair.name(cte.args["alias"].this), self._ctes.get(id(cte)) or Rows("", [], True)
            sql = self._pair.quote(own)
        elif found := self._input_at(node):
            sql, own, columns = found[0], self._pair.name(found[1]), found[2]
            rows = Rows("", [Output(each, Value("", kind)) for each, kind in columns or ()], columns is None)
        else:
            sql, own, rows = self._called(node, name)
        if names:
            olds = [self._pair.quote(str(each.name)) for each in rows.columns]
            renamed = [replace(each, name=new) for each, new in zip(rows.columns, names, strict=False)] + rows.columns[
                len(names) :
            ]
            listed = ", ".join(
                f"{old} AS {self._pair.quote(str(each.name))}" for old, each in zip(olds, renamed, strict=True)
            )
            sql, rows = f"(SELECT {listed or '*'} FROM {sql} AS strata_t)", replace(rows, columns=renamed)
        text, table = self._named(sql, name or own, rows)
        return sql if sql == table.alias else text, table

    def _named(self, sql: str, name: str, rows: Rows) -> tuple[str, Table]:
        table = self.table(name, [(each.name, each.value.kind) for each in rows.columns], rows.is_open)
        return f"{sql} AS {table.alias}", table

    def _called(self, node: exp.Table, alias: str) -> tuple[str, str, Rows]:
        """A function in FROM: its SQL, its own name and its columns."""
        function, pair = node.this.name.lower(), self._pair
        if not isinstance(node.this, exp.Anonymous):
            raise Unlisted(node.sql(pair.source.dialect, comments=False)[:60], node)
        expressions, fold = self.expressions(Scope()), pair.speller.dialect.fold
        if function in pair.declared:
            sql = expressions.value(node.this).sql
            found = pair.describe(f"SELECT * FROM {sql} AS strata_t")
            rows = Rows("", [Output(each, Value("", kind)) for each, kind in found or ()], found is None)
            return f"(SELECT * FROM {sql} AS strata_t)", fold(function), rows
        try:
            if function not in ("generate_series", "range"):
                raise Unlisted(function, node)
            value = expressions.value(call("unnest", node.this.copy()) if pair.source.is_reference else node.this)
        except Unlisted:
            raise Unlisted(f"{function}() in FROM", node, function) from None
        column = alias if alias and not pair.source.is_reference else fold(function)
        return f"(SELECT {value.sql} AS {pair.quote(column)})", fold(function), Rows("", [Output(column, value)])
