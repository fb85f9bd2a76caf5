"""Translates one SELECT, whose FROM clause is done."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from strata_adapters.analysis.exact.expressions import Expressions, Pair, only
from strata_adapters.analysis.exact.scopes import Output, Scope, in_table
from strata_adapters.analysis.exact.syntax import given
from strata_adapters.analysis.exact.values import PENDING, Unlisted, Value
from strata_adapters.analysis.volatility import clock_slot

_CLAUSES = ("with_", "expressions", "from_", "joins", "where", "group", "having", "windows")
_LATE_CLAUSES = ("qualify", "distinct", "order", "limit", "offset")
_GROUPINGS: dict[type[exp.Expr], str] = {
    exp.Rollup: "ROLLUP ",
    exp.Cube: "CUBE ",
    exp.GroupingSets: "GROUPING SETS ",
    exp.Tuple: "",
}
_STAR = "star"
#: A sort key, its value, and its place in the select list if it stands there.
_Key = tuple[exp.Expr, Value, int | None]


class Select:
    def __init__(self, pair: Pair, node: exp.Select, scope: Scope, expressions: Expressions) -> None:
        only(node, *_CLAUSES, *_LATE_CLAUSES)
        self._pair = pair
        self._node = node
        self._scope = scope
        self._expressions = expressions
        self._outputs: list[Output] = []
        #: The select list, where a `*` that need not be spelt out is still one entry.
        self._listed: list[Output] = []

    def write(self, source: str, names: Sequence[str]) -> tuple[str, list[Output], bool]:
        """The SQL, its columns, and whether it has others that are not known. `names` rename the first."""
        node, scope, expressions = self._node, self._scope, self._expressions
        scope.windows = {each.name.lower(): each for each in node.args.get("windows") or ()}
        aliases = (each for each in node.expressions if isinstance(each, exp.Alias))
        scope.shadowed = frozenset(
            a.alias.lower()
            for a in aliases
            if not (isinstance(a.this, exp.Column) and a.this.name.lower() == a.alias.lower())
        )
        is_plain = not names and not given(node) & {"group", "qualify", "distinct", "order"}
        for each in node.expressions:
            self._select(each, is_plain and not any(join.args.get("using") for join in node.args.get("joins") or ()))
        body = f"\nFROM {source}" * bool(source)
        if where := node.args.get("where"):
            body += f"\nWHERE {expressions.condition(where.this).sql}"
        body += self._group_by(node.args["group"]) if node.args.get("group") else ""
        if having := node.args.get("having"):
            body += f"\nHAVING {expressions.condition(having.this).sql}"
        keys = self._sort_keys()
        kept = self._kept(keys)
        is_open = any(each.value.kind == _STAR and scope.is_open for each in self._listed)
        for outputs in (self._outputs, self._listed) if not is_open else ():
            outputs[: len(names)] = [replace(each, name=name) for each, name in zip(outputs, names, strict=False)]
        if kept and ("qualify" in self._pair.speller.target.traits or is_open):
            body += f"\nQUALIFY {kept}"
        elif kept:
            body, keys = self._filtered(body, kept, keys)
        is_distinct = bool(node.args.get("distinct")) and not node.args["distinct"].args.get("on")
        order = self._order_by(keys, is_distinct)
        listed = ", ".join(map(self._column, self._listed))
        return f"SELECT {'DISTINCT ' * is_distinct}{listed}{body}{order}{paging(node)}", self._outputs, is_open

    def _select(self, node: exp.Expr, may_keep_star: bool) -> None:
        if isinstance(node, exp.Star) or (isinstance(node, exp.Column) and isinstance(node.this, exp.Star)):
            return self._star(node, may_keep_star)
        value = self._expressions.value(inner := node.unalias())
        name = None
        if isinstance(node, exp.Alias):
            name = self._pair.name(node.args["alias"])
            self._scope.aliases[name.lower()] = replace(value, constant=None)
        elif clock_slot(inner):
            name = self._pair.speller.dialect.fold(inner.sql(comments=False).lower().strip("()"))
        elif isinstance(inner := inner.unnest(), exp.Column):
            stored = (
                str(column.name)
                for table in self._scope.tables
                for column in table.columns
                if value.sql.endswith(column.value.sql)
            )
            name = next((each for each in stored if each.lower() == inner.name.lower()), self._pair.name(inner.this))
        self._outputs.append(Output(name, self._pair.speller.settled(value)))
        self._listed.append(self._outputs[-1])
        return None

    def _star(self, node: exp.Expr, may_keep: bool) -> None:
        star, qualifier = (node.this, node.table) if isinstance(node, exp.Column) else (node, "")
        only(star, "except_", "replace")
        tables = [table for table in self._scope.tables if table.name.lower() == qualifier.lower()]
        columns = [(table, each) for table in tables for each in table.columns] if qualifier else self._scope.columns
        if (qualifier and not tables) or any(each.table for each in star.args.get("except_") or ()):
            raise Unlisted(node.sql(self._pair.source.dialect, comments=False), node)
        left_out = {each.name.lower() for each in star.args.get("except_") or ()}
        changed = {
            each.alias.lower(): self._pair.speller.settled(self._expressions.value(each.this))
            for each in star.args.get("replace") or ()
        }
        outputs = [
            Output(each.name, changed.get((each.name or "").lower()) or in_table(table, each.value))
            for table, each in columns
            if (each.name or "").lower() not in left_out
        ]
        self._outputs += outputs
        if self._scope.is_open or (may_keep and not given(star)):
            # Only `compile` shows these clauses. Before a query is run its columns are known.
            sql = (f"{tables[0].alias}.*" if qualifier else "*") + f" EXCLUDE ({', '.join(sorted(left_out))})" * bool(
                left_out
            )
            sql += f" REPLACE ({', '.join(f'{value.sql} AS {name}' for name, value in changed.items())})" * bool(
                changed
            )
            self._listed.append(Output(None, Value(sql, _STAR)))
            return
        names = [(table and table.name, (each.name or "").lower()) for table, each in columns]
        if (
            not all(each.name for each in outputs)
            or len(set(names)) < len(names)
            or (left_out | set(changed)) - {name for _, name in names}
        ):
            raise Unlisted("a * over a column that is missing, or has no name of its own,", node)
        self._listed += outputs

    def _column(self, output: Output) -> str:
        quoted = output.name and self._pair.quote(output.name)
        is_named = (
            not quoted
            or output.value.sql == quoted
            or (output.value.is_atom and output.value.sql.endswith(f".{quoted}"))
        )
        return output.value.sql if is_named else f"{output.value.sql} AS {quoted}"

    def _place(self, node: exp.Expr, *, by_name: bool) -> int | None:
        """Where the entry of the select list stands that a number, or else a bare name, means."""
        if any(each.value.kind == _STAR for each in self._listed):
            return None
        if node.is_int:
            return int(node.name) - 1 if 0 < int(node.name) <= len(self._listed) else None
        name = node.name.lower() if by_name and isinstance(node, exp.Column) and not node.table else None
        return next((at for at, each in enumerate(self._listed) if name and name == (each.name or "").lower()), None)

    def _group_by(self, node: exp.Group) -> str:
        only(node, "expressions", "all")
        if node.args.get("all"):
            values = [(at, each.value) for at, each in enumerate(self._listed, 1) if each.value.reads_rows]
            if any(each.find(exp.Window) or self._calls_declared(each) for each in self._node.expressions):
                raise Unlisted("GROUP BY ALL beside a window or a declared function", node)
            keys = [str(at) for at, value in values if not value.aggregates]
        else:
            keys = [self._group_key(each, is_outermost=True) for each in node.expressions]
        return f"\nGROUP BY {', '.join(keys)}" * bool(keys)

    def _calls_declared(self, node: exp.Expr) -> bool:
        return any(each.name.lower() in self._pair.declared for each in node.find_all(exp.Anonymous))

    def _group_key(self, node: exp.Expr, *, is_outermost: bool = False) -> str:
        if (word := _GROUPINGS.get(type(node))) is not None:
            self._pair.need("rollup", word.strip() or "a list in GROUP BY", node)
            only(node, "expressions")
            keys = [self._group_key(each) for each in node.expressions]
            if isinstance(node, exp.GroupingSets):
                keys = [
                    key if type(each) in _GROUPINGS else f"({key})"
                    for key, each in zip(keys, node.expressions, strict=True)
                ]
            return f"{word}({', '.join(keys)})"
        is_column = isinstance(node, exp.Column) and (self._scope.column(node.name) or self._scope.is_open)
        place = self._place(node, by_name=not is_column)
        if place is not None:
            return str(place + 1) if is_outermost else self._listed[place].value.sql
        return self._expressions.value(node).sql

    def _sort_keys(self) -> list[_Key]:
        keys: list[_Key] = []
        for key in self._node.args["order"].expressions if self._node.args.get("order") else ():
            if isinstance(key.this, exp.Var | exp.Column) and key.this.sql().upper() == "ALL":
                keys += [(key, each.value, at) for at, each in enumerate(self._listed) if each.value.kind != _STAR]
                continue
            place = self._place(key.this, by_name=True)
            value = self._expressions.value(key.this) if place is None else self._listed[place].value
            if place is None:
                place = next((at for at, each in enumerate(self._listed) if each.value.sql == value.sql), None)
            keys.append((key, value, place))
        return keys

    def _kept(self, keys: Sequence[_Key]) -> str | None:
        """The condition of QUALIFY, or the one that DISTINCT ON comes to."""
        qualify, on = self._node.args.get("qualify"), (self._node.args.get("distinct") or exp.Distinct()).args.get("on")
        if not on:
            return qualify and self._expressions.condition(qualify.this).sql
        if qualify:
            raise Unlisted("DISTINCT ON beside QUALIFY", on)
        places = [(each, self._place(each, by_name=True)) for each in on.expressions]
        groups = ", ".join(
            (self._expressions.value(each) if at is None else self._listed[at].value).sql for each, at in places
        )
        order = self._expressions.window_order([(key, value) for key, value, _ in keys]) or groups
        return f"ROW_NUMBER() OVER (PARTITION BY {groups} ORDER BY {order}) = 1"

    def _filtered(self, body: str, kept: str, keys: Sequence[_Key]) -> tuple[str, list[_Key]]:
        """The rest of the query over a subquery, for an engine that has no QUALIFY."""
        values = [*(each.value for each in self._listed), *(value for _, value, _ in keys)]
        inner = ", ".join(f"{value.sql} AS strata_c{at}" for at, value in enumerate(values))
        outer = [Value(f"strata_c{at}", value.kind) for at, value in enumerate(values)]
        self._listed = [replace(each, value=value) for each, value in zip(self._listed, outer, strict=False)]
        keys = [(key, value, at) for (key, _, at), value in zip(keys, outer[len(self._listed) :], strict=True)]
        return f"\nFROM (\nSELECT {inner}, {kept} AS strata_kept{body}\n) AS strata_w\nWHERE strata_kept", keys

    def _order_by(self, keys: Sequence[_Key], is_distinct: bool) -> str:
        written = []
        for key, value, place in keys:
            is_collated = self._expressions.sortable(value) != value.operand
            if place is not None and is_collated and is_distinct:
                # Under DISTINCT a key must stand in the select list as it is.
                own = self._listed[place]
                self._listed[place] = replace(own, value=Value(self._expressions.sortable(own.value), PENDING, False))
            by_place = place is not None and (is_distinct or not is_collated or value.constant is not None)
            written.append(
                self._expressions.sort_key(key, value, str(place + 1) if by_place and place is not None else None)
            )
        return f"\nORDER BY {', '.join(written)}" * bool(written)


def paging(node: exp.Expr) -> str:
    """LIMIT and OFFSET."""
    written = ""
    for clause in filter(None, (node.args.get("limit"), node.args.get("offset"))):
        options = clause.args.get("limit_options")
        amount = clause.args.get("count") or clause.args.get("expression")
        only(clause, "expression", "count", "direction", "limit_options")
        if not (amount and amount.is_int and amount.name.isdecimal()) or (options and given(options) - {"rows"}):
            raise Unlisted(f"this {clause.key.upper()}", clause)
        written += f"\n{'OFFSET' if isinstance(clause, exp.Offset) else 'LIMIT'} {amount.name}"
    return written
