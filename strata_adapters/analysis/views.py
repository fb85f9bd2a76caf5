"""What the views of a warehouse read."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from sqlglot import exp, parse_one
from sqlglot.errors import SqlglotError

from strata_adapters.analysis.parsing import cte_named
from strata_adapters.analysis.references import reference_to
from strata_adapters.analysis.volatility import generates_rows
from strata_adapters.tables import Relation
from strata_adapters.warehouse import Warehouse

_PART = r'"[^"]+"|`[^`]+`|\w+'
_AFTER_FROM = re.compile(rf"\b(?:from|join)[\s(]+((?:{_PART})(?:\.(?:{_PART})){{0,2}})", re.IGNORECASE)


@dataclass(frozen=True)
class View:
    """`reads` has a relation or file patterns, by the id of each table in `tree`. `note` says what it lacks."""

    tree: exp.Expr | None = None
    reads: Mapping[int, Relation | tuple[str, ...]] = field(default_factory=dict)
    note: str | None = None


@dataclass(frozen=True)
class Underneath:
    """`opaque` are views that may read more than is listed."""

    tables: frozenset[Relation]
    opaque: frozenset[Relation]


def tables_read(warehouse: Warehouse, relations: Collection[Relation]) -> dict[Relation, Underneath]:
    """The tables that each relation reads, through any number of views. A table reads itself."""
    views, found = Views(warehouse), {}
    views.fetch_below(relations)
    for relation in relations:
        tables, opaque, seen, pending = set(), set(), set(), [relation]
        while pending:
            if (each := views.local(pending.pop())) in seen:
                continue
            seen.add(each)
            if (view := views.view(each)) is None:
                tables.add(each)
                continue
            opaque |= {each} if view.note else set()
            pending += [read for read in view.reads.values() if isinstance(read, Relation)]
        found[relation] = Underneath(frozenset(tables), frozenset(opaque))
    infos = warehouse.tables({table for each in found.values() for table in each.tables})
    unlisted = {relation for relation, info in infos.items() if info.is_view}
    return {
        relation: replace(each, tables=each.tables - unlisted, opaque=each.opaque | (each.tables & unlisted))
        for relation, each in found.items()
    }


class Views:
    """Definitions are fetched many at a time, and each is parsed when it is first asked for."""

    def __init__(self, warehouse: Warehouse) -> None:
        self._warehouse = warehouse
        self._dialect = warehouse.dialect
        self._definitions: dict[str, tuple[Relation, str | None]] = {}
        self._asked: set[str] = set()
        self._has_all = False
        self._parsed: dict[str, View] = {}

    def local(self, relation: Relation) -> Relation:
        return self._warehouse.identify(relation)

    def key(self, relation: Relation) -> str:
        return self._dialect.table_key(self.local(relation))

    def all(self) -> list[Relation]:
        if not self._has_all:
            self._note(self._warehouse.view_definitions())
            self._has_all = True
        return [relation for relation, _ in self._definitions.values()]

    def fetch_below(self, relations: Collection[Relation]) -> None:
        """Fetch these and all that they read, with one question for each level of views."""
        while relations := self._fetch(relations):
            views = filter(None, map(self.view, relations))
            relations = [read for view in views for read in view.reads.values() if isinstance(read, Relation)]

    def view(self, relation: Relation) -> View | None:
        self._fetch([relation])
        key = self.key(relation)
        if key in self._definitions and key not in self._parsed:
            self._parsed[key] = self._parse(*self._definitions[key])
        return self._parsed.get(key)

    def _fetch(self, relations: Collection[Relation]) -> list[Relation]:
        """Returns those that had not been asked for."""
        new = [] if self._has_all else [self.local(each) for each in relations if self.key(each) not in self._asked]
        if new:
            self._asked.update(map(self.key, new))
            self._note(self._warehouse.view_definitions(new))
        return new

    def _note(self, definitions: Mapping[Relation, str | None]) -> None:
        self._definitions |= {self.key(each): (self.local(each), sql) for each, sql in definitions.items()}

    def _parse(self, view: Relation, sql: str | None) -> View:
        if not sql:
            return View(note="the warehouse does not give its definition")
        try:
            tree = parse_one(sql.strip().rstrip(";"), read=self._dialect.sqlglot_name)
        except (SqlglotError, RecursionError):
            return self._guessed(view, sql)
        if not isinstance(
            query := tree.expression if isinstance(tree, exp.Create) else tree, exp.Query | exp.Values | exp.Pivot
        ):
            return self._guessed(view, sql)
        reads: dict[int, Relation | tuple[str, ...]] = {}
        note = None
        for table in query.find_all(exp.Table):
            if cte_named(table) or (isinstance(table.this, exp.Func) and generates_rows(table.this)):
                continue
            if reference := reference_to(table, self._dialect):
                reads[id(table)] = reference.patterns or self._meant(reference.stored, view)
            else:
                note = "it also reads something that is no table or local file"
        return View(query, reads, note)

    def _guessed(self, view: Relation, sql: str) -> View:
        """The names that follow FROM and JOIN, in SQL that is beyond the parser."""
        names = (re.findall(_PART, written) for written in _AFTER_FROM.findall(sql))
        folded = (tuple(p[1:-1] if p[0] in '"`' else self._dialect.fold(p) for p in parts) for parts in names)
        reads = {number: self._meant(parts, view) for number, parts in enumerate(folded)}
        return View(reads=reads, note="its definition cannot be read")

    def _meant(self, parts: tuple[str, ...], view: Relation) -> Relation:
        """A short name is looked for beside the view, then in the default schema; `a.b` may start with a catalog."""
        default, home = self._dialect.default_schema, (self._warehouse.database() or "").lower()
        beside = Relation.of(parts, view.schema)
        choices = [beside if beside.catalog else replace(beside, catalog=view.catalog)]
        if len(parts) == 1:
            choices.append(Relation(parts[0], default))
        elif len(parts) == 2 and default and parts[0].lower() in (home, (view.catalog or "").lower()):
            choices.append(Relation(parts[1], default, parts[0]))
        choices = [each for each in dict.fromkeys(map(self.local, choices)) if self.key(each) != self.key(view)]
        there = self._warehouse.tables(choices) if len(choices) > 1 else {}
        return next((each for each in choices if each in there), choices[min(len(choices), 2) - 1] if choices else view)
