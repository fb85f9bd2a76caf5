"""Translates an expression. Names, CASE, windows and subqueries are handled here, and all else by the lists."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlglot import exp

from strata_adapters.analysis.exact.engines.engine import Engine
from strata_adapters.analysis.exact.entries import AGGREGATES
from strata_adapters.analysis.exact.scopes import Output, Scope
from strata_adapters.analysis.exact.spelling import Over, Speller
from strata_adapters.analysis.exact.syntax import WRITTEN, given
from strata_adapters.analysis.exact.values import HOLES, PENDING, Unlisted, Value, in_words, made_of, widest
from strata_adapters.analysis.query import NOW, slot
from strata_adapters.analysis.references import stored_name
from strata_adapters.analysis.volatility import clock_slot
from strata_adapters.tables import DataType, Kind

_AGGREGATE_NAMES = frozenset({*(entry.partition("(")[0] for entry in AGGREGATES), "count_if", "median", "stddev"})
#: The name and the kind of each column.
Kinds = Sequence[tuple[str, str]]
_SAMPLES = {"text": Kind.STRING, "label": Kind.STRING, "bool": Kind.BOOL, "date": Kind.DATE, "json": Kind.JSON}
_SAMPLES |= {"ts": Kind.TIMESTAMP, "tz": Kind.TIMESTAMPTZ, "bigint": Kind.INTEGER, "dec": Kind.DECIMAL}
_SAMPLES |= {"fixed": Kind.DECIMAL, "float": Kind.FLOAT, "ratio": Kind.FLOAT, "real": Kind.FLOAT, "int": Kind.INTEGER}
# As a bare argument of a declared function, these are no columns.
_UNITS = frozenset({"year", "quarter", "month", "week", "isoweek", "day", "hour", "minute", "second", "millisecond"})
_TO_THIS_ROW = "BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW"
_COMPARISONS = (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE)
_OPERATOR_WORDS: dict[type[exp.Expr], str] = {
    exp.Div: "/",
    exp.IntDiv: "//",
    exp.Mod: "%",
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
}
_OPERATOR_WORDS |= {exp.DPipe: "||", exp.EQ: "=", exp.NEQ: "<>", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}


@dataclass(frozen=True)
class Pair:
    """From one dialect to another.

    `describe` gives a query's columns: none if the warehouse refuses it, and None if there is no warehouse to ask.
    """

    source: Engine
    speller: Speller
    declared: Collection[str]
    describe: Callable[[str], Kinds | None]

    def name(self, identifier: exp.Identifier) -> str:
        return stored_name(identifier, self.speller.dialect)

    def quote(self, name: str) -> str:
        return self.speller.dialect.quote(name)

    def sample(self, value: Value) -> str:
        """Something of the value's type that needs no table."""
        if value.constant is not None or value.kind not in _SAMPLES:
            return "NULL" if value.constant is None else value.sql
        data_type = DataType(_SAMPLES[value.kind], "INTEGER" * (value.kind == "int"), 38, 9)
        return self.speller.dialect.cast("NULL", data_type)

    def need(self, trait: str, construct: str, node: exp.Expr) -> None:
        if trait not in self.speller.target.traits:
            raise Unlisted(construct, node)


def only(node: exp.Expr, *parts: str) -> None:
    """Refuse a node that has any other part."""
    if extra := given(node) - set(parts):
        part = node.args[name := min(extra)]
        first = part[0] if isinstance(part, list) else part
        word = first if isinstance(first, str) else name.strip("_").replace("_", " ")
        raise Unlisted(f"{word.upper()} in {node.key.upper()}", first if isinstance(first, exp.Expr) else node)


class Expressions:
    """Those of one SELECT. `subquery` gives a query's SQL and its columns."""

    def __init__(
        self, pair: Pair, scope: Scope, subquery: Callable[[exp.Expr, Scope], tuple[str, list[Output]]]
    ) -> None:
        self._pair = pair
        self._speller = pair.speller
        self._scope = scope
        self._subquery = subquery
        self._done: dict[int, Value] = {}

    def value(self, node: exp.Expr) -> Value:
        if id(node) not in self._done:
            self._done[id(node)] = self._translated(node, Over())
        return self._done[id(node)]

    def condition(self, node: exp.Expr) -> Value:
        value = self.value(node)
        if value.kind not in ("bool", "null", PENDING):
            raise Unlisted(f"a condition of {in_words([value.kind])}", node)
        return value

    def sort_key(self, node: exp.Expr, value: Value, written: str | None = None) -> str:
        """`written` is another way to name the value, such as its place in the select list."""
        only(node, "this", "desc", "nulls_first")
        if value.kind not in (*HOLES["same"], "null", PENDING):
            raise Unlisted(f"ORDER BY of {in_words([value.kind])}", node)
        direction, nulls = " DESC" * bool(node.args.get("desc")), "FIRST" if node.args.get("nulls_first") else "LAST"
        return f"{written or self.sortable(value)}{direction} NULLS {nulls}"

    def sortable(self, value: Value) -> str:
        return value.operand + self._speller.target.binary_collation * (value.kind == "text")

    def window_order(self, keys: Sequence[tuple[exp.Expr, Value]]) -> str:
        if "null order in windows" in self._speller.target.traits:
            return ", ".join(self.sort_key(*key) for key in keys)
        # Such an engine sorts NULL as the smallest value.
        written = []
        for node, value in keys:
            first = bool(node.args.get("nulls_first"))
            written += [f"{value.operand} IS NULL{' DESC' * first}"] * (first == bool(node.args.get("desc")))
            written.append(self.sort_key(node, value).rpartition(" NULLS ")[0])
        return ", ".join(written)

    def _translated(self, node: exp.Expr, over: Over) -> Value:
        if clock := clock_slot(node):
            now = Value(slot(clock), "tz" if clock == NOW else "date")
            return (self._speller.cast(now, "timestamp") or now) if isinstance(node, exp.Localtimestamp) else now
        match node:
            case exp.Paren():
                return self.value(node.this)
            case exp.Column() if isinstance(node.this, exp.Identifier):
                return self._column(node)
            case exp.Literal():
                return self._speller.literal(node, self._pair.source)
            case exp.Null() | exp.Boolean():
                return Value(node.sql(), "null" if isinstance(node, exp.Null) else "bool")
            case exp.And() | exp.Or():
                parts = [self.condition(each) for each in node.flatten(unnest=False)]
                return made_of(parts, f" {node.key.upper()} ".join(p.operand for p in parts), "bool", is_atom=False)
            case exp.Case():
                return self._case(node)
            case exp.Window():
                return self._windowed(node)
            case exp.Filter():
                return self._translated(node.this, replace(over, only=self.condition(node.expression.this)))
            case exp.Order() if node.arg_key != "expressions":
                return Value(self.window_order([(each, self.value(each.this)) for each in node.expressions]), "order")
            case exp.Subquery() | exp.Exists():
                return self._from_subquery(node)
            case exp.In() if given(node) == {"this", "query"}:
                return self._among(node)
            case exp.Func() | exp.Dot() | exp.WithinGroup() if self._name_of(node) in self._pair.declared:
                return self._declared(node, over)
        return self._listed(node, over)

    def _listed(self, node: exp.Expr, over: Over) -> Value:
        if isinstance(node, _COMPARISONS) and any(
            isinstance(each, (exp.Is, exp.Not, *_COMPARISONS)) for each in node.iter_expressions()
        ):
            raise Unlisted("a comparison of a comparison, without brackets,", node)
        seen: dict[int, Value] = {}
        if value := self._speller.construct(
            node, self._pair.source, lambda each: seen.setdefault(id(each), self.value(each)), over
        ):
            return value
        name, kinds = (
            self._name_of(node),
            in_words(each.sql[:40] if each.constant else each.kind for each in seen.values()),
        )
        is_function = name.isidentifier() and name != "cast"
        if isinstance(node, exp.Anonymous) and name == "extract":
            construct = f"extract({node.expressions[0].name})"
        elif name:
            construct = f"{name}()" if name.isidentifier() else name
        else:
            sign = _OPERATOR_WORDS.get(type(node))
            construct = f"the operator {sign}" if sign else node.sql(self._pair.source.dialect, comments=False)[:60]
        raise Unlisted(
            f"{construct.replace('()', f'({kinds})')}"
            if is_function
            else f"{construct} of {kinds}"
            if kinds
            else construct,
            node,
            name * is_function,
        )

    def _name_of(self, node: exp.Expr) -> str:
        if isinstance(node, exp.Dot | exp.WithinGroup):
            inner = node.expression if isinstance(node, exp.Dot) else node.this
            qualified = f"{node.this.sql()}.{inner.name}".lower()
            return qualified if qualified in self._pair.declared else self._name_of(inner)
        if isinstance(node, exp.GroupConcat):
            return "string_agg"
        is_call = isinstance(node, exp.Func) and not isinstance(node, exp.Binary | exp.Array | exp.Struct)
        return node.name.lower() if isinstance(node, exp.Anonymous) else node.sql_name().lower() if is_call else ""  # type: ignore[attr-defined]

    def _column(self, node: exp.Column) -> Value:
        name, scope = self._pair.name(node.this), self._scope
        quoted = self._pair.quote(name)
        if not node.table and name.lower() in scope.shadowed and scope.column(name) and self._is_ambiguous(node):
            raise Unlisted(f"{node.name}, which here may mean a column or an alias,", node)
        found: Scope | None = scope
        while found:
            alias = None if node.table else found.aliases.get(name.lower())
            if (
                value := found.column(name, node.table)
                or (None if found.is_open else alias)
                or found.guess(quoted, node.table)
            ):
                return value
            found = found.outer
        if node.table and scope.column(node.table):
            raise Unlisted(f"the field {node.table}.{node.name}", node)
        # The warehouse will say that there is no such column, in its own words.
        return Value(".".join(self._pair.quote(self._pair.name(part)) for part in node.parts), PENDING, reads_rows=True)  # type: ignore[arg-type]

    def _is_ambiguous(self, column: exp.Expr) -> bool:
        node = column
        while node.parent and not isinstance(node.parent, exp.Select):
            node = node.parent
            if isinstance(node, exp.Window | exp.Filter) or self._name_of(node) in _AGGREGATE_NAMES:
                return False
        prefers_aliases = node.arg_key == "group" and "aliases first" in self._pair.source.traits
        return node.arg_key in ("having", "qualify", "order") or prefers_aliases

    def _unified(self, values: list[Value], construct: str, node: exp.Expr, hole: str) -> list[Value]:
        unified = self._speller.unified(values)
        if unified is None or widest(value.kind for value in unified) not in (*HOLES[hole], "null", PENDING):
            raise Unlisted(f"{construct} of these types ({in_words(dict.fromkeys(v.kind for v in values))})", node)
        return unified

    def _case(self, node: exp.Case) -> Value:
        branches, default = node.args["ifs"], node.args.get("default")
        results = [self.value(each) for each in (*(branch.args["true"] for branch in branches), default) if each]
        results = self._unified(results, "CASE", node, "any")
        if node.this:
            compared = [self.value(each) for each in (node.this, *(branch.this for branch in branches))]
            subject, *tests = self._unified(compared, "CASE", node, "same")
            words, parts = ["CASE", subject.operand], [subject, *tests, *results]
        else:
            tests = [self.condition(branch.this) for branch in branches]
            words, parts = ["CASE"], [*tests, *results]
        words += [f"WHEN {test.sql} THEN {result.sql}" for test, result in zip(tests, results, strict=False)]
        words += [f"ELSE {results[-1].sql}"] * bool(default)
        return made_of(parts, " ".join([*words, "END"]), str(widest(result.kind for result in results)))

    def _windowed(self, node: exp.Window) -> Value:
        clauses: dict[str, Any] = {}
        holder = node
        for _ in range(len(self._scope.windows) + 1):
            only(holder, "this", "alias", "over", "partition_by", "order", "spec")
            clauses = {name: holder.args[name] for name in given(holder)} | clauses
            if not holder.args.get("alias"):
                break
            holder = self._scope.windows.get(holder.alias.lower()) or exp.Window(first=f"the window {holder.alias}")  # type: ignore[assignment]
        groups = [self.value(each) for each in clauses.get("partition_by", ())]
        keys = [(each, self.value(each.this)) for each in clauses["order"].expressions] if "order" in clauses else []
        if "spec" in clauses and clauses["spec"].find(exp.Interval):
            keys = [(key, self._speller.settled(value)) for key, value in keys]
        words = [f"PARTITION BY {', '.join(each.sql for each in groups)}"] * bool(groups)
        words += [f"ORDER BY {self.window_order(keys)}"] if keys else []
        if frame := clauses.get("spec"):
            words.append(self._frame(frame, [value for _, value in keys]))
        elif keys and (name := self._name_of(node.this)) in ("first_value", "last_value"):
            if "whole frames" in self._pair.source.traits:
                raise Unlisted(f"{name}() without a frame", node)
            # The first row is the same under ROWS, which every engine has.
            is_first = name == "first_value" and not node.this.find(exp.IgnoreNulls)
            self._pair.need("rows" if is_first else "range", f"{name}() without a frame", node)
            words.append(f"{'ROWS' if is_first else 'RANGE'} {_TO_THIS_ROW}")
        value = self._translated(node.this, Over(f" OVER ({' '.join(words)})"))
        return made_of([value, *groups, *(key for _, key in keys)], value.sql, value.kind, is_atom=value.is_atom)

    def _frame(self, node: exp.Expr, keys: Sequence[Value]) -> str:
        only(node, "kind", "start", "start_side", "end", "end_side")
        kind, ends = node.text("kind").upper(), []
        self._pair.need(kind.lower(), f"a {kind} frame", node)
        for side in ("start", "end"):
            end = node.args.get(side) or "CURRENT ROW"
            if isinstance(end, exp.Expr):
                end = self._distance(end, keys if kind == "RANGE" else None)
            ends.append(f"{end} {node.text(f'{side}_side')}".upper().strip())
        return f"{kind} BETWEEN {ends[0]} AND {ends[1]}"

    def _distance(self, node: exp.Expr, keys: Sequence[Value] | None) -> str:
        is_days = isinstance(node, exp.Interval) and node.text("unit").lower() == "day"
        amount, kinds = node.this if is_days else node, HOLES["local" if is_days else "exact"]
        fits = not is_days if keys is None else all(key.kind in (*kinds, PENDING) for key in keys)
        if not (fits and isinstance(amount, exp.Literal) and amount.is_number and amount.name.isdecimal()):
            raise Unlisted("this bound of a frame", node)
        if keys is not None:
            self._pair.need("range distances", "a distance in a RANGE frame", node)
            if "dates as numbers" in self._speller.target.traits and all(key.kind == "date" for key in keys):
                return amount.name
        return f"INTERVAL '{amount.name}' DAY" if is_days else amount.name

    def _from_subquery(self, node: exp.Expr) -> Value:
        if isinstance(node, exp.Exists):
            return Value(f"EXISTS ({self._subquery(node.this, self._scope)[0]})", "bool", False, reads_rows=True)
        sql, columns = self._subquery(node, self._scope)
        return Value(f"({sql})", columns[0].value.kind if len(columns) == 1 else PENDING, reads_rows=True)

    def _among(self, node: exp.In) -> Value:
        rows = self._from_subquery(node.args["query"])
        left, right = self._unified([self.value(node.this), rows], "IN", node, "same")
        if right.sql != rows.sql:
            raise Unlisted(f"IN of these types ({in_words([left.kind, rows.kind])})", node)
        return made_of([left, rows], f"{left.operand} IN {rows.sql}", "bool", is_atom=False)

    def _declared(self, node: exp.Expr, over: Over) -> Value:
        """The call as it was written, around its translated arguments."""
        parts: list[Value] = []

        def argument(each: exp.Expr) -> str:
            match each:
                case exp.Star() if not given(each):
                    return "*"
                case exp.Distinct() if given(each) == {"expressions"}:
                    return "DISTINCT " + ", ".join(map(argument, each.expressions))
                case exp.Order():
                    keys = self.window_order([(key, self.value(key.this)) for key in each.expressions])
                    return f"{argument(each.this)} ORDER BY {keys}" if each.this else f"ORDER BY {keys}"
                case exp.IgnoreNulls():
                    return f"{argument(each.this)} IGNORE NULLS"
                case exp.Kwarg():
                    return f"{each.this.name} => {argument(each.expression)}"
                case exp.Interval() if isinstance(each.this, exp.Literal) and each.this.is_number:
                    parts.append(
                        Value(f"INTERVAL '{each.this.name}' {each.text('unit').upper()}", "other", constant="")
                    )
                case exp.Column() if (
                    each.name.lower() in _UNITS and not each.table and not self._scope.column(each.name)
                ):
                    parts.append(Value(each.name, "other", constant=""))
                case _:
                    parts.append(self._speller.settled(self.value(each)))
            return parts[-1].sql

        inner = (
            node.expression if isinstance(node, exp.Dot) else node.this if isinstance(node, exp.WithinGroup) else node
        )
        if not isinstance(inner, exp.Anonymous):
            raise Unlisted(f"this form of {self._name_of(node)}()", node)
        name = f"{node.this.sql(comments=False)}.{inner.name}" if isinstance(node, exp.Dot) else inner.name
        form = inner.meta.get(WRITTEN) or ", ".join(["{}"] * len(inner.expressions))
        sql = f"{name}({form.format(*map(argument, inner.expressions))})"
        # The same call over values that need no table.
        trial = (
            form.format(*map(self._pair.sample, parts))
            if WRITTEN in inner.meta
            else ", ".join(map(self._pair.sample, parts))
        )
        found = self._pair.describe(f"SELECT {name}({trial}){' OVER (ORDER BY 1)' * bool(over.window)} AS v")
        kind = PENDING if found is None else found[0][1] if found else "other"
        sql += f" WITHIN GROUP ({argument(node.expression)})" if isinstance(node, exp.WithinGroup) else ""
        sql += f" FILTER (WHERE {over.only.sql})" if over.only else ""
        value = made_of(parts, sql + over.window, kind)
        return replace(value, reads_rows=True)
