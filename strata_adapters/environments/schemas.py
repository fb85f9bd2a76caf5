"""Where an environment is kept: one schema for its models, and one for its state."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from strata_adapters.errors import Locked, ProjectError, StrataError, WarehouseError, did_you_mean
from strata_adapters.execution.results import Json
from strata_adapters.state.sql_state import open_state
from strata_adapters.tables import Relation
from strata_adapters.warehouse import Warehouse

_NAME = re.compile(r"[a-z0-9]+(_[a-z0-9]+)*")
_LONGEST_NAME = 40
_RESERVED = ("prod", "production")
#: The one column of the table that marks an environment.
_FORMAT = "format_1"


def checked_name(written: str) -> str:
    name = written.lower()
    if name in _RESERVED:
        raise ProjectError(f"'{written}' cannot name an environment", hint="For production, give no environment.")
    if not (_NAME.fullmatch(name) and written.isascii() and len(name) <= _LONGEST_NAME):
        mended = "_".join(re.findall("[a-z0-9]+", name))[:_LONGEST_NAME].rstrip("_") or "pr_42"
        raise ProjectError(
            f"{written[: 2 * _LONGEST_NAME]!r} cannot name an environment",
            hint=f"Use up to {_LONGEST_NAME} letters and digits, with single underscores between them, as in {mended}.",
        )
    return name


@dataclass(frozen=True)
class Listed:
    """`tables` counts the models that it built, and `views` those that it reuses."""

    name: str
    schema: str
    tables: int
    views: int

    def to_json(self) -> Json:
        return dict(vars(self))


class Environment:
    """A table in its state schema marks it. Only what is marked is ever written to or dropped."""

    def __init__(self, production: Warehouse, name: str) -> None:
        self.name = name
        self.production = production
        self.schema = _named(production, f"{_prefix(production)}{name}")
        self._state_schema = _named(production, f"{production.state_schema}_{self.schema}")
        self.warehouse = self.beside()
        self._mark = self.warehouse.state_relation("environment")

    def beside(self) -> Warehouse:
        """It starts with what production's connection has learnt so far."""
        return self.production.beside(self.schema, self._state_schema)

    def without_productions_receipts(self) -> Warehouse:
        return self.production.beside(str(self.production.schema), self._state_schema)

    def exists(self) -> bool:
        mark = self.warehouse.tables([self._mark]).get(self._mark)
        if mark and [column.name.lower() for column in mark.columns] != [_FORMAT]:
            raise StrataError(f"a later Strata made the environment {self.name}", hint="Upgrade Strata.")
        return mark is not None

    def require(self) -> None:
        if not self.exists():
            known = [each.name for each in environments_of(self.production)]
            hint = did_you_mean(self.name, known) or f"`strata run --env {self.name}` makes it."
            raise ProjectError(f"there is no environment named '{self.name}'", hint=hint)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """One command at a time changes an environment, whichever models it selects."""
        is_held = False
        try:
            with self.warehouse.lock([self._mark]):
                is_held = True
                yield
        except Locked as error:
            if is_held:
                raise
            raise Locked(f"the environment {self.name} is in use: {error.message}", hint=error.hint) from None

    def make_room(self) -> None:
        """Before the lock, which may be kept in the state's schema."""
        if self.exists():
            return
        if there := self._models():
            raise ProjectError(
                f"the schema {self.schema} is no environment, and already holds {min(each.name for each in there)}",
                hint="Choose another name.",
            )
        try:
            self.warehouse.create_schema(self.warehouse.state_schema)
        except WarehouseError as error:
            hint = f"Ask for the right to make schemas, or to be given {' and '.join(self._schemas)}."
            raise StrataError(f"the environment {self.name} cannot be made: {error.message}", hint=hint) from None

    def create(self) -> None:
        if not self.exists():
            self.warehouse.create_table(self._mark, f"SELECT 1 AS {_FORMAT}")
        self.warehouse.create_schema(self.schema)

    def places_of(self, models: Mapping[str, Relation]) -> dict[str, Relation]:
        """Where to read these models of production: here if they have a table here, as its models read them."""
        self.require()
        own = {name: self.warehouse.model_relation(name) for name in models}
        found = self.warehouse.tables(list(own.values()))
        return {name: at if at in found and not found[at].is_view else models[name] for name, at in own.items()}

    def listed(self) -> Listed:
        kinds = list(self._models().values())
        return Listed(self.name, self.schema, kinds.count(False), kinds.count(True))

    def drop(self) -> None:
        """The mark goes last, so that a drop that is cut off can be repeated."""
        self.require()
        warehouse = self.warehouse
        with self.locked():
            models = self._models()
            self._refuse_others(models)
            for relation, is_view in models.items():
                (warehouse.drop_view if is_view else warehouse.drop_table)(relation)
            if self.schema != warehouse.state_schema:
                warehouse.drop_schema(self.schema)
            for relation in warehouse.relations_in(warehouse.state_schema).keys() - {self._mark}:
                warehouse.drop_table(relation)
            warehouse.drop_table(self._mark)
            warehouse.drop_schema(warehouse.state_schema)

    @property
    def _schemas(self) -> list[str]:
        return list(dict.fromkeys([self.schema, self.warehouse.state_schema]))

    def _models(self) -> dict[Relation, bool]:
        """What the models' schema holds, and whether each is a view. On a lake, state tables lie there too."""
        warehouse = self.warehouse
        if self.schema.lower() not in map(str.lower, warehouse.schema_names()):
            return {}
        state = warehouse.state_relation("")
        found = warehouse.relations_in(self.schema)
        return {at: kind for at, kind in found.items() if not (state.name and at.name.startswith(state.name))}

    def _refuse_others(self, found: dict[Relation, bool]) -> None:
        """A table is Strata's if it has a receipt, and a view if production has one under its name."""
        tables = [at for at, is_view in found.items() if not (is_view or at.name.lower().startswith("strata_stage_"))]
        shown = {Relation(at.name, self.production.schema): at for at, is_view in found.items() if is_view}
        others = [shown[at] for at in _without_receipts(self.production, list(shown))]
        if others := [*others, *_without_receipts(self.warehouse, tables)]:
            raise StrataError(
                f"{min(map(str, others))} was not made by Strata, so the environment {self.name} was not dropped",
                hint="Move or drop it, and run this again.",
            )


def environments_of(production: Warehouse) -> list[Listed]:
    # A command that was cut off may have left only the state's schema.
    named = re.compile(f"(?:{re.escape(production.state_schema)}_)?{re.escape(_prefix(production))}(.+)", re.IGNORECASE)
    names = {match[1].lower() for each in production.schema_names() if (match := named.fullmatch(each))}
    found = []
    for name in filter(_NAME.fullmatch, sorted(names)):
        with suppress(ProjectError):  # too long to be one
            environment = Environment(production, name)
            found += [environment.listed()] if environment.exists() else []
    return found


def _without_receipts(warehouse: Warehouse, relations: Sequence[Relation]) -> list[Relation]:
    if not relations:
        return []
    state = open_state(warehouse)
    state.open(())
    return [at for at in relations if state.receipt(at) is None]


def _prefix(production: Warehouse) -> str:
    if production.schema is None:
        raise ProjectError("an environment is named after the schema of the models", hint="Put one in the URL.")
    return f"{production.schema}__"


def _named(production: Warehouse, schema: str) -> str:
    stored = production.dialect.fold(schema)
    if len(stored) < len(schema):
        hint = f"Make the environment's name {len(schema) - len(stored)} characters shorter."
        raise ProjectError(f"the warehouse would cut the name of the schema {schema} short", hint=hint)
    return stored
