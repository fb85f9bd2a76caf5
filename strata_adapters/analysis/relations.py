"""A query as nested relations with their names resolved. Wherever engines differ or SQL is unusual, it gives up."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from strata_adapters.analysis.edges import CLOCK, INPUT_SCHEMA, TODAY_MARK
from strata_adapters.analysis.parsing import cte_named, from_items
from strata_adapters.analysis.row_expressions import cell, rebuild, typed, with_cells
from strata_adapters.tables import Column, DataType

_SELECT_CLAUSES = frozenset(
    {"with_", "expressions", "distinct", "from_", "joins", "where", "group", "having", "qualify", "windows", "order"}
)
_PICKING_CLAUSES = frozenset({"limit", "offset", "sample"})
_CLAUSE_NAMES = {
    "limit": "LIMIT",
    "offset": "OFFSET",
    "sample": "a sample",
    "pivots": "PIVOT",
    "joins": "a nested join",
}

Names = list[str | None]


@dataclass(eq=False)
class Rowset:
    """`names` is None when the columns are unknown. `ordered` says that their positions can be trusted."""

    node: exp.Expr
    names: Names | None = None
    ordered: bool = True

    def position(self, name: str) -> int | None:
        return self.names.index(name.lower()) if self.names and name.lower() in self.names else None


@dataclass(eq=False)
class Opaque(Rowset):
    """No key passes through it. If it only picks among the rows of `unpicked`, it has the same columns."""

    why: str = ""
    unpicked: Rowset | None = None


@dataclass(eq=False)
class InputRows(Rowset):
    input: str = ""
    columns: Sequence[Column] = ()

    def position(self, name: str) -> int | None:
        """Some warehouses tell apart columns whose names differ only in case, which the proofs do not."""
        return super().position(name) if (self.names or []).count(name.lower()) == 1 else None


@dataclass(eq=False)
class Combination(Rowset):
    """Each branch comes with the position, in it, of each column here. A renamed relation has one branch."""

    branches: Sequence[tuple[Rowset, Sequence[int | None]]] = ()
    compares_rows: bool = False


@dataclass(frozen=True)
class Join:
    """`side` is the one whose rows are kept unmatched: "", LEFT, RIGHT or FULL."""

    node: exp.Expr
    side: str
    equalities: Sequence[tuple[exp.Expr, exp.Expr]]
    #: All that its ON clause requires, as far as that is over cells.
    conditions: Sequence[exp.Expr]


@dataclass(eq=False)
class Selection(Rowset):
    """`values` holds each output over the cells of `items`; None where it is not a row expression."""

    items: list[Rowset] = field(default_factory=list)
    joins: list[Join] = field(default_factory=list)
    values: list[exp.Expr | None] = field(default_factory=list)
    aliases: list[str] = field(default_factory=list)
    #: What an unqualified name or a bare `*` sees, and whether engines agree on its order.
    visible: list[tuple[str | None, exp.Expr | None]] = field(default_factory=list)
    stars_ordered: bool = True
    #: The right sides of semi and anti joins, which add no columns.
    filter_items: set[int] = field(default_factory=set)
    may_be_shadowed: bool = False

    def resolve(self, expression: exp.Expr, *, columns_win: bool = True) -> exp.Expr | None:
        """The expression over cells. Unless `columns_win`, a name that is a column and another alias gives None."""

        def swap(node: exp.Expr) -> exp.Expr | None:
            if not isinstance(node, exp.Column) or node.db or node.is_star:
                return None
            if node.table:
                item = self.aliases.index(node.table.lower()) if self.aliases.count(node.table.lower()) == 1 else None
                position = None if item is None else self.items[item].position(node.name)
                return None if item is None or position is None else cell(item, position)
            columns, outputs = self.meanings(node.name)
            if columns:
                return columns[0] if len(columns) == 1 and (columns_win or outputs in ([], columns)) else None
            all_named = all(item.names is not None and None not in item.names for item in self.items)
            return outputs[0] if all_named and len(outputs) == 1 else None

        return rebuild(expression, swap)

    def meanings(self, name: str) -> tuple[list[exp.Expr | None], list[exp.Expr | None]]:
        """The input columns and the outputs that have this name."""
        outputs = zip(self.names or (), self.values, strict=False)
        return [v for n, v in self.visible if n == name.lower()], [v for n, v in outputs if n == name.lower()]

    def equalities(self, condition: exp.Expr | None) -> list[tuple[exp.Expr, exp.Expr]]:
        """The `a = b` terms that a condition requires."""
        return [(term.left, term.right) for term in self.conditions(condition) if isinstance(term, exp.EQ)]

    def conditions(self, condition: exp.Expr | None) -> list[exp.Expr]:
        """Those terms that a condition requires which can be put over cells."""
        return [term for term in map(self.resolve, conjuncts(condition)) if term is not None]


class _GiveUp(Exception):
    """The construct that makes a relation opaque."""


class Resolver:
    """`describe` asks the warehouse for the type of an expression over constants."""

    def __init__(
        self, schemas: Mapping[str, Sequence[Column]], describe: Callable[[exp.Expr], DataType | None]
    ) -> None:
        self._schemas = schemas
        self._describe = describe
        self._relations: dict[int, Rowset] = {}
        self._types: dict[tuple[int, int], DataType | None] = {}

    def relation(self, node: exp.Expr) -> Rowset:
        if id(node) not in self._relations:
            try:
                self._relations[id(node)] = self._renamed(node, self._build(node))
            except _GiveUp as cause:
                self._relations[id(node)] = Opaque(node, why=str(cause))
        return self._relations[id(node)]

    def column_type(self, relation: Rowset, position: int) -> DataType | None:
        """The column's type; None if it is unknown, or if the branches of a union disagree on it."""
        if (id(relation), position) not in self._types:
            self._types[id(relation), position] = self._column_type(relation, position)
        return self._types[id(relation), position]

    def type_of(self, items: Sequence[Rowset], expression: exp.Expr) -> DataType | None:
        """The type of an expression over the cells of these FROM items."""
        if isinstance(expression, exp.Column):
            return self.column_type(items[int(expression.table)], int(expression.name))

        def constant(item: int, position: int) -> exp.Expr | None:
            found = self.column_type(items[item], position)
            return typed(exp.Null(), found) if found else None

        closed = with_cells(expression, constant)
        return None if closed is None else self._describe(closed)

    def _column_type(self, relation: Rowset, position: int) -> DataType | None:
        if isinstance(relation, InputRows):
            return relation.columns[position].type
        if isinstance(relation, Opaque) and relation.unpicked:
            return self.column_type(relation.unpicked, position)
        if isinstance(relation, Selection):
            value = relation.values[position]
            return None if value is None else self.type_of(relation.items, value)
        if isinstance(relation, Combination):
            places = [(branch, positions[position]) for branch, positions in relation.branches]
            first, *rest = [None if at is None else self.column_type(branch, at) for branch, at in places]
            return first if first and all(other and other.is_like(first) for other in rest) else None
        return None

    def _build(self, node: exp.Expr) -> Rowset:
        if isinstance(node, exp.Select):
            _allow_only(node, _SELECT_CLAUSES | _PICKING_CLAUSES)
            selection = self._selection(node)
            for clause in sorted(_PICKING_CLAUSES - _SELECT_CLAUSES):
                if node.args.get(clause):
                    return Opaque(node, selection.names, selection.ordered, _CLAUSE_NAMES[clause], selection)
            return selection
        if isinstance(node, exp.SetOperation):
            _allow_only(node, {"with_", "this", "expression", "distinct", "by_name", "order"})
            return self._combination(node)
        if isinstance(node, exp.Subquery):
            _allow_only(node, {"with_", "this", "alias", "order"})
            return self.relation(node.this)
        if isinstance(node, exp.CTE):
            if any(cte_named(table) is node for table in nodes_under(node.this) if isinstance(table, exp.Table)):
                raise _GiveUp(f"the recursive CTE {node.alias}")
            return self.relation(node.this)
        if isinstance(node, exp.Table):
            _allow_only(node, {"this", "db", "alias"})
            if cte := cte_named(node):
                return self.relation(cte)
            if node.db.lower() == INPUT_SCHEMA:
                columns = self._schemas[node.name]
                return InputRows(node, [column.name.lower() for column in columns], input=node.name, columns=columns)
        if isinstance(node, exp.Values) and len(node.alias_column_names) == len(node.expressions[0].expressions):
            return Opaque(node, [name.lower() for name in node.alias_column_names], why="VALUES")
        raise _GiveUp(f"{node.key.upper()} in FROM")

    def _renamed(self, node: exp.Expr, inner: Rowset) -> Rowset:
        new_names = [name.lower() for name in node.alias_column_names]
        if not new_names or (isinstance(inner, Opaque) and inner.names is None):
            return inner
        if inner.names is None or not inner.ordered:
            raise _GiveUp(f"the column list of {node.alias}")
        names = [*new_names, *inner.names[len(new_names) :]][: len(inner.names)]
        return Combination(node, names, branches=[(inner, range(len(names)))])

    def _combination(self, node: exp.SetOperation) -> Rowset:
        left, right = self.relation(node.left), self.relation(node.right)
        for branch in (left, right):
            if isinstance(branch, Opaque) and branch.names is None:
                raise _GiveUp(branch.why)
        compares_rows = bool(node.args.get("distinct")) or not isinstance(node, exp.Union)
        if left.names is not None and right.names is not None:
            if node.args.get("by_name"):
                names = list(dict.fromkeys(name for name in left.names + right.names if name))
                found = [(branch, [branch.position(name) for name in names]) for branch in (left, right)]
                return Combination(node, [*names], False, found, compares_rows)
            if left.ordered and right.ordered and len(left.names) == len(right.names):
                positions = range(len(left.names))
                return Combination(node, left.names, True, [(left, positions), (right, positions)], compares_rows)
        raise _GiveUp(f"a {node.key.upper()} whose columns cannot be paired")

    def _selection(self, node: exp.Select) -> Selection:
        selection = Selection(node, [])
        for number, item_node in enumerate(from_items(node)):
            item = self.relation(item_node)
            selection.items.append(item)
            selection.aliases.append(item_node.alias_or_name.lower())
            columns = [(name, cell(number, at)) for at, name in enumerate(item.names or ())]
            if number:
                self._join(selection, node.args["joins"][number - 1], [*columns])
            else:
                selection.visible += columns
        for projection in node.expressions:
            _project(selection, projection)
        return selection

    def _join(self, selection: Selection, node: exp.Join, columns: list[tuple[str | None, exp.Expr | None]]) -> None:
        _allow_only(node, {"this", "on", "side", "kind", "using", "method"})
        filters = node.kind in ("SEMI", "ANTI")
        if node.method not in ("", "NATURAL") or (filters and node.side not in ("", "LEFT")):
            raise _GiveUp(f"the {node.method or node.kind} JOIN")
        shared = [name.name.lower() for name in node.args.get("using") or ()]
        if node.method == "NATURAL":
            if any(item.names is None or None in item.names for item in selection.items):
                raise _GiveUp("a NATURAL JOIN over unknown columns")
            shared = [name for name, _ in selection.visible if name and name in dict(columns)]
        # A comma binds more loosely than JOIN, so reading from left to right would be wrong here.
        after_comma = any(not (j.node.args.get("on") or j.equalities) for j in selection.joins)
        if after_comma and (shared or node.side in ("RIGHT", "FULL")):
            raise _GiveUp("an outer or USING join after a cross join")

        before = list(selection.visible)
        selection.visible += columns
        equalities, conditions = selection.equalities(node.args.get("on")), selection.conditions(node.args.get("on"))
        for name in shared:
            left, right = ([value for own, value in side if own == name] for side in (before, columns))
            if len(left) != 1 or len(right) != 1 or left[0] is None or right[0] is None:
                raise _GiveUp(f"an unresolved USING ({name})")
            equalities.append((left[0], right[0]))
            merged = self._merged(selection, left[0], right[0], node.side)
            before = [(own, merged if own == name and not filters else value) for own, value in before]
        # DuckDB leaves merged columns in their place; standard SQL puts them first.
        if [name for name, _ in before[: len(shared)]] != shared and not filters:
            selection.stars_ordered = False
        selection.visible = before + ([] if filters else [column for column in columns if column[0] not in shared])
        if filters:
            selection.filter_items.add(len(selection.items) - 1)
        selection.joins.append(Join(node, "LEFT" if filters else node.side, equalities, conditions))

    def _merged(self, selection: Selection, left: exp.Expr, right: exp.Expr, side: str) -> exp.Expr | None:
        types = [self.type_of(selection.items, value) for value in (left, right)]
        if types[0] is None or types[1] is None or not types[0].is_like(types[1]):
            return None
        if side == "FULL":
            return exp.Coalesce(this=left.copy(), expressions=[right.copy()])
        return right if side == "RIGHT" else left


def _project(selection: Selection, projection: exp.Expr) -> None:
    assert selection.names is not None
    star = projection.this if isinstance(projection, exp.Column) else projection
    if isinstance(star, exp.Star):
        outputs = _expand(selection, star, projection.text("table").lower())
    elif projection.find(exp.Columns) or projection.is_star or isinstance(projection, exp.Aliases):
        raise _GiveUp("a projection that expands to unknown columns")
    else:
        named = isinstance(projection, exp.Alias | exp.Column)
        outputs = [(projection.alias_or_name.lower() if named else None, selection.resolve(projection.unalias()))]
    selection.names += [name for name, _ in outputs]
    selection.values += [None if selection.may_be_shadowed else value for _, value in outputs]
    if projection.find(exp.Explode, exp.Inline):
        # An unnested struct adds columns, of unknown names, before those that follow.
        selection.names.append(None)
        selection.values.append(None)
        selection.ordered, selection.may_be_shadowed = False, True


def _expand(selection: Selection, star: exp.Star, table: str) -> list[tuple[str | None, exp.Expr | None]]:
    _allow_only(star, {"except_", "replace", "rename"})
    numbers = [
        n for n, alias in enumerate(selection.aliases) if table in ("", alias) and n not in selection.filter_items
    ]
    modified = [each for key in ("except_", "rename") for term in star.args.get(key) or () for each in term.walk()]
    qualified = any(isinstance(each, exp.Column) and each.table for each in modified)
    for item in (selection.items[number] for number in numbers):
        if item.names is None:
            raise _GiveUp(item.why if isinstance(item, Opaque) else "a * over unknown columns")
        selection.ordered &= item.ordered
    if not numbers or qualified:
        raise _GiveUp("a * that cannot be expanded")
    outputs = selection.visible
    if table:
        outputs = [(name, cell(numbers[0], at)) for at, name in enumerate(selection.items[numbers[0]].names or ())]
    else:
        selection.ordered &= selection.stars_ordered
    left_out = {column.name.lower() for column in star.args.get("except_") or ()}
    replaced = {term.alias.lower(): selection.resolve(term.this) for term in star.args.get("replace") or ()}
    renamed = {term.this.name.lower(): term.alias.lower() for term in star.args.get("rename") or ()}
    names = [name for name, _ in outputs]
    # A name that stands twice is renamed, or dropped once, differently by each engine.
    if any(names.count(name) != 1 for name in (*left_out, *replaced, *renamed)):
        raise _GiveUp("a * that changes an ambiguous column")
    return [(renamed.get(name, name), replaced.get(name, value)) for name, value in outputs if name not in left_out]


def _allow_only(node: exp.Expr, clauses: frozenset[str] | set[str]) -> None:
    for clause, value in node.args.items():
        if value and clause not in clauses:
            raise _GiveUp(_CLAUSE_NAMES.get(clause, clause.strip("_").upper()))


def conjuncts(condition: exp.Expr | None) -> list[exp.Expr]:
    """The terms that must all be true."""
    if isinstance(condition, exp.Paren | exp.Where):
        return conjuncts(condition.this)
    if isinstance(condition, exp.And):
        return [term for each in condition.flatten() for term in conjuncts(each)]
    return [] if condition is None else [condition]


def is_today(node: exp.Expr) -> bool:
    return isinstance(node, exp.Literal) and node.name == TODAY_MARK


def inputs_under(node: exp.Expr) -> set[str]:
    """Every input that a part of a query reads, through CTEs too."""
    nodes = list(nodes_under(node))
    tables = {each.name for each in nodes if isinstance(each, exp.Table) and each.db.lower() == INPUT_SCHEMA}
    return tables | {CLOCK} if any(map(is_today, nodes)) else tables


def nodes_under(node: exp.Expr, seen: set[int] | None = None) -> Iterator[exp.Expr]:
    """A part of a query, and the CTEs that it reads."""
    seen = set() if seen is None else seen
    for each in node.walk(prune=lambda inner: isinstance(inner, exp.With)):
        yield each
        if isinstance(each, exp.Table) and (cte := cte_named(each)) and id(cte) not in seen:
            seen.add(id(cte))
            yield from nodes_under(cte, seen)
