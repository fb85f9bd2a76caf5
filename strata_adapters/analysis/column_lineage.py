"""Which columns of its inputs each column of a query is made from.

A column counts when it stands in the expression: as a value, in a CASE, a FILTER or a window's clauses. One that only
chooses rows, in a join or in the outer WHERE, does not. sqlglot's own `lineage` needs every input's columns and gives
up on a whole query for one name that it cannot place; here only that column becomes approximate.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from sqlglot import exp

from strata_adapters.analysis.parsing import cte_named, from_items
from strata_adapters.tracing import ANY, Traced, merged, traced_named

Columns = list[Traced]
#: The columns of what a table's name means, each with itself as its source.
Reader = Callable[[exp.Table], Columns]
_UNKNOWN = Traced(ANY, approximate=True)


@dataclass
class _Scope:
    """`star` is what `*` gives. `aliases` are the columns of the SELECT so far."""

    outer: _Scope | None
    tables: dict[str, Columns] = field(default_factory=dict)
    star: Columns = field(default_factory=list)
    aliases: Columns = field(default_factory=list)
    windows: dict[str, exp.Expr] = field(default_factory=dict)

    def chain(self) -> Iterator[_Scope]:
        yield self
        yield from self.outer.chain() if self.outer else ()


def trace_query(tree: exp.Expr, read: Reader) -> Columns:
    """A column that the SQL gives no name has an empty one."""
    return _Tracer(read).query(tree, None)


class _Tracer:
    def __init__(self, read: Reader) -> None:
        self._read = read
        self._ctes: dict[int, Columns] = {}

    def query(self, node: exp.Expr, outer: _Scope | None) -> Columns:
        for cte in node.args["with_"].expressions if node.args.get("with_") else ():
            self._cte(cte, outer)  # in order, so that a long chain of them needs no deep recursion
        if isinstance(node, exp.Select):
            return self._select(node, outer)
        if isinstance(node, exp.SetOperation):
            steps = []
            while isinstance(node, exp.SetOperation):
                steps.append(node)
                node = node.this
            columns = self.query(node, outer)
            for step in reversed(steps):
                columns = _stacked(columns, self.query(step.expression, outer), bool(step.args.get("by_name")))
            return columns
        scope = _Scope(outer)
        self._join(scope, node, None)
        return scope.star

    def _cte(self, cte: exp.CTE, outer: _Scope | None) -> Columns:
        if id(cte) not in self._ctes:
            self._ctes[id(cte)] = []
            recursive = any(cte_named(table) is cte for table in cte.find_all(exp.Table) if not table.db)
            if recursive and isinstance(cte.this, exp.SetOperation):
                self._ctes[id(cte)] = _renamed(self.query(cte.this.this, outer), cte)
            while True:
                before, self._ctes[id(cte)] = self._ctes[id(cte)], _renamed(self.query(cte.this, outer), cte)
                if not recursive or [c.sources for c in before] == [c.sources for c in self._ctes[id(cte)]]:
                    break
        return self._ctes[id(cte)]

    def _select(self, select: exp.Select, outer: _Scope | None) -> Columns:
        scope = _Scope(outer, windows={each.name.lower(): each for each in select.args.get("windows") or ()})
        for item in [*from_items(select), *(select.args.get("laterals") or ())]:
            self._join(scope, item, item.parent if isinstance(item.parent, exp.Join) else None)
        for projection in select.expressions:
            scope.aliases += self._projected(projection, scope)
        if not select.expressions:
            return scope.star
        if isinstance(select.parent, exp.Subquery | exp.Exists) and outer and _is_value(select.parent):
            chosen_by = [self._value(where, scope) for where in [select.args.get("where")] if where]
            return [merged(each.name, [each, *chosen_by]) for each in scope.aliases]
        return scope.aliases

    def _join(self, scope: _Scope, item: exp.Expr, join: exp.Join | None) -> None:
        columns = self._item(item, scope)
        scope.tables[item.alias_or_name.lower()] = columns
        shared = {name.name.lower() for name in join.args.get("using") or ()} if join else set()
        if join and join.method == "NATURAL":
            shared = {each.name.lower() for each in columns} & {each.name.lower() for each in scope.star} - {ANY}
        if not (join and join.kind in ("SEMI", "ANTI")):
            pairs = (
                (each, traced_named(columns, each.name) if each.name.lower() in shared else None) for each in scope.star
            )
            scope.star = [merged(left.name, [left, right]) if right else left for left, right in pairs]
            kept = {each.name.lower() for each in scope.star} & shared
            scope.star += [each for each in columns if each.name.lower() not in kept]
        for nested in item.args.get("joins") or ():
            self._join(scope, nested.this, nested)

    def _item(self, item: exp.Expr, scope: _Scope) -> Columns:
        inner = item.this
        if isinstance(item, exp.Subquery) and isinstance(inner, exp.Table) and not item.alias:
            within = _Scope(scope)
            self._join(within, inner, None)
            scope.tables |= within.tables
            columns = within.star
        elif isinstance(item, exp.Subquery | exp.Lateral) and isinstance(inner, exp.Query | exp.Table | exp.Pivot):
            columns = self.query(inner, scope)
        elif isinstance(item, exp.Pivot):
            columns = [replace(merged(ANY, self.query(inner, scope)), approximate=True)]
        elif isinstance(item, exp.Values):
            rows = [[self._value(value, scope) for value in row.expressions or [row]] for row in item.expressions]
            columns = [merged(f"col{at}", values) for at, values in enumerate(zip(*rows, strict=False))]
        elif isinstance(item, exp.Table) and (cte := cte_named(item)):
            columns = self._cte(cte, scope.outer)
        elif isinstance(item, exp.Table) and not isinstance(inner, exp.Func):
            columns = self._read(item)
        else:
            value = merged(ANY, [self._value(part, scope) for part in item.iter_expressions()])
            return [replace(value, name=name) for name in item.alias_column_names] or [replace(value, approximate=True)]
        if item.args.get("pivots"):
            columns = [replace(merged(ANY, columns), approximate=True)]
        return _renamed(columns, item)

    def _projected(self, node: exp.Expr, scope: _Scope) -> Columns:
        star = node.this if isinstance(node, exp.Column) else node
        if isinstance(star, exp.Star):
            table = node.text("table").lower()
            if table and table not in scope.tables:  # the fields of a struct
                return [replace(self._column([table], scope), name=ANY, approximate=True)]
            return self._starred(star, scope.tables[table] if table else scope.star, scope)
        if node.find(exp.Columns) or (isinstance(node, exp.Dot) and node.is_star):
            return [replace(self._value(node, scope), name=ANY, approximate=True)]
        while isinstance(node, exp.Paren):
            node = node.this
        return [
            replace(
                self._value(node, scope),
                name=node.output_name if isinstance(node, exp.Alias | exp.Column | exp.Dot) else "",
            )
        ]

    def _starred(self, star: exp.Star, columns: Columns, scope: _Scope) -> Columns:
        for gone in star.args.get("except_") or ():
            only = scope.tables.get(gone.text("table").lower())
            columns = [c for c in columns if c.name.lower() != gone.name.lower() or (only and c not in only)]
        for new in star.args.get("replace") or ():
            value, name = replace(self._value(new, scope), name=new.alias), new.alias.lower()
            columns = [value if each.name.lower() == name else each for each in columns]
            columns += [] if value in columns else [value]
        for new in star.args.get("rename") or ():
            old = traced_named(columns, new.this.name) or _UNKNOWN
            value = replace(old, name=new.alias)
            columns = [value if each is old else each for each in columns] + ([] if old in columns else [value])
        return [replace(each, approximate=True) for each in columns] if star.args.get("ilike") else list(columns)

    def _value(self, expression: exp.Expr, scope: _Scope) -> Traced:
        parts, pending, windows = [], [expression], dict(scope.windows)
        while pending:
            node = pending.pop()
            if isinstance(node, exp.Query):
                parts += self.query(node, scope)
            elif isinstance(node, exp.Column) and node.is_star:
                parts += scope.tables.get(node.table.lower(), scope.star)
            elif isinstance(node, exp.Column):
                parts.append(self._column([part.name for part in node.parts], scope))
            elif isinstance(node, exp.Columns | exp.PositionalColumn):
                parts += [*scope.star, _UNKNOWN]
            elif isinstance(node, exp.Star):
                parts += () if isinstance(node.parent, exp.Count | exp.Dot) else scope.star
            else:
                if isinstance(node, exp.Window) and (named := windows.pop(node.text("alias").lower(), None)):
                    pending.append(named)
                pending += node.iter_expressions()
        return merged("", parts)

    def _column(self, parts: Sequence[str], scope: _Scope) -> Traced:
        """A name may start with a schema and a table, and end with the fields of a struct."""
        for each in scope.chain():
            for table, name in pairwise(parts):
                if table.lower() in each.tables and (found := traced_named(each.tables[table.lower()], name)):
                    return found
            known = [c for c in each.star if c.name != ANY]
            if found := traced_named(known, parts[0]):
                return found
            guess = traced_named(each.star, parts[0])
            if alias := traced_named([c for c in each.aliases if c.name != ANY], parts[0]):
                return merged("", [alias, guess, _UNKNOWN]) if guess else alias
            if parts[0].lower() in each.tables:  # a whole row
                return merged("", each.tables[parts[0].lower()])
            if guess:
                return guess
        return replace(merged("", scope.star), approximate=True)


def _is_value(subquery: exp.Expr) -> bool:
    return not isinstance(subquery.parent, exp.From | exp.Join | exp.Lateral | exp.SetOperation | exp.CTE | None)


def _is_open(columns: Iterable[Traced]) -> bool:
    return any(each.name == ANY for each in columns)


def _renamed(columns: Columns, holder: exp.Expr) -> Columns:
    """Under an alias with columns, as in `t(a, b)`."""
    names = holder.alias_column_names
    if names and _is_open(columns):
        return [*(replace(merged(name, columns), approximate=True) for name in names), *columns]
    return [*(replace(each, name=name) for each, name in zip(columns, names, strict=False)), *columns[len(names) :]]


def _stacked(upper: Columns, lower: Columns, by_name: bool) -> Columns:
    if by_name:
        names = {each.name.lower() for each in upper}
        both = [*upper, *(each for each in lower if each.name.lower() not in names)]
        return [merged(c.name, filter(None, (traced_named(side, c.name) for side in (upper, lower)))) for c in both]
    if _is_open(upper) or _is_open(lower) or len(upper) != len(lower):
        return [replace(merged(each.name, [each, *lower]), approximate=True) for each in upper]
    return [merged(first.name, [first, second]) for first, second in zip(upper, lower, strict=True)]
