"""A project as a graph of sources and models, bound to one warehouse's names."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

from strata_adapters.analysis.query import Query, Reads
from strata_adapters.errors import Position, ProjectError, did_you_mean
from strata_adapters.files import FileOptions
from strata_adapters.language.declarations import (
    CheckDeclaration,
    ContractColumn,
    ModelDeclaration,
    SourceDeclaration,
    Text,
    locate,
)
from strata_adapters.language.freshness import Cutoff, Freshness
from strata_adapters.project.folders import relative_path
from strata_adapters.project.python_code import PythonCode
from strata_adapters.receipts import digest
from strata_adapters.tables import Relation

#: In a check, stands for the model's own rows.
OWN_ROWS = ""
_SELECTOR = re.compile(r"(?:(\d*)(\+))?(.+?)(?:(\+)(\d*))?")
_TAG, _PATH = "tag:", "path:"


class Excluded(str):
    """A selector whose models are left out."""


@dataclass(frozen=True)
class Source:
    """A table in the warehouse (`relation`), or files: read by `options`, or by the user's own `call`."""

    name: str
    relation: Relation | None = None
    patterns: tuple[str, ...] = ()
    options: FileOptions | None = None
    call: tuple[str, ...] = ()
    freshness: Freshness = field(default_factory=Freshness)
    declared: SourceDeclaration | None = None
    #: A query whose one column stands in for the freshness column.
    newest_sql: str | None = None
    #: The project's models. No other project has them, so they tell apart what Strata keeps of two sources of one name.
    project_models: tuple[str, ...] = ()
    #: Of a view, the tables that it reads through any number of others.
    tables_below: tuple[Relation, ...] = ()
    may_mirror: bool = True


@dataclass(frozen=True)
class Check:
    """`slots` names the input behind each of the query's references, or the one table that it `references`."""

    declared: CheckDeclaration
    query: Query | None = None
    slots: tuple[str, ...] = ()


@dataclass(frozen=True)
class Model:
    """`slots` names the input behind each of the query's references. `definition` holds a digest for each aspect."""

    name: str
    relation: Relation
    declared: ModelDeclaration
    query: Query
    slots: tuple[str, ...]
    reads: Mapping[str, Reads]
    definition: Mapping[str, str]
    #: The expressions that name its partitions, in the dialect of keys.
    partition_by: tuple[str, ...] = ()
    contract: tuple[ContractColumn, ...] = ()
    cdc_delete: Query | None = None
    holds_secret: bool = False
    #: Whether a table of its name that has no receipt is its own all the same, as in a dbt project.
    adopts: bool = False
    #: Why another tool builds it, if one does.
    handed: str | None = None
    checks: tuple[Check, ...] = ()
    #: The models that its SQL, and that its checks, read through views or users' functions.
    indirect: tuple[str, ...] = ()
    checked_indirectly: tuple[str, ...] = ()
    #: A digest of each user's function, operator or type that it may use, by its kind and name.
    uses: Mapping[str, str] = field(default_factory=dict)
    is_view: bool = False
    #: Under `renamed_from`, its former table. While only that exists, it is `relation`, and the new name is `moves_to`.
    former: Relation | None = None
    moves_to: Relation | None = None
    #: Whether its table waits to be moved, or has just been.
    is_renamed: bool = False
    #: Of a Python model, whose `query` only says that it reads all of each input.
    code: PythonCode | None = None

    @property
    def freshness(self) -> Freshness:
        return self.declared.freshness.promise

    @property
    def check_reads(self) -> list[str]:
        """A view's rows change with its inputs, and then have to be checked again."""
        own = list(self.reads) if self.is_view and self.checks else []
        return [*own, *(name for check in self.checks for name in check.slots if name != OWN_ROWS)]

    @property
    def inputs(self) -> list[str]:
        """The models and sources on which its rows depend."""
        return list(dict.fromkeys([*self.reads, *self.indirect]))

    @property
    def needs(self) -> list[str]:
        """Its inputs, and what its checks read."""
        return list(dict.fromkeys([*self.inputs, *self.check_reads, *self.checked_indirectly]))

    @property
    def checks_digest(self) -> str | None:
        def aspects(check: Check) -> list[object]:
            own = check.declared
            texts = [[text.value for text in each] for each in (own.columns, own.values)]
            return [own.kind, texts, own.warns, check.slots, check.query and check.query.digest]

        return digest(list(map(aspects, self.checks))) if self.checks else None

    @property
    def text(self) -> Text:
        """The SQL as the user wrote it."""
        return self.declared.sql or self.declared.copy_of or self.declared.name

    def locate(self, word: str) -> Position:
        """Where a name first stands in the model's SQL; failing that, where the SQL starts."""
        if (python := self.declared.python) and (file := self.declared.sql_file):
            named = (text for text in python.inputs if word and text.value.lower().strip('"').endswith(word.lower()))
            return next(named, file).position()
        return locate(self.text, word)


def in_order(models: Mapping[str, Model]) -> dict[str, Model]:
    """Each model after all that it needs."""
    needs = {name: [other for other in model.needs if other in models] for name, model in models.items()}
    try:
        return {name: models[name] for name in TopologicalSorter(needs).static_order()}
    except CycleError as error:
        cycle = [models[name] for name in reversed(error.args[1])]
        steps = " reads ".join(f"{model.name} ({model.declared.name.path})" for model in cycle)
        advice = "A model cannot read itself. To read a table of the same name, write its schema too."
        for reader, read in pairwise(cycle):
            if read.name not in reader.inputs:
                advice = f"A check of {reader.name} reads a model that is built from it. Check against a source."
            elif read.name not in reader.reads:
                advice = f"{reader.name} reads {read.name} through a view. Let the view read something else."
        position = cycle[0].locate(cycle[1].name)
        raise ProjectError(f"the models form a cycle: {steps}", hint=advice, position=position) from None


@dataclass(frozen=True)
class Graph:
    """`models` lists each model after all that it reads. `project` is the name that its receipts carry."""

    folder: Path
    sources: Mapping[str, Source]
    models: Mapping[str, Model]
    cutoffs: Mapping[Cutoff, Query]
    project: str = ""
    #: Whether it has every model of the project, so that any other table with the project's receipt was left behind.
    is_whole: bool = False
    has_user_objects: bool = False
    #: Whether its models become known one by one, as dbt compiles them.
    grows: bool = False

    def source(self, name: str) -> Source | None:
        """A view, or a model that only dbt builds, keeps no log, so its changes are found as those of a source are."""
        model = self.models.get(name)
        if model and model.is_view:
            below = [self.source(each) or Source(each, self.models[each].relation) for each in model.reads]
            tables = dict.fromkeys(at for each in below for at in (each.relation, *each.tables_below) if at)
            return Source(name, model.relation, tables_below=tuple(tables), may_mirror=all(s.may_mirror for s in below))
        return Source(name, model.relation) if model and model.handed else self.sources.get(name)

    def parents(self, name: str) -> list[str]:
        return [parent for parent in self.models[name].inputs if parent in self.models]

    def prerequisites(self, name: str) -> list[str]:
        """The models to build first: its parents, and those that its checks read."""
        return [other for other in self.models[name].needs if other in self.models]

    @cached_property
    def children(self) -> dict[str, list[str]]:
        children: dict[str, list[str]] = {name: [] for name in self.models}
        for name in self.models:
            for parent in self.parents(name):
                children[parent].append(name)
        return children

    def model(self, name: str) -> Model:
        for model in self.models.values():
            if model.name.lower() == name.lower():
                return model
        hint = did_you_mean(name, self.models) or "`strata status` lists the models."
        raise ProjectError(f"there is no model named '{name}'", hint=hint)

    def ancestors(self, names: Iterable[str], depth: int | None = None) -> set[str]:
        """These models, and those that they read, to any depth or to the one given."""
        return self._reach(names, {name: self.prerequisites(name) for name in self.models}, depth)

    def descendants(self, names: Iterable[str], depth: int | None = None) -> set[str]:
        return self._reach(names, self.children, depth)

    def select(self, selectors: Sequence[str]) -> list[str]:
        """The models that dbt-style selectors name (`m`, `+m`, `2+m`, `daily_*`, `tag:a`), in order; all if none."""
        chosen = {False: set[str](), True: set[str]()}
        for selector in selectors:
            # A name may itself hold spaces or commas, and a path spaces.
            bare = selector.strip("+")
            is_one = self._matching(bare) or (bare.startswith(_PATH) and self._in_folder(bare.removeprefix(_PATH)))
            for word in [selector] if is_one else re.split(r"[\s,]+", selector.strip()):
                chosen[isinstance(selector, Excluded)] |= self._select_one(word)
        return [
            name for name in self.models if (name in chosen[False] or not chosen[False]) and name not in chosen[True]
        ]

    def _select_one(self, selector: str) -> set[str]:
        match = _SELECTOR.fullmatch(selector)
        if match is None:
            raise ProjectError("--select needs a model's name", hint="Write m, +m (with its parents) or m+.")
        up_depth, up, pattern, down, down_depth = match.groups()
        names = self._matching(pattern) or self._by_method(pattern)
        if not names and down:
            names = {m.name for m in self.models.values() if pattern.lower() in map(str.lower, m.reads)}
        names = names or {self.model(pattern).name}
        above = self.ancestors(names, int(up_depth) if up_depth else None) if up else names
        below = self.descendants(names, int(down_depth) if down_depth else None) if down else names
        return above | below

    def _matching(self, pattern: str) -> set[str]:
        exact = {name for name in self.models if name.lower() == pattern.lower()}
        return exact or {name for name in self.models if fnmatchcase(name.lower(), pattern.lower())}

    def _by_method(self, selector: str) -> set[str]:
        declared, value = [model.declared for model in self.models.values()], selector.partition(":")[2]
        if selector.startswith(_TAG):
            known, problem = {tag for each in declared for tag in each.tags}, f"no model has the tag '{value}'"
            found = {each.name.value for each in declared if value.lower() in map(str.lower, each.tags)}
        elif selector.startswith(_PATH):
            known, problem = {str(relative_path(each.file).parent) for each in declared}, f"no model is in '{value}'"
            found = self._in_folder(value)
        else:
            return set()
        if not found:
            listed = f"Choose one of: {', '.join(sorted(known))}." if known else "Add one to a model: tags [hourly]"
            raise ProjectError(problem, hint=did_you_mean(value, known) or listed)
        return found

    def _in_folder(self, path: str) -> set[str]:
        """Or in that file."""
        wanted = relative_path(path)
        return {name for name, each in self.models.items() if relative_path(each.declared.file).is_relative_to(wanted)}

    @staticmethod
    def _reach(names: Iterable[str], neighbours: Mapping[str, list[str]], depth: int | None) -> set[str]:
        found = frontier = set(names)
        for _ in range(len(neighbours) if depth is None else depth):
            frontier = {other for name in frontier for other in neighbours[name]} - found
            if not frontier:
                break
            found = found | frontier
        return found
