"""SQL over coordinates -> SQL for the engine. Each table and view that it reads becomes a CTE."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from datetime import UTC, datetime

from sqlglot import TokenType, exp, tokenize

from strata_adapters.analysis.parsing import cte_named, from_items, too_deep
from strata_adapters.analysis.references import function_name
from strata_adapters.analysis.volatility import generates_rows
from strata_adapters.catalog.access.directory import not_found
from strata_adapters.catalog.access.parsing import ENGINE_SQL, name_parts, named_tables, parse_query, with_tables
from strata_adapters.catalog.access.reader import Reader
from strata_adapters.catalog.objects import stored
from strata_adapters.catalog.objects.vocabulary import Entry, Forbidden, NotFound
from strata_adapters.dialect import listed_columns
from strata_adapters.errors import ProjectError
from strata_adapters.language.declarations import Text
from strata_adapters.store import StoredTable
from strata_adapters.tables import Column

_DEEPEST_VIEWS = 50
_AT_HINT = "After a table's name, write AT (VERSION => snapshot id) or AT (TIMESTAMP => instant)."
#: They tell of the machine or the engine, rather than of their arguments.
_PRYING = frozenset(
    {"current_setting", "getenv", "getvariable", "json_serialize_plan", "write_log", "current_query"}
    | {"pg_get_viewdef", "pg_get_constraintdef", "format_type", "get_block_size"}
)


class QueryPlanner:
    """Plans one query. `reads` then holds each object that it touches, with the version of each table."""

    def __init__(self, reader: Reader, load: Callable[[Entry], StoredTable] | None = None) -> None:
        self.reads: dict[str, tuple[Entry, StoredTable | None]] = {}
        self.paths: list[str] = []
        #: Those of `reads` that the query names itself.
        self.named: dict[str, Entry] = {}
        self._reader = reader
        self._load = load or reader.directory.require
        self._ctes: dict[tuple[str, tuple[str, ...], str], tuple[str, str]] = {}
        self._expanding: list[str] = []

    def plan(self, sql: str, dialect: str = ENGINE_SQL, *, home: Sequence[str] = (), sealed: bool = False) -> str:
        """A `sealed` query may read the catalog's objects, and nothing else. A view always is, and a principal's."""
        sealed = sealed or self._reader.principal is not None
        try:
            return self._with_ctes(self._resolved(*parse_query(sql, dialect), home, sealed))
        except RecursionError:
            raise too_deep(Text(sql, "query", sql, 0)) from None

    def plan_object(self, entry: Entry) -> str:
        return self._with_ctes(f"SELECT * FROM {self._cte(self._reader.require('read', entry), ())}")

    def columns(self, planned: str) -> tuple[Column, ...]:
        """Binding evaluates constants, so it is done where only the query's own files can be reached."""
        engine = self._reader.store.engine
        with engine.confined(self.paths) or nullcontext(engine) as confined:
            return confined.describe(planned)

    def _resolved(self, sql: str, tree: exp.Expr, home: Sequence[str], sealed: bool) -> str:
        if sealed:
            refuse_outside_reads(tree)
        if any(cte_named(table) for table in tree.find_all(exp.Table) if table.args.get("when")):
            raise ProjectError("a CTE has no earlier versions", hint=_AT_HINT)
        mentioned = {column.name.lower() for column in tree.find_all(exp.Column)}
        reserved = tuple(name for name in stored.RESERVED if name in mentioned)
        found = [(table, self._entry(table, home)) for table in named_tables(tree)]
        if reserved and _hide_from_stars(tree, {id(table): self._offered(entry, reserved) for table, entry in found}):
            sql, tree = parse_query(tree.sql(ENGINE_SQL))
            found = [(table, self._entry(table, home)) for table in named_tables(tree)]
        # The engine passes over an AT on a CTE, so the clause can stay in the text.
        ctes = [(table, self._cte(e, self._offered(e, reserved), table.args.get("when"))) for table, e in found]
        return with_tables(sql, tree, ctes)

    def _entry(self, table: exp.Table, home: Sequence[str]) -> Entry:
        entry = self._reader.directory.at(name_parts(table), home=home)
        if entry is None or not self._reader.sees(entry):
            through = f", which the view {self._expanding[-1]} reads" if self._expanding else ""
            missing = not_found(name_parts(table), "table or view", entry)
            missing.message += through
            raise missing
        if entry.kind == "volume":
            raise ProjectError(f"{entry.coordinate} is a volume", hint="Get its files with `strata catalog get`.")
        if not self._expanding:
            self.named[entry.coordinate] = entry
        return self._reader.require("read", entry)

    def _table(self, entry: Entry) -> StoredTable | None:
        if entry.coordinate not in self.reads:
            self.reads[entry.coordinate] = (entry, self._load(entry) if entry.kind == "table" else None)
        return self.reads[entry.coordinate][1]

    def _offered(self, entry: Entry, reserved: Sequence[str]) -> tuple[str, ...]:
        table = self._table(entry)
        return tuple(column.name for column in table.columns if column.name in reserved) if table else ()

    def _earlier(self, entry: Entry, when: exp.Expr) -> StoredTable:
        """The version that an AT clause names."""
        table, unit, value = self._table(entry), when.text("kind").upper(), when.expression
        if table is None:
            raise ProjectError(f"the view {entry.coordinate} has no earlier versions", hint=_AT_HINT)
        if when.name.upper() != "AT" or unit not in ("VERSION", "TIMESTAMP") or value.find(exp.Query):
            raise ProjectError(f"{when.sql(ENGINE_SQL)[:80]} names no version of {entry.coordinate}", hint=_AT_HINT)
        engine, written = self._reader.store.engine, value.sql(ENGINE_SQL)
        asked = f"CAST({written} AS BIGINT)" if unit == "VERSION" else f"epoch(CAST({written} AS TIMESTAMPTZ))"
        with engine.confined() or nullcontext(engine) as confined:
            [(number,)] = confined.execute(f"SELECT {asked}")
        earlier = None
        if number is not None:
            with suppress(OverflowError, ValueError, OSError):  # an instant beyond the calendar
                earlier = table.as_of(number if unit == "VERSION" else datetime.fromtimestamp(number, UTC))
        if earlier is None:
            hint = "`strata history` lists those that have not expired."
            raise NotFound(f"{entry.coordinate} has no snapshot {when.sql(ENGINE_SQL)[:80]}", hint=hint)
        return earlier

    def _cte(self, entry: Entry, reserved: tuple[str, ...], when: exp.Expr | None = None) -> str:
        key, dialect = (entry.coordinate, reserved, when.sql(ENGINE_SQL) if when else ""), self._reader.dialect
        if key not in self._ctes:
            if table := self._earlier(entry, when) if when else self._table(entry):
                scan = table.scan()
                self.paths += scan.paths
                names = ", ".join([listed_columns(dialect, stored.visible(table.columns)), *reserved])
                body = f"NOT MATERIALIZED (SELECT {names} FROM ({scan.sql}))"
            else:
                body = f"(SELECT * FROM (\n{self._expanded(entry)}\n))"
            self._ctes[key] = (dialect.quote(f"strata read {len(self._ctes)}"), body)
        return self._ctes[key][0]

    def _expanded(self, view: Entry) -> str:
        name = view.coordinate
        if name in self._expanding:
            cycle = " reads ".join([*self._expanding[self._expanding.index(name) :], name])
            raise ProjectError(f"the views form a cycle: {cycle}", hint="Drop one of them, and create it anew.")
        if len(self._expanding) >= _DEEPEST_VIEWS:
            raise ProjectError(f"views are nested over {_DEEPEST_VIEWS} deep", hint="Make one of them a model.")
        self._expanding.append(name)
        sql = self._resolved(*parse_query(view.sql or "", where=name), view.path[:2], sealed=True)
        self._expanding.pop()
        return sql

    def _with_ctes(self, sql: str) -> str:
        if not self._ctes:
            return sql
        ctes = ",\n".join(f"{name} AS {body}" for name, body in self._ctes.values())
        first = tokenize(sql, ENGINE_SQL)[:2]
        if first[0].token_type is not TokenType.WITH:
            return f"WITH {ctes}\n{sql}"
        end = first[first[1].token_type is TokenType.RECURSIVE].end + 1
        return f"{sql[:end]} {ctes},\n{sql[end:]}"


def refuse_outside_reads(tree: exp.Expr) -> None:
    for node in tree.walk():
        source = node.this if isinstance(node, exp.Table | exp.Lateral) else None
        reads = isinstance(source, exp.Expr) and not isinstance(source, exp.Identifier | exp.Dot | exp.Query)
        if isinstance(source, exp.Dot) and source.find(exp.Func):
            reads = True
        pries = isinstance(node, exp.Func) and function_name(node) in _PRYING
        if pries or isinstance(node, exp.Show | exp.Command) or _only_seems_a_cte(node):
            reads, source = True, node
        if reads and source is not None and not generates_rows(source):
            hint = "A view, and a query from a client, can read only the catalog's tables and views."
            raise Forbidden(f"{node.sql(ENGINE_SQL)[:80]} is not allowed here", hint=hint)


def _only_seems_a_cte(node: exp.Expr) -> bool:
    """Whether the engine may look this name up in its own catalog, though a CTE seems to have it."""
    cte = cte_named(node) if isinstance(node, exp.Table) else None
    if cte is None:
        return False
    if cte.alias.encode().lower() != node.name.encode().lower():  # engines fold the case of ASCII alone
        return True
    path = [node]
    while path[-1].parent is not None and path[-1].parent is not cte.parent:
        path.append(path[-1].parent)
    inside = path[-1]
    if inside.parent is None or (inside.index or 0) > (cte.index or 0):
        return False
    # Under RECURSIVE, a CTE sees no later one, and sees itself only after its UNION.
    recurs = inside is cte and isinstance(cte.this, exp.Union)
    return not (recurs and any(step is cte.this.expression for step in path))


def _hide_from_stars(tree: exp.Expr, offered: dict[int, tuple[str, ...]]) -> bool:
    """Keep reserved columns that the query names out of its stars. Says whether that changed the tree."""
    changed = False
    for select in tree.find_all(exp.Select):
        for projection in select.expressions:
            star = projection.this if isinstance(projection, exp.Column) else projection
            if isinstance(star, exp.Star):
                only = projection.text("table").lower()
                items = [item for item in from_items(select) if only in ("", item.alias_or_name.lower())]
                excluded = {column.name.lower() for column in star.args.get("except_") or ()}
                for name in sorted({name for item in items for name in offered.get(id(item), ())} - excluded):
                    star.append("except_", exp.column(name))
                    changed = True
    return changed
